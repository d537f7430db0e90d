"""Choosing the window: the frames of a clip from which its inputs are made."""

import random
from dataclasses import dataclass, fields, replace
from itertools import product
from typing import Literal

import numpy as np

from mer_lightning.clip import Clip
from mer_lightning.errors import require_setting
from mer_lightning.video.footage import Footage


@dataclass
class Window:
    """The choice of a clip's frames from which its inputs are made.

    Args:
        span: `rise` spreads the frames from onset to apex, and `whole` from onset to offset. `rise_and_fall`
            spreads half of them on each side of the apex. `apex` takes consecutive frames around the apex, and `first`
            from the onset.
        frames: How many frames are taken. A short clip repeats frames.
        missing_apex: For a clip with no apex: its middle frame, or the one that `spotter` finds.
        spotter: How an apex is found. `peak` takes the frame at which a movement turns back, which drift does not;
            `furthest` the one that has moved furthest from the first.
        reduce_macro: End each macro-expression at its middle frame, which becomes its apex.
        fps: The rate at which frames count as consecutive; null is each clip's own.
    """

    span: Literal["rise", "whole", "rise_and_fall", "apex", "first"] = "rise"
    frames: int = 18
    missing_apex: Literal["middle", "spotted"] = "middle"
    reduce_macro: bool = True
    fps: float | None = None
    spotter: Literal["peak", "furthest"] = "peak"

    def __post_init__(self) -> None:
        require_setting(
            2 <= self.frames <= 512, f"preprocess.window.frames is {self.frames}, but must be from 2 to 512."
        )
        require_setting(self.fps is None or self.fps > 0, f"preprocess.window.fps is {self.fps}, but must be positive.")

    @property
    def starts_with_the_rise(self) -> bool:
        return self.span in ("rise", "rise_and_fall")

    @property
    def needs_apex(self) -> bool:
        return self.starts_with_the_rise or self.span == "apex"


def end_of_rise(window: Window, times: np.ndarray, onset: int, apex: int | None, macro: bool = False) -> int:
    """The position that the window takes for the apex, whatever its span."""
    return choose_frames(replace(window, span="rise"), times, onset, apex, macro)[-1]


def choose_frames(window: Window, times: np.ndarray, onset: int, apex: int | None, macro: bool = False) -> list[int]:
    """Chooses the window's positions in a clip that runs from `onset` to the last of `times` (in seconds).

    They may repeat, but never fall.
    """
    offset = len(times) - 1
    middle = onset + (offset - onset + 1) // 2
    if macro and window.reduce_macro:
        apex = offset = middle
    elif apex is None or (apex == onset and window.starts_with_the_rise):  # a rise of no length would show no motion
        apex = middle
    if window.span in ("rise", "whole"):
        if window.span == "whole" and offset - onset < window.frames:
            return [min(onset + i, offset) for i in range(window.frames)]
        wanted = np.linspace(times[onset], times[apex if window.span == "rise" else offset], window.frames)
    elif window.span == "rise_and_fall":
        wanted = np.interp(np.linspace(0, 2, window.frames), [0, 1, 2], times[[onset, apex, offset]])
    elif window.fps is None:
        start = apex - window.frames // 2 if window.span == "apex" else onset
        start = max(onset, min(start, offset + 1 - window.frames))
        return [min(start + i, offset) for i in range(window.frames)]
    else:
        steps = np.arange(window.frames) / window.fps
        begin = times[apex] - steps[window.frames // 2] if window.span == "apex" else times[onset]
        wanted = max(times[onset], min(begin, times[offset] - steps[-1])) + steps
    # Rounding first keeps a frame that falls exactly halfway from going either way with the container's clock.
    exact = np.interp(wanted, times, np.arange(len(times))).round(3)
    return np.floor(exact + 0.5).clip(onset, offset).astype(int).tolist()


VARIANTS = 4  # of each clip, besides the clip itself


@dataclass(frozen=True, eq=False, kw_only=True)
class Jittered(Clip):
    """A clip whose onset and apex are to be moved by so many frames, once its length and its apex are known."""

    shifts: tuple[int, int]

    def moved(self, footage: Footage, window: Window | None) -> tuple[Clip, Footage]:
        """Returns the clip with its onset and apex moved, and its footage.

        The apex stays after the onset, and within the clip.
        """
        window = window or Window(reduce_macro=False)
        onset = self.onset or 0
        apex = end_of_rise(window, footage.times, onset, self.apex, self.macro)
        apex = min(max(apex + self.shifts[1], onset + 1), len(footage.times) - 1)
        onset = max(onset, min(onset + self.shifts[0], apex - 1))
        if self.macro and window.reduce_macro:
            footage = replace(footage, times=footage.times[: apex + 1])
        return replace(self, onset=onset, apex=apex, macro=False), footage


def variants_of(clip: Clip, most_frames: int) -> list[Jittered]:
    """Returns a clip's jittered variants, which are the same in every run so that they can be cached.

    A clip that has no frames to choose from has none. The onset only moves later, since what comes before it is no part
    of the clip, and may show somebody else.
    """
    if clip.still or not most_frames:
        return []
    shifts = [pair for pair in product(range(most_frames + 1), range(-most_frames, most_frames + 1)) if any(pair)]
    copied = {field.name: getattr(clip, field.name) for field in fields(Clip)}
    return [Jittered(**copied, shifts=pair) for pair in random.Random(clip.name).sample(shifts, VARIANTS)]
