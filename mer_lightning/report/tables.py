"""The tables of a comparison as text: the leaderboard, and the table that every paper prints."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

from mer_lightning.comparison.compared import CLASSES, FEW_SETTINGS, ComparedRun, Group
from mer_lightning.comparison.numbers import Score, scores_by_part
from mer_lightning.evaluation.selection import verdict
from mer_lightning.readers import dataset_title, in_the_usual_order
from mer_lightning.runs.size import EXPLANATION, size_columns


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


_TUNED = "Tuned: its settings were picked on these same subjects, so it is never in bold."
_NESTED = "Nested: each fold chose its settings on validation subjects of its own."
_IMPORTED = "Imported: scored from its authors' predictions, whose training was not checked."

Scores = dict[tuple[str, str], Score]


class Column(NamedTuple):
    """A column of the table. `part` and `score` are as in `scores_by_part`, and `above` and `below` are their titles.

    A column of the model's size has no `score`. The `sign` is 1 if the highest is the best, −1 if the lowest is, and 0
    if the rows cannot be compared.
    """

    part: str
    score: str
    above: str
    below: str
    sign: int = 1

    @property
    def title(self) -> str:
        """The column's two titles in one line."""
        return f"{self.above} {self.below}".strip()


class Cell(NamedTuple):
    """A number as the screen and every export print it, with its standard deviation over seeds."""

    text: str = ""
    spread: str = ""
    is_best: bool = False


class Row(NamedTuple):
    """A row of the table. One that `is_indented` belongs to the method above it."""

    title: str
    cells: list[Cell]
    is_indented: bool = False


@dataclass(frozen=True)
class StandardTable:
    """A group's table, as text. Its `methods` are the group's entries and then the quoted ones, each with its rows."""

    caption: str
    columns: list[Column]
    methods: list[list[Row]]


def says_more_than_the_leaderboard(table: StandardTable, group: Group) -> bool:
    """Whether the table has scores of datasets or units, or quoted rows. Only then is it shown beside a leaderboard."""
    return bool(group.quoted) or any(column.part for column in table.columns)


def headings(columns: Sequence[Column]) -> list[tuple[str, int]]:
    """The upper titles of the columns, each with how many it spans."""
    return [(above, len(list(spanned))) for above, spanned in groupby(columns, lambda column: column.above)]


def standard_table(group: Group) -> StandardTable:
    """The standard table of a group's runs and quoted scores."""
    group = replace(group, entries=group.for_paper)
    columns = list(dict.fromkeys(column for entry in group.entries for column in _all_columns(entry, group)))
    scores = {entry: scores_by_part(entry) for entry in group.entries}
    best = _best([scores[entry] for entry in scores if _competes(entry, group)], columns)
    sizes = size_columns([entry.size for entry in group.entries])
    columns += [Column("", "", "", title, 0) for title in sizes]
    methods = []
    for place, entry in enumerate(group.entries):
        cells = _cells(scores[entry], columns[: len(columns) - len(sizes)], best if _competes(entry, group) else {})
        methods.append([Row(row_title(entry, group), cells + [Cell(texts[place]) for texts in sizes.values()])])
        if entry.corrected:
            corrected = {("", entry.task.main): Score(entry.corrected.value)}
            methods[-1].append(Row("corrected for selection", _cells(corrected, columns, {}), is_indented=True))
    for row in group.quoted:
        title = f"{row.title} (quoted{' from ' + row.source if row.source else ''})"
        methods.append([Row(title, _cells({key: Score(value) for key, value in row.scores.items()}, columns, {}))])
    return StandardTable(_caption(group, has_sizes=bool(sizes)), columns, methods)


def _best(rivals: Sequence[Scores], columns: Sequence[Column]) -> dict[Column, str]:
    """Each column's best score as it is printed, so that two which read the same are both the best."""
    best = {}
    for column in columns:
        values = [scores[column.part, column.score].mean for scores in rivals if (column.part, column.score) in scores]
        if values and column.sign:
            best[column] = f"{max(values) if column.sign > 0 else min(values):.3f}"
    return best


def _cells(scores: Scores, columns: Sequence[Column], best: dict[Column, str]) -> list[Cell]:
    cells = []
    for column in columns:
        if score := scores.get((column.part, column.score)):
            text = f"{score.mean:.3f}"
            cells.append(Cell(text, "" if score.spread is None else f"{score.spread:.3f}", text == best.get(column)))
        else:
            cells.append(Cell())
    return cells


def _competes(entry: ComparedRun, group: Group) -> bool:
    """Whether a run's score may be set in bold."""
    return group.ranked and not entry.is_tuned


def _all_columns(entry: ComparedRun, group: Group) -> list[Column]:
    columns = [column._replace(sign=entry.task.sign(column.score)) for column in _columns(entry)]
    secondary = entry.whole_task.secondary
    if not secondary or secondary.main not in (entry.metrics or {}):
        return columns
    table = secondary.table(entry.known_metrics, secondary.classes())
    parts = {"": "mean"} | {row.lower(): row for row in (table.scores if table else ())}
    sign = secondary.sign(secondary.main) if group.shares_secondary else 0
    return columns + [
        Column(part, secondary.main, secondary.title_as_secondary, title, sign) for part, title in parts.items()
    ]


def _columns(entry: ComparedRun) -> Iterable[Column]:
    """The columns of a run's main task: each unit, each dataset, or the plain scores."""
    task = entry.task
    if entry.metrics is None:
        return []
    for table in task.tables(entry.metrics):
        if table.scores:
            rows = [Column(row.lower(), table.score, "", row) for row in table.scores]
            return [Column("", task.main, "", table.main_title or task.titles[task.main]), *rows]
    datasets = in_the_usual_order(entry.metrics["per_dataset"])
    if len(datasets) < 2:
        above = dataset_title(datasets[0]) if datasets else ""
        return [Column("", name, above, title) for name, title in task.shown_titles.items() if name in entry.metrics]
    parts = {"": "Full"} | {name: dataset_title(name) for name in datasets}
    return [
        Column(part, name, above, task.titles[name])
        for part, above in parts.items()
        for name in list(task.shown_titles)[:2]
    ]


def row_title(entry: ComparedRun, group: Group) -> str:
    """A run's title with its notes, and with what it was trained on if the runs differ in that."""
    notes = [
        *entry.notes,
        *([] if group.is_trained_alike or not entry.settings else [f"trained on {entry.trained_on}"]),
    ]
    return f"{entry.title} ({'; '.join(notes)})" if notes else entry.title


def _caption(group: Group, has_sizes: bool) -> str:
    entries = group.entries
    seeds = {entry.seeds for entry in entries}
    repeats = sorted(seeds - {0, 1})
    counts = " to ".join(map(str, repeats[:1] + repeats[1:][-1:]))
    sentences = {
        f"{group.title}.": True,
        f"Means over {counts} seeds, ± their standard deviation.": repeats,
        "A run without ± has one seed." if repeats else "One seed each.": 1 in seeds,
        "The best of each column is in bold.": any(_competes(entry, group) for entry in entries),
        _NESTED: any(entry.is_nested for entry in entries),
        _TUNED: any(entry.is_tuned for entry in entries),
        _IMPORTED: any("imported" in entry.notes for entry in entries),
        "Quoted rows are as published, and are not ranked.": group.quoted,
        EXPLANATION: has_sizes,
    }
    return " ".join(sentence for sentence, is_needed in sentences.items() if is_needed)
