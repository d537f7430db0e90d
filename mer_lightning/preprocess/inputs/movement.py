"""How far each point of a face has moved in each frame, on its way to the apex and back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from mer_lightning.clip import Clip
from mer_lightning.errors import require
from mer_lightning.labels import MEGC2019
from mer_lightning.preprocess.faces.align import EYE_DISTANCE, resize
from mer_lightning.preprocess.faces.appearance import NEUTRAL, log_odds, thresholds
from mer_lightning.preprocess.inputs.base import FaceBatch, Input, ReadyMade, Shapes, Strip, Tensors
from mer_lightning.preprocess.inputs.flow_map import PUBLISHED_SIZE, FlowMap, find_eye_row
from mer_lightning.preprocess.motion.flow import centred, optical_flow

if TYPE_CHECKING:
    from mer_lightning.preprocess.recipe import Recipe

_MICRO, _MACRO = 0.5, 0.6  # seconds; between these lengths of a clip, its appearance begins to count
_EYE_ROW, _FRAMED_ALIKE = 0.22, 0.08  # shares of a map's height
_ENOUGH_MAPS = 30
_SOFTNESS = 0.5  # log odds


@dataclass
class Movement(Input):
    """The input `movement` (2, T − 1, 28, 28): how far rightwards and downwards each point of the face is from where
    the window began, in each later frame. It is in eye distances, less the median of the face.

    A ready-made flow map becomes a movement to that map and back, of unknown size. `measured` (1,) is then 0, and
    otherwise 1.

    `held` (3,) is from 0 to 1 for negative, positive and surprise: how surely the appearance network sees a large
    expression around the apex. It is 0 for a clip of half a second or less, which motion alone must name.
    """

    is_picture = True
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
        "flow.polynomial_size": 3,
        "flow.sigma": 0.9,
    }

    def shapes(self, recipe: Recipe) -> Shapes:
        return {"movement": (2, recipe.window.frames - 1, *PUBLISHED_SIZE), "measured": (1,), "held": (len(MEGC2019),)}

    def model_keys(self, recipe: Recipe) -> list[str]:
        return ["movement"]

    def compute(self, faces: FaceBatch, recipe: Recipe) -> Tensors:
        frames = faces.frames.transpose(1, 2)
        clips, length, _, height, _ = frames.shape
        later = frames[:, 1:]
        flow = optical_flow(frames[:, :1].expand_as(later).flatten(0, 1), later.flatten(0, 1), recipe.flow)
        flow = centred(resize(flow, PUBLISHED_SIZE)).unflatten(0, (clips, length - 1)) / (EYE_DISTANCE * height)
        held = [_held(*clip) for clip in zip(frames[:, :, 0], faces.times[:, -1].tolist(), strict=True)]
        return {"movement": flow.transpose(1, 2), "measured": flow.new_ones(clips, 1), "held": torch.stack(held)}

    def mirror(self, batch: Tensors) -> Tensors:
        return {"movement": mirror_movements(batch["movement"])}

    def check(self, clip: Clip) -> None:
        if clip.flow_map:
            FlowMap().check(clip)
        else:
            super().check(clip)

    def ready_made(self, clip: Clip, recipe: Recipe) -> ReadyMade | None:
        ready = FlowMap(crop=recipe.map.crop).ready_made(clip, recipe)
        if ready is None:
            return None
        tensors = {key: tensor[0] for key, tensor in of_maps(ready.load()["map"][None], recipe.window.frames).items()}
        return replace(ready, load=lambda: tensors)

    def preview(self, arrays: Mapping[str, np.ndarray], numbers: list[str], recipe: Recipe) -> list[Strip]:
        movement = arrays["movement"]
        most = max(float(abs(movement).max()), 1e-12)
        scale = f"white is {most:.2g} eye distances" if arrays["measured"].item() else "its size is unknown"
        captions = numbers[1:] or [""] * movement.shape[1]
        strips = []
        for direction, planes in zip(("rightwards", "downwards"), 127.5 + 127.5 * movement / most, strict=True):
            title = f"movement {direction}; grey is still, and {scale}"
            strips.append(Strip(title, list(zip(captions, planes, strict=True)), "movement"))
        return strips


def refuse_other_framing(clips: Sequence[Clip]) -> None:
    """Refuses ready-made maps that are not framed like the published ones, unless they are too few to tell."""
    if len(clips) >= _ENOUGH_MAPS:
        eyes = find_eye_row(
            [clip for clip in clips[:: max(1, len(clips) // 400)] if all(map(Path.is_file, clip.files))]
        )
        require(
            abs(eyes - _EYE_ROW) < _FRAMED_ALIKE,
            f"This model knows maps that run from the brows to the chin, with the eyes {_EYE_ROW:.0%} of the way down. "
            f"In these, the eyes seem to be {eyes:.0%} down. Say which part to use, as in --preprocess.map.crop "
            f"{max(0, (eyes - _EYE_ROW) / (1 - _EYE_ROW)):.2f},1,0,1. To use them whole, give 0,1,0,1.",
        )


def _held(faces: Tensor, seconds: float) -> Tensor:
    """The input `held` (3,) of a window's aligned faces (T, H, W), whose middle one is the apex."""
    if round(seconds, 4) <= _MICRO:
        return torch.zeros(len(MEGC2019))
    middle = len(faces) // 2
    chosen = faces[[0, middle - 1, middle, min(middle + 1, len(faces) - 1), -1]]
    odds = log_odds(torch.cat([chosen, chosen.flip(-1)])).reshape(2, len(chosen), -1).mean(0)[:, :NEUTRAL]
    margins = np.median(odds[1:-1], 0) - thresholds(odds[[0, -1]].min(0))
    counts = min((seconds - _MICRO) / (_MACRO - _MICRO), 1)
    return counts * torch.from_numpy(margins / _SOFTNESS + 1).sigmoid().float()


def pulse_over(frames: int) -> Tensor:
    """From 0 to 1 and back, in each of a window's frames but the first: (frames − 1,)."""
    return torch.linspace(0, torch.pi, frames)[1:].sin() ** 2


def of_maps(maps: Tensor, frames: int) -> Tensors:
    """The input for flow maps (B, 2 or 3, 28, 28) whose channels each run from 0 to 1, as if from so many `frames`."""
    movement = centred(maps[:, :2])[:, :, None] * pulse_over(frames).view(-1, 1, 1)
    return {
        "movement": movement,
        "measured": maps.new_zeros(len(maps), 1),
        "held": maps.new_zeros(len(maps), len(MEGC2019)),
    }


def mirror_movements(movements: Tensor) -> Tensor:
    """(B, 2, T, H, W)"""
    rightwards, downwards = movements.flip(-1).unbind(1)
    return torch.stack([-rightwards, downwards], 1)
