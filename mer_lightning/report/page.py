"""Self-contained HTML pages, which open offline and request nothing."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from mer_lightning.io.files import write_text
from mer_lightning.report import tables
from mer_lightning.runs.comparison import ComparedRun, Group, labels_of


def write_page(path: Path, template: str, **values: Any) -> None:
    templates = Environment(loader=PackageLoader(__package__, "assets"), autoescape=True, undefined=StrictUndefined)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    write_text(path, templates.get_template(template).render(plotly=get_plotlyjs, **values))


def write_comparison(path: Path, groups: Sequence[Group]) -> None:
    exports = {suffix: export(groups) for suffix, export in tables.FORMATS.items()}
    write_page(path, "compare.html", data={"groups": list(map(_group, groups)), "exports": exports})


def _group(group: Group) -> dict[str, Any]:
    header, cells = tables.leaderboard(group, every_setting=True)
    labels = labels_of(group.entries[0]) if group.ranked else {}
    names = sorted({name for entry in group.entries for name in entry.predictions["prediction"].unique()})
    differing = group.differing
    task = group.entries[0].task
    return {
        "score": task.titles[task.main],
        "title": group.title,
        "ranked": group.ranked,
        "findings": group.findings,
        "header": header,
        "settings": differing,
        "clips": [(clip, task.as_answer(label)) for clip, label in labels.items()],
        "answers": names,
        "runs": [
            _run(entry, list(labels), names)
            | {"cells": row, "settings": [tables.setting_text(entry, k) for k in differing]}
            for entry, row in zip(group.entries, cells, strict=True)
        ],
    }


def _run(entry: ComparedRun, clips: list[str], names: list[str]) -> dict[str, Any]:
    answers = _commonest_answers(entry.predictions)
    return {
        "name": entry.name,
        "notes": entry.notes,
        "metrics": entry.metrics and _shown(entry.metrics, entry.task.main),
        "resampled": None if entry.resampled is None else entry.resampled.round(4).tolist(),
        "answers": [names.index(answers[clip]) for clip in clips],
        "curves": {key: [float(f"{row[key]:.4g}") for row in entry.curves] for key in (entry.curves or [{}])[0]},
    }


def _shown(metrics: dict[str, Any], main: str) -> dict[str, Any]:
    """The main score, with its interval and floor; and what the charts need."""
    interval = metrics["intervals"] and metrics["intervals"][main]
    scores = {"score": metrics[main], "interval": interval, "floor": metrics["majority"][main]}
    return scores | {key: metrics.get(key) for key in ("classes", "confusion", "per_unit", "per_subject")}


def _commonest_answers(predictions: pd.DataFrame) -> dict[str, str]:
    """Each clip's over the seeds; of equally common ones, the earliest seed's."""
    table = predictions.sort_values("seed", kind="stable")
    if table["name"].duplicated().any():
        votes = table.groupby(["name", "prediction"])["seed"].transform("size")
        table = table.assign(votes=votes).sort_values("votes", ascending=False, kind="stable").drop_duplicates("name")
    return dict(zip(table["name"].tolist(), table["prediction"].tolist(), strict=True))
