"""From finished folds to the run's predictions and score."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from filelock import FileLock

from mer_lightning.evaluation.predictions import from_rows
from mer_lightning.experiment.run import Job, Run
from mer_lightning.files import read_csv, read_json, write_csv, write_json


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
    # The validation clips of subject folds overlap, so only an official split's are pooled.
    validation = _other_rows("validation", [job for job in jobs if job.fold == "official"])
    others: dict[str, Any] = {"validation": validation, "test_with_validation": validation and [*rows, *validation]}
    for key, own in (others | {"leaked": _other_rows("leaked", jobs)}).items():
        if own:
            scores = _score(own)
            result[key] = {name: scores[name] for name in ("uf1", "uar", "accuracy", "n", "intervals")}
    return result


def _other_rows(name: str, jobs: Sequence[Job]) -> list[dict[str, str]]:
    paths = [job.folder / f"{name}_predictions.csv" for job in jobs]
    return [row for path in paths if path.exists() for row in read_csv(path)]


def _score(rows: Sequence[Mapping[str, str]]) -> dict[str, Any]:
    from mer_lightning.evaluation.metrics import score  # loads torch, which reading finished runs can do without

    return score(from_rows(rows))


def run_metrics(run: Run, jobs: Sequence[Job], rows: Sequence[Mapping[str, str]]) -> dict[str, Any]:
    return _score(rows) | about_run(run, jobs, rows)


def mean_curves(jobs: Sequence[Job]) -> list[dict[str, float]]:
    """Each epoch's logged values, averaged over folds and seeds."""
    epochs = defaultdict(list)
    for job in jobs:
        for row in read_csv(job.folder / "curves.csv"):
            epochs[row["epoch"]].append(row)
    return [{name: fmean(float(row[name]) for row in rows) for name in rows[0]} for rows in epochs.values()]


def is_pooled(run: Run) -> bool:
    """Whether `metrics.json` covers every fold and seed that the run now has."""
    path = run.folder / "metrics.json"
    return path.exists() and read_json(path)["folds"]["scored"] == len(run.jobs)


def pool(run: Run) -> dict[str, Any] | None:
    """Writes `predictions.csv` and `metrics.json`, and returns the metrics; None if no fold has a prediction."""
    with FileLock(run.folder / ".lock"):
        run = Run(run.folder)  # another job may have added seeds
        jobs, rows = finished_rows(run)
        if not rows:
            for name in ("metrics.json", "predictions.csv"):
                (run.folder / name).unlink(missing_ok=True)
            return None
        result = run_metrics(run, jobs, rows)
        write_csv(run.folder / "predictions.csv", rows)
        write_csv(run.folder / "curves.csv", mean_curves(jobs))
        write_json(run.folder / "metrics.json", result)
    return result


def collapse_mark(metrics: Mapping[str, Any]) -> str:
    """What goes beside the score, or nothing. Runs of format 1 did not check for a collapse."""
    count = len(metrics.get("collapsed", ()))
    return f"{count} fold{'s' * (count > 1)} collapsed" if count else ""


def objective(metrics: Mapping[str, Any]) -> float:
    """What sweeps maximise and runs are ranked by: pooled UF1 or, with an official validation split, its accuracy."""
    return metrics["validation"]["accuracy"] if "validation" in metrics else metrics["uf1"]
