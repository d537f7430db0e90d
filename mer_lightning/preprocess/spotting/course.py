"""Whether a face, within one window of time, moves and comes back in a way that stands out from its other motion."""

from dataclasses import dataclass

import numpy as np

from mer_lightning.preprocess.faces.apex import cell_places, there_and_back

# In seconds.
BEFORE, AFTER = 0.8, 0.6  # the surroundings of a window
_FLANK = 0.25  # a rest of this length on both sides sets a movement apart, however often it is repeated
_STEP = 0.1  # over which speed is measured
_BRIEF = 0.7  # the longest window that is judged as a micro-expression's
_RISE, _HELD = 0.4, 5.0  # how long an expression takes to build up, and how long it may be held
# In eye distances.
_LEAST_NOISE = 0.001
_RESTING_MOUTH = 0.006  # in a step
_SMALL_STEP = 0.03  # of all cells together

_STRONGEST_CELLS = 8
_OWN_NOISE = 0.3  # the share of a cell's unrest that it does not have in common with other cells
# By whether the window is brief. Flow is summed, so a long movement never quite seems to come back.
_COST_OF_NOT_RETURNING = {True: 0.5, False: 0.25}
_LEAST_CONTRAST = {True: 0.45, False: 2.0}
_CLEAR_CONTRAST = 1.0  # which noise seldom reaches
# The least motion, in eye distances and in times a cell's noise: of any movement, and of one that is not clear.
_FLOOR, _HIGHER_FLOOR = (0.004, 3.0), (0.011, 4.0)
# As shares of a movement.
_EDGE = 0.07  # where it starts and ends
_REST = 0.1  # the largest step of a face at rest
_TREMOR = 0.12  # while it is held, anything smaller is no event of its own
_MOUTH_SHARE = 0.37  # from which it may be speech
_MOUTH_GOING_ON = 0.3  # the speed of a speaking mouth before or after, over its highest within
_MOST_DETOUR = 1.4  # its path, over the straight way to the apex and back

_PLACES = cell_places()
_IS_MOUTH = _PLACES[:, 0] >= 6
_NEARNESS = np.exp(-((_PLACES[:, None] - _PLACES) ** 2).sum(-1))
_SMOOTHING = _NEARNESS / _NEARNESS.sum(1, keepdims=True)  # a muscle moves several cells, and noise one


@dataclass(frozen=True)
class Movement:
    """`strength` is in eye distances, and `contrast` in units of the surroundings' motion."""

    onset: int
    apex: int
    offset: int
    strength: float
    contrast: float


@dataclass(frozen=True)
class _Reach:
    """How many seconds `before` and `after` a stretch are its surroundings. They start at the time `earliest`."""

    before: float
    after: float
    earliest: float = -np.inf


def returning_motion(risen: np.ndarray, fallen: np.ndarray) -> np.ndarray:
    """How far (...) the strongest cells lie from both an earlier and a later frame, given those ways (..., cells, 2).

    Drift, a lasting change of pose and noise in the two other frames all leave that near zero.
    """
    return np.sqrt(np.sort(there_and_back(risen, fallen))[..., -_STRONGEST_CELLS:].mean(-1))


class Course:
    """A face's `shapes` (T, cells, 2) at these `times` (T,), of which there are at least two."""

    def __init__(self, shapes: np.ndarray, times: np.ndarray) -> None:
        self._raw = shapes
        self._shapes = _SMOOTHING @ shapes
        self._times = times
        self._lag = lag = int(np.clip(round(_STEP / np.median(np.diff(times))), 1, len(times) - 1))
        self._steps = self._shapes[lag:] - self._shapes[:-lag]
        self._noise = np.quantile(np.linalg.norm(shapes[lag:] - shapes[:-lag], axis=2), 0.3, axis=0)

    def at(self, time: float) -> int:
        """The nearest frame, and of two the later."""
        return int(abs(self._times - time - 1e-7).argmin())

    def movement(self, start: int, end: int, rested: float) -> Movement | None:
        """The one that is under way in the middle of the window, if it is worth reporting.

        `rested` is the time at which the last expression ended. What came before says nothing about this one.
        """
        seconds = self._times[end] - self._times[start]
        middle = self.at(self._times[start] + seconds / 2)
        drift = np.sqrt(max(seconds / _RISE, 1))  # a face drifts further in a longer time
        if self._times_the_floor(start, middle, end, *_FLOOR) < drift:
            return None
        ways = self._shapes[middle] - self._shapes[[start, end]]
        reach = _Reach(_FLANK, _FLANK, rested) if self._is_apart(start, end, ways) else _Reach(BEFORE, AFTER, rested)
        unusual = _unusual(ways, np.concatenate(self._around(start, end, reach)))
        is_brief = bool(seconds <= _BRIEF)
        contrast = _contrast(ways, unusual, _COST_OF_NOT_RETURNING[is_brief])
        if contrast < _LEAST_CONTRAST[is_brief]:
            return None
        if contrast < _CLEAR_CONTRAST and self._times_the_floor(start, middle, end, *_HIGHER_FLOOR) < 1:
            return None

        progress = np.tensordot(self._shapes, unusual.sum(0))
        onset, offset = _edge(progress, middle, start), _edge(progress, middle, end)
        apex = onset + int(progress[onset:offset].argmax())
        strength = float(returning_motion(*(self._raw[apex] - self._raw[[start, end]])))
        if _is_of_the_mouth(ways, unusual) and self._is_speaking(onset, offset, reach):
            return None
        if self.goes_to_and_fro(onset, apex, offset) or strength < _TREMOR * self._held(onset, rested):
            return None
        return Movement(onset, apex, offset, strength, contrast)

    def _times_the_floor(self, start: int, middle: int, end: int, least: float, times_the_noise: float) -> float:
        floors = np.maximum(least, times_the_noise * self._noise)[:, None]
        return float(returning_motion(*(self._raw[middle] - self._raw[[start, end]]) / floors))

    def _is_apart(self, start: int, end: int, ways: np.ndarray) -> bool:
        flanks = np.concatenate(self._around(start, end, _Reach(_FLANK, _FLANK)))
        return len(flanks) > 0 and _lengths(flanks).max() < _REST * _lengths(ways).min()

    def _is_speaking(self, onset: int, offset: int, reach: _Reach) -> bool:
        """Whether the mouth is nearly as busy before or after."""
        going_on = max(map(_mouth_speed, self._around(onset, offset, reach)))
        within = self._steps_within(onset, max(offset, onset + self._lag))
        highest = max(map(_mouth_speed, within[:, None]), default=0)
        return going_on > max(_RESTING_MOUTH, _MOUTH_GOING_ON * highest)

    def goes_to_and_fro(self, onset: int, apex: int, offset: int) -> bool:
        """An expression goes one way and back, and a spoken sentence to and fro. Trembling is left out."""
        path = self._shapes[sorted({*range(onset, offset, self._lag), apex, offset})]
        steps = _lengths(np.diff(path, axis=0))
        ways = _lengths(self._shapes[apex] - self._shapes[[onset, offset]])
        return bool(steps[steps > max(_SMALL_STEP, _REST * ways.max())].sum() > _MOST_DETOUR * ways.sum())

    def _held(self, now: int, rested: float) -> float:
        """The largest quick movement that the face has lately made, and has not undone."""
        starts = np.arange(self.at(max(rested, self._times[now] - _HELD)), now, self._lag)
        ends = np.minimum(starts + round(_RISE / _STEP) * self._lag, now)
        risen, kept = self._raw[ends] - self._raw[starts], self._raw[now] - self._raw[starts]
        return float(returning_motion(risen, kept).max(initial=0))

    def _around(self, start: int, end: int, reach: _Reach) -> tuple[np.ndarray, np.ndarray]:
        """The steps (N, cells, 2) before and after."""
        first = self.at(max(reach.earliest, self._times[start] - reach.before))
        return self._steps_within(first, start), self._steps_within(end, self.at(self._times[end] + reach.after))

    def _steps_within(self, start: int, end: int) -> np.ndarray:
        return self._steps[start : max(start, end - self._lag + 1)]


def _unusual(ways: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """`ways` (2, cells, 2) times the inverse covariance of the `steps` (N, cells, 2) that the face makes anyway.

    Speech and a turning head move many cells together in a few patterns. Those patterns then count for little.
    """
    count = max(len(steps), 1)
    noise = np.sqrt(_LEAST_NOISE**2 + _OWN_NOISE * (steps**2).sum((0, 2)) / (2 * count))[:, None]
    usual = (steps / noise).reshape(-1, ways[0].size) / np.sqrt(count)
    scaled = (ways / noise).reshape(2, -1)
    # Woodbury's identity, since there are fewer steps than cells.
    explained = np.linalg.solve(usual @ usual.T + np.eye(len(usual)), usual @ scaled.T).T @ usual
    return (scaled - explained).reshape(ways.shape) / noise


def _contrast(ways: np.ndarray, unusual: np.ndarray, cost_of_not_returning: float) -> float:
    """A Mahalanobis length, for one cell, of what the ways to the middle from both ends have in common."""
    (rise, shared), (_, fall) = np.tensordot(ways, unusual, ((1, 2), (1, 2))) / ways[0].size
    return float(np.sqrt(max(0, shared - cost_of_not_returning * (rise + fall - 2 * shared))))


def _is_of_the_mouth(ways: np.ndarray, unusual: np.ndarray) -> bool:
    by_cell = (ways.sum(0) * unusual.sum(0)).sum(1)
    return by_cell[_IS_MOUTH].sum() > _MOUTH_SHARE * by_cell.sum()


def _edge(progress: np.ndarray, middle: int, end: int) -> int:
    """Walking from the middle towards `end`, the first frame at which the face is nearly back."""
    path = np.linspace(middle, end, abs(end - middle) + 1).round().astype(int)
    share = (progress[path] - progress[end]) / (progress[middle] - progress[end])
    return int(path[np.argmax(share <= _EDGE)])


def _lengths(ways: np.ndarray) -> np.ndarray:
    return np.linalg.norm(ways, axis=(1, 2))


def _mouth_speed(steps: np.ndarray) -> float:
    return float(np.sqrt((steps[:, _IS_MOUTH] ** 2).sum(-1).mean())) if len(steps) else 0.0
