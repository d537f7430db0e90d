"""Small operations on frames and on fields of flow."""

from torch import Tensor

from mer_lightning.preprocess.motion.flow import Flow

_MEDIAN_SAMPLES = 28  # down a field; flow is smooth, and sorting every pixel is slow


def window_start(frames: Tensor, settings: Flow) -> Tensor:
    """The mean (B, 1, H, W) of the first of the frames (B, 1, T, H, W). Of equal frames it is exactly that frame."""
    first = frames[:, :, :1]
    count = settings.averaged(frames.shape[2])
    return first[:, :, 0] + (frames[:, :, :count] - first).mean(2)


def centred(fields: Tensor) -> Tensor:
    """Fields (N, C, H, W) less each channel's median. Most of a face is still, so that is where zero belongs."""
    step = max(1, fields.shape[-2] // _MEDIAN_SAMPLES)
    return fields - fields[..., ::step, ::step].flatten(2).quantile(0.5, 2)[..., None, None]


def to_unit_range(fields: Tensor) -> Tensor:
    """Fields (N, C, H, W) with each channel scaled to run from 0 to 1, like the published maps."""
    low = fields.amin((2, 3), keepdim=True)
    high = fields.amax((2, 3), keepdim=True)
    return (fields - low) / (high - low).clamp(min=1e-6)
