"""From finished folds to the run's predictions and score."""

from collections.abc import Mapping, Sequence
from typing import Any

from filelock import FileLock

from mer_lightning.evaluation import metrics
from mer_lightning.evaluation.predictions import from_rows
from mer_lightning.experiment.run import Job, Run
from mer_lightning.files import read_csv, write_csv, write_json


def finished_rows(run: Run) -> tuple[list[Job], list[dict[str, str]]]:
    """The folds to score, and their predictions: those of the furthest seed, in every seed that has them all."""
    found = {job: rows for job in run.jobs if (rows := job.predictions())}
    folds = {seed: {job.fold for job in found if job.seed == seed} for seed in run.record["seeds"]}
    most = max(folds.values(), key=len)
    jobs = [job for job in found if job.fold in most and most <= folds[job.seed]]
    return jobs, [row for job in jobs for row in found[job]]


def about_run(run: Run, jobs: Sequence[Job], rows: Sequence[Mapping[str, str]]) -> dict[str, Any]:
    """The part of `metrics.json` that the predictions alone cannot tell."""
    result: dict[str, Any] = {
        "complete": len(jobs) == len(run.jobs),
        "folds": {"scored": len(jobs), "total": len(run.jobs)},
        "protocol": run.settings["protocol"]["name"],
    }
    if validation := validation_rows(run, jobs):
        result["validation"] = metrics.pooled(from_rows(validation))
        result["test_with_validation"] = metrics.pooled(from_rows([*rows, *validation]))
    return result


def validation_rows(run: Run, jobs: Sequence[Job]) -> list[dict[str, str]]:
    """Predictions on an official validation split. Those of subject folds overlap, and are not pooled."""
    paths = [job.folder / "validation_predictions.csv" for job in jobs if job.fold == "official"]
    return [row for path in paths if path.exists() for row in read_csv(path)]


def pool(run: Run) -> dict[str, Any] | None:
    """Writes `predictions.csv` and `metrics.json`, and returns the metrics; None if no fold has a prediction."""
    with FileLock(run.folder / ".lock"):
        run = Run(run.folder)  # another job may have added seeds
        jobs, rows = finished_rows(run)
        if not rows:
            for name in ("metrics.json", "predictions.csv"):
                (run.folder / name).unlink(missing_ok=True)
            return None
        result = metrics.score(from_rows(rows)) | about_run(run, jobs, rows)
        write_csv(run.folder / "predictions.csv", rows)
        write_json(run.folder / "metrics.json", result)
    return result
