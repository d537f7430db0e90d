"""Following one person's face through a long video, and measuring how it deforms."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice

import numpy as np
import torch
from torch import Tensor

from mer_lightning.io.footage import Footage
from mer_lightning.preprocess.faces.align import Align, fineness_for, levelling, warp
from mer_lightning.preprocess.faces.apex import THUMBNAIL, cell_motion
from mer_lightning.preprocess.faces.detect import Face
from mer_lightning.preprocess.faces.exposure import even_exposure
from mer_lightning.preprocess.faces.track import Finder, Tracker

_MOST_FPS = 50
_SECONDS_BETWEEN_SEARCHES = 0.25
_FRAMES_AT_ONCE = 16  # whose flow fits the processor's cache


@dataclass(frozen=True)
class Sample:
    """One analysed frame.

    Attributes:
        face: None where the person is not seen.
        shape: (cells, 2), the non-rigid motion summed since the face was found, in eye distances.
        track: Changes whenever the face is found anew.
        others: How many other faces a search of this frame found.
        stranger: The face was found anew here, and does not look as it did at first.
    """

    position: int
    time: float
    face: Face | None
    shape: np.ndarray | None
    track: int
    others: int
    stranger: bool = False

    @property
    def stretch(self) -> tuple[int, bool]:
        """Its track, and whether it has no face. Successive samples that agree in these belong together."""
        return self.track, self.face is None


class _Track:
    """A stretch in which the face stays like that of its first frame."""

    def __init__(self, frame: np.ndarray, face: Face, finder: Finder) -> None:
        self.tracker = Tracker(frame, face, finder)
        self._crop = levelling(face.eyes, frame.shape, Align(THUMBNAIL))
        self._fineness = fineness_for(self._crop)
        self.thumbnail = warp(frame, self._crop, THUMBNAIL, self._fineness)

    def follow(self, frame: np.ndarray) -> bool:
        motion = self.tracker.follow(frame, adjacent=True)
        if motion is None:
            return False
        self.thumbnail = warp(frame, self._crop @ motion, THUMBNAIL, self._fineness)
        return True


def follow_face(footage: Footage, finder: Finder) -> Iterator[Sample]:
    """The person is the largest of the first faces that are found."""
    for (_, faceless), stretch in groupby(_sightings(footage, finder), lambda seen: seen[0].stretch):
        if faceless:
            yield from (sample for sample, _ in stretch)
        else:
            yield from _with_shapes(stretch)


def _with_shapes(stretch: Iterator[tuple[Sample, Tensor]]) -> Iterator[Sample]:
    first, previous = next(stretch)
    shape = np.zeros_like(_moved([previous, previous])[0])
    yield replace(first, shape=shape)
    while batch := list(islice(stretch, _FRAMES_AT_ONCE)):
        samples, thumbnails = zip(*batch, strict=True)
        for sample, moved in zip(samples, _moved([previous, *thumbnails]), strict=True):
            shape = shape + moved
            yield replace(sample, shape=shape)
        previous = thumbnails[-1]


def _moved(thumbnails: list[Tensor]) -> np.ndarray:
    """The motion (T − 1, cells, 2) from each to the next."""
    faces = torch.stack(thumbnails)
    return cell_motion(*even_exposure(torch.stack([faces[:-1], faces[1:]], 1)).unbind(1)).numpy()


def _sightings(footage: Footage, finder: Finder) -> Iterator[tuple[Sample, Tensor]]:
    """Each sample, as yet without its shape, and its aligned face, which is empty where the person is not seen."""
    positions = range(0, len(footage.times), max(1, round(footage.fps / _MOST_FPS)))
    first: _Track | None = None
    latest: _Track | None = None
    seen = False
    tracks = 0
    searched = -np.inf
    for position, frame in footage.read(positions):
        time = float(footage.times[position])
        was_seen = seen
        others = 0
        stranger = False
        seen = was_seen and latest is not None and latest.follow(frame)
        if not seen and (was_seen or time - searched >= _SECONDS_BETWEEN_SEARCHES):
            faces = finder.faces(frame)
            searched = time
            face = faces[0] if faces else None
            if first and latest:
                alike = first.tracker.lookalike(frame, faces)
                face = latest.tracker.nearby(faces) or alike
                stranger = face is not alike
            if face:
                latest = _Track(frame, face, finder)
                seen = True
                tracks += 1
                first = first or latest
            others = len(faces) - seen
        if seen and latest:
            yield Sample(position, time, latest.tracker.face, None, tracks, others, stranger), latest.thumbnail
        else:
            yield Sample(position, time, None, None, tracks, others), torch.empty(0)
