"""The last seconds of a video, from which an event is classified. Of a large picture only the face is kept."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from mer_lightning.clip import Clip
from mer_lightning.preprocess.compute import face_kinds
from mer_lightning.preprocess.faces.align import EYE_DISTANCE, stretch
from mer_lightning.preprocess.faces.detect import Face
from mer_lightning.preprocess.recipe import Recipe
from mer_lightning.preprocess.spotting.events import Event, Needed
from mer_lightning.preprocess.spotting.follow import Sample
from mer_lightning.video.footage import Excerpt, Footage
from mer_lightning.video.frames import Frame

_MOST_PIXELS = 640 * 480  # of a picture that is kept whole
_REGION = np.array([[-1.8, -1.6], [1.8, 2.4]])  # its corners, in eye distances from the point between the eyes
_SECONDS_AT_FULL_RATE = 2.25  # after which only the analysed frames of high-speed footage remain


@dataclass(frozen=True)
class _Cut:
    """A part of a frame, from the corner `start` to before `end` (each x and y), shrunk by a whole factor."""

    start: np.ndarray
    end: np.ndarray
    factor: int

    @property
    def size(self) -> tuple[int, int]:
        """Width and height, once shrunk."""
        width, height = np.maximum((self.end - self.start) // self.factor, 1).tolist()
        return width, height

    @property
    def matrix(self) -> np.ndarray:
        """(3, 3), from the frame to the part."""
        left, top = self.start
        return stretch((self.factor, self.factor), (1, 1)) @ [[1, 0, -left], [0, 1, -top], [0, 0, 1]]

    def of(self, read: Callable[[], np.ndarray]) -> np.ndarray:
        (left, top), (right, bottom) = self.start, self.end
        return cv2.resize(read()[top:bottom, left:right], self.size, interpolation=cv2.INTER_AREA)


@dataclass(frozen=True)
class _Kept:
    position: int
    time: float
    cut: _Cut
    grey: Callable[[], np.ndarray]
    colours: Callable[[], np.ndarray]


class RecentFrames:
    def __init__(self, recipe: Recipe, video: Clip) -> None:
        self._video = video
        self._is_colour_wanted = any(face_kinds(recipe).values())
        self._is_all_wanted = video.cropped or not recipe.align.crop
        self._least_height = recipe.align.size[0]
        self._analysed: deque[_Kept] = deque()
        self._older: list[_Kept] = []
        self._between: deque[_Kept] = deque()
        self._cut: _Cut | None = None

    def add(self, frame: Frame, sample: Sample | None, needed: Needed) -> None:
        """`sample` is None for a frame that was not analysed. Those that are no longer `needed` are forgotten."""
        if sample:
            self._cut = self._cut_around(sample.face, frame.grey().shape) if sample.face else None
        elif self._cut and self._video.cropped:  # crops differ in size from frame to frame
            self._cut = self._whole(frame.grey().shape)
        while self._analysed and self._analysed[0].time < needed.earliest:
            self._older.append(self._analysed.popleft())
        self._older = [one for one in self._older if one.position in needed.positions]
        while self._between and self._between[0].time < frame.time - _SECONDS_AT_FULL_RATE:
            self._between.popleft()
        if self._cut:
            (self._analysed if sample else self._between).append(self._kept(frame, self._cut))

    def excerpt(self, event: Event) -> tuple[Excerpt, Face]:
        """The event as a clip, and the face at its onset there."""
        is_recent = self._between and self._between[0].position <= event.onset.position + 1
        every = sorted(
            [*self._older, *self._analysed, *(self._between if is_recent else ())], key=lambda one: one.position
        )
        kept = [one for one in every if event.onset.position <= one.position <= event.offset.position]
        positions = [one.position for one in kept]
        # All are put back into one picture, which holds every place to which the face has moved.
        starts, ends = zip(*((one.cut.start, one.cut.end) for one in kept), strict=True)
        whole = _Cut(np.min(starts, 0), np.max(ends, 0), max(one.cut.factor for one in kept))

        def placed(index: int, colour: bool = False) -> np.ndarray:
            one = kept[index]
            part = one.colours() if colour else one.grey()
            if self._video.cropped:
                return part
            matrix = whole.matrix @ np.linalg.inv(one.cut.matrix)
            return cv2.warpAffine(part, matrix[:2], whole.size, borderMode=cv2.BORDER_REPLICATE)

        times = np.array([one.time for one in kept])
        clip = Excerpt(
            *("", None, self._video.id, None, ()),
            numbers=tuple(map(self._video.number, positions)),
            onset=0,
            apex=positions.index(event.apex.position),
            offset=len(kept) - 1,
            cropped=self._video.cropped,
            footage=Footage(times - times[0], placed, lambda: partial(placed, colour=True)),
        )
        assert event.onset.face is not None
        return clip, event.onset.face.moved(whole.matrix)

    def _whole(self, shape: tuple[int, ...]) -> _Cut:
        size = np.array(shape[::-1])
        factor = min(math.ceil(math.sqrt(size.prod() / _MOST_PIXELS)), shape[0] // self._least_height) or 1
        return _Cut(np.zeros(2, int), size // factor * factor, factor)

    def _cut_around(self, face: Face, shape: tuple[int, ...]) -> _Cut:
        size = np.array(shape[::-1])
        if self._is_all_wanted or size.prod() <= _MOST_PIXELS:
            return self._whole(shape)
        spare = face.size / (EYE_DISTANCE * max(self._least_height, 144))  # how much finer it is than a model needs
        factor = self._cut.factor if self._cut else 0
        if not 0.9 * factor <= spare < 1.2 * (factor + 1) or not factor:  # a change would look like motion
            factor = max(1, int(spare))
        corners = (face.eyes.mean(0) + _REGION * face.size).astype(int)
        start = corners[0].clip(0, size - 2 * factor)
        end = corners[1].clip(start + 2 * factor, size)
        return _Cut(start // factor * factor, end // factor * factor, factor)

    def _kept(self, frame: Frame, cut: _Cut) -> _Kept:
        if frame.is_stored:
            return _Kept(frame.position, frame.time, cut, partial(cut.of, frame.grey), partial(cut.of, frame.colours))
        grey = cut.of(frame.grey)
        colours = cut.of(frame.colours) if self._is_colour_wanted else grey
        return _Kept(frame.position, frame.time, cut, lambda: grey, lambda: colours)
