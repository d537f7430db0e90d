"""timm's and torchvision's image classifiers, and torchvision's video networks, by name."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from mer_lightning.errors import BadSetting, UserError, require_setting
from mer_lightning.models.pretrained import cached_weights, note_used
from mer_lightning.preprocess.recipe import Recipe

_NAME = re.compile(r"(timm|torchvision)(?:\.models)?[/:.]([a-z][\w.-]*)")
_MVIT_FRAMES = 16  # for which its positions are made
_READ_FILES = "checkpoint_path", "pretrained_cfg", "pretrained_cfg_overlay", "weights"

Size = tuple[int, ...]  # height and width in pixels


class _Pictures(NamedTuple):
    """The pictures that a network expects: their size, and each channel's mean and deviation on a scale of 0 to 1."""

    size: Size
    mean: Sequence[float]
    std: Sequence[float]


def _pair(size: Any) -> Size:
    return (size, size) if isinstance(size, int) else tuple(size)


def is_name(name: str) -> bool:
    match = _NAME.fullmatch(name)
    return match is not None and not re.search(r"\.[A-Z]", name)  # with a capital, it is the path of a class


def usual_name(name: str) -> str:
    """Returns a library network's name in the form `timm/resnet18`, however it was written."""
    return _NAME.sub(r"\1/\2", name)


def takes_video(name: str) -> bool:
    if not (is_name(name) and usual_name(name).startswith("torchvision/")):
        return False
    from torchvision.models import list_models, video

    return usual_name(name).removeprefix("torchvision/") in list_models(video)


def build(name: str, recipe: Recipe, num_classes: int, **arguments: Any) -> "ZooNetwork | JoinedNetworks":
    """Builds a library's network for the recipe's one picture, or a copy of it for each of several."""
    networks = []
    for part in recipe.parts:
        for key in part.model_keys(recipe):
            shape = recipe.shapes()[key]
            if takes_video(name):
                require_setting(key == "frames", f"{name} takes videos, so its input must be frames, and not {key}.")
            else:
                require_setting(
                    len(shape) in (2, 3) and not part.is_points,
                    f"{name} takes pictures (C, H, W), but the input {key} is {shape}. Use map, still or onset.",
                )
            shape = (1, *shape) if len(shape) == 2 else shape
            networks.append(ZooNetwork(name, shape, part.value_range, num_classes, **arguments))
    return networks[0] if len(networks) == 1 else JoinedNetworks(networks, num_classes)


class ZooNetwork(nn.Module):
    """A library's network on one picture, which is scaled as those of its weights were. Grey counts as RGB."""

    revision = 2
    mean: Tensor
    std: Tensor

    def __init__(
        self,
        name: str,
        shape: tuple[int, ...],
        value_range: tuple[float, float] | None,
        num_classes: int,
        /,
        pretrained: bool = False,
        size: int | None = None,
        frozen: bool = False,
        **library_arguments: Any,
    ) -> None:
        """Builds the network for a `shape` (C, H, W) or (C, T, H, W). Further arguments go to the library.

        Args:
            pretrained: Start from the library's weights, which are downloaded once.
            size: The side in pixels at which it sees the input; by default that of its pretrained weights. Without
                those, or with 0, it is the input's own, unless the network needs another.
            frozen: Train only the class layer. The rest keeps its weights and its normalisation's statistics.
        """
        super().__init__()
        self.library, self.architecture = usual_name(name).split("/")
        self.pretrained = pretrained
        self.frozen = frozen
        require_setting(
            library_arguments.keys().isdisjoint(_READ_FILES), "For the library's weights, use --model.pretrained true."
        )
        require_setting(
            size is None or (isinstance(size, int) and size >= 0) or isinstance(size, list | tuple),
            f"model.size is {size}, but must be a number of pixels, or 0.",
        )
        self.channels = 3 if shape[0] == 1 else shape[0]
        self.frames = shape[1:-2]  # none for a picture
        if self.architecture.startswith("mvit") and self.frames:
            self.frames = (_MVIT_FRAMES,)
        self.value_range = value_range
        self.arguments: dict[str, Any] = library_arguments | {"num_classes": num_classes}
        self.network = self._built(pretrained=False)
        made_for = self._made_for()
        self.size = self._chosen_size(size, shape[-2:], made_for.size)
        self._build_for_size()
        if frozen:
            self.network.requires_grad_(False)
            for layer in self.class_layers().values():
                layer.requires_grad_(True)
        for key, values in (("mean", torch.tensor(made_for.mean)), ("std", torch.tensor(made_for.std))):
            values = values if self.channels == len(values) else values.mean()
            self.register_buffer(key, values.view(-1, *[1] * len(shape[1:])))

    @property
    def _is_googles(self) -> bool:
        """Whether it is torchvision's Inception-V3 or GoogLeNet.

        Those came from TensorFlow, and have auxiliary heads that no loss of ours reads.
        """
        return self.library == "torchvision" and self.architecture in ("inception_v3", "googlenet")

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
                known = len(self._torchvisions_weights().meta["categories"])
                return get_model(self.architecture, weights="DEFAULT", **self.arguments | {"num_classes": known})
            usual = {"aux_logits": False, "init_weights": True} if self._is_googles else {}
            return get_model(self.architecture, **usual | self.arguments)
        except (AssertionError, RuntimeError, TypeError, ValueError) as error:
            raise BadSetting(f"{self.library}/{self.architecture} cannot be built: {error}") from error

    def _made_for(self) -> _Pictures:
        """Returns the size and scaling of the pictures that the library's weights learned from."""
        if self.library == "timm":
            known: Any = self.network.pretrained_cfg
            return _Pictures(tuple(known["input_size"][1:]), known["mean"], known["std"])
        transforms = self._torchvisions_weights().transforms()
        require_setting(hasattr(transforms, "crop_size"), f"torchvision/{self.architecture} is no image classifier.")
        size = (*transforms.crop_size, *transforms.crop_size)[:2]
        if self._is_googles and not self.arguments.get("transform_input"):
            # With its weights, torchvision would turn that on, which brings ImageNet's scaling to this one.
            return _Pictures(size, [0.5] * 3, [0.5] * 3)
        return _Pictures(size, transforms.mean, transforms.std)

    def _torchvisions_weights(self) -> Any:
        from torchvision.models import get_model_weights

        return get_model_weights(self.architecture)["DEFAULT"]

    def _chosen_size(self, asked: int | None, of_input: Size, of_weights: Size) -> Size | None:
        """Returns the size to which the input is resized, or None to leave it as it is."""
        if given := asked or self.arguments.get("img_size"):
            return _pair(given)
        if self.pretrained and asked is None:
            return of_weights
        if fixed := self._fixed_size():
            return fixed
        return None if self._takes(of_input) else of_weights

    def _fixed_size(self) -> Size | None:
        """The size that the network was built for, if its layers depend on one, as a transformer's positions do."""
        if self.library == "timm":
            known: Any = self.network.pretrained_cfg
            return (
                _pair(self.arguments.get("img_size") or known["input_size"][1:]) if known["fixed_input_size"] else None
            )
        if self.architecture.startswith("maxvit"):
            return _pair(self.arguments.get("input_size") or self._made_for().size)
        return _pair(self.network.image_size) if hasattr(self.network, "image_size") else None

    def _build_for_size(self) -> None:
        """Builds the network again if it was built for another size and cannot take the chosen one."""
        if self.size is None or self._fixed_size() in (None, self.size) or self._takes(self.size):
            return
        if self.library == "timm":  # it fits its weights to the size
            self.arguments.setdefault("img_size", self.size)
        else:
            height, width = self._made_for().size
            require_setting(
                not self.pretrained or self.size == (height, width),
                f"The weights of torchvision/{self.architecture} fit only {height}x{width} pixels. Leave out "
                "model.size, or take that network from timm, which fits its weights to another size.",
            )
            is_vit = hasattr(self.network, "image_size")
            self.arguments = ({"image_size": self.size[0]} if is_vit else {"input_size": self.size}) | self.arguments
        self.network = self._built(pretrained=False)

    @torch.no_grad()
    def _takes(self, size: Size) -> bool:
        """Whether the network runs on pictures of this size, which neither library tells reliably."""
        try:
            self.network.eval()(torch.zeros(1, self.channels, *self.frames, *size))
        except (AssertionError, RuntimeError, ValueError):
            return False
        finally:
            self.network.train()
        return True

    def class_layers(self) -> dict[str, nn.Module]:
        """Returns the layers that turn the network's features into logits, by name."""
        layers = dict(self.network.named_modules())
        if self.library == "timm":
            names = self.network.pretrained_cfg["classifier"]  # type: ignore[index]
            return {name: layers[name] for name in ([names] if isinstance(names, str) else names)}
        last = [name for name, layer in layers.items() if isinstance(layer, nn.Linear | nn.Conv2d | nn.Conv3d)][-1]
        return {last: layers[last]}

    def drop_class_layers(self) -> None:
        """Removes the class layers, so that the network returns its features (B, D)."""
        for name in self.class_layers():
            self.network.set_submodule(name, nn.Identity())

    def _cached(self) -> Path | None:
        repository = getattr(self.network, "pretrained_cfg", {}).get("hf_hub_id")
        return cached_weights(repository, self.arguments.get("cache_dir")) if repository else None

    def _source(self) -> Path | str:
        """Returns the file of the pretrained weights, or else their address, which ends in their hash."""
        if self.library == "timm":
            return self._cached() or getattr(self.network, "pretrained_cfg", {}).get("url", "")
        return self._torchvisions_weights().url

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
        current = self.network.state_dict()
        fitting = {
            name: tensor for name, tensor in weights.items() if name in current and tensor.shape == current[name].shape
        }
        self.network.load_state_dict(fitting, strict=False)

    def forward(self, pictures: Tensor) -> Tensor:
        if pictures.ndim == 3:
            pictures = pictures[:, None]
        if self.size:
            pictures = interpolate(
                pictures, (*self.frames, *self.size), mode="trilinear" if self.frames else "bilinear"
            )
        pictures = pictures.expand(-1, self.channels, *pictures.shape[2:])
        if self.value_range:
            low, high = self.value_range
            pictures = ((pictures - low) / (high - low) - self.mean) / self.std
        if self.frozen:
            self.network.eval()
        output = self.network(pictures)
        return getattr(output, "logits", output)


class JoinedNetworks(nn.Module):
    """A network for each picture, and one class layer on all their features.

    They share no weights, since a flow map and a face have other statistics.
    """

    def __init__(self, networks: list[ZooNetwork], num_classes: int) -> None:
        super().__init__()
        for network in networks:
            network.drop_class_layers()
        self.networks = nn.ModuleList(networks)
        self.head = nn.LazyLinear(num_classes)

    def class_layers(self) -> dict[str, nn.Module]:
        return {"head": self.head}

    def pretrain(self) -> None:
        for network in self.networks:
            network.pretrain()  # type: ignore[operator]

    def forward(self, *pictures: Tensor) -> Tensor:
        features = [network(one) for network, one in zip(self.networks, pictures, strict=True)]
        return self.head(torch.cat(features, 1))
