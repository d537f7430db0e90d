"""Training clips: drawn faces that act, filmed by a poor or good camera, and preprocessed like any user's video."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import torch

from benchmarks.weights.acting import SyntheticClip
from mer_lightning.clip import Clip
from mer_lightning.errors import UnusableClip
from mer_lightning.labels import MEGC2019
from mer_lightning.preprocess.compute import compute_inputs, faces_of
from mer_lightning.preprocess.recipe import Recipe, Tensors
from mer_lightning.synthetic.expressions import Expressions, draw_expressions
from mer_lightning.synthetic.portrait import Portrait

NONE = len(MEGC2019)  # the label of a clip without an expression
_WITHOUT_EXPRESSION = 0.45
_ENDING_AT_THE_APEX = 0.08


def film_clips(count: int, recipe: Recipe, bold: bool, seed: int) -> Tensors:
    """Clips of subtle or `bold` acting: their inputs, `label` (count,) and the units `shown` (count, units, 2)."""
    rng = np.random.default_rng(seed)
    clips: list[Tensors] = []
    with tempfile.TemporaryDirectory() as folder, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        while len(clips) < count:
            expression = draw_expressions(1)
            if rng.random() < _WITHOUT_EXPRESSION:
                expression = Expressions(torch.tensor([NONE]), 0 * expression.strengths)
            acting = SyntheticClip(Portrait(rng), expression.strengths[0], recipe.window.frames, bold, rng)
            files = _filmed(acting.pictures(), Path(folder), rng)
            apex = len(files) // 2
            offset = apex if rng.random() < _ENDING_AT_THE_APEX else None
            clip = Clip("drawn", None, "", None, files, fps=15, apex=apex, offset=offset, cropped=True)
            try:
                faces = faces_of(clip, recipe, "window")
            except UnusableClip:  # the head has moved too far to be followed
                continue
            finally:
                for file in files:  # overwriting one would wait for the disk
                    file.unlink()
            inputs = compute_inputs(recipe, [{"window": faces}], torch.device("cpu"))
            inputs["movement"] = inputs["movement"].half()
            clips.append(inputs | {"label": expression.labels, "shown": expression.shown})
    return joined(clips)


def joined(batches: list[Tensors]) -> Tensors:
    return {key: torch.cat([batch[key] for batch in batches]) for key in batches[0]}


def _filmed(pictures: Iterable[np.ndarray], folder: Path, rng: np.random.Generator) -> tuple[Path, ...]:
    """As JPEG files, at one of many resolutions, exposures, levels of noise and qualities."""
    scale = rng.uniform(0.5, 1)
    exposure = rng.uniform(0.5, 1.1)
    flicker = rng.uniform(0, 0.01)
    noise = np.exp(rng.uniform(np.log(0.15), np.log(2.2)))
    quality = [cv2.IMWRITE_JPEG_QUALITY, min(100, int(rng.integers(70, 115)))]
    files = []
    for number, picture in enumerate(pictures):
        small = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        seen = small * exposure * rng.normal(1, flicker) + noise * rng.standard_normal(small.shape, np.float32)
        files.append(folder / f"{number}.jpg")
        files[-1].write_bytes(cv2.imencode(".jpg", seen.round().clip(0, 255).astype(np.uint8), quality)[1].tobytes())
    return tuple(files)
