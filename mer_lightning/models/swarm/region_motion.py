"""The variance of the flow in the brow, eye and lip regions, between any two frames of a clip."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import torch
from torch import Tensor

from mer_lightning.preprocess.faces.align import EYE_DISTANCE, EYE_LINE
from mer_lightning.preprocess.faces.apex import LEAST_RETURN, there_and_back
from mer_lightning.preprocess.motion.flow import halve, lucas_kanade

# Half-width, top and bottom, in eye distances from the point between the eyes.
REGIONS = {"brows": (0.85, -0.55, -0.15), "eyes": (0.85, -0.15, 0.2), "lips": (0.6, 0.8, 1.45)}
_PAIRS_ON_A_CPU = 32  # at once
_PIXELS_ON_A_GPU = 1 << 23


def _regions(fields: Tensor) -> Iterator[Tensor]:
    """Yields each region's values (..., pixels) from fields (..., H, W) of face crops."""
    height, width = fields.shape[-2:]
    unit = EYE_DISTANCE * height
    for half, top, bottom in REGIONS.values():
        rows = slice(round(EYE_LINE * height + top * unit), round(EYE_LINE * height + bottom * unit))
        columns = slice(max(0, round(width / 2 - half * unit)), round(width / 2 + half * unit))
        yield fields[..., rows, columns].flatten(-2)


def region_variances(flow: Tensor) -> Tensor:
    """Returns each region's variance (N, regions) in square pixels, from the flow (N, 2, H, W) of face crops."""
    return torch.stack([region.var(2).sum(1) for region in _regions(flow)], 1)


def apex_among(totals: Tensor, weights: Tensor, spotter: str) -> Tensor:
    """Finds which (B,) of the flows (k, B, 2, H, W) from the first frame ends at the apex, by the `spotter`'s rule."""
    furthest = torch.stack([(region_variances(total) * weights).sum(1) for total in totals]).argmax(0)
    if spotter == "furthest":
        return furthest

    def weighted(squares: Tensor) -> Tensor:
        return (torch.stack([region.mean(-1) for region in _regions(squares)], -1) * weights).sum(-1)

    moved = totals.movedim(2, -1)
    away = weighted(moved.square().sum(-1))
    back = weighted(there_and_back(moved, moved - moved[-1]))
    return torch.where(back.amax(0) > LEAST_RETURN * away.amax(0), back.argmax(0), furthest)


@dataclass
class _Table:
    """The regions' variances (T, T, regions) for each pair of a clip's frames, and NaN where they are not known."""

    variances: Tensor
    is_whole: bool = False


@torch.inference_mode(False)  # training adds to what validation began
def _new_table(length: int, device: torch.device) -> _Table:
    return _Table(torch.full((length, length, len(REGIONS)), torch.nan, device=device))


@lru_cache(maxsize=4096)
def _table_of(file: Path, length: int, device: torch.device) -> _Table:
    """Returns a cached clip's table, which depends on the frames alone, so that epochs and folds share it."""
    return _new_table(length, device)


class RegionMotion:
    """The flow of a batch's pairs of frames, at half size. `asked` (B, T·T) marks those that were wanted.

    A CPU computes a pair when it is first asked for. A GPU computes all of a new clip's pairs at once, since finding
    out which are missing would make the host wait in every round of every search.
    """

    def __init__(self, frames: Tensor, files: Sequence[Path | None] = ()) -> None:
        """Takes frames (B, 1, T, H, W) from 0 to 255. A clip's flow is remembered by its file in the cache."""
        self._frames = frames
        self._length = length = frames.shape[2]
        self._small: Tensor | None = None
        device = frames.device
        self._tables = [
            _table_of(file, length, device) if file else _new_table(length, device)
            for file in files or [None] * len(frames)
        ]
        if not frames.is_cpu:
            self._compute_all()
        self._known = torch.stack([table.variances for table in self._tables])
        self._clips = torch.arange(len(frames), device=device)[:, None]
        self.asked = torch.zeros(len(frames), length * length, dtype=torch.bool, device=device)

    def between(self, first: Tensor, second: Tensor) -> Tensor:
        """Returns the variances (B, ..., regions) from each clip's `first` frames (B, ...) to its `second` ones.

        Those must be later.
        """
        pairs = second.add(first, alpha=self._length).flatten(1)
        self.asked.scatter_(1, pairs, True)
        known = self._known.flatten(1, 2)
        if known.is_cpu and known[self._clips, pairs].isnan().any():
            self._compute_asked()
        return known[self._clips, pairs].view(*first.shape, -1)

    def _compute_asked(self) -> None:
        missing = self.asked.view(self._known.shape[:3]) & self._known[..., 0].isnan()
        for part in missing.nonzero().split(_PAIRS_ON_A_CPU):
            self._known[part.unbind(1)] = self._variances(*part.unbind(1))
        for table, known in zip(self._tables, self._known, strict=True):
            table.variances.copy_(known)

    def _compute_all(self) -> None:
        at_once = _PIXELS_ON_A_GPU * 4 // self._frames.shape[-2:].numel()
        for clip, table in enumerate(self._tables):
            if table.is_whole:
                continue
            pairs = torch.triu_indices(self._length, self._length, 1, device=self._frames.device)
            for first, second in pairs.split(at_once, 1):
                table.variances[first, second] = self._variances(torch.full_like(first, clip), first, second)
            table.is_whole = True

    def _variances(self, clips: Tensor, first: Tensor, second: Tensor) -> Tensor:
        if self._small is None:
            self._small = halve(self._frames[:, 0].float())
        before, after = (self._small[clips, frames, None] for frames in (first, second))
        return region_variances(lucas_kanade(before, after, levels=2, sigma=2.0))
