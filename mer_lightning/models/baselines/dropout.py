"""Dropout at a rate of one half, with few random numbers."""

import torch
from torch import Tensor, nn


class HalfDropout(nn.Dropout):
    """On a CPU torch draws a number for each value, one by one, which takes a quarter of a small network's step."""

    def __init__(self) -> None:
        super().__init__(0.5)

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and values.is_cpu and self.p == 0.5):
            return super().forward(values)
        words = torch.empty(values.numel() // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
        factors = (words.view(torch.uint8) & 2).to(values.dtype)  # 0 or 2, from one bit of each byte
        return values * factors.as_strided(values.shape, torch.empty_like(values).stride())
