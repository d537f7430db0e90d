"""A run's errors and classes, each clip explained by the model that held it out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from mer_lightning.clip import Clip
from mer_lightning.config.classes import model_class_and_arguments
from mer_lightning.config.config import Config
from mer_lightning.errors import OtherRun, require
from mer_lightning.explaining.cases import (
    Case,
    Prediction,
    errors_among,
    examples_of,
    predictions_of,
    spread,
    unchanged_data,
)
from mer_lightning.explaining.evidence import Evidence, Grid, evidence, grids_of
from mer_lightning.io import layout
from mer_lightning.models import Model, Trained
from mer_lightning.models.loading import load_models
from mer_lightning.preprocess.cache import Cache
from mer_lightning.preprocess.compute import as_served
from mer_lightning.preprocess.prepare import Prepared
from mer_lightning.preprocess.recipe import Tensors
from mer_lightning.progress import bar
from mer_lightning.runs.fold_run import FoldRun
from mer_lightning.runs.run import Run

MOST_MEMBERS = 3  # of an evaluation's averaged models

# By how much the logarithm of a probability may differ from the stored one. This computes in float32 on the CPU.
_TOLERANCE = 0.02
_ROUGH_TOLERANCE = 0.25  # for a fold that had a GPU or mixed precision
_NEGLIGIBLE = 1e-4  # probability


@dataclass(frozen=True)
class Explained:
    """One explained clip. Its `evidence` is positive where the input speaks for what the `case` asks about."""

    case: Case
    evidence: Evidence = field(repr=False)
    clip: Clip = field(repr=False)
    prepared: Prepared = field(repr=False)


@dataclass(frozen=True)
class ClassMean:
    """The evidence for a class in some of the `total` clips that truly have it."""

    name: str
    total: int
    examples: list[Explained] = field(repr=False)

    @property
    def maps(self) -> dict[str, np.ndarray]:
        """The mean maps of the class, or none if no model has it.

        Each clip weighs the same, however strong its evidence.
        """
        return _mean([_of_unit_size(one.evidence) for one in self.examples])


@dataclass(frozen=True, repr=False)
class Explanation:
    """A run's errors and classes, with the evidence for each, as `mer explain` shows them.

    Attributes:
        errors: The explained errors, the most confident first.
        classes: The mean evidence for each class.
        wrong: For every clip with an error, in how many seeds it has one.
        tested: For every clip, in how many seeds it has a prediction.
        notes: What is left out, and why.
    """

    run: Run
    errors: list[Explained]
    classes: list[ClassMean]
    wrong: dict[str, int]
    tested: dict[str, int]
    notes: list[str]
    grids: dict[str, Grid]
    cache: Cache

    def __repr__(self) -> str:
        return f"Explanation({len(self.errors)} of the {len(self.wrong)} errors of {self.run!r})"


def explain(run: Run, most: int, root: Path | None = None) -> Explanation:
    """Explains up to `most` of a run's errors, and as many clips of each class. `root` is where the data lies now."""
    config = Config(run.settings)
    task = run.task
    require(not config.recipe.is_timed, f"Only clips are explained. {run.folder}/report.html draws a spotter's errors.")
    fold_runs, notes = _fold_runs(run, _is_evaluation(config))
    predictions = [prediction for fold_run in fold_runs for prediction in predictions_of(fold_run, task)]
    require(predictions, f"{run.folder} has no test clips, and so no errors. A --final model needs mer evaluate first.")
    errors, wrong = errors_among(predictions, task)
    examples = {name: examples_of(name, predictions, task) for name in run.record["classes"]}
    chosen = {name: spread(cases, most) for name, cases in examples.items() if cases}
    cases = [*errors[:most], *(case for of_class in chosen.values() for case in of_class)]
    corpus, data_notes = unchanged_data(run, root, predictions)
    notes += data_notes
    if tuned := (run.metrics or {}).get("tuned"):
        notes.append(f"TUNED: {tuned}")
    cache = corpus.cache
    rows = {clip.name: row for row, clip in enumerate(corpus.target_clips)}
    explained = dict.fromkeys(rows[case.prediction.clip] for case in cases)
    grids = grids_of(cache.recipe, [corpus.prepared[row] for row in explained])

    done: dict[Case, Explained] = {}
    with bar("Explaining", len(cases)) as advance:
        for fold_run, model in _models(run, config, cases):
            members = model.members if isinstance(model, Trained) else [model]
            if len(members) > MOST_MEMBERS:
                notes.append(f"It averages {len(members)} models, and the maps are the mean of {MOST_MEMBERS} of them.")
            for case in (case for case in cases if case.prediction.fold_run == fold_run):
                clip = corpus.clips[rows[case.prediction.clip]]
                prepared = corpus.prepared[rows[case.prediction.clip]]
                _refuse_other_prediction(model, _batch(prepared), case.prediction, config)
                if case.about in model.classes:
                    done[case] = Explained(case, _evidence(members, _batch(prepared), grids, case), clip, prepared)
                advance()

    classes = [
        ClassMean(name, len(examples[name]), [done[case] for case in of_class if case in done])
        for name, of_class in chosen.items()
    ]
    tested = Counter(prediction.clip for prediction in predictions)
    return Explanation(run, [done[case] for case in errors[:most]], classes, wrong, tested, notes, grids, cache)


def _is_evaluation(config: Config) -> bool:
    return issubclass(model_class_and_arguments(config["model"])[0], Trained)


def _fold_runs(run: Run, is_evaluation: bool) -> tuple[list[FoldRun], list[str]]:
    finished = [fold_run for fold_run in run.fold_runs if fold_run.finished]
    require(finished, f"{run.folder} has no finished fold yet. See mer status.")
    fold_runs = [fold_run for fold_run in finished if is_evaluation or (fold_run.folder / layout.WEIGHTS).exists()]
    require(fold_runs, f"{run.folder} has no weights to explain. Train it into another --out with --keep_weights true.")
    notes = []
    if len(finished) < len(run.fold_runs):
        notes.append(f"The run is partial: it has finished {len(finished)} of its {len(run.fold_runs)} folds.")
    if len(fold_runs) < len(finished):
        notes.append(
            f"Only {len(fold_runs)} of the {len(finished)} finished folds have weights. The others are left out."
        )
    return fold_runs, notes


def _models(run: Run, config: Config, cases: Sequence[Case]) -> Iterator[tuple[FoldRun, Model]]:
    """Yields the model of each case's fold, one at a time, since a run's weights can be gigabytes."""
    for fold_run in dict.fromkeys(case.prediction.fold_run for case in cases):
        if _is_evaluation(config):
            model = config.model(run.record["classes"])
        else:
            (model,) = load_models(fold_run.folder / layout.WEIGHTS)
        yield fold_run, model.eval().requires_grad_(False)


def _batch(prepared: Prepared) -> Tensors:
    return {key: tensor[None].clone() for key, tensor in as_served(prepared.load()).items()}


@torch.no_grad()
def _refuse_other_prediction(model: Model, batch: Tensors, stored: Prediction, config: Config) -> None:
    now = model.predict_step(batch)["probabilities"][0].double().numpy()
    then = np.array([stored.probabilities.get(name, 0) for name in model.classes])
    differences = np.abs(np.log(now + _NEGLIGIBLE) - np.log(then + _NEGLIGIBLE))
    had_gpu = stored.fold_run.record().get("hardware", {}).get("gpus")
    is_rough = had_gpu or config["trainer"].get("precision") not in (None, "32-true")
    worst = differences.argmax()
    require(
        differences[worst] <= (_ROUGH_TOLERANCE if is_rough else _TOLERANCE),
        f"The model of {stored.fold_run.name} now gives {stored.clip} a probability of {now[worst]:.4g} for "
        f"{model.classes[worst]}, but the run stored {then[worst]:.4g}. So the data, the weights or the code have "
        "changed, or the model's predictions are random. Restore them, or train again.",
        OtherRun,
    )


def _evidence(members: Sequence[Model], batch: Tensors, grids: dict[str, Grid], case: Case) -> Evidence:
    """Returns the mean evidence of the members that have the class.

    If none has it, it is a unit that they also give.
    """
    knowing = [member for member in members if case.about in member.classes] or members
    found = [evidence(member, batch, grids, case.about) for member in spread(knowing, MOST_MEMBERS)]
    sign = -1 if case.is_denied else 1
    maps = {key: sign * values for key, values in _mean([one.maps for one in found]).items()}
    return Evidence(" and ".join(sorted({one.method for one in found})), maps, found[0].made)


def _mean(maps: Sequence[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {key: np.mean([one[key] for one in maps], 0) for key in (maps[0] if maps else ())}


def _of_unit_size(found: Evidence) -> dict[str, np.ndarray]:
    size = found.size or 1
    return {key: values / size for key, values in found.maps.items()}
