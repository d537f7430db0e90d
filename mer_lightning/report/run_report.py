"""The report of a finished run, as a page and on standard output."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from mer_lightning.comparison.collecting import alone
from mer_lightning.evaluation.tasks.spotting import Found, parse_events
from mer_lightning.io import layout
from mer_lightning.io.files import write_text
from mer_lightning.launch.local import Result
from mer_lightning.report.comparison_page import run_data
from mer_lightning.report.page import render_page
from mer_lightning.report.text import print_metrics, score_rows
from mer_lightning.runs.applied_alpha import alpha_text, applied_in_words
from mer_lightning.runs.pooling import results
from mer_lightning.runs.run import Run

_WIDTH = 1000  # of a drawing, whose height is 100


def draw_videos(rows: Sequence[Mapping[str, str]]) -> list[dict[str, Any]]:
    """Returns what `run.html` draws for each test video of the first seed. Rows of clips give nothing."""
    return [_draw_video(row) for row in rows if row.get("curve") and row["seed"] == rows[0]["seed"]]


def _draw_video(row: Mapping[str, str]) -> dict[str, Any]:
    first, last = float(row["first"]), float(row["last"])
    scale = _WIDTH / (last - first + 1)

    def draw_bar(event: Found) -> dict[str, Any]:
        width = max((event.offset - event.onset + 1) * scale, 1)
        return {"x": round((event.onset - first) * scale, 1), "width": round(width, 1), "event": event}

    values = row["curve"].split()
    step = _WIDTH / len(values)
    lines, gaps = [], []
    for is_gap, run in groupby(range(len(values)), lambda place: values[place] == "x"):
        places = list(run)
        if is_gap:
            gaps.append({"x": round(places[0] * step, 1), "width": round(len(places) * step, 1)})
        else:
            lines.append(" ".join(f"{(place + 0.5) * step:.0f},{100 - int(values[place])}" for place in places))
    true = map(draw_bar, parse_events(row["true_events"]))
    found = [draw_bar(event) for event in parse_events(row["events"]) if event.is_reported]
    name = f"{row['subject']}/{row['clip']}, frames {first:.0f} to {last:.0f}"
    return {"name": name, "lines": lines, "gaps": gaps, "true": list(true), "found": found}


_MOST_ERRORS = 500


def write_report(run: Run) -> None:
    """Writes a run's page, which leads with the score, the task's details and the errors."""
    found = results(run)
    assert found
    group = alone(run, found)
    (entry,) = group.entries
    errors = _errors(run, found.rows)
    applied = found.metrics.get("applied_alpha")
    page = render_page(
        "run.html",
        run=run_data(entry) | {"name": run.folder.name},
        caption=group.title if group.ranked else f"{entry.protocol}; trained on {entry.trained_on}",
        score=run.task.titles[run.task.main],
        tuned=found.metrics["tuned"],
        applied=applied and applied_in_words(run.settings["preprocess"]["magnify"]["alpha"], applied),
        scores=score_rows(found.metrics),
        errors=errors[:_MOST_ERRORS],
        error_title=run.task.error_title,
        videos=draw_videos(found.rows),
        wrong=len(errors),
        answers=len(found.rows),
    )
    write_text(run.folder / layout.REPORT, page)


def _errors(run: Run, rows: list[dict[str, str]]) -> list[dict[str, Any]]:
    """Lists the run's wrong predictions, the worst first."""
    task = run.task
    alphas = {clip: alpha_text(alpha) for clip, alpha in run.record.get("applied_alpha", {}).get("data", {}).items()}
    errors = []
    for row in rows:
        label, answer = (row[column] for column in task.columns)
        probabilities = {name[2:]: float(cell) for name, cell in row.items() if name.startswith("p_") and cell}
        size = task.error_size(label, answer, probabilities)
        if size is None:
            continue
        clip = "/".join(filter(None, (row["dataset"], row["subject"], row["clip"])))
        about = {"clip": clip, "seed": row["seed"], "alpha": alphas.get(clip, "")}
        errors.append(about | {"label": label, "answer": answer, "size": size})
    return sorted(errors, key=lambda error: -error["size"])


def print_result(result: Result) -> None:
    folder = result.run.folder
    if result.metrics:
        print_metrics(result.metrics)
        print(f"\nRun folder: {folder}\nReport: {folder / layout.REPORT}")
    elif result.is_first_rank and not result.pooling_job:
        print(f"The final model is trained on all subjects, so it has no score of its own.\nRun folder: {folder}")


def present(result: Result) -> None:
    if result.metrics:
        write_report(result.run)
    print_result(result)
