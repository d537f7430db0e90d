"""The rows of a fold's tables of clips and predictions."""

import random
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import torch

from mer_lightning.clip import Clip
from mer_lightning.data import ClipDataModule, TrainingSide
from mer_lightning.errors import Diverged, require
from mer_lightning.models.embedding import predicted_with_features
from mer_lightning.models.model import Model
from mer_lightning.preprocess.recipe import Tensors
from mer_lightning.runs.fold_run import CLIP_COLUMNS, FoldRun

Rows = list[dict[str, Any]]

_CLIPS_AT_A_GLANCE = 16


def names_of(clip: Clip) -> dict[str, Any]:
    return dict(zip(CLIP_COLUMNS, (clip.dataset, clip.subject, clip.id), strict=True))


@torch.no_grad()
def outputs_of(model: Model, batches: Iterable[Tensors]) -> Tensors:
    """Returns all of a model's outputs for some batches, joined on the CPU.

    It is a plain loop on one rank, since Lightning's test loop pads small folds with copies under DDP.
    """
    model.eval()
    outputs = [predicted_with_features(model, batch) for batch in batches]
    return {name: torch.cat([output[name] for output in outputs]).cpu() for name in outputs[0]} if outputs else {}


@torch.no_grad()
def prediction_rows(
    model: Model,
    joined: Tensors,
    data: ClipDataModule,
    side: TrainingSide,
    rows: Sequence[int],
    fold_run: FoldRun,
    classes: list[str],
) -> Rows:
    """The table of predictions for the clips at these `rows`, from the model's `joined` outputs for them."""
    if not rows:
        return []
    shape = tuple(joined["probabilities"].shape)
    require(
        shape == (len(rows), len(model.classes)), f"The model gives {shape} for {len(rows)} clips of {model.classes}."
    )
    if not joined["probabilities"].isfinite().all():
        raise Diverged("The trained model's outputs are not finite, so there is no score. Lower model.lr.")
    corpus = data.load()
    trained_on = {corpus.prepared[row].content for row in side.fold.train}
    scored = data.task.heads(classes)
    given = {head.key: head for head in model.task.heads(model.classes)}
    for head in scored:
        require(head.key in joined, f"The model's predict_step gives no {head.key}, which the task scores.")
    predicted = {head.key: model.predicted_labels(joined, given[head.key]) for head in scored}
    results = describe_clips(data, rows, fold_run)
    for place, (row, result) in enumerate(zip(rows, results, strict=True)):
        clip = corpus.clips[row]
        output = {name: values[place] for name, values in joined.items()}
        for head in scored:
            result |= dict(zip(head.task.columns, (head.task.label(clip), predicted[head.key][place]), strict=True))
            by_class = dict(zip(given[head.key].classes, output[head.key].tolist(), strict=True))
            values = [by_class.get(name, 0) for name in head.classes]  # a fold may lack some
            result |= {f"p_{name}": f"{p:.9g}" for name, p in head.task.probabilities(values, head.classes).items()}
        for name, value in model.details(clip, output).items():
            result[name] = " ".join(map(str, value)) if isinstance(value, list) else value
        if not (model.recipe.needs_window or clip.is_array):
            result["duplicate"] = corpus.prepared[row].content in trained_on
    return results


def describe_clips(data: ClipDataModule, rows: Sequence[int], fold_run: FoldRun) -> Rows:
    first_names = cache(lambda: _first_names(data.load().clips))  # seldom needed, and the leak gauge asks every epoch
    results = []
    for clip in data.clips(rows):
        results.append(names_of(clip) | {"seed": fold_run.seed, "fold": fold_run.fold})
        if clip.person and (clip.same_as or data.namesakes):  # so that the table can be scored without the answer
            results[-1]["person"] = first_names().get(clip.person, clip.person)
    return results


def _first_names(clips: Iterable[Clip]) -> dict[str | None, str]:
    """Names each person by the subject who is not declared to be the same as another."""
    return {clip.person: f"{clip.dataset}/{clip.subject}" for clip in clips if not clip.same_as}


@torch.no_grad()
def has_collapsed(model: Model, data: TrainingSide) -> bool:
    """Whether the model predicts one class for all its own training clips, those of the source domain aside."""
    model.eval()
    rows = data.scored_rows()
    if len({data.task.as_prediction(str(data.task.label(clip))) for clip in data.clips(rows)}) < 2:
        return False
    random.Random(0).shuffle(rows)  # clips are sorted by name, and often so by class; mixed, a glance usually tells
    given: set[str] = set()
    for start in range(0, len(rows), _CLIPS_AT_A_GLANCE):
        for batch in data.batches(rows[start : start + _CLIPS_AT_A_GLANCE]):
            given.update(model.predicted_labels(model.predict_step(batch)))
        if len(given) > 1:
            return False
    return True
