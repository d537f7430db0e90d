"""Reading any table of stretches of videos: in frames or seconds, exported from BORIS, or as ELAN's files."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from mer_lightning.errors import require
from mer_lightning.io.sheets import MissingColumn, Row, frame_rows, read_table, unused_columns
from mer_lightning.readers import boris, elan
from mer_lightning.readers.checked import Only, group_rows, settle_videos
from mer_lightning.readers.seconds import implied_rate, is_in_seconds

if TYPE_CHECKING:
    import pandas as pd

_FRAMES = "onset", "offset"
_SECONDS = "start", "end"
_ALIASES = {"checked": "checked", "finished": "finished"} | {
    word + unit: column
    for word, column in (("start", "start"), ("end", "end"), ("stop", "end"))
    for unit in ("", "s", "sec", "seconds")
}
_OF_CHECKING = "checked", "finished", "noteid", "notespotted"
_OF_BEHAVIOUR = "category", "behavior", "label"  # a video that has only other values of these was still coded


def read_marked(
    table: "Path | pd.DataFrame", required: Sequence[str], aliases: Mapping[str, str], notes: list[str], only: Only
) -> list[Row]:
    """Reads a table's rows, and adds to `notes` what is left out or assumed.

    The first `required` column names the video. `start` and `end` may stand in for `onset` and `offset`. The rows of
    ELAN, BORIS and corrected tables all get their video's `subject`, and whether it is `finished`.
    """
    video = required[0]
    if isinstance(table, Path) and (files := elan.eaf_files(table)):
        return settle_videos(_choose(elan.read_rows(files, video, notes, only), video, only), video)
    aliases = _ALIASES | dict(aliases)
    in_seconds = [dict(zip(_FRAMES, _SECONDS, strict=True)).get(name, name) for name in required]
    rows = _with_any_of(table, [required, in_seconds, boris.COLUMNS, boris.TABULAR_COLUMNS], aliases)
    if boris.is_export(rows):
        rows = _choose(boris.plain_rows(rows, video, set(aliases.values()), notes), video, only)
        return settle_videos(boris.ask_about(rows, video, only), video)
    require(
        not rows or video in rows[0].titles,
        f"{table} is a tabular export of BORIS, with a row for each start and stop. Export the aggregated events.",
    )
    rows = _choose(rows, video, only)
    times = [row[name] for row in rows if is_in_seconds(row) for name in _SECONDS]
    if times and all(map(str.isdigit, times)):
        notes.append("start and end are read as seconds; if these whole numbers are frames, name them onset and offset")
    return settle_videos(rows, video) if is_corrected(rows) else rows


def is_corrected(rows: Sequence[Row]) -> bool:
    """Whether the rows began as a model's events, so that they hold only the videos that a person has come to."""
    return bool(rows) and not rows[0].titles.keys().isdisjoint(("checked", "finished"))


def _choose(rows: list[Row], video: str, only: Only) -> list[Row]:
    """Keeps the chosen rows. A video that has none left keeps one without an event."""
    only.require_found(rows)
    of_coding = [column for column in only.values if column not in _OF_BEHAVIOUR]
    chosen = []
    for its_rows in group_rows(rows, video).values() if only.values else [rows]:
        coded = [row for row in its_rows if all(only.allows(column, row[column]) for column in of_coding)]
        kept = [row for row in coded if all(only.allows(column, row[column]) for column in only.values)]
        if its_rows and not kept:
            first = (coded or its_rows)[0]
            cells = dict.fromkeys((*_FRAMES, *_SECONDS, "apex", "label", "kind"), "") | {"finished": str(bool(coded))}
            kept = [replace(first, cells=first.cells | cells)]
        chosen += kept
    return chosen


def _with_any_of(
    table: "Path | pd.DataFrame", headers: Sequence[Sequence[str]], aliases: Mapping[str, str]
) -> list[Row]:
    """Reads the rows under the first of these headers that the table has."""
    errors = []
    for header in dict.fromkeys(map(tuple, headers)):
        try:
            if isinstance(table, Path):
                return read_table(table, header, aliases, one_sheet=True)
            return frame_rows(table, header, aliases)
        except MissingColumn as error:
            errors.append(error)
    raise errors[0]


def other_columns(rows: Sequence[Row], known: Sequence[str], meant_for: Sequence[str]) -> list[str]:
    """Lists the columns that we do not use, and refuses misspelt ones. A table in seconds needs no onset and offset."""
    if rows and rows[0].titles.keys() >= set(_SECONDS):
        known = (*known, *_SECONDS)
        meant_for = [name for name in meant_for if name not in _FRAMES]
    return unused_columns(rows, (*known, *_OF_CHECKING), meant_for)


def implied_rates(rows: Sequence[Row], table: Path, video_column: str) -> dict[str, float | None]:
    """Finds the `implied_rate` of each video in a table of corrected events that has no column `fps`."""
    by_video = group_rows([row for row in rows if row["checked"] and not row["fps"]], video_column)
    return {video: implied_rate(its_rows, path_from(table, video)) for video, its_rows in by_video.items()}


def path_from(table: Path, cell: str) -> Path:
    """Returns the path in a cell, which is relative to the table's folder."""
    return table.parent / Path(cell.replace("\\", "/")).expanduser()


def fps_of(row: Row, column: str = "fps") -> float | None:
    text = row[column]
    if not text:
        return None
    # Three decimals after a comma could as well be thousands.
    valid = re.fullmatch(r"[0-9]+(\.[0-9]+|,[0-9]{1,2})?", text) and float(text.replace(",", "."))
    require(valid, f"{row.place}: the fps is '{text}', but must be a positive number such as 29.97.")
    return float(text.replace(",", "."))
