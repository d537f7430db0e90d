"""The aligned faces themselves, from 0 to 255: the whole window, its first frame, or the frame at the apex."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import torch
from torch import Tensor

from mer_lightning.clip import Clip
from mer_lightning.errors import require_setting
from mer_lightning.io.pictures import read_image
from mer_lightning.preprocess.faces.align import resize
from mer_lightning.preprocess.inputs.base import FaceBatch, Input, ReadyMade, Shapes, Strip, Tensors, picture
from mer_lightning.video.frame_hashes import of_picture, pixel_hash

if TYPE_CHECKING:
    from mer_lightning.preprocess.recipe import Recipe

_NOT_OF_FACES = "video_size", "scale", "flow"


@dataclass
class Frames(Input):
    """The inputs `frames` (1 or 3, T, H, W), at `preprocess.align.size`, and their `positions` (T,) in the clip.

    Args:
        colour: RGB, and not grey.
    """

    colour: bool = False

    is_picture = True
    value_range = 0, 255
    unused = _NOT_OF_FACES

    def shapes(self, recipe: Recipe) -> Shapes:
        length = recipe.window.frames
        return {"frames": (3 if self.colour else 1, length, *recipe.align.size), "positions": (length,)}

    def model_keys(self, recipe: Recipe) -> list[str]:
        return ["frames"]

    def compute(self, faces: FaceBatch, recipe: Recipe) -> Tensors:
        return {"frames": faces.frames.half(), "positions": faces.positions}

    def mirror(self, batch: Tensors) -> Tensors:
        return {"frames": batch["frames"].flip(-1)}

    def preview(self, arrays: Mapping[str, np.ndarray], numbers: list[str], recipe: Recipe) -> list[Strip]:
        distinct = dict(zip(numbers, arrays["frames"].swapaxes(0, 1), strict=True))
        return [Strip("frames", [(number, picture(frame)) for number, frame in distinct.items()], "frames")]


@dataclass
class _OneFace(Input):
    size: tuple[int, int] = (48, 48)
    colour: bool = False

    key: ClassVar[str]
    is_picture = True
    value_range = 0, 255

    def __post_init__(self) -> None:
        require_setting(
            1 <= min(self.size) <= max(self.size) <= 512, f"preprocess.{self.key}.size must be from 1 to 512."
        )

    def shapes(self, recipe: Recipe) -> Shapes:
        return {self.key: (3 if self.colour else 1, *self.size)}

    def compute(self, faces: FaceBatch, recipe: Recipe) -> Tensors:
        return {self.key: resize(faces.frames[:, :, 0], self.size).round().byte()}

    def mirror(self, batch: Tensors) -> Tensors:
        return {self.key: batch[self.key].flip(-1)}

    def preview(self, arrays: Mapping[str, np.ndarray], numbers: list[str], recipe: Recipe) -> list[Strip]:
        return [Strip(self.key, [("", picture(arrays[self.key]))], self.key)]


@dataclass
class Onset(_OneFace):
    """The input `onset` (1 or 3, H, W): the face in the window's first frame.

    Args:
        size: Height and width in pixels. To train on more than `preprocess.align.size`, raise that too.
        colour: RGB, and not grey.
    """

    key = "onset"
    unused = (*_NOT_OF_FACES, "magnify")


@dataclass
class Still(_OneFace):
    """The input `still` (1 or 3, H, W): a picture's face, or a clip's at its apex.

    Args:
        size: Height and width in pixels. The default is FER2013's, so that faces pooled with it cannot be told apart
            by their sharpness. To train on more than `preprocess.align.size`, raise that too.
        colour: RGB, and not grey.
        paired: Beside `onset`, it is the window's apex, in that face's alignment and exposure. Otherwise its face is
            found anew, and keeps the recording's exposure.
    """

    paired: bool = True

    key = "still"
    needs_window = False
    unused = (*_NOT_OF_FACES, "magnify", "window", "align.register", "align.exposure")

    def ready_made(self, clip: Clip, recipe: Recipe) -> ReadyMade | None:
        if not (clip.still and clip.cropped):
            return None
        grey = read_picture(clip, colour=False)
        pixels = read_picture(clip, colour=True) if self.colour else grey
        tensors = {"still": resized_picture(pixels, self.size)}
        return ReadyMade(lambda: tensors, pixel_hash(pixels), of_picture(grey))


def read_picture(clip: Clip, colour: bool) -> np.ndarray:
    """Reads a still's pixels: (H, W), or with `colour` (H, W, 3) in RGB."""
    if not isinstance(clip.frames, np.ndarray):
        return read_image(clip.files[0], colour)
    if colour and clip.frames.ndim == 2:
        return np.dstack([clip.frames] * 3)
    return clip.frames


def resized_picture(pixels: np.ndarray, size: tuple[int, int]) -> Tensor:
    """Resizes a picture (H, W) or (H, W, 3) to a tensor (C, *size) of uint8."""
    image = torch.from_numpy(np.atleast_3d(pixels)).permute(2, 0, 1)
    return image if image.shape[1:] == size else resize(image, size).round().byte()
