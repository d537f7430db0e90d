"""The table that every paper prints: methods in rows; the composite and each dataset, or each unit, in columns."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from mer_lightning.comparison.compared import ComparedRun, Group
from mer_lightning.comparison.numbers import Score, scores_by_part
from mer_lightning.readers import dataset_title, in_the_usual_order
from mer_lightning.runs.size import EXPLANATION, size_columns

_TUNED = "Tuned: its settings were picked on these same subjects, so it is never in bold."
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


class Caption(NamedTuple):
    """A table's caption, as `sentences`, each with the places of the methods that need it.

    The page keeps those of the methods that it shows, and adds `if_filtered` if it leaves any out.
    """

    sentences: list[tuple[str, list[int]]]
    if_filtered: str = ""

    @property
    def text(self) -> str:
        """The caption of the whole table."""
        return " ".join(sentence for sentence, _ in self.sentences)

    def escaped(self, escape: Callable[[str], str]) -> "Caption":
        """The caption in a format such as LaTeX."""
        return Caption([(escape(sentence), places) for sentence, places in self.sentences], escape(self.if_filtered))


@dataclass(frozen=True)
class StandardTable:
    """A group's table, as text. Its `methods` are the group's entries and then the quoted ones, each with its rows."""

    caption: Caption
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
    columns = list(dict.fromkeys(column for entry in group.entries for column in _all_columns(entry, group)))
    scores = {entry: scores_by_part(entry) for entry in group.entries}
    best = _best([scores[entry] for entry in scores if _competes(entry, group)], columns)
    sizes = size_columns([entry.size for entry in group.entries])
    columns += [Column("", "", "", title, 0) for title in sizes]
    methods = []
    for place, entry in enumerate(group.entries):
        cells = _cells(scores[entry], columns[: len(columns) - len(sizes)], best if _competes(entry, group) else {})
        methods.append([Row(_title(entry, group), cells + [Cell(texts[place]) for texts in sizes.values()])])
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


def _title(entry: ComparedRun, group: Group) -> str:
    """A run's title with its notes, and with what it was trained on if the runs differ in that."""
    notes = [
        *entry.notes,
        *([] if group.is_trained_alike or not entry.settings else [f"trained on {entry.trained_on}"]),
    ]
    return f"{entry.title} ({'; '.join(notes)})" if notes else entry.title


def _caption(group: Group, has_sizes: bool) -> Caption:
    """The table's caption. Each sentence is true of any choice among the methods that need it."""
    entries = group.entries
    everyone = list(range(len(entries) + len(group.quoted)))

    def places(test: Callable[[ComparedRun], bool]) -> list[int]:
        """The places of the runs that pass the test."""
        return [place for place, entry in enumerate(entries) if test(entry)]

    repeats = sorted({entry.seeds for entry in entries} - {0, 1})
    counts = " to ".join(map(str, repeats[:1] + repeats[1:][-1:]))
    competing = places(lambda entry: _competes(entry, group))
    sentences = {
        f"{group.title}.": everyone,
        f"Means over {counts} seeds, ± their standard deviation.": places(lambda entry: entry.seeds > 1),
        "A run without ± has one seed." if repeats else "One seed each.": places(lambda entry: entry.seeds == 1),
        "The best of each column is in bold.": competing,
        _TUNED: places(lambda entry: entry.is_tuned),
        _IMPORTED: places(lambda entry: "imported" in entry.notes),
        "Quoted rows are as published, and are not ranked.": everyone[len(entries) :],
        EXPLANATION: everyone if has_sizes else [],
    }
    if_filtered = f"These are some of the {len(entries)} runs that were compared"
    if_filtered += ", and only the best of them all is in bold." if competing else "."
    return Caption([(sentence, methods) for sentence, methods in sentences.items() if methods], if_filtered)
