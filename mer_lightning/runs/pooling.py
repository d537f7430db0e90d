"""From finished folds to the run's predictions and score."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from filelock import FileLock

from mer_lightning.errors import Damaged
from mer_lightning.evaluation.metrics import score, unlearnable_scores
from mer_lightning.evaluation.predictions import from_rows
from mer_lightning.io.files import checksums, is_intact, read_csv, read_json, write_csv, write_json
from mer_lightning.runs.job import Job
from mer_lightning.runs.run import Run

_POOLED = ("metrics.json", "predictions.csv", "curves.csv")


def _folds_to_score(run: Run) -> list[Job]:
    """The finished folds of the furthest seed, in every seed that has them all."""
    finished = [job for job in run.jobs if job.finished]
    folds = {seed: {job.fold for job in finished if job.seed == seed} for seed in run.record["seeds"]}
    most = max(folds.values(), key=len)
    return [job for job in finished if job.fold in most and most <= folds[job.seed]]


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
            scores = score(from_rows(own))
            result[key] = {name: scores[name] for name in ("uf1", "uar", "accuracy", "n", "intervals")}
    return result


def _other_rows(name: str, jobs: Sequence[Job]) -> list[dict[str, str]]:
    paths = [job.folder / f"{name}_predictions.csv" for job in jobs]
    return [row for path in paths if path.exists() for row in read_csv(path)]


def run_metrics(run: Run, jobs: Sequence[Job], rows: Sequence[Mapping[str, str]]) -> dict[str, Any]:
    return score(from_rows(rows), run.record.get("unlearnable")) | about_run(run, jobs, rows)


def mean_curves(jobs: Sequence[Job]) -> list[dict[str, float]]:
    """Each epoch's logged values, averaged over folds and seeds."""
    epochs = defaultdict(list)
    for job in jobs:
        for row in read_csv(job.folder / "curves.csv"):
            epochs[row["epoch"]].append(row)
    return [{name: fmean(float(row[name]) for row in rows) for name in rows[0]} for rows in epochs.values()]


@dataclass(frozen=True)
class Results:
    """What a run's `metrics.json`, `predictions.csv` and `curves.csv` hold."""

    metrics: dict[str, Any]
    rows: list[dict[str, str]]
    curves: list[dict[str, float]]


def results(run: Run) -> Results | None:
    """From the run's own files if they are whole and complete, and else from its folds. None without a prediction."""
    return _stored(run) or _from_folds(run)


def is_complete(run: Run) -> bool:
    found = results(run)
    return found is not None and found.metrics["complete"]


def _stored(run: Run) -> Results | None:
    if not is_intact(run.folder, run.record.get("checksums", {})):
        return None
    try:
        metrics, rows = read_json(run.folder / "metrics.json"), read_csv(run.folder / "predictions.csv")
        curves = [{name: float(row[name]) for name in row} for row in read_csv(run.folder / "curves.csv")]
        # Format 1 has no checksums, so its files can only be counted.
        is_whole = len(rows) == metrics["n"] * len(run.record["seeds"]) and metrics["folds"]["scored"] == len(run.jobs)
    except (FileNotFoundError, Damaged, KeyError, ValueError):
        return None
    if not is_whole or ("checksums" not in run.record and run.record["format_version"] > 1):
        return None
    if "unlearnable" not in metrics:
        metrics |= unlearnable_scores(from_rows(rows))
    return Results(metrics, rows, curves)


def _from_folds(run: Run) -> Results | None:
    return of_folds(run, _folds_to_score(run))


def of_folds(run: Run, jobs: Sequence[Job]) -> Results | None:
    """`jobs` are finished."""
    rows = [row for job in jobs for row in read_csv(job.folder / "predictions.csv")]
    return Results(run_metrics(run, jobs, rows), rows, mean_curves(jobs)) if rows else None


def pool(run: Run) -> dict[str, Any] | None:
    """Writes the run's `Results` from its folds, and returns the metrics; None if no fold has a prediction."""
    with FileLock(run.folder / ".lock"):
        run = Run(run.folder)  # another job may have added seeds
        pooled = _from_folds(run)
        if pooled is None:
            for name in _POOLED:
                (run.folder / name).unlink(missing_ok=True)
            return None
        write_csv(run.folder / "predictions.csv", pooled.rows)
        write_csv(run.folder / "curves.csv", pooled.curves)
        write_json(run.folder / "metrics.json", pooled.metrics)
        write_json(run.folder / "run.json", run.record | {"checksums": checksums(run.folder, _POOLED)})
    return pooled.metrics


def caveats(metrics: Mapping[str, Any]) -> str:
    """What goes beside the score, or nothing. Runs of format 1 did not check for a collapse."""
    found = []
    if count := len(metrics.get("collapsed", ())):
        found.append("1 fold collapsed" if count == 1 else f"{count} folds collapsed")
    if classes := metrics.get("unlearnable"):
        found.append(f"{', '.join(map(repr, classes))} cannot be learned")
    return "; ".join(found)


def objective(metrics: Mapping[str, Any]) -> float:
    """What sweeps maximise and runs are ranked by: pooled UF1 or, with an official validation split, its accuracy."""
    return metrics["validation"]["accuracy"] if "validation" in metrics else metrics["uf1"]
