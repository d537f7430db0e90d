"""The simplest model of a flow map."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from mer_lightning.data import TrainingSide
from mer_lightning.models.classifier import Classifier
from mer_lightning.preprocess.recipe import Tensors


class Linear(Classifier):
    """Softmax regression on a flow map, with each value standardised over the training clips."""

    inputs = ("map",)
    mean: Tensor
    std: Tensor

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        shape = self.recipe.shapes()["map"]
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("std", torch.ones(shape))
        self.emotions = nn.Linear(math.prod(shape), len(self.classes))
        nn.init.zeros_(self.emotions.weight)

    def fit_statistics(self, data: TrainingSide) -> None:
        maps = torch.cat([batch["map"] for batch in data.batches(data.fold.train)])
        self.mean.copy_(maps.mean(0))
        self.std.copy_(maps.std(0, correction=0).clamp(min=1e-3))

    def forward(self, batch: Tensors) -> Tensor:
        return self.emotions(((batch["map"] - self.mean) / self.std).flatten(1))
