"""The LightningModule that all networks share."""

import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor, nn

from mer_lightning.data import Batch, ClipDataModule, TrainingSide
from mer_lightning.data.batches import Batches
from mer_lightning.errors import require, require_setting
from mer_lightning.labels import MEGC2019
from mer_lightning.models import checkpoint as checkpoints
from mer_lightning.models import optimisation
from mer_lightning.models.augmentation import Augmentations
from mer_lightning.models.initial_weights import start_from
from mer_lightning.models.layers import allowing_one_clip
from mer_lightning.models.losses import ignores, loss_named, of_each_clip, resampled, weighted
from mer_lightning.models.model import Model
from mer_lightning.models.output import Output
from mer_lightning.models.running_metrics import HeldOutMetrics, TrainingMetrics
from mer_lightning.own_code.modules import is_shipped
from mer_lightning.preprocess.recipe import Recipe, Tensors
from mer_lightning.progress import log


class Classifier(Model, LightningModule):
    """A neural network that is trained by gradient descent, as a LightningModule.

    A subclass names its `inputs` and defines `forward`, which takes a batch and returns logits (B, classes) or a
    dictionary with the names of an `Output`. Its settings must be plain data, and it must call
    `save_hyperparameters()` if it has any of its own. For a loss that needs more than logits and labels, override
    `terms`.

    Raises:
        BadSetting: If a setting is out of range, or names an optimiser, schedule or loss that cannot be built.

    Example:
        >>> import torch
        >>> from mer_lightning.models import Classifier
        >>> class TinyNet(Classifier):
        ...     inputs = ("map",)
        ...
        ...     def __init__(self, width: int = 16, **settings):
        ...         super().__init__(**settings)
        ...         self.save_hyperparameters()
        ...         self.hidden = torch.nn.Linear(3 * 28 * 28, width)
        ...         self.head = torch.nn.Linear(width, len(self.classes))
        ...
        ...     def forward(self, batch):
        ...         return self.head(self.hidden(batch["map"].flatten(1)).relu())
        ...
        ...     def terms(self, batch):
        ...         terms = super().terms(batch)
        ...         penalty = self.hidden.weight.abs().mean()
        ...         return terms | {"penalty": penalty, "loss": terms["loss"] + 0.1 * penalty}
        >>> model = TinyNet(width=8, classes=["negative", "positive", "surprise"])
        >>> model.probabilities({"map": torch.rand(4, 3, 28, 28)}).shape
        torch.Size([4, 3])
    """

    def __init__(
        self,
        optimizer: str | dict[str, Any] = "sgd",
        lr: float = 0.01,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        schedule: str | dict[str, Any] = "constant",
        label_smoothing: float = 0.0,
        mirror: bool = False,
        augmentations: list[Any] | None = None,
        initial_weights: str | None = None,
        loss: str | dict[str, Any] | None = None,
        units_weight: float | None = None,
        warmup: float | None = None,
        classes: Sequence[str] = MEGC2019,
        recipe: dict[str, Any] | None = None,
        adaptation: bool = False,
        task_name: str = "emotion",
        secondary_classes: Sequence[str] | None = None,
    ) -> None:
        """Sets how the network is trained. A run sets the last five arguments from its data.

        Args:
            optimizer: `sgd`, `adamw` (with no weight decay, that is Adam), or any torch optimiser, such as `RMSprop`.
                Its own arguments follow as in --model.optimizer.alpha 0.9.
            lr: The learning rate, or its peak.
            momentum: The optimiser's momentum.
            weight_decay: The optimiser's weight decay.
            schedule: `constant`; `cosine`, which decays the rate to zero; `one_cycle`, which first raises it over a
                fifth of the steps; or any torch scheduler, such as `StepLR`.
            label_smoothing: The share of each target that is spread over all classes.
            mirror: Mirror half the training clips, and average each prediction with that of the mirror image.
            augmentations: kornia augmentations of the training clips, each a name or a class_path with init_args.
            initial_weights: What to start from: a checkpoint, a plain state_dict, `builtin`, or a run. From a
                cross-validation, each fold takes the fold with the same test subjects.
            loss: `cross_entropy`, `focal`, or the import path of a function or module that takes logits and labels, and
                returns a loss for each clip. Its arguments follow as in --model.loss.gamma 1. Null is the task's own.
            units_weight: With the task `emotion+units`, the weight of the units' loss; by default 1.
            warmup: The share of the steps over which the rate rises in a straight line, before the schedule begins.
            classes: The names of the outputs.
            recipe: `Recipe.to_dict()` of the preprocessing.
            adaptation: Whether there is a source domain.
            task_name: The name of the task that the outputs are for.
            secondary_classes: The names of the outputs for a secondary task.
        """
        super().__init__(classes, recipe, adaptation, task_name, secondary_classes)
        require_setting(0 < lr < math.inf, f"model.lr is {lr}, but must be positive.")
        require_setting(0 <= (warmup or 0) < 1, f"model.warmup is {warmup}, but must be a share of the steps, below 1.")
        require_setting(min(momentum, weight_decay) >= 0, "model.momentum and model.weight_decay must be 0 or more.")
        require_setting(
            0 <= label_smoothing < 1, f"model.label_smoothing is {label_smoothing}, but must be from 0 to below 1."
        )
        require_setting(
            units_weight is None or (self.task.secondary and 0 <= units_weight < math.inf),
            f"model.units_weight is {units_weight}, but must be 0 or more, and needs --task emotion+units.",
        )
        self.save_hyperparameters(logger=False)
        self._clip_losses = loss_named(loss, self.task, label_smoothing)
        self._loss_is_unused = loss is not None  # so far
        self._secondary_weight = 1.0 if units_weight is None else units_weight
        self._is_balanced = False
        self._resamples: bool | None = None
        optimisation.check(self.hparams)
        self._augmentations = Augmentations(augmentations or [], self.recipe)
        self.starts_from = Path(initial_weights) if initial_weights else None  # a run names each fold's own file
        self._has_loaded_weights = False
        self._training_metrics = TrainingMetrics()
        self._held_out_metrics = HeldOutMetrics(self.task, len(self.classes))
        self.ended_epoch: int | None = None

    # What a subclass may override.

    def terms(self, batch: Batch) -> Tensors:
        """Computes the loss of a training batch, and any other values to log.

        Args:
            batch: The inputs, augmented and mirrored already, with each clip's `label`, `weight`, `subject` and
                `domain`.

        Returns:
            The `loss` to minimise and whatever else is logged, each as one number or as one for each clip (B,). The
            run weighs the clips, whichever form the loss has.
        """
        output = self.output_for(batch)
        terms = self.emotion_terms(output.logits, batch)
        if secondary := self.task.secondary:
            loss = weighted(secondary, output.secondary(secondary, self._network_name), batch.targets(secondary))
            terms |= {f"{secondary.name}_loss": loss, "loss": terms["loss"] + self._secondary_weight * loss}
        elif output.units is not None:
            _warn_of_unused_units(self._network_name)
        if output.loss is not None:
            loss = (batch["weight" if output.loss.ndim else "share"] * output.loss).sum()
            terms = dict(output.logged or {}) | terms | {"own_loss": loss, "loss": terms["loss"] + loss}
        if self._trainer and self.trainer.world_size > 1:  # DDP waits for a gradient of every layer that has run
            unused = [one.sum() for one in (output.units, output.features) if one is not None]
            terms["loss"] = terms["loss"] + 0 * sum(unused)
        return terms

    def varied(self, batch: Batch) -> Batch:
        """Applies the augmentations to a training batch and, with `mirror`, mirrors half its clips.

        Args:
            batch: A training batch as it comes from the cache.

        Returns:
            The batch that `terms` gets.
        """
        return Batch.of(self.mirror_some(self._augmentations.applied_to(batch)))

    def pretrain(self) -> None:
        """Loads pretrained weights. By default there are none.

        It is called only before a first training, so prediction needs nothing but the checkpoint.
        """

    def fit_statistics(self, data: TrainingSide) -> None:
        """Fills buffers with statistics of the training clips, before the first step. By default it does nothing.

        Args:
            data: The fold's training side, whose `data.batches(data.fold.train)` gives the inputs.
        """

    def class_layers(self) -> list[nn.Module]:
        """Names the layers that turn features into logits, which initial weights for other classes do not fit.

        Returns:
            By default, the last layer that has one output for each class.
        """
        layers = [layer for layer in self.modules() if getattr(layer, "out_features", None) == len(self.classes)]
        return layers[-1:]

    def taken_from(self, checkpoint: Mapping[str, Any]) -> tuple[list[str], Tensors]:
        """Chooses what this network takes from the checkpoint that `initial_weights` names.

        Args:
            checkpoint: The checkpoint's contents.

        Returns:
            The classes of the weights, and the weights by name. By default they are all those of the checkpoint.
        """
        return list(checkpoint["hyper_parameters"]["classes"]), checkpoint["state_dict"]

    def make_optimizer(self) -> torch.optim.Optimizer:
        """Builds the optimiser, to which the `schedule` is then applied.

        Returns:
            By default, the one that the settings name, over all parameters.
        """
        # Lightning cannot clip the scaled gradients of a fused optimiser.
        return optimisation.optimizer(self.parameters(), self.hparams, fused=not self.trainer.gradient_clip_val)

    # The parts of a loss.

    def output_for(self, batch: Tensors) -> Output:
        """Runs `forward` on a batch, and returns its result as an `Output`."""
        return Output.of(self(batch), self._network_name)

    @property
    def _network_name(self) -> str:
        return type(self).__name__

    def mirror_some(self, batch: Tensors) -> Tensors:
        """Returns the batch with half its clips mirrored if `mirror` is set, and otherwise unchanged."""
        if not self.hparams["mirror"]:
            return batch
        chosen = torch.rand(len(batch["label"]), device=self.device) < 0.5
        return batch | {
            name: torch.where(chosen.view(-1, *[1] * (image.ndim - 1)), image, batch[name])
            for name, image in self.mirrored(batch).items()
        }

    def emotion_losses(self, logits: Tensor, batch: Tensors) -> Tensor:
        """Returns each clip's loss (B,) for the run's task, which for several outputs is the mean of theirs."""
        self._loss_is_unused = False
        return of_each_clip(self._clip_losses(logits.float(), batch["label"]), logits, batch.get("label_weight"))

    def emotion_terms(self, logits: Tensor, batch: Tensors) -> Tensors:
        """Returns the batch's weighted `loss` for the run's task, and its `accuracy` if the task has one."""
        loss = (batch["weight"] * self.emotion_losses(logits, batch)).sum()
        terms = {"loss": loss, "emotion_loss": loss}
        if (right := self.task.are_right(logits, batch["label"])) is not None:
            terms["accuracy"] = (batch["share"] * right).sum()
        return terms

    def probabilities(self, batch: Tensors) -> Tensor:
        """Predicts the classes of a batch of clips.

        Args:
            batch: The inputs by name, each (B, ...), without labels.

        Returns:
            Each class's probability (B, classes). With `mirror`, it is the mean over a clip and its mirror image.
        """
        return self._predicted(batch)["probabilities"]

    def _predicted(self, batch: Tensors) -> Tensors:
        views = [batch, batch | self.mirrored(batch)] if self.hparams["mirror"] else [batch]
        outputs = [self.output_for(view) for view in views]
        predicted = {"probabilities": torch.stack([self.from_logits(output.logits) for output in outputs]).mean(0)}
        if secondary := self.task.secondary:
            logits = [output.secondary(secondary, self._network_name).float() for output in outputs]
            predicted[secondary.name] = torch.stack([secondary.activation(one) for one in logits]).mean(0)
        if outputs[0].features is not None:
            predicted["features"] = outputs[0].embedding(self._network_name)
        return predicted

    # Starting.

    def begin(self, data: TrainingSide) -> None:
        """Begins a fold: checks its data, loads the first weights, and fits the statistics."""
        require(data.classes == self.classes, f"The model has the classes {self.classes}, the data {data.classes}.")
        require(
            data.recipe.shapes() == self.recipe.shapes(),
            "The model was built for other inputs than the data's. Pass it recipe=data.recipe.to_dict().",
        )
        self._augmentations.refuse_misapplied()
        require_setting(
            not self.hparams["warmup"] or type(self).configure_optimizers is Classifier.configure_optimizers,
            f"{self._network_name} has its own configure_optimizers, on which model.warmup has no effect. Override "
            "make_optimizer instead.",
        )
        self._is_balanced = data.balance
        self._resamples = None
        self.recipe = data.recipe
        self.hparams["recipe"] = data.recipe.to_dict()
        is_trained = bool(self.seen.people)
        if self.starts_from and not is_trained:
            self.seen = start_from(self.starts_from, self)
        elif not (is_trained or self._has_loaded_weights or self.hparams["initial_weights"]):
            self.pretrain()
        super().begin(data)
        self.fit_statistics(data)

    def setup(self, stage: str) -> None:
        """Begins or checks the fold that a plain Trainer was given."""
        data = getattr(self.trainer, "datamodule", None)
        if not isinstance(data, ClipDataModule):
            return
        if stage == "fit":
            self.begin(data.training_side())
            return
        if stage != "predict":
            require(data.classes == self.classes, f"The model has the classes {self.classes}, the data {data.classes}.")
        data.require_inputs_of(self.recipe)
        data.load().refuse_seen(self.seen, data.fold.test)

    def configure_optimizers(self) -> Any:
        optimizer = self.make_optimizer()
        schedulers = optimisation.schedule(optimizer, self.hparams, self.trainer)
        if len(schedulers) == 1:
            return {"optimizer": optimizer, "lr_scheduler": schedulers[0]}
        return ([optimizer], schedulers) if schedulers else optimizer

    # Lightning's loops.

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_current_fx_name":  # set dozens of times a step, and torch's search for layers in it adds up
            self.__dict__[name] = value
        else:
            super().__setattr__(name, value)

    def training_step(self, batch: Tensors, index: int) -> Tensor:
        batch = self.varied(Batch.of(batch))
        if self._resamples is None:
            self._resamples = self._needs_resampling(batch)
        if self._resamples:
            terms = self._reduced_terms(resampled(batch, may_have_copies=self.trainer.world_size > 1))
            terms["loss"] = terms["loss"] * batch["weight"].sum()  # this rank's part of the global batch
        else:
            terms = self._reduced_terms(batch)
        if not self._training_metrics.steps:
            self._refuse_unused_settings(terms)
        self._training_metrics.add(terms, self.trainer)
        return terms["loss"]

    def _reduced_terms(self, batch: Batch) -> Tensors:
        with allowing_one_clip(self) if len(batch["label"]) == 1 else nullcontext():
            return {
                name: (batch["weight" if name == "loss" else "share"] * term).sum() if term.ndim == 1 else term
                for name, term in self.terms(batch).items()
            }

    def _needs_resampling(self, batch: Batch) -> bool:
        """Whether a subclass's own `terms` ignores weights that matter, as a plain mean over the clips does."""
        if is_shipped(type(self).terms.__module__) or not (self._is_balanced or self.trainer.world_size > 1):
            return False

        def loss_of(batch: Batch) -> Tensor:
            return self._reduced_terms(batch)["loss"]

        require_setting(
            "label_weight" not in batch or not ignores("label_weight", loss_of, self, batch),
            f"data.balance weighs each unit, which the terms of {self._network_name} do not. Give the loss as "
            "--model.loss, or set --data.balance false.",
        )
        return ignores("weight", loss_of, self, batch)

    def _refuse_unused_settings(self, terms: Tensors) -> None:
        name = self._network_name
        require_setting(not self._loss_is_unused, f"model.loss has no effect, since {name} has terms of its own.")
        if secondary := self.task.secondary:
            require_setting(
                f"{secondary.name}_loss" in terms,
                f"{name} has terms of its own, which do not learn the {secondary.name}. Add yours to "
                f"super().terms(batch), or train with --task {self.task.primary.name}.",
            )

    def on_train_epoch_end(self) -> None:
        self.ended_epoch = self.current_epoch
        loader = self.trainer.train_dataloader
        if isinstance(loader, Batches) and getattr(self.trainer, "datamodule", None) is None:
            self.seen |= loader.corpus.seen_in(loader.rows, whole=False)
        metrics = self._training_metrics
        self._training_metrics = TrainingMetrics()
        if metrics.steps:
            means = metrics.means(self.trainer)
            names = {"emotion_loss": self.task.loss_name}
            self.log_dict({f"train/{names.get(name, name)}": mean for name, mean in means.items()})
            optimisation.step_on_plateau(self.trainer, means["loss"])
        else:
            asked = self._is_balanced or self._loss_is_unused or self.hparams["mirror"] or self.hparams["augmentations"]
            require_setting(
                not (asked or self.task.secondary),
                f"{self._network_name} has its own training_step, on which data.balance, model.mirror, model.loss, "
                "augmentations and a second task have no effect. Override terms instead, or turn those off.",
            )

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        if metric is None:
            scheduler.step()
        elif self.trainer.lr_scheduler_configs[0].monitor != "train/loss":  # a subclass's own
            scheduler.step(metric)

    def predict_step(self, batch: Tensors, index: int = 0) -> Tensors:
        if type(self).probabilities is not Classifier.probabilities:
            return {"probabilities": self.probabilities(batch)}
        return self._predicted(batch)

    def validation_step(self, batch: Tensors, index: int) -> None:
        self._held_out_metrics.add(self.predict_step(batch)["probabilities"], batch["label"])

    def on_validation_epoch_end(self) -> None:
        side = "test" if self.trainer.testing else "validation"
        if self._held_out_metrics.batches:  # a subclass's own step may have added none
            self.log_dict({f"{side}/{name}": value for name, value in self._held_out_metrics.scores().items()})
        self._held_out_metrics.batches.clear()

    def on_test_epoch_start(self) -> None:
        if isinstance(loader := self.trainer.test_dataloaders, Batches):  # also if it came without its DataModule
            loader.corpus.refuse_seen(self.seen, loader.rows)

    def test_step(self, batch: Tensors, index: int) -> None:
        self.validation_step(batch, index)

    def on_test_epoch_end(self) -> None:
        self.on_validation_epoch_end()

    # Checkpoints.

    def stored_arguments(self) -> dict[str, Any]:
        return self.built_with | dict(self.hparams)

    def load_state_dict(self, *arguments: Any, **options: Any) -> Any:
        self._has_loaded_weights = True
        return super().load_state_dict(*arguments, **options)

    def on_load_checkpoint(self, checkpoint: Mapping[str, Any]) -> None:
        data = getattr(self._trainer, "datamodule", None)
        if isinstance(data, ClipDataModule):
            stored = checkpoint["hyper_parameters"]
            require(list(stored["classes"]) == self.classes, f"The checkpoint has the classes {stored['classes']}.")
            data.require_inputs_of(Recipe.from_dict(stored["recipe"]))
            data.load().refuse_seen(checkpoints.seen_by(checkpoint), data.fold.test)
        of_this_fold = self.seen
        super().on_load_checkpoint(checkpoint)
        if data is not None and self.trainer.state.fn == "fit":  # it goes on to learn from this fold
            self.seen |= of_this_fold


@cache
def _warn_of_unused_units(network: str) -> None:
    log.warning("%s returns units, which are learned and scored only with --task emotion+units.", network)
