"""Batch normalisation and then max pooling, with few passes over the large tensor before the pooling.

A rising line commutes with a maximum, so only the pooled values are normalised. The large tensor gives just its mean
and variance, whose gradient is one multiplication and addition.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm, max_pool2d


class _NormPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, weight: Tensor, bias: Tensor, norm: Any, pool: Any) -> Tensor:
        count = values.numel() // len(weight)
        rows = _rows(values)
        mean, square = torch.stack([rows.sum(0), rows.square().sum(0)]).view(2, -1, len(weight)).sum(1) / count
        variance = square.addcmul(mean, mean, value=-1).clamp_(min=0)
        norm.running_mean.lerp_(mean, norm.momentum)
        norm.running_var.lerp_(variance * (count / (count - 1)), norm.momentum)
        norm.num_batches_tracked += 1
        pooled, places = max_pool2d(values, pool.kernel_size, padding=pool.padding, return_indices=True)
        ctx.save_for_backward(values, pooled, places, weight, mean, (variance + norm.eps).rsqrt_())
        return batch_norm(pooled, mean, variance, weight, bias, eps=norm.eps)

    @staticmethod
    def backward(ctx: Any, above: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        values, pooled, places, weight, mean, inverse_std = ctx.saved_tensors
        clips, channels, height, width = values.shape
        above, pooled, places = (part.permute(0, 2, 3, 1).flatten(1, 2) for part in (above, pooled, places))
        of_bias = above.flatten(1).sum(0).view(-1, channels).sum(0)
        of_weight = ((above * pooled).flatten(1).sum(0).view(-1, channels).sum(0) - of_bias * mean) * inverse_std
        scale = weight * inverse_std
        share = scale / -(clips * height * width)
        slope = share * inverse_std * of_weight
        offset = share * of_bias - slope * mean
        gradient = torch.addcmul(offset.expand(width, -1).flatten(), _rows(values), slope.expand(width, -1).flatten())
        gradient.view(clips, -1, channels).scatter_add_(1, places, above * scale)
        return gradient.view(clips, height, width, channels).permute(0, 3, 1, 2), of_weight, of_bias, None, None


def _rows(values: Tensor) -> Tensor:
    """(B, C, H, W) in channels-last -> (B·H, W·C), which is wide enough for the processor's vectors."""
    return values.permute(0, 2, 3, 1).reshape(-1, values.shape[3] * values.shape[1])


def normalised_and_pooled(values: Tensor, norm: Any, pool: Any) -> Tensor:
    """`pool(norm(values))`, for a BatchNorm2d and a MaxPool2d whose stride is its size."""
    is_plain = type(norm) is nn.BatchNorm2d and norm.training and values.is_cpu and values.dtype == torch.float32
    if is_plain and min(norm.weight.tolist()) > 0:
        return _NormPool.apply(values, norm.weight, norm.bias, norm, pool)
    return pool(norm(values))
