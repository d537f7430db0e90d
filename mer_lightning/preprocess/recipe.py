"""The preprocessing settings, and the second stage: from aligned faces to model inputs."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import torch
from kornia.filters import spatial_gradient
from torch import Tensor

from mer_lightning.clip import Clip
from mer_lightning.errors import require
from mer_lightning.io.settings_files import flatten
from mer_lightning.preprocess.faces.align import Align, resize
from mer_lightning.preprocess.faces.window import Window
from mer_lightning.preprocess.format_1 import with_format_1_values
from mer_lightning.preprocess.motion.flow import Flow, optical_flow
from mer_lightning.preprocess.motion.magnify import Magnify, magnify

Kind = Literal["streams", "map", "frames", "still"]
Tensors = dict[str, Tensor]

MAP_SIZE = 28, 28
STILL_SIZE = 48, 48  # FER2013's, so that faces pooled with it cannot be told apart by their sharpness
_CLIP_STD = 0.25
_UNUSED: dict[Kind, tuple[str, ...]] = {
    "streams": (),
    "map": ("video_size", "scale"),
    "frames": ("video_size", "scale", "flow"),
    "still": ("video_size", "scale", "flow", "window", "align.register", "align.exposure"),
}


@dataclass
class Recipe:
    """Preprocessing. It is stored in every checkpoint, so that prediction repeats it.

    Args:
        inputs: What the model is given. `streams`: video and flow, for DS-3DCNN. `map`: a 28x28 picture of flow and
            strain from the window's start to its end. `frames`: the aligned frames. `still`: a 48x48 face.
        video_size: Height and width of the video stream in pixels.
        scale: For `streams`. `clip`: each clip's flow, and its frames minus the first, get a standard deviation of
            0.25. `none`: flow stays in pixels, and frames go from 0 to 1.
    """

    inputs: Kind = "streams"
    align: Align = field(default_factory=Align)
    window: Window = field(default_factory=Window)
    magnify: Magnify | None = field(default_factory=Magnify)
    flow: Flow = field(default_factory=Flow)
    video_size: tuple[int, int] = (64, 64)
    scale: Literal["clip", "none"] = "clip"

    def __post_init__(self) -> None:
        require(self.inputs != "still" or not self.magnify, "A still has no motion. Set --preprocess.magnify null.")
        require(min(self.video_size) > 0, "preprocess.video_size must be positive.")
        require(
            self.inputs != "streams" or self.flow.step < self.window.frames,
            "preprocess.flow.step must be less than preprocess.window.frames.",
        )

    @classmethod
    def from_dict(cls, plain: Mapping[str, Any]) -> "Recipe":
        plain = with_format_1_values(plain)
        return cls(
            inputs=plain["inputs"],
            align=Align(**{**plain["align"], "size": tuple(plain["align"]["size"])}),
            window=Window(**plain["window"]),
            magnify=plain["magnify"] and Magnify(**plain["magnify"]),
            flow=Flow(**plain["flow"]),
            video_size=tuple(plain["video_size"]),
            scale=plain["scale"],
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def differences(self, other: "Recipe") -> list[str]:
        """The settings that make the other's inputs differ from these, such as `align.size`."""
        ours, theirs = (flatten(Recipe.from_dict(one.to_dict()).to_dict()) for one in (self, other))
        names = sorted(name for name in ours | theirs if ours.get(name) != theirs.get(name))
        return [name for name in names if not name.startswith(("align.yunet", *_UNUSED[self.inputs]))]

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each input, for one clip."""
        frames = self.window.frames
        shapes: dict[Kind, dict[str, tuple[int, ...]]] = {
            "streams": {
                "video": (1, frames, *self.video_size),
                "flow": (1, (frames - 1) // self.flow.step * 2, *self.align.size),
            },
            "map": {"map": (3, *MAP_SIZE)},
            "frames": {"frames": (1, frames, *self.align.size), "positions": (frames,)},
            "still": {"still": (1, *STILL_SIZE)},
        }
        return shapes[self.inputs]

    def check(self, clip: Clip) -> None:
        """Refuses data from which these inputs cannot be made."""
        if clip.flow_map:
            require(
                self.inputs == "map" and not self.magnify,
                "The data is ready-made flow maps, which suit only preprocess.inputs 'map' with no magnification, "
                "as in the maps_ presets.",
            )
        elif clip.still:
            require(
                self.inputs == "still",
                f"{clip.name} is a single picture, and optical flow needs at least two frames. Use a model of "
                "stills, as in the inception_fer2013 preset.",
            )


def model_inputs(recipe: Recipe, frames: Tensor, times: Tensor, positions: Tensor) -> Tensors:
    """A batch of inputs from aligned frames (B, 1, T, H, W), with their times and positions (B, T)."""
    if recipe.inputs == "still":
        return {"still": resize(frames[:, :, 0], STILL_SIZE).round().byte()}
    if recipe.magnify:
        frames = magnify(frames, times, recipe.magnify)
    if recipe.inputs == "frames":
        return {"frames": frames.half(), "positions": positions}
    if recipe.inputs == "map":
        start, end = _start(frames, recipe.flow), _start(frames.flip(2), recipe.flow)
        return {"map": _flow_map(optical_flow(start, end, recipe.flow))}
    video, flow = resize(frames, recipe.video_size), flow_stream(frames, recipe.flow)
    if recipe.scale == "none":
        return {"video": video / 255, "flow": flow}
    return {"video": _standardise(video - video[:, :, :1]), "flow": _standardise(flow)}


def _start(frames: Tensor, settings: Flow) -> Tensor:
    """The mean (B, 1, H, W) of the first frames. Of equal frames it is exactly that frame."""
    first, count = frames[:, :, :1], settings.averaged(frames.shape[2])
    return first[:, :, 0] + (frames[:, :, :count] - first).mean(2)


def flow_stream(frames: Tensor, settings: Flow) -> Tensor:
    """Flow up to every `step`th frame, interleaved in time as u0, v0, u1, v1, ...: (B, 1, 2·N, H, W)."""
    chosen = frames[:, 0, :: settings.step]
    starts = _start(frames, settings).expand_as(chosen[:, 1:]) if settings.from_first else chosen[:, :-1]
    first, second = (part.flatten(0, 1)[:, None] for part in (starts, chosen[:, 1:]))
    # Farneback leaves a trace of flow at the border even between equal frames, which scaling would blow up.
    flow = optical_flow(first, second, settings) * (first != second).flatten(1).any(1).view(-1, 1, 1, 1)
    return (centred(flow) if settings.centre else flow).reshape(len(frames), 1, -1, *frames.shape[-2:])


def centred(fields: Tensor) -> Tensor:
    """Fields (N, C, H, W) less each channel's median. Most of a face is still, so that is where zero belongs."""
    step = max(1, fields.shape[-2] // MAP_SIZE[0])  # flow is smooth, and sorting every pixel is slow
    return fields - fields[..., ::step, ::step].flatten(2).quantile(0.5, 2)[..., None, None]


def to_unit_range(fields: Tensor) -> Tensor:
    """Fields (N, C, H, W) with each channel scaled to run from 0 to 1, like the published maps."""
    low, high = fields.amin((2, 3), keepdim=True), fields.amax((2, 3), keepdim=True)
    return (fields - low) / (high - low).clamp(min=1e-6)


def _standardise(batch: Tensor) -> Tensor:
    return batch * (_CLIP_STD / batch.std((1, 2, 3, 4), keepdim=True).clamp(min=1e-6))


def _flow_map(flow: Tensor) -> Tensor:
    """Horizontal flow, vertical flow and optical strain: (B, 3, 28, 28)."""
    (ux, uy), (vx, vy) = (component.unbind(1) for component in spatial_gradient(flow).unbind(1))
    strain = torch.sqrt(ux**2 + vy**2 + (uy + vx) ** 2 / 2)
    return to_unit_range(resize(torch.cat([flow, strain[:, None]], 1), MAP_SIZE))
