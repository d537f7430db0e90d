"""Flow maps like the published ones, drawn directly: an expression, and all else that such a map shows.

Places are in eye distances. Sizes are relative to the expression's.
"""

import torch
from torch import Tensor, rand, randn

from mer_lightning.preprocess.inputs.movement import of_maps
from mer_lightning.preprocess.motion.flow import to_unit_range
from mer_lightning.preprocess.recipe import Tensors
from mer_lightning.synthetic.expressions import SKIN, draw_expressions
from mer_lightning.synthetic.portrait import MOUTH
from mer_lightning.synthetic.skin import as_estimated, bell, factor, framing, head_motion, smooth, uniform

_NOISE = 0.2
_BLINKS, _GLANCES = 0.4, 0.3  # their chances


def draw_maps(count: int, frames: int, lowered: float = 0.0) -> Tensors:
    """As `film_clips` gives, for a window of so many `frames`. The face is `lowered` by so many eye distances."""
    expressions = draw_expressions(count)
    columns, rows = framing(count)
    rows = rows - lowered
    x, y = columns[:, None], rows.mT[:, None]
    flow = as_estimated(SKIN.motion(expressions.strengths, columns, rows) + _eyes(x, y))
    lips = bell(x / 0.35) * bell((y - MOUTH + 0.06 * randn(count, 1, 1, 1)) / 0.15)
    flow += 0.1 * factor(0.8, count, 1, 1, 1) * lips * smooth(count, 10)
    flow += _NOISE * factor(0.8, count, 1, 1, 1) * (_errors(x, y) + head_motion(columns, rows))
    return of_maps(to_unit_range(flow), frames) | {"label": expressions.labels, "shown": expressions.shown}


def _eyes(x: Tensor, y: Tensor) -> Tensor:
    """A blink, which more often closes the lids than opens them, and a glance: (count, 2, 28, 28)."""
    shape = len(x), 1, 1, 1
    across = (x.abs() - 0.5 + 0.05 * randn(shape)) / (0.13 * factor(0.25, *shape))
    down = (y + 0.05 * randn(shape)) / (0.065 * factor(0.25, *shape))
    blink = (rand(shape) < _BLINKS) * torch.where(rand(shape) < 0.8, 1.4, -1.0) * factor(0.8, *shape)
    glance = (rand(shape) < _GLANCES) * 0.7 * randn(shape)
    sides = factor(0.25, *shape) ** x.sign()
    rightwards = glance + 0.3 * blink * randn(shape) * x.sign()
    return bell(across) * bell(down) * sides * torch.cat([rightwards, blink.expand_as(x)], 1)


def _errors(x: Tensor, y: Tensor) -> Tensor:
    """Smooth noise, a few spots where the flow is far off, and the face's outline moving against what lies behind."""
    count = len(x)
    shape = count, 1, 1, 1
    errors = smooth(count, 12) ** 3 * uniform(0, 0.1, *shape)
    for cells, most in {3: 1.5, 6: 1.0, 12: 0.5}.items():
        errors += smooth(count, cells) * uniform(0, most, *shape)
    outline = (x**4 + ((y - 0.4) / 1.3) ** 4).clamp(max=2)
    return errors + outline * (smooth(count, 4) + randn(count, 2, 1, 1)) * uniform(0, 1.5, *shape)
