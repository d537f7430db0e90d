"""Following a face through a long video, and measuring how it deforms."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import avg_pool2d

from mer_lightning.errors import UnusableClip
from mer_lightning.preprocess.align import EYE_DISTANCE, Align, levelling, usual_eyes, warp
from mer_lightning.preprocess.detect import Face, find_face
from mer_lightning.preprocess.motion import MARGIN, THUMBNAIL, deformation
from mer_lightning.preprocess.register import HeadTracker
from mer_lightning.video import Video

_MOST_FPS = 50
_SECONDS_BETWEEN_SEARCHES = 0.25
_CELL = 6
_CPU = torch.device("cpu")


@dataclass(frozen=True)
class Sample:
    """One analysed frame.

    `shape` (cells, 2) is the non-rigid motion summed since the face was found, in eye distances, or None without a
    face. `track` changes whenever the face is found anew, and `faces` is how many there were then.
    """

    position: int
    time: float
    shape: np.ndarray | None
    track: int
    faces: int


def _away_from_the_eyes() -> np.ndarray:
    """The cells that a blink or a glance does not reach."""
    rows, columns = ((np.arange((side - 2 * MARGIN) // _CELL) + 0.5) * _CELL + MARGIN - 0.5 for side in THUMBNAIL)
    x, y, unit = *np.meshgrid(columns, rows), EYE_DISTANCE * THUMBNAIL[0]
    near = [(abs(x - eye_x) < 0.32 * unit) & (abs(y - eye_y) < 0.22 * unit) for eye_x, eye_y in usual_eyes(*THUMBNAIL)]
    return ~np.any(near, 0).ravel()


def follow_face(video: Video, yunet: str | None, cropped: bool) -> Iterator[Sample]:
    step, cells = max(1, round(video.fps / _MOST_FPS)), _away_from_the_eyes()
    tracker, track, faces, searched = None, 0, 0, -np.inf
    crop, previous, shape = np.eye(3), torch.empty(0), np.empty(0)
    for position, time in enumerate(video.times()):
        if position % step:
            continue
        frame = video.frame()
        motion = tracker.follow(frame) if tracker else None
        if motion is not None:
            thumbnail = warp([frame], crop @ motion, THUMBNAIL, _CPU)
            moved = avg_pool2d(deformation(previous, thumbnail), _CELL)[0].flatten(1).T.numpy()
            previous, shape = thumbnail, shape + moved[cells] / (EYE_DISTANCE * THUMBNAIL[0])
        elif tracker or time - searched >= _SECONDS_BETWEEN_SEARCHES:
            tracker, searched = None, time
            face = Face(usual_eyes(*frame.shape), True, 1) if cropped else find_face(frame, yunet)
            if face:
                with suppress(UnusableClip):  # a blur with no detail to follow
                    tracker = HeadTracker(frame, face.eyes, "similarity")
                    crop = levelling(face.eyes, frame.shape, Align(THUMBNAIL))
                    previous, shape = warp([frame], crop, THUMBNAIL, _CPU), np.zeros((cells.sum(), 2))
                    track, faces = track + 1, face.count
        yield Sample(position, time, shape if tracker else None, track, faces)
