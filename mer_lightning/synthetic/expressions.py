"""The expressions that the built-in model learns: which action units go together, and on which side."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, rand

from mer_lightning.labels import ACTION_UNITS, MEGC2019
from mer_lightning.synthetic.skin import PULLS, Pull, Skin, factor, uniform

_STRAYS = 0.08  # the chance of each action that does not belong


class Repertoire:
    """Expressions of the MEGC2019 classes.

    Args:
        expressions: How often, within its class, each combination such as `4+7` is drawn.
        shares: How often each class is.
        actions: All that there are, in order.
    """

    def __init__(
        self, expressions: Mapping[str, Mapping[str, float]], shares: Mapping[str, float], actions: Sequence[str]
    ) -> None:
        listed = [(name, units, often) for name, own in expressions.items() for units, often in own.items()]
        self._labels = torch.tensor([MEGC2019.index(name) for name, _, _ in listed])
        self._chances = torch.tensor(
            [shares[name] * often / sum(expressions[name].values()) for name, _, often in listed]
        )
        self._belongs = torch.tensor([[action in units.split("+") for action in actions] for _, units, _ in listed])

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        """Classes (count,), and each action's strength (count, actions)."""
        drawn = torch.multinomial(self._chances, count, replacement=True)
        belongs = self._belongs[drawn]
        shape = belongs.shape
        return self._labels[drawn], belongs * uniform(0.4, 1, *shape) + (rand(shape) < _STRAYS) * uniform(
            0, 0.5, *shape
        )


_PULLS = PULLS | {
    "12": [Pull(0.50, 1.08, 0.17, 0.15, 0.8, -0.8), Pull(0.6, 0.75, 0.25, 0.22, 0.3, -0.4)],
    "23": [Pull(0.32, 1.13, 0.16, 0.12, -0.9, 0), Pull(0.1, 1.25, 0.2, 0.08, 0, -0.4)],  # lip tightener
    "26": [Pull(0.15, 1.60, 0.40, 0.30, 0, 0.7)],  # jaw drop
    "27": [Pull(0.15, 1.55, 0.42, 0.35, -0.1, 1.1)],  # mouth stretch
}
SKIN = Skin({str(unit): _PULLS[str(unit)] for unit in ACTION_UNITS})

_EXPRESSIONS: dict[str, dict[str, float]] = {
    "negative": {"4": 6, "4+7": 3, "7": 3, "9": 1.5, "4+9": 1, "10": 1.5, "14": 2.5, "15": 1, "17": 1}
    | {"20": 0.7, "24": 0.7, "23": 0.3, "1+4": 0.5, "1": 0.5, "15+17": 0.5, "4+7+10": 0.5, "9+10+25": 0.3}
    | {"4+6+7+9": 0.3, "4+5+23": 0.2, "1+4+15": 0.3, "1+2+4+20": 0.2, "4+14": 0.7, "14+17": 0.5, "14+24": 0.5}
    | {"17+24": 0.5, "7+10": 0.5, "4+10": 0.5, "12+15": 0.3, "7+14": 0.4},
    "positive": {"12": 6, "6+12": 3, "6": 0.2, "12+25": 1, "6+12+25": 1.2, "6+7+12": 0.7, "12+14": 0.5, "12+24": 0.4},
    "surprise": {"1+2": 6, "2": 2, "1+2+5": 2, "5": 2, "1+2+25": 0.5, "1+2+5+25+26": 0.7, "1+2+5+25+27": 0.3}
    | {"25+26": 0.2},
}
_SHARES = {"negative": 0.41, "positive": 0.28, "surprise": 0.31}
_REPERTOIRE = Repertoire(_EXPRESSIONS, _SHARES, list(map(str, ACTION_UNITS)))
_ONE_SIDED = 0.3
_SHOWS = 0.25  # the strength from which a unit counts as shown


class Expressions(NamedTuple):
    """`labels` (N,) number the MEGC2019 classes. `strengths` are (N, units, 2), the picture's left side first."""

    labels: Tensor
    strengths: Tensor

    @property
    def shown(self) -> Tensor:
        """(N, units, 2)"""
        return self.strengths > _SHOWS


def draw_expressions(count: int) -> Expressions:
    labels, strengths = _REPERTOIRE.draw(count)
    is_weak = (rand(count, 1) < _ONE_SIDED) & (torch.randint(2, (count, 1)) == torch.arange(2))
    sides = factor(0.25, *strengths.shape, 2) * torch.where(is_weak, uniform(0, 0.4, count, 1), 1.0)[:, None]
    return Expressions(labels, strengths[..., None] * sides)
