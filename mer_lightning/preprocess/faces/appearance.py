"""The appearance network, which reads an expression from one aligned face, and when its reading counts as one."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from mer_lightning.labels import MEGC2019, grouped
from mer_lightning.preprocess.faces.align import resize

WEIGHTS = Path(__file__).with_name("appearance.safetensors")
SIZE = 44, 38  # of the faces that it reads, which are as coarse as FER2013's
EMOTIONS = "anger", "contempt", "disgust", "fear", "happiness", "neutral", "sadness", "surprise"  # those of FER+
NEUTRAL = len(MEGC2019)  # its place in the log odds, after negative, positive and surprise
_SURPRISE = MEGC2019.index("surprise")
_GROUPS = [[grouped(name, {*MEGC2019, "neutral"}) == group for name in EMOTIONS] for group in (*MEGC2019, "neutral")]
_FEATURES = 64  # of each half of the face
_HALF = 24  # rows; the upper half ends above the nostrils
_LEAST_CONTRAST = 4.0  # grey levels
_MOUTH, _EYES = np.s_[29:39, 11:27], np.s_[8:21, 4:34]
_LEAST_LIPS = 0.2  # their edges, as a share of those of the eyes; bare faces have 0.4 or more

# Log odds of negative, positive and surprise. An expression rises so far above the resting face, within these bounds.
_RISE = np.array([2.0, 3.0, 3.0])
_LOWEST = np.array([-1.0, -0.5, 0.0])
_HIGHEST = np.array([1.0, 1.0, 2.5])


class Appearance(nn.Module):
    """Two small networks, one for the eyes and brows and one for the mouth, and a layer that joins them.

    Each half also names the emotion by itself. Speech moves the mouth, but leaves the upper half as it is.
    """

    def __init__(self, emotions: Sequence[str] = EMOTIONS) -> None:
        super().__init__()
        self.upper = _half()
        self.lower = _half()
        self.whole_head = nn.Sequential(
            nn.Linear(2 * _FEATURES, _FEATURES), nn.ReLU(), nn.Linear(_FEATURES, len(emotions))
        )
        self.upper_head = nn.Linear(_FEATURES, len(emotions))
        self.lower_head = nn.Linear(_FEATURES, len(emotions))

    def forward(self, faces: Tensor) -> Tensor:
        """The logits (B, 3, emotions) of the whole face, its upper half and its lower half.

        The faces (B, 44, 38) are grey, from 0 to 255, and framed as aligned faces are.
        """
        upper = self.upper(_standardised(faces[:, None, :_HALF]))
        lower = self.lower(_standardised(faces[:, None, -_HALF:]))
        features = torch.cat([upper, lower], 1)
        return torch.stack([self.whole_head(features), self.upper_head(upper), self.lower_head(lower)], 1)


def _standardised(pictures: Tensor) -> Tensor:
    """Without their brightness and contrast, so that neither the light nor the shade of the skin sets the scale."""
    centred = pictures - pictures.mean((2, 3), keepdim=True)
    contrast = centred.square().mean((2, 3), keepdim=True).sqrt()
    return (centred / (contrast + _LEAST_CONTRAST)).contiguous(memory_format=torch.channels_last)


def _half() -> nn.Module:
    """From (B, 1, 24, 38) to (B, features)."""
    return nn.Sequential(
        _layer(1, 32, size=4, stride=2),
        _layer(32, 48),
        nn.MaxPool2d(2, ceil_mode=True),
        _layer(48, 64),
        _layer(64, 64),
        nn.MaxPool2d(2),
        _layer(64, 96),
        nn.Flatten(),
        nn.Dropout(0.2),
        nn.Linear(96 * 3 * 5, _FEATURES, bias=False),
        nn.BatchNorm1d(_FEATURES),
        nn.ReLU(),
    ).to(memory_format=torch.channels_last)


def _layer(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


@cache
def _shipped() -> Appearance:
    with torch.device("meta"):  # so that it draws no random numbers
        network = Appearance().eval()
    weights = {name: one.float() if one.is_floating_point() else one for name, one in load_file(WEIGHTS).items()}
    network.load_state_dict(weights, assign=True)
    for layer in [*network.upper.children(), *network.lower.children()]:
        if isinstance(layer, nn.Sequential):
            convolution, norm, _ = layer
            assert isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d)
            layer[0], layer[1] = fuse_conv_bn_eval(convolution, norm), nn.Identity()
    return network.to(memory_format=torch.channels_last)


@torch.no_grad()
def _read(faces: Tensor) -> Tensor:
    """The log odds (N, 3, 4) by the whole face, its upper half and its lower half."""
    chances = _shipped()(resize(faces.cpu(), SIZE)).softmax(2) @ torch.tensor(_GROUPS).float().T
    return chances.double().logit(1e-6)


def read_upper_half(face: np.ndarray) -> np.ndarray:
    """Returns the log odds (4,) by the eyes and brows of one aligned face."""
    return _read(torch.from_numpy(face).float()[None])[0, 1].numpy()


def is_mouth_hidden(face: np.ndarray) -> bool:
    """Whether an aligned face of `SIZE` lacks the edges of the lips, as under a mask."""
    edges = abs(np.diff(cv2.GaussianBlur(face.astype(np.float32), (0, 0), 0.6), axis=0))
    return bool(np.quantile(edges[_MOUTH], 0.9) < _LEAST_LIPS * np.quantile(edges[_EYES], 0.9))


def log_odds(faces: Tensor) -> np.ndarray:
    """The log odds (N, 4) of negative, positive, surprise and neutral, for aligned faces (N, H, W) from 0 to 255.

    A mouth that is open in speech looks surprised, so for surprise the eyes and brows alone count as much as the whole.
    """
    whole, upper, _ = _read(faces).unbind(1)
    whole[:, _SURPRISE] = (whole[:, _SURPRISE] + upper[:, _SURPRISE]) / 2
    return whole.numpy()


def thresholds(resting: np.ndarray) -> np.ndarray:
    """The log odds (3,) above which a face shows each expression, given those (3,) that it has at rest."""
    return (resting + _RISE).clip(_LOWEST, _HIGHEST)
