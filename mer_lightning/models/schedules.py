"""Learning rates over the steps of a training."""

import math
from typing import Literal

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

Schedule = Literal["constant", "cosine", "one_cycle"]


def decaying(optimizer: Optimizer, steps: int, warm_up: bool) -> LambdaLR:
    """Half a cosine down to zero; with `warm_up`, after a straight rise over a fifth of the steps."""
    rising = steps // 5 if warm_up else 0

    def factor(step: int) -> float:
        if step < rising:
            return (step + 1) / rising
        return (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2

    return LambdaLR(optimizer, factor)
