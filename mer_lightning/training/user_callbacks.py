"""The user's callbacks and hooks. One that could see the test side, break resuming or be ignored is refused."""

import re
from collections.abc import Sequence
from itertools import product
from typing import Any

from lightning import Callback, LightningModule
from lightning.pytorch import callbacks as shipped
from torch.optim.swa_utils import get_swa_avg_fn

from mer_lightning.config.config import Config
from mer_lightning.data import ClipDataModule
from mer_lightning.errors import BadSetting, Leak, require_setting
from mer_lightning.import_paths import class_and_arguments
from mer_lightning.models import Model
from mer_lightning.progress import log

_NO_LOGGER = "it needs a logger, and the run writes its own curves"
_REFUSED: dict[type, str] = {
    shipped.Checkpoint: "the run keeps its own checkpoints, to resume from; protocol.validation chooses the epoch",
    shipped.StochasticWeightAveraging: "it swaps the scheduler and adds an epoch, so a resumed fold would differ",
    shipped.BatchSizeFinder: "it changes the batch size by the machine, so a resumed fold would differ",
    shipped.LearningRateFinder: "it trains before training, so a resumed fold would differ; sweep model.lr",
    shipped.Timer: "it stops by the clock, so a resumed fold would differ; set trainer.max_steps",
    shipped.ModelPruning: "it changes the weights' names, so the fold could be neither resumed nor loaded",
    shipped.LambdaCallback: "functions cannot be stored as settings; write a Callback class",
    shipped.BasePredictionWriter: "it would be given the test clips; the run writes predictions.csv",
    shipped.LearningRateMonitor: _NO_LOGGER,
    shipped.DeviceStatsMonitor: _NO_LOGGER,
    shipped.ProgressBar: "the run shows its own progress",
    shipped.ModelSummary: "it would be printed for every fold",
}
_IGNORED = (  # whose hooks a run would not call, or not at test time, and what to do instead
    (object, r".*_dataloader", "the run makes the batches. Set data.batch_size, or override Classifier.varied"),
    (object, r".*_batch_(transfer|to_device)", "it would not act on the test clips. Move it to the model's forward"),
    (Model, r"test_step|on_(test|predict)_.*|.*_model_eval", "the run tests by predict_step alone. Move it there"),
    (Model, r"configure_callbacks", "the run checks and orders its callbacks. Name yours in trainer.callbacks"),
    (Model, r"configure_(sharded_)?model", "a loaded model would lack its layers. Create them in the constructor"),
    (ClipDataModule, r"prepare_data|setup|teardown", "the run does not call it. Move it to read"),
)


def refuse_ignored_hooks(owner: Model | ClipDataModule) -> None:
    """Refuses the hooks of a model or a dataset that work under a plain Trainer, but not in a run."""
    own = [cls for cls in type(owner).__mro__ if not cls.__module__.startswith(("mer_lightning.", "lightning."))]
    for cls, (base, pattern, reason) in product(own, _IGNORED):
        for hook in vars(cls).keys() & dir(LightningModule):
            is_ignored = isinstance(owner, base) and re.fullmatch(pattern, hook)
            require_setting(not is_ignored, f"{cls.__name__} has its own {hook}, but {reason}.")


def named_callbacks(config: Config, has_validation: bool) -> list[Callback]:
    """Builds the callbacks that the settings name. They are new at each call, since each fold needs its own."""
    named = [_built(setting, has_validation) for setting in config["trainer"].get("callbacks") or ()]
    averages = sum(isinstance(one, shipped.WeightAveraging) for one in named)
    require_setting(averages <= 1, "trainer.callbacks has two averages of the weights, which would mix. Keep one.")
    return named


def _built(setting: dict[str, Any], has_validation: bool) -> Callback:
    cls, arguments = class_and_arguments(setting, Callback)
    name = f"{cls.__name__} in trainer.callbacks"
    for base, reason in _REFUSED.items():
        require_setting(not issubclass(cls, base), f"{name} cannot be used: {reason}.")
    for hook in dir(Callback):
        if hook.startswith(("on_test_", "on_predict_")) and getattr(cls, hook) is not getattr(Callback, hook):
            raise Leak(f"{name} has {hook}, but no callback is shown the test clips. Read the run's predictions.")
    try:
        callback = cls(**arguments)
    except (TypeError, ValueError) as error:
        raise BadSetting(f"{name} has the wrong arguments: {error}") from error
    if isinstance(callback, shipped.WeightAveraging) and "multi_avg_fn" not in callback._kwargs:
        mean = callback._kwargs.get("avg_fn") or get_swa_avg_fn()  # it rounds down, which would shift indices
        callback._kwargs["avg_fn"] = lambda old, new, count: mean(old, new, count) if new.is_floating_point() else new
    watched = str(getattr(callback, "monitor", ""))
    if watched.startswith("test"):
        raise Leak(f"{name} watches {watched}, but nothing may depend on the test clips.")
    require_setting(
        not watched.startswith("val") or (watched.startswith("validation/") and has_validation),
        f"{name} watches {watched}. Set protocol.validation to get validation/loss and the other validation/ scores.",
    )
    return callback


class ResumeCheck:
    """A check of whether a checkpoint would hold all that the user's callbacks remember."""

    def __init__(self, callbacks: Sequence[Callback]) -> None:
        forgetful = [callback for callback in callbacks if type(callback).state_dict is Callback.state_dict]
        self._at_first = {callback: repr(vars(callback)) for callback in forgetful}
        self._is_safe = True

    def __call__(self) -> bool:
        for callback, state in self._at_first.items():
            now = {name: value for name, value in vars(callback).items() if name not in ("log", "log_dict")}
            if self._is_safe and repr(now) != state:
                self._is_safe = False
                name = type(callback).__name__
                log.warning("%s changes as it runs and has no state_dict, so an interrupted fold starts again.", name)
        return self._is_safe
