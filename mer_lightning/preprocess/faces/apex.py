"""Measuring how far a face has moved apart from the head's motion, and finding the apex by that."""

from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from mer_lightning.preprocess.faces.align import EYE_DISTANCE, resize, usual_eyes
from mer_lightning.preprocess.motion.flow import lucas_kanade

_Array = TypeVar("_Array", np.ndarray, Tensor)

THUMBNAIL = 72, 60
MARGIN = 6
_CELL = 6
FLOW_SIZE = 20, 16  # of `coarse_flow`, whose points are half a cell apart
LEAST_RETURN = 0.05  # of the squared motion


@lru_cache(maxsize=8)
def _rigid_basis(height: int, width: int) -> Tensor:
    """Orthonormal flow fields (2·H·W, 4) of two shifts, a turn and a zoom."""
    y, x = torch.meshgrid(torch.linspace(-height, height, height), torch.linspace(-width, width, width), indexing="ij")
    one = torch.ones_like(x)
    zero = torch.zeros_like(x)
    fields = torch.stack([torch.stack(pair).flatten() for pair in ((one, zero), (zero, one), (-y, x), (x, y))], 1)
    return fields / fields.norm(dim=0)


def without_head_motion(flow: Tensor) -> Tensor:
    """Flow (N, 2, H, W) less the shift, turn and zoom that fit it best."""
    basis = _rigid_basis(*flow.shape[-2:])
    flat = flow.flatten(1)
    return (flat - flat @ basis @ basis.T).view(flow.shape)


def deformation(first: Tensor, second: Tensor) -> Tensor:
    """Non-rigid flow (N, 2, h, w) in thumbnail pixels between aligned faces (N, H, W), away from their edges."""
    first, second = (resize(faces, THUMBNAIL)[:, None] for faces in (first, second))
    return without_head_motion(
        lucas_kanade(first, second, levels=2, sigma=2.0)[..., MARGIN:-MARGIN, MARGIN:-MARGIN].contiguous()
    )


def cell_motion(first: Tensor, second: Tensor) -> Tensor:
    """Returns how far (N, cells, 2) each cell of a grid on the face has moved, in eye distances.

    Cells that a blink or a glance reaches are left out.
    """
    return cells_of(deformation(first, second))


def cells_of(flow: Tensor) -> Tensor:
    cells = avg_pool2d(flow, _CELL).flatten(2).transpose(1, 2)
    return cells[:, _away_from_the_eyes()] / (EYE_DISTANCE * THUMBNAIL[0])


def coarse_flow(flow: Tensor) -> Tensor:
    """Returns a `deformation` as (N, 2, 20, 16) in eye distances, with the eyes."""
    return avg_pool2d(flow, _CELL // 2) / (EYE_DISTANCE * THUMBNAIL[0])


def cell_places() -> np.ndarray:
    """The row and column (cells, 2) of each cell of `cell_motion`, on a grid of 10 by 8."""
    return np.stack(np.divmod(_away_from_the_eyes(), (THUMBNAIL[1] - 2 * MARGIN) // _CELL), 1)


def cell_centres() -> tuple[np.ndarray, np.ndarray]:
    """Returns the places of the grid's 8 columns and 10 rows, in eye distances from the point between the eyes."""
    rows, columns = ((np.arange((side - 2 * MARGIN) // _CELL) + 0.5) * _CELL + MARGIN - 0.5 for side in THUMBNAIL)
    x, y = usual_eyes(*THUMBNAIL).mean(0)
    unit = EYE_DISTANCE * THUMBNAIL[0]
    return (columns - x) / unit, (rows - y) / unit


@lru_cache(maxsize=1)
def _away_from_the_eyes() -> np.ndarray:
    x, y = np.meshgrid(*cell_centres())
    return np.flatnonzero((abs(abs(x) - 0.5) >= 0.32) | (abs(y) >= 0.22))


def there_and_back(risen: _Array, fallen: _Array) -> _Array:
    """The square of the motion (...) that two displacements (..., 2), from an earlier and a later frame, share."""
    shorter = (risen**2).sum(-1).clip(max=(fallen**2).sum(-1))
    return (risen * fallen).sum(-1).clip(max=shorter).clip(min=0)


def peak(faces: Tensor) -> int:
    """Finds which of the aligned faces (T, H, W) lies furthest from both the first and the last, so ignoring drift.

    If next to nothing of the movement comes back, it is the one that lies furthest from the first.
    """
    cells = _from_first(faces, cell_motion).numpy()
    away = (cells**2).sum((1, 2))
    back = there_and_back(cells, cells - cells[-1]).sum(1)
    return int(back.argmax() if back.max() > LEAST_RETURN * away.max() else away.argmax())


def furthest(faces: Tensor) -> int:
    """Finds which of the aligned faces (T, H, W) has moved furthest from the first, blinks included."""
    return int(_from_first(faces, deformation).square().mean((1, 2, 3)).argmax())


def _from_first(faces: Tensor, measure: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    return torch.cat([measure(faces[:1].expand_as(part), part) for part in faces.split(64)])


# Telling a face that moves, however faintly, from one whose pixels only flicker.
#
# The size of the flow cannot: compression noise gives more flow than a faint expression. But a movement explains the
# change in a part of the face as a shift of its edges, and noise does not.

_STILL_CELL, _MARGIN = 16, 4  # in thumbnail pixels
_CELLS_THAT_COUNT = 4
_LEAST_CHANGE = 0.05  # in squared grey levels; below it lies the rounding of the pixels
_LEAST_EXPLAINED = 0.15  # noise reaches about 0.1, and motion of a hundredth of the eye distance about 0.4


def is_still(faces: Tensor) -> bool:
    """Whether a face does not move in its registered thumbnails (T, H, W), which must have even exposure."""
    # A moment is a few frames: more would lower the noise, but also thin out a brief expression.
    usual = faces.mean(0)
    length = min(max(3, len(faces) // 8), 8, len(faces) // 2)
    moments = faces.unfold(0, length, max(1, length // 2)).mean(-1)
    inner = ..., slice(_MARGIN, -_MARGIN), slice(_MARGIN, -_MARGIN)
    dy, dx = (slope[inner] for slope in torch.gradient(usual))
    change = _less_head_and_light((moments - usual)[inner], usual[inner], dx, dy)

    def cells(images: Tensor) -> Tensor:
        return avg_pool2d(images[None], _STILL_CELL, _STILL_CELL // 2).flatten(-2)

    xx = cells(dx * dx) + 0.01
    xy = cells(dx * dy)
    yy = cells(dy * dy) + 0.01
    bx = cells(dx * change)
    by = cells(dy * change)
    by_a_shift = (yy * bx**2 - 2 * xy * bx * by + xx * by**2) / (xx * yy - xy**2)
    explained = by_a_shift / (cells(change**2) + _LEAST_CHANGE)
    return bool(explained.topk(_CELLS_THAT_COUNT).values.mean(-1).max() < _LEAST_EXPLAINED)


def _less_head_and_light(change: Tensor, face: Tensor, dx: Tensor, dy: Tensor) -> Tensor:
    """Changes (N, H, W) less what a shift, zoom, turn, gain and offset of the whole face account for."""
    y, x = (torch.linspace(-side / 2, side / 2, side) for side in face.shape)
    y = y[:, None]
    causes = torch.stack([dx, dy, x * dx + y * dy, x * dy - y * dx, face, torch.ones_like(face)])
    basis = torch.linalg.qr(causes.flatten(1).T).Q
    flat = change.flatten(1)
    return (flat - flat @ basis @ basis.T).view(change.shape)
