"""Frames one after the other, as a file, a pipe or a camera gives them."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from mer_lightning.progress import log
from mer_lightning.video.footage import Footage

_COARSEST_CLOCK = 0.00101  # seconds; Matroska counts milliseconds


@dataclass(frozen=True)
class Frame:
    """One frame of a file, a pipe or a camera. Its pixels are worked out only when they are asked for.

    Attributes:
        position: Its number, counted from 0 and including any frames that were dropped.
        time: Its time in seconds from the first frame.
        grey: A function that returns its pixels as (H, W) uint8.
        colours: A function that returns its pixels as (H, W, 3) in RGB.
        is_stored: Whether it is a file of its own, which holds no memory and can be read again later.
    """

    position: int
    time: float
    grey: Callable[[], np.ndarray]
    colours: Callable[[], np.ndarray]
    is_stored: bool = False


def frames_of(footage: Footage, are_stored: bool = False) -> Iterator[Frame]:
    grey = lru_cache(maxsize=1)(footage.frame)
    colours = lru_cache(maxsize=1)(footage.colours())
    for position in range(len(footage.times)):
        time = float(footage.times[position])
        time = on_the_beat(time, footage.rate) if footage.rate else time
        yield Frame(position, time, partial(grey, position), partial(colours, position), are_stored)


def on_the_beat(time: float, rate: float) -> float:
    """Removes the rounding of a container's clock from a time, so that it is the same in every container."""
    beat = round(time * rate) / rate
    return beat if abs(beat - time) < _COARSEST_CLOCK else round(time, 3)


TOO_SLOW = "this machine does not keep up; a smaller picture or a lower rate would help"
DAMAGED = "the stream is damaged"
_BETWEEN_REPORTS = 10.0  # seconds
_tally: ContextVar[Counter[str] | None] = ContextVar("tally", default=None)


@contextmanager
def tallied(counts: Counter[str]) -> Iterator[None]:
    """Adds the frames that a source loses within the block, on this thread, to the `counts` of their reasons."""
    token = _tally.set(counts)
    try:
        yield
    finally:
        _tally.reset(token)


class DropCounter:
    """A count of the frames lost for one `reason`, which warns at the first, now and then, and at the end."""

    def __init__(self, reason: str, clock: Callable[[], float]) -> None:
        self._reason = reason
        self._clock = clock
        self._count = 0
        self._reported = 0
        self._reported_at = -math.inf

    def add(self) -> None:
        self._count += 1
        if (counts := _tally.get()) is not None:
            counts[self._reason] += 1
        if self._clock() - self._reported_at >= _BETWEEN_REPORTS:
            self.report()

    def report(self) -> None:
        if self._count > self._reported:
            frames = "1 frame" if self._count == 1 else f"{self._count} frames"
            log.warning("Dropped %s so far, because %s.", frames, self._reason)
            self._reported = self._count
            self._reported_at = self._clock()
