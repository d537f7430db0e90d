"""How far a face has moved, apart from the motion of the head."""

from functools import lru_cache

import torch
from torch import Tensor

from mer_lightning.preprocess.align import resize
from mer_lightning.preprocess.lucas_kanade import lucas_kanade

THUMBNAIL = 72, 60
MARGIN = 6


@lru_cache(maxsize=8)
def _rigid_basis(height: int, width: int) -> Tensor:
    """Orthonormal flow fields (2·H·W, 4) of two shifts, a turn and a zoom."""
    y, x = torch.meshgrid(torch.linspace(-height, height, height), torch.linspace(-width, width, width), indexing="ij")
    one, zero = torch.ones_like(x), torch.zeros_like(x)
    fields = torch.stack([torch.stack(pair).flatten() for pair in ((one, zero), (zero, one), (-y, x), (x, y))], 1)
    return fields / fields.norm(dim=0)


def without_head_motion(flow: Tensor) -> Tensor:
    """Flow (N, 2, H, W) less the shift, turn and zoom that fit it best."""
    basis, flat = _rigid_basis(*flow.shape[-2:]).to(flow.device), flow.flatten(1)
    return (flat - flat @ basis @ basis.T).view(flow.shape)


def deformation(first: Tensor, second: Tensor) -> Tensor:
    """Non-rigid flow (N, 2, h, w) in thumbnail pixels between aligned faces (N, H, W), away from their edges."""
    first, second = (resize(faces, THUMBNAIL)[:, None] for faces in (first, second))
    return without_head_motion(
        lucas_kanade(first, second, levels=2, sigma=2.0)[..., MARGIN:-MARGIN, MARGIN:-MARGIN].contiguous()
    )


def find_apex(faces: Tensor) -> int:
    """Which of the aligned faces (T, H, W) has moved furthest from the first."""
    moved = [deformation(faces[:1].expand_as(part), part).square().mean((1, 2, 3)) for part in faces.split(64)]
    return int(torch.cat(moved).argmax())
