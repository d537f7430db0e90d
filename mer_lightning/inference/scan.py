"""What is kept of a pass over a whole file, for its notes, its page and its trace."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from mer_lightning.clip import Clip
from mer_lightning.preprocess.faces import head
from mer_lightning.preprocess.faces.landmarker import PointFollower
from mer_lightning.preprocess.faces.track import Finder
from mer_lightning.preprocess.spotting.course import returning_motion
from mer_lightning.preprocess.spotting.events import Event
from mer_lightning.preprocess.spotting.follow import Sample
from mer_lightning.preprocess.spotting.scanner import Scanner
from mer_lightning.progress import bar
from mer_lightning.video.footage import Footage
from mer_lightning.video.frames import Frame, frames_of

DECIMALS = 5


def trace_columns(classes: Sequence[str], has_landmarks: bool) -> list[str]:
    of_head = (*head.POSE, *head.BLENDSHAPES) if has_landmarks else ()
    return ["frame", "time", "face", "motion", *(f"p_{name}" for name in classes), *of_head]


class Trace:
    """Arrays with a row a frame, which one pass over the video fills. What is not known is NaN.

    Args:
        by_appearance: Whether a frame's probabilities are the appearance network's, and not those of its event.
        landmarker: The Face Landmarker's file, to measure the head's pose and the blendshapes too.
    """

    def __init__(
        self, clip: Clip, footage: Footage, classes: Sequence[str], by_appearance: bool, landmarker: Path | None
    ) -> None:
        count = len(footage.times)
        self._classes = classes
        self._by_appearance = by_appearance
        self._points = PointFollower(landmarker) if landmarker else None
        self._track: int | None = None
        self._frames = np.array(clip.numbers or range(count))
        self._times = footage.times.copy()
        self._is_analysed = np.zeros(count, bool)
        self._face = np.zeros(count, bool)
        self._motion = np.full(count, np.nan, np.float32)
        self._probabilities = np.full((count, len(classes)), np.nan, np.float32)
        self._head = np.full((count, len(head.POSE + head.BLENDSHAPES) if landmarker else 0), np.nan, np.float32)

    def watch(self, frame: Frame, sample: Sample) -> None:
        """Measures the head, while the frame's pixels are at hand."""
        if not (self._points and sample.face):
            return
        points = self._points.follow(frame.grey(), sample.face.eyes, is_new=sample.track != self._track)
        self._track = sample.track
        if points is not None:
            file = self._points.file
            self._head[sample.position] = np.concatenate([head.pose(points, file), head.blendshapes(points, file)])

    def add(self, samples: Sequence[Sample]) -> None:
        for sample in samples:
            self._is_analysed[sample.position] = True
            self._times[sample.position] = sample.time
            self._face[sample.position] = sample.face is not None
            if self._by_appearance and sample.probabilities:
                self._probabilities[sample.position] = self._by_class(sample.probabilities)

    def add_motion(self, positions: np.ndarray, motion: np.ndarray) -> None:
        self._motion[positions] = motion

    def finish(self, events: Sequence[dict[str, Any]]) -> None:
        """Fills in the frames that were skipped from the last one that was analysed, and the events' probabilities."""
        latest = np.flatnonzero(self._is_analysed)[self._is_analysed.cumsum() - 1]
        for values in (self._face, self._motion, self._probabilities, self._head):
            values[:] = values[latest]
        for event in events:
            if event["probabilities"] and not self._by_appearance:
                first, last = np.searchsorted(self._frames, [event["onset"], event["offset"]])
                self._probabilities[first : last + 1] = self._by_class(event["probabilities"])

    def _by_class(self, probabilities: dict[str, float]) -> list[float]:
        return [probabilities.get(name, np.nan) for name in self._classes]

    def columns(self) -> dict[str, np.ndarray]:
        """The `trace_columns`, each of shape (T,)."""
        values = self._frames, self._times.round(4), self._face, self._motion, *self._probabilities.T, *self._head.T
        return dict(zip(trace_columns(self._classes, bool(self._points)), values, strict=True))


def make_rows(columns: dict[str, np.ndarray]) -> Iterator[list[object]]:
    """Yields each frame's cells for a CSV file, from a trace's `columns`."""
    for frame, time, face, *values in zip(*columns.values(), strict=True):
        yield [frame, time, int(face), *("" if np.isnan(value) else f"{value:.{DECIMALS}f}" for value in values)]


_CURVE_REACHES = 0.2, 0.4, 0.8, 1.6, 3.2  # seconds from a frame to those that the page's curve compares it with
_CURVE_CHUNK = 20  # seconds
_MOST_POINTS = 60_000  # thinning starts at twice this, so an hour at 30 fps keeps every frame


@dataclass
class Scan:
    """All that a pass over a file has found.

    Attributes:
        no_face: The first and last sample of each stretch in which the person is not seen.
        motion: (seconds, eye distances or None), thinned to its peaks when long.
        others: The most other faces that were seen at once.
        unsure: The seconds at which a face was taken for the person, though it looks other than at first.
        faces: About once a second, the frame's position, x and y between the eyes, and their distance.
        trace: Gets the values of every frame, if one is wanted.
    """

    footage: Footage
    events: list[Event] = field(default_factory=list)
    no_face: list[tuple[Sample, Sample]] = field(default_factory=list)
    motion: list[tuple[float, float | None]] = field(default_factory=list)
    face_found: bool = False
    others: int = 0
    unsure: list[float] = field(default_factory=list)
    faces: list[list[int]] = field(default_factory=list)
    trace: Trace | None = None
    _held: list[Sample] = field(default_factory=list)  # the end of the current stretch
    _drawn_until: float = -np.inf

    def frames(self, are_stored: bool = False) -> Iterator[Frame]:
        """With a progress bar."""
        with bar("Seconds of video searched", int(self.footage.times[-1])) as advance:
            seconds = 0
            for frame in frames_of(self.footage, are_stored):
                if int(frame.time) > seconds:
                    advance(int(frame.time) - seconds)
                    seconds = int(frame.time)
                yield frame

    def add(self, samples: list[Sample], events: list[Event], is_last: bool) -> None:
        self.events += events
        self.others = max([self.others, *(sample.others for sample in samples)])
        self.unsure += [sample.time for sample in samples if sample.stranger]
        for sample in samples:
            if sample.face and not (self.faces and sample.position - self.faces[-1][0] < self.footage.fps):
                self.faces.append([sample.position, *map(round, sample.face.eyes.mean(0)), round(sample.face.size)])
        if self.trace:
            self.trace.add(samples)
        self._held += samples
        if self._held[0].face:
            self.face_found = True
            self._draw(np.inf if is_last else self._held[-1].time - _CURVE_REACHES[-1])
        else:
            del self._held[1:-1]
            if is_last:
                self.no_face.append((self._held[0], self._held[-1]))
                self.add_motion([(self._held[0].time, None)])
        if is_last:
            self._held = []

    def add_motion(self, points: Sequence[tuple[float, float | None]]) -> None:
        self.motion += points
        if len(self.motion) > 2 * _MOST_POINTS:
            width = self.motion[-1][0] / _MOST_POINTS
            bins = groupby(self.motion, lambda point: (point[0] // width, point[1] is None))
            self.motion = [max(own, key=lambda point: point[1] or 0) for _, own in bins]

    def _draw(self, until: float) -> None:
        """Extends the curve of the motion, a chunk at a time."""
        if until < self._held[0].time + _CURVE_CHUNK:
            return
        times = np.array([sample.time for sample in self._held])
        motion = _curve(np.array([sample.shape for sample in self._held]), times)
        is_new = (self._drawn_until < times) & (times <= until)
        self.add_motion(list(zip(times[is_new].round(3).tolist(), motion[is_new].round(5).tolist(), strict=True)))
        if self.trace:
            self.trace.add_motion(np.array([sample.position for sample in self._held])[is_new], motion[is_new])
        self._drawn_until = min(until, times[-1])
        self._held = [sample for sample in self._held if sample.time >= until - _CURVE_REACHES[-1]]


def _curve(shapes: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Each frame's `returning_motion` (T,), at the reach at which it is largest."""

    def way_from(seconds: float) -> np.ndarray:
        return shapes - shapes[np.interp(times + seconds, times, np.arange(len(times))).round().astype(int)]

    return np.max([returning_motion(way_from(-reach), way_from(reach)) for reach in _CURVE_REACHES], 0).astype(float)


def scan(footage: Footage, finder: Finder) -> Scan:
    """Finds the events, and does not classify them."""
    found = Scan(footage)
    scanner = Scanner(finder, found)
    for frame in found.frames():
        scanner.add(frame)
    scanner.finish()
    return found
