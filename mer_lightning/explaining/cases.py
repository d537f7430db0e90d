"""Choosing which of a run's stored predictions are explained, and for which class."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mer_lightning.config.config import Config
from mer_lightning.config.identity import changed_data
from mer_lightning.data import ClipDataModule
from mer_lightning.data.corpus import Corpus
from mer_lightning.errors import OtherRun, require
from mer_lightning.evaluation.tasks import Task
from mer_lightning.io import layout
from mer_lightning.io.files import read_csv
from mer_lightning.runs.fold_run import CLIP_COLUMNS, FoldRun
from mer_lightning.runs.run import Run

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Prediction:
    """A row of a fold's `predictions.csv`."""

    fold_run: FoldRun
    clip: str
    label: str
    predicted: str
    probabilities: dict[str, float]


@dataclass(frozen=True, eq=False)
class Case:
    """The question why a prediction has the class `about` or, if it `is_denied`, why it lacks it."""

    prediction: Prediction
    about: str
    is_denied: bool = False

    @property
    def confidence(self) -> float:
        probability = self.prediction.probabilities[self.about]
        return 1 - probability if self.is_denied else probability


def predictions_of(fold_run: FoldRun, task: Task) -> list[Prediction]:
    label, predicted = task.columns
    return [
        Prediction(
            fold_run,
            "/".join(filter(None, (row[name] for name in CLIP_COLUMNS))),
            row[label],
            row[predicted],
            {name.removeprefix("p_"): float(value) for name, value in row.items() if name.startswith("p_")},
        )
        for row in read_csv(fold_run.folder / layout.PREDICTIONS)
    ]


def errors_among(predictions: Sequence[Prediction], task: Task) -> tuple[list[Case], Counter[str]]:
    """Returns each wrong clip's most confident error, in that order, and in how many seeds each clip is wrong."""
    errors = [case for prediction in predictions if (case := _error(prediction, task))]
    # Many predictions round to a probability of 1, and then the label's still tells them apart.
    errors.sort(key=lambda case: (-case.confidence, case.prediction.probabilities.get(case.prediction.label, 0)))
    first: dict[str, Case] = {}
    for case in errors:
        first.setdefault(case.prediction.clip, case)
    return list(first.values()), Counter(case.prediction.clip for case in errors)


def _error(prediction: Prediction, task: Task) -> Case | None:
    """Returns a prediction's error, if it has one. Of several wrong units, that is the most confident."""
    errors = task.errors(prediction.label, prediction.predicted)
    cases = [Case(prediction, name, is_denied) for name, is_denied in errors]
    return max(cases, key=lambda case: case.confidence, default=None)


def examples_of(name: str, predictions: Sequence[Prediction], task: Task) -> list[Case]:
    """Returns one case for each clip that truly has this class. The seeds take turns."""
    by_clip: dict[str, list[Prediction]] = {}
    for prediction in predictions:
        if name in task.classes_in(prediction.label):
            by_clip.setdefault(prediction.clip, []).append(prediction)
    return [Case(by_clip[clip][turn % len(by_clip[clip])], name) for turn, clip in enumerate(sorted(by_clip))]


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """Picks at most this many items, evenly spaced from the first to the last."""
    return [items[place] for place in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


_SOURCE = "source clips"  # among `Corpus.aspects`


def unchanged_data(run: Run, root: Path | None, predictions: Sequence[Prediction]) -> tuple[Corpus, list[str]]:
    """Loads all the run's clips with their inputs, and returns them with notes on what could not be compared.

    `root` is where the data lies now. The source domain is never explained, so it may be gone.
    """
    config = Config(run.settings)
    if root:
        config = config.changed(data={"init_args": config["data"]["init_args"] | {"root": str(root.absolute())}})
    missing = " or ".join(_missing_roots(config["data"]))
    require(not missing, f"The run's data is not at {missing}. Put it back, or say where it is with --data.root.")
    notes = []
    lacks_source = config["source"] and _missing_roots(config["source"])
    if lacks_source:
        config = config.changed(source=None)
        notes.append("The source domain is no longer where it was, so it was not compared with the run's.")

    data = config.datamodule()
    _refuse_other_labels(run, data, predictions)
    corpus = _loaded(run, data, predictions)
    if stored := run.record.get("data"):
        aspects = corpus.aspects()
        if lacks_source:
            del aspects[_SOURCE]
        parts = changed_data(stored, stored | aspects)
        _refuse_if(parts, run, f"its {parts} differ")
    else:
        notes.append("The data was compared with the run's only by its labels and the explained predictions.")
    return corpus, notes


def _missing_roots(setting: Mapping[str, Any]) -> list[str]:
    """The places that the `data` or `source` of a run names, and that are gone. A pool has several."""
    arguments = setting["init_args"]
    roots = arguments.get("root"), *(arguments.get("roots") or {}).values()
    return [root for root in roots if root and not Path(root).exists()]


def _refuse_other_labels(run: Run, data: ClipDataModule, predictions: Sequence[Prediction]) -> None:
    """Refuses a tested clip that is gone or has another label, by name and before any pixel is read."""
    listed = {clip.name: clip for clip in data.listings[0].clips}
    for one in predictions:
        _refuse_if(one.clip not in listed, run, f"{one.clip}, which the run tested, is gone")
        now = data.task.label(listed[one.clip])
        _refuse_if(now != one.label, run, f"{one.clip} is labelled {now}, but was {one.label} in the run")


def _loaded(run: Run, data: ClipDataModule, predictions: Sequence[Prediction]) -> Corpus:
    """Loads the run's clips. One that has become unusable is refused as a change, and not skipped."""
    run_skipped = data.skip_unusable
    data.skip_unusable = True
    corpus = data.load()
    tested = {one.clip for one in predictions}
    for problem in corpus.problems:
        is_new = problem.kind == "unusable" and (problem.clip in tested or not run_skipped)
        _refuse_if(is_new, run, f"{problem.clip} cannot be used ({problem.message})")
    return corpus


def _refuse_if(has_changed: object, run: Run, cause: str) -> None:
    require(
        not has_changed,
        f"The data has changed since {run.folder} was made: {cause}. Restore it, name a copy of it as it was with "
        "--data.root, or train again and explain the new run.",
        OtherRun,
    )
