"""Dense optical flow by the method that the recipe names, and small operations on its fields."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from mer_lightning.errors import require_setting
from mer_lightning.preprocess.motion.filters import gaussian, lands_inside, sample, separable, slopes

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


# Dense pyramidal Lucas-Kanade flow (the swarm paper's Eq. 14).

_BINOMIAL = (1 / 16, 4 / 16, 6 / 16, 4 / 16, 1 / 16)
_DAMPING = 0.5  # in (grey levels per pixel)²: where there is less texture, the coarser level's estimate stands


def halve(images: Tensor) -> Tensor:
    size = [(side + 1) // 2 for side in images.shape[-2:]]
    return interpolate(separable(images, _BINOMIAL, _BINOMIAL), size, mode="bilinear")


def lucas_kanade(first: Tensor, second: Tensor, levels: int = 3, sigma: float = 3.0, iterations: int = 2) -> Tensor:
    """Flow (N, 2, H, W) in pixels, rightwards and downwards, between images (N, 1, H, W) from 0 to 255.

    `sigma` is the Gaussian window's, in pixels of each level.
    """
    pyramid = [torch.cat([first, second])]
    for _ in range(levels - 1):
        pyramid.append(halve(pyramid[-1]))
    window = gaussian(round(2.5 * sigma), sigma).tolist()
    flow = first.new_zeros(len(first), 2, 1, 1)
    for level in reversed(pyramid):
        before, after = separable(level, (0.25, 0.5, 0.25), (0.25, 0.5, 0.25)).chunk(2)
        flow = 2 * interpolate(flow, before.shape[-2:], mode="bilinear")
        gradient = slopes(before).contiguous()
        dx, dy = gradient.unbind(1)
        xx, xy, yy = separable(torch.stack([dx * dx, dx * dy, dy * dy], 1), window, window).unbind(1)
        xx = xx + _DAMPING
        yy = yy + _DAMPING
        determinant = (xx * yy - xy * xy)[:, None]
        for _ in range(iterations):
            # Neighbours were warped by their own flow, so the window solves for the whole flow, not an increment.
            change = (dx * flow[:, 0] + dy * flow[:, 1])[:, None] + (before - sample(after, flow)) * lands_inside(flow)
            bx, by = (separable(gradient * change, window, window) + _DAMPING * flow).unbind(1)
            solved = torch.stack([yy * bx - xy * by, xx * by - xy * bx], 1) / determinant
            flow = flow + (solved - flow).clamp(-1, 1)  # the linearisation holds for about a pixel
    return flow


_MEDIAN_SAMPLES = 28  # down a field; flow is smooth, and sorting every pixel is slow


@dataclass
class Flow(Farneback):
    """Optical flow.

    Args:
        method: `farneback` and `lucas_kanade` run on the device. `dis` and `tvl1` are OpenCV's, and run on the CPU.
        step: The distance d between the frames at which the flow stream has a field.
        from_first: Measure each field of the flow stream from the window's start, not from the frame before.
            Small motion then adds up, while the noise does not.
        centre: Subtract the median of each field of the flow stream.
        average: The share of the window's frames whose mean is its start, and for a map also its end. That lowers
            the noise. At 0 they are single frames.
    """

    method: Literal["farneback", "lucas_kanade", "dis", "tvl1"] = "farneback"
    step: int = 2
    from_first: bool = False
    centre: bool = False
    average: float = 0.33

    def __post_init__(self) -> None:
        super().__post_init__()
        require_setting(self.step > 0, f"preprocess.flow.step is {self.step}, but must be positive.")
        require_setting(
            0 <= self.average <= 0.5, f"preprocess.flow.average is {self.average}, but must be from 0 to 0.5."
        )

    def averaged(self, frames: int) -> int:
        """How many of a window's frames make its start."""
        return max(1, round(self.average * frames))


def optical_flow(first: Tensor, second: Tensor, settings: Flow) -> Tensor:
    """Flow (N, 2, H, W) in pixels, rightwards and downwards, between images (N, 1, H, W) from 0 to 255."""
    if settings.method == "lucas_kanade":
        return lucas_kanade(first, second, sigma=settings.window / 5)
    if settings.method == "farneback" and not first.is_cpu:
        return farneback(first, second, settings)
    between = {"farneback": _farneback, "dis": _dis, "tvl1": _tvl1}[settings.method]
    pairs = zip(first[:, 0].contiguous().cpu().numpy(), second[:, 0].contiguous().cpu().numpy(), strict=True)
    fields = np.stack([between(one, other, settings) for one, other in pairs])
    return torch.from_numpy(fields).permute(0, 3, 1, 2).to(first.device)


def _farneback(first: np.ndarray, second: np.ndarray, s: Flow) -> np.ndarray:
    """Computes Farneback's flow with OpenCV, which agrees with ours and is faster on a CPU."""
    arguments = s.pyramid_scale, s.levels, s.window, s.iterations, s.polynomial_size, s.sigma, 0
    return cv2.calcOpticalFlowFarneback(first, second, np.empty(0), *arguments)


def _dis(first: np.ndarray, second: np.ndarray, settings: Flow) -> np.ndarray:
    """Dense inverse search (Kroeger et al. 2016), down to the full resolution, which its presets leave out."""
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    search.setFinestScale(0)
    return search.calc(first.round().astype(np.uint8), second.round().astype(np.uint8), np.empty(0))


def _tvl1(first: np.ndarray, second: np.ndarray, settings: Flow) -> np.ndarray:
    """Dual TV-L1 (Zach et al. 2007) with OpenCV's defaults. It takes floats from 0 to 1, so no level is rounded."""
    return cv2.optflow.DualTVL1OpticalFlow.create().calc(first / 255, second / 255, np.empty(0))


def window_start(frames: Tensor, settings: Flow) -> Tensor:
    """Returns the mean (B, 1, H, W) of the first few of a window's frames (B, 1, T, H, W).

    Of equal frames it is exactly that frame.
    """
    first = frames[:, :, :1]
    count = settings.averaged(frames.shape[2])
    return first[:, :, 0] + (frames[:, :, :count] - first).mean(2)


def centred(fields: Tensor) -> Tensor:
    """Subtracts each channel's median from fields (N, C, H, W).

    Most of a face is still, so that is where zero belongs.
    """
    step = max(1, fields.shape[-2] // _MEDIAN_SAMPLES)
    return fields - fields[..., ::step, ::step].flatten(2).quantile(0.5, 2)[..., None, None]


def to_unit_range(fields: Tensor) -> Tensor:
    """Fields (N, C, H, W) with each channel scaled to run from 0 to 1, like the published maps."""
    low = fields.amin((2, 3), keepdim=True)
    high = fields.amax((2, 3), keepdim=True)
    return (fields - low) / (high - low).clamp(min=1e-6)
