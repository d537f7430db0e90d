"""What a drawn face does in a clip: an expression or none, among blinks, glances, speech and turns of the head.

A course is a value (T,) for each frame, of which the middle one is the apex. Sizes are in eye distances.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from mer_lightning.labels import ACTION_UNITS
from mer_lightning.synthetic.expressions import SKIN, draw_expressions
from mer_lightning.synthetic.portrait import MOUTH, Portrait

# What the lips do in speech, besides opening with the jaw.
_ARTICULATIONS: tuple[dict[int, float], ...] = {20: 1, 12: 0.5}, {23: 1, 20: -0.5}, {10: 0.6}, {24: 1, 17: 0.5}
_GAPES = {25: 0.5, 26: 0.6, 27: 1.0}  # how far each unit parts the lips
_MICRO = 0.008, 0.06  # the sizes of a micro-expression


def _strengths(units: dict[int, float]) -> Tensor:
    return torch.tensor([[units.get(unit, 0.0)] * 2 for unit in ACTION_UNITS])


class SyntheticClip:
    """The frames of one drawn clip.

    Args:
        strengths: Those (units, 2) of the expression, and all zero for none.
        bold: Expressions may be twice as large, and the head may turn widely.
    """

    def __init__(
        self, portrait: Portrait, strengths: Tensor, frames: int, bold: bool, rng: np.random.Generator
    ) -> None:
        self._portrait = portrait
        self._rng = rng
        self._time = np.linspace(0, 1, frames)
        self._skin: list[tuple[np.ndarray, np.ndarray]] = []  # fields (2, H, W), each with its course
        self._head: list[tuple[np.ndarray, np.ndarray]] = []
        self._gape = np.zeros(frames)
        self._closed = np.full(frames, rng.uniform(0, 0.25))
        self._gaze = np.tile(rng.normal(0, [0.03, 0.01]), (frames, 1))
        has_expression = bool(strengths.any())
        (self._act_boldly if bold else self._act_subtly)(strengths, has_expression)
        if rng.random() < (0.3 if has_expression else 0.65):
            self._speak(self._size(0.004, 0.08) if has_expression else self._size(0.012, 0.25), not has_expression)
        if rng.random() < (0.3 if has_expression else 0.45):
            self._blink(is_the_event=not has_expression and rng.random() < 0.6)
        if rng.random() < 0.35:
            self._glance()
        if rng.random() < 0.4:  # a twitch, too faint to count
            self._pull(draw_expressions(1).strengths[0], self._size(0.001, 0.005) * self._pulse())
        if rng.random() < 0.3:  # another expression slowly comes or goes
            self._pull(draw_expressions(1).strengths[0], self._size(0.003, 0.03) * rng.normal() * self._ramp())

    def pictures(self) -> Iterator[np.ndarray]:
        skin, head = (self._summed(layers) for layers in (self._skin, self._head))
        closed = self._closed.clip(0, 1).tolist()
        for frame, gape in enumerate(self._gape.tolist()):
            gaze = self._gaze[frame].astype(np.float32)
            yield self._portrait.picture(skin[frame], head[frame], closed[frame], gaze, gape)

    def _summed(self, layers: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        fields, courses = (np.array(part, np.float32) for part in zip(*layers, strict=True))
        return np.tensordot(courses.T, fields, 1)

    # Courses.

    def _size(self, least: float, most: float) -> float:
        return float(np.exp(self._rng.uniform(np.log(least), np.log(most))))

    def _pulse(self) -> np.ndarray:
        """From 0 to 1 and back, at times only part of the way, with a flat or sharp top near the middle."""
        rng = self._rng
        top = np.clip(rng.normal(0.5, 0.06), 0.3, 0.7)
        course = np.sin(np.interp(self._time, [0, top, 1], [0, np.pi / 2, np.pi])).clip(0) ** self._size(0.5, 3)
        left = rng.uniform(0, 0.7) * (rng.random() < 0.35)
        return np.where(self._time > top, left + (1 - left) * course, course)

    def _ramp(self) -> np.ndarray:
        return self._time ** self._size(0.5, 2)

    def _wandering(self, haste: float) -> np.ndarray:
        """Around 0, with about `haste` swings in the clip."""
        swings = self._rng.uniform(0, 2 * haste, 3)
        phases = self._rng.random(3)
        return np.sin(2 * np.pi * (swings * self._time[:, None] + phases)).mean(1) * 1.5

    # Movements.

    def _pull(self, strengths: Tensor, course: np.ndarray) -> None:
        columns, rows = (torch.from_numpy(places).view(1, 1, -1) for places in (self._portrait.x, self._portrait.y))
        field = SKIN.motion(strengths[None], columns, rows)[0].numpy()
        self._skin.append((field * self._rng.lognormal(0, 0.25, (2, 1, 1)), course))

    def _act_subtly(self, strengths: Tensor, has_expression: bool) -> None:
        is_macro = self._rng.random() < 0.25
        self._express(strengths, self._pulse() * self._size(*((0.05, 0.18) if is_macro else _MICRO)))
        self._move_head(is_the_event=not has_expression and self._rng.random() < 0.3)

    def _act_boldly(self, strengths: Tensor, has_expression: bool) -> None:
        """A large expression is often held at its top, and takes the head along."""
        rng = self._rng
        is_macro = has_expression and rng.random() < 0.33
        course = (self._pulse() * self._size(1, 2)).clip(max=1) if is_macro else self._pulse()
        self._express(strengths, course * self._size(*((0.05, 0.33) if is_macro else _MICRO)))
        self._move_head(is_the_event=(is_macro or not has_expression) and rng.random() < 0.3)
        if (is_macro and rng.random() < 0.4) or (not has_expression and rng.random() < 0.1):
            self._turn_head(course)

    def _express(self, strengths: Tensor, course: np.ndarray) -> None:
        self._pull(strengths, course)
        self._gape += course * sum(
            gape * strengths[ACTION_UNITS.index(unit)].mean().item() for unit, gape in _GAPES.items()
        )

    def _head_fields(self) -> list[np.ndarray]:
        """The motions (2, H, W) of a turn, a nod, two shifts, a tilt and a zoom.

        A turn or nod moves the nose most, so aligning the face does not undo it.
        """
        x, y, rng = self._portrait.x, self._portrait.y, self._rng
        depth = rng.uniform(0.5, 1) * np.sqrt((1 - (x / 1.25) ** 2 - ((y - 0.4) / 1.9) ** 2).clip(0.02)) - 0.6
        depth += rng.uniform(0.2, 0.45) * np.exp(-((x / 0.2) ** 2) - ((y - 0.55) / 0.3) ** 2)
        zero = 0 * depth
        one = zero + 1
        aside, down = rng.normal(0, 0.25, 2)  # a head that is turned already narrows as it turns further
        turns = [depth + aside * x, zero], [zero, depth + down * (y - 0.4)]
        rigid = [one / 2, zero], [zero, one / 2], [zero - y / 3, zero + x / 3], [zero + x / 8, zero + y / 8]
        return [np.array(field) for field in (*turns, *rigid)]

    def _move_head(self, is_the_event: bool) -> None:
        rng = self._rng
        size = self._size(0.02, 0.15) if is_the_event else self._size(0.001, 0.05)
        for field in self._head_fields():
            course = rng.normal() * self._ramp() + self._wandering(0.6) / 2
            course += rng.normal(0, 1 if is_the_event else 0.3) * self._pulse()
            self._head.append((field, size * course))

    def _turn_head(self, course: np.ndarray) -> None:
        """A wide turn or nod that comes and goes with the expression, as when a head is lowered in a frown."""
        turn, nod = self._head_fields()[:2]
        aside, down = self._rng.normal(0, [0.7, 1]).clip(-1.3, 1.3)
        self._head.append((aside * turn + down * nod, self._size(0.08, 0.35) * course))

    def _speak(self, size: float, is_the_event: bool) -> None:
        """A spotter takes one syllable for an event, so then the mouth may go there and back like an expression."""
        x, y, rng = self._portrait.x, self._portrait.y, self._rng
        haste = self._size(0.3, 2)
        syllable = self._pulse() * (is_the_event and rng.random() < 0.6)

        def course() -> np.ndarray:
            return size * (rng.normal() * syllable + self._wandering(haste) * (0.4 if syllable.any() else 0.7))

        gape = course()
        gape -= gape.min()
        jaw = np.exp(-((x / 0.85) ** 2)) * (np.tanh((y - MOUTH - 0.03) / (0.04 + 0.8 * x**2)) + 1) / 2
        cheeks = rng.uniform(0, 0.35) * np.exp(-(((abs(x) - 0.55) / 0.4) ** 2) - ((y - 1) / 0.5) ** 2)
        self._skin.append((np.array([-rng.uniform(0, 0.6) * x * (jaw + 2 * cheeks), jaw + cheeks]), gape))
        self._gape += gape * rng.uniform(0.5, 1)
        for units in _ARTICULATIONS:
            self._pull(_strengths(units), rng.uniform(0, 0.55) * course())

    def _blink(self, is_the_event: bool) -> None:
        """The lids take the skin above them along, and often the brows a little."""
        x, y, rng = self._portrait.x, self._portrait.y, self._rng
        when = rng.normal(0.5, 0.05 if is_the_event else 0.3)
        course = rng.uniform(0.4, 1.3) * np.exp(-(((self._time - when) / self._size(0.08, 0.4)) ** 2))
        if rng.random() < 0.15:  # eyes that are shut open for a moment
            course = 1 - course
        course = course.clip(0, 1)
        self._closed += course
        lids = np.exp(-(((abs(x) - 0.5) / 0.27) ** 2) - ((y + 0.1) / rng.uniform(0.1, 0.22)) ** 2)
        inwards = -rng.uniform(0, 1) * np.sign(x) * np.exp(-(((abs(x) - 0.5) / 0.25) ** 2) - (y / 0.17) ** 2)
        self._skin.append((np.array([inwards, lids]), course * self._size(0.02, 0.14)))
        self._pull(_strengths({7: 1, 4: rng.uniform(0, 0.6), 6: rng.uniform(0, 0.4)}), course * self._size(0.004, 0.04))

    def _glance(self) -> None:
        """The lids follow the eyes up and down."""
        rng = self._rng
        start = rng.uniform(0, 1)
        is_away = (self._time > start) & (self._time < start + self._size(0.3, 2))
        direction = rng.normal(0, [0.05, 0.02])
        self._gaze += is_away[:, None] * direction
        self._closed += is_away * direction[1] * 8
