"""Finding expressions in a face's deformation over time: movements that go and come back."""

from dataclasses import dataclass

import numpy as np

from mer_lightning.preprocess.faces.apex import there_and_back

HALF_WIDTHS = (0.2, 0.4, 0.8, 1.6)  # seconds from an apex to the frames that it is compared with
_STRONGEST_CELLS = 8
_LEAST_MOTION = 0.004  # in eye distances
_TIMES_THE_NOISE = 3.0
_EDGE = 0.1  # an expression starts and ends at this share of its peak


@dataclass(frozen=True)
class Span:
    onset: int
    apex: int
    offset: int
    strength: float


def _ends(times: np.ndarray, half_width: float) -> tuple[np.ndarray, np.ndarray]:
    before, after = (np.interp(times + side * half_width, times, np.arange(len(times))) for side in (-1, 1))
    return before.round().astype(int), after.round().astype(int)


def find_spans(shapes: np.ndarray, times: np.ndarray) -> tuple[list[Span], np.ndarray]:
    """Expressions in `shapes` (T, cells, 2), as positions in it, and each frame's motion (T,) in eye distances.

    A frame's motion is how far it lies from both an earlier and a later frame in the same direction. Drift, a lasting
    change of pose and noise in the two other frames all leave that near zero.
    """
    ends = [_ends(times, half_width) for half_width in HALF_WIDTHS]
    motions = []
    for before, after in ends:
        both = there_and_back(shapes - shapes[before], shapes - shapes[after])
        motions.append(np.sqrt(np.sort(both)[:, -_STRONGEST_CELLS:].mean(1)))
    motion = np.array(motions)
    # Slow movements must be larger, since a face drifts more in a longer time.
    floors = max(_LEAST_MOTION, _TIMES_THE_NOISE * np.quantile(motion[0], 0.3)) * np.sqrt(
        np.divide(HALF_WIDTHS, HALF_WIDTHS[0])
    )
    padded = np.pad(motion, ((0, 0), (1, 1)))
    peaks = np.argwhere((motion > floors[:, None]) & (motion >= padded[:, :-2]) & (motion >= padded[:, 2:]))
    spans: list[Span] = []
    for scale, apex in sorted(peaks.tolist(), key=lambda peak: -motion[peak[0], peak[1]] / HALF_WIDTHS[peak[0]] ** 0.1):
        onset, offset = (_edge(shapes, apex, int(end[apex])) for end in ends[scale])
        if all(offset <= span.onset or span.offset <= onset for span in spans):
            spans.append(Span(onset, apex, offset, float(motion[scale, apex])))
    return sorted(spans, key=lambda span: span.onset), motion.max(0)


def _edge(shapes: np.ndarray, apex: int, end: int) -> int:
    """Walking from the apex towards `end`, the first frame at which the face is nearly back."""
    path = np.linspace(apex, end, abs(end - apex) + 1).round().astype(int)
    direction = shapes[apex] - shapes[end]
    share = ((shapes[path] - shapes[end]) * direction).sum((1, 2)) / (direction**2).sum()
    return int(path[np.argmax(share <= _EDGE)])
