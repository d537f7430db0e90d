"""Scores of predictions pooled over folds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mer_lightning.errors import UserError
from mer_lightning.evaluation import bootstrap
from mer_lightning.evaluation.predictions import classes_of, counts_by, counts_by_person
from mer_lightning.evaluation.tasks import TASK

FORMAT_VERSION = 1
_FEWEST_PEOPLE = 3  # resampling fewer would give a falsely narrow interval


def pooled(table: pd.DataFrame) -> dict[str, Any]:
    """The task's scores of each seed's clips, averaged over the seeds, and the number of clips."""
    seeds, names = pd.factorize(table["seed"])
    scores = TASK.scores(counts_by(table, seeds, classes_of(table)))
    return {name: round(float(values.mean()), 7) for name, values in scores.items()} | {"n": len(table) // len(names)}


def score(table: pd.DataFrame, unlearnable: Sequence[str] | None = None) -> dict[str, Any]:
    """What `metrics.json` holds; docs/runs.md describes each key.

    Args:
        table: From `as_predictions`.
        unlearnable: The classes that a run knows it cannot learn.
    """
    seeds = dict(list(table.groupby("seed")))
    _require_same_clips(seeds)
    first_seed = next(iter(seeds.values()))
    classes = classes_of(table)
    (counts,), sizes = counts_by_person([table], classes)
    majority = first_seed["label"].mode()[0]
    per_seed = {seed: pooled(rows) for seed, rows in seeds.items()}
    per_subject = _per_subject(table, len(seeds))
    collapsed = table[table["collapsed"]]
    metrics = {
        "format_version": FORMAT_VERSION,
        **pooled(table),
        "subject_mean_accuracy": float(per_subject["accuracy"].mean()) if len(per_subject) else None,
        "intervals": _intervals(counts, sizes),
        "majority": {"class": majority, **pooled(first_seed.assign(prediction=majority))},
        "classes": classes,
        "confusion": np.tensordot(sizes, counts, (0, 1)).mean(0).tolist(),
        "per_seed": per_seed,
        "seed_std": None,
        "per_dataset": {name: pooled(rows) for name, rows in table.groupby("dataset") if name},
        "per_subject": per_subject.to_dict("index"),
        "collapsed": sorted(set("seed_" + collapsed["seed"] + "/" + collapsed["fold"])),
        **unlearnable_scores(table, unlearnable),
    }
    if len(seeds) > 1:
        metrics["seed_std"] = pd.DataFrame(per_seed.values())[list(TASK.titles)].std().to_dict()
    if 0 < table["duplicate"].sum() < len(table):
        metrics["without_duplicates"] = pooled(table[~table["duplicate"]])
    return metrics


def _require_same_clips(seeds: dict[str, pd.DataFrame]) -> None:
    clips = {seed: set(zip(rows["name"], rows["label"], strict=True)) for seed, rows in seeds.items()}
    first, *others = clips
    for seed in others:
        if differing := clips[seed] ^ clips[first]:
            raise UserError(
                f"Seeds {first} and {seed} differ in clips or labels, such as {min(differing)[0]}. "
                "Scores are averaged only over seeds that cover the same clips."
            )


def _per_subject(table: pd.DataFrame, seeds: int) -> pd.DataFrame:
    named = table[table["subject"] != ""]
    is_right = (named["label"] == named["prediction"]).groupby(named["person"])
    return pd.DataFrame({"n": is_right.size() // seeds, "accuracy": is_right.mean()})


def unlearnable_scores(table: pd.DataFrame, classes: Sequence[str] | None = None) -> dict[str, Any]:
    """The classes that are tested on with no training clip, by default those of one subject; and the others' score."""
    if classes is None:
        classes = _of_one_subject(table)
    is_unlearnable = table["label"].isin(classes)
    result: dict[str, Any] = {"unlearnable": sorted(table["label"][is_unlearnable].unique())}
    if 0 < is_unlearnable.sum() < len(table):
        result["without_unlearnable"] = pooled(table[~is_unlearnable])
    return result


def _of_one_subject(table: pd.DataFrame) -> list[str]:
    is_named = table["subject"] != ""
    if table["person"][is_named].nunique() < 2:
        return []
    people = table["person"].groupby(table["label"]).nunique()
    return sorted(set(people.index[people == 1]) - set(table["label"][~is_named]))


def _intervals(counts: np.ndarray, sizes: np.ndarray) -> dict[str, list[float]] | None:
    if sizes.sum() < _FEWEST_PEOPLE:
        return None
    draws = bootstrap.draw_subjects(TASK.support(counts[0]), sizes)
    if not len(draws):
        return None
    samples = bootstrap.resampled(counts, draws)
    samples["subject_mean_accuracy"] = draws @ TASK.scores(counts)["accuracy"].mean(0) / sizes.sum()
    return {name: bootstrap.interval(values) for name, values in samples.items()}
