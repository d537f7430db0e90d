"""Reading tables of events in long videos: spotted events, true ones, and the manifest of such videos."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING

from mer_lightning.clip import ListedEvent
from mer_lightning.errors import UserError, require
from mer_lightning.io.sheets import MissingColumn, Row, whole_number
from mer_lightning.labels import NO_EXPRESSION, emotion_name
from mer_lightning.readers.checked import Only, flag_of, has_predictions, is_checked
from mer_lightning.readers.label_checks import refuse_odd_labels
from mer_lightning.readers.marked import other_columns, path_from, read_marked
from mer_lightning.readers.seconds import MILLISECONDS, Clock, is_in_seconds, refuse_contradictions

if TYPE_CHECKING:
    import pandas as pd

KINDS = "micro", "macro"
_NOTHING_FINISHED = (
    "has no video that a person has finished, so it is no truth yet. In mer check, go through a video's events and "
    "press Finish. In ELAN, delete the tier 'unchecked' when you are through."
)
_VIDEO = itemgetter("video", "subject")
_REQUIRED = "video", "onset", "offset"
_OPTIONAL = "subject", "kind", "label", "prediction"
_ALIASES = (
    {name: name for name in _OPTIONAL}
    | dict.fromkeys(("path", "file", "filename", "videoname", "videoid", "vid"), "video")
    | dict.fromkeys(("subjectid", "participant", "person"), "subject")
    | dict.fromkeys(("type", "expressiontype"), "kind")
    | dict.fromkeys(("emotion", "estimatedemotion", "class"), "label")
    | {"predicted": "prediction", "framerate": "fps"}
    | {"predonset": "onset", "predoffset": "offset"}  # MEGC's
    | {mark + unit: mark for mark in ("onset", "offset") for unit in ("frame", "frames", "f")}
)


@dataclass(frozen=True)
class EventRow:
    """One row of a table of events. A row without an event only says that its video was looked at.

    Attributes:
        event: Its event. That of a row in seconds is in milliseconds, until `on` converts it to frames.
        path: Where the video is, if it is found.
    """

    row: Row
    video: str
    subject: str
    event: ListedEvent | None
    path: Path | None = None

    @property
    def is_finished(self) -> bool:
        """Whether all of its video's true events are known."""
        return not self.row["finished"] or flag_of(self.row, "finished")

    def on(self, clock: Clock) -> "EventRow":
        """Returns this row with its event in frames, by the video's clock."""
        if not (self.event and is_in_seconds(self.row)):
            return self
        onset, offset = clock.frames(self.row)
        return replace(self, event=self.event._replace(onset=onset, offset=offset))


def read_events(
    table: "Path | pd.DataFrame",
    spotted: bool = False,
    also: tuple[str, ...] = (),
    notes: list[str] | None = None,
    only: Sequence[str] | str | None = None,
) -> list[EventRow]:
    """Reads a table of true events or, with `spotted`, of spotted ones.

    The caller reads the columns `also`. What is left out or assumed is added to `notes`.
    """
    aliases = _ALIASES | {name: name for name in also}
    notes = [] if notes is None else notes
    try:
        rows = read_marked(table, _REQUIRED, aliases, notes, Only(only))
    except MissingColumn:  # tables of features stand for their videos
        rows = read_marked(table, _REQUIRED, aliases | {"features": "video"}, notes, Only(only))
    if not spotted and has_predictions(rows):
        raise UserError(
            f"{rows[0].place.rpartition(', ')[0]} has a model's predictions, so its events are spotted ones, as in the "
            "table of mer spot, and no truth. Give a table of the events that a person has marked. If a person has "
            "corrected these and added the missed ones, remove the column prediction and those that start with p_."
        )
    other_columns(rows, (*_REQUIRED, *_OPTIONAL, *also), meant_for=(*_OPTIONAL, *also))  # refuses a misspelt one
    label = "prediction" if rows and "prediction" in rows[0].titles else "label"
    paths = {name: _found(table, name) for name in {row["video"] for row in rows}}
    entries = [
        EventRow(row, _name(row, "video"), _name(row, "subject"), _event(row, label), paths[row["video"]])
        for row in rows
    ]
    _require_in_all(rows, "video", always=True)
    if not any(row["finished"] or "warning" in row.titles for row in rows):  # ours may lack a video's subject
        _require_in_all(rows, "subject")
    _require_in_all([entry.row for entry in entries if entry.event], "kind")
    if spotted:
        return entries
    if entries and not any(entry.is_finished for entry in entries):
        raise UserError(f"{table if isinstance(table, Path) else 'The table'} {_NOTHING_FINISHED}")
    for (video, _), its_rows in groupby(sorted(rows, key=_VIDEO), _VIDEO):
        refuse_contradictions(list(its_rows), paths[video])
    return [entry for entry in entries if is_checked(entry.row) or not entry.is_finished]


def _found(table: "Path | pd.DataFrame", video: str) -> Path | None:
    """Looks for a video from the table's folder, and from the current one, where `mer spot` ran."""
    starts = [table, Path()] if isinstance(table, Path) else [Path()]
    places = (path_from(start, video) for start in starts)
    with suppress(OSError, RuntimeError, ValueError):  # a name need not be one that a file could have
        return next((place.resolve() for place in places if place.exists()), None)
    return None


def _require_in_all(rows: list[Row], column: str, always: bool = False) -> None:
    if always or any(row[column] for row in rows):
        for row in rows:
            row.text(column)


def _name(row: Row, column: str) -> str:
    row.refuse_missing_value(column)
    return re.sub(r"^(\d+)\.0$", r"\1", " ".join(row[column].split()) if column != "video" else row[column])


def _event(row: Row, label_column: str) -> ListedEvent | None:
    label = emotion_name(_name(row, label_column))
    if label == "neutral":
        label = NO_EXPRESSION
    if is_in_seconds(row):
        return marked_event(row, *MILLISECONDS.frames(row), label)
    if not row["onset"] and not row["offset"]:
        require(
            label in ("", NO_EXPRESSION),
            f"{row.place} is labelled '{label}', but has no onset and offset. Fill them in or, if the video has no "
            "event, leave the label empty.",
        )
        return None
    return marked_event(row, frame_of(row, "onset"), frame_of(row, "offset"), label)


def marked_event(row: Row, onset: int, offset: int, label: str) -> ListedEvent:
    require(onset <= offset, f"{row.place}: onset and offset must be in that order, not {onset} and {offset}.")
    require(offset >= 0, f"{row.place}: the offset is {offset}. If there is no event, leave onset and offset empty.")
    return ListedEvent(onset, offset, _kind(row), label)


def frame_of(row: Row, column: str) -> int:
    """Reads a frame's number from a cell.

    It may be negative, since spotters that put a window around a peak start some before the first frame.
    """
    text = row.text(column)
    number = whole_number(text.removeprefix("-"))
    if number is None:
        raise UserError(
            f"{row.place}: the {column} is '{text}', but must be a frame's number in digits, not a time. Seconds go in "
            "the columns start and end."
        )
    return -number if text.startswith("-") else number


def _kind(row: Row) -> str:
    """Reads `micro` or `macro` from a cell such as `Micro - 1/2`, `macro-expression` or `MaE`."""
    text = row["kind"].casefold()
    kind = {"me": "micro", "mie": "micro", "mae": "macro"}.get(text, text[:5])
    require(kind in ("", *KINDS), f"{row.place}: the kind is '{row['kind']}', but must be micro or macro.")
    return kind


def refuse_odd_events(events: Iterable[tuple[Row, ListedEvent]], classes: Collection[str], option: str) -> None:
    """Refuses a missing or mistyped label, unless it is among the `classes`, which `option` names."""
    labels = ((event.label, row.place) for row, event in events if event.label not in ("", NO_EXPRESSION))
    refuse_odd_labels(labels, classes, option)


def refuse_repeats(events: list[tuple[Row, ListedEvent]]) -> None:
    """Refuses a true event that one video lists twice, since it would count twice."""
    first: dict[tuple[int, int, str], Row] = {}
    for row, event in events:
        earlier = first.setdefault(event[:3], row)
        require(earlier is row, f"{row.place} repeats the true event of {earlier.place}. Remove one.")
