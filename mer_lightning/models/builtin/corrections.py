"""The corrections that a fine-tuned model remembers, where its last layer has not learnt them."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

_REACH = 0.35  # the farthest that a correction holds, between features of length 1
_ALIKE = 0.05  # nearer clips cannot be told apart


class Corrections(nn.Module):
    """Training clips that the network gets wrong. Each decides the clips that are measured nearly alike, and no other.

    Attributes:
        examples: Their features (N, F), of length 1.
        answers: Their classes (N, classes), as ones and zeros.
        reaches: How far each holds (N,), which is never as far as a training clip of another class.
    """

    examples: Tensor
    answers: Tensor
    reaches: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("examples", "answers", "reaches"):
            self.register_buffer(name, torch.empty(0))

    def _load_from_state_dict(self, weights: dict[str, Tensor], prefix: str, *others: Any) -> None:
        for name, buffer in list(self.named_buffers()):
            stored = weights.setdefault(prefix + name, torch.empty(0))  # the built-in weights have none
            setattr(self, name, buffer.new_empty(stored.shape))
        super()._load_from_state_dict(weights, prefix, *others)

    def remember(self, features: Tensor, answers: Tensor, is_wrong: Tensor) -> int:
        """Keeps the wrong ones of all training clips. Returns how many of them it cannot tell from another class."""
        features = normalize(features.float())
        is_other = answers[is_wrong] @ answers.T == 0
        reaches = torch.cdist(features[is_wrong], features).where(is_other, _REACH).amin(1).clamp(max=_REACH)
        is_apart = reaches > _ALIKE
        self.examples, self.answers = features[is_wrong][is_apart], answers[is_wrong][is_apart]
        self.reaches = reaches[is_apart]
        return int((~is_apart).sum())

    def forward(self, features: Tensor, outputs: dict[str, Tensor]) -> dict[str, Tensor]:
        """Moves the `probabilities` and `none` of clips (B, F) towards the answer of a correction that is near."""
        if not len(self.reaches):
            return outputs
        distances = (normalize(features.float())[:, None] - self.examples).norm(dim=2)
        nearness, nearest = (1 - distances / self.reaches).max(1)
        share = (2 * nearness).clamp(0, 1)
        probabilities = outputs["probabilities"] * (1 - share[:, None]) + self.answers[nearest] * share[:, None]
        return outputs | {"probabilities": probabilities, "none": outputs["none"] * (1 - share)}
