"""The augmentations that the settings name, applied to each training batch."""

import copy
import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mer_lightning.errors import BadSetting, require_setting
from mer_lightning.import_paths import class_and_arguments
from mer_lightning.preprocess.recipe import Recipe, Tensors

_FLIPS = r"(kornia|torchvision)\S*[Ff]lip\b"
_MOVES = r"kornia\S*GeometricAug|torchvision\S*(Flip|Affine|Rotation|Perspective|Crop|Elastic|Augment|AugMix)"


class Augmentations:
    """A model's augmentations, which make the same random choices for all of a clip's inputs and frames.

    They are no part of the weights.
    """

    def __init__(self, settings: Sequence[Any], recipe: Recipe) -> None:
        self._steps = nn.Sequential(*(_built(setting, recipe) for setting in settings))
        self._recipe = recipe
        self._ranges: dict[str, tuple[float, float]] = {}
        if not settings:
            return
        for part in (part for part in recipe.parts if not part.is_points):
            pictures = [key for key in part.model_keys(recipe) if len(recipe.shapes()[key]) >= 2]
            self._ranges |= dict.fromkeys(pictures, part.value_range or (0, 1))
        require_setting(self._ranges, "model.augmentations need an input that has a height and a width.")
        self._try_out(recipe)

    def _try_out(self, recipe: Recipe) -> None:
        batch = {key: torch.zeros(8, *recipe.shapes()[key]) for key in self._ranges}
        try:
            with torch.random.fork_rng(devices=[]):
                self.applied_to(batch)
        except Exception as error:  # kornia has errors of its own for shapes
            raise BadSetting(f"model.augmentations must keep the inputs' shapes {recipe.shapes()}: {error}") from error

    def refuse_misapplied(self) -> None:
        """Refuses to train with a step, however deep in others, that would spoil an input."""
        parts: dict[int, Any] = {}
        copy.deepcopy(self._steps, parts)  # unlike modules(), it reaches the plain lists of torchvision's containers
        for part in parts.values():
            _refuse_misapplied(type(part), self._recipe)

    def applied_to(self, batch: Tensors) -> Tensors:
        if not self._ranges:
            return batch
        state = torch.get_rng_state()  # kornia draws its choices on the CPU
        augmented = {}
        for key, (low, high) in self._ranges.items():
            torch.set_rng_state(state)
            augmented[key] = self._of_pictures((batch[key] - low) / (high - low)) * (high - low) + low
        return batch | augmented

    def _of_pictures(self, values: Tensor) -> Tensor:
        """Augments values (B, ..., H, W), taking all axes between the first and the last two for channels."""
        with torch.autocast(values.device.type, enabled=False):  # sampling grids need full precision
            return self._steps(values.reshape(len(values), -1, *values.shape[-2:])).reshape(values.shape)


def _refuse_misapplied(cls: type, recipe: Recipe) -> None:
    bases = " ".join(f"{base.__module__}.{base.__name__}" for base in cls.__mro__)
    name = cls.__name__
    if "MixAugmentationBase" in bases:
        raise BadSetting(f"{name} mixes clips, but would leave their labels as they are. Use it in your own terms().")
    if re.search(_FLIPS, bases) and any(part.has_direction for part in recipe.parts):
        raise BadSetting(f"{name} would move the flow without reversing it. Use --model.mirror true.")
    if re.search(_MOVES, bases) and any(part.is_points for part in recipe.parts):
        raise BadSetting(f"{name} would move the pictures, and leave the landmarks where they are. Leave it out.")


def _built(setting: Any, recipe: Recipe) -> nn.Module:
    cls, arguments = class_and_arguments(setting, nn.Module, "kornia.augmentation")
    if cls.__module__.startswith("kornia."):  # a stored model may have any other step, and must still load
        _refuse_misapplied(cls, recipe)
    try:
        return cls(**arguments)
    except (TypeError, ValueError) as error:
        raise BadSetting(f"{cls.__name__} in model.augmentations has the wrong arguments: {error}") from error
