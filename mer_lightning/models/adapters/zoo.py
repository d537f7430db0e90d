"""timm's and torchvision's image classifiers, by name."""

import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from mer_lightning.errors import BadSetting, UserError, require_setting
from mer_lightning.models.pretrained import cached_weights, note_used
from mer_lightning.preprocess.recipe import Recipe

_NAME = re.compile(r"(timm|torchvision)(?:\.models)?[/:.]([a-z][\w.-]*)")
_IMAGENET_MEAN = 0.485, 0.456, 0.406
_IMAGENET_STD = 0.229, 0.224, 0.225
_READ_FILES = "checkpoint_path", "pretrained_cfg", "pretrained_cfg_overlay", "weights"


def is_name(name: str) -> bool:
    match = _NAME.fullmatch(name)
    return match is not None and not re.search(r"\.[A-Z]", name)  # with a capital, it is the path of a class


def usual_name(name: str) -> str:
    """`timm/resnet18`, however it is written."""
    return _NAME.sub(r"\1/\2", name)


class ZooNetwork(nn.Module):
    """One input (C, H, W) is scaled as the network's ImageNet pictures were; grey is repeated for the three colours."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, name: str, recipe: Recipe, num_classes: int, pretrained: bool = False, size: int | None = None, **own: Any
    ) -> None:
        """`own` go to the library.

        Args:
            pretrained: Start from the library's weights, which are downloaded once.
            size: The side in pixels at which it sees the input; by default the input's own, unless it needs another.
        """
        super().__init__()
        self.library, self.architecture = usual_name(name).split("/")
        self.pretrained = pretrained
        require_setting(own.keys().isdisjoint(_READ_FILES), "For the library's weights, use --model.pretrained true.")
        shapes = [recipe.shapes()[key] for key in recipe.model_keys()]
        require_setting(
            len(shapes) == 1 and len(shapes[0]) in (2, 3),
            f"{name} takes one picture (C, H, W), but the inputs are {recipe.shapes()}. Use map, still or onset.",
        )
        channels = (1, *shapes[0])[-3]
        self.channels = 3 if channels == 1 else channels
        self.value_range = recipe.parts[0].value_range
        self.arguments: dict[str, Any] = own | {"num_classes": num_classes}
        self.network = self._built(pretrained=False)
        known = getattr(self.network, "pretrained_cfg", {})
        fixed = known["input_size"][-1] if known.get("fixed_input_size") and "img_size" not in own else None
        self.size = size or own.get("img_size") or fixed or getattr(self.network, "image_size", None)
        for key, usual in (("mean", _IMAGENET_MEAN), ("std", _IMAGENET_STD)):
            values = torch.tensor(known.get(key, usual))
            self.register_buffer(key, (values if self.channels == len(values) else values.mean()).view(-1, 1, 1))

    def _built(self, pretrained: bool) -> nn.Module:
        try:
            if self.library == "timm":
                import timm

                arguments: dict[str, Any] = self.arguments | {"in_chans": self.channels}
                if pretrained and (file := self._cached()):  # timm would ask the hub first, which a node cannot reach
                    arguments["pretrained_cfg_overlay"] = {"file": str(file), "custom_load": False}
                return timm.create_model(self.architecture, pretrained, **arguments)
            from torchvision.models import get_model

            require_setting(self.channels == 3, f"torchvision's networks take 1 or 3 channels, not {self.channels}.")
            if pretrained:
                return get_model(self.architecture, weights="DEFAULT", **self.arguments | {"num_classes": 1000})
            return get_model(self.architecture, **self.arguments)
        except (RuntimeError, TypeError, ValueError) as error:
            raise BadSetting(f"{self.library}/{self.architecture} cannot be built: {error}") from error

    def _cached(self) -> Path | None:
        repository = getattr(self.network, "pretrained_cfg", {}).get("hf_hub_id")
        return cached_weights(repository, self.arguments.get("cache_dir")) if repository else None

    def _source(self) -> Path | str:
        """The weights' file, or else their address, which ends in their hash."""
        if self.library == "timm":
            return self._cached() or getattr(self.network, "pretrained_cfg", {}).get("url", "")
        from torchvision.models import get_model_weights

        return get_model_weights(self.architecture)["DEFAULT"].url

    def pretrain(self) -> None:
        if not self.pretrained:
            return
        try:
            weights = self._built(pretrained=True).state_dict()
        except UserError:
            raise
        except Exception as error:  # each library's download fails in its own way
            raise UserError(
                f"The weights of {self.library}/{self.architecture} could not be fetched ({type(error).__name__}). "
                "Fetch them once on a machine with a network, or set --model.pretrained false."
            ) from error
        note_used(self._source())
        own = self.network.state_dict()
        fitting = {name: tensor for name, tensor in weights.items() if name in own and tensor.shape == own[name].shape}
        self.network.load_state_dict(fitting, strict=False)

    def forward(self, pictures: Tensor) -> Tensor:
        if pictures.ndim == 3:
            pictures = pictures[:, None]
        if self.size:
            pictures = interpolate(pictures, self.size, mode="bilinear")
        pictures = pictures.expand(-1, self.channels, -1, -1)
        if self.value_range:
            low, high = self.value_range
            pictures = ((pictures - low) / (high - low) - self.mean) / self.std
        return self.network(pictures)
