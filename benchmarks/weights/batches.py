"""Training batches for the built-in model. Filming is slow, so each filmed clip is varied anew, and used many times.

Flow adds up while it is small, so one clip's motion can be laid over another's.
"""

import torch
from torch import Tensor, rand, randn
from torch.nn.functional import affine_grid, grid_sample

from benchmarks.weights.filming import NONE, joined
from benchmarks.weights.movements import draw_maps
from mer_lightning.preprocess.inputs.movement import mirror_movements, pulse_over
from mer_lightning.preprocess.recipe import Tensors
from mer_lightning.synthetic.skin import factor, smooth, uniform

_FILMED, _LAID_OVER, _MAPS = 52, 12, 48  # in a batch
_DISTRACTION = 0.25  # the usual share of another clip's motion
_EXPRESSION_SIZE = 0.025  # in eye distances
_RIPPLES = 0.0008  # likewise
_LOWER_THAN_PUBLISHED = 0.28  # our crops show more of the forehead; in eye distances
_MISPLACEMENT = 0.06  # of the face in its crop, as a share of half its width


class BatchSampler:
    """Draws training batches from filmed clips and from new maps."""

    def __init__(self, filmed: Tensors) -> None:
        self._filmed = filmed
        self._all = torch.arange(len(filmed["label"]))
        self._without_expression = self._all[filmed["label"] == NONE]
        self.frames = filmed["movement"].shape[2] + 1

    def batch(self) -> Tensors:
        """With the keys that `film_clips` gives."""
        clips = joined([self._some(self._all, _FILMED), self._laid_over(_LAID_OVER)])
        count = len(clips["label"])
        distraction = self._some(self._without_expression, count)["movement"]
        movement = clips["movement"] + distraction * _each(_DISTRACTION * randn(count) * factor(0.7, count))
        movement += self._ripples(count)
        clips["movement"] = _misplaced(movement) * factor(0.25, count, 2, 1, 1, 1)
        return joined([clips, draw_maps(_MAPS, self.frames)])

    def _some(self, rows: Tensor, count: int) -> Tensors:
        """Half of them are mirrored."""
        chosen = rows[torch.randint(len(rows), (count,))]
        clips = {key: values[chosen] for key, values in self._filmed.items()}
        clips["movement"] = clips["movement"].float()
        mirrored = rand(count) < 0.5
        clips["movement"][mirrored] = mirror_movements(clips["movement"][mirrored])
        clips["shown"][mirrored] = clips["shown"][mirrored].flip(2)
        return clips

    def _laid_over(self, count: int) -> Tensors:
        """New maps, on filmed clips that have no expression."""
        clips = self._some(self._without_expression, count)
        maps = draw_maps(count, self.frames, _LOWER_THAN_PUBLISHED)
        expression = maps["movement"] * _each(_EXPRESSION_SIZE * factor(0.6, count))
        movement = expression + clips["movement"] * _each(uniform(0, 0.6, count))
        return maps | {"movement": movement, "measured": clips["measured"]}

    def _ripples(self, count: int) -> Tensor:
        """Smooth errors that come and go, as a video's compression gives and a JPEG's does not."""
        course = pulse_over(self.frames) + 0.3 * randn(count, 1, self.frames - 1)
        return smooth(count, 8)[:, :, None] * course[..., None, None] * _each(_RIPPLES * factor(0.8, count))


def _each(values: Tensor) -> Tensor:
    return values.view(-1, 1, 1, 1, 1)


def _misplaced(movement: Tensor) -> Tensor:
    planes = movement.flatten(1, 2)
    transforms = torch.eye(2, 3) + _MISPLACEMENT * randn(len(planes), 2, 3)
    grid = affine_grid(transforms, list(planes.shape), align_corners=False)
    return grid_sample(planes, grid, padding_mode="border", align_corners=False).view(movement.shape)
