"""Balancing and DDP's weighting for a subclass whose own `terms` takes a plain mean over the clips."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from mer_lightning.data.batch import Batch
from mer_lightning.models.layers import undisturbed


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
