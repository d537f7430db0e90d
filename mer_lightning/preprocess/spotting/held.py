"""Finding large and held expressions by how a face looks in each frame, against how it looks at rest."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from mer_lightning.preprocess.faces.appearance import NEUTRAL, thresholds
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
