"""A comparison as numbers."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mer_lightning.comparison.compared import ComparedRun, Group, Quoted
from mer_lightning.evaluation.metrics import classes_of, counts_by_seed, of_secondary
from mer_lightning.evaluation.tasks import Task


class Score(NamedTuple):
    """A score's mean over seeds, and its standard deviation if there are several."""

    mean: float
    spread: float | None = None


def scores_by_part(entry: ComparedRun) -> dict[tuple[str, str], Score]:
    """A run's scores by (part, score). A part is one of several datasets, a unit such as `au4`, or empty for all."""
    scores = _scores_by_part(entry.task, entry.predictions)
    if (secondary := entry.whole_task.secondary) and scores:
        theirs = _scores_by_part(secondary, of_secondary(secondary, entry.predictions))
        scores |= {key: score for key, score in theirs.items() if key[1] == secondary.main and key not in scores}
    return scores


def _scores_by_part(task: Task, table: pd.DataFrame) -> dict[tuple[str, str], Score]:
    """One task's scores by (part, score), from a table of predictions."""
    if table.empty:
        return {}
    classes = classes_of(task, table)
    codes, datasets = pd.factorize(table["dataset"], sort=True)
    counts = counts_by_seed(task, table, codes, classes)
    parts = {"": counts.sum(1)}
    if len(datasets) > 1:
        parts |= {dataset: counts[:, place] for place, dataset in enumerate(datasets)}
    values = {(part, name): own for part, one in parts.items() for name, own in task.scores(one).items()}
    values |= _by_row(task, parts[""], classes)
    return {key: Score(round(float(own.mean()), 7), _spread(own)) for key, own in values.items()}


def _by_row(task: Task, counts: np.ndarray, classes: Sequence[str]) -> dict[tuple[str, str], np.ndarray]:
    """Each seed's score for each row of the task's table of details, from counts (seeds, ...)."""
    values = defaultdict(list)
    for of_seed in counts:
        if table := task.table(task.details(of_seed[None], classes), classes):
            for row, value in table.scores.items():
                values[row.lower(), table.score].append(value)
    return {key: np.array(own) for key, own in values.items()}


def _spread(values: np.ndarray) -> float | None:
    return round(float(values.std(ddof=1)), 7) if len(values) > 1 else None


def as_rows(group: Group) -> list[dict[str, Any]]:
    """A group's rows of numbers: one for each entry, and then each quoted one. docs/api.md lists the columns."""
    differing = group.differing
    rows = []
    for rank, entry in enumerate(group.entries, 1):
        row = _numbers(entry) | {"rank": rank if group.ranked else None, "group": group.title}
        row["reference"] = group.reference and group.reference.title
        row |= {key: entry.settings.get(key) for key in differing}
        parts = {part.name: part.cells.get(entry) for part in group.ablation.parts} if group.ablation else {}
        rows.append({"run": entry.name, "name": entry.title} | parts | row)
    return rows + [_quoted(row) | {"group": group.title} for row in group.quoted]


def as_table(groups: Sequence[Group]) -> pd.DataFrame:
    """The DataFrame of a comparison, whose `attrs["findings"]` has the sentences."""
    table = pd.DataFrame([row for group in groups for row in as_rows(group)])
    scores = {name: None for group in groups for entry in group.entries for name in entry.whole_task.shown_titles}
    numbers = [*scores, "low", "high", "difference", "difference_low", "difference_high", "corrected"]
    counts = "clips", "seeds", "rank", "parameters", "flops"
    table = table.astype(dict.fromkeys(numbers, float) | dict.fromkeys(counts, "Int64"))
    table.attrs["findings"] = [finding for group in groups for finding in group.findings]
    return table


def _column(part: str, score: str) -> str:
    return f"{part}/{score}" if part else score


def _numbers(entry: ComparedRun) -> dict[str, Any]:
    metrics = entry.metrics or {}
    task = entry.task
    low, high = (metrics.get("intervals") or {}).get(task.main, (None, None))
    gap = entry.against_reference
    scores = scores_by_part(entry)
    return {
        "run": entry.name,
        "name": entry.title,
        **{name: metrics.get(name) for name in entry.whole_task.shown_titles},
        "low": low,
        "high": high,
        "note": ", ".join(entry.notes),
        "difference": gap and gap.value,
        "difference_low": gap and gap.low,
        "difference_high": gap and gap.high,
        "corrected": entry.corrected and entry.corrected.value,
        **{_column(*key): score.mean for key, score in scores.items() if key[0]},
        **{f"{_column(*key)}_std": score.spread for key, score in scores.items() if score.spread is not None},
        **_other_scores(entry, "leaked", task.main),
        **_other_scores(entry, "validation", task.validation_score),
        "parameters": entry.size.parameters,
        "flops": entry.size.flops,
        "trained_on": entry.trained_on,
        "clips": metrics.get("n"),
        "seeds": len(metrics.get("per_seed", ())),
    }


def _other_scores(entry: ComparedRun, key: str, score: str) -> dict[str, float]:
    """The leaked or validation `score` of a run, and the main one of any secondary task."""
    own = (entry.metrics or {}).get(key, {})
    secondary = entry.whole_task.secondary
    return {f"{key}/{name}": own[name] for name in (score, secondary.main if secondary else score) if name in own}


def _quoted(row: Quoted) -> dict[str, Any]:
    note = f"quoted from {row.source}" if row.source else "quoted"
    return {"name": row.title, "note": note, **{_column(*key): value for key, value in row.scores.items()}}
