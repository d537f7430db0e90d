"""The dual-stream 3D CNN with domain adaptation (Sensors, 2023, sections 3.1 and 3.3)."""

import math
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from mer_lightning.data import TrainingSide
from mer_lightning.errors import require_setting
from mer_lightning.models.classifier import Classifier
from mer_lightning.models.ds3dcnn.layers import ConvPool, FactoredSGD, WideLinear
from mer_lightning.models.layers import Dropout
from mer_lightning.preprocess.recipe import Tensors

_FILTERS = 32


class GradientReversal(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, constant: float) -> Tensor:
        ctx.constant = constant
        return features.view_as(features)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient * -ctx.constant, None


def _as_in_keras(layer: nn.Module) -> None:
    if isinstance(layer, nn.Linear | nn.Conv3d) and layer.bias is not None:
        nn.init.xavier_uniform_(layer.weight)
        nn.init.zeros_(layer.bias)


class DS3DCNN(Classifier):
    """A video stream and a flow stream, joined in an emotion head and, with a source domain, a discriminator."""

    inputs = ("streams",)
    video_mean: Tensor

    def __init__(
        self,
        domain_weight: float = 15.0,
        ramp: bool = False,
        dropout: float = 0.5,
        reversal: float = 1.0,
        discriminator_activation: Literal["relu", "tanh"] = "relu",
        initialisation: Literal["torch", "glorot"] = "torch",
        **settings: Any,
    ) -> None:
        """Minimises the emotion loss plus λ times the domain loss, whose gradient is reversed into the streams.

        Args:
            domain_weight: λ. At 0 the source domain is only extra training data.
            ramp: Raise λ from 0 over training as 2 / (1 + exp(−10·progress)) − 1 (Ganin and Lempitsky 2015).
            dropout: The rate of every dropout layer.
            reversal: The constant by which the reversal layer multiplies the gradient, besides changing its sign.
            discriminator_activation: The activation of the discriminator's hidden layers.
            initialisation: PyTorch's, or Glorot's uniform weights with zero biases, as in Keras.
        """
        super().__init__(**settings)
        self.save_hyperparameters(logger=False)
        require_setting(
            0 <= domain_weight < math.inf, f"model.domain_weight is {domain_weight}, but must be 0 or more."
        )
        require_setting(0 <= dropout < 1, f"model.dropout is {dropout}, but must be from 0 to below 1.")
        require_setting(0 <= reversal < math.inf, f"model.reversal is {reversal}, but must be 0 or more.")
        self.register_buffer("video_mean", torch.zeros(()))
        self.video = ConvPool(_FILTERS, taps=15, stride=1)
        self.flow = ConvPool(_FILTERS, taps=6, stride=2)
        self.dropout = Dropout(dropout)
        shapes = self.recipe.shapes()
        sizes = [math.prod(getattr(self, name).pooled_size(*shapes[name][1:])) for name in ("video", "flow")]
        require_setting(
            all(sizes), f"DS3DCNN needs 17 frames, 5 flow fields and 5 pixels a side or more, but got {shapes}."
        )
        width = _FILTERS * sum(sizes)
        self.hidden = nn.Sequential(WideLinear(width, 128), nn.ReLU(), nn.Dropout(dropout))
        self.emotions = nn.Linear(128, len(self.classes))
        self.discriminator: nn.Sequential | None = None
        if self.hparams["adaptation"]:
            layers = WideLinear(width, 128), nn.Linear(128, 64), nn.Linear(64, 32)
            activation = nn.Tanh if discriminator_activation == "tanh" else nn.ReLU
            hidden = (part for layer in layers for part in (layer, activation(), nn.Dropout(dropout)))
            self.discriminator = nn.Sequential(*hidden, nn.Linear(32, 1))
        if initialisation == "glorot":
            self.apply(_as_in_keras)

    def fit_statistics(self, data: TrainingSide) -> None:
        if self.recipe.scale == "none":
            means = [batch["video"].mean((1, 2, 3, 4)) for batch in data.batches(data.fold.train)]
            self.video_mean.copy_(torch.cat(means).mean())

    def class_layers(self) -> list[nn.Module]:
        return [self.emotions]

    def features(self, batch: Tensors) -> Tensor:
        """Returns both streams' joined features, which are (B, 130112) at the paper's sizes.

        ReLU commutes with the pooling, so it comes after it.
        """
        streams = self.video(batch["video"] - self.video_mean), self.flow(batch["flow"])
        return self.dropout(torch.cat([stream.flatten(1) for stream in streams], 1).relu_())

    def forward(self, batch: Tensors) -> Tensor:
        return self.emotions(self.hidden(self.features(batch)))

    def current_domain_weight(self) -> float:
        if not self.hparams["ramp"]:
            return self.hparams["domain_weight"]
        return self.hparams["domain_weight"] * math.tanh(5 * self.global_step / self._steps)

    def on_train_start(self) -> None:
        self._steps = self.trainer.estimated_stepping_batches

    def terms(self, batch: Tensors) -> Tensors:
        features = self.features(batch)
        terms = self.emotion_terms(self.emotions(self.hidden(features)), batch)
        if self.discriminator is not None:
            logits = self.discriminator(GradientReversal.apply(features, self.hparams["reversal"]))[:, 0].float()
            losses = binary_cross_entropy_with_logits(logits, batch["domain"], reduction="none")
            terms["domain_loss"] = (batch["share"] * losses).sum()
            terms["domain_accuracy"] = (batch["share"] * ((logits > 0) == batch["domain"])).sum()
            terms["loss"] = terms["emotion_loss"] + self.current_domain_weight() * terms["domain_loss"]
        return terms

    def make_optimizer(self) -> torch.optim.Optimizer:
        trainer = self.trainer
        settings = self.hparams
        plain_sgd = settings["optimizer"] == "sgd" and not settings["momentum"] and not trainer.gradient_clip_val
        if not plain_sgd or trainer.model is not self or trainer.world_size > 1 or trainer.precision != "32-true":
            return super().make_optimizer()
        layers = [module for module in self.modules() if isinstance(module, WideLinear)]
        return FactoredSGD(self.parameters(), layers, settings["lr"], settings["weight_decay"])

    def on_train_end(self) -> None:
        for optimizer in self.trainer.optimizers:
            if isinstance(optimizer, FactoredSGD):
                optimizer.release()

    def for_prediction(self) -> dict[str, Any]:
        checkpoint = super().for_prediction()
        checkpoint["hyper_parameters"]["adaptation"] = False
        state = checkpoint["state_dict"]
        return checkpoint | {
            "state_dict": {name: state[name] for name in state if not name.startswith("discriminator")}
        }
