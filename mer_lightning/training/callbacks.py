"""The Lightning callbacks that every fold trains with."""

import math
import random
import re
import signal
import threading
import time
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch import callbacks as shipped
from lightning.pytorch.callbacks import Checkpoint, WeightAveraging
from lightning.pytorch.plugins import TorchCheckpointIO
from torch.optim.swa_utils import get_swa_avg_fn

from mer_lightning.config.config import Config
from mer_lightning.data import ClipDataModule, TrainingSide
from mer_lightning.errors import BadSetting, Leak, require, require_setting
from mer_lightning.evaluation.tasks import Task
from mer_lightning.import_paths import class_and_arguments
from mer_lightning.io.files import derived_seed, replacing
from mer_lightning.models import Classifier, Model
from mer_lightning.models.layers import undisturbed
from mer_lightning.progress import log
from mer_lightning.training.fold_rows import Rows


def save(checkpoint: dict[str, Any], path: Path) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        try:
            torch.save(checkpoint, file)
        except RuntimeError as error:  # torch reports a full disk as a fault of its archive
            raise error.__context__ or error from None


class AtomicCheckpointIO(TorchCheckpointIO):
    """Writes checkpoints atomically.

    Lightning's own way truncates the target when the temporary folder is on another file system.
    """

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        save(checkpoint, Path(path))


def seed_generators(seed: int, is_on_cpu: bool = False) -> None:
    """Seeds the generators of Python, NumPy and torch, since a user's model may draw from any of them.

    Lightning's `seed_everything` would also change the environment.
    """
    random.seed(seed)
    np.random.seed(seed)
    if is_on_cpu:  # seeding every other kind of device takes a millisecond, which a small model's epoch notices
        torch.default_generator.manual_seed(seed)
    else:
        torch.manual_seed(seed)


class Begin(Callback):
    """Begins the model's fold before any other callback runs, and undoes what Lightning does to SIGTERM."""

    def __init__(self, side: TrainingSide) -> None:
        self.side = side
        self.handler = signal.getsignal(signal.SIGTERM)  # Lightning's exits with status 0, and can hang DDP

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        pl_module.begin(self.side)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self.handler)


class Reseed(Callback):
    """Seeds each epoch, since Lightning restores no random state.

    Ranks get different seeds, or they would augment alike.
    """

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        seed = derived_seed(self.seed, trainer.current_epoch, trainer.global_rank)
        seed_generators(seed, pl_module.device.type == "cpu")


class _Remembering(Callback):
    """A callback whose `state` is stored with the fold's, so that it outlasts an interruption."""

    state: dict[str, Any]

    def state_dict(self) -> dict[str, Any]:
        return self.state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.state = state_dict


class BestEpoch(_Remembering):
    """Ends training on the weights that scored best on the validation clips. Later hooks build on those."""

    def __init__(self, metric: str, sign: int) -> None:
        self.metric = metric
        self.sign = sign
        self.state = {"score": -math.inf}

    def on_validation_batch_start(self, trainer: Trainer, model: Any, batch: Any, index: int, loader: int = 0) -> None:
        if index == 0:  # by the time that the score is known, an average has been swapped out again
            self.validated = {name: tensor.to("cpu", copy=True) for name, tensor in model.state_dict().items()}

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        key = f"validation/{self.metric}"
        require(key in trainer.callback_metrics, f"There is no {key}. Call super() in your model's validation hooks.")
        score = self.sign * float(trainer.callback_metrics[key])
        if score >= self.state["score"]:
            self.state = {"score": score, "epoch": trainer.current_epoch + 1, "weights": self.validated}

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if "weights" in self.state:
            pl_module.load_state_dict(self.state["weights"])

    def is_changed_in(self, model: LightningModule) -> bool:
        """Whether the model has other weights than the chosen epoch's, by more than rounding."""
        now = model.state_dict()
        for name, chosen in self.state.get("weights", {}).items():
            if not chosen.numel():  # a buffer that is filled when training ends
                continue
            if name not in now or now[name].shape != chosen.shape:
                return True
            if not chosen.allclose(now[name].to(chosen), atol=1e-6):
                return True
        return False


class LeakGauge(_Remembering):
    """Keeps the test predictions of the epoch in which most were right, as much published code does.

    They are only written to a file of their own: no weights are kept or chosen, and nothing is logged.
    """

    def __init__(self, task: Task, predict: Callable[[], Rows], averaging: WeightAveraging | None) -> None:
        self.task = task
        self.averaging = averaging
        self.predict = predict
        self.state = {"right": -math.inf}

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.averaging:  # the average is what would be tested if training ended here
            self.averaging.on_validation_epoch_start(trainer, pl_module)
        with trainer.precision_plugin.forward_context(), undisturbed(pl_module):
            rows = self.predict()
        if self.averaging:
            self.averaging.on_validation_epoch_end(trainer, pl_module)
        epoch = trainer.current_epoch + 1
        labels, predicted = ([row[column] for row in rows] for column in self.task.columns)
        if (right := self.task.selection_score(labels, predicted)) > self.state["right"]:
            self.state = {"right": right, "rows": [row | {"leaked_epoch": epoch} for row in rows]}


class Curves(_Remembering, Checkpoint):
    """Collects each epoch's logged values. As a Checkpoint it runs after the model has logged them."""

    def __init__(self, report: Callable[[dict[str, float]], None]) -> None:
        self.state = {"rows": []}
        self.report = report

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.started = time.perf_counter()
        self.lr = trainer.optimizers[0].param_groups[0]["lr"]

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if isinstance(pl_module, Classifier) and pl_module.ended_epoch != trainer.current_epoch:
            Classifier.on_train_epoch_end(pl_module)  # a subclass's own hook has not called it
        row = {"epoch": trainer.current_epoch + 1, "steps": trainer.global_step, "lr": self.lr}
        row |= {name: float(value) for name, value in trainer.callback_metrics.items()}
        row["seconds"] = time.perf_counter() - self.started
        self.state["rows"].append(row)
        self.report(row)


class Resumable(Checkpoint):
    """Saves all training state at an epoch's end, since resuming within an epoch would replay its first batches."""

    def __init__(self, path: Path, seconds: float, holds_all_state: Callable[[], bool]) -> None:
        self.path = path
        self.seconds = seconds
        self.saved = time.monotonic()
        self.holds_all_state = holds_all_state

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        last = trainer.current_epoch + 1 == trainer.max_epochs or trainer.global_step == trainer.max_steps
        is_due = time.monotonic() - self.saved >= self.seconds and self.holds_all_state()
        if not (last or trainer.should_stop) and trainer.strategy.broadcast(is_due):
            trainer.save_checkpoint(self.path, weights_only=False)
            self.saved = time.monotonic()


# The user's callbacks and hooks. One that could see the test side, break resuming or be ignored is refused.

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
