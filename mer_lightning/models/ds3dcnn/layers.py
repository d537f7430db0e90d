"""DS-3DCNN's layers, in forms that give the plain ones' results in less time and memory."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, embedding_bag, max_pool3d
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

# A one-channel 3D convolution with 3x3x3 max-pooling, computed the quick way.
#
# The time taps become the channels of a 2D convolution, and outputs that the pooling would discard are not computed.

POOL = 3


class ConvPool(nn.Conv3d):
    """A convolution and pooling that equal `max_pool3d(nn.Conv3d(1, filters, (taps, 3, 3), (stride, 1, 1))(x), 3)`.

    It has the same parameters too.
    """

    def __init__(self, filters: int, taps: int, stride: int) -> None:
        super().__init__(1, filters, (taps, 3, 3), (stride, 1, 1))

    def pooled_size(self, frames: int, height: int, width: int) -> tuple[int, int, int]:
        steps = (frames - self.kernel_size[0]) // self.stride[0] + 1
        return max(steps, 0) // POOL, (height - 2) // POOL, (width - 2) // POOL

    def forward(self, input: Tensor) -> Tensor:
        """Convolves and pools clips (B, 1, T, H, W) into features (B, filters, t, h, w)."""
        # ONNX has both layers, and a counter of FLOPs is to see the convolution that the paper defines.
        if torch.compiler.is_exporting() or is_in_torch_dispatch_mode():
            return max_pool3d(super().forward(input), POOL)
        assert self.bias is not None
        steps, rows, columns = self.pooled_size(*input.shape[2:])
        taps = self.kernel_size[0]
        stride = self.stride[0]
        used = input[:, 0, : (steps * POOL - 1) * stride + taps, : rows * POOL + 2, : columns * POOL + 2]
        if input.is_cpu and not input.requires_grad and not torch.is_autocast_enabled("cpu"):
            pooled = _InPieces.apply(used, self.weight[:, 0], stride)
        else:
            windows = used.unfold(1, taps, stride).flatten(0, 1)
            pooled = max_pool3d(_convolve(windows, self.weight[:, 0], len(input)), POOL)
        return pooled + self.bias.view(-1, 1, 1, 1)


def _convolve(windows: Tensor, weight: Tensor, clips: int) -> Tensor:
    """Convolves windows in time (clips·T, H, W, taps) into (clips, filters, T, H − 2, W − 2), channels last."""
    return conv2d(windows.permute(0, 3, 1, 2), weight).unflatten(0, (clips, -1)).transpose(1, 2)


@lru_cache(maxsize=8)
def _patch_starts(height: int, width: int) -> Tensor:
    """Returns where the patch under each output of a piece's convolution starts in the piece's input."""
    return torch.arange(POOL * height * width, dtype=torch.int32).view(POOL, height, width)[:, :-2, :-2].flatten()


class _InPieces(torch.autograd.Function):
    """The convolution and pooling on a CPU, one pooled time step of one clip at a time, which fits its cache.

    Only the maxima get a gradient, so the weights' gradient is a weighted sum of the input patches under them.
    """

    @staticmethod
    def forward(ctx: Any, input: Tensor, weight: Tensor, stride: int) -> Tensor:
        filters, taps = weight.shape[:2]
        clips, frames, height, width = input.shape
        windows = input.new_empty(clips, (frames - taps) // stride + 1, height, width, taps)
        for step in range(windows.shape[1]):  # three times as fast as one copy of `unfold`
            windows[:, step] = input[:, step * stride : step * stride + taps].permute(0, 2, 3, 1)
        pieces = windows.view(-1, POOL, height, width, taps)
        size = len(pieces) // clips, (height - 2) // POOL, (width - 2) // POOL
        pooled = input.new_empty(clips, filters, *size)
        maxima = torch.empty(len(pieces), filters, size[1] * size[2], dtype=torch.int32)
        weight = weight.contiguous(memory_format=torch.channels_last)
        for i, piece in enumerate(pieces):
            values, places = max_pool3d(_convolve(piece, weight, 1), POOL, return_indices=True)
            pooled[i // size[0], :, i % size[0]] = values[0, :, 0]
            maxima[i] = places[0].flatten(1)
        ctx.save_for_backward(pieces, maxima)
        return pooled

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, None]:
        pieces, maxima = ctx.saved_tensors
        _, _, height, width, taps = pieces.shape
        filters, steps = gradient.shape[1:3]
        total = gradient.new_zeros(3, filters, 3 * taps)
        for i, piece in enumerate(pieces):
            starts = _patch_starts(height, width).index_select(0, maxima[i].flatten()).view(filters, -1)
            weights = gradient[i // steps, :, i % steps].reshape(filters, -1).contiguous()
            # One row of a patch is 3·taps neighbouring numbers, so the table's rows overlap.
            table = piece.as_strided((POOL * height * width - 2, 3 * taps), (taps, 1))
            for row in range(3):
                total[row] += embedding_bag(starts, table[row * width :], mode="sum", per_sample_weights=weights)
        return None, total.view(3, filters, 3, taps).permute(1, 3, 0, 2), None


# A linear layer so wide that its gradient is better never formed.
#
# The gradient of its weights is the product of two thin matrices: the outputs' gradient and the inputs. Plain SGD can
# add that product straight into the weights, which saves writing and reading a matrix of their size at every step.

Factors = list[tuple[Tensor, Tensor]]


def _rows_at_once(weight: Tensor) -> int:
    """Returns how many rows of the weights to multiply at once.

    Given few rows, a CPU's BLAS streams through them instead of packing a copy first, which halves its time.
    """
    return 8 if weight.is_cpu else len(weight)


class _KeepFactors(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, input: Tensor, weight: Tensor, bias: Tensor, factors: Factors) -> Tensor:
        ctx.save_for_backward(input, weight)
        ctx.factors = factors
        return nn.functional.linear(input, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, Tensor, None]:
        input, weight = ctx.saved_tensors
        ctx.factors.append((gradient, input))
        to_input = torch.zeros_like(input)
        rows = _rows_at_once(weight)
        for part, its_gradient in zip(weight.split(rows), gradient.split(rows, 1), strict=True):
            to_input.addmm_(its_gradient, part)
        return to_input, None, gradient.sum(0), None


class WideLinear(nn.Linear):
    """A linear layer that works like `nn.Linear` until a `FactoredSGD` takes over its weights."""

    factors: Factors | None = None

    def forward(self, input: Tensor) -> Tensor:
        if self.factors is None:
            return super().forward(input)
        return _KeepFactors.apply(input, self.weight.detach(), self.bias, self.factors)


class FactoredSGD(torch.optim.SGD):
    """SGD without momentum that updates `layers` from their gradients' factors.

    Their weights get no `.grad`, so it must not be combined with clipping, loss scaling or DDP.
    """

    def __init__(self, parameters: Iterable[Tensor], layers: list[WideLinear], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, lr, weight_decay=weight_decay)
        self._layers = layers
        for layer in layers:
            layer.factors = []

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = super().step(closure)
        lr = self.param_groups[0]["lr"]
        decay = self.param_groups[0]["weight_decay"]
        with torch.no_grad():
            for layer in self._layers:
                for i, (gradient, input) in enumerate(layer.factors or ()):
                    rows = _rows_at_once(layer.weight)
                    for part, its_gradient in zip(layer.weight.split(rows), gradient.T.split(rows), strict=True):
                        part.addmm_(its_gradient, input, beta=1 if i else 1 - lr * decay, alpha=-lr)
                layer.factors = []
        return loss

    def release(self) -> None:
        for layer in self._layers:
            layer.factors = None
