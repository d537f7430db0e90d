"""Reading a manifest of clips to classify, which needs neither labels nor subjects. A faulty row spoils only itself."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from mer_lightning.errors import UserError, require
from mer_lightning.io.sheets import SUFFIXES, Row, read_table, whole_number
from mer_lightning.progress import log
from mer_lightning.readers import manifest
from mer_lightning.readers.checked import Only, drop_invented_subjects, find_subject, flag_of, group_rows
from mer_lightning.readers.marked import fps_of, other_columns, path_from, read_marked

if TYPE_CHECKING:
    import pandas as pd

FrameAnnotation = tuple[int | None, int | None, int | None]  # onset, apex and offset
NO_ANNOTATION: FrameAnnotation = None, None, None

_NEEDED = "fps", "onset", "apex", "offset", "cropped"
# A column that a result may have too. The manifest's cell must not pass for the model's answer.
_ANSWER = re.compile(r"prediction|p_.*|frames|notes|error|flow_evaluations|written_by|", re.IGNORECASE)


@dataclass(frozen=True)
class Request:
    """One clip to classify, as flags or a manifest's row give it.

    Attributes:
        place: What messages call it.
        names: The cells that name it, by column, which go before its result.
        fault: Why its row cannot be read, if so.
    """

    path: Path
    fps: float | None = None
    cropped: bool = False
    annotation: FrameAnnotation = NO_ANNOTATION
    side_files: Mapping[str, Path] = field(default_factory=dict)
    place: str = ""
    names: Mapping[str, object] = field(default_factory=dict)
    fault: str | None = None


def is_manifest(path: Path) -> bool:
    return path.suffix.lower() in (*SUFFIXES, ".eaf") and not path.is_dir()


def are_in_order(annotation: FrameAnnotation) -> bool:
    known = [0, *(frame for frame in annotation if frame is not None)]
    return known == sorted(known)


def read_requests(table: "Path | pd.DataFrame", fps: float | None, cropped: bool) -> list[Request]:
    """Reads a request from each row, in order. `fps` and `cropped` hold where a row's own cell is empty.

    Paths start at the file, or for a DataFrame in the current folder.
    """
    notes: list[str] = []
    listed = read_marked(table, ("path",), manifest.ALIASES, notes, Only(asks=False))
    rows = [row for row in listed if not manifest.lists_no_event(row)]
    file = table if isinstance(table, Path) else Path("table")
    require(rows or not isinstance(table, Path), f"{file} lists no clip.")
    for note in notes:
        log.warning("%s: %s.", file, note)
    unused = other_columns(rows, manifest.known_columns(rows), _NEEDED)
    others = [title for title in unused if not _ANSWER.fullmatch(title)]
    return [replace(_request(row, file, fps, cropped), names=_names(row, others)) for row in rows]


def read_videos(table: Path) -> list[tuple[Path, str]]:
    """Reads the videos to spot from a table, each with its subject."""
    rows = read_table(table, ("path",), manifest.ALIASES | dict.fromkeys(("subject", "participant"), "subject"))
    for row in rows:
        row.text("path")
        row.refuse_missing_value("subject")
        require(not (row["fps"] or row["cropped"]), f"{row.place}: give --fps and --cropped as options instead.")
    other_columns(rows, ("path", "subject"), meant_for=["subject"])  # refuses a misspelt one
    videos = group_rows(drop_invented_subjects(rows, "path"), "path")
    return [(path_from(table, video), find_subject(its_rows, video)) for video, its_rows in videos.items()]


def _request(row: Row, table: Path, fps: float | None, cropped: bool) -> Request:
    place = f"{row.place} ({row['path']})" if row["path"] else row.place
    try:
        path = path_from(table, row.text("path"))
        fps = fps_of(row) or fps
        annotation = manifest.annotation_of(manifest.in_frames(row, path, fps))
        require(are_in_order(annotation), "its onset, apex and offset must be in that order.")
        return Request(
            path,
            fps,
            flag_of(row, "cropped") if row["cropped"] else cropped,
            annotation,
            manifest.side_files_of(row, table),
            place,
        )
    except UserError as error:
        return Request(Path(row["path"]), place=place, fault=str(error).removeprefix(f"{row.place}: ").rstrip("."))


def _names(row: Row, others: list[str]) -> dict[str, object]:
    """The row's cells that tell it from the others. `others` are the titles of the user's own columns."""
    names: dict[str, object] = {
        column: row[column] for column in ("dataset", "subject", "clip") if column in row.titles
    }
    names |= {title: row[column] for column, title in row.titles.items() if title in others}
    names["file"] = row["path"]
    names |= {column: row[column] for column in ("start", "end") if column in row.titles}
    return names | {column: whole_number(row[column]) for column in ("onset", "offset") if column in row.titles}
