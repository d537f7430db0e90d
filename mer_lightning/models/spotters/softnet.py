"""SOFTNet, the field's usual trained baseline for spotting."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from mer_lightning.models.spotters.spotter import Spotter
from mer_lightning.preprocess.recipe import Tensors

_BROWS, _MOUTH = slice(2, 7), slice(13, 18)  # rows of a flow map


class SOFTNet(Spotter):
    """The shallow optical flow three-stream network of Liong, See and Wong (ICIP 2021), which scores each map alone."""

    inputs = ("flow_maps",)

    def __init__(self, **settings: object) -> None:
        super().__init__(**settings)  # type: ignore[arg-type]
        self.streams = nn.ModuleList(
            nn.Sequential(nn.Conv2d(1, filters, 5, padding=2), nn.MaxPool2d(3), nn.ReLU()) for filters in (3, 5, 8)
        )
        self.head = nn.Sequential(
            nn.MaxPool2d(2), nn.Flatten(), nn.Linear(16 * 3 * 3, 400), nn.ReLU(), nn.Linear(400, 1)
        )

    def forward(self, batch: Tensors) -> Tensor:
        maps = batch["flow_maps"].flatten(0, 1)
        tiled = interpolate(torch.cat([maps[:, :, _BROWS], maps[:, :, _MOUTH]], 2), (18, 18), mode="bilinear")
        features = torch.cat([stream(plane) for stream, plane in zip(self.streams, tiled.split(1, 1), strict=True)], 1)
        return self.head(features).view(batch["flow_maps"].shape[:2])
