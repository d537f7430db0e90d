"""Scores of predictions pooled over folds."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mer_lightning.errors import UserError
from mer_lightning.evaluation import bootstrap
from mer_lightning.evaluation.tasks import EMOTION, Task

_TEXT = ["seed", "dataset", "subject", "clip", "fold", "person"]
_FLAGS = ["duplicate", "collapsed"]
_MOST_PLACES = 4000


def as_predictions(rows: Iterable[Mapping[str, Any]], task: Task = EMOTION) -> pd.DataFrame:
    """Makes the table that is scored from rows such as a run writes, which need only `clip` and the task's `columns`.

    The result has the text columns `seed`, `dataset`, `subject` (empty for unknown people), `clip`, `label`,
    `prediction` and `fold`, and:

    - `name`: the clip's full name.
    - `person`: what intervals resample, which is the subject or, without one, the clip.
    - `duplicate`: whether the picture is also on the training side.
    - `collapsed`: whether the fold's model predicts one class for all its own training clips.
    - The two `columns` of any secondary task.
    """
    others = [*_TEXT, *_FLAGS, *(task.secondary.columns if task.secondary else ())]
    table = pd.DataFrame(list(rows), columns=[*task.columns, *others], dtype=object).fillna("").astype(str)
    table.columns = pd.Index(["label", "prediction", *others])
    table[_FLAGS] = table[_FLAGS] == "True"
    subjects = _joined(table["dataset"], table["subject"])
    table["name"] = _joined(subjects, table["clip"])
    people = table["person"].where(table["person"] != "", subjects)
    table["person"] = people.where(table["subject"] != "", table["name"])
    return table


def of_secondary(task: Task, table: pd.DataFrame) -> pd.DataFrame:
    """The predictions for a secondary `task`, on the clips that have a label for it."""
    label, prediction = task.columns
    return table.assign(label=table[label], prediction=table[prediction])[table[label] != ""]


def _joined(first: pd.Series, second: pd.Series) -> pd.Series:
    return (first + "/" + second).where((first != "") & (second != ""), first + second)


def classes_of(task: Task, *tables: pd.DataFrame) -> list[str]:
    return task.classes(name for table in tables for side in ("label", "prediction") for name in table[side].unique())


def counts_by(task: Task, table: pd.DataFrame, groups: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """Returns the task's counts for each group of rows. `groups` gives each row's, numbered from 0."""
    true, predicted = (task.targets(table[side].tolist(), classes) for side in ("label", "prediction"))
    return task.counts(groups, true, predicted, len(classes))


def counts_by_seed(task: Task, table: pd.DataFrame, groups: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """Returns the counts (seeds, groups, ...) of each seed, in sorted order. Every seed has all the groups."""
    seeds, _ = pd.factorize(table["seed"], sort=True)
    count = groups.max() + 1
    flat = counts_by(task, table, seeds * count + groups, classes)
    return flat.reshape(-1, count, *flat.shape[1:])


def counts_by_fold(task: Task, runs: Sequence[pd.DataFrame], folds_of: pd.DataFrame) -> list[np.ndarray]:
    """Returns each run's counts (seeds, folds, ...), by the folds that one table names. All have the same clips."""
    each_clip = folds_of.drop_duplicates("name")
    folds, _ = pd.factorize(each_clip["fold"])
    clips = pd.Index(each_clip["name"])
    classes = classes_of(task, *runs)
    return [counts_by_seed(task, table, folds[clips.get_indexer(table["name"])], classes) for table in runs]


def counts_by_person(task: Task, runs: Sequence[pd.DataFrame]) -> tuple[list[np.ndarray], np.ndarray]:
    """Returns the counts (seeds, people, ...) of each of some runs on the same clips, and `sizes`.

    `sizes` (people,) says how many people each place stands for. That is one, unless there are too many to resample
    one by one: then those with the same outcomes in every run share a place.
    """
    classes = classes_of(task, *runs)
    people = pd.Index(runs[0]["person"].unique()).sort_values()
    sizes = np.ones(len(people), int)
    if len(people) > _MOST_PLACES:
        people, sizes = _one_of_each_kind(runs)
    counts = []
    for table in runs:
        table = table[people.get_indexer(table["person"]) >= 0]
        counts.append(counts_by_seed(task, table, people.get_indexer(table["person"]), classes))
    return counts, sizes


def _one_of_each_kind(runs: Sequence[pd.DataFrame]) -> tuple[pd.Index, np.ndarray]:
    """A person for each set of outcomes, and how many people have it."""
    outcomes = pd.concat([table.assign(run=run) for run, table in enumerate(runs)])
    hashes = pd.util.hash_pandas_object(outcomes[["run", "seed", "label", "prediction"]], index=False)
    kinds = hashes.groupby(outcomes["person"].to_numpy()).sum()  # a sum does not depend on the order of the clips
    _, first, sizes = np.unique(kinds.to_numpy(), return_index=True, return_counts=True)
    return kinds.index[first], sizes


FORMAT_VERSION = 1


def pooled(task: Task, table: pd.DataFrame) -> dict[str, Any]:
    """The task's scores of each seed's clips, averaged over the seeds, and the number of clips."""
    seeds, names = pd.factorize(table["seed"])
    scores = task.scores(counts_by(task, table, seeds, classes_of(task, table)))
    return {name: round(float(values.mean()), 7) for name, values in scores.items()} | {"n": len(table) // len(names)}


def score(table: pd.DataFrame, task: Task = EMOTION, unlearnable: Sequence[str] | None = None) -> dict[str, Any]:
    """Scores predictions, and returns what `metrics.json` holds. docs/runs.md describes each key.

    Args:
        table: The predictions, as `as_predictions` gives them.
        task: What they predict.
        unlearnable: The classes that a run knows it cannot learn.
    """
    seeds = dict(list(table.groupby("seed")))
    _require_same_clips(seeds)
    first_seed = next(iter(seeds.values()))
    classes = classes_of(task, table)
    (counts,), sizes = counts_by_person(task, [table])
    majority = task.constant_prediction(first_seed["label"].tolist())
    per_seed = {seed: pooled(task, rows) for seed, rows in seeds.items()}
    per_subject = _per_subject(task, table, len(seeds))
    collapsed = table[table["collapsed"]]
    metrics = {
        "format_version": FORMAT_VERSION,
        "task": task.name,
        **pooled(task, table),
        task.subject_mean: float(per_subject[task.subject_score].mean()) if len(per_subject) else None,
        "intervals": _intervals(task, counts, sizes),
        "majority": {"class": majority, **pooled(task, first_seed.assign(prediction=majority))},
        "classes": classes,
        **task.details(np.tensordot(sizes, counts, (0, 1)), classes),
        "per_seed": per_seed,
        "seed_std": None,
        "per_dataset": {name: pooled(task, rows) for name, rows in table.groupby("dataset") if name},
        "per_subject": per_subject.to_dict("index"),
        "collapsed": sorted(set("seed_" + collapsed["seed"] + "/" + collapsed["fold"])),
        **unlearnable_scores(task, table, unlearnable),
    }
    if len(seeds) > 1:
        metrics["seed_std"] = pd.DataFrame(per_seed.values()).filter(task.titles).std().to_dict()
    for seed, rows in seeds.items():
        further = task.score_further(*(rows[column].tolist() for column in ("person", "label", "prediction")))
        scores = per_seed[seed] if len(seeds) > 1 else metrics
        if scores.get("intervals") and further.get("intervals"):
            further["intervals"] = scores["intervals"] | further["intervals"]
        scores |= further
    if 0 < table["duplicate"].sum() < len(table):
        metrics["without_duplicates"] = pooled(task, table[~table["duplicate"]])
    if task.secondary:
        metrics["secondary_classes"] = task.secondary.classes()
        if len(labelled := of_secondary(task.secondary, table)):
            _add_secondary(metrics, score(labelled, task.secondary, unlearnable=()), task.secondary)
    return metrics


def _add_secondary(metrics: dict[str, Any], secondary: dict[str, Any], task: Task) -> None:
    """Sets a secondary task's scores and details beside the main ones. Where both have a name, the main one stays."""
    metrics[f"n_{task.name}"] = secondary["n"]
    metrics["majority"]["secondary_class"] = secondary["majority"]["class"]
    parts = [(metrics[key], secondary[key]) for key in ("intervals", "majority", "seed_std")]
    parts.append((metrics.get("without_duplicates"), secondary.get("without_duplicates")))
    for key in ("per_seed", "per_dataset"):
        parts += [(metrics[key][name], scores) for name, scores in secondary[key].items()]
    for ours, theirs in (*parts, (metrics, secondary)):
        if ours and theirs:
            ours |= {name: value for name, value in theirs.items() if name not in ours}


def _require_same_clips(seeds: dict[str, pd.DataFrame]) -> None:
    clips = {seed: set(zip(rows["name"], rows["label"], strict=True)) for seed, rows in seeds.items()}
    first, *others = clips
    for seed in others:
        if differing := clips[seed] ^ clips[first]:
            raise UserError(
                f"Seeds {first} and {seed} differ in clips or labels, such as {min(differing)[0]}. "
                "Scores are averaged only over seeds that cover the same clips."
            )


def _per_subject(task: Task, table: pd.DataFrame, seeds: int) -> pd.DataFrame:
    named = table[table["subject"] != ""]
    if named.empty:
        return pd.DataFrame()
    groups, people = pd.factorize(named["person"], sort=True)
    scores = task.scores(counts_by(task, named, groups, classes_of(task, named)))[task.subject_score]
    return pd.DataFrame({"n": np.bincount(groups) // seeds, task.subject_score: scores}, index=people)


def unlearnable_scores(task: Task, table: pd.DataFrame, classes: Sequence[str] | None = None) -> dict[str, Any]:
    """Returns the classes that are tested on with no training clip, and the scores without them.

    By default they are the classes that only one subject has.
    """
    if classes is None:
        classes = _of_one_subject(task, table)
    tested = {name for label in table["label"].unique() for name in task.classes_in(label)}
    result: dict[str, Any] = {"unlearnable": sorted(tested & set(classes))}
    if result["unlearnable"] and tested - set(classes):
        rest, is_kept = task.without(classes, table["label"].tolist())
        result["without_unlearnable"] = pooled(rest, table[is_kept])
    return result


def _of_one_subject(task: Task, table: pd.DataFrame) -> list[str]:
    people = table["person"].where(table["subject"] != "", "")
    if len(set(people) - {""}) < 2:
        return []
    shown_by = defaultdict(set)
    for label, person in set(zip(table["label"], people, strict=True)):
        for name in task.classes_in(label):
            shown_by[name].add(person)
    return sorted(name for name, who in shown_by.items() if len(who) == 1 and "" not in who)


def _intervals(task: Task, counts: np.ndarray, sizes: np.ndarray) -> dict[str, list[float]] | None:
    if sizes.sum() < bootstrap.FEWEST_PEOPLE:
        return None
    draws = bootstrap.draw_subjects(task.support(counts[0]), sizes)
    if not len(draws):
        return None
    samples = bootstrap.resampled(task, counts, draws)
    samples[task.subject_mean] = draws @ task.scores(counts)[task.subject_score].mean(0) / sizes.sum()
    return {name: bootstrap.interval(values) for name, values in samples.items()}
