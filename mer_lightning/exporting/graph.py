"""The part of a trained model that a graph holds, and the inputs that the graph takes."""

import builtins
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from mer_lightning.clip import Clip
from mer_lightning.inference.predict import Predictor
from mer_lightning.models import Model, Trained
from mer_lightning.preprocess.compute import as_served
from mer_lightning.preprocess.recipe import Tensors

_LEN = len


def _symbolic_len(sized: Any) -> Any:
    """Stands in for `len`, which would fix the batch's size, so that `x.view(len(x), -1)` fitted no other batch."""
    return sized.shape[0] if isinstance(sized, Tensor) and sized.ndim else _LEN(sized)


def _adaptive_pool(
    reduce: Callable[..., Tensor], axes: int, input: Tensor, output_size: int | Sequence[int | None], **_: Any
) -> Tensor:
    """Pools the last `axes` to the output's size, one axis at a time."""
    sizes = [output_size] * axes if isinstance(output_size, int) else output_size
    for axis, size in enumerate(sizes, -axes):
        length = input.shape[axis]
        if size not in (None, length):
            bounds = [(i * length // size, math.ceil((i + 1) * length / size)) for i in range(size)]
            input = torch.stack([reduce(input.narrow(axis, start, end - start), axis) for start, end in bounds], axis)
    return input


def _median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """Returns the median as torch does, which takes the lower of two middle values."""
    if dim is None:
        return _median(input.flatten(), 0).values
    values, places = (part.narrow(dim, (input.shape[dim] - 1) // 2, 1) for part in input.sort(dim))
    return torch.return_types.median((values, places) if keepdim else (values.squeeze(dim), places.squeeze(dim)))


_SUBSTITUTES: dict[Any, Callable[..., Any]] = {
    functional.adaptive_avg_pool3d: partial(_adaptive_pool, torch.mean, 3),
    functional.adaptive_max_pool1d: partial(_adaptive_pool, torch.amax, 1),
    functional.adaptive_max_pool2d: partial(_adaptive_pool, torch.amax, 2),
    functional.adaptive_max_pool3d: partial(_adaptive_pool, torch.amax, 3),
    torch.median: _median,
    Tensor.median: _median,
}


class _Substituting(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _SUBSTITUTES.get(func, func)(*args, **kwargs or {})


@contextmanager
def substituted() -> Iterator[None]:
    with mock.patch.object(builtins, "len", _symbolic_len), _Substituting():
        yield


class InputMaker(Predictor):
    """A predictor that takes the very steps of `mer predict`, and adds the graph's `inputs` to a result as arrays."""

    def _classify(self, clip: Clip, inputs: Tensors) -> dict[str, Any]:
        batch = as_served({key: tensor.to(self.device) for key, tensor in inputs.items()})
        arrays = {key: values.cpu().numpy() for key, values in graph_inputs(self.model, batch).items()}
        # Only the prediction `none` decides which frames are taken, so no other model need be run.
        result = super()._classify(clip, inputs) if self.model.adds_none else {}
        return result | {"inputs": arrays}


_OUTPUTS = "probabilities", "units", "sides", "prediction"


def preparing_step(model: Model) -> Callable[[Tensors], Tensors] | None:
    """Returns a model's method `graph_inputs`, if it begins with a step that no graph can hold.

    Its `predict_step` takes the result.
    """
    return getattr(model, "graph_inputs", None)


@torch.no_grad()
def graph_inputs(trained: Trained, batch: Tensors) -> Tensors:
    """Returns the batch, or what the models' preparing steps make of it. Several models' are numbered: `motion_0`."""
    made = [step(batch) for member in trained.members if (step := preparing_step(member))]
    if len(made) > 1:
        return {f"{key}_{number}": values for number, inputs in enumerate(made) for key, values in inputs.items()}
    return made[0] if made else batch


@torch.no_grad()
def outputs_of(trained: Trained, batch: Tensors) -> Tensors:
    """Returns those of a model's outputs for a batch that a graph gives."""
    outputs = trained.predict_step(batch)
    return {name: outputs[name] for name in _OUTPUTS if name in outputs}


class Graph(nn.Module):
    """A trained model as a module to export, which takes the `graph_inputs` with these `keys` in order.

    The model is of no other use afterwards.
    """

    def __init__(self, trained: Trained, keys: list[str]) -> None:
        super().__init__()
        self.trained = trained
        self.keys = keys
        for number, member in enumerate(trained.members):
            if preparing_step(member) and len(trained.members) > 1:
                member.predict_step = partial(_on_numbered_inputs, member.predict_step, number)  # type: ignore[method-assign]
            for name in ("knows_units", "none_is_apart"):
                if isinstance(flag := getattr(member, name, None), Tensor):  # a graph cannot branch on a tensor
                    delattr(member, name)
                    setattr(member, name, bool(flag))

    def forward(self, inputs: list[Tensor]) -> Tensors:
        with substituted():
            return outputs_of(self.trained, dict(zip(self.keys, inputs, strict=True)))


def _on_numbered_inputs(step: Callable[[Tensors], Tensors], number: int, batch: Tensors) -> Tensors:
    suffix = f"_{number}"
    return step({key.removesuffix(suffix): values for key, values in batch.items() if key.endswith(suffix)})
