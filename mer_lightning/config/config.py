"""A run's settings as plain data, and the objects that they describe."""

import copy
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mer_lightning.config.classes import model_class_and_arguments
from mer_lightning.config.defining import is_default
from mer_lightning.config.execution import Launch, Slurm, Tracking
from mer_lightning.data import ClipDataModule
from mer_lightning.data.datasets import LongVideoModule
from mer_lightning.errors import UserError, require_setting
from mer_lightning.evaluation.folds import Protocol
from mer_lightning.evaluation.tasks import EMOTION, Spotting, Task, task_of_settings
from mer_lightning.import_paths import name_of, subclass_named
from mer_lightning.io.settings_files import flatten
from mer_lightning.models import ActionNet, Classifier, Model, Network, Rules, Spotter, Trained
from mer_lightning.models.checkpoint import read_weights, the_checkpoint_in
from mer_lightning.models.spotters.spotter import SpottingNetwork
from mer_lightning.preprocess.recipe import INPUTS, Recipe


@dataclass(frozen=True)
class Config:
    """A run's resolved settings, from which its task, data and model are built.

    Attributes:
        settings: What `config.yaml` holds.
        resume: Whether the user says that stored folds of their code are of this experiment. It is never stored.
        may_move: Whether the run leaves its folder for a new one if other code or data made it.
    """

    settings: dict[str, Any]
    resume: bool = field(default=False, compare=False)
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
    def epochs(self) -> int:
        """The most epochs that a fold has. A model that is fitted in one go has one."""
        cls, _ = model_class_and_arguments(self["model"])
        return self["trainer"]["max_epochs"] if issubclass(cls, Classifier) else 1

    @property
    def devices(self) -> Any:
        """The devices of one fold, as Lightning takes them."""
        return 1 if self["trainer"]["devices"] is None else self["trainer"]["devices"]

    @property
    def task(self) -> Task:
        return task_of_settings(self.settings)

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
        source = self._dataset("source") if self["source"] else None
        data = self._dataset("data", recipe=self.recipe, source=source)
        data.task = self.task
        data.known_classes = self._find_known_classes()
        return data

    def _find_known_classes(self) -> list[str]:
        """Returns the classes of the built-in model, or of one made from it, that this run fine-tunes."""
        start = self["model"]["init_args"].get("initial_weights")
        if self["model"]["class_path"] != name_of(ActionNet) or not start or self.task != EMOTION:
            return []
        with suppress(UserError, OSError, KeyError):  # such weights are refused when the model is built
            return list(read_weights(the_checkpoint_in(Path(start)))["hyper_parameters"]["classes"])
        return []

    def _dataset(self, section: str, **given: Any) -> ClipDataModule:
        cls = subclass_named(self[section]["class_path"], ClipDataModule)
        return cls(**self[section]["init_args"], **given)

    def model(self, classes: list[str], recipe: Recipe | None = None) -> Model:
        """Builds a new model. Pass the DataModule's `recipe`, which also knows what only the data can say."""
        cls, arguments = model_class_and_arguments(self["model"])
        cls = SpottingNetwork if cls is Network and self.recipe.is_timed else cls
        arguments |= {"classes": classes, "recipe": (recipe or self.recipe).to_dict()}
        arguments["adaptation"] = bool(self["source"])
        arguments |= self.task.model_arguments()
        model = cls(**copy.deepcopy(arguments))
        model.built_with = arguments
        return model

    def without_effect(self) -> list[str]:
        """Settings that are not at their default, and that this run never reads."""
        flat = flatten(self.settings)
        unread = tuple(f"preprocess.{name}." for name in INPUTS if name not in self.recipe.names)
        if not hasattr(self.protocol.splitter(), "k"):
            unread += ("protocol.k",)
        idle = [] if flat.get("preprocess.magnify.bounded") else ["preprocess.magnify.bound"]
        return [key for key in flat if (key.startswith(unread) or key in idle) and not is_default(key, flat)]

    def checked(self) -> "Config":
        """Returns this config, once its settings have been checked.

        Each section checks its own values when it is built.
        """
        self.protocol.splitter()
        require_setting(
            self.task.can_balance or not self["data"]["init_args"].get("balance"),
            f"{self.task.name} has no classes to balance. Set --data.balance false.",
        )
        is_network = issubclass(model_class_and_arguments(self["model"])[0], Classifier)
        require_setting(
            not self.datamodule().jitter or is_network,
            "data.jitter varies the clips from epoch to epoch, and this model has no epochs. Leave it out.",
        )
        self._check_spotting()
        _ = self.launch
        self.tracking.resolved()
        require_setting(self["seed"] >= 0, "--seed must be 0 or more.")
        require_setting(self["repeats"] >= 1, "--repeats must be 1 or more.")
        require_setting(self["keep_weights"] or not self["final"], "--final with --keep_weights false leaves nothing.")
        require_setting(not (self["leak_gauge"] and self["final"]), "A final model has no test clips for --leak_gauge.")
        _check_trainer(self["trainer"])
        return self

    def _check_spotting(self) -> None:
        cls, _ = model_class_and_arguments(self["model"])
        is_spotting = self["task"] == Spotting.name
        require_setting(
            is_spotting == isinstance(self.datamodule(), LongVideoModule),
            "The task spotting takes SAMMLong, CASMESquared or a Manifest of long videos, which serve no other.",
        )
        require_setting(
            cls in (Network, Trained) or is_spotting == issubclass(cls, Spotter | Rules),
            f"{cls.__name__} does not fit the task {self['task']}. A spotter is an nn.Module, or a Spotter.",
        )
        require_setting(is_spotting or not self.settings.get("recogniser"), "--recogniser needs --task spotting.")
        require_setting(
            not (is_spotting and issubclass(cls, Classifier)) or self.protocol.validation,
            "A spotter's threshold is chosen on subjects that it does not fit, so protocol.validation must not be 0.",
        )


def _check_trainer(trainer: dict[str, Any]) -> None:
    epochs = trainer["max_epochs"]
    strategy = trainer["strategy"]
    precisions = None, "32-true", "16-mixed", "bf16-mixed"
    require_setting((epochs or 0) >= 1, f"trainer.max_epochs is {epochs}, but must be 1 or more.")
    require_setting(trainer["max_steps"] != 0, "trainer.max_steps is 0, which allows no training.")
    require_setting(strategy in ("auto", "ddp"), f"trainer.strategy is {strategy}; use auto or ddp.")
    require_setting(trainer["accumulate_grad_batches"] >= 1, "trainer.accumulate_grad_batches must be 1 or more.")
    require_setting(trainer["precision"] in precisions, "trainer.precision must be 32-true, 16-mixed or bf16-mixed.")
