"""What a fold stores for a paper beside its predictions: its embeddings, and its model's size."""

import random
from collections import defaultdict
from typing import Any

import numpy as np
from torch import Tensor

from mer_lightning.data import Batch, TrainingSide
from mer_lightning.models import Model
from mer_lightning.models.size import count
from mer_lightning.preprocess.generated import generated_batch
from mer_lightning.runs.embeddings import FoldEmbeddings
from mer_lightning.runs.fold_run import FoldRun
from mer_lightning.runs.size import Size, size_of
from mer_lightning.training.fold_rows import outputs_of
from mer_lightning.training.plan import Plan

_CLIPS_A_CENTRE = 32  # so that the centres cost a small part of one epoch


def embeddings_of(model: Model, side: TrainingSide, test: Tensor) -> FoldEmbeddings:
    """Returns the `test` clips' features (clips, D), with the centre of each class of the fold's training clips."""
    rows = side.scored_rows()
    random.Random(0).shuffle(rows)  # they are sorted by subject
    members = defaultdict(list)
    for row, clip in zip(rows, side.clips(rows), strict=True):
        for name in side.task.primary.classes_in(str(side.task.label(clip))):
            members[name].append(row)
    classes = [name for name in model.classes if name in members]
    features = [outputs_of(model, side.batches(members[name][:_CLIPS_A_CENTRE]))["features"] for name in classes]
    centres = np.array([one.float().mean(0).numpy() for one in features], np.float32)
    values = test.float().reshape(len(test), -1).numpy()
    return FoldEmbeddings(values, centres.reshape(len(classes), values.shape[1]), np.array(classes, str))


def size_record(model: Model, plan: Plan, fold_run: FoldRun) -> dict[str, Any]:
    """Returns the model's `size` for `fold.json`, unless another fold has it. The model is left on the CPU."""
    if size_of(plan.run).classes >= max(len(model.classes), 1):
        return {}
    fold = plan.folds[fold_run.fold]
    recipe = plan.data.recipe
    (batch,) = [generated_batch(recipe, 1)] if recipe.is_timed else plan.data.batches((fold.test or fold.train)[:1])
    clip = Batch({name: values.to("cpu", copy=True) for name, values in batch.items()})
    try:
        parameters, flops = count(model.cpu(), clip)
    except Exception as error:  # the user's code may need a GPU, and a trained fold is not lost for that
        fold_run.note(f"its parameters and FLOPs could not be counted: {error!r}")
        parameters = flops = None
    return {"size": Size(parameters, flops, max(len(model.classes), 1))._asdict()}
