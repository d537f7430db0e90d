"""Other people's results: their predictions, matched to our clips, and the scores that their papers print."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mer_lightning.comparison.compared import ComparedRun, Quoted
from mer_lightning.errors import UserError, require
from mer_lightning.evaluation.leaks import Namesakes, dataset_key, name_key
from mer_lightning.evaluation.metrics import classes_of, score
from mer_lightning.evaluation.tasks import Task, task_of
from mer_lightning.io.sheets import Row, column_key, read_table
from mer_lightning.runs.scored_table import score_table

_WHO = ["dataset", "subject", "clip", "name", "person"]
_COMPOSITE = "", "full", "composite", "all", "mean"
_DASHES = "-\u2013\u2014"  # a paper's blank


def read_predictions(
    path: Path, name: str, allow_leaks: bool, namesakes: Namesakes | None, tasks: Sequence[Task]
) -> ComparedRun:
    """The entry of a table of predictions, which may be of a shipped task or of one of these `tasks`."""
    metrics, predictions = score_table(path, allow_leaks, namesakes=namesakes, known_tasks=tasks)
    entry = ComparedRun(
        path, name, whole_task=task_of(metrics), metrics={"complete": True} | metrics, predictions=predictions
    )
    entry.notes.append("imported")
    if metrics.get("tuned"):
        entry.mark_as_tuned()
    if "warning" in metrics:
        entry.notes.append("leaked")
    if not metrics.get("complete", True):
        entry.notes.append("partial")
    return entry


def adopt_clips(entry: ComparedRun, of: ComparedRun) -> bool:
    """Gives a table the run's names for its clips and scores it again, if both have the same clips and labels."""
    theirs = entry.predictions
    ours = of.predictions.drop_duplicates("name")
    with_datasets = bool(theirs["dataset"].all() and ours["dataset"].all())
    ours = ours.set_index(_keys(ours, with_datasets))
    keys = _keys(theirs, with_datasets)
    is_one_to_one = ours.index.is_unique and set(keys) == set(ours.index) and theirs["name"].nunique() == len(ours)
    if entry.task != of.task or not is_one_to_one:
        return False
    matched = ours.loc[keys].reset_index(drop=True)
    classes = _our_classes(theirs["label"], matched["label"]) if entry.task.uses_emotions else {}
    renamed = theirs.assign(**{side: theirs[side].replace(classes) for side in ("label", "prediction")})
    names = classes_of(entry.task, renamed, matched)
    given, true = (entry.task.targets(table["label"].tolist(), names) for table in (renamed, matched))
    if not np.array_equal(given, true):
        return False
    entry.predictions = renamed.assign(**{column: matched[column] for column in (*_WHO, "label")})
    entry.metrics = (entry.metrics or {}) | score(entry.predictions, entry.whole_task)
    return True


def _keys(table: pd.DataFrame, with_datasets: bool) -> pd.Index:
    """Each clip's key, which is the same for `sub01`, `S1` and `001`, and with or without a file's suffix."""

    def key(dataset: str, subject: str, clip: str) -> str:
        """One clip's key."""
        number = re.sub(r"^(s|sub|subj|subject)(?=[0-9])", "", name_key(subject))
        stem = re.sub(r"\s*\.(png|jpe?g|bmp|avi|mp4|mov|npy)$", "", clip, flags=re.IGNORECASE)
        return "/".join([dataset_key(dataset) if with_datasets else "", number, name_key(stem)])

    return pd.Index([key(*row) for row in table[["dataset", "subject", "clip"]].to_numpy().tolist()])


def _our_classes(theirs: pd.Series, ours: pd.Series) -> dict[str, str]:
    """Our class for each of their codes, such as 0, 1 and 2, where the true labels show which is which."""
    pairs = set(zip(theirs, ours, strict=True))
    is_a_code = len(pairs) == theirs.nunique() == ours.nunique() and set(theirs).isdisjoint(ours)
    return dict(pairs) if is_a_code else {}


def read_quoted(path: Path, task: Task, datasets: list[str]) -> list[Quoted]:
    """The rows of a table of published scores, with columns `method`, `source`, and such as `SMIC UAR` or `AU4`."""
    rows = read_table(path, ("method",), {"model": "method", "source": "source"}, one_sheet=True)
    require(rows, f"{path} has a header, but no rows.")
    filled = {name: title for name, title in rows[0].titles.items() if any(row[name] for row in rows)}
    by_key = {dataset_key(name): name for name in datasets}
    columns = {
        name: _quoted_column(name, title, task, by_key, path)
        for name, title in filled.items()
        if name not in ("method", "source") and not name.startswith("note")
    }
    require(columns, f"{path} has no scores. Give it columns such as {task.titles[task.main]}.")
    require(len(set(columns.values())) == len(columns), f"{path} has two columns for the same score.")
    return [
        Quoted(
            row.text("method"),
            row["source"],
            {key: _quoted_score(row, name, task) for name, key in columns.items() if row[name].strip(_DASHES)},
        )
        for row in rows
    ]


def _quoted_column(name: str, title: str, task: Task, datasets: Mapping[str, str], path: Path) -> tuple[str, str]:
    """The (part, score) that a column of quoted scores names."""
    if part := task.quoted_part(name):
        return part, task.main
    for measure in sorted(task.titles, key=len, reverse=True):
        key = column_key(measure)
        dataset = name.removesuffix(key) if name.endswith(key) else name.removeprefix(key)
        if dataset != name and dataset in _COMPOSITE:
            return "", measure
        if dataset != name and dataset_key(dataset) in datasets:
            return (datasets[dataset_key(dataset)] if len(datasets) > 1 else ""), measure
    raise UserError(
        f"{path} has a column '{title}', which is no score of these runs. They have {', '.join(task.titles.values())}, "
        f"alone or after one of {', '.join(datasets.values())}. To keep the column, start its name with 'note'."
    )


def _quoted_score(row: Row, name: str, task: Task) -> float:
    """The number in a cell, which may have a decimal comma or end in %."""
    match = re.fullmatch(r"(-?[0-9]*[.,]?[0-9]+) ?(%)?", row[name].replace("−", "-"))
    value = float(match[1].replace(",", ".")) / (100 if match[2] else 1) if match else None
    least, most = task.limits
    if value is None or not least <= value <= most:
        wanted = f"from {least:g} to {most:g}, or end in %" if math.isfinite(most) else "a number that it can be"
        raise UserError(f"{row.place}: {row.titles[name]} is '{row[name]}', but must be {wanted}.")
    return value
