"""The base class of all inputs of a model, shipped ones and the user's own alike."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from torch import Tensor

from mer_lightning.clip import Clip
from mer_lightning.errors import UserError
from mer_lightning.video.frame_hashes import UsedFrames

if TYPE_CHECKING:
    from mer_lightning.preprocess.recipe import Recipe

Tensors = dict[str, Tensor]
Shapes = dict[str, tuple[int, ...]]

ALIGNED_FACES = "aligned faces"  # the key of a window's grey frames (T, H, W) among what a preview gets
_MOST_PLANES = 32


@dataclass(frozen=True)
class FaceBatch:
    """The aligned faces of a batch of clips, which `Input.compute` gets.

    They are on the device, and magnified if the recipe says so. T is the number of the window's frames, or 1 for an
    input that needs no window.

    Attributes:
        frames: The faces in float32 from 0 to 255: (B, 1, T, H, W) grey, or (B, 3, T, H, W) RGB for an input with
            `colour`.
        times: Each frame's time (B, T), in seconds from the window's first frame.
        positions: Each frame's position (B, T) in its clip.
        transforms: The transforms (B, T, 3, 3) from a pixel (x, y, 1) of the recorded frame to the aligned face's; on
            the CPU.
        sizes: The height and width (B, T, 2) of the recorded frames; on the CPU.
        clips: The clips, without their labels, and with only the input's own `side_files`.

    Example:
        >>> import torch
        >>> from mer_lightning.preprocess.inputs import FaceBatch
        >>> positions = torch.arange(18).repeat(2, 1)
        >>> faces = FaceBatch(torch.zeros(2, 1, 18, 144, 120), times=positions / 100, positions=positions)
        >>> faces.frames[:, :, -1].shape  # each clip's last face
        torch.Size([2, 1, 144, 120])
    """

    frames: Tensor
    times: Tensor
    positions: Tensor
    transforms: Tensor = field(default_factory=Tensor)
    sizes: Tensor = field(default_factory=Tensor)
    clips: Sequence[Clip] = ()


@dataclass(frozen=True)
class ReadyMade:
    """A clip that is an input already. `load` gives its tensors, and `content` is a hash of its values."""

    load: Callable[[], Tensors]
    content: str
    used: UsedFrames


@dataclass(frozen=True)
class Strip:
    """Pictures for the preview: captions with images (H, W) or (H, W, 3) in RGB, from 0 to 255."""

    title: str
    pictures: list[tuple[str, np.ndarray]]
    key: str = ""  # of the batch, if the pictures show one


@dataclass  # so that jsonargparse takes a shipped input's fields for settings
class Input:
    """One kind of data that a model gets of each clip, such as a flow map.

    A subclass defines `shapes` and `compute`; the rest is optional. Its constructor's arguments are set under
    `preprocess.options`. What it computes is cached, and stored models compute it again when they predict.

    Attributes:
        revision: A release raises it when a shipped input gives other values. Your own class needs none, since an edit
            of its code is noticed.
        needs_window: Whether it is computed from the window's frames, and not from the one frame at the apex.
        colour: Whether it is computed from RGB frames.
        is_picture: Whether its last two axes lie on the aligned face, so that `mer explain` can draw on the face.
        is_points: Whether its values are places on the face, which nothing may treat as a picture.
        side_files: The manifest's columns whose files it reads. They count in the cache's key and a run's identity.
        value_range: The lowest and highest value, if there are any. Pretrained networks and kornia scale by it.
        has_direction: Whether its values are motion, which a flip of the picture alone would falsify.
        unused: The starts of the names of the recipe's settings that cannot change it.
        preprocess: The settings that suit it, for a model that names no preprocessing of its own.

    Example:
        >>> import torch
        >>> from mer_lightning.preprocess.inputs import FaceBatch, Input
        >>> from mer_lightning.preprocess.recipe import Recipe
        >>> class Difference(Input):
        ...     is_picture = True
        ...
        ...     def shapes(self, recipe):
        ...         return {"difference": (1, *recipe.align.size)}
        ...
        ...     def compute(self, faces, recipe):
        ...         return {"difference": faces.frames[:, :, -1] - faces.frames[:, :, 0]}
        ...
        ...     def mirror(self, batch):
        ...         return {"difference": batch["difference"].flip(-1)}
        >>> Difference().shapes(Recipe())
        {'difference': (1, 144, 120)}
        >>> positions = torch.arange(18).repeat(2, 1)
        >>> faces = FaceBatch(torch.zeros(2, 1, 18, 144, 120), positions / 100, positions)
        >>> Difference().compute(faces, Recipe())["difference"].shape
        torch.Size([2, 1, 144, 120])
    """

    revision: ClassVar[int] = 1
    needs_window: ClassVar[bool] = True
    is_picture: ClassVar[bool] = False
    is_points: ClassVar[bool] = False
    is_timed: ClassVar[bool] = False  # of a long video, for a spotter
    side_files: ClassVar[tuple[str, ...]] = ()
    has_direction: ClassVar[bool] = False
    unused: ClassVar[tuple[str, ...]] = ()
    preprocess: ClassVar[Mapping[str, Any]] = {"magnify": None}
    colour = False

    @property
    def value_range(self) -> tuple[float, float] | None:
        return None

    def shapes(self, recipe: Recipe) -> Shapes:
        """Names the tensors that the input adds to a batch. Every subclass defines it.

        Args:
            recipe: The preprocessing settings, such as `recipe.align.size` and `recipe.window.frames`.

        Returns:
            Each tensor's shape for one clip, by its key in the batch.
        """
        raise NotImplementedError(f"{type(self).__name__} must define shapes(recipe).")

    def compute(self, faces: FaceBatch, recipe: Recipe) -> Tensors:
        """Computes the input from aligned faces. Every subclass defines it.

        Args:
            faces: The aligned faces of B clips.
            recipe: The preprocessing settings.

        Returns:
            A tensor (B, *shape) for each key of `shapes`. A clip's values must depend on no other clip, since they are
            cached.

        Raises:
            UnusableClip: A subclass may raise it for a clip from which the input cannot be made.
        """
        raise NotImplementedError(f"{type(self).__name__} must define compute(faces, recipe).")

    def mirror(self, batch: Tensors) -> Tensors:
        """Mirrors the input from left to right, which `model.mirror` needs.

        Args:
            batch: A batch that holds the input's tensors.

        Returns:
            The input's tensors for the mirror image of each clip, with any horizontal motion reversed.

        Raises:
            UserError: If the subclass does not define it.
        """
        raise UserError(f"The input {type(self).__name__} has no mirror image. Set model.mirror false.")

    def model_keys(self, recipe: Recipe) -> list[str]:
        """Chooses which of the input's tensors a plain module or an estimator gets.

        Args:
            recipe: The preprocessing settings.

        Returns:
            Their keys, in order. By default they are all those of `shapes`.
        """
        return list(self.shapes(recipe))

    def check(self, clip: Clip) -> None:
        """Refuses a kind of data from which the input cannot be made, before any pixel is read.

        Args:
            clip: One of the data's clips.

        Raises:
            UserError: By default, if the clip is an array or a flow map, or is a still while a window is needed.
        """
        name = type(self).__name__
        if clip.is_array:
            raise UserError(
                f"{clip.name} is an array, and not one grey picture (H, W) of uint8. Use preprocess.inputs array."
            )
        if clip.flow_map:
            raise UserError(
                f"{clip.name} is a ready-made flow map, which suits only preprocess.inputs map, not {name}."
            )
        if clip.still and self.needs_window:
            raise UserError(
                f"{clip.name} is a single picture, and optical flow needs at least two frames. Use a model of stills "
                "(preprocess.inputs still)."
            )

    def fitted_to(self, clips: Sequence[Clip]) -> Self:
        """Fills in the constructor's arguments that only the data can decide, such as the shape of its arrays.

        Statistics belong in a model's `fit_statistics`, which gets only its training clips.

        Args:
            clips: All the run's clips, without labels.

        Returns:
            A copy with those arguments, each kept under its own name, or by default the input itself.
        """
        return self

    def face_cells(self, usual: Tensor) -> tuple[tuple[int, int], Tensor] | None:
        """Places values that are no picture on the face, so that `mer explain` can draw their evidence.

        Args:
            usual: The mean of the input's values over clips.

        Returns:
            The rows and columns of a grid on the face, and each value's cell; or by default None. Cells are numbered
            row by row, and broadcast to the values' shape.
        """
        return None

    def ready_made(self, clip: Clip, recipe: Recipe) -> ReadyMade | None:
        """Reads a clip that is this input already, which needs no faces and is quicker to read than a cache.

        Args:
            clip: The clip to read.
            recipe: The preprocessing settings.

        Returns:
            The clip's input, or by default None, so that it is computed from the faces.
        """
        return None

    def preview(self, arrays: Mapping[str, np.ndarray], numbers: list[str], recipe: Recipe) -> list[Strip]:
        """Draws one clip's input for the preview. By default each plane of it is a grey picture.

        Args:
            arrays: The clip's inputs by key. Where there is a window, its grey faces are under `ALIGNED_FACES`.
            numbers: The frame numbers of the window, for captions.
            recipe: The preprocessing settings.

        Returns:
            The rows of pictures to show.
        """
        strips = []
        for key, shape in self.shapes(recipe).items():
            values = arrays[key]
            low, high = self.value_range or (float(values.min()), float(values.max()))
            levels = (values - low) * 255 / max(high - low, 1e-12)
            planes = levels.reshape(-1, *(1, *shape)[-2:])
            if self.is_picture and self.colour and len(shape) > 2 and shape[0] == 3:
                planes = np.moveaxis(levels, 0, -1).reshape(-1, *shape[-2:], 3)
            title = f"{key} {shape}, from {low:.3g} (black) to {high:.3g} (white)"
            strips.append(Strip(title, [(str(i), plane) for i, plane in enumerate(planes[:_MOST_PLANES])], key))
        return strips


def unlabelled(clip: Clip) -> Clip:
    """Returns a clip without its labels and further columns, which an input must not see."""
    return replace(clip, emotion=None, units=None, columns={}, events=clip.events and ())


def picture(channels: np.ndarray) -> np.ndarray:
    """Converts channels (1 or 3, H, W) to a picture for a `Strip`."""
    return channels[0] if len(channels) == 1 else channels.transpose(1, 2, 0)


def span(numbers: list[str]) -> str:
    """Returns a caption for the mean of the frames with these numbers."""
    return numbers[0] if numbers[0] == numbers[-1] else f"[{numbers[0]}-{numbers[-1]}]"
