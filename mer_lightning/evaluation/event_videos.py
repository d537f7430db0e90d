"""Joining the videos of a table of spotted events to those of the truth. A wrong join would count hits as errors."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from mer_lightning.errors import UnusableClip, UserError, require
from mer_lightning.evaluation.leaks import name_key
from mer_lightning.io.folders import VIDEO_SUFFIXES
from mer_lightning.readers.events import EventRow, ListedEvent, refuse_repeats
from mer_lightning.readers.marked import fps_of, is_corrected
from mer_lightning.readers.seconds import MILLISECONDS, Clock, has_seconds, is_in_seconds


def in_frames(
    true: list[EventRow], spotted: list[EventRow], doubts: list[str]
) -> tuple[list[EventRow], list[EventRow]]:
    """Returns one video's true and spotted entries, counted alike. What had to be assumed is added to `doubts`."""
    entries = [*true, *spotted]
    marked = [entry for entry in entries if entry.event]
    timed = [entry for entry in marked if is_in_seconds(entry.row)]
    if not timed:
        return true, spotted
    if clock := _clock(timed, entries, doubts):
        with_both = [entry for entry in marked if has_seconds(entry.row) and not is_in_seconds(entry.row)]
        if any(entry.event and clock.frames(entry.row) != entry.event[:2] for entry in with_both):
            doubts.append("Videos whose seconds do not fit their frames, so that a column fps may be missing")
        return [entry.on(clock) for entry in true], [entry.on(clock) for entry in spotted]
    require(
        all(has_seconds(entry.row) for entry in marked),
        f"{timed[0].row.place} is in seconds and other events are in frames, but the video {timed[0].video} is not "
        "found, or cannot be read. Give its path relative to the table, or its frame rate in a column named fps.",
    )
    doubts.append("Videos that are not found, whose events are matched by their seconds and not by their frames")
    return [_in_milliseconds(entry) for entry in true], [_in_milliseconds(entry) for entry in spotted]


def _clock(timed: list[EventRow], entries: list[EventRow], doubts: list[str]) -> Clock | None:
    """Returns the video's own clock if either table leads to the video, or else that of a stated frame rate."""
    rates = {fps_of(entry.row) for entry in timed}
    require(len(rates) == 1, f"{timed[0].row.place}: the rows of {timed[0].video} differ in their fps.")
    fps = rates.pop()
    stated = fps or next((rate for entry in entries if (rate := _stated_rate(entry))), None)
    for path in dict.fromkeys(entry.path for entry in (*timed, *entries) if entry.path):
        with suppress(UnusableClip):
            return Clock.of(path, stated if path.is_dir() else fps)
    if stated and not fps:
        doubts.append("Videos that are not found, whose frames are taken to come evenly at their stated rate")
    return Clock(fps=stated) if stated else None


def _stated_rate(entry: EventRow) -> float | None:
    return fps_of(entry.row) or fps_of(entry.row, "stated_fps")


def _in_milliseconds(entry: EventRow) -> EventRow:
    if not entry.event:
        return entry
    onset, offset = MILLISECONDS.frames(entry.row)
    return replace(entry, event=entry.event._replace(onset=onset, offset=offset))


_SUFFIX = re.compile(f"({'|'.join(map(re.escape, VIDEO_SUFFIXES))})$", re.IGNORECASE)
_MOST_NAMED = 3


@dataclass
class VideoEvents:
    """One video's true and spotted events.

    `subject` and `dataset` are empty if neither table names them.
    """

    name: str
    subject: str
    true: list[ListedEvent] = field(default_factory=list)
    spotted: list[ListedEvent] = field(default_factory=list)
    dataset: str = ""
    is_finished: bool = True


class _Key(NamedTuple):
    """A video within one table."""

    subject: str
    name: str

    def __str__(self) -> str:
        return f"'{self.name}' of subject {self.subject}" if self.subject else f"'{self.name}'"

    @property
    def parts(self) -> tuple[str, ...]:
        """The video's folders and name, without their case, leading zeros and suffix."""
        return tuple(name_key(part) for part in _SUFFIX.sub("", self.name).split("/") if part.strip("."))

    def may_be(self, other: "_Key") -> bool:
        """Whether two videos may be the same, as far as their subjects tell."""
        return not (self.subject and other.subject) or _number(self.subject) == _number(other.subject)

    def ends_like(self, other: "_Key") -> bool:
        return all(one == two for one, two in zip(reversed(self.parts), reversed(other.parts), strict=False))

    def is_in_folder_of(self, other: "_Key") -> bool:
        return len(self.parts) > 1 and _number(self.parts[-2]) == _number(other.subject)


def _number(subject: str) -> str:
    return re.sub(r"^(s|sub|subject)(?=[0-9])", "", subject)


def join(spotted: list[EventRow], true: list[EventRow]) -> tuple[list[VideoEvents], list[str]]:
    """Joins the two tables by video. Returns every video of either, and notes on what was assumed."""
    if is_corrected([true[0].row]):  # in which a person may have given a video another subject since it was spotted
        spotted = [replace(entry, subject="") if entry.path else entry for entry in spotted]
    ours, theirs = _by_video(spotted), _by_video(_named_as(spotted, true))
    same = _same_videos(list(ours), list(theirs))
    unlisted = [key for key in ours if key not in same]
    require(
        same or len(unlisted) < 2 or (any(entry.path for entry in true) and all(entry.path for entry in spotted)),
        f"The tables have no video in common: the events have {_some(unlisted)}, and the truth has "
        f"{_some(list(theirs))}. Name the videos and subjects alike in both.",
    )
    partners = {true_key: key for key, true_key in same.items()} | {key: key for key in unlisted}
    videos = []
    remarks = defaultdict(list)
    for key in sorted({*theirs, *unlisted}):
        partner = partners.get(key)
        is_finished = theirs[key][0].is_finished if key in theirs else not is_corrected([true[0].row])
        if not is_finished:
            videos.append(VideoEvents(key.name, key.subject, is_finished=False))
            remarks["Videos that nobody has finished, which are not scored"].append(key)
            continue
        doubts: list[str] = []
        its_true, its_spotted = in_frames(theirs.get(key, []), ours[partner] if partner else [], doubts)
        videos.append(_video(key.name, key.subject or (partner or key).subject, its_true, its_spotted))
        for doubt in doubts:
            remarks[doubt].append(key)
        if key not in theirs:
            remarks["Videos that the truth does not list, whose events are false alarms"].append(key)
        if not partner and videos[-1].true:
            remarks["Videos that the events do not list, whose true events are missed"].append(key)
    remarks |= {
        "Videos that are taken to differ, though one table names them nearly alike": _alike(ours) + _alike(theirs),
    }
    notes = [f"{remark}: {_some(keys)}." for remark, keys in remarks.items() if keys]
    return videos, notes


def _named_as(spotted: list[EventRow], true: list[EventRow]) -> list[EventRow]:
    """Gives the truth's videos the spotted table's names, where both lead to one file, as through a link or a full
    path.
    """
    names = {entry.path: entry.video for entry in spotted if entry.path}
    taken = {entry.video for entry in spotted}
    return [
        replace(entry, video=names[entry.path]) if entry.path in names and entry.video not in taken else entry
        for entry in true
    ]


def _video(name: str, subject: str, true: list[EventRow], spotted: list[EventRow]) -> VideoEvents:
    refuse_repeats([(entry.row, entry.event) for entry in true if entry.event])
    return VideoEvents(name, subject, _events(true), _events(spotted), _dataset(true) or _dataset(spotted))


def _by_video(entries: list[EventRow]) -> dict[_Key, list[EventRow]]:
    grouped = defaultdict(list)
    for entry in entries:
        name = entry.video.replace("\\", "/").removeprefix("./").rstrip("/")
        grouped[_Key(name_key(entry.subject), name)].append(entry)
    for key, its_entries in grouped.items():
        for column in ("dataset", "seed", "run", "model", "method"):
            other = next((entry.row for entry in its_entries if entry.row[column] != its_entries[0].row[column]), None)
            if other:
                raise UserError(f"{other.place}: the video {key} has rows of another {column} too. Score each alone.")
    return dict(sorted(grouped.items()))


def _dataset(entries: list[EventRow]) -> str:
    return entries[0].row["dataset"].casefold() if entries else ""


def _events(entries: list[EventRow]) -> list[ListedEvent]:
    return sorted(entry.event for entry in entries if entry.event)


def _same_videos(ours: list[_Key], theirs: list[_Key]) -> dict[_Key, _Key]:
    """Pairs the videos of two tables.

    Equal names are paired first, and then those that differ in spelling or in how many folders they give.
    """
    same = {key: key for key in set(ours) & set(theirs)}
    free = defaultdict(list)
    for key in theirs:
        if key not in same:
            free[key.parts[-1:]].append(key)
    claimed: dict[_Key, _Key] = {}
    namesakes = {key: list(filter(key.may_be, free[key.parts[-1:]])) for key in ours if key not in same}
    for key, near in namesakes.items():
        found = [other for other in near if other.name == key.name] or list(filter(key.ends_like, near))
        found = [other for other in found if key.is_in_folder_of(other) or other.is_in_folder_of(key)] or found
        require(len(found) < 2, _unclear([key], found))
        if found:
            rival = claimed.setdefault(found[0], key)
            require(rival == key, _unclear([rival, key], found))
            same[key] = found[0]
    for key, near in namesakes.items():
        unclaimed = [other for other in near if other not in claimed]
        require(key in same or not unclaimed, _unclear([key], unclaimed))
    return same


def _unclear(ours: list[_Key], theirs: list[_Key]) -> str:
    return (
        f"It is unclear which video is which: the events have {_some(ours)}, and the truth has {_some(theirs)}. Give "
        "both tables the same names and a subject column, and list a video without events with an empty onset."
    )


def _alike(videos: dict[_Key, list[EventRow]]) -> list[_Key]:
    groups = defaultdict(list)
    for key in videos:
        groups[_number(key.subject), key.parts].append(key)
    return [key for group in groups.values() if len(group) > 1 for key in group]


def _some(keys: list[_Key]) -> str:
    more = f" and {len(keys) - _MOST_NAMED} more" if len(keys) > _MOST_NAMED else ""
    return ", ".join(map(str, keys[:_MOST_NAMED])) + more
