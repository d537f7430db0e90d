"""Stored models, averaged, as one that needs no fitting."""

import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from mer_lightning.clip import Clip
from mer_lightning.errors import BadSetting, require_setting
from mer_lightning.evaluation.tasks import Head, task_class
from mer_lightning.labels import NO_EXPRESSION
from mer_lightning.models.loading import load_models
from mer_lightning.models.model import Model
from mer_lightning.models.probe import code_of_model
from mer_lightning.preprocess.own_inputs import own_inputs
from mer_lightning.preprocess.recipe import Tensors

if TYPE_CHECKING:
    from mer_lightning.data import TrainingSide


class Trained(Model):
    def __init__(self, initial_weights: str | None = None, task_name: str | None = None, **settings: Any) -> None:
        """Loads one checkpoint's model, or all those of a run to average them, with their classes and recipe.

        Args:
            initial_weights: The checkpoint, the run, or `builtin`.
            task_name: The task to predict, if not all that the models give, such as only `units`.
        """
        require_setting(initial_weights, "Name the trained model in model.initial_weights.")
        members = load_models(Path(str(initial_weights)))
        first = members[0]
        offered = first.predicted_task.heads(first.classes if len(members) == 1 else _classes(members))
        task = first.predicted_task
        if task_name:
            task = task_class(task_name).of_outputs(settings["classes"], settings.get("secondary_classes") or ())
        heads = task.heads(task.classes(()) or offered[0].classes)
        sources = {head.key: _source_of(head, offered) for head in heads}
        adds_none = sources["probabilities"][0] is offered[0] and _adds_none(members, settings.get("classes"))
        classes = [*heads[0].classes, NO_EXPRESSION] if adds_none else heads[0].classes
        super().__init__(classes, first.recipe.to_dict(), **task.model_arguments())
        for source, columns in sources.values():
            if source.task.has_thresholds:
                thresholds = torch.tensor([one.thresholds_of(source) for one in members], dtype=torch.float64)
                self.thresholds = thresholds.mean(0)[columns].tolist()
        self._mean_classes = offered[0].classes
        self._sources = sources
        self.adds_none = adds_none
        self.members = members
        self._moved_together = nn.ModuleList(members)
        self.fps = first.fps
        for member in members:
            self.seen |= member.seen

    @property
    def has_users_code(self) -> bool:
        """Whether the stored models or their inputs run any code of the user's."""
        first = self.members[0]
        return code_of_model(type(first), first.stored_arguments()).is_users or bool(own_inputs(first.recipe))

    def keep_only(self, members: list[Model]) -> "Trained":
        """Returns a copy that averages only some of its models."""
        some = copy.copy(self)
        some.members = members
        return some

    def fit(self, data: "TrainingSide") -> None:
        """Does nothing, since the stored models learn no more."""

    def fit_thresholds(self, data: "TrainingSide") -> None:
        """Does nothing, since the thresholds are the mean of the stored models'."""

    def predict_step(self, batch: Tensors, index: int = 0) -> Tensors:
        """Averages the models' probabilities by the classes' names.

        Units and `none` are averaged too, and all else is the first model's. Several models have no `features`, since
        each has a space of its own.
        """
        outputs = [member.predict_step(batch) for member in self.members]
        mean = outputs[0] if len(self._moved_together) == 1 else self._mean(outputs)
        result = {name: values for name, values in mean.items() if name != "none"}
        for key, (source, columns) in self._sources.items():
            is_whole = columns == list(range(len(source.classes)))
            result[key] = mean[source.key] if is_whole else mean[source.key][:, columns]
        if self.adds_none:
            none = mean["none"].to(mean["probabilities"])[:, None]
            result["probabilities"] = torch.cat([mean["probabilities"] * (1 - none), none], 1)
        return result

    def _mean(self, outputs: list[Tensors]) -> Tensors:
        probabilities = torch.zeros(len(outputs[0]["probabilities"]), len(self._mean_classes))
        for member, output in zip(self.members, outputs, strict=True):
            columns = [self._mean_classes.index(name) for name in member.classes]
            probabilities[:, columns] += output["probabilities"].cpu() / len(outputs)
        result = {name: values for name, values in outputs[0].items() if name not in ("prediction", "features")}
        for name in ("units", "sides", "none"):
            if given := [output[name] for output in outputs if name in output]:
                result[name] = torch.stack(given).mean(0)
        return result | {"probabilities": probabilities}

    def details(self, clip: Clip, output: Tensors) -> dict[str, Any]:
        return self.members[0].details(clip, output)


def _adds_none(members: list[Model], in_the_data: list[str] | None) -> bool:
    """Whether to predict the class `none`. On data that has no such class, it gives way to the likeliest other."""
    is_wanted = in_the_data is None or NO_EXPRESSION in in_the_data
    return is_wanted and all(member.can_answer_none for member in members) and NO_EXPRESSION not in _classes(members)


def _source_of(wanted: Head, offered: list[Head]) -> tuple[Head, list[int]]:
    """Finds the stored models' head that predicts the `wanted` one, and the places of the wanted classes in it."""
    name = wanted.task.name
    source = next((head for head in offered if head.task.name == name), None)
    if source is None:
        gives = " and ".join(head.task.name for head in offered)
        raise BadSetting(f"This model gives no {name}, only {gives}. Train one with --task {name}.")
    lacking = ", ".join(one for one in wanted.classes if one not in source.classes)
    require_setting(not lacking, f"This model does not give {lacking}. Leave them out of --units.")
    return source, [source.classes.index(one) for one in wanted.classes]


def _classes(members: list[Model]) -> list[str]:
    """Returns the classes of all the models together, since each fold may have lacked some."""
    return members[0].task.classes(name for member in members for name in member.classes)
