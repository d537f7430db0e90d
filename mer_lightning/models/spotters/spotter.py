"""The base class of networks that learn to spot, and the adapter that makes one of a plain module."""

import math
from collections.abc import Sequence
from statistics import median
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from mer_lightning.data import Batch, TrainingSide
from mer_lightning.data.windows import cut_windows
from mer_lightning.errors import Diverged, require_setting
from mer_lightning.models.adapters.network import Network
from mer_lightning.models.classifier import Classifier
from mer_lightning.models.output import Output
from mer_lightning.models.spotters.decoding import Decoder, fit_decoder
from mer_lightning.preprocess.long_video import Video
from mer_lightning.preprocess.recipe import Tensors
from mer_lightning.readers.events import KINDS

_CLASS_WEIGHT = 0.1  # of the classes' loss, beside that of the curves


class Spotter(Classifier):
    """A network that gives each frame of a long video a score, whose peaks become events.

    A subclass defines `forward`, which takes a batch of windows (B, T, ...). It returns logits (B, T), or (B, T, 2) for
    micro and macro, or a dictionary with those `logits` and each frame's `class_logits` (B, T, classes).

    Attributes:
        thresholds: The numbers of one `Decoder`, or of one for each kind.
    """

    def terms(self, batch: Batch) -> Tensors:
        output = self.output_for(batch)
        logits = output.logits.float().view(*batch["counts"].shape, -1)
        wanted = batch["label"] if logits.shape[2] == len(KINDS) else batch["label"].amax(2, keepdim=True)
        loss = (self.frame_losses(logits, wanted).sum(2) * batch["counts"]).mean(1)
        terms = {"loss": loss, "curve_loss": loss}
        if output.class_logits is not None and len(self.classes) > 1:
            labels = batch["class"].where(batch["counts"], -1)
            class_loss = cross_entropy(output.class_logits.float().mT, labels, ignore_index=-1, reduction="none").mean(
                1
            )
            terms |= {"class_loss": class_loss, "loss": loss + _CLASS_WEIGHT * class_loss}
        if output.loss is not None:
            terms |= {"own_loss": output.loss, "loss": terms["loss"] + output.loss}
        if self._trainer and self.trainer.world_size > 1 and output.class_logits is not None:
            terms["loss"] = terms["loss"] + 0 * output.class_logits.sum()  # DDP waits for every layer's gradient
        return terms

    def frame_losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Computes the loss of each frame and curve (B, T, 1 or 2), from targets that run from 0 to 1."""
        return binary_cross_entropy_with_logits(logits, targets, reduction="none")

    def begin(self, data: TrainingSide) -> None:
        require_setting(
            not any(self.hparams[name] for name in ("loss", "label_smoothing", "augmentations")),
            "A spotter takes no model.loss, label_smoothing or augmentations. Subclass Spotter, and override its "
            "frame_losses or varied.",
        )
        super().begin(data)

    def predict_step(self, batch: Tensors, index: int = 0) -> Tensors:
        """Returns the windows' curves as `probabilities` (B, T, 1 or 2), and any of the `classes` (B, T, classes)."""
        views = [batch, batch | self.mirrored(batch)] if self.hparams["mirror"] else [batch]
        outputs = [self.output_for(view) for view in views]
        curves = torch.stack([output.logits.float().sigmoid() for output in outputs]).mean(0)
        predicted = {"probabilities": curves.view(*curves.shape[:2], -1)}
        if classes := [output.class_logits.float().softmax(2) for output in outputs if output.class_logits is not None]:
            predicted["classes"] = torch.stack(classes).mean(0)
        return predicted

    def probed(self, batch: Tensors) -> Tensor:
        return self.predict_step(batch)["probabilities"].flatten(1).double()

    @torch.no_grad()
    def predict_videos(self, videos: Sequence[Video], batch_size: int = 64) -> list[dict[str, np.ndarray]]:
        """Returns each video's outputs (T, ...), which are 0 without a face.

        Windows overlap by half, and a frame counts most from the window in whose middle it lies.
        """
        length = self.recipe.timeline.window
        fade = np.hanning(length + 2)[1:-1, None].astype(np.float32)
        hop = length // 2
        pieces = [(row, start) for row, video in enumerate(videos) for start in range(hop - length, len(video), hop)]
        sums: list[dict[str, np.ndarray]] = [{} for _ in videos]
        for first in range(0, len(pieces), batch_size):
            part = pieces[first : first + batch_size]
            batch = Batch(cut_windows([(videos[row].inputs, start) for row, start in part], length)).to(self.device)
            outputs = {name: values.cpu().numpy() for name, values in self.predict_step(batch).items()}
            for name, values in (outputs | {"fade": np.ones((len(part), length, 1))}).items():
                for (row, start), window in zip(part, values * fade, strict=True):
                    total = sums[row].setdefault(name, np.zeros((len(videos[row]) + 2 * length, window.shape[1])))
                    total[length + start :][:length] += window
        results = []
        for video, totals in zip(videos, sums, strict=True):
            share = video.inputs["face"].numpy()[:, None] / totals.pop("fade")[length:-length]
            results.append({name: values[length:-length] * share for name, values in totals.items()})
        if not all(np.isfinite(result["probabilities"]).all() for result in results):
            raise Diverged("The trained model's outputs are not finite, so there is no score. Lower model.lr.")
        return results

    @property
    def decoders(self) -> list[Decoder]:
        return [Decoder(*numbers) for numbers in np.reshape(self.thresholds, (-1, len(Decoder._fields))).tolist()]

    def fit_thresholds(self, data: TrainingSide) -> None:
        self.eval()._fit_decoders(data)

    def _fit_decoders(self, data: TrainingSide) -> float:
        """Chooses the thresholds and lengths on the validation videos, and returns their F1."""
        videos, truths = zip(*data.videos(data.fold.validation), strict=True)
        curves = [result["probabilities"] for result in self.predict_videos(videos)]
        trained = [event for _, events in data.videos(data.fold.train) for event in events]
        kinds = KINDS if curves[0].shape[1] == len(KINDS) and trained[0].kind else ("",)
        self.thresholds, hits, events = [], 0, 0
        for place, kind in enumerate(kinds):
            own = [curve[:, place] if kind else curve.max(1) for curve in curves]
            true = [[one for one in truth if kind in ("", one.kind)] for truth in truths]
            lengths = [one.end - one.start + 1 for one in trained if kind in ("", one.kind)]
            decoder, its_hits, reported = (
                fit_decoder(own, true, median(lengths)) if lengths else (Decoder(math.inf), 0, 0)
            )
            self.thresholds += decoder
            hits += its_hits
            events += reported + sum(map(len, true))
        return 2 * hits / max(events, 1)

    def validation_step(self, batch: Tensors, index: int) -> None:
        data: Any = self.trainer.datamodule  # type: ignore[attr-defined]
        side = data.side if hasattr(data, "side") else data.training_side()
        self.log("validation/f1", self._fit_decoders(side), batch_size=1)


class SpottingNetwork(Network, Spotter):
    def _check_output(self, output: Output) -> None:
        frames = self.recipe.timeline.window
        found = tuple(output.logits.shape)
        require_setting(
            found in ((2, frames), (2, frames, 1), (2, frames, 2)),
            f"{self._name} must return logits (B, T), or (B, T, 2) for micro and macro, but gives {found} for 2 "
            f"windows of {frames} frames.",
        )
        wanted = 2, frames, len(self.classes)
        require_setting(
            output.class_logits is None or output.class_logits.shape == wanted,
            f"The class_logits of {self._name} must be (B, T, {wanted[2]}). Give its constructor num_classes.",
        )
