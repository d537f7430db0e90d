"""A run's settings as plain data, and the objects that they describe."""

import copy
import pydoc
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mer_lightning.config.execution import Launch, Slurm, Tracking
from mer_lightning.data import ClipDataModule
from mer_lightning.errors import require
from mer_lightning.evaluation.folds import Protocol
from mer_lightning.models import Classifier
from mer_lightning.preprocess.recipe import Recipe


def instantiate(spec: Mapping[str, Any], base: type, **given: Any) -> Any:
    found = pydoc.locate(spec["class_path"])
    require(
        isinstance(found, type) and issubclass(found, base),
        f"{spec['class_path']} is not a {base.__name__} that can be imported here. "
        "Install it, or add its folder to PYTHONPATH.",
    )
    assert isinstance(found, type)
    return found(**{**spec.get("init_args", {}), **given})


@dataclass(frozen=True)
class Config:
    """`settings` is what `config.yaml` holds.

    With `by_default`, the user named no folder. With `may_move`, the run leaves one that other code or data made.
    """

    settings: dict[str, Any]
    by_default: bool = field(default=False, compare=False)
    may_move: bool = field(default=False, compare=False)

    def __getitem__(self, name: str) -> Any:
        return self.settings[name]

    def changed(self, **sections: Any) -> "Config":
        """A copy with these settings replaced; a dictionary updates its section."""
        settings = copy.deepcopy(self.settings)
        for name, value in sections.items():
            settings[name] = settings[name] | value if isinstance(value, dict) else value
        return replace(self, settings=settings)

    @property
    def out(self) -> Path:
        return Path(self["out"])

    @property
    def seeds(self) -> list[int]:
        return list(range(self["seed"], self["seed"] + self["repeats"]))

    @property
    def recipe(self) -> Recipe:
        return Recipe.from_dict(self["preprocess"])

    @property
    def protocol(self) -> Protocol:
        return Protocol(**self["protocol"])

    @property
    def launch(self) -> Launch:
        slurm = self["launch"]["slurm"]
        return Launch(**self["launch"] | {"slurm": slurm and Slurm(**slurm)})

    @property
    def tracking(self) -> Tracking:
        return Tracking(**self["wandb"])

    def datamodule(self) -> ClipDataModule:
        source = self["source"] and instantiate(self["source"], ClipDataModule)
        return instantiate(self["data"], ClipDataModule, recipe=self.recipe, source=source)

    def model(self, classes: list[str]) -> Classifier:
        given = {"classes": classes, "recipe": self.recipe.to_dict(), "adaptation": bool(self["source"])}
        return instantiate(self["model"], Classifier, **given)
