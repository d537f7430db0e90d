"""Following one person's face through a long video, and measuring how it deforms."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mer_lightning.io.footage import Footage
from mer_lightning.preprocess.faces.align import Align, levelling, warp
from mer_lightning.preprocess.faces.apex import THUMBNAIL, cell_motion
from mer_lightning.preprocess.faces.detect import Face
from mer_lightning.preprocess.faces.exposure import even_exposure
from mer_lightning.preprocess.faces.track import Finder, Tracker

_MOST_FPS = 50
_SECONDS_BETWEEN_SEARCHES = 0.25
_CPU = torch.device("cpu")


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


class _Track:
    """A stretch in which the face stays like that of its first frame."""

    def __init__(self, frame: np.ndarray, face: Face, finder: Finder) -> None:
        self.tracker = Tracker(frame, face, finder)
        self._crop = levelling(face.eyes, frame.shape, Align(THUMBNAIL))
        self._previous = self._thumbnail(frame, np.eye(3))
        self.shape = np.zeros_like(self._moved(self._previous))

    def follow(self, frame: np.ndarray) -> bool:
        motion = self.tracker.follow(frame, adjacent=True)
        if motion is None:
            return False
        thumbnail = self._thumbnail(frame, motion)
        self.shape = self.shape + self._moved(thumbnail)
        self._previous = thumbnail
        return True

    def _thumbnail(self, frame: np.ndarray, motion: np.ndarray) -> Tensor:
        return warp([frame], (self._crop @ motion)[None], THUMBNAIL, _CPU)

    def _moved(self, thumbnail: Tensor) -> np.ndarray:
        return cell_motion(*even_exposure(torch.cat([self._previous, thumbnail])).chunk(2))[0].numpy()


def follow_face(footage: Footage, finder: Finder) -> Iterator[Sample]:
    """The person is the largest of the first faces that are found."""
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
            yield Sample(position, time, latest.tracker.face, latest.shape, tracks, others, stranger)
        else:
            yield Sample(position, time, None, None, tracks, others)
