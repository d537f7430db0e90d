"""Dense optical flow by polynomial expansion (Farneback 2003), with OpenCV's conventions for borders and scales."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from mer_lightning.errors import require_setting
from mer_lightning.preprocess.motion.filters import gaussian, lands_inside, sample, separable

_SMALLEST_LEVEL = 32
_BORDER_TRUST = (0.14, 0.14, 0.4472, 0.4472, 0.4472)


@dataclass
class Farneback:
    """The settings of cv2.calcOpticalFlowFarneback.

    Args:
        window: The side of the averaging window in pixels, also for Lucas-Kanade; odd.
        pyramid_scale: Farneback's size of each level relative to the one below.
        levels: Farneback's pyramid levels above the image itself.
        iterations: Farneback's refinements on each level.
        polynomial_size: The radius of Farneback's polynomial fit in pixels.
        sigma: The Gaussian weighting of that fit, in pixels.
    """

    window: int = 15
    pyramid_scale: float = 0.5
    levels: int = 3
    iterations: int = 3
    polynomial_size: int = 5
    sigma: float = 1.2

    def __post_init__(self) -> None:
        require_setting(
            self.window % 2 and self.window > 1, f"preprocess.flow.window is {self.window}, but must be odd, from 3."
        )
        require_setting(0 < self.pyramid_scale < 1, "preprocess.flow.pyramid_scale must be between 0 and 1.")
        positive = min(self.iterations, self.polynomial_size, self.sigma, self.levels + 1) > 0
        require_setting(positive, "preprocess.flow: iterations, polynomial_size and sigma must be positive.")


def farneback(first: Tensor, second: Tensor, settings: Farneback) -> Tensor:
    """Flow (N, 2, H, W) in pixels, rightwards and downwards, between images (N, 1, H, W) from 0 to 255."""
    height, width = first.shape[-2:]
    scales = [settings.pyramid_scale**level for level in range(settings.levels + 1)]
    scales = [scale for scale in scales if scale == 1 or scale * min(height, width) >= _SMALLEST_LEVEL]
    images = torch.cat([first, second])
    flow = first.new_zeros(len(first), 2, 1, 1)
    box = [1 / settings.window] * settings.window
    for scale in reversed(scales):
        size = round(height * scale), round(width * scale)
        sigma = (1 / scale - 1) / 2
        blur = gaussian(max(round(sigma * 5) // 2, 1), sigma).tolist() if sigma else [0.25, 0.5, 0.25]
        level = interpolate(separable(images, blur, blur, "reflect"), size, mode="bilinear")
        before, after = _expand(level, settings.polynomial_size, settings.sigma).chunk(2)
        flow = interpolate(flow, size, mode="bilinear") / settings.pyramid_scale
        for _ in range(settings.iterations):
            xx, xy, yy, hx, hy = separable(_equations(before, after, flow), box, box).unbind(1)
            flow = torch.stack([yy * hx - xy * hy, xx * hy - xy * hx], 1) / (xx * yy - xy * xy + 1e-3)[:, None]
    return flow


def _expand(images: Tensor, radius: int, sigma: float) -> Tensor:
    """The coefficients of x, y, x², y² and xy in a weighted quadratic fit around each pixel: (N, 5, H, W)."""
    x = np.arange(-radius, radius + 1)
    weights = gaussian(radius, sigma)
    second = weights @ x**2
    fourth = weights @ x**4
    # With Gaussian weights, 1, x and x² − E[x²] are orthogonal, so each coefficient is one separable filter.
    flat = weights.tolist()
    slope = (weights * x / second).tolist()
    curve = (weights * (x**2 - second) / (fourth - second**2)).tolist()
    pairs = (flat, slope), (slope, flat), (flat, curve), (curve, flat), (slope, slope)
    return torch.cat([separable(images, down, across) for down, across in pairs], 1)


@lru_cache(maxsize=64)
def _trust(size: int, device: torch.device) -> Tensor:
    ramp = np.concatenate([_BORDER_TRUST, np.ones(size)])[:size]
    return torch.tensor(ramp * ramp[::-1], dtype=torch.float32, device=device)


def _equations(before: Tensor, after: Tensor, flow: Tensor) -> Tensor:
    """Each pixel's terms of the normal equations for its displacement: (N, 5, H, W)."""
    height, width = flow.shape[-2:]
    inside = lands_inside(flow)
    moved = sample(after, flow)
    trust = _trust(height, flow.device)[:, None] * _trust(width, flow.device)
    xx, yy, xy = (torch.where(inside, (before[:, 2:] + moved[:, 2:]) / 2, before[:, 2:]) * trust).unbind(1)
    bx, by = ((before[:, :2] - moved[:, :2] * inside) * (trust / 2)).unbind(1)
    xy = xy / 2
    bx = bx + xx * flow[:, 0] + xy * flow[:, 1]
    by = by + xy * flow[:, 0] + yy * flow[:, 1]
    return torch.stack([xx * xx + xy * xy, (xx + yy) * xy, yy * yy + xy * xy, xx * bx + xy * by, xy * bx + yy * by], 1)
