"""The inputs of spotters, which have values for each frame of a long video."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad

from mer_lightning.clip import Clip
from mer_lightning.errors import UnusableClip, UserError, require, require_setting
from mer_lightning.io import frame_tables
from mer_lightning.preprocess.faces.apex import FLOW_SIZE, cell_places
from mer_lightning.preprocess.inputs.base import Input, Shapes, Tensors

if TYPE_CHECKING:
    from mer_lightning.preprocess.recipe import Recipe

_MOTION_UNIT = 0.003  # eye distances a frame; less is about a face at rest
_PLACES = cell_places().tolist()
_OPPOSITE = [_PLACES.index([row, FLOW_SIZE[1] // 2 - 1 - column]) for row, column in _PLACES]
_CHUNK = 4096  # frames that are held in full precision at once


@dataclass
class Timeline:
    """How a long video is cut up for a spotter.

    Args:
        rate: The frames a second that a spotter gets, whatever the video's own.
        window: How many of those frames it gets at once.
    """

    rate: float = 30.0
    window: int = 64

    def __post_init__(self) -> None:
        require_setting(1 <= self.rate <= 60, "preprocess.timeline.rate must be from 1 to 60.")
        require_setting(4 <= self.window <= 4096, "preprocess.timeline.window must be from 4 to 4096 frames.")


@dataclass
class Timed(Input):
    """An input with a time axis. Its shape is that of one window."""

    key: ClassVar[str]
    frame_shape: ClassVar[tuple[int, ...]]
    needs_window = False
    is_timed = True
    has_direction = True
    unused = ("align.", "window", "magnify", "flow.", "video_size", "scale")

    def shapes(self, recipe: Recipe) -> Shapes:
        return {self.key: (recipe.timeline.window, *self.frame_shape)}

    def check(self, clip: Clip) -> None:
        require(not clip.still, f"{clip.name} has no video, which the input {self.key} needs. Use features.")

    def derive(self, measured: Tensors) -> Tensor:
        """Returns the input (T, ...) of a whole video, from its `Measurement`."""
        return measured[self.key]


class Motion(Timed):
    """The input `motion` (T, cells, 2): how each cell of the face has moved since the frame before, right and down.

    The head's own motion is taken out. A value is asinh(eye distances / 0.003), so most lie within ±3.
    """

    key = "motion"
    frame_shape = len(_PLACES), 2

    def derive(self, measured: Tensors) -> Tensor:
        grid = torch.cat([avg_pool2d(part.float(), 2) for part in measured["flow"].split(_CHUNK)])
        return self.compress(self.take_cells(grid))

    # These two are written out, since torch's asinh and sinh take over twice as long on a CPU.
    @staticmethod
    def compress(distances: Tensor) -> Tensor:
        units = distances / _MOTION_UNIT
        return (units.abs() + (units * units + 1).sqrt()).log().copysign(units)

    @staticmethod
    def expand(values: Tensor) -> Tensor:
        return (values.exp() - (-values).exp()) * (_MOTION_UNIT / 2)

    @staticmethod
    def take_cells(grid: Tensor) -> Tensor:
        """Returns the cells (N, cells, 2) of a grid (N, 2, 10, 8) that no blink reaches."""
        rows, columns = cell_places().T
        return grid[:, :, rows, columns].mT

    def mirror(self, batch: Tensors) -> Tensors:
        return {self.key: batch[self.key][:, :, _OPPOSITE] * batch[self.key].new_tensor([-1, 1])}


class Looks(Timed):
    """The input `looks` (T, 4): the appearance network's log odds of negative, positive, surprise and neutral."""

    key = "looks"
    frame_shape = (4,)

    def mirror(self, batch: Tensors) -> Tensors:
        return {}


@dataclass
class FlowMaps(Timed):
    """The input `flow_maps` (T, 3, 20, 16): flow right and down, and its strain, in hundredths of an eye distance.

    Args:
        gap: Each map spans so many frames, and lies in their middle.
    """

    gap: int = 6

    key = "flow_maps"
    frame_shape = 3, *FLOW_SIZE

    def __post_init__(self) -> None:
        require_setting(1 <= self.gap <= 256, "preprocess.flow_maps.gap must be from 1 to 256 frames.")

    def derive(self, measured: Tensors) -> Tensor:
        steps = measured["flow"]
        maps = steps.new_empty(len(steps), *self.frame_shape)
        for start in range(0, len(steps), _CHUNK):
            first = start - (self.gap - 1) // 2
            part = steps[max(first, 0) : first + _CHUNK + self.gap - 1].float()
            part = pad(part, (0, 0, 0, 0, 0, 0, max(-first, 0), self.gap))
            flow = 100 * part.unfold(0, self.gap, 1)[: len(maps[start : start + _CHUNK])].sum(-1)
            (uy, vy), (ux, vx) = (slope.unbind(1) for slope in torch.gradient(flow, dim=(2, 3)))
            strain = (ux**2 + vy**2 + (uy + vx) ** 2 / 2).sqrt()
            maps[start : start + _CHUNK] = torch.cat([flow, strain[:, None]], 1)
        return maps

    def mirror(self, batch: Tensors) -> Tensors:
        return {self.key: batch[self.key].flip(-1) * batch[self.key].new_tensor([-1, 1, 1]).view(3, 1, 1)}


@dataclass
class Features(Timed):
    """The input `features` (T, columns): the table or .npy array that a manifest's column `features` names.

    Args:
        columns: The table's columns, each a name or a pattern such as `AU*_r`. By default they are the action units
            and the head's rotation of OpenFace or py-feat, and of another table all but its frames and times.
    """

    columns: tuple[str, ...] | None = None

    key = "features"

    def shapes(self, recipe: Recipe) -> Shapes:
        return {self.key: (recipe.timeline.window, len(self.columns or ()))}

    def check(self, clip: Clip) -> None:
        require(self.key in clip.side_files, f"{clip.name} has no features. Name its table in a column features.")

    def fitted_to(self, clips: Sequence[Clip]) -> Self:
        for clip in clips:
            self.check(clip)
            with suppress(UnusableClip):  # preprocessing names them all
                return replace(self, columns=frame_tables.choose_columns(clip.side_files[self.key], self.columns))
        return replace(self, columns=self.columns or ("0",))

    def mirror(self, batch: Tensors) -> Tensors:
        names = self.columns or ()
        if unknown := [name for name in names if not re.fullmatch(frame_tables.UNITS_AND_POSE, name)]:
            raise UserError(f"The mirror image of the column {unknown[0]} is not known. Set --model.mirror false.")
        signs = [-1 if name in ("pose_Ry", "pose_Rz", "Yaw", "Roll") else 1 for name in names]
        return {self.key: batch[self.key] * batch[self.key].new_tensor(np.array(signs))}
