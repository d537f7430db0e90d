"""One pass over a long video, which finds its expressions. It holds no more than half a minute of measurements."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from mer_lightning.inference.events import HALF_WIDTHS, find_spans
from mer_lightning.inference.follow import Sample, follow_face
from mer_lightning.io.footage import Footage
from mer_lightning.preprocess.faces.track import Finder
from mer_lightning.preprocess.threads import one_torch_thread
from mer_lightning.progress import bar

_CHUNK_SECONDS = 20
_CONTEXT_SECONDS = 3 * HALF_WIDTHS[-1]
_MOST_POINTS = 60_000  # thinning starts at twice this, so an hour at 30 fps keeps every frame


@dataclass(frozen=True)
class Event:
    """`strength` is in eye distances."""

    onset: Sample
    apex: Sample
    offset: Sample
    strength: float


@dataclass
class Scan:
    """What the pass finds.

    Attributes:
        no_face: The first and last sample of each stretch in which the person is not seen.
        motion: (seconds, eye distances or None), thinned to its peaks when long.
        others: The most other faces that were seen at once.
        unsure: The seconds at which a face was taken for the person by its place alone.
    """

    footage: Footage
    events: list[Event] = field(default_factory=list)
    no_face: list[tuple[Sample, Sample]] = field(default_factory=list)
    motion: list[tuple[float, float | None]] = field(default_factory=list)
    face_found: bool = False
    others: int = 0
    unsure: list[float] = field(default_factory=list)

    def add_motion(self, points: Sequence[tuple[float, float | None]]) -> None:
        self.motion += points
        if len(self.motion) > 2 * _MOST_POINTS:
            width = self.motion[-1][0] / _MOST_POINTS
            bins = groupby(self.motion, lambda point: (point[0] // width, point[1] is None))
            self.motion = [max(own, key=lambda point: point[1] or 0) for _, own in bins]

    def analyse(self, samples: list[Sample], start: float, end: float) -> None:
        """Keeps what has its apex from `start` to before `end`; the other samples are context."""
        times = np.array([sample.time for sample in samples])
        spans, motion = find_spans(np.array([sample.shape for sample in samples]), times)
        points = zip(times.tolist(), motion.tolist(), strict=True)
        self.add_motion([(round(time, 3), round(moved, 5)) for time, moved in points if start <= time < end])
        for span in spans:
            event = Event(samples[span.onset], samples[span.apex], samples[span.offset], span.strength)
            is_new = not self.events or self.events[-1].offset.position <= event.onset.position
            if start <= event.apex.time < end and is_new:
                self.events.append(event)


@one_torch_thread()
def scan(footage: Footage, finder: Finder) -> Scan:
    found = Scan(footage)
    with bar("Scanning seconds", int(footage.times[-1])) as advance:

        def samples() -> Iterator[Sample]:
            seconds = 0
            for sample in follow_face(footage, finder):
                while seconds < int(sample.time):
                    seconds += 1
                    advance()
                found.others = max(found.others, sample.others)
                if sample.stranger:
                    found.unsure.append(sample.time)
                yield sample

        for (_, faceless), stretch in groupby(samples(), lambda sample: sample.stretch):
            if faceless:
                first = last = next(stretch)
                for last in stretch:  # noqa: B007
                    pass
                found.no_face.append((first, last))
                found.add_motion([(first.time, None)])
            else:
                found.face_found = True
                _analyse_in_chunks(found, stretch)
    return found


def _analyse_in_chunks(found: Scan, stretch: Iterator[Sample]) -> None:
    held = [next(stretch)]
    start = held[0].time
    for sample in stretch:
        held.append(sample)
        if sample.time > start + _CHUNK_SECONDS + _CONTEXT_SECONDS:
            found.analyse(held, start, start + _CHUNK_SECONDS)
            start += _CHUNK_SECONDS
            held = [sample for sample in held if sample.time >= start - _CONTEXT_SECONDS]
    found.analyse(held, start, np.inf)
