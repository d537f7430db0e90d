"""What the built-in network answers. It needs no Lightning, whose import would be half of `mer predict`."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from mer_lightning.evaluation.tasks import Task
from mer_lightning.import_paths import parameters_of
from mer_lightning.labels import ACTION_UNITS, MEGC2019, NO_EXPRESSION, is_expression
from mer_lightning.models.builtin.corrections import Corrections
from mer_lightning.models.builtin.network import FEATURES, Courses, body
from mer_lightning.models.model import Model
from mer_lightning.preprocess.recipe import Tensors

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
