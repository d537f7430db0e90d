"""`mer score`: the run's metrics for anyone's predictions."""

import argparse
from collections import defaultdict
from pathlib import Path

from mer_lightning.commands.output import print_json, print_metrics
from mer_lightning.evaluation.metrics import score
from mer_lightning.evaluation.predictions import from_table, read_prediction_table
from mer_lightning.experiment.pooling import about_run
from mer_lightning.experiment.run import Run
from mer_lightning.progress import log


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="mer score", description="Score predictions, pooled over all rows.")
    parser.add_argument("table", type=Path, help="CSV or xlsx with the columns subject, clip, label and prediction")
    parser.add_argument("--json", action="store_true")
    given = parser.parse_args(arguments)

    table = read_prediction_table(given.table)
    predictions = from_table(table, given.table)
    if strays := {row.prediction for row in predictions} - {row.label for row in predictions}:
        log.warning("No clip is labelled %s, so those predictions count as wrong.", " or ".join(sorted(strays)))
    metrics, path = score(predictions), given.table.absolute()
    rows = [defaultdict(str, row.cells) for row in table]
    if rows[0]["leakedepoch"]:
        metrics["warning"] = "LEAKED, not a result: each fold's epoch was chosen on these test clips."
    # A run's or a fold's own table must not hide that folds are missing.
    for folder in path.parents[:3:2] if path.name == "predictions.csv" else ():
        if Run.exists(folder):
            run, scored = Run(folder), {f"seed_{row['seed']}/{row['fold']}" for row in rows}
            metrics |= about_run(run, [job for job in run.jobs if job.name in scored], rows)
    if given.json:
        print_json(metrics)
    else:
        print_metrics(metrics)
