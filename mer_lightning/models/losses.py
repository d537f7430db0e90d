"""The loss that `model.loss` names, and its reduction to one number for a batch."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from mer_lightning.data.batch import Batch, Targets
from mer_lightning.errors import BadSetting, require_setting
from mer_lightning.evaluation.tasks import Task
from mer_lightning.import_paths import locate, with_tuples
from mer_lightning.models.layers import undisturbed

Loss = Callable[[Tensor, Tensor], Tensor]  # from logits and labels to a loss for each clip, or for each of its outputs

LOSSES = "cross_entropy", "focal"


def loss_named(setting: str | Mapping[str, Any] | None, task: Task, smoothing: float) -> Loss:
    """Builds the loss that a setting names: the task's own, its focal form, or the user's function or module."""
    named: Mapping[str, Any] = setting if isinstance(setting, Mapping) else {"class_path": setting or LOSSES[0]}
    name, arguments = named["class_path"], dict(named.get("init_args") or {})
    if name not in LOSSES:
        require_setting(not smoothing, f"model.label_smoothing has no effect on {name}. Smooth the labels in it.")
        return _with_arguments(_users(name), name, arguments)
    takes_smoothing = "smoothing" in inspect.signature(task.losses).parameters
    require_setting(takes_smoothing or not setting, f"The loss {name} is for classes, and {task.name} has none.")
    require_setting(takes_smoothing or not smoothing, f"model.label_smoothing has no effect on {task.name}.")
    of_task = partial(task.losses, smoothing=smoothing) if smoothing else task.losses  # type: ignore[call-arg]
    if name == "focal":
        return _with_arguments(partial(focal, task.losses, of_task), name, arguments)
    require_setting(not arguments, f"The loss {name} takes no {', '.join(arguments)}.")
    return of_task


def focal(cross_entropy: Loss, smoothed: Loss, logits: Tensor, labels: Tensor, gamma: float = 2.0) -> Tensor:
    """Returns the focal loss (Lin et al. 2017): the cross-entropy times (1 − p)^gamma, for the true class's p."""
    wrong = -(-cross_entropy(logits, labels)).expm1()
    return wrong.clamp(min=1e-12) ** gamma * smoothed(logits, labels)


def _users(name: str) -> Any:
    """Finds the user's loss by its import path.

    A class must be a module, since a checkpoint names it and loading builds it.
    """
    found = locate(name) if "." in name else None
    if inspect.isfunction(found) or (isinstance(found, type) and issubclass(found, nn.Module)):
        return found
    raise BadSetting(
        f"model.loss is {name}, but must be {' or '.join(LOSSES)}, or the import path of a function or nn.Module that "
        "takes (logits, labels)."
    )


def _with_arguments(definition: Any, name: str, arguments: dict[str, Any]) -> Loss:
    """Binds a loss to its arguments. Torch's and kornia's losses are told not to take the mean."""
    signature = inspect.signature(definition)
    if "reduction" in signature.parameters:
        arguments.setdefault("reduction", "none")
    arguments = with_tuples(arguments, definition)
    try:
        if isinstance(definition, type):
            return definition(**arguments)
        signature.bind("logits", "labels", **arguments)
    except TypeError as error:
        raise BadSetting(f"model.loss {name} has the wrong arguments: {error}.") from error
    return partial(definition, **arguments)


def of_each_clip(losses: Tensor, logits: Tensor, label_weight: Tensor | None) -> Tensor:
    """Returns one loss for each clip (B,). Losses for each output (B, outputs) are weighted and averaged."""
    if losses.shape == logits.shape:
        return (losses if label_weight is None else losses * label_weight).mean(1)
    require_setting(
        losses.shape == logits.shape[:1],
        f"The loss has the shape {tuple(losses.shape)} for {len(logits)} clips. Return one for each clip, with no mean "
        "or sum: the run weighs the clips.",
    )
    require_setting(
        label_weight is None,
        "data.balance weighs each unit, so the loss must be one for each clip and unit, with no mean over the units. "
        "Or set --data.balance false.",
    )
    return losses


def weighted(task: Task, logits: Tensor, targets: Targets) -> Tensor:
    """Returns a batch's weighted loss for a task, in which clips without a label count for nothing."""
    losses = of_each_clip(task.losses(logits.float(), targets.label), logits, targets.label_weight)
    return (targets.weight * losses).sum()


@torch.no_grad()
def ignores(key: str, loss_of: Callable[[Batch], Tensor], model: nn.Module, batch: Batch) -> bool:
    """Whether the loss stays the same when the batch's weights under this `key` change."""
    weights = batch[key]
    uneven = torch.linspace(0.1, 3, weights.numel(), device=weights.device).view(weights.shape)
    losses = []
    for tried in (weights, weights * uneven):
        with undisturbed(model), torch.random.fork_rng([weights.device] if weights.is_cuda else []):
            copies = {name: tensor.clone() for name, tensor in batch.items()}  # a model may work in place
            losses.append(loss_of(batch | copies | {key: tried}).float())
    return bool(torch.isclose(losses[0], losses[1], rtol=1e-5))


def resampled(batch: Batch, may_have_copies: bool = False) -> Batch:
    """Draws a batch's clips again by their weights, so that a plain mean over them is the weighted one on average.

    The draws are evenly spaced, so that clips of equal weight are each kept once. A rank's filling copy gets no draw.
    """
    weights = batch["weight"]
    count = max(1, int(batch["share"].count_nonzero())) if may_have_copies else len(weights)
    points = (torch.arange(count, device=weights.device) + torch.rand((), device=weights.device)) / count
    places = torch.searchsorted(weights.cumsum(0), points * weights.sum()).clamp(max=count - 1)
    even = weights.new_full((count,), 1 / count)
    return batch.taken(places) | {"weight": even, "share": even}
