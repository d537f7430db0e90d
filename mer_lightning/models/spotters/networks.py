"""The shipped spotters that learn: SOFTNet, and our own TCN."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from mer_lightning.data import Batch
from mer_lightning.data.windows import draw_bump
from mer_lightning.errors import require_setting
from mer_lightning.models.output import Output
from mer_lightning.models.spotters.spotter import Spotter
from mer_lightning.preprocess.faces.apex import cell_centres, without_head_motion
from mer_lightning.preprocess.inputs.timed import Motion
from mer_lightning.preprocess.recipe import Tensors
from mer_lightning.synthetic.expressions import SKIN, draw_expressions
from mer_lightning.synthetic.skin import uniform

_BROWS, _MOUTH = slice(2, 7), slice(13, 18)  # rows of a flow map


class SOFTNet(Spotter):
    """The shallow optical flow three-stream network of Liong, See and Wong (ICIP 2021), which scores each map alone."""

    inputs = ("flow_maps",)

    def __init__(self, **settings: object) -> None:
        super().__init__(**settings)  # type: ignore[arg-type]
        self.streams = nn.ModuleList(
            nn.Sequential(nn.Conv2d(1, filters, 5, padding=2), nn.MaxPool2d(3), nn.ReLU()) for filters in (3, 5, 8)
        )
        self.head = nn.Sequential(
            nn.MaxPool2d(2), nn.Flatten(), nn.Linear(16 * 3 * 3, 400), nn.ReLU(), nn.Linear(400, 1)
        )

    def forward(self, batch: Tensors) -> Tensor:
        maps = batch["flow_maps"].flatten(0, 1)
        tiled = interpolate(torch.cat([maps[:, :, _BROWS], maps[:, :, _MOUTH]], 2), (18, 18), mode="bilinear")
        features = torch.cat([stream(plane) for stream, plane in zip(self.streams, tiled.split(1, 1), strict=True)], 1)
        return self.head(features).view(batch["flow_maps"].shape[:2])


_SECONDS = 0.2, 0.5  # of a drawn motion
_SIZES = 0.01, 0.05  # its largest displacement, in eye distances
_NOISE = 0.4  # the most that smooth noise adds to it, as a share of that
_GAIN = 0.5  # the logarithm of the most by which the measured motion is scaled


class TCN(Spotter):
    def __init__(
        self, width: int = 64, dilations: tuple[int, ...] = (1, 2, 4, 8), drawn: float = 0.8, **settings: Any
    ) -> None:
        """A temporal convolutional network on any inputs of a spotter.

        Args:
            width: The channels of each layer.
            dilations: A residual layer is made for each.
            drawn: The chance that a window gets a drawn micro-expression, in each of two tries. Windows are varied so
                only if `motion` is the one input.
        """
        super().__init__(**settings)
        self.save_hyperparameters(logger=False)
        require_setting(0 <= drawn <= 1, f"model.drawn is {drawn}, but must be from 0 to 1.")
        size = sum(math.prod(shape[1:]) for shape in self.recipe.shapes().values())
        self.first = nn.Sequential(nn.BatchNorm1d(size), nn.Conv1d(size, width, 3, padding=1), nn.ReLU())
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Conv1d(width, width, 3, padding=step, dilation=step), nn.BatchNorm1d(width), nn.ReLU())
            for step in dilations
        )
        self.head = nn.Conv1d(width, 2 + len(self.classes), 1)

    def forward(self, batch: Tensors) -> Output:
        values = self.first(torch.cat([batch[key].flatten(2) for key in self.recipe.model_keys()], 2).mT)
        for layer in self.layers:
            values = values + layer(values)
        logits = self.head(values).mT
        return Output(logits[..., :2] - 2, class_logits=logits[..., 2:] if self.classes else None)

    def varied(self, batch: Batch) -> Batch:
        batch = super().varied(batch)
        if self.recipe.names != ["motion"]:
            return batch
        batch = _reverse_half(batch)
        gain = uniform(-_GAIN, _GAIN, len(batch["motion"]), 1, 1, 1).exp().to(self.device)
        moved, label = gain * Motion.expand(batch["motion"]), batch["label"].clone()
        for _ in range(2):
            bump, steps = self._draw_courses(label[..., 0] + ~batch["counts"])
            moved = moved + steps[..., None, None] * _draw_motions(len(moved)).to(self.device)[:, None]
            label[..., 0] = label[..., 0].maximum(bump)
        return batch | {"motion": Motion.compress(moved), "label": label}

    def _draw_courses(self, taken: Tensor) -> tuple[Tensor, Tensor]:
        """Draws an event for windows (B, T) that have room. Returns its targets, and each frame's step of its way."""
        count, frames = taken.shape
        places = torch.arange(frames + 1.0)
        length = uniform(*_SECONDS, count, 1) * self.recipe.timeline.rate
        start = uniform(0, 1, count, 1) * (frames - length)
        bump = draw_bump(places[:-1], start, start + length - 1).to(self.device)
        is_free = (taken * bump).amax(1, keepdim=True) < 0.1
        is_drawn = is_free & (torch.rand(count, 1, device=self.device) < self.hparams["drawn"])
        progress = ((places - start) / length).clamp(0, 1) ** uniform(0.7, 1.3, count, 1)
        return bump * is_drawn, torch.sin(math.pi * progress).square().diff().to(self.device) * is_drawn


def _reverse_half(batch: Batch) -> Batch:
    """Plays every second window backwards. A frame's motion is then the opposite of the next one's."""
    varied = {key: batch[key].clone() for key in ("motion", "label", "class", "counts", "face")}
    for values in varied.values():
        values[::2] = values[::2].flip(1)
    varied["motion"][::2] = -varied["motion"][::2].roll(1, 1)
    return batch | varied


def _draw_motions(count: int) -> Tensor:
    """Draws how far each cell (count, cells, 2) is moved at an expression's apex, in eye distances."""
    columns, rows = (torch.tensor(side).float().expand(count, 1, -1) for side in cell_centres())
    motion = SKIN.motion(draw_expressions(count).strengths, columns, rows)
    motion = motion / motion.norm(dim=1).amax((1, 2)).clamp(min=1e-6).view(-1, 1, 1, 1)
    noise = nn.functional.interpolate(torch.randn(count, 2, 6, 5), motion.shape[2:], mode="bilinear")
    motion = motion + noise * uniform(0, _NOISE, count, 1, 1, 1)
    return Motion.take_cells(without_head_motion(motion)) * uniform(*_SIZES, count, 1, 1)
