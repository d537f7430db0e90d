"""Finding expressions while a face is being followed. Each is decided about a second after its end, and for good."""

from dataclasses import dataclass

import numpy as np

from mer_lightning.inference.course import AFTER, BEFORE, Course
from mer_lightning.inference.follow import Sample

# In seconds. Windows of each length are tried, and end so far apart.
_WINDOWS = {
    0.26: 0.03,
    0.4: 0.03,
    0.55: 0.03,
    0.8: 0.06,
    1.15: 0.09,
    1.6: 0.13,
    2.3: 0.13,
    3.2: 0.19,
    4.5: 0.19,
    6.4: 0.19,
}
_SLACK = 0.4  # from an event's offset to the end of the last window that may find it
_MEMORY = max(_WINDOWS) + BEFORE + AFTER
_LONGEST_MICRO = 0.5
_UNMISTAKABLE = 10  # the merit of an event that cannot be a syllable
_STRONGER = 2  # how much an expression must outdo what was reported while it was held


@dataclass(frozen=True)
class Event:
    """`strength` is in eye distances. Of events that overlap, the one of most `merit` is reported."""

    onset: Sample
    apex: Sample
    offset: Sample
    strength: float
    merit: float = 0.0

    @property
    def kind(self) -> str:
        return "micro" if round(self.offset.time - self.onset.time, 4) <= _LONGEST_MICRO else "macro"

    def overlaps(self, other: "Event") -> bool:
        return self.onset.time < other.offset.time and other.onset.time < self.offset.time


class Detector:
    """For one stretch in which the face is seen."""

    def __init__(self) -> None:
        self._samples: list[Sample] = []
        self._tried_until = -np.inf
        self._last_ends = dict.fromkeys(_WINDOWS, -np.inf)
        self._candidates: list[Event] = []
        self._reported: list[Event] = []

    @property
    def earliest(self) -> float:
        """No event that is still to come starts before this time."""
        samples = [*self._samples[:1], *(event.onset for event in self._candidates)]
        return min((sample.time for sample in samples), default=-np.inf)

    def add(self, samples: list[Sample], is_last: bool = False) -> list[Event]:
        """The events that these samples, with their shapes, have settled."""
        self._samples += samples
        now = self._samples[-1].time
        self._try_windows(now if is_last else now - AFTER, is_last)
        events = self._settle(now if is_last else self._tried_until - _SLACK)
        self._samples = [sample for sample in self._samples if sample.time > now - _MEMORY]
        self._reported = [event for event in self._reported if event.offset.time > now - _MEMORY]
        return events

    def _try_windows(self, until: float, is_last: bool) -> None:
        times = np.array([sample.time for sample in self._samples])
        ends = [end for end in range(2, len(times)) if self._tried_until < times[end] <= until]
        self._tried_until = until
        if not ends:
            return
        course = Course(np.array([sample.shape for sample in self._samples]), times)
        for end in ends:
            for seconds, stride in _WINDOWS.items():
                start = course.at(times[end] - seconds)
                is_due = times[end] - self._last_ends[seconds] >= stride or (is_last and end == ends[-1])
                if is_due and times[end] - times[start] >= seconds / 2:
                    self._last_ends[seconds] = times[end]
                    self._try_window(course, start, end, seconds)

    def _try_window(self, course: Course, start: int, end: int, seconds: float) -> None:
        offsets = (event.offset.time for event in self._reported if event.merit > _UNMISTAKABLE)
        rested = max(offsets, default=-np.inf)
        found = course.movement(start, end, rested)
        if found and self._samples[end].time - self._samples[found.offset].time <= _SLACK:
            onset, apex, offset = (self._samples[index] for index in (found.onset, found.apex, found.offset))
            # Of two windows that find the same, the shorter has the truer ends.
            self._candidates.append(Event(onset, apex, offset, found.strength, found.contrast / seconds**0.1))

    def _settle(self, until: float) -> list[Event]:
        """Reports the best of the candidates that end by then, and forgets the rest of them."""
        best: list[Event] = []
        for event in sorted(self._candidates, key=lambda event: -event.merit):
            if self._is_new(event) and not any(map(event.overlaps, best)):
                best.append(event)
        self._candidates = [event for event in self._candidates if event.offset.time > until]
        settled = sorted((event for event in best if event.offset.time <= until), key=lambda event: event.offset.time)
        self._reported += settled
        return settled

    def _is_new(self, event: Event) -> bool:
        return all(event.strength > _STRONGER * other.strength for other in self._reported if event.overlaps(other))
