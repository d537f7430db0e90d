"""The part of `evaluate` that scores spotting in long videos, which takes only a few of a run's settings."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from mer_lightning.api.arguments import as_path
from mer_lightning.config.layers import Layer, loaded, plain_key
from mer_lightning.errors import require_setting
from mer_lightning.io.settings_files import flatten
from mer_lightning.progress import log

if TYPE_CHECKING:
    from mer_lightning.readers.long_videos import LongVideos
    from mer_lightning.runs.spotting_run import SpottingRun

_SETTINGS = (
    *("task", "data", "data.root", "data.classes", "data.namesakes", "data.skip_unusable"),
    *("preprocess.align.yunet", "launch.workers", "out", "resume"),
)
_WITHOUT_EFFECT = "wandb.", "data.cache", "trainer.accelerator"


def _settings(layers: list[Layer]) -> dict[str, Any]:
    return {plain_key(key): value for layer in layers for key, value in flatten(layer.values).items()}


def _dataset(settings: dict[str, Any]) -> LongVideos | None:
    from mer_lightning.readers import spotting_set

    task = "spotting" if settings.get("task") == "spot" else settings.get("task")
    return spotting_set(settings.get("data", "Manifest"), task)


def asks_for_spotting(layers: list[Layer]) -> bool:
    return _dataset(_settings(layers)) is not None


def evaluate_spotting(model: Path, layers: list[Layer]) -> SpottingRun:
    import torch

    from mer_lightning.evaluation.leaks import check_answer
    from mer_lightning.inference.predict import Predictor
    from mer_lightning.inference.spotting_evaluation import evaluate
    from mer_lightning.training import process

    settings = _settings(layers)
    idle = [key for key in settings if key.startswith(_WITHOUT_EFFECT)]
    others = ", ".join(key for key in settings if key not in (*_SETTINGS, *idle))
    require_setting(not others, f"Scoring the spotter takes only {', '.join(_SETTINGS)}. Leave out {others}.")
    if idle:
        log.info("Scoring the spotter does not use %s.", ", ".join(idle))
    workers, skip_unusable = (loaded(settings.get(key)) for key in ("launch.workers", "data.skip_unusable"))
    require_setting(workers is None or (isinstance(workers, int) and workers > 0), "launch.workers must be 1 or more.")
    require_setting(isinstance(skip_unusable, bool | None), "data.skip_unusable must be true or false.")
    namesakes = loaded(settings.get("data.namesakes"))
    check_answer(namesakes)
    dataset = _dataset(settings)
    assert dataset is not None
    root = dataset.root(settings.get("data.root"))
    videos = dataset.videos(root, settings.get("data.classes") or ())
    yunet, out = (as_path(settings[key]) if settings.get(key) else None for key in ("preprocess.align.yunet", "out"))
    resume = bool(loaded(settings.get("resume")))
    process.configure(None)
    # Following the face is nearly all of the work, and a worker that is forked cannot use a GPU.
    predictor = Predictor(model, str(yunet) if yunet else None, torch.device("cpu"))
    return evaluate(predictor, videos, root, out, workers, bool(skip_unusable), namesakes, resume)
