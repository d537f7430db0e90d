"""The base class of all models, which are fitted to a fold's training clips and are saved as tensors."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor, nn

from mer_lightning.clip import Clip
from mer_lightning.errors import Leak, require, require_setting
from mer_lightning.evaluation.leaks import Seen
from mer_lightning.evaluation.tasks import Head, Task, task_class
from mer_lightning.import_paths import name_of
from mer_lightning.labels import MEGC2019
from mer_lightning.models import checkpoint as checkpoints
from mer_lightning.models.probe import evidence_for
from mer_lightning.preprocess.recipe import Recipe, Tensors, input_names
from mer_lightning.upgrade import FORMAT_VERSION

if TYPE_CHECKING:
    from mer_lightning.data import TrainingSide

_LEAST_PROBABILITY = 1e-30  # float32 loses smaller ones


class Model(nn.Module):
    """A model that fits itself, without gradient steps.

    A subclass defines `fit` and `predict`, and keeps what it learns in buffers, which its checkpoint stores. For a
    network that is trained by gradient descent, subclass `Classifier`.

    Attributes:
        inputs: The names of the `preprocess.inputs` that it needs, such as `("map",)`.
        default_preprocess: The settings under `preprocess` that it gets unless a preset or the user names inputs.
        revision: A release raises it when a shipped model gives other results, so that no run mixes the two.
        classes: The names of its outputs, in order. With the task `units` they are like `au4`.
        recipe: The preprocessing that makes its inputs.
        thresholds: The probability above which each action unit is predicted, if it is not the `default_threshold`.
        seen: The people and frames that it has learned from.
        fps: The usual frame rate of its training clips; 0 if they were stills, maps or arrays.

    Raises:
        BadSetting: If the recipe lacks one of its `inputs`.
        UserError: If there are fewer than two classes.

    Example:
        >>> import torch
        >>> from mer_lightning.models import Model
        >>> class NearestMean(Model):
        ...     inputs = ("map",)
        ...
        ...     def __init__(self, **settings):
        ...         super().__init__(**settings)
        ...         self.register_buffer("means", torch.zeros(len(self.classes), 3 * 28 * 28))
        ...
        ...     def fit(self, data):
        ...         batches = list(data.batches(data.fold.train, labelled=True))
        ...         maps = torch.cat([batch["map"] for batch in batches]).flatten(1)
        ...         labels = torch.cat([batch["label"] for batch in batches])
        ...         for label in labels.unique():
        ...             self.means[label] = maps[labels == label].mean(0)
        ...
        ...     def predict(self, batch):
        ...         return (-torch.cdist(batch["map"].flatten(1), self.means)).softmax(1)
        >>> NearestMean(classes=["negative", "positive"]).predict({"map": torch.zeros(1, 3, 28, 28)})
        tensor([[0.5000, 0.5000]])
    """

    inputs: ClassVar[tuple[Any, ...]] = ()
    default_preprocess: ClassVar[Mapping[str, Any]] = {}
    revision: ClassVar[int] = 1
    default_threshold: ClassVar[float] = 0.5

    def __init__(
        self,
        classes: Sequence[str] = MEGC2019,
        recipe: dict[str, Any] | None = None,
        adaptation: bool = False,
        task_name: str = "emotion",
        secondary_classes: Sequence[str] | None = None,
    ) -> None:
        """Builds an unfitted model. A run sets all these arguments from its data.

        Args:
            classes: The names of the outputs.
            recipe: `Recipe.to_dict()` of the preprocessing.
            adaptation: Whether there is a source domain.
            task_name: The name of the task that the outputs are for.
            secondary_classes: The names of the outputs for a secondary task, such as the units of `emotion+units`.
        """
        super().__init__()
        needed = input_names(self.inputs)
        if recipe:
            self.recipe = Recipe.from_dict(recipe)
        else:
            self.recipe = Recipe(needed[0] if len(needed) == 1 else needed, magnify=None)
        require_setting(
            set(needed) <= set(self.recipe.names),
            f"{type(self).__name__} needs preprocess.inputs '{', '.join(needed)}', not '{self.recipe.inputs}'.",
        )
        self.classes = list(classes)
        self.task = task_class(task_name).of_outputs(classes, secondary_classes or ())
        require(
            len(classes) >= 2 or not self.task.uses_emotions,
            f"The training clips have only the class {', '.join(classes)}; two are needed.",
        )
        self.thresholds: list[float] = []
        self.seen = Seen()
        self.fps = 0.0
        self.built_with: dict[str, Any] = {}  # its constructor's arguments, if a run has built it
        self.made_by: dict[str, Any] = {}  # the run and fold that train it

    @property
    def predicted_task(self) -> Task:
        """The task that the model predicts, which may add a secondary task to the `task` of its run."""
        return self.task

    @property
    def can_answer_none(self) -> bool:
        """Whether `predict_step` also gives `none` (B,), the probability that a clip shows no expression at all."""
        return False

    def fit(self, data: "TrainingSide") -> None:
        """Learns from a fold's training clips. Every subclass defines it.

        Args:
            data: The fold's training side. `data.batches(data.fold.train, labelled=True)` gives the inputs, and as
                `label` (B,) each clip's position in `classes`. With the task `units`, `label` (B, classes) is 1 where
                a clip has a unit.
        """
        raise NotImplementedError(f"{type(self).__name__} must define fit(data).")

    def predict(self, batch: Tensors) -> Tensor:
        """Predicts the classes of a batch of clips. Every subclass defines it.

        Args:
            batch: The inputs by name, each (B, ...), without labels.

        Returns:
            Each class's probability (B, classes), in the order of `classes`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define predict(batch).")

    def predict_step(self, batch: Tensors, index: int = 0) -> Tensors:
        """Returns all that the model says of a batch. Override it to give more than `predict` does.

        Args:
            batch: The inputs by name, each (B, ...), without labels.
            index: The batch's number, which Lightning passes.

        Returns:
            The `probabilities` (B, classes), and any further tensors with a row for each clip. A `prediction` (B,)
            among them gives the class, where that is not simply the likeliest.
        """
        return {"probabilities": self.predict(batch)}

    def from_logits(self, logits: Tensor) -> Tensor:
        """Turns logits (B, classes) into the task's outputs of that shape, such as probabilities."""
        return self.task.activation(logits.float())

    def mirrored(self, batch: Tensors) -> Tensors:
        """Returns the inputs of each clip's left-right mirror image, with horizontal motion reversed."""
        return self.recipe.mirrored(batch)

    def probed(self, batch: Tensors) -> Tensor:
        """Returns the numbers (B, values) that show a change in the model's code: its outputs and their logarithms."""
        prediction = self.predict_step(batch)
        outputs = torch.cat([prediction[head.key] for head in self.task.heads(self.classes)], 1).double()
        return torch.cat([outputs, outputs.abs().clamp(min=_LEAST_PROBABILITY).log()], 1)

    def predicted_labels(self, prediction: Tensors, head: Head | None = None) -> list[str]:
        """Returns each clip's predicted label as text, such as its class or `4+7`, by default for the first head."""
        head = head or self.task.heads(self.classes)[0]
        if head.key == "probabilities" and "prediction" in prediction:
            return head.task.as_text(prediction["prediction"].cpu().numpy(), head.classes)
        outputs = prediction[head.key].detach().float().cpu().numpy()
        return head.task.as_text(head.task.decoded(outputs, self.thresholds_of(head)), head.classes)

    def thresholds_of(self, head: Head) -> list[float]:
        """Returns the threshold of each of a head's outputs, or none if its task has no use for them."""
        return (self.thresholds or [self.default_threshold] * len(head.classes)) if head.task.has_thresholds else []

    @torch.no_grad()
    def fit_thresholds(self, data: "TrainingSide") -> None:
        """Chooses any thresholds, after fitting. A unit's is chosen on the validation clips, if any of them has it."""
        for head in (head for head in self.task.heads(self.classes) if head.task.has_thresholds):
            self.eval()
            thresholds = None
            for side in (data.fold.train, data.fold.validation):
                labels = {row: head.task.label(clip) for row, clip in zip(side, data.clips(side), strict=True)}
                known = {row: label for row, label in labels.items() if label is not None}
                if known:
                    outputs = torch.cat([self.predict_step(batch)[head.key].cpu() for batch in data.batches([*known])])
                    targets = head.task.targets([*known.values()], head.classes)
                    thresholds = head.task.thresholds(outputs.numpy(), targets, thresholds)
            self.thresholds = thresholds or []

    def details(self, clip: Clip, output: Tensors) -> dict[str, Any]:
        """Returns further columns for a clip's row in the table of predictions. By default there are none.

        Args:
            clip: The clip that was predicted.
            output: That clip's row of each tensor that `predict_step` gave.

        Returns:
            Plain values by the column's name.
        """
        return {}

    def begin(self, data: "TrainingSide") -> None:
        """Refuses a fold whose test clips it has seen, and records what it is about to see."""
        data.refuse_seen(self.seen)
        self.seen |= data.seen()
        if (fps := data.fps()) is not None:
            self.fps = fps

    def stored_arguments(self) -> dict[str, Any]:
        """Returns the arguments that the constructor gets when the model is loaded. They must be plain data."""
        return dict(self.built_with)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[checkpoints.KEY] = {
            "format_version": FORMAT_VERSION,
            "class_path": name_of(type(self)),
            **evidence_for(self),
            "made_by": self.made_by,
            "seen": checkpoints.as_tensors(self.seen),
            "fps": self.fps,
            "thresholds": self.thresholds,
        }

    def on_load_checkpoint(self, checkpoint: Mapping[str, Any]) -> None:
        self.seen = checkpoints.seen_by(checkpoint)
        self.fps = checkpoint[checkpoints.KEY]["fps"]
        self.thresholds = checkpoint[checkpoints.KEY].get("thresholds", [])

    def for_prediction(self) -> dict[str, Any]:
        """Returns a checkpoint with only what prediction needs."""
        from lightning import __version__

        state = {name: value.cpu() if torch.is_tensor(value) else value for name, value in self.state_dict().items()}
        checkpoint = {"state_dict": state, "hyper_parameters": self.stored_arguments()}
        self.on_save_checkpoint(checkpoint)
        if checkpoints.KEY not in checkpoint:  # a subclass's own hook has not called ours
            Model.on_save_checkpoint(self, checkpoint)
        return checkpoint | {"pytorch-lightning_version": __version__}


def refuse_shared_weights(model: Model, another: Model) -> None:
    """Refuses two new models that share anything that learns, since each fold would inherit the last one's."""
    others = set(_what_learns(another).values())
    if shared := [name for name, place in _what_learns(model).items() if place in others]:
        raise Leak(
            f"Every new model gets the same {shared[0]}, which would carry what it learns from fold to fold. Create "
            "all layers inside the constructor, or take a copy.deepcopy of those that are made outside it."
        )


def _what_learns(model: Model) -> dict[str, int]:
    """Returns the memory address of each trainable weight and running statistic, by name."""
    tensors: dict[str, Tensor] = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    tensors |= {name: buffer for name, buffer in model.named_buffers() if name.endswith("running_mean")}
    return {
        name: id(tensor) if nn.parameter.is_lazy(tensor) else tensor.untyped_storage().data_ptr() or id(tensor)
        for name, tensor in tensors.items()
    }
