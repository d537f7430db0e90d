"""The two networks whose weights ship with the package, as they are trained."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn, rand_like, randn, randn_like
from torch.nn.functional import affine_grid, avg_pool2d, grid_sample, one_hot

from mer_lightning.data import Batch, TrainingSide
from mer_lightning.errors import require_setting
from mer_lightning.evaluation.tasks import EMOTION
from mer_lightning.labels import NO_EXPRESSION, is_expression
from mer_lightning.models.builtin.actions import Actions, completed
from mer_lightning.models.checkpoint import read_weights, the_checkpoint_in
from mer_lightning.models.classifier import Classifier
from mer_lightning.models.initial_weights import start_for
from mer_lightning.preprocess.faces.appearance import Appearance
from mer_lightning.preprocess.inputs.movement import Movement
from mer_lightning.preprocess.recipe import Tensors
from mer_lightning.progress import log

_SHARES_KEPT = 1, 0.75, 0.5, 0.25  # of what was learnt, in the order in which they are tried


class ActionNet(Actions, Classifier):
    """Small networks side by side. With the built-in weights it also gives action units, and can answer `none`."""

    default_preprocess = Movement.preprocess

    def __init__(self, freeze: bool = False, **settings: Any) -> None:
        """The built-in model's network.

        Args:
            freeze: Train only the layer that gives the classes. The built-in weights' action units and `none` then
                stay as they are; otherwise they are lost.
        """
        super().__init__(**settings)
        self.save_hyperparameters(logger=False)
        require_setting(
            self.hparams["initial_weights"] or not freeze, "model.freeze needs model.initial_weights, such as builtin."
        )
        self._add_layers()
        self._training_side: TrainingSide | None = None
        self.bodies.requires_grad_(not freeze)
        self.train()  # Lightning leaves the modes as it finds them

    @property
    def _averages_with_mirror(self) -> bool:
        return self.hparams["mirror"]

    def train(self, mode: bool = True) -> Self:
        """A few clips would spoil the statistics of initial weights."""
        super().train(mode)
        if self.hparams["initial_weights"]:
            self.bodies.eval()
        return self

    def fit_statistics(self, data: TrainingSide) -> None:
        """The units and `none` hold only for the built-in features, of a movement like those that they were made on."""
        recipe = self.recipe
        is_like = recipe.align.crop and recipe.window.span == "rise_and_fall" and not recipe.magnify
        if not (self.hparams["freeze"] and is_like):
            self.knows_units.fill_(False)
        self._training_side = data

    @torch.no_grad()
    def on_train_end(self) -> None:
        """Keeps as much of the training as does no harm, and remembers the clips that it still gets wrong."""
        data, self._training_side = self._training_side, None
        if not (data and self.starts_from):
            return
        self._step_back(data, self.starts_from)
        if self.hparams["freeze"] and self.task == EMOTION:
            self._remember_errors(data)

    def _step_back(self, data: TrainingSide, start: Path) -> None:
        """Moves towards the initial weights until it gets no more of its training clips wrong than they did.

        If the clips lack a class, the known classes go all the way back, since nothing kept them from taking its place.
        """
        initial = start_for(the_checkpoint_in(start), self).weights
        learnt = {name: one for name, one in self.named_parameters() if one.requires_grad and name in initial}
        ways = {name: one - initial[name].to(one) for name, one in learnt.items()}
        labels = {clip.emotion for clip in data.clips(data.fold.train)}
        if self.task == EMOTION and self.hparams["freeze"] and not labels >= set(self.classes):
            known = self.taken_from(read_weights(the_checkpoint_in(start)))[0]
            for way in ways.values():
                way[[name in known for name in self.classes]] = 0

        def errors_after(share: float) -> int:
            for name, one in learnt.items():
                one.copy_(initial[name].to(one) + share * ways[name])
            return self._errors(data)

        at_first = errors_after(0)
        if not any(errors_after(share) <= at_first for share in _SHARES_KEPT):
            errors_after(0)

    def _remember_errors(self, data: TrainingSide) -> None:
        features, answers, is_wrong = [], [], []
        for batch in data.batches(data.fold.train, labelled=True):
            outputs = self.predict_step(batch)
            top, classes = outputs["probabilities"].max(1)
            none = outputs.get("none", torch.zeros_like(top))
            features.append(self._average_views(batch)["features"])
            answers.append(one_hot(batch["label"], len(self.classes)).float())
            is_wrong.append((classes != batch["label"]) | (none > top * (1 - none)))
        wrong = torch.cat(is_wrong)
        unlearnt = self.corrections.remember(torch.cat(features), torch.cat(answers), wrong)
        if data.fold.name == "final":
            message = "It has learnt %d of its %d clips. Too like a clip of another class to be learnt: %d."
            log.warning(message, len(wrong) - unlearnt, len(wrong), unlearnt)

    def _errors(self, data: TrainingSide) -> int:
        """How many of the training clips it gets wrong."""
        self.eval()
        errors = 0
        for batch in data.batches(data.fold.train, labelled=True):
            outputs = self.predict_step(batch)["probabilities"].float().cpu().numpy()
            answers = self.task.decoded(outputs, self.thresholds_of(self.task.heads(self.classes)[0]))
            errors += int((answers != batch["label"].cpu().numpy()).sum())
        return errors

    def class_layers(self) -> list[nn.Module]:
        return [self.emotions]

    def taken_from(self, checkpoint: Mapping[str, Any]) -> tuple[list[str], Tensors]:
        """A class `none` starts as the layer `none` of weights that answer with it."""
        classes, weights = super().taken_from(checkpoint)
        weights = {name: one for name, one in weights.items() if not name.startswith("corrections.")}
        if "none.weight" in weights:
            weights = completed(weights)
        answers_none = "none.weight" in weights and weights["knows_units"] and all(map(is_expression, classes))
        if NO_EXPRESSION not in self.classes or not answers_none:
            return classes, weights
        with_none = {
            f"emotions.{name}": torch.cat([weights[f"emotions.{name}"], weights[f"none.{name}"]])
            for name in ("weight", "bias")
        }
        return [*classes, NO_EXPRESSION], weights | with_none | {"none_is_apart": torch.tensor(True)}

    def forward(self, batch: Tensors) -> Tensor:
        logits = self.emotions(self.features(batch))
        if not self._has_none_apart:
            return logits
        is_none = self._is_none
        return torch.where(is_none, logits, logits.masked_fill(is_none, -torch.inf).log_softmax(1))


_AS_ALIGNED = ..., 0, slice(4, 48), slice(5, 43)  # the part of a FER2013 picture that an aligned face shows
_HALVES_WEIGHT = 0.5


class AppearanceNet(Classifier):
    """A small network for single faces in FER2013's framing, whose upper and lower half each name the emotion too."""

    inputs = ("still",)

    def __init__(self, **settings: Any) -> None:
        """The built-in model's appearance network."""
        super().__init__(**settings)
        self.save_hyperparameters(logger=False)
        require_setting(self.recipe.shapes()["still"] == (1, 48, 48), "AppearanceNet reads grey stills of 48x48.")
        self.appearance = Appearance(self.classes)

    def class_layers(self) -> list[torch.nn.Module]:
        return [self.appearance.whole_head[-1], self.appearance.upper_head, self.appearance.lower_head]

    def forward(self, batch: Tensors) -> Tensor:
        return self._logits(batch)[:, 0]

    def _logits(self, batch: Tensors) -> Tensor:
        return self.appearance(batch["still"][_AS_ALIGNED])

    def terms(self, batch: Batch) -> Tensors:
        whole, *halves = (self.emotion_terms(logits, batch) for logits in self._logits(batch).unbind(1))
        return whole | {"loss": whole["loss"] + _HALVES_WEIGHT * sum(half["loss"] for half in halves)}

    def varied(self, batch: Batch) -> Batch:
        """A batch whose faces are also misplaced, lit and blurred as those of a video are."""
        with torch.autocast(self.device.type, enabled=False):
            faces = _relit(_misplaced(batch["still"]))
        return super().varied(Batch.of(batch | {"still": faces}))


def _misplaced(faces: Tensor) -> Tensor:
    count = len(faces)
    turn = 0.08 * randn(count, device=faces.device)
    zoom = (0.06 * randn(count, device=faces.device)).exp()
    transforms = torch.stack([turn.cos(), -turn.sin(), 0 * turn, turn.sin(), turn.cos(), 0 * turn], 1) * zoom[:, None]
    errors = 0.03 * randn(count, 2, 3, device=faces.device)
    errors[:, :, 2] *= 2  # the shifts
    grid = affine_grid(transforms.view(count, 2, 3) + errors, list(faces.shape), align_corners=False)
    return grid_sample(faces, grid, padding_mode="border", align_corners=False)


def _relit(faces: Tensor) -> Tensor:
    each = faces[:, :1, :1, :1]
    side_light = 1 + 0.15 * randn_like(each) * torch.linspace(-1, 1, faces.shape[-1], device=faces.device)
    lit = 255 * (faces / 255) ** (0.3 * randn_like(each)).exp() * side_light
    blurred = avg_pool2d(lit, 3, 1, 1, count_include_pad=False)
    return lit.lerp(blurred, 1.2 * rand_like(each) - 0.6)  # or sharpened
