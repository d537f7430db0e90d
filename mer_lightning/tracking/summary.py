"""The values, curves and tables that W&B's summary run shows of a run."""

from typing import Any

from mer_lightning.evaluation.tasks import Table, task_of
from mer_lightning.runs.run import Run


def summary_values(metrics: dict[str, Any]) -> dict[str, Any]:
    """The summary run's numbers. A partial run's are named apart, so that no sweep or chart takes them as whole."""
    task = task_of(metrics)
    names = [name for name in task.shown_titles if name in metrics]
    values = {name: metrics[name] for name in (*names, task.subject_mean, "n")}
    values["objective"] = task.objective(metrics)
    for name, (low, high) in (metrics["intervals"] or {}).items():
        values |= {f"{name}_low": low, f"{name}_high": high}
    parts: dict[str, Any] = {
        name: metrics[name] for name in ("majority", "validation", "without_duplicates") if name in metrics
    }
    parts |= {"leaked_not_a_result": metrics["leaked"]} if "leaked" in metrics else {}
    parts |= {f"dataset/{name}": scores for name, scores in metrics["per_dataset"].items()}
    values |= {f"{part}/{name}": scores[name] for part, scores in parts.items() for name in names if name in scores}
    for table in task.tables(metrics):
        values |= {f"{table.row_title}/{row.lower()}/{table.score}": score for row, score in table.scores.items()}
    prefix = "" if metrics["complete"] else "partial/"
    facts = {"complete": metrics["complete"], "collapsed_folds": len(metrics.get("collapsed", ()))}
    facts["trained_on"] = metrics["trained_on"]
    facts["tuned"] = bool(metrics.get("tuned"))
    facts |= {f"applied_alpha/{name}": alpha for name, alpha in metrics.get("applied_alpha", {}).items()}
    if metrics["unlearnable"]:
        facts["unlearnable_classes"] = ", ".join(metrics["unlearnable"])
    return {prefix + name: value for name, value in values.items()} | facts


def summary_curves(run: Run, metrics: dict[str, Any]) -> list[dict[str, Any]]:
    """The folds' mean curves, a row an epoch. They are named apart from the scores, such as `validation/accuracy`."""
    prefix = "mean/" if metrics["complete"] else "partial/mean/"
    return run.curves.rename(columns=lambda name: name if name == "epoch" else prefix + name).to_dict("records")


def summary_tables(metrics: dict[str, Any]) -> dict[str, Any]:
    task = task_of(metrics)
    subjects = [[name, scores["n"], scores[task.subject_score]] for name, scores in metrics["per_subject"].items()]
    tables = {"subjects": _table(["subject", "clips", task.subject_score], subjects)}
    tables |= {table.name: _matrix(table) if table.is_matrix else _scores(table) for table in task.tables(metrics)}
    prefix = "" if metrics["complete"] else "partial/"
    return {prefix + name: table for name, table in tables.items()}


def _scores(table: Table) -> Any:
    clips = [None] * len(table.rows) if table.clips is None else table.clips
    rows = [[row, count, *values] for row, count, values in zip(table.rows, clips, table.values, strict=True)]
    return _table([table.row_title, "clips", *table.columns], rows)


def _table(columns: list[Any], rows: list[Any]) -> Any:
    import wandb

    return wandb.Table(columns, rows)


def _matrix(table: Table) -> Any:
    import wandb

    cells = [
        [row, column, count]
        for row, counts in zip(table.rows, table.values, strict=True)
        for column, count in zip(table.columns.values(), counts, strict=True)
    ]
    fields = {name: name for name in ("Actual", "Predicted", "nPredictions")}
    return wandb.plot_table("wandb/confusion_matrix/v1", _table(list(fields), cells), fields, {"title": table.title})
