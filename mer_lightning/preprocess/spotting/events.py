"""Finding expressions while a face is being followed. Each is decided about a second after its end, and for good."""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mer_lightning.labels import MEGC2019
from mer_lightning.preprocess.faces.appearance import NEUTRAL, thresholds
from mer_lightning.preprocess.spotting.course import AFTER, BEFORE, Course, returning_motion
from mer_lightning.preprocess.spotting.follow import Sample

# In seconds.
_HOLD = 0.3  # for which a look must last; a syllable's is over sooner
_GAP = 0.12  # for which it must be gone
_SLOPE = 0.6  # the longest that an expression takes to build up or to fade
_FADING = 0.3  # the wait for its end, once it is gone
_RESTING = 60  # over which the resting face is judged
_RESTING_SHARE = 0.2  # of the time, for which a face is taken to be at rest at least
_LETTING_GO = 1.5  # log odds below its threshold, at which an expression is gone
_FOOT = 0.15  # the share of its height at which an expression starts and ends


class RestingFace:
    """How a person has lately looked when they showed least of each expression."""

    def __init__(self) -> None:
        self._looks: deque[tuple[float, np.ndarray]] = deque()

    def add(self, sample: Sample) -> None:
        self._looks.append((sample.time, sample.odds[:NEUTRAL]))
        while self._looks[0][0] < sample.time - _RESTING:
            self._looks.popleft()

    def forget(self) -> None:
        self._looks.clear()

    def thresholds(self) -> np.ndarray:
        """The log odds (3,) above which this person shows each expression."""
        return thresholds(np.quantile([odds for _, odds in self._looks], _RESTING_SHARE, axis=0))


@dataclass
class Held:
    """An expression that is being held, or has been.

    Attributes:
        emotion: Its place in `Sample.odds`.
        top: Its highest log odds that have lasted.
        offset: None while it lasts.
        is_cut: It was under way when the face was first seen, or last seen.
    """

    emotion: int
    threshold: float
    onset: Sample
    apex: Sample
    top: float
    is_cut: bool
    offset: Sample | None = None
    gone: float = np.inf


class HeldDetector:
    """Finds the held expressions of one stretch in which the face is seen.

    Attributes:
        current: The one that has begun, and whose end is not yet known.
    """

    def __init__(self, rest: RestingFace) -> None:
        self._rest = rest
        self._samples: list[Sample] = []
        self._first: Sample | None = None
        self.current: Held | None = None

    def add(self, samples: list[Sample], is_last: bool = False) -> list[Held]:
        """The expressions that have ended with these samples, which have their `odds`."""
        ended = []
        if samples:
            self._rest.add(samples[-1])
            limits = self._rest.thresholds()
            self._first = self._first or samples[0]
        for sample in samples:
            self._samples.append(sample)
            if self.current:
                self._go_on(self.current)
            if self.current and sample.time >= self.current.gone + _FADING:
                ended.append(self._end(self.current))
            if not self.current:
                self.current = self._begun(limits)
        if is_last and self.current:
            ended.append(self._end(self.current))
        self._samples = self._since(self._samples[-1].time - _HOLD - _SLOPE - _FADING) if self._samples else []
        return ended

    def _since(self, time: float) -> list[Sample]:
        return [sample for sample in self._samples if sample.time >= time - 1e-6]

    def _latest(self, seconds: float) -> list[Sample]:
        """The fewest last samples that span so long, or none if there are not yet enough."""
        earlier = [sample for sample in self._samples if sample.time <= self._samples[-1].time - seconds + 1e-6]
        return self._samples[len(earlier) - 1 :] if earlier else []

    def _begun(self, limits: np.ndarray) -> Held | None:
        latest = self._latest(_HOLD)
        if not latest:
            return None
        lasting = np.min([sample.odds[:NEUTRAL] for sample in latest], 0)
        emotion = int((lasting - limits).argmax())
        if lasting[emotion] <= limits[emotion]:
            return None
        before = [sample for sample in self._since(latest[0].time - _SLOPE) if sample.time <= latest[0].time]
        onset = _foot(before[::-1], emotion, lasting[emotion])
        is_cut = onset is self._first and onset.odds[emotion] > limits[emotion] - _LETTING_GO
        return Held(emotion, limits[emotion], onset, latest[len(latest) // 2], lasting[emotion], bool(is_cut))

    def _go_on(self, held: Held) -> None:
        if held.gone < np.inf:
            return
        latest = self._latest(_HOLD)
        lasting = min(sample.odds[held.emotion] for sample in latest)
        if lasting > held.top:
            held.top, held.apex = lasting, latest[len(latest) // 2]
        latest = self._latest(_GAP)
        if np.mean([sample.odds[held.emotion] for sample in latest]) < held.threshold - _LETTING_GO:
            held.gone = latest[0].time

    def _end(self, held: Held) -> Held:
        if held.gone < np.inf:
            held.offset = _foot(self._since(max(held.gone, held.apex.time)), held.emotion, held.top)
        else:
            held.offset, held.is_cut = self._samples[-1], True
        self.current = None
        self._samples = self._since(held.offset.time)  # the next one starts no earlier
        return held


def _foot(outwards: list[Sample], emotion: int, top: float) -> Sample:
    """Of the samples that lead away from an expression, the first in which the face is nearly at its lowest."""
    odds = np.array([sample.odds[emotion] for sample in outwards])
    return outwards[int(np.argmax(odds <= odds.min() + _FOOT * max(top - odds.min(), 0)))]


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
_UNMISTAKABLE = 10  # the score of an event that cannot be a syllable
_STRONGER = 2  # how much an expression must outdo what was reported while it was held
_TOUCHING = 0.2  # the share of a movement that may lie within a held expression, and still be one of its own
_SAME_LOOK = 1.5  # log odds
_CALMER = 1.0  # log odds; a face that looks so much more neutral than before and after is resting between expressions


def kind_by_length(seconds: float) -> str:
    return "micro" if round(seconds, 4) <= _LONGEST_MICRO else "macro"


@dataclass(frozen=True)
class Event:
    """An expression that has been spotted, but not yet classified.

    Attributes:
        strength: How far the face moves, in eye distances.
        score: Of events that overlap, the one with the highest is reported. It is infinite for one that was held.
        is_cut: It was under way when the face was first seen, or last seen.
        emotion: The look by which it was found, if it was held.
    """

    onset: Sample
    apex: Sample
    offset: Sample
    strength: float
    score: float = 0.0
    is_cut: bool = False
    emotion: str | None = None

    @property
    def kind(self) -> str:
        return kind_by_length(self.offset.time - self.onset.time)

    @property
    def is_held(self) -> bool:
        return self.score == np.inf

    def overlaps(self, other: "Event") -> bool:
        return self.onset.time < other.offset.time and other.onset.time < self.offset.time


class Needed(NamedTuple):
    """The frames of the events that are still to come: all from the time `earliest`, and those at these `positions`."""

    earliest: float
    positions: Collection[int] = ()


class Detector:
    """Finds the events of one stretch in which the face is seen: movements that come back, and looks that are held."""

    def __init__(self, rest: RestingFace) -> None:
        self._held_detector = HeldDetector(rest)
        self._held: list[Event] = []  # those that have ended lately
        self._samples: list[Sample] = []
        self._tried_until = -np.inf
        self._last_ends = dict.fromkeys(_WINDOWS, -np.inf)
        self._candidates: list[Event] = []
        self._reported: list[Event] = []

    @property
    def needed(self) -> Needed:
        """Of an expression that is held for long, only the onset, the apex and the last seconds are needed."""
        moved = [event.onset for event in self._candidates if not event.is_held]
        held = [one for one in (*self._held, self._held_detector.current) if one]
        earliest = min((sample.time for sample in (*self._samples[:1], *moved)), default=-np.inf)
        return Needed(earliest, {sample.position for one in held for sample in (one.onset, one.apex)})

    def add(self, samples: list[Sample], is_last: bool = False) -> list[Event]:
        """The events that these samples, with their shapes, have settled."""
        self._samples += samples
        now = self._samples[-1].time
        held = list(map(_as_event, self._held_detector.add(samples, is_last)))
        self._held = [event for event in self._held if event.offset.time > now - _MEMORY] + held
        self._candidates += held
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
        offsets = (event.offset.time for event in (*self._reported, *self._held) if event.score > _UNMISTAKABLE)
        rested = max((time for time in offsets if time < self._samples[end].time - seconds / 2), default=-np.inf)
        found = course.movement(start, end, rested)
        if found and self._samples[end].time - self._samples[found.offset].time <= _SLACK:
            onset, apex, offset = (self._samples[index] for index in (found.onset, found.apex, found.offset))
            if apex.odds[NEUTRAL] > max(onset.odds[NEUTRAL], offset.odds[NEUTRAL]) + _CALMER:
                return
            # Of two windows that find the same, the shorter has the truer ends.
            self._candidates.append(Event(onset, apex, offset, found.strength, found.contrast / seconds**0.1))

    def _settle(self, until: float) -> list[Event]:
        """Reports the best of the candidates that end by then, and forgets the rest of them."""
        best = [event for event in self._candidates if event.is_held]
        moved: list[Event] = []
        for event in sorted(self._candidates, key=lambda event: -event.score)[len(best) :]:
            if self._is_new(event) and not self._belongs_to_a_held_one(event) and not any(map(event.overlaps, moved)):
                moved.append(event)
        best += moved
        self._candidates = [event for event in self._candidates if event.offset.time > until]
        settled = sorted((event for event in best if event.offset.time <= until), key=lambda event: event.offset.time)
        self._reported += settled
        return settled

    def _is_new(self, event: Event) -> bool:
        others = (other for other in self._reported if not other.is_held and event.overlaps(other))
        return all(event.strength > _STRONGER * other.strength for other in others)

    def _belongs_to_a_held_one(self, event: Event) -> bool:
        """Whether a movement is part of a held expression. A micro-expression that leaves its look alone is not."""
        looks = [(held.onset.time, held.apex, held.offset.time) for held in self._held]
        if current := self._held_detector.current:
            looks.append((current.onset.time, current.apex, np.inf))
        start, end = event.onset.time, event.offset.time
        changes = np.ptp([event.onset.odds, event.apex.odds, event.offset.odds], axis=0)
        shared = sum(
            max(0, min(end, last) - max(start, first))
            for first, apex, last in looks
            if event.kind == "macro" or changes[apex.odds[:NEUTRAL].argmax()] > _SAME_LOOK
        )
        return shared > _TOUCHING * (end - start)


def _as_event(held: Held) -> Event:
    assert held.offset is not None
    ways = held.apex.shape - np.array([held.onset.shape, held.offset.shape])
    strength = float(returning_motion(ways, ways).max())
    return Event(held.onset, held.apex, held.offset, strength, np.inf, held.is_cut, MEGC2019[held.emotion])
