"""Made-up batches, on which an exported model is traced and checked."""

import math

import torch
from torch import Tensor

from mer_lightning.preprocess.recipe import Recipe, Tensors

_SMALLEST_SCALE = 0.01  # of values that have no range, such as flow in pixels


def probe(recipe: Recipe, clips: int) -> Tensors:
    """The same for the same number of `clips`."""
    generator = torch.Generator().manual_seed(clips)
    batch = {}
    for part in recipe.parts:
        for key, shape in part.shapes(recipe).items():
            if key == "positions":
                batch[key] = torch.arange(math.prod(shape)).repeat(clips, 1)
            else:
                batch[key] = _scaled(_smooth_noise((clips, *shape), generator), part.value_range)
    return batch


def _smooth_noise(shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
    """Pooling would make all clips of white noise alike. This has a standard deviation of 1."""
    values = torch.randn(shape, generator=generator)
    for axis in range(1, len(shape))[-2:]:
        values = values.cumsum(axis) / math.sqrt((shape[axis] + 1) / 2)
    return values


def _scaled(values: Tensor, value_range: tuple[float, float] | None) -> Tensor:
    """Without a range, each clip is smaller than the last, so that some are of the size that the model knows."""
    if value_range:
        low, high = value_range
        return low + (high - low) * values.sigmoid()
    scales = torch.logspace(0, math.log10(_SMALLEST_SCALE), len(values))
    return values * scales.view(-1, *[1] * (values.ndim - 1))
