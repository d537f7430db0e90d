"""Anyone's table of predictions or of spotted events, scored as a run is."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from mer_lightning.errors import Leak, require
from mer_lightning.evaluation import metrics, prediction_table, spotting
from mer_lightning.evaluation.leaks import Namesakes
from mer_lightning.evaluation.tasks import TASKS, Task, task_class, task_of
from mer_lightning.progress import log
from mer_lightning.readers.events import read_events
from mer_lightning.runs.pooling import metrics_of_table
from mer_lightning.runs.tuned import AS_MARKED

_ABOUT_THE_RUN = "complete", "folds", "tuned"


def score_table(
    table: Path | pd.DataFrame,
    allow_leaks: bool = False,
    task: str | None = None,
    units: Sequence[int | str] | str | None = None,
    classes: Sequence[str] = (),
    namesakes: Namesakes | None = None,
    known_tasks: Sequence[Task] = (),
) -> tuple[dict[str, Any], pd.DataFrame]:
    """Scores a table, and returns its metrics and its predictions. The metrics have a `warning` if it has leaked.

    Without a `task`, the table may be of a shipped one, or of one of the `known_tasks`.
    """
    name = str(table) if isinstance(table, Path) else "The table"
    of_run = metrics_of_table(table.absolute()) if isinstance(table, Path) else None
    tasks = [task_class(task)] if task else _likely_tasks(of_run, bool(units), known_tasks)
    rows, scored = prediction_table.read_prediction_table(table, tasks, units)
    if ignored := prediction_table.ignored_columns(rows, scored):
        log.warning("These columns are not used: %s.", ", ".join(ignored))
    # A run has listed every merge in the column `person`.
    predictions = prediction_table.from_table(rows, name, scored, classes, "different" if of_run else namesakes)
    leaks = list(prediction_table.shown_leaks(rows, predictions, scored))
    require(
        allow_leaks or not leaks,
        f"{name} does not hold held-out predictions: {'; '.join(leaks)}. Keep only the test rows of folds that "
        "split by subject, or add --allow_leaks for a score that is labelled as leaked.",
        Leak,
    )
    predicted, true = (set(scored.classes(predictions[side].unique())) for side in ("prediction", "label"))
    if strays := predicted - true:
        log.warning("No clip is labelled %s, so those predictions count as wrong.", " or ".join(sorted(strays)))
    if of_run and not units and scored.name == task_of(of_run).name:
        result = of_run
    else:
        result = metrics.score(predictions, scored) | {key: of_run[key] for key in _ABOUT_THE_RUN if of_run}
    if not result.get("tuned") and prediction_table.is_marked_as_tuned(rows):
        result["tuned"] = AS_MARKED
    if rows[0]["leakedepoch"]:
        leaks.append("each fold's epoch was chosen on these test clips")
    if leaks:
        result["warning"] = f"LEAKED, not a result: {'; '.join(leaks)}."
    return result, predictions


def _likely_tasks(of_run: dict[str, Any] | None, has_units: bool, known: Sequence[Task]) -> list[type[Task]]:
    """The tasks that a table may be of. With `has_units`, only those that take the setting `units`."""
    tasks = [type(task_of(of_run))] if of_run and not has_units else [*TASKS.values(), *map(type, known)]
    return [cls for cls in dict.fromkeys(tasks) if not has_units or "units" in cls().settings()]


def score_events(
    events: "Path | pd.DataFrame",
    truth: "Path | pd.DataFrame",
    classes: Sequence[str] = (),
    namesakes: Namesakes | None = None,
    only: Sequence[str] | str | None = None,
) -> dict[str, Any]:
    of_events: list[str] = []
    of_truth: list[str] = []
    spotted = read_events(events, spotted=True, notes=of_events)
    metrics = spotting.score(spotted, read_events(truth, notes=of_truth, only=only), classes, namesakes)
    for table, notes in (("events", of_events), ("truth", of_truth)):
        metrics["notes"] += [f"In the {table}, {note}." for note in notes]
    for note in metrics["notes"]:
        log.warning("%s", note)
    return metrics
