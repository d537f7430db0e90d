"""Warnings of annotations that can be used but look wrong: an implausible length, or an apex at the onset."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mer_lightning.clip import Clip, Problem
from mer_lightning.errors import UnusableClip

# In seconds. Micro-expressions are defined as lasting up to 0.5, and others up to 4, but real sheets stretch both.
_LONGEST_MICRO = 5
_LONGEST_MACRO = 30
_FEWEST_FRAMES = 3  # an onset, an apex and an offset


def doubts_about(clip: Clip) -> Iterator[Problem]:
    if clip.still or clip.events is not None:
        return
    if clip.apex == (clip.onset or 0):
        yield Problem(clip.name, "its apex is its onset, so the middle frame is taken to end its rise", "doubtful")
    frames, fps = _length(clip)
    is_a_pair = clip.from_manifest and len(clip.files) == 2  # a user's folder with just the onset and the apex
    if frames > 0 and fps and not is_a_pair and (doubt := odd_length(frames, fps, clip.macro)):
        yield Problem(clip.name, f"it {doubt}; check its onset, offset and frame rate", "doubtful")


def odd_length(frames: int, fps: float, is_macro: bool) -> str | None:
    """Describes a length that no single expression has, as in `lasts 115.2 s`; None for any other."""
    if frames < _FEWEST_FRAMES:
        return f"has only {frames} {'frame' if frames == 1 else 'frames'}"
    if frames / fps > (_LONGEST_MACRO if is_macro else _LONGEST_MICRO):
        return f"lasts {frames / fps:.1f} s, which is long for a {'macro' if is_macro else 'micro'}-expression"
    return None


def _length(clip: Clip) -> tuple[int, float | None]:
    """A clip's number of frames and their rate, as far as they can be told without decoding."""
    if not isinstance(clip.frames, Path):
        marked = (clip.numbers or range(len(clip.files)))[clip.onset : None if clip.offset is None else clip.offset + 1]
        return marked[-1] - marked[0] + 1 if marked else 0, clip.fps
    rate, frames = 0.0, 0
    if clip.offset is None or not clip.fps:
        from mer_lightning.video.decoding import stated_timing  # loads the decoders

        with suppress(UnusableClip):  # decoding will name the fault
            rate, frames = stated_timing(clip.frames)
    end = frames if clip.offset is None else clip.offset + 1
    return end - (clip.onset or 0), clip.fps or rate
