"""Taking changes of exposure out of aligned faces. Flow and magnification would both read them as motion."""

import torch
from torch import Tensor

from mer_lightning.preprocess.align import resize

_DARK, _BRIGHT = 28.0, 228.0  # this leaves room for magnification
_CELLS = 18, 15  # so coarse that an expression hardly changes them


def even_exposure(faces: Tensor) -> Tensor:
    """Faces (T, H, W) from 0 to 255, each with the first one's brightness and contrast, which are made standard."""
    low, high = faces[0].flatten().quantile(faces.new_tensor([0.002, 0.998]))
    cells = resize(faces, _CELLS).flatten(1)
    wanted = _DARK + (cells[0] - low) * ((_BRIGHT - _DARK) / (high - low).clamp(min=8))
    weights = torch.ones_like(cells)
    for _ in range(3):  # the cells that do change, such as a mouth that opens, lose their say
        weights = weights / weights.sum(1, keepdim=True)
        mean, wanted_mean = ((weights * one).sum(1, keepdim=True) for one in (cells, wanted))
        seen, target = cells - mean, wanted - wanted_mean
        variance, wanted_variance = ((weights * one**2).sum(1, keepdim=True) for one in (seen, target))
        gain = ((wanted_variance + 1e-6) / (variance + 1e-6)).sqrt()
        weights = 1 / ((gain * seen - target) ** 2 + 1)
    return ((faces - mean[..., None]) * gain[..., None] + wanted_mean[..., None]).clamp_(0, 255)
