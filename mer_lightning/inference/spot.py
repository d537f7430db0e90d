"""Spotting: one pass over a long video finds the expressions, and a second classifies them.

Neither holds more than half a minute of measurements or one window of frames.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from mer_lightning.errors import UnusableClip
from mer_lightning.inference.events import HALF_WIDTHS, find_spans
from mer_lightning.inference.follow import Sample, follow_face
from mer_lightning.inference.predict import Predictor
from mer_lightning.preprocess.faces import align_frames
from mer_lightning.preprocess.prepare import compute_inputs
from mer_lightning.preprocess.window import choose_frames
from mer_lightning.progress import bar
from mer_lightning.video import Video

_CHUNK_SECONDS = 20
_CONTEXT_SECONDS = 3 * HALF_WIDTHS[-1]
_MOST_POINTS = 4000


@dataclass
class Scan:
    """What the first pass finds. `motion` is (seconds, eye distances or None), thinned to its peaks when long."""

    events: list[dict[str, Any]] = field(default_factory=list)
    no_face: list[dict[str, Any]] = field(default_factory=list)
    motion: list[tuple[float, float | None]] = field(default_factory=list)
    faces: int = 0
    seconds: float = 0.0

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
        self.add_motion(
            [
                (round(t, 3), round(m, 5))
                for t, m in zip(times.tolist(), motion.tolist(), strict=True)
                if start <= t < end
            ]
        )
        for span in spans:
            onset, apex, offset = samples[span.onset], samples[span.apex], samples[span.offset]
            if start <= apex.time < end and (not self.events or self.events[-1]["offset"] <= onset.position):
                frames = {"onset": onset.position, "apex": apex.position, "offset": offset.position}
                seconds = {"time": apex.time, "start": onset.time, "end": offset.time, "strength": span.strength}
                self.events.append(frames | {name: round(value, 4) for name, value in seconds.items()})


def scan(path: Path, yunet: str | None = None, cropped: bool = False) -> Scan:
    found, video = Scan(), Video(path)
    with bar("Scanning seconds", round(video.stated_length / video.fps)) as advance:

        def samples() -> Iterator[Sample]:
            for sample in follow_face(video, yunet, cropped):
                if int(sample.time) > int(found.seconds):
                    advance()
                found.seconds, found.faces = sample.time, max(found.faces, sample.faces)
                yield sample

        for (_, faceless), stretch in groupby(samples(), lambda sample: (sample.track, sample.shape is None)):
            if faceless:
                first = last = next(stretch)
                for last in stretch:  # noqa: B007
                    pass
                frames = {"first": first.position, "last": last.position}
                found.no_face.append(frames | {"start": round(first.time, 4), "end": round(last.time, 4)})
                found.add_motion([(first.time, None)])
            else:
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


def spot(predictor: Predictor, path: Path, cropped: bool = False) -> tuple[dict[str, Any], Scan]:
    """What `mer spot --json` prints, and the scan behind it. Frames are counted from 0."""
    if predictor.knows_only_maps:
        raise UnusableClip("this model was trained on ready-made flow maps, and cannot read video")
    found = scan(path, predictor.recipe.align.yunet, cropped)
    notes = [f"it shows up to {found.faces} faces, and the largest is followed"] * (found.faces > 1)
    notes += ["no face was found in it"] * (not found.faces)
    video = Video(path)
    # Two cursors, because a window is chosen by the times of frames that must then still be ahead.
    clock, cursor = enumerate(Video(path).times()), enumerate(video.times())
    times: dict[int, float] = {}
    frames: dict[int, np.ndarray] = {}
    for event in found.events:
        onset, apex, offset = event["onset"], event["apex"] - event["onset"], event["offset"]
        times = {position: time for position, time in times.items() if position >= onset}
        while offset not in times:
            position, time = next(clock)
            times |= {position: time} if position >= onset else {}
        own, window = np.array(list(times.values())), predictor.window(video.fps)
        positions = choose_frames(window, own, 0, apex) if window else [apex]
        frames = {position: frame for position, frame in frames.items() if position >= onset}
        while onset + positions[-1] not in frames:
            position, _ = next(cursor)
            frames |= {position: video.frame()} if position - onset in positions else {}
        try:
            event |= _classify(predictor, {p - onset: frame for p, frame in frames.items()}, positions, own, cropped)
        except UnusableClip as error:
            event |= {"prediction": None, "probabilities": None}
            notes.append(f"the movement at {event['time']:.2f} s is not classified, because {error}")
    summary = {"file": str(path), "fps": video.fps, "seconds": round(found.seconds, 4), "classes": predictor.classes}
    return summary | {"events": found.events, "no_face": found.no_face, "notes": notes}, found


def _classify(
    predictor: Predictor, frames: dict[int, np.ndarray], positions: list[int], times: np.ndarray, cropped: bool
) -> dict[str, Any]:
    recipe, device = predictor.recipe, predictor.device
    faces = align_frames(lambda wanted: (frames[i] for i in wanted), positions, times, cropped, recipe.align, device)
    result = predictor.classify(compute_inputs(recipe, [faces], device))
    return {name: value for name, value in result.items() if name not in ("apex", "frames")}
