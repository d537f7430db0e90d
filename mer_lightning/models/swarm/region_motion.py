"""The variance of the flow in the brow, eye and lip regions, between any two frames of a clip."""

import hashlib
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from mer_lightning.preprocess.faces.align import EYE_DISTANCE, EYE_LINE
from mer_lightning.preprocess.faces.apex import LEAST_RETURN, there_and_back
from mer_lightning.preprocess.motion.lucas_kanade import halve, lucas_kanade

# Half-width, top and bottom, in eye distances from the point between the eyes.
REGIONS = {"brows": (0.85, -0.55, -0.15), "eyes": (0.85, -0.15, 0.2), "lips": (0.6, 0.8, 1.45)}


def _regions(fields: Tensor) -> Iterator[Tensor]:
    """Fields (..., H, W) of face crops -> each region's values (..., pixels)."""
    height, width = fields.shape[-2:]
    unit = EYE_DISTANCE * height
    for half, top, bottom in REGIONS.values():
        rows = slice(round(EYE_LINE * height + top * unit), round(EYE_LINE * height + bottom * unit))
        columns = slice(max(0, round(width / 2 - half * unit)), round(width / 2 + half * unit))
        yield fields[..., rows, columns].flatten(-2)


def region_variances(flow: Tensor) -> Tensor:
    """Flow (N, 2, H, W) of face crops -> (N, regions), in square pixels."""
    return torch.stack([region.var(2).sum(1) for region in _regions(flow)], 1)


def apex_among(totals: Tensor, weights: Tensor, spotter: str) -> Tensor:
    """Which (B,) of the flows (k, B, 2, H, W) from the first frame ends at the apex, by `Window.spotter`'s rule."""
    furthest = torch.stack([(region_variances(total) * weights).sum(1) for total in totals]).argmax(0)
    if spotter == "furthest":
        return furthest

    def weighted(squares: Tensor) -> Tensor:
        return (torch.stack([region.mean(-1) for region in _regions(squares)], -1) * weights).sum(-1)

    moved = totals.movedim(2, -1)
    away = weighted(moved.square().sum(-1))
    back = weighted(there_and_back(moved, moved - moved[-1]))
    return torch.where(back.amax(0) > LEAST_RETURN * away.amax(0), back.argmax(0), furthest)


@lru_cache(maxsize=4096)
def _table(content: bytes, length: int) -> np.ndarray:
    """What is known of a clip's pairs. It depends on the frames alone, so epochs and folds share it."""
    return np.full((length, length, len(REGIONS)), np.nan, np.float32)


class RegionMotion:
    """Computes a pair's flow, at half size, only when it is first asked for. `asked` marks each clip's pairs."""

    def __init__(self, frames: Tensor) -> None:
        """`frames` is (B, T, H, W), from 0 to 255."""
        clips, length = frames.shape[:2]
        self._frames = frames
        self._small: Tensor | None = None
        contents = (hashlib.sha256(clip.data).digest() for clip in frames.contiguous().cpu().numpy())
        self._tables = [_table(content, length) for content in contents]
        self._known = np.stack(self._tables)
        self.asked = np.zeros((clips, length, length), bool)

    def between(self, clips: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Variances (..., regions) for the clips and frames that these index arrays broadcast to."""
        self.asked[clips, first, second] = True
        if np.isnan(self._known[clips, first, second]).any():
            self._compute(np.argwhere(self.asked & np.isnan(self._known[..., 0])))
        return self._known[clips, first, second]

    def _compute(self, pairs: np.ndarray) -> None:
        if self._small is None:
            self._small = halve(self._frames.float())
        size = 32 if self._small.is_cpu else 2048
        for start in range(0, len(pairs), size):
            part = pairs[start : start + size]
            clips, first, second = torch.from_numpy(part).to(self._small.device).T
            flow = lucas_kanade(self._small[clips, first, None], self._small[clips, second, None], levels=2, sigma=2.0)
            for (clip, one, other), variances in zip(part, region_variances(flow).cpu().numpy(), strict=True):
                self._known[clip, one, other] = self._tables[clip][one, other] = variances
