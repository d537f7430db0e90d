"""The published maps are 28x28, so a network that was published at another size resizes them itself."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate


def resized(maps: Tensor, side: int) -> Tensor:
    """Maps (B, C, H, W) as (B, C, side, side), with the channels last in memory, where a CPU convolves fastest."""
    maps = maps.contiguous(memory_format=torch.channels_last)
    return interpolate(maps, (side, side), mode="bilinear", antialias=max(maps.shape[2:]) > side)
