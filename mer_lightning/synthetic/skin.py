"""How action units move the skin.

Places and sizes are in eye distances, from the point between the eyes: x outwards and y downwards.
"""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, rand, randn
from torch.nn.functional import interpolate

from mer_lightning.preprocess.inputs.flow_map import PUBLISHED_SIZE


class Pull(NamedTuple):
    """A Gaussian patch of skin on one side of the face, and the direction in which it moves."""

    x: float
    y: float
    width: float
    height: float
    outwards: float
    downwards: float


PULLS = {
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
}
SIDES = torch.tensor([-1.0, 1.0])  # of the picture: left, then right


class Skin:
    """A face on which these actions pull, each time a little out of place."""

    def __init__(self, actions: Mapping[str, list[Pull]]) -> None:
        self._pulls = torch.tensor([pull for pulls in actions.values() for pull in pulls])
        self._owners = torch.tensor([i for i, pulls in enumerate(actions.values()) for _ in pulls])

    def motion(self, strengths: Tensor, columns: Tensor, rows: Tensor) -> Tensor:
        """The sum (count, 2, H, W) of all pulls, rightwards and downwards.

        `strengths` are (count, actions, sides). `columns` (count, 1, W) and `rows` (count, 1, H) are on the face.
        """
        count = len(strengths)
        pulls = len(self._pulls)

        def jitter(spread: float) -> Tensor:  # (count, pulls, sides), mostly the same on both sides
            return spread * (randn(count, pulls, 1) + 0.6 * randn(count, pulls, 2))

        gain = strengths[:, self._owners] * factor(0.25, count, pulls, 1)
        x, y, width, height, outwards, downwards = self._pulls.T[:, None, :, None]
        x = (x + jitter(0.065)) * SIDES
        y = y * uniform(0.9, 1.15, count, 1, 1) + jitter(0.05) + x * 0.04 * randn(count, 1, 1)
        across, down = (
            bell((grid - centre.view(count, -1, 1)) / (size * jitter(0.28).exp()).view(count, -1, 1))
            for grid, centre, size in ((columns, x, width), (rows, y, height))
        )
        motion = torch.complex(outwards, downwards) * torch.polar(gain, jitter(0.36))
        parts = motion.real * SIDES, motion.imag
        return torch.stack([(down * part.reshape(count, -1, 1)).mT @ across for part in parts], 1)


def uniform(low: float, high: float, *shape: int) -> Tensor:
    return low + (high - low) * rand(shape)


def factor(spread: float, *shape: int) -> Tensor:
    """Log-normal, around 1."""
    return (randn(shape) * spread).exp()


def bell(distance: Tensor) -> Tensor:
    return torch.exp(-0.5 * distance.clamp(-8, 8).square())


# The parts of a drawn flow map that are no expression. Places are as in `skin`.

_ACROSS = (torch.arange(PUBLISHED_SIZE[0]) + 0.5) / PUBLISHED_SIZE[0]


def smooth(count: int, cells: int) -> Tensor:
    """Random fields (count, 2, 28, 28)."""
    return interpolate(randn(count, 2, cells, cells), PUBLISHED_SIZE, mode="bicubic")


def framing(count: int) -> tuple[Tensor, Tensor]:
    """Where on the face each column and each row of a map lies: both (count, 1, 28). Datasets crop differently."""
    tight = rand(count, 1, 1)
    eye_distance = 0.47 + 0.12 * tight + 0.025 * randn(count, 1, 1)
    eye_line = 0.17 + 0.11 * tight + 0.03 * randn(count, 1, 1)
    middle = 0.5 + 0.025 * randn(count, 1, 1)
    return (_ACROSS - middle) / eye_distance, 1.2 * (_ACROSS - eye_line) / eye_distance  # crops are 1.2 times as high


def as_estimated(motion: Tensor) -> Tensor:
    """Fields (count, 2, 28, 28) as a flow estimator sees them: uneven, and with flattened peaks."""
    count = len(motion)
    flow = motion * (1 + 0.25 * smooth(count, 9))
    flatness = uniform(0.3, 2, count, 1, 1, 1)
    return torch.tanh(flow * flatness) / flatness.tanh()


def head_motion(columns: Tensor, rows: Tensor) -> Tensor:
    """An affine field, and a turn of the head, which moves the nose most."""
    slopes = 2 * randn(2, len(rows), 2, 1, 1)
    ramp = _ACROSS - 0.5
    nose = bell((rows - 0.6) / 0.8).mT * bell(columns / 0.5)
    return slopes[0] * ramp + slopes[1] * ramp[:, None] + 1.5 * randn(len(rows), 2, 1, 1) * nose[:, None]
