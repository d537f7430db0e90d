"""One picture of the flow and strain from a window's start to its end."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
import torch
from kornia.filters import spatial_gradient
from torch import Tensor

from mer_lightning.clip import Clip
from mer_lightning.errors import require, require_setting
from mer_lightning.io.pictures import read_image
from mer_lightning.preprocess.faces.align import resize
from mer_lightning.preprocess.inputs.base import FaceBatch, Input, ReadyMade, Shapes, Strip, Tensors, span
from mer_lightning.preprocess.inputs.faces import read_picture, resized_picture
from mer_lightning.preprocess.motion.flow import optical_flow, to_unit_range, window_start
from mer_lightning.readers.maps import OTHER_MAP
from mer_lightning.video.frame_hashes import of_picture, pixel_hash

if TYPE_CHECKING:
    from mer_lightning.preprocess.recipe import Recipe

PUBLISHED_SIZE = 28, 28


@dataclass
class FlowMap(Input):
    """The input `map` (3, H, W): rightward flow, downward flow and optical strain.

    Args:
        size: Height and width in pixels.
        scale: With `unit`, each channel runs from 0 to 1, as in the published maps. With `pixels`, the flow stays in
            pixels of the aligned face, and the strain is its gradient's.
        crop: The part of a ready-made map to use, as TOP,BOTTOM,LEFT,RIGHT in shares of its sides. All is 0,1,0,1.
        sets: How many sets of ready-made maps the data has, which it sets itself. Each gives three channels.
    """

    size: tuple[int, int] = PUBLISHED_SIZE
    scale: Literal["unit", "pixels"] = "unit"
    crop: tuple[float, float, float, float] | None = None
    sets: int = 1

    is_picture = True
    has_direction = True
    unused = ("video_size", "scale")

    def __post_init__(self) -> None:
        require_setting(1 <= min(self.size) <= max(self.size) <= 512, "preprocess.map.size must be from 1 to 512.")
        top, bottom, left, right = self.crop or (0, 1, 0, 1)
        is_inside = 0 <= top < bottom <= 1 and 0 <= left < right <= 1
        require_setting(is_inside, "preprocess.map.crop must be TOP,BOTTOM,LEFT,RIGHT, such as 0.2,0.95,0,1.")

    def fitted_to(self, clips: Sequence[Clip]) -> Self:
        return replace(self, sets=1 + len(_other_maps(clips[0]))) if clips else self

    @property
    def value_range(self) -> tuple[float, float] | None:
        return (0, 1) if self.scale == "unit" else None

    def shapes(self, recipe: Recipe) -> Shapes:
        return {"map": (3 * self.sets, *self.size)}

    def compute(self, faces: FaceBatch, recipe: Recipe) -> Tensors:
        start = window_start(faces.frames, recipe.flow)
        end = window_start(faces.frames.flip(2), recipe.flow)
        flow = optical_flow(start, end, recipe.flow)
        (ux, uy), (vx, vy) = (component.unbind(1) for component in spatial_gradient(flow).unbind(1))
        strain = torch.sqrt(ux**2 + vy**2 + (uy + vx) ** 2 / 2)
        maps = resize(torch.cat([flow, strain[:, None]], 1), self.size)
        return {"map": to_unit_range(maps) if self.scale == "unit" else maps}

    def mirror(self, batch: Tensors) -> Tensors:
        if self.scale == "unit":
            return {"map": mirror_maps(batch["map"])}
        flipped = batch["map"].flip(-1)
        flipped[:, 0].neg_()
        return {"map": flipped}

    def check(self, clip: Clip) -> None:
        sets = 1 + len(_other_maps(clip))
        require(sets == self.sets, f"The model reads {self.sets} sets of maps, but {clip.name} has {sets}.")
        if not clip.flow_map:
            require(not self.crop, f"preprocess.map.crop is for ready-made maps, and {clip.name} is none.")
            super().check(clip)
            return
        require(self.scale == "unit", f"{clip.name} is a ready-made flow map, which has lost its scale in pixels.")

    def ready_made(self, clip: Clip, recipe: Recipe) -> ReadyMade | None:
        if not clip.flow_map:
            return None
        pixels = read_picture(clip, colour=True)
        sets = [pixels, *(read_image(path, colour=True) for path in _other_maps(clip))]
        tensors = {"map": torch.cat([resized_picture(self._cut(one), self.size) for one in sets]) / 255}
        return ReadyMade(lambda: tensors, "".join(map(pixel_hash, sets)), of_picture(pixels))

    def _cut(self, pixels: np.ndarray) -> np.ndarray:
        top, bottom, left, right = np.round(np.repeat(pixels.shape[:2], 2) * (self.crop or (0, 1, 0, 1))).astype(int)
        return pixels[top : max(bottom, top + 1), left : max(right, left + 1)]

    def preview(self, arrays: Mapping[str, np.ndarray], numbers: list[str], recipe: Recipe) -> list[Strip]:
        channels = arrays["map"]
        key = "each channel from 0 (black) to 1 (white)"
        if self.scale == "pixels":
            channels = to_unit_range(torch.from_numpy(channels)[None])[0].numpy()
            key = "each channel from its lowest value (black) to its highest (white)"
        count = recipe.flow.averaged(len(numbers))
        origin = f"from {span(numbers[:count])} to {span(numbers[-count:])}" if numbers else "as given"
        pictures = list(zip(("rightwards", "downwards", "strain") * self.sets, channels * 255, strict=True))
        return [Strip(f"map, {origin}; {key}", pictures, "map")]


def mirror_maps(maps: Tensor) -> Tensor:
    """Mirrors maps (B, C, H, W) whose first channel, and every third after it, is horizontal flow,
    scaled to run from 0 to 1."""
    flipped = maps.flip(-1)
    flipped[:, ::3] = 1 - flipped[:, ::3]
    return flipped


def _other_maps(clip: Clip) -> list[Path]:
    return [path for name, path in clip.side_files.items() if clip.flow_map and name.startswith(OTHER_MAP)]


def find_eye_row(clips: Sequence[Clip]) -> float:
    """Finds how far down the eyes lie in ready-made maps, as a share of their height. Blinks put most strain there."""
    strains = [resized_picture(read_picture(clip, colour=True), PUBLISHED_SIZE)[2].float() for clip in clips]
    rows = torch.stack(strains).mean((0, 2))[1 : PUBLISHED_SIZE[0] * 3 // 5]
    return (float(rows.unfold(0, 3, 1).sum(1).argmax()) + 2.5) / PUBLISHED_SIZE[0]
