"""What the built-in network answers. It needs no Lightning, whose import would be half of `mer predict`."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from mer_lightning.evaluation.tasks import Task
from mer_lightning.import_paths import parameters_of
from mer_lightning.labels import ACTION_UNITS, MEGC2019, NO_EXPRESSION, is_expression
from mer_lightning.models.layers import MAP_FEATURES, map_convolutions
from mer_lightning.models.model import Model
from mer_lightning.preprocess.recipe import Tensors

FEATURES = 96
_CHANNELS = 10
_USUAL_SIZE = 0.005  # of the mean motion over a face, in eye distances


class Courses(nn.Module):
    """Sums up each point's path, for a window of any number of frames. It has nothing to learn."""

    weights: Tensor

    def __init__(self, frames: int) -> None:
        super().__init__()
        rising = np.sin(np.pi * np.linspace(0, 1, frames).clip(max=0.5)) ** 2
        courses = np.stack([rising, rising[::-1], np.ones(frames)], 1)
        fit = np.linalg.pinv(courses)
        weights = np.vstack([fit[:2], np.eye(frames) - courses @ fit])[:, 1:]  # the first frame has not moved
        self.register_buffer("weights", torch.tensor(weights, dtype=torch.float32), persistent=False)

    def forward(self, movement: Tensor, measured: Tensor) -> Tensor:
        """The input `movement` -> (B, 10, H, W).

        In both directions, they are how far the apex lies from the onset and from the offset, what those two share,
        and the unrest that they leave. Then follow the movement's size, and whether that is known.
        """
        parts = (self.weights @ movement.flatten(3)).unflatten(3, movement.shape[3:])
        rise = parts[:, :, 0]
        fall = parts[:, :, 1]
        shared = torch.minimum(rise, fall).relu() - (-torch.maximum(rise, fall)).relu()
        unrest = 2 * parts[:, :, 2:].square().mean(2).clamp(min=1e-16).sqrt()
        # A blink can be many times the expression, so all is scaled by its usual size, and compressed.
        size = ((rise.abs() + fall.abs()) / 2).mean((2, 3), keepdim=True).clamp(min=1e-5)
        measured = measured[:, :, None, None]
        size = torch.where(measured > 0, size.mean(1, keepdim=True), size)  # a map's directions are scaled apart
        fields = [torch.asinh(0.7 * field / size) for field in (rise, fall, shared, unrest)]
        facts = torch.cat([measured * (size[:, :1] / _USUAL_SIZE).log(), measured], 1)
        return torch.cat([*fields, facts.expand_as(rise)], 1).contiguous(memory_format=torch.channels_last)


def body() -> nn.Module:
    """From `Courses` of 28x28 to (B, FEATURES)."""
    return nn.Sequential(
        *map_convolutions(_CHANNELS),
        nn.Flatten(),
        nn.Linear(MAP_FEATURES, FEATURES, bias=False),
        nn.BatchNorm1d(FEATURES),
        nn.ReLU(),
    )


_REACH = 0.35  # the farthest that a correction holds, between features of length 1
_ALIKE = 0.05  # nearer clips cannot be told apart


class Corrections(nn.Module):
    """Training clips that the network gets wrong. Each decides the clips that are measured nearly alike, and no other.

    Attributes:
        examples: Their features (N, F), of length 1.
        answers: Their classes (N, classes), as ones and zeros.
        reaches: How far each holds (N,), which is never as far as a training clip of another class.
    """

    examples: Tensor
    answers: Tensor
    reaches: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("examples", "answers", "reaches"):
            self.register_buffer(name, torch.empty(0))

    def _load_from_state_dict(self, weights: dict[str, Tensor], prefix: str, *others: Any) -> None:
        for name, buffer in list(self.named_buffers()):
            stored = weights.setdefault(prefix + name, torch.empty(0))  # the built-in weights have none
            setattr(self, name, buffer.new_empty(stored.shape))
        super()._load_from_state_dict(weights, prefix, *others)

    def remember(self, features: Tensor, answers: Tensor, is_wrong: Tensor) -> int:
        """Keeps the wrong ones of all training clips. Returns how many of them it cannot tell from another class."""
        features = normalize(features.float())
        is_other = answers[is_wrong] @ answers.T == 0
        reaches = torch.cdist(features[is_wrong], features).where(is_other, _REACH).amin(1).clamp(max=_REACH)
        is_apart = reaches > _ALIKE
        self.examples, self.answers = features[is_wrong][is_apart], answers[is_wrong][is_apart]
        self.reaches = reaches[is_apart]
        return int((~is_apart).sum())

    def forward(self, features: Tensor, outputs: dict[str, Tensor]) -> dict[str, Tensor]:
        """Moves the `probabilities` and `none` of clips (B, F) towards the answer of a correction that is near."""
        if not len(self.reaches):
            return outputs
        distances = (normalize(features.float())[:, None] - self.examples).norm(dim=2)
        nearness, nearest = (1 - distances / self.reaches).max(1)
        share = (2 * nearness).clamp(0, 1)
        probabilities = outputs["probabilities"] * (1 - share[:, None]) + self.answers[nearest] * share[:, None]
        return outputs | {"probabilities": probabilities, "none": outputs["none"] * (1 - share)}


BODIES = 8
_WIDTH = BODIES * FEATURES + len(MEGC2019)


class Actions(Model):
    """The layers and predictions of `models.ActionNet`.

    Attributes:
        knows_units: Whether the layers `none` and `sides` fit the features.
        none_is_apart: Whether the row of a class `none` gives its log odds against all other classes together, as the
            layer `none` does, and not a logit like theirs.
    """

    inputs = ("movement",)
    revision = 3
    default_threshold = 0.35  # for a calibrated probability, F1 peaks at a threshold of half that F1
    knows_units: Tensor
    none_is_apart: Tensor

    def _add_layers(self) -> None:
        self.courses = Courses(self.recipe.window.frames)
        self.bodies = nn.ModuleList(body() for _ in range(BODIES))
        self.emotions = nn.Linear(_WIDTH, len(self.classes))
        self.none = nn.Linear(_WIDTH, 1).requires_grad_(False)
        self.sides = nn.Linear(_WIDTH, 2 * len(ACTION_UNITS)).requires_grad_(False)
        self.corrections = Corrections()
        self.register_buffer("knows_units", torch.tensor(False))
        self.register_buffer("none_is_apart", torch.tensor(False))
        self.register_load_state_dict_pre_hook(
            lambda _, weights, prefix, *rest: weights.update(completed(weights, prefix))
        )

    @property
    def _averages_with_mirror(self) -> bool:
        raise NotImplementedError

    @property
    def predicted_task(self) -> Task:
        return self.task.with_units(ACTION_UNITS) if self.knows_units else self.task

    @property
    def _gives_units(self) -> bool:
        return bool(self.knows_units) and self.predicted_task != self.task

    @property
    def can_answer_none(self) -> bool:
        """Not beside a class such as `neutral` or `blink`, whose clips it would take away."""
        return self._gives_units and all(map(is_expression, self.classes))

    def features(self, batch: Tensors) -> Tensor:
        """The features (B, BODIES · FEATURES + 3) of the motion, and then the expressions that are `held`."""
        movement = batch["movement"]
        with torch.autocast(movement.device.type, enabled=False):  # faint motion's squares vanish in half precision
            courses = self.courses(movement, batch["measured"])
        return torch.cat([*(one(courses) for one in self.bodies), batch["held"]], 1)

    @property
    def _has_none_apart(self) -> bool:
        return NO_EXPRESSION in self.classes and bool(self.none_is_apart)

    @property
    def _is_none(self) -> Tensor:
        """(classes,)"""
        return torch.tensor([name == NO_EXPRESSION for name in self.classes], device=self.none.weight.device)

    def predict_step(self, batch: Tensors, index: int = 0) -> Tensors:
        """`probabilities` are those among its classes, and `none` (B,) is that of there being no expression.

        `sides` (B, units, 2) are for the person's own left and right, and `units` the likelier of the two.
        """
        mean = self._average_views(batch)
        if self._has_none_apart:
            none = mean["none"][:, None]
            mean["probabilities"] = torch.where(self._is_none, none, mean["probabilities"] * (1 - none))
        mean = self.corrections(mean.pop("features"), mean)
        if not self._gives_units:
            return {"probabilities": mean["probabilities"]}
        if not self.can_answer_none:
            del mean["none"]
        return mean | {"units": mean["sides"].amax(2)}

    def _average_views(self, batch: Tensors) -> Tensors:
        views = [self._outputs(batch)]
        if self._averages_with_mirror:
            mirrored = self._outputs(batch | self.mirrored(batch))
            views.append(mirrored | {"sides": mirrored["sides"].flip(2)})
        return {name: torch.stack([view[name] for view in views]).mean(0) for name in views[0]}

    def _outputs(self, batch: Tensors) -> Tensors:
        features = self.features(batch)
        logits = self.emotions(features)
        none = self.none(features)[:, 0]
        if self._has_none_apart:
            none = logits[:, self.classes.index(NO_EXPRESSION)]
            logits = logits.masked_fill(self._is_none, -torch.inf)
        in_the_picture = self.sides(features).float().sigmoid().unflatten(1, (-1, 2))
        return {
            "probabilities": self.from_logits(logits),
            "none": none.float().sigmoid(),
            "features": features,
            "sides": in_the_picture.flip(2),
        }


class ActionNet(Actions):
    """A `models.ActionNet` that has been stored, and only predicts."""

    def __init__(self, mirror: bool = False, **settings: Any) -> None:
        """The `settings` are those that it was trained with. All but a `Model`'s own concern only training."""
        super().__init__(**{name: value for name, value in settings.items() if name in parameters_of(Model)})
        self.mirror = mirror
        self._add_layers()

    @property
    def _averages_with_mirror(self) -> bool:
        return self.mirror


def completed(weights: Mapping[str, Tensor], prefix: str = "") -> Tensors:
    """Weights with what those of release 0.1 lack, at the values that leave their predictions as they were.

    They had half the bodies, so those are repeated, and the layers give the new features no weight.
    """
    added = {f"{prefix}none_is_apart": torch.tensor(False)}
    for name, tensor in weights.items():
        if found := re.fullmatch(rf"{re.escape(prefix)}bodies\.(\d)\.(.+)", name):
            added[f"{prefix}bodies.{int(found[1]) % (BODIES // 2) + BODIES // 2}.{found[2]}"] = tensor
    layers = [name for layer in ("emotions", "none", "sides") if (name := f"{prefix}{layer}.weight") in weights]
    return {**added, **weights, **{name: pad(weights[name], (0, _WIDTH - weights[name].shape[1])) for name in layers}}
