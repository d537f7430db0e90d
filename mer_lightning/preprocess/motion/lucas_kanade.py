"""Dense pyramidal Lucas-Kanade flow (the swarm paper's Eq. 14)."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from mer_lightning.preprocess.motion.filters import gaussian, lands_inside, sample, separable, slopes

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
