"""An epoch's running totals. They stay on the device: logging each step would cost more than a small model's step."""

import math

import numpy as np
import torch
from lightning import Trainer
from torch import Tensor

from mer_lightning.errors import Diverged
from mer_lightning.evaluation.tasks import Task
from mer_lightning.preprocess.recipe import Tensors

_STEPS_BETWEEN_CHECKS = 100  # each check waits for the device


class TrainingMetrics:
    """The terms of the training steps. It stops a training whose loss is no longer finite, on all ranks at once."""

    def __init__(self) -> None:
        self.sums: Tensors = {}
        self.steps = 0

    def add(self, terms: Tensors, trainer: Trainer) -> None:
        for name, value in terms.items():
            self.sums[name] = self.sums.get(name, 0) + value.detach()
        self.steps += 1
        if self.steps % _STEPS_BETWEEN_CHECKS == 0:
            self.means(trainer)

    def means(self, trainer: Trainer) -> dict[str, float]:
        """Over steps and ranks."""
        sums = trainer.strategy.reduce(torch.stack(list(self.sums.values())), reduce_op="mean").tolist()
        if not all(map(math.isfinite, sums)):
            raise Diverged(
                f"The loss is not finite in epoch {trainer.current_epoch + 1}, so training has stopped without a "
                "score. Lower model.lr or the weight of a loss, or set trainer.gradient_clip_val."
            )
        return {name: total / self.steps for name, total in zip(self.sums, sums, strict=True)}


class HeldOutMetrics:
    """The predictions for validation or test clips. Units are answered above one half, having no thresholds yet."""

    def __init__(self, task: Task, classes: int) -> None:
        self.task = task
        self.classes = classes
        self.batches: list[tuple[Tensor, Tensor]] = []

    def add(self, probabilities: Tensor, labels: Tensor) -> None:
        self.batches.append((probabilities, labels))

    def scores(self) -> dict[str, float]:
        probabilities, labels = (torch.cat(side).cpu() for side in zip(*self.batches, strict=True))
        if labels.ndim == 2:
            size, predicted = self.classes, (probabilities > 0.5).long()
            chances = torch.where(labels > 0, probabilities, 1 - probabilities)
        else:  # a label of −1 is one that the training side lacks. It counts as one more class, and is always wrong
            size, predicted = self.classes + 1, probabilities.argmax(1)
            chances = probabilities.gather(1, labels.clamp(min=0)[:, None])[:, 0] * (labels >= 0)
        counts = self.task.counts(np.zeros(len(labels), int), labels.numpy() % size, predicted.numpy(), size)
        scores = {name: float(value) for name, value in self.task.scores(counts[0]).items()}
        return scores | {"loss": float(-chances.clamp(min=1e-12).log().mean())}
