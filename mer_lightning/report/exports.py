"""The comparison as LaTeX, Markdown and CSV, in each of which a name stays text."""

import json
import math
import re
import textwrap
import unicodedata
from collections.abc import Sequence

from pylatexenc.latexencode import unicode_to_latex

from mer_lightning.comparison.compared import Group
from mer_lightning.comparison.numbers import as_rows
from mer_lightning.io.files import csv_text
from mer_lightning.report.tables import Cell, Column, Row, StandardTable, headings, standard_table

# Brackets and a star would be read as options after a line break, and the default font has a dash in place of the bar.
_SIGNS = {"[": "{[}", "]": "{]}", "*": "{*}", "|": r"\textbar{}"}
# For other letters, such as Cyrillic ones, pylatexenc gives commands that need a package.
_PRINTABLE = re.compile("(?![«»ÐðÞþĄąĐđĘęĮįŉŊŋŲų])[!-~¡-žΑ-ΡΣ-ω\u2013\u2014\u2018\u2019\u201c\u201d†•…€→−∞≈≠≤≥]")
_LONGEST_WORD = 14


def latex_text(text: str) -> str:
    """The text as LaTeX. A letter that its fonts lack is written as its code, and a long word may break anywhere."""
    words = re.sub(r"(?<!\S)'", "`", unicodedata.normalize("NFC", text)).split()
    words = [(r"\allowbreak{}" if len(word) > _LONGEST_WORD else "").join(map(_letter, word)) for word in words]
    return " ".join(words).replace("--", "-{}-")  # a flag's two hyphens are no dash


def _letter(letter: str) -> str:
    """One letter as LaTeX, or as its code, such as U+559C."""
    if not _PRINTABLE.fullmatch(letter):
        return rf"\allowbreak{{}}(U+{ord(letter):04X})"
    return _SIGNS.get(letter) or unicode_to_latex(letter, unknown_char_policy="unihex", unknown_char_warning=False)


STACKED_SPREAD = r"\begin{{tabular}}[t]{{@{{}}c@{{}}}}{}\\[-2pt]{{\tiny$\pm${}}}\end{{tabular}}"
_MOST_COLUMNS = 8  # which, with a name of `_NAME_LETTERS`, fit the 345 pt of LaTeX's article
_NAME_LETTERS = 24


def as_text(groups: Sequence[Group], suffix: str) -> str:
    """The contents of a .tex, .md or .csv file with the whole comparison."""
    if suffix == ".csv":
        return _csv(groups)
    tables = map(standard_table, groups)
    return "".join(
        _latex(table, number) if suffix == ".tex" else _markdown(table) for number, table in enumerate(tables)
    )


def _cell(cell: Cell, bold: str, with_spread: str) -> str:
    """A cell's text. `bold` is the format of the best, and `with_spread` that of a score and its spread."""
    text = bold.format(cell.text) if cell.is_best else cell.text
    return with_spread.format(text, cell.spread) if cell.spread else text


def markdown_text(value: str) -> str:
    """The text as Markdown, on one line."""
    return re.sub(r"([\\`*_\[\]<>|&~$#!])", r"\\\1", " ".join(value.split()))


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """The lines of a Markdown table of plain text."""
    return [f"| {' | '.join(map(markdown_text, row))} |" for row in (header, ["---"] * len(header), *rows)]


def _markdown(table: StandardTable) -> str:
    header = markdown_table(["method", *(column.title for column in table.columns)], [])
    rows = "".join(_markdown_row(row) for rows in table.methods for row in rows)
    return "\n".join([markdown_text(table.caption), "", *header, rows, ""])


def _markdown_row(row: Row) -> str:
    cells = [markdown_text(row.title), *(_cell(cell, "**{}**", "{} ± {}") for cell in row.cells)]
    return f"| {' | '.join(cells)} |\n"


def _latex(table: StandardTable, number: int) -> str:
    """The standard table as LaTeX that needs only booktabs. Too many columns go into blocks, one below another."""
    lines = [
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{latex_text(table.caption)}}}",
        rf"\label{{tab:results{number + 1 if number else ''}}}",
        r"\footnotesize\setlength{\tabcolsep}{3pt}",
        *(_latex_block(table, places) for places in _side_by_side(table.columns)),
        r"\end{table*}",
    ]
    return "\n".join([*lines, "", ""])


def _side_by_side(columns: Sequence[Column]) -> list[slice]:
    """The columns of each block. Those of the model's size come last, and never split the scores."""
    total = len(columns)
    count = sum(bool(column.score) for column in columns)
    size = math.ceil(count / math.ceil(count / _MOST_COLUMNS) / 2) * 2 if count else 1
    *blocks, last = [slice(start, min(start + size, count)) for start in range(0, max(count, 1), size)]
    if len(columns[last]) + 2 * (total - count) <= _MOST_COLUMNS:  # their titles are twice as wide
        return [*blocks, slice(last.start, total)]
    return [*blocks, last, slice(count, total)]


def _latex_block(table: StandardTable, places: slice) -> str:
    """One tabular with these columns. Any but the first leaves out the rows that have nothing in them."""

    def as_row(row: Row) -> str:
        cells = [_cell(cell, r"\textbf{{{}}}", STACKED_SPREAD) for cell in row.cells[places]]
        if places.start > 0 and not any(cells):
            return ""
        return " & ".join([r"\quad " * row.is_indented + _latex_name(row.title), *cells]) + " \\\\\n"

    body = "".join(as_row(row) for rows in table.methods for row in rows)
    return _latex_head(table.columns[places]) + body + "\\bottomrule\n\\end{tabular}\n"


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


def _csv(groups: Sequence[Group]) -> str:
    rows = [row for group in groups for row in as_rows(group)]
    cells = ({name: json.dumps(cell) if isinstance(cell, list) else cell for name, cell in row.items()} for row in rows)
    return csv_text(cells).replace("\r\n", "\n")
