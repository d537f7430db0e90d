"""Converting a row's `start` and `end` in seconds to the frames of its video."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mer_lightning.errors import UnusableClip, UserError, require
from mer_lightning.io import folders
from mer_lightning.io.sheets import Row, whole_number

_TIME = re.compile(r"(?:(?:([0-9]{1,3}):)?([0-9]{1,4}):)?([0-9]{0,9}\.?[0-9]{1,20}(?:[eE][+-]?0?[0-9])?) ?s?")
_OVERHANG = 1.0  # seconds after the last frame; a player runs on to the end of the sound
_SLACK = 1.5  # frames, since some count from 1, or end an event when its last frame is over
_UNEVEN = 0.5  # seconds by which the frames of a video that is not at hand may be off an even rate
_ROUNDING = 0.002  # seconds, of the times in a table


def is_in_seconds(row: Row) -> bool:
    """Whether the row is marked in seconds alone."""
    return has_seconds(row) and not (row["onset"] or row["offset"])


def has_seconds(row: Row) -> bool:
    return {"start", "end"} <= row.titles.keys() and bool(row["start"] or row["end"])


def seconds_of(row: Row) -> tuple[float, float]:
    """The row's start and end, from cells such as `62.5`, `62,5` and `01:02.500`."""
    start, end = _seconds(row, "start"), _seconds(row, "end")
    require(start <= end, f"{row.place}: start and end must be in that order, not {start:g} and {end:g}.")
    return start, end


def _seconds(row: Row, column: str) -> float:
    found = _TIME.fullmatch(row.text(column).replace(",", "."))
    if not found:
        raise UserError(f"{row.place}: the {column} is '{row[column]}', but must be in seconds, as 62.5 or 01:02.5.")
    hours, minutes, seconds = map(float, found.groups("0"))
    return 3600 * hours + 60 * minutes + seconds


@dataclass(frozen=True)
class Clock:
    """The times at which a video's frames are shown: `times` (T,) in seconds, or evenly at `fps` from frame `first`."""

    times: np.ndarray | None = None
    fps: float = 0.0
    first: int = 0

    @classmethod
    def of(cls, path: Path, fps: float | None) -> "Clock":
        """The clock of a video file, or of a folder of frames. A given `fps` overrides the file's, as everywhere."""
        from mer_lightning.video.decoding import Video  # loads the decoders

        if path.is_dir():
            require(fps, f"{path} is a folder of frames, so seconds need its frame rate, in a column named fps.")
            return cls(fps=fps or 0, first=min(folders.numbered_frames(path)))
        times = Video(path).times
        return cls(np.arange(len(times)) / fps if fps else times)

    def frames(self, row: Row) -> tuple[int, int]:
        """The frames that are nearest to the row's start and end."""
        start, end = seconds_of(row)
        if self.times is None:
            return self.first + round(start * self.fps), self.first + round(end * self.fps)
        require(
            end <= self.times[-1] + _OVERHANG,
            f"{row.place}: its end is at {end:g} s, but the video ends at {self.times[-1]:.2f} s. Give start and end "
            "in seconds, or frames as onset and offset.",
        )
        onset, offset = np.interp([start, end], self.times, np.arange(len(self.times))).round().astype(int).tolist()
        return onset, offset


MILLISECONDS = Clock(fps=1000)  # for events whose frames are not known


def implied_rate(rows: Sequence[Row], path: Path) -> float | None:
    """The frame rate at which a video was spotted, if its rows' frames and seconds show one that it does not state.

    That is so for a folder of frames, and for slow motion that was spotted with `--fps`.
    """
    rows = [row for row in rows if has_seconds(row) and row["onset"] and row["offset"]]
    with suppress(UserError):  # a fault of the video or the frames is reported when they are read
        times = np.array([seconds_of(row) for row in rows])
        if not times.any():
            return None
        frames = np.array([[row.integer("onset"), row.integer("offset")] for row in rows])
        clock = Clock.of(path, 1 if path.is_dir() else None)
        rate = (frames.max() - clock.first) / times.max()
        is_even = rate > 0 and np.allclose((frames - clock.first) / rate, times, rtol=0, atol=_ROUNDING)
        stated = clock.times
        is_own = stated is not None and np.allclose(
            stated[frames.clip(max=len(stated) - 1)], times, rtol=0.02, atol=_ROUNDING
        )
        return float(f"{rate:.4g}") if is_even and not is_own else None
    return None


def refuse_contradictions(rows: Sequence[Row], path: Path | None) -> None:
    """Refuses a row of one video whose seconds are not those of its frames, since only one of them can be meant.

    They fit if they show any even frame rate, or the video's own times.
    """
    rows = [row for row in rows if has_seconds(row) and whole_number(row["onset"]) is not None and row["offset"]]
    if not rows:
        return
    times = np.array([seconds_of(row) for row in rows])
    frames = np.array([[row.integer("onset"), row.integer("offset")] for row in rows])
    rounding = next((step for step in (1, 0.1, 0.01) if np.allclose(times / step, (times / step).round())), 0) / 2
    is_folder = path is not None and path.is_dir()
    counted = frames - (Clock.of(path, 1).first if path and is_folder else 0)
    step = (counted * times).sum() / max((counted**2).sum(), 1)
    errors = abs(times - counted * step).max(1) - rounding - _SLACK * step
    if errors.max() > 0 and not is_folder:
        own = None
        with suppress(UnusableClip):
            own = Clock.of(path, None).times if path else None
        if own is None:
            errors -= _UNEVEN
        else:
            errors = abs(times - own[frames.clip(max=len(own) - 1)]).max(1) - rounding - _SLACK * own[-1] / len(own)
    worst = rows[errors.argmax()]
    require(
        errors.max() <= 0,
        f"{worst.place}: the seconds {worst['start']} to {worst['end']} do not fit the frames {worst['onset']} to "
        f"{worst['offset']}. Empty either start and end, or onset and offset, and the others count.",
    )
