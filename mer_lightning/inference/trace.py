"""A video's trace: what the spotter measures in each frame, for a lab's own analysis."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mer_lightning.clip import Clip
from mer_lightning.preprocess.faces import head
from mer_lightning.preprocess.faces.landmarker import PointFollower
from mer_lightning.preprocess.spotting.follow import Sample
from mer_lightning.video.footage import Footage
from mer_lightning.video.frames import Frame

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
