"""The shallow baselines of flow maps: a linear model, OFF-ApexNet, RCN-A, SSSNet and STSTNet."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from mer_lightning.data import TrainingSide
from mer_lightning.errors import require_setting
from mer_lightning.models.baselines.conv_pool import convolved_and_pooled
from mer_lightning.models.classifier import Classifier
from mer_lightning.models.layers import Dropout, resized
from mer_lightning.preprocess.motion.flow import centred, to_unit_range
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


class OFFApexNet(Classifier):
    """The network of Gan et al. (2019): a stream each for the horizontal and the vertical flow, at 28x28."""

    inputs = ("map",)

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.horizontal = _stream()
        self.vertical = _stream()
        self.dense = nn.Sequential(
            nn.Linear(2 * 16 * 7 * 7, 1024),
            nn.ReLU(),
            nn.Dropout(0.5),
            nn.Linear(1024, 1024),
            nn.ReLU(),
            nn.Dropout(0.5),
        )
        self.head = nn.Linear(1024, len(self.classes))
        self.to(memory_format=torch.channels_last)

    def forward(self, batch: Tensors) -> Tensor:
        # The paper's flow is signed, and no layer normalises, so the zero that a map has lost is put back.
        u, v = centred(resized(batch["map"][:, :2], 28)).split(1, 1)
        return self.head(self.dense(torch.cat([self.horizontal(u), self.vertical(v)], 1)))


def _stream() -> nn.Module:
    # ReLU and max pooling commute, and after the pooling there are fewer values.
    return nn.Sequential(
        nn.Conv2d(1, 6, 5, padding=2),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Conv2d(6, 16, 5, padding=2),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Flatten(),
    )


_GRID = 7


class RCNA(Classifier):
    inputs = ("map",)

    def __init__(self, width: int = 64, **settings: Any) -> None:
        """The recurrent convolutional network with attention of Xia et al. (2020), on flow and strain at 60x60.

        Args:
            width: The number of feature maps.
        """
        super().__init__(**settings)
        self.save_hyperparameters(logger=False)
        require_setting(width > 0, f"model.width is {width}, but must be positive.")
        self.stem = nn.Sequential(_convolution(3, width, 5), nn.MaxPool2d(2), Dropout(0.5))
        self.feed_forward = _convolution(width, width, 1)
        self.recurrent = _convolution(width, width, 3, padding=1)
        self.pool = nn.Sequential(nn.MaxPool2d(2), Dropout(0.5), nn.AvgPool2d(2))
        self.head = nn.Linear(width * _GRID * _GRID, len(self.classes))
        nn.init.normal_(self.head.weight, std=0.01)
        nn.init.zeros_(self.head.bias)
        self.to(memory_format=torch.channels_last)

    def forward(self, batch: Tensors) -> Tensor:
        shallow = self.stem(resized(batch["map"], 60))
        state = self.feed_forward(shallow)
        for _ in range(2):
            state = self.recurrent(shallow + state)
        return self.head((self.pool(state) * self._attention(shallow)).flatten(1))

    def _attention(self, shallow: Tensor) -> Tensor:
        """Returns the attention (B, 1, 7, 7): the mean of the classes' activation maps, each from 0 to 1.

        It borrows the head's weights.
        """
        weights = self.head.weight.unflatten(1, (-1, _GRID, _GRID))
        activations = (avg_pool2d(shallow, 4)[:, None] * weights).mean(2)
        return to_unit_range(activations).mean(1, keepdim=True)


def _convolution(channels: int, filters: int, kernel: int, padding: int = 0) -> nn.Module:
    convolution = nn.Conv2d(channels, filters, kernel, padding=padding)
    nn.init.kaiming_normal_(convolution.weight, mode="fan_out", nonlinearity="relu")
    return nn.Sequential(convolution, nn.BatchNorm2d(filters), nn.ReLU(inplace=True))


class SSSNet(Classifier):
    """The shallow single-stream network of Varanka et al. (2021), on flow and strain from 0 to 1, at 64x64."""

    inputs = ("map",)

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.features = nn.Sequential(
            *_stage(3, 32, kernel=5, pool=3),
            *_stage(32, 64, kernel=3, pool=2),
            nn.Flatten(),
            nn.Linear(64 * 9 * 9, 256),
            nn.ReLU(),
            nn.Dropout(0.5),
        )
        self.head = nn.Linear(256, len(self.classes))
        self.to(memory_format=torch.channels_last)

    def forward(self, batch: Tensors) -> Tensor:
        return self.head(self.features(resized(batch["map"], 64)))


def _stage(channels: int, filters: int, kernel: int, pool: int) -> list[nn.Module]:
    # ReLU and max pooling commute, and after the pooling there are fewer values.
    return [
        nn.Conv2d(channels, filters, kernel),
        nn.MaxPool2d(pool),
        nn.ReLU(),
        nn.BatchNorm2d(filters),
        nn.Dropout2d(0.5),
    ]


class STSTNet(Classifier):
    inputs = ("map",)

    def __init__(self, padding: int = 1, input_scale: float = 1.0, **settings: Any) -> None:
        """The shallow triple-stream network of Liong et al. (FG 2019), on 28x28 maps of flow and strain.

        Args:
            padding: The zeros around a map, in pixels. The authors' PyTorch code has 2.
            input_scale: Multiplies the maps, which run from 0 to 1. The authors' code has 255.
        """
        super().__init__(**settings)
        self.save_hyperparameters(logger=False)
        require_setting(1 <= padding <= 2, f"model.padding is {padding}, but must be 1 or 2.")
        require_setting(0 < input_scale < math.inf, f"model.input_scale is {input_scale}, but must be positive.")
        self.input_scale = input_scale
        # Streams of 3, 5 and 8 filters that treat each channel alike are one convolution of 16.
        self.streams = nn.Sequential(
            nn.Conv2d(3, 3 + 5 + 8, 3, padding=padding),
            nn.ReLU(inplace=True),
            nn.BatchNorm2d(16),
            nn.MaxPool2d(3, padding=1),
            Dropout(0.5),
            nn.AvgPool2d(2),
            nn.Flatten(),
        )
        height, width = ((side + 2 * padding) // 3 // 2 for side in self.recipe.map.size)
        self.emotions = nn.Linear(16 * height * width, len(self.classes))

    def forward(self, batch: Tensors) -> Tensor:
        convolution, relu, norm, pool, dropout, average, flatten = self.streams
        pooled = convolved_and_pooled(batch["map"] * self.input_scale, convolution, relu, norm, pool)
        return self.emotions(flatten(average(dropout(pooled))))
