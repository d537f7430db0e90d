"""ResNet-18."""

from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from mer_lightning.errors import UserError
from mer_lightning.models.baselines.resizing import resized
from mer_lightning.models.classifier import Classifier
from mer_lightning.models.pretrained import weights_file
from mer_lightning.preprocess.recipe import Tensors

IMAGENET = "timm/resnet18.tv_in1k"


class ResNet18(Classifier):
    inputs = ("map",)

    def __init__(self, pretrained: str | None = IMAGENET, **settings: Any) -> None:
        """torchvision's ResNet-18, on flow and strain from 0 to 1, at 112x112.

        Args:
            pretrained: A Hugging Face repository or a file of ImageNet weights; null starts from random ones.
        """
        from torchvision.models import resnet18  # seconds to import, which other models need not wait for

        super().__init__(**settings)
        self.save_hyperparameters(logger=False)
        self.network = resnet18()
        self.network.fc = nn.Identity()
        self.head = nn.Linear(512, len(self.classes))
        self.to(memory_format=torch.channels_last)

    def pretrain(self) -> None:
        if source := self.hparams["pretrained"]:
            path = weights_file(source)
            try:
                weights = load_file(path) if path.suffix != ".pth" else torch.load(path, "cpu", weights_only=True)
                self.network.load_state_dict({k: v for k, v in weights.items() if not k.startswith("fc.")})
            except Exception as error:
                raise UserError(f"{path} does not hold torchvision's ResNet-18 as .safetensors or .pth.") from error

    def forward(self, batch: Tensors) -> Tensor:
        return self.head(self.network(resized(batch["map"], 112)))
