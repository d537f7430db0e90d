"""Levelling and cropping faces. Only one frame's detection counts, since a detector's jitter would be motion."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from mer_lightning.errors import require_setting
from mer_lightning.preprocess.motion.filters import correlation, gaussian

Registration = Literal["face", "homography", "similarity"]

EYE_DISTANCE, EYE_LINE = 0.42, 0.3  # as shares of a crop's height; close to the crops that SMIC ships


@dataclass
class Align:
    """Face alignment.

    Args:
        size: Height and width of the aligned frames in pixels.
        crop: Crop to the face; otherwise the whole picture is only turned to level the eyes.
        yunet: YuNet's ONNX file, to detect faces with it instead of Haar cascades.
        register: How head motion is removed. `face` fits a shift, turn and zoom to the whole face; `similarity` and
            `homography` are fitted to points around the eyes and nose. Null gives all frames the first one's transform.
        exposure: Give all frames the first one's brightness and contrast, and make those the same in every clip.
    """

    size: tuple[int, int] = (144, 120)
    crop: bool = True
    yunet: str | None = None
    register: Registration | None = "face"
    exposure: bool = True

    def __post_init__(self) -> None:
        require_setting(
            16 <= min(self.size) <= max(self.size) <= 512, "preprocess.align.size must be from 16 to 512 pixels."
        )

    def weights(self) -> bytes:
        if self.yunet is None:
            return b""
        require_setting(Path(self.yunet).is_file(), f"preprocess.align.yunet names {self.yunet}, which is not a file.")
        return Path(self.yunet).read_bytes()


def usual_eyes(height: int, width: int) -> np.ndarray:
    """Returns the x and y of both eyes (2, 2) in a face crop of this size."""
    half = EYE_DISTANCE * height / 2
    return np.array([[(width - 1) / 2 + side * half, EYE_LINE * height] for side in (-1, 1)])


def stretch(source: Sequence[float], target: Sequence[float]) -> np.ndarray:
    """The (3, 3) transform that resizes a picture of one (height, width) to another."""
    y, x = np.divide(target, source)
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def similarity(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The (3, 3) turn, scaling and shift that takes two points (2, 2) onto two others."""
    left, right = source @ [1, 1j]
    to_left, to_right = target @ [1, 1j]
    turn = (to_right - to_left) / (right - left)
    shift = to_left - turn * left
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag], [0, 0, 1]])


def levelling(eyes: np.ndarray, shape: Sequence[int], align: Align) -> np.ndarray:
    """The (3, 3) transform from a frame of `shape` with these eyes to the aligned frame."""
    if align.crop:
        return similarity(eyes, usual_eyes(*align.size))
    level = eyes.mean(0) + np.array([[-0.5, 0], [0.5, 0]]) * np.linalg.norm(eyes[1] - eyes[0])
    return stretch(shape, align.size) @ similarity(eyes, level)


def warp(frame: np.ndarray, matrix: np.ndarray, size: Sequence[int], fineness: int) -> Tensor:
    """Warps a frame (H, W) or (H, W, 3) of uint8 through a (3, 3) transform, to a picture of `size` from 0 to 255.

    Each pixel is the mean of `fineness` by `fineness` samples, since a large face would alias, which looks like motion.
    """
    height, width = size
    corners = cv2.perspectiveTransform(
        np.array([[[-1.0, -1], [width, -1], [-1, height], [width, height]]]), np.linalg.inv(matrix)
    )[0]
    limit = np.array(frame.shape[1::-1])
    left, top = np.clip(corners.min(0) - 2, 0, limit - 2).astype(int)
    right, bottom = np.clip(corners.max(0) + 3, [left + 2, top + 2], limit).astype(int)
    region = frame[top:bottom, left:right].astype(np.float32)
    fine = height * fineness, width * fineness
    moved = stretch(size, fine) @ matrix @ [[1, 0, left], [0, 1, top], [0, 0, 1]]
    samples = cv2.warpPerspective(region, moved, fine[::-1], borderMode=cv2.BORDER_REPLICATE)
    return torch.from_numpy(cv2.resize(samples, (width, height), interpolation=cv2.INTER_AREA))


def fineness_for(matrix: np.ndarray) -> int:
    """How many of a frame's pixels, from 1 to 8, this (3, 3) transform puts side by side into one."""
    return min(8, math.ceil(1 / np.linalg.svd(matrix[:2, :2] / matrix[2, 2], compute_uv=False).min() - 0.5)) or 1


def resize(frames: Tensor, size: Sequence[int]) -> Tensor:
    """Resizes the last two axes of a tensor, with anti-aliasing."""
    flat = frames.reshape(1, -1, *frames.shape[-2:]).float()
    return interpolate(flat, tuple(size), mode="bilinear", antialias=True).view(*frames.shape[:-2], *size)


# Taking changes of exposure out of aligned faces. Flow and magnification would both read them as motion.

_DARK, _BRIGHT = 28.0, 228.0  # this leaves room for magnification
_CELLS = 18, 15  # so coarse that an expression hardly changes them
_DIM = 50  # grey levels from a face's darkest pixels to its brightest


def _range(faces: Tensor) -> Tensor:
    """Returns the darkest and the brightest level (2, ...) of faces (..., H, W), ignoring stray pixels."""
    levels = np.quantile(faces.flatten(-2).numpy(), [0.002, 0.998], axis=-1)  # torch's sorts every pixel
    return torch.from_numpy(levels).float()


def is_dim(face: Tensor) -> bool:
    """Whether the face (H, W) has so little contrast that evening its exposure raises its noise fourfold."""
    return bool(_range(face).diff() < _DIM)


def denoised(faces: Tensor) -> Tensor:
    """Averages each of the registered faces (T, H, W) with its neighbours in time."""
    weights = correlation(len(faces), tuple(gaussian(4, 1.5).tolist()), "reflect", faces.device)
    return (weights @ faces.flatten(1)).view(faces.shape)


def even_exposure(faces: Tensor) -> Tensor:
    """Gives faces (..., T, H, W) from 0 to 255 the first one's brightness and contrast, and makes those standard."""
    low, high = _range(faces[..., :1, :, :])[..., None]
    cells = resize(faces, _CELLS).flatten(-2)
    wanted = _DARK + (cells[..., :1, :] - low) * ((_BRIGHT - _DARK) / (high - low).clamp(min=8))
    weights = torch.ones_like(cells)
    for _ in range(3):  # the cells that do change, such as a mouth that opens, lose their say
        weights = weights / weights.sum(-1, keepdim=True)
        mean, wanted_mean = ((weights * one).sum(-1, keepdim=True) for one in (cells, wanted))
        seen = cells - mean
        target = wanted - wanted_mean
        variance, wanted_variance = ((weights * one**2).sum(-1, keepdim=True) for one in (seen, target))
        gain = ((wanted_variance + 1e-6) / (variance + 1e-6)).sqrt()
        weights = 1 / ((gain * seen - target) ** 2 + 1)
    return (faces - mean[..., None]).mul_(gain[..., None]).add_(wanted_mean[..., None]).clamp_(0, 255)
