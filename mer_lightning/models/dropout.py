"""Dropout with few random numbers."""

import math

import torch
from torch import Tensor, nn


class Dropout(nn.Dropout):
    """At a rate of one half on a CPU, takes eight choices from each random number, which is many times faster."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p == 0.5 and input.is_cpu):
            return super().forward(input)
        random_bytes = torch.empty(math.ceil(input.numel() / 8), dtype=torch.int64).random_().view(torch.uint8)
        factors = (random_bytes & 2).to(input.dtype)
        return input * factors.as_strided(input.shape, torch.empty_like(input).stride())  # in the input's own layout
