"""A paper's claims beside what was measured."""

from collections.abc import Sequence

from mer_lightning.evaluation.metrics import score
from mer_lightning.evaluation.predictions import as_predictions
from mer_lightning.evaluation.tasks import task_of
from mer_lightning.io import layout
from mer_lightning.papers.paper import Claim, Paper
from mer_lightning.report.exports import markdown_table, markdown_text
from mer_lightning.runs.pooling import Results, caveats, results
from mer_lightning.runs.run import Run

_LEAKED = "with the leak (not a result)"
_ONLY_IF_FILLED = _LEAKED, "source", "trained on", "protocol"
_HEADER = "row", "data", "metric", "claimed", "measured", "95% interval", "the claim is", *_ONLY_IF_FILLED


def _measured(run: Results, metric: str) -> tuple[float | None, list[float] | None, float | None]:
    """The value, its interval, and what the leak gauge gave. `smic:uf1` is one dataset's part of the run."""
    if "/" in metric:
        return run.curves[-1][metric], None, None
    metrics = run.metrics
    task = task_of(metrics)
    leaked = metrics.get("leaked", {})
    dataset, _, metric = metric.rpartition(":")
    if dataset and dataset not in metrics["per_dataset"]:
        return None, None, None
    if dataset:
        metrics = score(as_predictions([row for row in run.rows if row["dataset"] == dataset], task), task)
        leaked = leaked.get("per_dataset", {}).get(dataset, {})
    if isinstance(metrics[metric], dict):
        metrics = metrics[metric]
        metric = task.validation_score
    return metrics[metric], (metrics["intervals"] or {}).get(metric), leaked.get(metric)


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.4f}"


def _row(claim: Claim, judge: bool) -> dict[str, str]:
    cells = {"row": claim.row, "data": claim.column, "metric": claim.metric, "claimed": _number(claim.value)}
    cells["source"] = claim.source
    if claim.config is None:
        return cells | {"the claim is": "quoted"}
    if claim.shortened:
        cells["protocol"] = f"{' '.join(claim.shortened)}: not the published one, so no verdict on the paper"
    folder = claim.config.out
    run = results(Run(folder)) if Run.exists(folder) else None
    if run is None or not run.metrics["complete"]:
        return cells | {"measured": "failed" if any(folder.glob(layout.FOLD_FOLDERS + layout.ERROR)) else "unfinished"}
    value, interval, leaked = _measured(run, claim.metric)
    caveat = caveats(run.metrics)
    cells["measured"] = f"{_number(value)} ({caveat})" if caveat else _number(value)
    cells["trained on"] = run.metrics["trained_on"]
    cells[_LEAKED] = _number(leaked)
    if interval:
        cells["95% interval"] = "{:.3f} to {:.3f}".format(*interval)
    if judge and interval and claim.value is not None and not (caveat or claim.shortened):
        low, high = interval
        cells["the claim is"] = "above it" if claim.value > high else "below it" if claim.value < low else "inside it"
    return cells


def claims_report(paper: Paper, departures: Sequence[str]) -> str:
    """Markdown. A claim is set against the interval only where nothing departs from the paper's protocol,
    and the score has no caveat.
    """
    lines = [f"# {markdown_text(paper.spec['title'])}: claimed against measured", ""]
    if departures:
        lines += ["**This is not the paper's protocol, and neither confirms nor refutes it:**", ""]
        lines += [*(f"- {markdown_text(line)}" for line in departures), ""]
    lines += [markdown_text(paper.spec.get("note", "")), ""]
    for title in dict.fromkeys(claim.table for claim in paper.claims):
        rows = [_row(claim, judge=not departures) for claim in paper.claims if claim.table == title]
        header = [name for name in _HEADER if name not in _ONLY_IF_FILLED or any(row.get(name) for row in rows)]
        cells = [[row.get(name, "") for name in header] for row in rows]
        lines += [f"## {markdown_text(title)}", "", *markdown_table(header, cells), ""]
    return "\n".join(lines)
