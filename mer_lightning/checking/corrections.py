"""A person's work on one video, and the rows of `corrected.csv` that hold it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mer_lightning.errors import require
from mer_lightning.evaluation.event_matching import match
from mer_lightning.io.sheets import Row
from mer_lightning.labels import NO_EXPRESSION
from mer_lightning.readers.checked import find_subject, is_checked, is_finished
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
