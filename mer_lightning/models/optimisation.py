"""Optimisers and learning-rate schedules: ours by a short name, and any of torch's by its class."""

import inspect
import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import torch
from torch.optim import Optimizer
from torch.optim.lr_scheduler import CyclicLR, LambdaLR, LRScheduler, OneCycleLR, ReduceLROnPlateau

from mer_lightning.errors import BadSetting, require_setting
from mer_lightning.import_paths import class_and_arguments

if TYPE_CHECKING:
    from lightning import Trainer

OPTIMIZERS = "sgd", "adamw"
SCHEDULES = "constant", "cosine", "one_cycle"


def check(settings: Mapping[str, Any]) -> None:
    """Tries a model's settings on a weight of its own, so that a mistake shows before any training."""
    if settings["optimizer"] == "adamw":
        require_setting(not settings["momentum"], "model.momentum does not apply to the optimizer adamw.")
    if settings["optimizer"] in OPTIMIZERS and settings["schedule"] in SCHEDULES:
        return
    try:
        trial = optimizer([torch.nn.Parameter(torch.zeros(1, 1))], settings, fused=False)
        if settings["schedule"] not in SCHEDULES:
            _scheduler(trial, settings["schedule"], steps=100, epochs=10)
    except (TypeError, ValueError) as error:
        raise BadSetting(
            f"model.optimizer or model.schedule has the wrong arguments: {error}. For a warm-up, use model.warmup."
        ) from error


def optimizer(weights: Iterable[torch.Tensor], settings: Mapping[str, Any], fused: bool) -> Optimizer:
    """Builds the optimiser that a model's `settings` name. The momentum is passed on only if it is not 0."""
    lr = settings["lr"]
    decay = settings["weight_decay"]
    if settings["optimizer"] == "sgd":
        return torch.optim.SGD(weights, lr, settings["momentum"], weight_decay=decay)
    if settings["optimizer"] == "adamw":
        return torch.optim.AdamW(weights, lr, weight_decay=decay, fused=fused)
    cls, arguments = class_and_arguments(settings["optimizer"], Optimizer, "torch.optim")
    shared = {name: settings[name] for name in ("lr", "momentum", "weight_decay") if settings[name]}
    if "weight_decay" in inspect.signature(cls).parameters:  # AdamW's own default is not 0
        shared["weight_decay"] = decay
    return cls(weights, **shared | arguments)


def schedule(optimizer: Optimizer, settings: Mapping[str, Any], trainer: "Trainer") -> list[dict[str, Any]]:
    """Returns the schedulers of a model's `settings`, as Lightning describes them.

    Torch's schedulers step once an epoch, except for the two that are made for every step.
    """
    setting, warmup = settings["schedule"], settings["warmup"] or 0
    if setting == "constant" and not warmup:
        return []
    steps = int(trainer.estimated_stepping_batches)
    epochs = trainer.max_epochs or 1
    rising = min(round(warmup * steps), steps - 1)
    if setting in ("cosine", "one_cycle"):
        rising = steps // 5 if setting == "one_cycle" and not warmup else rising
        return [{"scheduler": decaying(optimizer, steps, rising), "interval": "step"}]
    if setting == "constant":
        return [{"scheduler": WarmUp(optimizer, rising), "interval": "step"}]
    epoch = max(1, round(steps / epochs))
    scheduler = _scheduler(optimizer, setting, steps - rising, math.ceil(epochs * (1 - rising / steps)))
    is_stepwise = isinstance(scheduler, OneCycleLR | CyclicLR)
    if isinstance(scheduler, ReduceLROnPlateau):  # see `step_on_plateau`; Lightning only needs a name that is logged
        warming = [{"scheduler": WarmUp(optimizer, rising), "interval": "step"}] if rising else []
        return [{"scheduler": scheduler, "monitor": "train/loss"}, *warming]
    if rising:
        return [{"scheduler": WarmUp(optimizer, rising, scheduler, 1 if is_stepwise else epoch), "interval": "step"}]
    return [{"scheduler": scheduler, "interval": "step" if is_stepwise else "epoch"}]


class WarmUp(LRScheduler):
    """A rate that rises in a straight line over `rising` steps, and `then` follows a scheduler `every` few steps."""

    def __init__(self, optimizer: Optimizer, rising: int, then: LRScheduler | None = None, every: int = 1) -> None:
        self.rising = rising
        self.then = then
        self.every = every
        self.peaks = [group["lr"] for group in optimizer.param_groups]
        super().__init__(optimizer)

    def get_lr(self) -> list[Any]:
        if self.last_epoch < self.rising:
            return [peak * (self.last_epoch + 1) / self.rising for peak in self.peaks]
        if self.then and self.last_epoch > self.rising and (self.last_epoch - self.rising) % self.every == 0:
            self.then.step()
        return [group["lr"] for group in self.optimizer.param_groups]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"then": self.then and self.then.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"then": self.then})
        if self.then:
            self.then.load_state_dict(state_dict["then"])


def step_on_plateau(trainer: "Trainer", training_loss: float) -> None:
    """Steps a `ReduceLROnPlateau` at an epoch's end.

    Lightning would do so after the epoch's checkpoint, which would then lack that step.
    """
    for config in trainer.lr_scheduler_configs:
        if isinstance(config.scheduler, ReduceLROnPlateau) and config.monitor == "train/loss":
            config.scheduler.step(float(trainer.callback_metrics.get("validation/loss", training_loss)))


def _scheduler(optimizer: Optimizer, setting: str | Mapping[str, Any], steps: int, epochs: int) -> LRScheduler:
    cls, arguments = class_and_arguments(setting, LRScheduler, "torch.optim.lr_scheduler")
    known = {"total_steps": steps, "T_max": epochs, "max_lr": optimizer.param_groups[0]["lr"]}
    parameters = inspect.signature(cls).parameters
    return cls(optimizer, **{name: value for name, value in known.items() if name in parameters} | arguments)


def decaying(optimizer: Optimizer, steps: int, rising: int) -> LambdaLR:
    """Builds a schedule that rises in a straight line over `rising` steps, and falls to zero along half a cosine."""

    def factor(step: int) -> float:
        if step < rising:
            return (step + 1) / rising
        return (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2

    return LambdaLR(optimizer, factor)
