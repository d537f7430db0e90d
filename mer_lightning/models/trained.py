"""Stored models, averaged, as one that needs no fitting."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from mer_lightning.clip import Clip
from mer_lightning.data import TrainingSide
from mer_lightning.errors import require_setting
from mer_lightning.evaluation.tasks import TaskName
from mer_lightning.labels import ACTION_UNITS, NO_EXPRESSION
from mer_lightning.models.loading import load_models
from mer_lightning.models.model import Model
from mer_lightning.preprocess.recipe import Tensors

_SIDE_UNITS = [f"au{unit}" for unit in ACTION_UNITS]


class Trained(Model):
    def __init__(self, initial_weights: str | None = None, task_name: TaskName | None = None, **settings: Any) -> None:
        """One checkpoint's model, or the mean of all those of a run. Its classes and recipe are theirs.

        Args:
            initial_weights: The checkpoint, the run, or `builtin`.
            task_name: `units` asks a model of emotions for the units that it gives besides.
        """
        require_setting(initial_weights, "Name the trained model in model.initial_weights.")
        members = load_models(Path(str(initial_weights)))
        first = members[0]
        takes_side_head = task_name == "units" and not first.answers_units
        classes = _side_units(first, settings["classes"]) if takes_side_head else _classes(members)
        adds_none = _adds_none(members, settings.get("classes"))
        if adds_none:
            classes = [*classes, NO_EXPRESSION]
        super().__init__(classes, first.recipe.to_dict(), task_name=task_name or first.task.name)
        if first.answers_units:
            self.thresholds = torch.tensor([member.thresholds for member in members]).mean(0).tolist()
        elif takes_side_head:
            self.thresholds = [first.unit_threshold] * len(classes)
        self.unit_threshold = first.unit_threshold
        self._takes_side_head = takes_side_head
        self.adds_none = adds_none
        self.members = members
        self._moved_together = nn.ModuleList(members)
        self.fps = first.fps
        for member in members:
            self.seen |= member.seen

    def fit(self, data: TrainingSide) -> None:
        """It learns nothing more."""

    def fit_thresholds(self, data: TrainingSide) -> None:
        """They are the mean of its models'."""

    def predict_step(self, batch: Tensors, index: int = 0) -> Tensors:
        """Probabilities are averaged, by the classes' names. So are units and `none`; all else is the first one's."""
        outputs = [member.predict_step(batch) for member in self.members]
        if self._takes_side_head:
            columns = [_SIDE_UNITS.index(name) for name in self.classes]
            units = torch.stack([output["units"].cpu() for output in outputs]).mean(0)
            return outputs[0] | {"probabilities": units[:, columns]}
        mean = outputs[0] if len(outputs) == 1 else self._mean(outputs)
        result = {name: values for name, values in mean.items() if name != "none"}
        if self.adds_none:
            none = mean["none"].to(mean["probabilities"])[:, None]
            expressions = mean["probabilities"][:, : len(self.classes) - 1]
            result["probabilities"] = torch.cat([expressions * (1 - none), none], 1)
        return result

    def _mean(self, outputs: list[Tensors]) -> Tensors:
        probabilities = torch.zeros(len(outputs[0]["probabilities"]), len(self.classes))
        for member, output in zip(self.members, outputs, strict=True):
            columns = [self.classes.index(name) for name in member.classes]
            probabilities[:, columns] += output["probabilities"].cpu() / len(outputs)
        result = {name: values for name, values in outputs[0].items() if name != "prediction"}
        for name in ("units", "sides", "none"):
            if given := [output[name] for output in outputs if name in output]:
                result[name] = torch.stack(given).mean(0)
        return result | {"probabilities": probabilities}

    def details(self, clip: Clip, output: Tensors) -> dict[str, Any]:
        return self.members[0].details(clip, output)


def _adds_none(members: list[Model], in_the_data: list[str] | None) -> bool:
    """Scored on data that has no such class, `none` gives way to the likeliest other."""
    is_wanted = in_the_data is None or NO_EXPRESSION in in_the_data
    return is_wanted and all(member.can_answer_none for member in members) and NO_EXPRESSION not in _classes(members)


def _side_units(model: Model, wanted: list[str]) -> list[str]:
    require_setting(
        getattr(model, "knows_units", False), "This model gives no action units. Train one with --task units."
    )
    lacking = ", ".join(name for name in wanted if name not in _SIDE_UNITS)
    require_setting(not lacking, f"This model does not give {lacking}. Leave them out of --units.")
    return wanted


def _classes(members: list[Model]) -> list[str]:
    if len(members) == 1 or members[0].answers_units:
        return members[0].classes
    return sorted({name for member in members for name in member.classes})
