"""The leaderboard as rows of text, and as CSV, Markdown and LaTeX, in each of which a name stays text."""

import csv
import io
import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from mer_lightning.evaluation.selection import verdict
from mer_lightning.io.files import as_cell
from mer_lightning.runs.comparison import ComparedRun, Group

_CLASSES = "data", "source", "model"
_FEW_SETTINGS = 6  # two kinds of model differ in dozens, which no terminal or paper has room for
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "−": "$-$"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
_LATEX |= {character: f"\\{character}" for character in "&%$#_{}"}


def setting_text(entry: ComparedRun, key: str) -> str:
    if key not in entry.settings:
        return "on" if any(other.startswith(f"{key}.") for other in entry.settings) else ""
    value = entry.settings[key]
    if isinstance(value, str):
        return value.rpartition(".")[2] if key in _CLASSES and "/" not in value else value
    return f"{value:.4g}" if isinstance(value, float) else json.dumps(value)


def _signed(value: float) -> str:
    return f"{value:+.3f}".replace("-", "−")


def _score_cells(entry: ComparedRun) -> dict[str, str]:
    metrics: dict[str, Any] = entry.metrics or {}
    task = entry.task
    main, *others = task.titles

    def cell(scores: dict[str, Any] | None, name: str) -> str:
        return f"{scores[name]:.3f}" if scores else ""

    gap = entry.against_first
    intervals = metrics.get("intervals")
    return {
        f"validation {task.titles[task.validation_score]}": cell(metrics.get("validation"), task.validation_score),
        task.titles[main]: cell(metrics, main),
        "note": ", ".join(entry.notes),
        "95% interval": "{:.3f} to {:.3f}".format(*intervals[main]) if intervals else "",
        **{task.titles[name]: cell(metrics, name) for name in others},
        **{f"AU{unit}": cell(own["n"] and own, main) for unit, own in metrics.get("per_unit", {}).items()},
        f"LEAKED {task.titles[main]} (not a result)": cell(metrics.get("leaked"), main),
        "seeds": str(len(metrics["per_seed"])) if metrics else "",
        "against the first": f"{verdict(gap)} ({_signed(gap.low)} to {_signed(gap.high)})" if gap else "",
    }


def leaderboard(group: Group, every_setting: bool = False) -> tuple[list[str], list[list[str]]]:
    """The header and the rows. Columns that no run fills are left out.

    If many settings differ, only the classes and what was swept get columns, and the others are counted.
    """
    rows = []
    differing = group.differing
    crowded = len(differing) > _FEW_SETTINGS and not every_setting
    counted = set(differing) - group.swept - set(_CLASSES) if crowded else set()
    for rank, entry in enumerate(group.entries, 1):
        row = {"rank": str(rank) if group.ranked else "", "run": entry.name} | _score_cells(entry)
        row["trained on"] = "" if group.is_trained_alike else entry.trained_on
        row |= {key: setting_text(entry, key) for key in differing if key not in counted}
        others = sum(setting_text(entry, key) != setting_text(group.entries[0], key) for key in counted)
        rows.append(row | {"other settings": f"{others} differ from the first" if others else ""})
    columns = dict.fromkeys(column for row in rows for column in row)
    header = [column for column in columns if any(row.get(column) for row in rows)]
    return header, [[row.get(column, "") for column in header] for row in rows]


def to_csv(groups: Sequence[Group]) -> str:
    rows = []
    for number, group in enumerate(groups, 1):
        header, cells = leaderboard(group, every_setting=True)
        about = {"group": f"{number}: {group.title}", "findings": " ".join(group.findings)}
        rows += [dict(zip(header, row, strict=True)) | about for row in cells]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)), lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: as_cell(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def markdown_text(value: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#!])", r"\\\1", " ".join(value.split()))


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    return [f"| {' | '.join(map(markdown_text, row))} |" for row in (header, ["---"] * len(header), *rows)]


def to_markdown(groups: Sequence[Group]) -> str:
    lines = []
    for group in groups:
        lines += [f"**{markdown_text(group.title)}**", ""]
        if group.ranked:
            lines += [markdown_text(" ".join(group.findings)), ""]
        lines += [*markdown_table(*leaderboard(group)), ""]
    return "\n".join(lines)


def to_latex(groups: Sequence[Group]) -> str:
    """Needs the booktabs package."""

    def text(value: str) -> str:
        return "".join(_LATEX.get(character, character) for character in " ".join(value.split()))

    lines = []
    for group in groups:
        header, rows = leaderboard(group)
        head, *body = (" & ".join(map(text, row)) + r" \\" for row in (header, *rows))
        lines += [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{text(' '.join([group.title + '.', *group.findings]))}}}",
        ]
        lines += [rf"\begin{{tabular}}{{{'l' * len(header)}}}", r"\toprule", head, r"\midrule", *body, r"\bottomrule"]
        lines += [r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(lines)


FORMATS: dict[str, Callable[[Sequence[Group]], str]] = {".csv": to_csv, ".md": to_markdown, ".tex": to_latex}
