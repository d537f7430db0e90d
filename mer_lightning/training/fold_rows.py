"""The rows of a fold's tables of clips and predictions."""

import random
from collections.abc import Sequence
from typing import Any

import torch

from mer_lightning.clip import Clip
from mer_lightning.data import ClipDataModule
from mer_lightning.errors import Diverged
from mer_lightning.models import Classifier
from mer_lightning.runs.job import CLIP_COLUMNS, Job

Rows = list[dict[str, Any]]


def names_of(clip: Clip) -> dict[str, Any]:
    return dict(zip(CLIP_COLUMNS, (clip.dataset, clip.subject, clip.id), strict=True))


@torch.no_grad()
def prediction_rows(model: Classifier, data: ClipDataModule, rows: Sequence[int], job: Job, classes: list[str]) -> Rows:
    """A plain loop on one rank, since Lightning's test loop pads small folds with copies under DDP."""
    model.eval()
    corpus, results = data.load(), []
    seen = {corpus.prepared[row].content for row in data.fold.train}
    first_names = {clip.person: f"{clip.dataset}/{clip.subject}" for clip in corpus.clips if not clip.same_as}
    outputs = [model.predict_step(batch) for batch in data.batches(rows)]
    columns = {name: torch.cat([output[name] for output in outputs]).cpu() for name in (outputs[0] if outputs else ())}
    if outputs and not columns["probabilities"].isfinite().all():
        raise Diverged("The trained model's outputs are not finite, so there is no score. Lower model.lr.")
    for i, row in enumerate(rows):
        clip, probabilities = corpus.clips[row], columns["probabilities"][i]
        by_class = dict(zip(model.classes, probabilities.tolist(), strict=True))
        result = names_of(clip) | {"seed": job.seed, "fold": job.fold, "label": clip.emotion}
        result["prediction"] = model.classes[int(probabilities.argmax())]
        result |= {f"p_{name}": f"{by_class.get(name, 0):.9g}" for name in classes}
        if "apex" in columns:
            result["frames"] = " ".join(str(clip.number(position)) for position in columns["frames"][i].tolist())
            result["apex"] = clip.number(int(columns["apex"][i]))
            result["flow_evaluations"] = int(columns["flow_evaluations"][i])
        if model.recipe.inputs == "still":
            result["duplicate"] = corpus.prepared[row].content in seen
        if clip.same_as:
            result["person"] = first_names.get(clip.same_as, clip.same_as)
        results.append(result)
    return results


@torch.no_grad()
def has_collapsed(model: Classifier, data: ClipDataModule) -> bool:
    """Whether the model answers one class for all its own training clips, those of the source domain aside."""
    model.eval()
    rows, answers = [row for row in data.fold.train if row < data.load().targets], set[int]()
    if len({clip.emotion for clip in data.clips(rows)}) < 2:
        return False
    random.Random(0).shuffle(rows)  # clips are sorted by name, and often so by class; mixed, one batch usually tells
    for batch in data.batches(rows):
        answers.update(model.predict_step(batch)["probabilities"].argmax(1).tolist())
        if len(answers) > 1:
            return False
    return True
