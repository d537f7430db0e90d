"""Tables as people save them: xlsx or CSV, any usual separator, title rows, stray spaces, other letter case."""

import csv
import io
import re
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING

from mer_lightning.errors import UserError, require
from mer_lightning.io.files import from_cell

if TYPE_CHECKING:
    import pandas as pd

MAX_BYTES = 200_000_000
MAX_ROWS = 1_000_000
SUFFIXES = (".xlsx", ".xlsm", ".csv", ".tsv", ".txt", ".xls", ".ods")
_MAX_TITLE_ROWS = 100
_MAX_COLUMNS = 200

Grid = list[list[str]]


class MissingColumn(UserError):
    """A table's header does not name all that is required."""


@dataclass(frozen=True)
class Row:
    """A row's cells by column name. A column that the table lacks reads as an empty cell."""

    cells: dict[str, str]
    place: str
    titles: Mapping[str, str] = field(default_factory=dict)  # the header's own words for each column

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def text(self, column: str) -> str:
        require(self[column], f"{self.place}: the {column} is empty. Fill it in, or remove the row.")
        return self[column]

    def refuse_missing_value(self, column: str) -> None:
        """Refuses a cell that holds what pandas, R or Excel write for an empty one. `Nan` and `Na` are names."""
        if self[column] in ("nan", "NaN", "<NA>", "#N/A", "N/A", "n/a", "#REF!", "None", "null", "NULL", "?", "-"):
            raise UserError(f"{self.place}: the {column} '{self[column]}' is a missing value. Fill it in.")

    def subject_number(self) -> int:
        match = re.fullmatch(r"[A-Za-z]*([0-9]{1,9})(?:[.,]0+)?", self.text("subject"))
        if not match:
            raise UserError(f"{self.place}: the subject is '{self['subject']}', not a number such as 6, 006 or sub06.")
        return int(match[1])

    def integer(self, column: str) -> int:
        number = whole_number(self.text(column))
        if number is None:
            raise UserError(f"{self.place}: the {column} is '{self[column]}', but must be a whole number in digits.")
        return number


def whole_number(text: str) -> int | None:
    """Reads a whole number such as `12`, `012` or `12.0`. `1,234` and `1.000` depend on the country, and give None."""
    match = re.fullmatch(r"\+?([0-9]{1,15})(?:[.,]00?)?", text.strip())
    return int(match[1]) if match else None


def column_key(title: str) -> str:
    return re.sub(r"[\W_]", "", title.casefold())


def grids(path: Path, max_bytes: int = MAX_BYTES) -> Iterator[Grid]:
    """Yields each way of reading a file as cells: one for every worksheet, or for every separator."""
    require(path.is_file(), f"{path} is not a file. Give a table saved as .xlsx or .csv.")
    require(path.suffix.lower() not in (".xls", ".ods"), f"{path} is in a format not read here. Save it as .xlsx.")
    _check_bytes(path, path.stat().st_size, max_bytes)
    for rows in _worksheets(path) if _is_workbook(path) else _separated(path):
        grid: Grid = []
        for row in rows:
            require(len(grid) < MAX_ROWS, f"{path} has more than the limit of {MAX_ROWS:,} rows.")
            grid.append(["" if cell is None else from_cell(str(cell).strip()) for cell in row])
        yield grid


def _check_bytes(path: Path, size: int, limit: int = MAX_BYTES) -> None:
    require(size <= limit, f"{path} holds {size:,} bytes, more than the limit of {limit:,} for a table.")


def _worksheets(path: Path) -> Iterator[Iterator[Sequence[object]]]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            _check_bytes(path, sum(member.file_size for member in archive.infolist()))
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError) as error:
        raise UserError(f"{path} is damaged, or not an Excel workbook. Save it again as .xlsx or .csv.") from error
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs state a range that leaves rows out
        yield (row[:_MAX_COLUMNS] for row in sheet.iter_rows(values_only=True))


def _separated(path: Path) -> Iterator[Iterator[Sequence[object]]]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8' or as .xlsx.") from error
    require("\0" not in text, f"{path} is not UTF-8 text. Save it as 'CSV UTF-8' or as .xlsx.")

    def rows(separator: str) -> Iterator[list[str]]:
        # The added empty line comes back as an empty row, unless an open quote has swallowed the end of the file.
        reader = csv.reader(io.StringIO(text + "\n\n"), delimiter=separator, skipinitialspace=True)
        row = []
        try:
            for row in reader:
                yield row
        except csv.Error as error:
            raise UserError(f"{path}, line {reader.line_num}, is not valid CSV: {error}.") from error
        require(not row, f"{path} has a quotation mark that is never closed, before {''.join(row[-1:])[:30]!r}.")

    return (rows(separator) for separator in ",;\t|")


def read_table(
    path: Path,
    required: Sequence[str],
    aliases: Mapping[str, str] | None = None,
    max_bytes: int = MAX_BYTES,
    one_sheet: bool = False,
) -> list[Row]:
    """The rows under the first line that names every required column.

    Columns are named in lower case without spaces or punctuation; `aliases` gives other titles for them. With
    `one_sheet`, a workbook is refused if a second worksheet has such rows too.
    """
    aliases = aliases or {}
    closest: list[str] = []
    tables = []
    for grid in grids(path, max_bytes):
        for line, cells in enumerate(grid[:_MAX_TITLE_ROWS], 1):
            columns = [aliases.get(column_key(cell), column_key(cell)) for cell in cells]
            if set(required) <= set(columns):
                tables.append(list(_rows(path, grid, line, columns, {*required, *aliases.values()})))
                break
            closest = max(closest, columns, key=lambda names: len(set(names) & set(required)))
        if tables and not (one_sheet and _is_workbook(path)):
            break
    filled = [table for table in tables if table]
    require(len(filled) <= 1, f"{path} has such a table on {len(filled)} worksheets. Put all its rows on one.")
    if tables:
        return max(tables, key=len)
    missing = [name for name in required if name not in closest]
    raise MissingColumn(f"{path} has no column {', '.join(missing)}. Its header must name {', '.join(required)}.")


def rows_by_position(path: Path, grid: Grid, columns: Sequence[str], name: str) -> list[Row]:
    """Reads a sheet without a dependable header, and returns the rows whose `filename` matches the pattern `name`.

    Titles and notes are passed over, but not a row that seems to be an event, with an `onset` and an `offset`.
    """
    rows = []
    for line, cells in enumerate(grid, 1):
        row = Row(dict(zip(columns, cells, strict=False)), f"{path}, row {line}")
        if re.fullmatch(name, row["filename"], re.IGNORECASE):
            rows.append(row)
        elif (rows or row["kind"]) and None not in (whole_number(row["onset"]), whole_number(row["offset"])):
            raise UserError(f"{row.place} has an event, but '{row['filename']}' is no name of one. Correct it.")
    return rows


def frame_rows(table: "pd.DataFrame", required: Sequence[str], aliases: Mapping[str, str]) -> list[Row]:
    """Reads a DataFrame's rows as `read_table` reads a file's. They are counted from 0."""
    table = with_named_index(table)
    titles = [str(title) for title in table.columns]
    columns = [aliases.get(column_key(title), column_key(title)) for title in titles]
    missing = [name for name in required if name not in columns]
    if missing:
        raise MissingColumn(f"The table has no column {', '.join(missing)}. It must have {', '.join(required)}.")
    twice = [name for name in (*required, *aliases.values()) if columns.count(name) > 1]
    require(not twice, f"The table has two columns for the {', '.join(twice[:1])}. Remove one.")
    by_column = dict(zip(columns, titles, strict=True))
    grid = table.astype(object).where(table.notna(), "").to_numpy().tolist()
    return [
        Row(
            {name: str(cell).strip() for name, cell in zip(columns, cells, strict=True)},
            f"The table, row {i}",
            by_column,
        )
        for i, cells in enumerate(grid)
    ]


def with_named_index(table: "pd.DataFrame") -> "pd.DataFrame":
    """Returns a DataFrame in which the named levels of its index are columns."""
    return table.reset_index([name for name in table.index.names if name is not None and name not in table.columns])


def _is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


def _rows(path: Path, grid: Grid, header: int, columns: list[str], used: set[str]) -> Iterator[Row]:
    for name in used:
        require(columns.count(name) <= 1, f"{path}, row {header}, has two columns for the {name}. Remove one.")
    titles = dict(zip(columns, grid[header - 1], strict=True))
    is_workbook = _is_workbook(path)
    for line, cells in enumerate(grid[header:], header + 1):
        place = f"{path}, row {line}"
        if not is_workbook:
            require(not any(cells[len(columns) :]), f"{place} has more cells than the header. Is a quote missing?")
        row = Row(dict(zip(columns, cells, strict=False)), place, titles)
        is_header = [cell.strip('\ufeff"') for cell in cells] == grid[header - 1]  # as where files were joined
        if any(row[name] for name in used) and not is_header and not _is_markdown(cells):
            yield row


def _is_markdown(cells: list[str]) -> bool:
    """Whether a row is a code fence, or the rule under a header, which come along with a table that is pasted."""
    filled = [cell for cell in cells if cell]
    is_fence = len(filled) == 1 and filled[0].startswith(("```", "~~~"))
    return is_fence or all(re.fullmatch(r":?-{3,}:?", cell) for cell in filled)


# By column, words that mean it in any title, and words that do only beside those of `_UNITS`.
_WORDS = {
    "onset": ("onset|start|begin|beginning", "from|first|debut|inicio"),
    "apex": ("apex|peak|climax", "max"),
    "offset": ("offset|end|ending|stop|finish", "to|last|ende|fin"),
    "fps": ("fps|framerate", "rate|hz|per"),
}
_UNITS = "frame|frames|time|index|idx|no|num|number|f|s|sec|second|seconds|ms"
_OTHER_QUANTITIES = {"intensity", "score", "confidence", "value", "amplitude", "magnitude", "date", "year", "x", "y"}
_OTHER_WORDS = {"folder", "speed", "dropped", "micro", "level", "flip", "unit"}  # close to a column's name by chance
_FRAME_OR_TIME = re.compile(r"[0-9][0-9:.,]* ?(s|ms)?")
_CLOSE = 0.8  # difflib's ratio, at which `ofset` is 0.91 and `lable` 0.8


def unused_columns(rows: Sequence[Row], known: Collection[str], meant_for: Collection[str]) -> list[str]:
    """Returns the titles of the columns that hold something and are not `known`.

    One that looks like a column of `meant_for`, which the table lacks, is refused.
    """
    titles = rows[0].titles if rows else {}
    missing = [name for name in meant_for if name not in titles]
    unused = []
    for name, title in titles.items():
        cells = [row[name] for row in rows if row[name]] if name not in known else []
        if not cells:
            continue
        if meant := _meant(name, title, cells, missing):
            units = ", with frame numbers and not times" if meant in ("onset", "apex", "offset") else ""
            raise UserError(
                f"{rows[0].place.rpartition(', ')[0]} has a column '{title}', which would be ignored. If it is the "
                f"{meant}, name it '{meant}'{units}; if not, start its name with 'note'."
            )
        unused.append(title or "(no title)")
    return unused


def _meant(name: str, title: str, cells: list[str], missing: list[str]) -> str | None:
    if name.startswith("note") or name in _OTHER_WORDS:
        return None
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).casefold())
    others = [word for word in words if not re.fullmatch(_UNITS, word)]
    if _OTHER_QUANTITIES.isdisjoint(words) and any(map(_FRAME_OR_TIME.fullmatch, cells)):
        for column, (strong, weak) in _WORDS.items():
            is_strong = any(re.fullmatch(f"({strong})({_UNITS})*", word) for word in words)
            is_weak = others and all(re.fullmatch(f"({weak})({_UNITS})*", word) for word in others)
            if column in missing and (is_strong or is_weak):
                return column
    return next(iter(get_close_matches(name, missing, 1, _CLOSE)), None)
