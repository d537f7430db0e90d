"""The comparison as LaTeX, Markdown and CSV, in each of which a name stays text.

Every row is written out here, once. A file joins all the rows, and the page joins those that it shows.
"""

import csv
import io
import json
import math
import re
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mer_lightning.comparison.compared import Group
from mer_lightning.comparison.numbers import as_rows
from mer_lightning.io.files import as_cell
from mer_lightning.report.latex import latex_text
from mer_lightning.report.standard_table import Caption, Cell, Column, Row, StandardTable, headings, standard_table

STACKED_SPREAD = r"\begin{{tabular}}[t]{{@{{}}c@{{}}}}{}\\[-2pt]{{\tiny$\pm${}}}\end{{tabular}}"
_MOST_COLUMNS = 8  # which, with a name of `_NAME_LETTERS`, fit the 345 pt of LaTeX's article
_NAME_LETTERS = 24
_MOST_LINES = 44  # of a page, less a caption


class Block(NamedTuple):
    """Columns that stand side by side: the text of each method's `rows`, and what comes before and after them."""

    head: str
    rows: list[str]
    foot: str


class Export(NamedTuple):
    """A group's table in one format. After the `most` methods that fit a page, another table begins."""

    opening: str
    caption: Caption
    blocks: list[Block]
    most: int

    @property
    def text(self) -> str:
        """The table with all its methods."""
        parts = []
        for start in range(0, len(self.blocks[0].rows), self.most):
            parts += [self.opening, self.caption.text]
            for head, rows, foot in self.blocks:
                parts += [head, *rows[start : start + self.most], foot]
        return "".join(parts)


class File(NamedTuple):
    """A comparison in one format: its first line, and each group's table."""

    start: str
    groups: list[Export]


def exports(groups: Sequence[Group], tables: Sequence[StandardTable]) -> dict[str, File]:
    """The comparison in each format, by suffix. `tables` are those of the groups."""
    return {
        ".tex": File("", list(map(_latex, tables))),
        ".md": File("", list(map(_markdown, tables))),
        ".csv": _csv(groups),
    }


def as_text(groups: Sequence[Group], suffix: str) -> str:
    """The contents of a .tex, .md or .csv file with the whole comparison."""
    file = exports(groups, list(map(standard_table, groups)))[suffix]
    return file.start + "".join(export.text for export in file.groups)


def _cell(cell: Cell, bold: str, with_spread: str) -> str:
    """A cell's text. `bold` is the format of the best, and `with_spread` that of a score and its spread."""
    text = bold.format(cell.text) if cell.is_best else cell.text
    return with_spread.format(text, cell.spread) if cell.spread else text


def _each_method(table: StandardTable, as_row: Callable[[Row], str]) -> list[str]:
    return ["".join(map(as_row, rows)) for rows in table.methods]


def markdown_text(value: str) -> str:
    """The text as Markdown, on one line."""
    return re.sub(r"([\\`*_\[\]<>|&~$#!])", r"\\\1", " ".join(value.split()))


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """The lines of a Markdown table of plain text."""
    return [f"| {' | '.join(map(markdown_text, row))} |" for row in (header, ["---"] * len(header), *rows)]


def _markdown(table: StandardTable) -> Export:
    header = markdown_table(["method", *(column.title for column in table.columns)], [])
    block = Block("\n".join(["\n", *header, ""]), _each_method(table, _markdown_row), "\n")
    return Export("", table.caption.escaped(markdown_text), [block], len(table.methods))


def _markdown_row(row: Row) -> str:
    cells = [markdown_text(row.title), *(_cell(cell, "**{}**", "{} ± {}") for cell in row.cells)]
    return f"| {' | '.join(cells)} |\n"


def _latex(table: StandardTable) -> Export:
    """The standard table as LaTeX that needs only booktabs. Too many columns go into blocks, one below another."""
    blocks = [_latex_block(table, places) for places in _side_by_side(table.columns)]
    blocks[0] = blocks[0]._replace(head="}\n\\footnotesize\\setlength{\\tabcolsep}{3pt}\n" + blocks[0].head)
    blocks[-1] = blocks[-1]._replace(foot=blocks[-1].foot + "\\end{table*}\n\n")
    height = max(2, *(math.ceil(len(rows[0].title) / _NAME_LETTERS) for rows in table.methods))
    most = max(1, int((_MOST_LINES / len(blocks) - 4) / height))
    return Export("\\begin{table*}\n\\centering\n\\caption{", table.caption.escaped(latex_text), blocks, most)


def _side_by_side(columns: Sequence[Column]) -> list[slice]:
    """The columns of each block. Those of the model's size come last, and never split the scores."""
    total = len(columns)
    count = sum(bool(column.score) for column in columns)
    size = math.ceil(count / math.ceil(count / _MOST_COLUMNS) / 2) * 2 if count else 1
    *blocks, last = [slice(start, min(start + size, count)) for start in range(0, max(count, 1), size)]
    if len(columns[last]) + 2 * (total - count) <= _MOST_COLUMNS:  # their titles are twice as wide
        return [*blocks, slice(last.start, total)]
    return [*blocks, last, slice(count, total)]


def _latex_block(table: StandardTable, places: slice) -> Block:
    """One tabular with these columns. Any but the first leaves out the rows that have nothing in them."""

    def as_row(row: Row) -> str:
        cells = [_cell(cell, r"\textbf{{{}}}", STACKED_SPREAD) for cell in row.cells[places]]
        if places.start > 0 and not any(cells):
            return ""
        return " & ".join([r"\quad " * row.is_indented + _latex_name(row.title), *cells]) + " \\\\\n"

    return Block(_latex_head(table.columns[places]), _each_method(table, as_row), "\\bottomrule\n\\end{tabular}\n\n")


def _latex_name(name: str) -> str:
    text = latex_text(name)
    return text if len(name) <= _NAME_LETTERS else rf"\parbox[t]{{106pt}}{{\raggedright {text}\strut}}"


def _latex_heading(title: str, columns: int) -> str:
    """A title in lines that fit above so many columns. LaTeX itself would not break a name such as `my_dataset`."""
    wrapped = textwrap.wrap(title.replace("_", "_ "), 5 * max(columns, 2))
    lines = [latex_text(line.replace("_ ", "_")) for line in wrapped]
    if len(lines) < 2:
        return "".join(lines)
    stacked = r"\\{}".join(lines)  # the braces keep a line's [ or * from being read as an option
    return rf"\begin{{tabular}}[b]{{@{{}}c@{{}}}}{stacked}\end{{tabular}}"


def _latex_head(columns: Sequence[Column]) -> str:
    lines = [r"\smallskip", rf"\begin{{tabular}}{{l{'c' * len(columns)}}}", r"\toprule"]
    if any(column.above for column in columns):
        titles, rules, first = [], [], 2
        for above, span in headings(columns):
            titles.append(rf"\multicolumn{{{span}}}{{c}}{{{_latex_heading(above, span)}}}")
            rules.append(rf"\cmidrule(lr){{{first}-{first + span - 1}}}" if above else "")
            first += span
        lines += [" & ".join(["", *titles]) + r" \\", "".join(rules)]
    lines += [" & ".join(["Method", *(latex_text(column.below) for column in columns)]) + r" \\", r"\midrule", ""]
    return "\n".join(lines)


def _csv(groups: Sequence[Group]) -> File:
    numbers = list(map(as_rows, groups))
    columns = list(dict.fromkeys(column for rows in numbers for row in rows for column in row))
    lines = [[_csv_line([row.get(column) for column in columns]) for row in rows] for rows in numbers]
    return File(_csv_line(columns), [Export("", Caption([]), [Block("", rows, "")], len(rows)) for rows in lines])


def _csv_line(cells: Sequence[Any]) -> str:
    """One line of a CSV, in which no name becomes a spreadsheet's formula."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(
        json.dumps(cell) if isinstance(cell, list) else as_cell(cell) for cell in cells
    )
    return text.getvalue()
