"""An epoch's running totals. They stay on the device: logging each step would cost more than a small model's step."""

import math

import torch
from lightning import Trainer
from torch import Tensor
from torchmetrics.functional.classification import multiclass_confusion_matrix

from mer_lightning.errors import Diverged
from mer_lightning.evaluation.tasks import TASK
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
    """The predictions for validation or test clips."""

    def __init__(self, classes: int, device: torch.device) -> None:
        self.confusion = torch.zeros(classes + 1, classes + 1, device=device)
        self.loss = torch.zeros((), device=device)

    def add(self, probabilities: Tensor, labels: Tensor) -> None:
        """A label of −1 is one that the training side lacks. It counts in the last row, and is always wrong."""
        size = len(self.confusion)
        self.confusion += multiclass_confusion_matrix(probabilities.argmax(1), labels % size, size, validate_args=False)
        chance = probabilities.gather(1, labels.clamp(min=0)[:, None])[:, 0] * (labels >= 0)
        self.loss -= chance.clamp(min=1e-12).log().sum()

    def scores(self) -> dict[str, float]:
        scores = {name: float(value) for name, value in TASK.scores(self.confusion.cpu().numpy()).items()}
        return scores | {"loss": float(self.loss / self.confusion.sum())}
