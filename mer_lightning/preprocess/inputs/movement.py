"""How a face goes to its apex and comes back, told apart from whatever else moves meanwhile."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from mer_lightning.clip import Clip
from mer_lightning.errors import require_setting
from mer_lightning.preprocess.faces.align import EYE_DISTANCE, resize
from mer_lightning.preprocess.inputs.base import FaceBatch, Input, ReadyMade, Shapes, Strip, Tensors
from mer_lightning.preprocess.inputs.flow_map import PUBLISHED_SIZE, FlowMap
from mer_lightning.preprocess.motion.fields import centred
from mer_lightning.preprocess.motion.flow import optical_flow

if TYPE_CHECKING:
    from mer_lightning.preprocess.recipe import Recipe

_PARTS = "pulse", "drift", "unrest"
_LEAST_FRAMES = 5  # three are fitted exactly, and leave no unrest


@dataclass
class Movement(Input):
    """The input `movement` (6, 28, 28): the pulse, the drift and the unrest, each rightwards and downwards.

    Each point's path through the window is fitted by a pulse, which peaks at the middle frame, and a steady drift. The
    unrest is the root mean square of what is left, which is large in speech. All are in eye distances.

    A ready-made flow map has only a pulse, of unknown size. `measured` (1,) is then 0, and otherwise 1.
    """

    has_direction = True
    unused = ("video_size", "scale", "flow.step", "flow.from_first", "flow.centre", "flow.average")
    preprocess: ClassVar[Mapping[str, Any]] = {
        "magnify": None,
        "align.size": (96, 80),
        "window.span": "rise_and_fall",
        "window.frames": 7,
        "window.missing_apex": "spotted",
        "window.reduce_macro": False,
        "flow.window": 7,
    }

    def shapes(self, recipe: Recipe) -> Shapes:
        require_setting(
            recipe.window.frames >= _LEAST_FRAMES, f"The input movement needs {_LEAST_FRAMES} or more window.frames."
        )
        return {"movement": (2 * len(_PARTS), *PUBLISHED_SIZE), "measured": (1,)}

    def model_keys(self, recipe: Recipe) -> list[str]:
        return ["movement"]

    def compute(self, faces: FaceBatch, recipe: Recipe) -> Tensors:
        frames = faces.frames.transpose(1, 2)
        clips, length, _, height, _ = frames.shape
        later = frames[:, 1:]
        flow = optical_flow(frames[:, :1].expand_as(later).flatten(0, 1), later.flatten(0, 1), recipe.flow)
        flow = centred(resize(flow, PUBLISHED_SIZE)).unflatten(0, (clips, length - 1)) / (EYE_DISTANCE * height)
        paths = torch.cat([torch.zeros_like(flow[:, :1]), flow], 1)
        return {"movement": _fitted(paths), "measured": paths.new_ones(clips, 1)}

    def mirror(self, batch: Tensors) -> Tensors:
        return {"movement": mirror_movements(batch["movement"]), "measured": batch["measured"]}

    def check(self, clip: Clip) -> None:
        if not clip.flow_map:
            super().check(clip)

    def ready_made(self, clip: Clip, recipe: Recipe) -> ReadyMade | None:
        ready = FlowMap().ready_made(clip, recipe)
        if ready is None:
            return None
        tensors = {key: tensor[0] for key, tensor in of_maps(ready.load()["map"][None]).items()}
        return replace(ready, load=lambda: tensors)

    def preview(self, arrays: Mapping[str, np.ndarray], numbers: list[str], recipe: Recipe) -> list[Strip]:
        planes = arrays["movement"]
        most = max(float(abs(planes).max()), 1e-12)
        names = [f"{part} {direction}" for part in _PARTS for direction in ("rightwards", "downwards")]
        pictures = list(zip(names, 127.5 + 127.5 * planes / most, strict=True))
        if not arrays["measured"].item():
            return [Strip("movement, as given; grey is still", pictures[:2], "movement")]
        return [Strip(f"movement; grey is still, and white {most:.2g} eye distances", pictures, "movement")]


def _fitted(paths: Tensor) -> Tensor:
    """Displacements (B, T, 2, H, W) -> (B, 6, H, W)."""
    time = np.linspace(0, 1, paths.shape[1])
    courses = np.stack([np.sin(np.pi * time) ** 2, time, np.ones_like(time)], 1)
    fit = np.linalg.pinv(courses)
    weights = paths.new_tensor(np.vstack([fit[:2], np.eye(len(time)) - courses @ fit]))
    parts = torch.einsum("pt,btchw->bpchw", weights, paths)
    return torch.cat([parts[:, 0], parts[:, 1], parts[:, 2:].square().mean(1).sqrt()], 1)


def of_maps(maps: Tensor) -> Tensors:
    """The input for flow maps (B, 2 or 3, 28, 28) whose channels each run from 0 to 1."""
    pulse = centred(maps[:, :2])
    nothing = torch.zeros_like(pulse)
    return {"movement": torch.cat([pulse, nothing, nothing], 1), "measured": maps.new_zeros(len(maps), 1)}


def mirror_movements(movements: Tensor) -> Tensor:
    """(B, 6, H, W). The unrest has no sign."""
    pulse_x, pulse_y, drift_x, *others = movements.flip(-1).unbind(1)
    return torch.stack([-pulse_x, pulse_y, -drift_x, *others], 1)
