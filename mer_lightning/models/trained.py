"""Stored models, averaged, as one that needs no fitting."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from mer_lightning.clip import Clip
from mer_lightning.data import TrainingSide
from mer_lightning.errors import require_setting
from mer_lightning.models.loading import load_models
from mer_lightning.models.model import Model, answers
from mer_lightning.preprocess.recipe import Tensors


class Trained(Model):
    def __init__(self, initial_weights: str | None = None, **settings: Any) -> None:
        """One checkpoint's model, or the mean of all those of a run. Its classes and recipe are theirs.

        Args:
            initial_weights: The checkpoint or the run.
        """
        require_setting(initial_weights, "Name the trained model in model.initial_weights.")
        members = load_models(Path(str(initial_weights)))
        super().__init__(_classes(members), members[0].recipe.to_dict())
        self.members = members
        self._moved_together = nn.ModuleList(members)
        self.fps = members[0].fps
        for member in members:
            self.seen |= member.seen

    def fit(self, data: TrainingSide) -> None:
        """It learns nothing more."""

    def predict_step(self, batch: Tensors, index: int = 0) -> Tensors:
        """Probabilities are averaged, by the classes' names. Whatever else a model says is the first one's."""
        outputs = [member.predict_step(batch) for member in self.members]
        if len(outputs) == 1:
            return outputs[0]
        probabilities = torch.zeros(len(answers(outputs[0])), len(self.classes))
        for member, output in zip(self.members, outputs, strict=True):
            columns = [self.classes.index(name) for name in member.classes]
            probabilities[:, columns] += output["probabilities"].cpu() / len(outputs)
        result = {name: values for name, values in outputs[0].items() if name != "prediction"}
        if units := [output["units"] for output in outputs if "units" in output]:
            result["units"] = torch.stack(units).mean(0)
        return result | {"probabilities": probabilities}

    def details(self, clip: Clip, output: Tensors) -> dict[str, Any]:
        return self.members[0].details(clip, output)


def _classes(members: list[Model]) -> list[str]:
    if len(members) == 1:
        return members[0].classes
    return sorted({name for member in members for name in member.classes})
