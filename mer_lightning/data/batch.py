"""The batch that a model gets."""

import copy
from collections import UserDict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import torch
from torch import Tensor

from mer_lightning.errors import UserError
from mer_lightning.evaluation.tasks import Task


class Targets(NamedTuple):
    """The labels and weights with which a batch's clips teach one task.

    Attributes:
        label: The task's targets, (B,) or (B, outputs).
        weight: Each clip's (B,), such that `(weight * losses).sum()` is the loss. It is 0 for a clip with no label.
        label_weight: Each output's (B, outputs), if the task weighs those.
    """

    label: Tensor
    weight: Tensor
    label_weight: Tensor | None = None

    def at(self, places: Tensor | slice) -> "Targets":
        """Returns the targets of the clips at these places."""
        label_weight = None if self.label_weight is None else self.label_weight[places]
        return Targets(self.label[places], self.weight[places], label_weight)


if TYPE_CHECKING:
    _Dictionary = dict
else:  # on a GPU, DDP builds any real dictionary anew, which would lose all but its tensors
    _Dictionary = UserDict


class Batch(_Dictionary[str, Tensor]):
    """The tensors of some clips, by name. It is used like a dictionary.

    Every batch has the clips' inputs, such as `map`, and `row` (B,), each clip's place among all the data's clips. A
    labelled batch also has `label`. A training batch has all the `Targets` of the run's task, and these, each (B,):

    - `share`: like `weight`, but without balancing.
    - `subject`: its person, as a number from 0 among the training subjects.
    - `domain`: 1 for a clip of the source domain, and else 0.
    - `draw`: the clip's place among the training clips, for random choices that must not depend on the rank.

    Args:
        tensors: The tensors, each with the clips on its first axis.
        targets_of: The function behind `targets`, which a fold's `train_dataloader` gives.

    Example:
        >>> import torch
        >>> from mer_lightning.data import Batch
        >>> batch = Batch({"map": torch.zeros(2, 3, 28, 28), "label": torch.tensor([0, 2])})
        >>> shifted = batch | {"map": batch["map"] - 0.5}
        >>> shifted.taken(torch.tensor([1, 1, 0]))["label"]
        tensor([2, 2, 0])
    """

    def __init__(
        self, tensors: Mapping[str, Tensor] | None = None, targets_of: Callable[[Task, bool], Targets] | None = None
    ) -> None:
        self.data = dict(tensors or {})
        self._targets_of = targets_of
        self._on_the_host: dict[str, tuple[Tensor, int, list[Any]]] = {}

    @classmethod
    def of(cls, tensors: Mapping[str, Tensor]) -> "Batch":
        """Returns a batch as it is, and makes one of a plain dictionary."""
        return tensors if isinstance(tensors, Batch) else cls(tensors)

    def __or__(self, other: Any) -> "Batch":  # type: ignore[override]
        batch = copy.copy(self)
        batch.data.update(other)
        return batch

    def __missing__(self, key: str) -> NoReturn:
        if key in ("units", "units_weight"):
            raise UserError(
                f"A batch has no '{key}'. To learn action units beside emotions, train with --task emotion+units, and "
                "return their logits from forward as `units`."
            )
        raise KeyError(key)

    def to(self, device: torch.device, **options: Any) -> "Batch":
        """Returns a copy of the batch on this device. The `options` are those of `Tensor.to`."""
        return self | {name: tensor.to(device, **options) for name, tensor in self.items()}

    def targets(self, task: Task, balance: bool = True) -> Targets:
        """Returns the clips' targets for any task, such as one that is learned beside the run's own.

        Args:
            task: The task whose labels are wanted.
            balance: Whether the weights follow the setting `data.balance`. Otherwise they are never balanced.

        Returns:
            The labels and weights, on the batch's device. A clip with no label for the task weighs nothing.

        Raises:
            UserError: If the batch is not from a fold's `train_dataloader`.
        """
        if self._targets_of is None:
            raise UserError(f"This batch has no targets for {task.name}: it is not from a fold's train_dataloader.")
        return self._targets_of(task, balance)

    def taken(self, places: Tensor) -> "Batch":
        """Returns a batch of some of these clips.

        Args:
            places: Their positions in this batch, (any number,). A position may repeat.
        """
        tensors = {name: tensor[places] for name, tensor in self.items()}
        return Batch(tensors, lambda task, balance: self.targets(task, balance).at(places))

    # What the host knows, so that a step need not wait for the device. It holds only for the very tensor that was
    # served: one that was made from it, or changed in place, is not known.

    def note(self, key: str, on_the_host: list[Any]) -> None:
        """Remembers a list that describes the tensor `key`, for `values_of` and `files_of`."""
        self._on_the_host[key] = self[key], _changes(self[key]), on_the_host

    def values_of(self, key: str) -> list[int]:
        """Returns the tensor `row` or `draw` as a list, without waiting for the device where that can be avoided."""
        return self._known(key) or self[key].tolist()

    def files_of(self, key: str) -> list[Path | None]:
        """Returns the cache's file, if any, that holds each clip of an input.

        Its name changes whenever its content would.
        """
        return self._known(key) or [None] * len(self[key])

    def _known(self, key: str) -> list[Any]:
        tensor, changes, on_the_host = self._on_the_host.get(key, (None, 0, []))
        return on_the_host if self[key] is tensor and _changes(self[key]) == changes else []


def _changes(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version
