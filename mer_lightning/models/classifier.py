"""The LightningModule that all models share."""

import math
import statistics
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, ClassVar, Literal

import torch
from lightning import LightningModule, __version__
from torch import Tensor
from torch.nn.functional import cross_entropy

from mer_lightning.data import ClipDataModule, TrainingSide
from mer_lightning.data.batches import Batches
from mer_lightning.errors import require
from mer_lightning.evaluation.leaks import Seen
from mer_lightning.labels import MEGC2019
from mer_lightning.models import checkpoint as checkpoints
from mer_lightning.models.batch_norm import allowing_one_clip
from mer_lightning.models.running_metrics import HeldOutTally, TrainingTally
from mer_lightning.models.schedules import Schedule, decaying
from mer_lightning.own_code import code_of
from mer_lightning.preprocess.mirror import mirror_inputs
from mer_lightning.preprocess.recipe import Kind, Recipe, Tensors


class Classifier(LightningModule):
    """A subclass names the `inputs` that it needs, and its `forward` takes a batch and returns logits (B, classes).

    Its settings must be plain data, and it must call `save_hyperparameters()` if it has any of its own.
    A release that changes a class's results at the same settings raises its `revision`, so that no run mixes the two.
    """

    inputs: ClassVar[tuple[Kind, ...]]
    revision: ClassVar[int] = 1

    def __init__(
        self,
        optimizer: Literal["sgd", "adamw"] = "sgd",
        lr: float = 0.01,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        schedule: Schedule = "constant",
        label_smoothing: float = 0.0,
        mirror: bool = False,
        initial_weights: str | None = None,
        classes: Sequence[str] = MEGC2019,
        recipe: dict[str, Any] | None = None,
        adaptation: bool = False,
    ) -> None:
        """The last three arguments are set by the run, from its data.

        Args:
            optimizer: With no weight decay, `adamw` is Adam.
            lr: The learning rate, or its peak.
            momentum: SGD's momentum.
            weight_decay: The optimiser's weight decay.
            schedule: `cosine` decays the rate to zero; `one_cycle` first raises it, over a fifth of the steps.
            label_smoothing: The share of each target that is spread over all classes.
            mirror: Mirror half the training clips, and average each prediction with that of the mirror image.
            initial_weights: A checkpoint, or a run with one model, to start from.
            classes: The names of the outputs.
            recipe: `Recipe.to_dict()` of the preprocessing.
            adaptation: Whether there is a source domain.
        """
        super().__init__()
        self.recipe = Recipe.from_dict(recipe) if recipe else Recipe(inputs=self.inputs[0], magnify=None)
        require(
            self.recipe.inputs in self.inputs,
            f"{type(self).__name__} needs preprocess.inputs '{self.inputs[0]}', not '{self.recipe.inputs}'.",
        )
        require(0 < lr < math.inf, f"model.lr is {lr}, but must be positive.")
        require(min(momentum, weight_decay) >= 0, "model.momentum and model.weight_decay must be 0 or more.")
        require(0 <= label_smoothing < 1, f"model.label_smoothing is {label_smoothing}, but must be from 0 to below 1.")
        require(optimizer == "sgd" or not momentum, "model.momentum applies only to the optimizer sgd.")
        require(len(classes) >= 2, f"The training clips have only the class {', '.join(classes)}; two are needed.")
        self.save_hyperparameters(logger=False)
        self.classes = list(classes)
        self.seen = Seen()
        self.made_by: dict[str, Any] = {}  # the run and fold that train it
        self._has_loaded_weights = False
        self.fps = 0.0
        self._training_tally = TrainingTally()

    def mirrored(self, batch: Tensors) -> Tensors:
        """The inputs of the left-right mirror image, with horizontal motion reversed."""
        return mirror_inputs(batch)

    def mirror_some(self, batch: Tensors) -> Tensors:
        if not self.hparams["mirror"]:
            return batch
        chosen = torch.rand(len(batch["label"]), device=self.device) < 0.5
        return batch | {
            name: torch.where(chosen.view(-1, *[1] * (image.ndim - 1)), image, batch[name])
            for name, image in self.mirrored(batch).items()
        }

    def emotion_losses(self, logits: Tensor, batch: Tensors) -> Tensor:
        """Each clip's cross-entropy: (B,)."""
        smoothing = self.hparams["label_smoothing"]
        return cross_entropy(logits.float(), batch["label"], reduction="none", label_smoothing=smoothing)

    def emotion_terms(self, logits: Tensor, batch: Tensors) -> Tensors:
        loss = (batch["weight"] * self.emotion_losses(logits, batch)).sum()
        accuracy = (batch["share"] * (logits.argmax(1) == batch["label"])).sum()
        return {"loss": loss, "emotion_loss": loss, "accuracy": accuracy}

    def terms(self, batch: Tensors) -> Tensors:
        """The `loss` to minimise, and whatever else is logged, for a batch from `TrainingBatches`."""
        return self.emotion_terms(self(self.mirror_some(batch)), batch)

    def training_step(self, batch: Tensors, index: int) -> Tensor:
        with allowing_one_clip(self) if len(batch["label"]) == 1 else nullcontext():
            terms = self.terms(batch)
        self._training_tally.add(terms, self.trainer)
        return terms["loss"]

    def on_train_epoch_end(self) -> None:
        loader = self.trainer.train_dataloader
        if isinstance(loader, Batches) and getattr(self.trainer, "datamodule", None) is None:
            self.seen |= loader.corpus.seen_in(loader.rows, whole=False)
        tally, self._training_tally = self._training_tally, TrainingTally()
        if tally.steps:
            self.log_dict({f"train/{name}": mean for name, mean in tally.means(self.trainer).items()})

    def probabilities(self, batch: Tensors) -> Tensor:
        views = [batch, batch | self.mirrored(batch)] if self.hparams["mirror"] else [batch]
        return torch.stack([self(view).float().softmax(1) for view in views]).mean(0)

    def predict_step(self, batch: Tensors, index: int = 0) -> Tensors:
        """`probabilities` (B, classes), and whatever else the model can say of each clip."""
        return {"probabilities": self.probabilities(batch)}

    def on_validation_epoch_start(self) -> None:
        self._held_out_tally = HeldOutTally(len(self.classes), self.device)

    def validation_step(self, batch: Tensors, index: int) -> None:
        self._held_out_tally.add(self.predict_step(batch)["probabilities"], batch["label"])

    def on_validation_epoch_end(self) -> None:
        side = "test" if self.trainer.testing else "validation"
        self.log_dict({f"{side}/{name}": value for name, value in self._held_out_tally.scores().items()})

    def on_test_epoch_start(self) -> None:
        if isinstance(loader := self.trainer.test_dataloaders, Batches):  # also if it came without its DataModule
            loader.corpus.refuse_seen(self.seen, loader.rows)
        self.on_validation_epoch_start()

    def test_step(self, batch: Tensors, index: int) -> None:
        self.validation_step(batch, index)

    def on_test_epoch_end(self) -> None:
        self.on_validation_epoch_end()

    def make_optimizer(self) -> torch.optim.Optimizer:
        lr, decay = self.hparams["lr"], self.hparams["weight_decay"]
        if self.hparams["optimizer"] == "sgd":
            return torch.optim.SGD(self.parameters(), lr, self.hparams["momentum"], weight_decay=decay)
        # Lightning cannot clip the scaled gradients of a fused optimiser.
        return torch.optim.AdamW(self.parameters(), lr, weight_decay=decay, fused=not self.trainer.gradient_clip_val)

    def configure_optimizers(self) -> Any:
        optimizer, schedule = self.make_optimizer(), self.hparams["schedule"]
        if schedule == "constant":
            return optimizer
        scheduler = decaying(optimizer, int(self.trainer.estimated_stepping_batches), warm_up=schedule == "one_cycle")
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def setup(self, stage: str) -> None:
        data = getattr(self.trainer, "datamodule", None)
        if not isinstance(data, ClipDataModule):
            return
        if stage != "predict":
            require(data.classes == self.classes, f"The model has the classes {self.classes}, the data {data.classes}.")
        if stage == "fit":
            self._prepare_to_fit(data)
            return
        data.require_inputs_of(self.recipe)
        data.load().refuse_seen(self.seen, data.fold.test)

    def _prepare_to_fit(self, data: ClipDataModule) -> None:
        require(
            data.recipe.shapes() == self.recipe.shapes(),
            "The model was built for other inputs than the data's. Pass it recipe=data.recipe.to_dict().",
        )
        self.recipe, self.hparams["recipe"] = data.recipe, data.recipe.to_dict()
        is_trained = bool(self.seen.people)
        if self.hparams["initial_weights"] and not is_trained:
            self.seen = checkpoints.start_from(Path(self.hparams["initial_weights"]), self, self.classes)
        elif not is_trained and not self._has_loaded_weights:
            self.pretrain()
        fold, corpus = data.fold, data.load()
        corpus.refuse_seen(self.seen, fold.test)
        # Other runs start from a final model, so for that one it is worth decoding the frames outside the windows.
        self.seen |= corpus.seen_in(fold.train + fold.validation, whole=not fold.test)
        self.fps = statistics.median(corpus.prepared[row].fps for row in fold.train if row < corpus.targets)
        side = TrainingSide(data)
        self.trainer.datamodule = side  # type: ignore[attr-defined]
        try:
            self.fit_statistics(side)
        finally:
            self.trainer.datamodule = data  # type: ignore[attr-defined]

    def pretrain(self) -> None:
        """Loads pretrained weights. Called before a first training only, so prediction needs just the checkpoint."""

    def fit_statistics(self, data: TrainingSide) -> None:
        """Fills buffers from the clips of `data.fold.train`."""

    def load_state_dict(self, *arguments: Any, **options: Any) -> Any:
        self._has_loaded_weights = True
        return super().load_state_dict(*arguments, **options)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[checkpoints.KEY] = {
            "format_version": checkpoints.FORMAT_VERSION,
            "class_path": checkpoints.public_name(f"{type(self).__module__}.{type(self).__qualname__}"),
            "code": code_of(type(self)).hashes,
            "made_by": self.made_by,
            "seen": checkpoints.as_tensors(self.seen),
            "fps": self.fps,
        }

    def on_load_checkpoint(self, checkpoint: Mapping[str, Any]) -> None:
        seen = checkpoints.seen_by(checkpoint)
        data = getattr(self._trainer, "datamodule", None)
        if isinstance(data, ClipDataModule):
            stored = checkpoint["hyper_parameters"]
            require(list(stored["classes"]) == self.classes, f"The checkpoint has the classes {stored['classes']}.")
            data.require_inputs_of(Recipe.from_dict(stored["recipe"]))
            data.load().refuse_seen(seen, data.fold.test)
            if self.trainer.state.fn == "fit":  # it goes on to learn from this fold
                seen |= self.seen
        self.seen = seen
        self.fps = checkpoint[checkpoints.KEY]["fps"]

    def for_prediction(self) -> dict[str, Any]:
        """A checkpoint with only what prediction needs. `load_from_checkpoint` reads it."""
        state = {name: tensor.cpu() for name, tensor in self.state_dict().items()}
        checkpoint = {"state_dict": state, "hyper_parameters": dict(self.hparams)}
        self.on_save_checkpoint(checkpoint)
        return checkpoint | {"pytorch-lightning_version": __version__}
