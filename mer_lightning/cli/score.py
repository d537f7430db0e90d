"""`mer score`: the run's metrics for anyone's predictions."""

import argparse
from pathlib import Path
from typing import Any

from mer_lightning.cli.output import print_json, print_metrics
from mer_lightning.errors import require
from mer_lightning.evaluation.metrics import score
from mer_lightning.evaluation.prediction_table import from_table, ignored_columns, read_prediction_table, shown_leaks
from mer_lightning.evaluation.predictions import from_rows
from mer_lightning.io.files import read_csv
from mer_lightning.progress import log
from mer_lightning.runs import pooling
from mer_lightning.runs.run import Run


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="mer score", description="Score predictions, pooled over all rows.")
    parser.add_argument("table", type=Path, help="CSV or xlsx with the columns subject, clip, label and prediction")
    parser.add_argument(
        "--allow_leaks",
        action="store_true",
        help="score training rows, or a subject in several folds, and label the score as leaked",
    )
    parser.add_argument("--json", action="store_true")
    given = parser.parse_args(arguments)

    table = read_prediction_table(given.table)
    if ignored := ignored_columns(table):
        log.warning("These columns are not used: %s.", ", ".join(ignored))
    predictions = from_table(table, given.table)
    leaks = list(shown_leaks(table, predictions))
    require(
        given.allow_leaks or not leaks,
        f"{given.table} does not hold held-out predictions: {'; '.join(leaks)}. Keep only the test rows of folds that "
        "split by subject, or add --allow_leaks for a score that is labelled as leaked.",
    )
    if strays := {row.prediction for row in predictions} - {row.label for row in predictions}:
        log.warning("No clip is labelled %s, so those predictions count as wrong.", " or ".join(sorted(strays)))
    metrics = _of_a_run(given.table.absolute()) or score(predictions)
    if table[0]["leakedepoch"]:
        leaks.append("each fold's epoch was chosen on these test clips")
    if leaks:
        metrics["warning"] = f"LEAKED, not a result: {'; '.join(leaks)}."
    if given.json:
        print_json(metrics)
    else:
        print_metrics(metrics)


def _of_a_run(path: Path) -> dict[str, Any] | None:
    """A run's or a fold's own table must hide neither that folds are missing, nor that it has lost rows."""
    if path.name != "predictions.csv":
        return None
    if Run.exists(path.parent):
        found = pooling.results(Run(path.parent))
    elif any(map(Run.exists, path.parents[2:3])):
        run = Run(path.parents[2])
        found = pooling.of_folds(run, [job for job in run.jobs if job.folder == path.parent and job.finished])
    else:
        return None
    require(
        found and sorted(from_rows(found.rows)) == sorted(from_rows(read_csv(path))),
        f"{path} is not what its run's folds predicted: it is damaged, edited or out of date. The run's mer train "
        "command writes it again; to score it as it is, copy it out of the run folder.",
    )
    assert found is not None
    return found.metrics
