"""Small models against which the large ones must earn their cost."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from mer_lightning.data import TrainingSide
from mer_lightning.models.classifier import Classifier
from mer_lightning.preprocess.recipe import Tensors


class STSTNet(Classifier):
    """The shallow triple-stream network of Liong et al. (FG 2019), on 28x28 maps of flow and strain."""

    inputs = ("map",)

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        # Streams of 3, 5 and 8 filters that treat each channel alike are one convolution of 16.
        self.streams = nn.Sequential(
            nn.Conv2d(3, 3 + 5 + 8, 3, padding=1),
            nn.ReLU(),
            nn.BatchNorm2d(16),
            nn.MaxPool2d(3, padding=1),
            nn.Dropout(0.5),
            nn.AvgPool2d(2),
            nn.Flatten(),
        )
        height, width = ((side + 2) // 3 // 2 for side in self.recipe.map.size)
        self.emotions = nn.Linear(16 * height * width, len(self.classes))

    def forward(self, batch: Tensors) -> Tensor:
        return self.emotions(self.streams(batch["map"].contiguous(memory_format=torch.channels_last)))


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
