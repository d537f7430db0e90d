"""A paper's claims beside what was measured."""

from collections.abc import Sequence
from itertools import groupby

from mer_lightning.evaluation.tasks import TASK
from mer_lightning.io import layout
from mer_lightning.papers.paper import Claim, Paper
from mer_lightning.report.tables import markdown_table, markdown_text
from mer_lightning.runs.pooling import Results, caveats, results
from mer_lightning.runs.run import Run

HEADER = ("row", "data", "metric", "claimed", "measured", "95% interval", "the claim is")


def _measured(run: Results, metric: str) -> tuple[float, list[float] | None]:
    if "/" in metric:
        return run.curves[-1][metric], None
    metrics = run.metrics
    if isinstance(metrics[metric], dict):
        metrics = metrics[metric]
        metric = TASK.validation_score
    return metrics[metric], (metrics["intervals"] or {}).get(metric)


def _row(claim: Claim, judge: bool) -> list[str]:
    cells = [claim.row, claim.column, claim.metric, "" if claim.value is None else f"{claim.value:.4f}"]
    if claim.config is None:
        return [*cells, "", "", "quoted"]
    folder = claim.config.out
    run = results(Run(folder)) if Run.exists(folder) else None
    if run is None or not run.metrics["complete"]:
        return [*cells, "failed" if any(folder.glob(layout.FOLD_FOLDERS + layout.ERROR)) else "unfinished", "", ""]
    value, interval = _measured(run, claim.metric)
    verdict = ""
    caveat = caveats(run.metrics)
    if judge and not caveat and interval and claim.value is not None:
        verdict = "above it" if claim.value > interval[1] else "below it" if claim.value < interval[0] else "inside it"
    measured = f"{value:.4f} ({caveat})" if caveat else f"{value:.4f}"
    return [*cells, measured, "{:.3f} to {:.3f}".format(*interval) if interval else "", verdict]


def claims_report(paper: Paper, departures: Sequence[str]) -> str:
    """Markdown. A claim is set against the interval only where nothing departs from the paper's protocol,
    and the score has no caveat.
    """
    lines = [f"# {markdown_text(paper.spec['title'])}: claimed against measured", ""]
    if departures:
        lines += ["**This is not the paper's protocol, and neither confirms nor refutes it:**", ""]
        lines += [*(f"- {markdown_text(line)}" for line in departures), ""]
    lines += [markdown_text(paper.spec.get("note", "")), ""]
    for title, claims in groupby(paper.claims, lambda claim: claim.table):
        rows = [_row(claim, judge=not departures) for claim in claims]
        lines += [f"## {markdown_text(title)}", "", *markdown_table(HEADER, rows), ""]
    return "\n".join(lines)
