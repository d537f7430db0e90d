"""The leaderboard as rows of text, for the terminal and the page."""

import math
from typing import Any

from mer_lightning.comparison.compared import CLASSES, FEW_SETTINGS, ComparedRun, Group
from mer_lightning.evaluation.selection import verdict
from mer_lightning.runs.size import size_columns


def signed(value: float) -> str:
    """A difference with its sign and three decimals."""
    return f"{value:+z.3f}".replace("-", "−")


def _against(entry: ComparedRun) -> str:
    gap = entry.against_reference
    if gap is None:
        return ""
    if math.isinf(gap.low):
        return f"{signed(gap.value)}; one seed and one fold cannot tell"
    return f"{verdict(gap, entry.task.sign(entry.task.main))} ({signed(gap.low)} to {signed(gap.high)})"


def _score_cells(entry: ComparedRun, titles: dict[str, str]) -> dict[str, str]:
    """A run's cells of scores. `titles` are those of all the group's runs, so that one with fewer moves no column."""
    metrics: dict[str, Any] = entry.metrics or {}
    task = entry.task
    main = task.main
    others = [name for name in titles if name != main]

    def cell(scores: dict[str, Any] | None, name: str) -> str:
        """One score as text; empty if there is none."""
        return f"{scores[name]:.3f}" if scores and name in scores else ""

    intervals = metrics.get("intervals")
    spread = f" (± {metrics['seed_std'][main]:.3f})" if metrics.get("seed_std") else ""
    return {
        f"validation {task.titles[task.validation_score]}": cell(metrics.get("validation"), task.validation_score),
        task.titles[main]: cell(metrics, main),
        "note": ", ".join(entry.notes),
        "corrected": f"{entry.corrected.value:.3f}" if entry.corrected else "",
        "95% interval": "{:.3f} to {:.3f}".format(*intervals[main]) if intervals else "",
        **{titles[name]: cell(metrics, name) for name in others},
        f"LEAKED {task.titles[main]} (not a result)": cell(metrics.get("leaked"), main),
        "seeds": f"{len(metrics['per_seed'])}{spread}" if metrics else "",
    }


def leaderboard(group: Group) -> tuple[list[str], list[list[str]]]:
    """The leaderboard's header and rows. Columns that no run fills are left out.

    If many settings differ, only the classes and what was swept get columns, and the others are counted.
    """
    rows = []
    differing = group.differing
    crowded = len(differing) > FEW_SETTINGS
    counted = set(differing) - group.swept - set(CLASSES) if crowded else set()
    reference = group.reference or group.entries[0]
    sizes = size_columns([entry.size for entry in group.entries])
    shared = group.score_titles if group.ranked else {}
    for rank, entry in enumerate(group.entries, 1):
        row = {"rank": str(rank) if group.ranked else "", "run": entry.title}
        row |= _score_cells(entry, shared | entry.whole_task.shown_titles)
        row[f"against {reference.title}"] = _against(entry)
        row |= {title: cells[rank - 1] for title, cells in sizes.items()}
        row["trained on"] = "" if group.is_trained_alike else entry.trained_on
        row |= {key: entry.setting_text(key) for key in differing if key not in counted}
        others = sum(entry.setting_text(key) != reference.setting_text(key) for key in counted if entry.settings)
        row["other settings"] = f"{others} differ" if others and reference.settings else ""
        folders = f"{entry.name} and {len(entry.other_seeds)} more" if entry.other_seeds else entry.name
        rows.append(row | {"folder": "" if folders == entry.title else folders})
    columns = dict.fromkeys(column for row in rows for column in row)
    header = [column for column in columns if any(row.get(column) for row in rows)]
    return header, [[row.get(column, "") for column in header] for row in rows]
