"""Following one person's face through a long video, and measuring how it deforms."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from mer_lightning.io.pictures import is_blank
from mer_lightning.labels import MEGC2019, NO_EXPRESSION
from mer_lightning.preprocess.faces.align import Align, even_exposure, fineness_for, levelling, similarity, warp
from mer_lightning.preprocess.faces.apex import THUMBNAIL, cell_motion
from mer_lightning.preprocess.faces.detect import Face
from mer_lightning.preprocess.faces.register import likeness_of
from mer_lightning.preprocess.faces.track import Finder, Tracker
from mer_lightning.preprocess.threads import one_torch_thread
from mer_lightning.video.frames import Frame

# In seconds.
SHORTEST_STEP = 0.0155  # every frame at 60 fps, and every fourth at 200
_BETWEEN_SEARCHES = 0.25
_LONGEST_WAIT_FOR_EYES = 8
_UNTIL_EMPTY = 3
_UNTIL_ANYONE = 5  # after which someone who was alone is taken to be whoever is alone now
_BRIEF_LOSS = 2  # too short for one person to take another's place
# Likenesses of successive frames, in the half of the face that has changed least. Two people reach about 0.8.
_STEADY, _CUT = 0.9, 0.82
_STEADY_FRAMES = 6
_HEAD, _EYES_IN_HEAD = (50, 40), np.array([[15.0, 24], [25, 24]])  # a small picture, with the hair and the neck
_OTHER_SHADES = 0.085  # of its contrast; 99% of pairs of portraits from one studio differ by more


@dataclass(frozen=True)
class Sample:
    """One analysed frame.

    Attributes:
        face: None where the person is not seen.
        shape: (cells, 2), the non-rigid motion summed since the face was found, in eye distances.
        track: Changes whenever the face is found anew.
        others: How many other faces a search of this frame found.
        stranger: The face was found anew here, and there is cause to doubt that it is the same person's.
        is_doubted: That has happened, and the person has not been recognised since.
        odds: (4,), the appearance network's log odds of negative, positive, surprise and neutral; empty until measured.
        picture: (44, 38) uint8, the aligned face that the appearance network has read; empty until measured.
        flow: (2, 20, 16), the non-rigid motion since the last sample, in eye distances; empty until measured.
    """

    position: int
    time: float
    face: Face | None
    shape: np.ndarray | None
    track: int
    others: int
    stranger: bool = False
    is_doubted: bool = False
    odds: np.ndarray = field(default_factory=lambda: np.empty(0))
    picture: np.ndarray = field(default_factory=lambda: np.empty(0))
    flow: np.ndarray = field(default_factory=lambda: np.empty(0))

    @property
    def probabilities(self) -> dict[str, float] | None:
        """What the face looks like in this frame alone, under the names of the built-in model's classes."""
        if not len(self.odds):
            return None
        chances = 1 / (1 + np.exp(-self.odds))
        return dict(zip((*MEGC2019, NO_EXPRESSION), (chances / chances.sum()).tolist(), strict=True))

    @property
    def stretch(self) -> tuple[int, bool]:
        """Its track, and whether it has no face. Successive samples that agree in these belong together."""
        return self.track, self.face is None


class _Key:
    """A frame to which the following ones are registered.

    Attributes:
        step: The aligned face (2, H, W) in the last two frames.
    """

    def __init__(self, frame: np.ndarray, face: Face, finder: Finder) -> None:
        self.tracker = Tracker(frame, face, finder)
        self.frame = frame
        self._size = None if finder.cropped else frame.shape  # crops differ in size from frame to frame
        self._crop = levelling(face.eyes, frame.shape, Align(THUMBNAIL))
        self._fineness = fineness_for(self._crop)
        self.step = warp(frame, self._crop, THUMBNAIL, self._fineness).expand(2, -1, -1)

    def fits(self, frame: np.ndarray) -> bool:
        return self._size in (None, frame.shape)

    def follow(self, frame: np.ndarray) -> float:
        """The face's likeness to that of the last frame, or 0 if it is not there."""
        last_look = self.tracker.look
        motion = self.tracker.follow(frame) if self.fits(frame) else None
        if motion is None:
            return 0
        self.frame = frame
        self.step = torch.stack([self.step[1], warp(frame, self._crop @ motion, THUMBNAIL, self._fineness)])
        return _likeness_of_halves(last_look, self.tracker.look)


class _Track:
    """A stretch in which the face is followed without a break.

    When the face has changed too much since its key frame, the last frame becomes the key. That drifts, so the eyes are
    then searched for, less and less often, until they are found.
    """

    def __init__(self, frame: np.ndarray, face: Face, finder: Finder, time: float) -> None:
        self._finder = finder
        self.key = _Key(frame, face, finder)
        self.step = self.key.step
        self._likenesses: deque[float] = deque(maxlen=_STEADY_FRAMES)
        self._wait = _BETWEEN_SEARCHES
        self._next_search = np.inf if face.measured else time + self._wait

    @property
    def is_steady(self) -> bool:
        """Whether the face has lately changed little from frame to frame, so that losing it at once means a cut."""
        return min(self._likenesses, default=1) > _STEADY

    def follow(self, frame: np.ndarray, time: float) -> bool:
        last_frame, last_face = self.key.frame, self.key.tracker.face
        likeness = self.key.follow(frame)
        if likeness < _CUT:
            key = _Key(last_frame, last_face, self._finder)
            likeness = key.follow(frame)
            is_sudden = self.is_steady and likeness < _CUT
            if not likeness or (is_sudden and _is_other_head((last_frame, last_face), (frame, key.tracker.face))):
                return False
            self.key = key
            self._next_search = min(self._next_search, time)
        self._likenesses.append(likeness)
        self.step = self.key.step
        if time >= self._next_search:
            self._search_for_the_eyes(frame, time)
        return True

    def _search_for_the_eyes(self, frame: np.ndarray, time: float) -> None:
        face = self.key.tracker.nearby(self._finder.faces(frame))
        if face and face.measured:
            self.key = _Key(frame, face, self._finder)
            self._wait = _BETWEEN_SEARCHES
            self._next_search = np.inf
        else:
            self._next_search = time + self._wait
            self._wait = min(2 * self._wait, _LONGEST_WAIT_FOR_EYES)


def _likeness_of_halves(one: np.ndarray, other: np.ndarray) -> float:
    """The likeness of two faces' upper halves or of their lower ones, whichever is higher. A blink changes only one."""
    middle = len(one) * 4 // 9
    return max(likeness_of(one[:middle], other[:middle]), likeness_of(one[middle:], other[middle:]))


def _is_other_head(*seen: tuple[np.ndarray, Face]) -> bool:
    """Whether the heads in two frames are made of other shades, which a sudden nod or a skipped frame leaves alike."""
    heads = (warp(frame, similarity(face.eyes, _EYES_IN_HEAD), _HEAD, 1) for frame, face in seen)
    one, other = (head.flatten().sort().values for head in heads)
    return bool((one - other).abs().mean() > _OTHER_SHADES * one.std())


class Follower:
    """Follows one person, whom the finder chooses among the first faces that are found."""

    def __init__(self, finder: Finder) -> None:
        self._finder = finder
        self._first: Tracker | None = None
        self._track: _Track | None = None
        self._is_seen = False
        self._tracks = 0
        self._analysed = -np.inf
        self._searched = -np.inf
        self._seen = 0.0
        self._was_alone = True
        self._was_cut = False
        self._is_doubted = False

    def follow(self, frame: Frame) -> tuple[Sample, Tensor] | None:
        """The frame's sample, as yet without its shape, and the aligned face (2, H, W) in the last frame and in this.

        The faces are empty where the person is not seen. The result is None for a frame that comes too soon after the
        last to be worth analysing.
        """
        if frame.time - self._analysed < SHORTEST_STEP:
            return None
        self._analysed = frame.time
        grey = frame.grey()
        was_seen = self._is_seen
        if was_seen and self._track:
            self._is_seen = self._track.follow(grey, frame.time)
            self._was_cut = not self._is_seen and self._track.is_steady
        others, stranger = 0, False
        if not self._is_seen:
            self._was_cut |= is_blank(grey)
            if was_seen or self._is_time_to_search(frame.time):
                self._searched = frame.time
                others, stranger = self._search(grey, frame.time)
        if not (self._is_seen and self._track):
            return Sample(frame.position, frame.time, None, None, self._tracks, others), torch.empty(0)
        self._seen = frame.time
        face = self._track.key.tracker.face
        sample = Sample(frame.position, frame.time, face, None, self._tracks, others, stranger, self._is_doubted)
        return sample, self._track.step

    def _is_time_to_search(self, time: float) -> bool:
        """A search takes as long as following thirty frames, so an empty scene gets fewer."""
        is_empty = time - self._seen > _UNTIL_EMPTY
        return time - self._searched >= _BETWEEN_SEARCHES * (2 if is_empty else 1)

    def _search(self, frame: np.ndarray, time: float) -> tuple[int, bool]:
        """Starts a track if the person is there. Returns `Sample.others` and `Sample.stranger`."""
        faces = self._finder.faces(frame)
        face = chosen = self._finder.choose(faces, frame.shape[1])
        stranger = False
        if self._first and self._track:
            last = self._track.key
            alike = self._first.lookalike(frame, faces)
            nearby = last.tracker.nearby(faces) if last.fits(frame) else None
            # In a picture of another size, the old place says nothing.
            face = (nearby or alike) if last.fits(frame) else (alike or face)
            is_alone = len(faces) == 1 and faces[0].measured
            if not face and is_alone and self._was_alone and time - self._seen > _UNTIL_ANYONE:
                face = chosen
            has_stayed = face is nearby and self._was_alone and not self._was_cut and time - self._seen < _BRIEF_LOSS
            stranger = face is not None and face is not alike and not has_stayed
            self._is_doubted = stranger or (self._is_doubted and not (face and face is alike))
        if face:
            self._track = _Track(frame, face, self._finder, time)
            self._first = self._first or self._track.key.tracker
            self._is_seen = True
            self._tracks += 1
            self._was_alone &= not any(one.measured for one in faces if one is not face)
        return len(faces) - self._is_seen, stranger


def motion_in(steps: Tensor) -> np.ndarray:
    """The non-rigid motion (N, cells, 2) within each pair of aligned faces (N, 2, H, W)."""
    with one_torch_thread():
        return cell_motion(*even_exposure(steps).unbind(1)).numpy()
