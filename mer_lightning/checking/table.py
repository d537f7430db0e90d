"""A study's `corrected.csv`, which is the only place where corrections are kept.

Every edit reads the file, changes one video's rows and replaces the file, under a lock. So other tabs, other servers
and a spreadsheet may write it in between.
"""

import os
import re
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mer_lightning.errors import require
from mer_lightning.evaluation.event_matching import match
from mer_lightning.io.files import csv_text, locked, replacing, stamp
from mer_lightning.io.sheets import Row, read_table
from mer_lightning.labels import NO_EXPRESSION
from mer_lightning.readers.checked import TRUE, find_subject, is_checked, is_finished
from mer_lightning.readers.marked import path_from
from mer_lightning.readers.seconds import Clock, is_in_seconds, refuse_contradictions
from mer_lightning.report.spot_list import SpottedVideo

_LONGEST_MICRO = 0.5  # seconds
_MARKS = "onset", "apex", "offset"
OWN_COLUMNS = (
    "video",
    "subject",
    *_MARKS,
    "start",
    "end",
    "label",
    "kind",
    "checked",
    "finished",
    "noteid",
    "notespotted",
)
_OF_VIDEO = "cropped", "fps", "dataset"  # columns in which all rows of a video agree
_SPOTTED = re.compile(r"from ([0-9]+) to ([0-9]+)")  # in words, or a spreadsheet would take it for a date


class Correction(NamedTuple):
    """An event as a person has left it. Its frames are positions, counted from 0.

    Attributes:
        spotted: The onset and offset of the model's event that it replaces, if any.
        deleted: Whether it only says that the model's event is gone.
    """

    onset: int
    apex: int
    offset: int
    label: str = ""
    spotted: tuple[int, int] | None = None
    deleted: bool = False


@dataclass
class Work:
    """All that a person has said about a video. Each correction has the cells that its row had, if any."""

    video: SpottedVideo
    subject: str = ""
    finished: bool = False
    corrections: dict[Correction, dict[str, str]] = field(default_factory=dict)
    cells: dict[str, str] = field(default_factory=dict)  # of its row without an event

    @classmethod
    def read(cls, video: SpottedVideo, rows: Sequence[Row]) -> "Work":
        if not rows:
            return cls(video, video.data["subject"])
        refuse_contradictions(rows, video.path)
        work = cls(video, find_subject(rows, video.name) or video.data["subject"], is_finished(rows))
        for row in rows:
            if not (correction := _read_correction(video, row)):
                work.cells |= row.cells
            elif is_checked(row) or "finished" in row.titles:
                work.corrections[correction] = row.cells
        return work

    def events(self) -> list[dict[str, Any]]:
        """Lists the model's events, each with the correction that it overlaps, and then the person's own."""
        models = self.video.data["events"]
        paired: dict[int, Correction] = {}
        for spans in (
            {one: one.spotted for one in self.corrections if one.spotted},
            {one: (one.onset, one.offset) for one in self.corrections},
        ):
            taken = set(paired.values())
            left = [one for one in spans if one not in taken]
            free = [index for index in range(len(models)) if index not in paired]
            pairs = match([spans[one] for one in left], [(models[i]["onset"], models[i]["offset"]) for i in free])
            paired |= {free[j]: left[i] for i, j in pairs}
        taken = set(paired.values())
        events = [self._describe(paired.get(index), index) for index in range(len(models))]
        return events + [self._describe(one, None) for one in self.corrections if not (one in taken or one.deleted)]

    def _describe(self, correction: Correction | None, index: int | None) -> dict[str, Any]:
        """Describes an event for the page. `index` is that of the model's event, if it is one."""
        event = correction._asdict() if correction and not correction.deleted else self.video.data["events"][index]
        return {name: event[name] for name in (*_MARKS, "label")} | {
            "checked": bool(correction and _is_settled(correction, self.corrections[correction])),
            "deleted": bool(correction and correction.deleted),
            "model": index,
            "correction": correction and correction._asdict(),
        }

    def apply(self, edit: dict[str, Any]) -> None:
        """Makes an edit of the page, unless the event has changed since the page saw it."""
        removed, added = (_from_json(edit.get(name)) for name in ("removed", "added"))
        if removed:
            is_unseen = removed not in self.corrections
        else:
            is_unseen = bool(added and added.spotted and added.spotted in {one.spotted for one in self.corrections})
        require(not is_unseen, "This event was changed elsewhere, and is now shown as it is stored.")
        if added:
            is_inside = 0 <= added.onset <= added.apex <= added.offset < len(self.video.times)
            require(is_inside, "An event's frames must be in order, and within its video.")
            twins = [one for one in self.corrections if one != removed and _is_twin(one, added)]
            require(not twins, "Another event has the same onset and offset.")
        cells = self.corrections.pop(removed) if removed else {}
        if added:
            self.corrections[added] = cells | {"checked": ""}
        self.subject = " ".join(str(edit.get("subject", self.subject)).split())
        if edit.get("finished"):
            require(not count_open(self.events()), "Some events are not checked yet, or have no label.")
        self.finished = bool(edit.get("finished", self.finished))

    def rows(self) -> list[dict[str, str]]:
        """Makes its rows. A video without any event has one too, for its subject and whether it is finished."""
        events = [cells | self._make_cells(one, cells) for one, cells in sorted(self.corrections.items(), key=_onset)]
        is_open = any(row["checked"] == "false" and row["label"] != NO_EXPRESSION for row in events)
        shared = {"subject": self.subject, "finished": str(self.finished and not is_open).lower()}
        has_notes = any(text for name, text in self.cells.items() if name not in (*OWN_COLUMNS, *_OF_VIDEO))
        blank = [self.cells | {"checked": "true"}] if has_notes or not events else []
        facts = {name: row[name] for row in (self.cells, *events) for name in _OF_VIDEO if row.get(name)}
        return [row | self.video.data["options"] | facts | shared for row in events + blank]

    def _make_cells(self, one: Correction, old: dict[str, str]) -> dict[str, str]:
        numbers, times = self.video.numbers, self.video.times
        cells = {"notespotted": "from {} to {}".format(*numbers[list(one.spotted)]) if one.spotted else ""}
        if one.deleted:
            return cells | dict.fromkeys((*_MARKS, "start", "end", "label", "kind"), "") | {"checked": "true"}
        start, end = times[one.onset], times[one.offset]
        frames = {mark: str(numbers[getattr(one, mark)]) for mark in _MARKS}
        is_as_before = old.get("kind") and all(old.get(mark) == frames[mark] for mark in ("onset", "offset"))
        kind = old["kind"] if is_as_before else "micro" if round(end - start, 3) <= _LONGEST_MICRO else "macro"
        checked = str(_is_settled(one, old)).lower()
        return (
            cells
            | frames
            | {"start": str(start), "end": str(end), "label": one.label, "kind": kind, "checked": checked}
        )


def count_open(events: Sequence[dict[str, Any]]) -> int:
    """Counts the events that keep a video from being finished."""
    kept = [event for event in events if not event["deleted"] and event["label"] != NO_EXPRESSION]
    return sum(not event["checked"] for event in kept)


def _onset(item: tuple[Correction, object]) -> tuple[int, int]:
    return item[0].onset, item[0].offset


def _is_twin(one: Correction, other: Correction) -> bool:
    return (one.onset, one.offset) == (other.onset, other.offset) and not (one.deleted or other.deleted)


def _is_settled(one: Correction, cells: dict[str, str]) -> bool:
    """Whether an event is the truth: it has a label, and its row was not marked as unchecked."""
    return bool(one.label) and is_checked(Row(cells, "corrected.csv"))


def _from_json(given: dict[str, Any] | None) -> Correction | None:
    if given is None:
        return None
    spotted = (int(given["spotted"][0]), int(given["spotted"][1])) if given["spotted"] else None
    if spotted and given["deleted"]:
        return mark_deleted(*spotted)
    return Correction(int(given["onset"]), int(given["apex"]), int(given["offset"]), str(given["label"]), spotted)


def mark_deleted(onset: int, offset: int) -> Correction:
    return Correction(onset, onset, offset, "", (onset, offset), True)


def _read_correction(video: SpottedVideo, row: Row) -> Correction | None:
    def place(number: int) -> int:
        first, last = video.numbers[[0, -1]]
        require(first <= number <= last, f"{row.place} has frame {number}, but its video has {first} to {last}.")
        return int(np.searchsorted(video.numbers, number))

    found = _SPOTTED.fullmatch(row["notespotted"])
    spotted = (place(int(found[1])), place(int(found[2]))) if found else None
    if is_in_seconds(row):
        onset, offset = Clock(video.times).frames(row)
    elif row["onset"] or row["offset"] or row["label"]:
        onset, offset = place(row.integer("onset")), place(row.integer("offset"))
    else:
        return spotted and mark_deleted(*spotted)
    require(onset <= offset, f"{row.place}: onset and offset must be in that order.")
    apex = place(row.integer("apex")) if row["apex"] else -1
    return Correction(
        onset, apex if onset <= apex <= offset else (onset + offset + 1) // 2, offset, row["label"], spotted
    )


NAME = "corrected.csv"
_TITLES = {name: name for name in OWN_COLUMNS} | {"noteid": "note_id", "notespotted": "note_spotted"}


def read_rows(path: Path) -> list[Row]:
    return read_table(path, ("video", "onset", "offset", "label"), {name: name for name in OWN_COLUMNS})


class Table:
    """The corrections of the `videos` that were spotted into a folder."""

    def __init__(self, folder: Path, videos: Sequence[SpottedVideo]) -> None:
        self.path = folder / NAME
        self.videos = videos
        self._guard = threading.RLock()
        self._stamp: object = None
        self._titles = dict(_TITLES)
        self.rows: dict[SpottedVideo | None, list[Row]] = defaultdict(list)  # under None, those of other videos

    def read(self, video: SpottedVideo) -> Work:
        with self._guard:
            self._load()
            for row in self.rows[None]:
                require(
                    row["video"] != _name_in_table(video),
                    f"{row.place} is of another video that had this path. Give those rows that video's new path, or "
                    "remove them. If it is the same recording, empty their note_id.",
                )
            return Work.read(video, self.rows[video])

    def is_finished(self, video: SpottedVideo) -> bool:
        with self._guard:
            return any(row["finished"].casefold() in TRUE for row in self.rows[video][:1])

    def edit(self, video: SpottedVideo, edit: dict[str, Any]) -> None:
        with self.editing():
            work = self.read(video)
            work.apply(edit)
            self.put(work)

    def put(self, work: Work) -> None:
        """Replaces a video's rows, while `editing`."""
        whose = {"video": _name_in_table(work.video), "noteid": _identify(work.video)}
        self.rows[work.video] = [Row(cells | whose, str(self.path), self._titles) for cells in work.rows()]

    def add_titles(self, rows: Sequence[Row]) -> None:
        """Makes room for the user's own columns of these rows."""
        for row in rows:
            self._titles.update({name: title for name, title in row.titles.items() if name not in self._titles})

    @contextmanager
    def editing(self) -> Iterator[None]:
        """Brings `rows` up to date, and writes them when the block succeeds."""
        with self._guard, locked(self.path.with_name(f".{NAME}.lock")):
            self._load()
            before = dict(self.rows)
            try:
                yield
                is_moved = any(row["video"] != _name_in_table(one) for one in self.videos for row in self.rows[one])
                if is_moved or any(rows != before.get(video, []) for video, rows in self.rows.items()):
                    self._write()
            except BaseException:
                self._stamp = None  # so that only what is on disk is ever shown
                raise

    def _load(self) -> None:
        now = stamp(self.path) if self.path.exists() else ()
        if now == self._stamp:
            return
        rows = read_rows(self.path) if now else []
        self._titles = dict(_TITLES)
        self.add_titles(rows[:1])
        owners = {key: self.find_owner(*key) for key in {(row["video"], row["noteid"]) for row in rows}}
        self.rows.clear()
        for row in rows:
            self.rows[owners[row["video"], row["noteid"]]].append(row)
        self._stamp = now

    def find_owner(self, name: str, identity: str) -> SpottedVideo | None:
        """Finds the video that has this path, or else the only one with these contents if there is none at the path."""
        alike = [video for video in self.videos if identity in ("", _identify(video))]
        if named := [video for video in alike if _name_in_table(video) == name]:
            return named[0]
        path = path_from(self.path, name)
        if os.path.exists(path):  # noqa: PTH110, since a cell may hold what no path can
            return next((video for video in alike if video.path and path.samefile(video.path)), None)
        return alike[0] if identity and len(alike) == 1 else None

    def _write(self) -> None:
        for video in self.videos:
            for row in self.rows[video]:
                row.cells.update(video=_name_in_table(video), noteid=_identify(video))
        rows = [row.cells for video in (None, *self.videos) for row in self.rows[video]]
        titles = self._titles | {name: name for name in ("cropped", "fps") if any(name in row for row in rows)}
        titled = ({title: row.get(name) for name, title in titles.items()} for row in rows)
        text = csv_text(titled, list(titles.values()))
        with replacing(self.path.resolve()) as partial:
            # Without the mark of UTF-8, Excel garbles other letters.
            partial.write_bytes(text.encode("ascii" if text.isascii() else "utf-8-sig", errors="replace"))
        self._stamp = stamp(self.path)


def _name_in_table(video: SpottedVideo) -> str:
    """Returns a video's path as `mer spot` prints it, with an escape for each byte that is not UTF-8."""
    return video.name.encode(errors="backslashreplace").decode()


def _identify(video: SpottedVideo) -> str:
    return f"v{video.data['player']['identity'][:16]}"  # with a letter, or a spreadsheet could take it for a number
