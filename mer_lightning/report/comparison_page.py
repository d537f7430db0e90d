"""The page that compares runs."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import pandas as pd

from mer_lightning.comparison.compared import ComparedRun, Group
from mer_lightning.comparison.ranking import difference, what_would_narrow
from mer_lightning.evaluation.selection import verdict
from mer_lightning.evaluation.tasks import Table
from mer_lightning.io.files import safe_name
from mer_lightning.report.ablation_table import ablation_table
from mer_lightning.report.exports import as_text
from mer_lightning.report.page import render_page
from mer_lightning.report.setting_axis import setting_axis
from mer_lightning.report.tables import (
    headings,
    leaderboard,
    row_title,
    says_more_than_the_leaderboard,
    standard_table,
)

_VERDICTS = {
    "better": "A is better than B",
    "worse": "B is better than A",
    "no clear difference": "No clear difference",
}


def comparison_page(groups: Sequence[Group]) -> str:
    """The comparison as one HTML page. Its numbers are rounded here, so that they read as in the exports."""
    tables = list(map(standard_table, groups))
    data = {
        "groups": [_group(group, groups) for group in groups],
        "exports": {suffix: export_text(groups, suffix) for suffix in (".csv", ".md", ".tex")},
    }
    return render_page(
        "compare.html",
        data=data,
        ablation=groups[0].ablation and ablation_table(groups[0]),
        groups=list(zip(groups, tables, strict=True)),
        headings=headings,
        says_more_than_the_leaderboard=says_more_than_the_leaderboard,
    )


def export_text(groups: Sequence[Group], suffix: str) -> str:
    """Returns a .csv, .md or .tex file's text. In Markdown and LaTeX, an ablation's table replaces the standard one."""
    if groups[0].ablation and suffix != ".csv":
        table = ablation_table(groups[0])
        return table.markdown() if suffix == ".md" else table.latex()
    return as_text(groups, suffix)


def _group(group: Group, groups: Sequence[Group]) -> dict[str, Any]:
    header, cells = leaderboard(group)
    task = group.entries[0].task
    labels = group.entries[0].labels if group.ranked else {}
    answers = sorted({name for entry in group.entries for name in entry.predictions["prediction"].unique()})
    runs = list(map(run_data, group.entries))
    for place, entry in enumerate(group.entries):
        runs[place]["cells"] = cells[place]
        runs[place]["row"] = row_title(entry, group)
        runs[place]["answers"] = _commonest_answers(entry.predictions, list(labels), answers)
    return {
        "ranked": group.ranked,
        "differs": [group.differs_from(other) if group.ranked and other.ranked else "" for other in groups],
        "score": task.titles[task.main],
        "sign": task.sign(task.main),
        "header": header,
        "reference": group.entries.index(group.reference) if group.reference else 0,
        **_pairs(group),
        "comparisons": group.comparisons,
        "axes": {key: setting_axis(group.entries, key)._asdict() for key in group.axes},
        "clips": [(clip, task.as_prediction(label)) for clip, label in labels.items()],
        "answers": answers,
        "runs": runs,
    }


def _pairs(group: Group) -> dict[str, Any]:
    """The verdict on every pair of runs, at `pairs[a * runs + b]`; none with too few subjects.

    A pair has a place among the `verdicts`, which are words and advice; its difference; and any interval's two ends.
    """
    task = group.entries[0].task
    verdicts: dict[tuple[str, str], int] = {}
    pairs = []
    for one, other in product(range(len(group.entries) if group.margins else 0), repeat=2):
        gap = difference(group, one, other)
        words = _VERDICTS[verdict(gap, task.sign(task.main))]
        advice = "" if gap.excludes_zero else what_would_narrow(group, one, other)
        numbers = [round(value, 3) for value in (gap.value, gap.low, gap.high) if math.isfinite(value)]
        pairs.append([verdicts.setdefault((words, advice), len(verdicts)), *numbers])
    return {"verdicts": list(verdicts), "pairs": pairs}


def run_data(entry: ComparedRun) -> dict[str, Any]:
    """Gathers the data that the charts need of a run. Its `file` goes into the names of their downloads."""
    return {
        "id": entry.name,
        "name": entry.title,
        "marked": entry.marked_title,
        "file": safe_name(entry.title),
        "notes": entry.notes,
        "sweep": entry.sweep and entry.path.parent.name,
        "settings": {key: entry.setting_text(key) for key in entry.settings},
        "metrics": entry.metrics and _shown(entry),
        "curves": {key: [float(f"{row[key]:.4g}") for row in entry.curves] for key in (entry.curves or [{}])[0]},
    }


def _shown(entry: ComparedRun) -> dict[str, Any]:
    metrics, task = entry.known_metrics, entry.task
    main = task.main
    subjects = sorted(metrics["per_subject"].items())
    return {
        "score": round(metrics[main], 3),
        "interval": metrics["intervals"] and metrics["intervals"][main],
        "floor": metrics["majority"][main],
        "seeds": entry.seeds,
        "spread": metrics["seed_std"] and round(metrics["seed_std"][main], 3),
        "leaked": "leaked" in metrics,
        "limits": [limit if math.isfinite(limit) else None for limit in task.limits],
        "tables": list(map(_table, entry.tables)),
        "subject_score": task.titles[task.subject_score],
        "subjects": [[name, scores["n"], round(scores[task.subject_score], 3)] for name, scores in subjects],
    }


def _table(table: Table) -> dict[str, Any]:
    """A table of details, with lists for its mappings, whose order JSON does not keep."""
    digits = 1 if table.is_matrix else 3
    return {
        **{key: getattr(table, key) for key in ("name", "title", "row_title", "column_title")},
        "rows": list(table.rows),
        "columns": list(table.columns.values()),
        "values": [[None if value is None else round(float(value), digits) for value in row] for row in table.values],
        "clips": None if table.clips is None else list(map(int, table.clips)),
    }


def _commonest_answers(predictions: pd.DataFrame, clips: list[str], answers: list[str]) -> list[int]:
    """Each clip's commonest answer over seeds, as a place among the `answers`; in a tie, the earliest seed's."""
    table = predictions.sort_values("seed", kind="stable")
    if table["name"].duplicated().any():
        votes = table.groupby(["name", "prediction"])["seed"].transform("size")
        table = table.assign(votes=votes).sort_values("votes", ascending=False, kind="stable").drop_duplicates("name")
    return pd.Index(answers).get_indexer(table.set_index("name")["prediction"].reindex(clips)).tolist()
