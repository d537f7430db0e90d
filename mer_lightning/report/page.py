"""Self-contained HTML pages, which open offline and request nothing."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import mode
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from mer_lightning.io.files import write_text
from mer_lightning.report import tables
from mer_lightning.runs.comparison import Entry, Group


def write_page(path: Path, template: str, **values: Any) -> None:
    templates = Environment(loader=PackageLoader(__package__, "assets"), autoescape=True, undefined=StrictUndefined)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    write_text(path, templates.get_template(template).render(plotly=get_plotlyjs, **values))


def write_comparison(path: Path, groups: Sequence[Group]) -> None:
    exports = {suffix: export(groups) for suffix, export in tables.FORMATS.items()}
    write_page(path, "compare.html", data={"groups": list(map(_group, groups)), "exports": exports})


def _group(group: Group) -> dict[str, Any]:
    header, cells = tables.leaderboard(group, every_setting=True)
    labels = {row.name: row.label for row in group.entries[0].predictions} if group.ranked else {}
    names = sorted({row.prediction for entry in group.entries for row in entry.predictions})
    differing = group.differing
    return {
        "title": group.title,
        "ranked": group.ranked,
        "findings": group.findings,
        "header": header,
        "settings": differing,
        "clips": list(labels.items()),
        "answers": names,
        "runs": [
            _run(entry, list(labels), names)
            | {"cells": row, "settings": [tables.setting_text(entry, k) for k in differing]}
            for entry, row in zip(group.entries, cells, strict=True)
        ],
    }


def _run(entry: Entry, clips: list[str], names: list[str]) -> dict[str, Any]:
    answers = defaultdict(list)
    for row in sorted(entry.predictions):
        answers[row.name].append(row.prediction)
    shown = ("uf1", "intervals", "majority", "classes", "confusion", "per_subject")
    return {
        "name": entry.name,
        "marks": entry.marks,
        "metrics": entry.metrics and {key: entry.metrics[key] for key in shown},
        "resampled": None if entry.resampled is None else entry.resampled.round(4).tolist(),
        "answers": [names.index(mode(answers[clip])) for clip in clips],
        "curves": {key: [float(f"{row[key]:.4g}") for row in entry.curves] for key in (entry.curves or [{}])[0]},
    }
