"""A linear layer so wide that its gradient is better never formed.

The gradient of its weights is the product of two thin matrices: the outputs' gradient and the inputs. Plain SGD can
add that product straight into the weights, which saves writing and reading a matrix of their size at every step.
"""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn


class WideLinear(nn.Linear):
    """`nn.Linear`, unless a `FactoredSGD` has taken over its weights."""

    factors: list[tuple[Tensor, Tensor]] | None = None

    def forward(self, input: Tensor) -> Tensor:
        if self.factors is None or not torch.is_grad_enabled():
            return super().forward(input)
        factors = self.factors
        output = nn.functional.linear(input, self.weight.detach(), self.bias)
        output.register_hook(lambda gradient: factors.append((gradient, input.detach())))
        return output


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
        lr, decay = self.param_groups[0]["lr"], self.param_groups[0]["weight_decay"]
        with torch.no_grad():
            for layer in self._layers:
                for i, (gradient, input) in enumerate(layer.factors or ()):
                    layer.weight.addmm_(gradient.T, input, beta=1 if i else 1 - lr * decay, alpha=-lr)
                layer.factors = []
        return loss

    def release(self) -> None:
        for layer in self._layers:
            layer.factors = None
