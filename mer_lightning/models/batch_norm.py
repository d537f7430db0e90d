"""Batch normalisation of a batch of one clip, which an epoch's last batch can be."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from torch import Tensor, nn

_LAYERS = nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d


@contextmanager
def allowing_one_clip(model: nn.Module) -> Iterator[None]:
    """A layer that gets one value a channel has no variance to divide by, so it uses its running statistics."""
    with ExitStack() as stack:

        def use_running_statistics(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            if layer.training and inputs[0].numel() == inputs[0].shape[1]:
                layer.eval()
                stack.callback(layer.train)

        for layer in model.modules():
            if isinstance(layer, _LAYERS):
                stack.enter_context(layer.register_forward_pre_hook(use_running_statistics))
        yield
