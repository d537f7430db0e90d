"""Rebuilding a run's W&B runs from its folder. They keep their ids, so repeating it adds only what is missing."""

import tempfile
from pathlib import Path
from typing import Any

from mer_lightning.config.execution import Tracking
from mer_lightning.errors import UserError
from mer_lightning.io import layout
from mer_lightning.io.files import read_csv
from mer_lightning.progress import bar
from mer_lightning.runs.run import Run
from mer_lightning.tracking.login import leaving_no_variables
from mer_lightning.tracking.mirror import Mirror, destination, logs_folds, summary_curves, summary_values


def upload_settings(run: Run, project: str | None, entity: str | None, tags: list[str] | None) -> Tracking:
    """Returns where in W&B to send a run: as given, or else as it was trained."""
    recorded = destination(run)
    return Tracking(
        mode="online",
        project=project or recorded.get("project"),
        entity=entity or recorded.get("entity"),
        tags=recorded.get("tags", []) if tags is None else tags,
        folds=recorded.get("folds"),
    ).resolved()


@leaving_no_variables()
def upload_run(run: Run, settings: Tracking) -> tuple[int, str]:
    """Sends what W&B lacks of the summary, and then of the folds. Returns how many are finished, and the address."""
    states = {fold_run: fold_run.state() for fold_run in run.fold_runs}
    done = [fold_run for fold_run, state in states.items() if state == "done"]
    curves = {fold_run: read_csv(fold_run.folder / layout.CURVES) for fold_run in done if logs_folds(run, settings)}
    summary = Mirror(run, settings, trial=destination(run).get("trial"))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, bar("Folds", len(curves), 0) as advance:
        try:
            held = summary.fetch_group()
            url = _send_summary(summary, held.get(summary.id), "failed" in states.values(), Path(scratch))
            for fold_run, rows in curves.items():
                fold = Mirror(run, settings, fold_run)
                if not _has(held.get(fold.id), "finished", {"epoch": float(rows[-1]["epoch"])}):
                    fold.open("online", Path(scratch))
                    for row in rows:
                        fold.log_epoch({name: float(value) for name, value in row.items() if value})
                    fold.finish(failed=False)
                advance()
        except Exception as error:  # the client raises its transport's errors as well as its own
            raise UserError(f"W&B did not take all of {run.folder}: {error}\nThe same command goes on.") from error
    return len(done), url


def _send_summary(summary: Mirror, held: Any, failed: bool, scratch: Path) -> str:
    metrics = summary.run.metrics
    values = summary_values(metrics) | summary_curves(summary.run, metrics)[-1] if metrics else {}
    is_queued = _has(held, "preempted", {}) and not values.get("complete")  # finishing it would end its wait
    if is_queued or _has(held, "failed" if failed else "finished", values):
        return held.url
    summary.open("online", scratch)
    summary.finish(failed, metrics)
    return summary.url


def _has(held: Any, state: str, values: dict[str, Any]) -> bool:
    return held is not None and held.state == state and values.items() <= held.summary_metrics.items()
