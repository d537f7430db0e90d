"""Flow maps drawn by code from the Facial Action Coding System. No recording goes into them.

Places and sizes are in eye distances, from the point between the eyes: x outwards and y downwards.
"""

from typing import NamedTuple

import torch
from torch import Tensor, rand, randn
from torch.nn.functional import interpolate

from mer_lightning.labels import MEGC2019
from mer_lightning.preprocess.inputs.flow_map import PUBLISHED_SIZE
from mer_lightning.preprocess.motion.fields import to_unit_range


class Pull(NamedTuple):
    """A Gaussian patch of skin on one side of the face, and the direction in which it moves."""

    x: float
    y: float
    width: float
    height: float
    outwards: float
    downwards: float


ACTIONS = {
    "1": [Pull(0.25, -0.38, 0.20, 0.18, 0.1, -1)],  # inner brow raiser
    "2": [Pull(0.62, -0.38, 0.25, 0.17, 0.05, -1)],  # outer brow raiser
    "4": [Pull(0.28, -0.30, 0.22, 0.16, -0.8, 0.7), Pull(0.6, -0.3, 0.2, 0.12, -0.3, 0.3)],  # brow lowerer
    "5": [Pull(0.5, -0.07, 0.15, 0.06, 0, -1)],  # upper lid raiser
    "6": [Pull(0.6, 0.35, 0.25, 0.20, 0.1, -0.7)],  # cheek raiser
    "7": [Pull(0.48, 0.12, 0.17, 0.08, -0.4, -0.7), Pull(0.5, -0.08, 0.15, 0.06, -0.1, 0.5)],  # lid tightener
    "9": [Pull(0.22, 0.38, 0.18, 0.28, -0.1, -1), Pull(0.12, -0.2, 0.18, 0.14, -0.2, 0.5)],  # nose wrinkler
    "10": [Pull(0.26, 0.80, 0.22, 0.20, 0.1, -1)],  # upper lip raiser
    "12": [Pull(0.50, 1.03, 0.20, 0.20, 0.8, -0.8), Pull(0.6, 0.68, 0.25, 0.25, 0.35, -0.45)],  # lip corner puller
    "14": [Pull(0.47, 1.12, 0.14, 0.14, 0.9, -0.1)],  # dimpler
    "15": [Pull(0.42, 1.22, 0.16, 0.17, 0.15, 1)],  # lip corner depressor
    "17": [Pull(0.10, 1.45, 0.25, 0.22, 0, -1)],  # chin raiser
    "20": [Pull(0.45, 1.22, 0.24, 0.18, 1, 0.35)],  # lip stretcher
    "24": [Pull(0.12, 1.02, 0.22, 0.08, -0.15, 0.6), Pull(0.12, 1.25, 0.22, 0.10, -0.15, -0.8)],  # lip pressor
    "25": [Pull(0.10, 1.38, 0.28, 0.20, 0, 1)],  # lips part
    "eyes close": [Pull(0.5, -0.01, 0.15, 0.07, -0.1, 1)],
    "eyes open": [Pull(0.5, 0.01, 0.15, 0.07, 0.1, -1)],
}
_BLINKS = 0.2, 0.06  # the chances of the last two, which go with any emotion

# How often, within its class, each combination of units is drawn.
_EXPRESSIONS: dict[str, dict[str, float]] = {
    "negative": {"4": 6, "4+7": 3, "7": 3, "9": 1.5, "4+9": 1, "10": 1, "14": 1.5, "15": 1, "17": 1, "20": 1, "24": 1}
    | {"1+4": 0.5, "1": 0.5, "15+17": 0.5},
    "positive": {"12": 6, "6+12": 3, "6": 0.7, "12+25": 1, "12+14": 1, "12+24": 0.7},
    "surprise": {"1+2": 6, "2": 2, "1+2+5": 2, "5": 2, "1+2+25": 0.5, "25": 0.4},
}
_LISTED = [(name, units, often) for name, own in _EXPRESSIONS.items() for units, often in own.items()]
_LABELS = torch.tensor([MEGC2019.index(name) for name, _, _ in _LISTED])
_CHANCES = torch.tensor([often / sum(_EXPRESSIONS[name].values()) for name, _, often in _LISTED])
_UNITS = torch.tensor([[action in units.split("+") for action in ACTIONS] for _, units, _ in _LISTED])
_PULLS = torch.tensor([pull for pulls in ACTIONS.values() for pull in pulls])
_OWNERS = torch.tensor([i for i, pulls in enumerate(ACTIONS.values()) for _ in pulls])
_SIDES = torch.tensor([-1.0, 1.0])
_ACROSS = (torch.arange(PUBLISHED_SIZE[0]) + 0.5) / PUBLISHED_SIZE[0]


def generate(count: int, noise: float) -> tuple[Tensor, Tensor, Tensor]:
    """Maps (count, 2, 28, 28) of horizontal and vertical flow, each scaled to run from 0 to 1; their MEGC2019 classes
    (count,), all equally likely; and each action's strength (count, actions) from 0 to 1.

    At a `noise` of 1, errors and head motion are typically a tenth or two of the expression's peak.
    """
    drawn = torch.multinomial(_CHANCES, count, replacement=True)
    shape = count, len(ACTIONS)
    strengths = _UNITS[drawn] * _uniform(0.4, 1, *shape) + (rand(shape) < 0.08) * _uniform(0, 0.5, *shape)
    strengths[:, -2:] += (rand(count, 2) < torch.tensor(_BLINKS)) * _factor(0.8, count, 2)
    x, y = _framing(count)
    flow = _expression(strengths, x, y) * (1 + 0.25 * _smooth(count, 9))
    flatness = _uniform(0.3, 2, count, 1, 1, 1)  # flow estimators flatten peaks
    flow = torch.tanh(flow * flatness) / flatness.tanh()
    flow += 0.07 * noise * _factor(0.8, count, 1, 1, 1) * (_errors(count) + _head_motion(x, y))
    return to_unit_range(flow), _LABELS[drawn], strengths.clamp(max=1)


def _uniform(low: float, high: float, *shape: int) -> Tensor:
    return low + (high - low) * rand(shape)


def _factor(spread: float, *shape: int) -> Tensor:
    return (randn(shape) * spread).exp()


def _smooth(count: int, cells: int) -> Tensor:
    return interpolate(randn(count, 2, cells, cells), PUBLISHED_SIZE, mode="bicubic")


def _framing(count: int) -> tuple[Tensor, Tensor]:
    """Where on the face each column and each row of a map lies: both (count, 1, 28). Datasets crop differently."""
    tight = rand(count, 1, 1)
    eye_distance = 0.47 + 0.12 * tight + 0.025 * randn(count, 1, 1)
    eye_line = 0.17 + 0.11 * tight + 0.03 * randn(count, 1, 1)
    middle = 0.5 + 0.025 * randn(count, 1, 1)
    return (_ACROSS - middle) / eye_distance, 1.2 * (_ACROSS - eye_line) / eye_distance  # crops are 1.2 times as high


def _expression(strengths: Tensor, columns: Tensor, rows: Tensor) -> Tensor:
    """The sum (count, 2, 28, 28) of all pulls, each a little out of place, and at times on one side only."""
    count = len(strengths)
    pulls = len(_PULLS)

    def jitter(spread: float) -> Tensor:  # (count, pulls, sides), mostly the same on both sides
        return spread * (randn(count, pulls, 1) + 0.6 * randn(count, pulls, 2))

    sides = _factor(0.3, count, len(ACTIONS), 2)
    weak = (rand(count, 1) < 0.3) & (torch.randint(2, (count, 1)) == torch.arange(2))
    sides[:, :-2] *= torch.where(weak, _uniform(0, 0.4, count, 1), 1.0)[:, None]
    gain = (strengths[..., None] * sides)[:, _OWNERS] * _factor(0.25, count, pulls, 1)
    x, y, width, height, outwards, downwards = _PULLS.T[:, None, :, None]
    x = (x + jitter(0.065)) * _SIDES
    y = y * _uniform(0.9, 1.15, count, 1, 1) + jitter(0.05) + x * 0.04 * randn(count, 1, 1)
    across, down = (
        _bell((grid - centre.view(count, -1, 1)) / (size * jitter(0.28).exp()).view(count, -1, 1))
        for grid, centre, size in ((columns, x, width), (rows, y, height))
    )
    motion = torch.complex(outwards, downwards) * torch.polar(gain, jitter(0.36))
    parts = motion.real * _SIDES, motion.imag
    return torch.stack([(down * part.reshape(count, -1, 1)).mT @ across for part in parts], 1)


def _bell(distance: Tensor) -> Tensor:
    return torch.exp(-0.5 * distance.clamp(-8, 8).square())


def _errors(count: int) -> Tensor:
    """Noise at four scales, and a few spots where the flow is far off."""
    scales = {3: 1.5, 6: 1.2, 12: 1.0, 28: 0.3}
    layers = [_smooth(count, cells) * _uniform(0, most, count, 1, 1, 1) for cells, most in scales.items()]
    return sum(layers, _smooth(count, 12) ** 3 * _uniform(0, 0.15, count, 1, 1, 1))


def _head_motion(columns: Tensor, rows: Tensor) -> Tensor:
    """An affine field, and a turn of the head, which moves the nose most."""
    slopes = 2 * randn(2, len(rows), 2, 1, 1)
    ramp = _ACROSS - 0.5
    nose = _bell((rows - 0.6) / 0.8).mT * _bell(columns / 0.5)
    return slopes[0] * ramp + slopes[1] * ramp[:, None] + 1.5 * randn(len(rows), 2, 1, 1) * nose[:, None]
