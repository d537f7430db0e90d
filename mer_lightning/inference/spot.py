"""Spotting: one pass over a video finds the expressions, and classifies each as a clip once it has ended."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mer_lightning.clip import Clip
from mer_lightning.errors import UnusableClip
from mer_lightning.inference.evidence import judge_event
from mer_lightning.inference.recent import RecentFrames
from mer_lightning.inference.scan import Scan
from mer_lightning.inference.trace import Trace
from mer_lightning.models.spotters.finding import find_events
from mer_lightning.preprocess.faces.detect import Face
from mer_lightning.preprocess.long_video import Video, frames_as_tensors
from mer_lightning.preprocess.spotting.events import Event
from mer_lightning.preprocess.spotting.follow import Sample
from mer_lightning.preprocess.spotting.measurement import Measurement
from mer_lightning.preprocess.spotting.scanner import Scanner
from mer_lightning.video.footage import Footage, open_footage
from mer_lightning.video.frames import Frame

if TYPE_CHECKING:
    from mer_lightning.inference.predict import Predictor

NO_FACE = "no face was found in it"
OTHER_FACES = "it shows other faces too; only the person who was largest at first is followed"
_UNCHOSEN = "it is of the largest of several faces"
_ANSWERS = "prediction", "probabilities", "action_units", "units", "sides"
_TIMES_LISTED = 3
Watch = Callable[[Frame, Sample], None]


class Spotter:
    """What files and live sources share. It says its remarks to `note`, and any `records` get all that it finds."""

    def __init__(self, predictor: Predictor, video: Clip, note: Callable[[str], None], *records: Scan) -> None:
        self._predictor = predictor
        self._video = video
        self._note = note
        self._has_others = False
        self._scanner = Scanner(predictor.make_finder(video), *records)
        self._recent = RecentFrames(predictor.recipe, video)

    def events(self, frames: Iterable[Frame], watch: Watch | None = None) -> Iterator[dict[str, Any]]:
        """Each event as `mer spot --json` lists it, as soon as it is settled. `watch` sees every analysed frame."""
        for event, result in self.classified(frames, watch):
            for remark in result["notes"]:
                self._note(f"at {event.apex.time:.2f} s, {remark}")
            answers = {name: result[name] for name in _ANSWERS if name in result}
            doubts = [*result["doubts"], *([_UNCHOSEN] if self._has_others else [])]
            yield _describe(self._video, event) | answers | {"warning": "; ".join(doubts)}

    def classified(self, frames: Iterable[Frame], watch: Watch | None = None) -> Iterator[tuple[Event, dict[str, Any]]]:
        """Each event, and what the model says of it. If the frames break off, that is raised after the pending ones."""
        try:
            for frame in frames:
                sample, events = self._scanner.add(frame)
                self._has_others |= bool(sample and sample.face and sample.others and not self._predictor.face)
                yield from map(self._with_result, events)
                self._recent.add(frame, sample, self._scanner.needed)
                if watch and sample:
                    watch(frame, sample)
        except UnusableClip:
            yield from map(self._with_result, self._scanner.finish())
            raise
        yield from map(self._with_result, self._scanner.finish())

    def _with_result(self, event: Event) -> tuple[Event, dict[str, Any]]:
        result = self._predictor.classify_event(*self._recent.excerpt(event))
        return event, judge_event(event, result, self._predictor.is_builtin)


def open_video(predictor: Predictor, path: Path, cropped: bool, fps: float | None) -> tuple[Clip, list[str]]:
    """A file or a folder of frames, and what had to be assumed."""
    require_reads_video(predictor)
    clip, notes = predictor.open(path, fps, cropped)
    if clip.still:
        raise UnusableClip("it is one picture or array, but spotting needs a video or a folder of frames")
    return clip, notes


def require_reads_video(predictor: Predictor) -> None:
    if predictor.knows_only_maps:
        raise UnusableClip("this model was trained on ready-made flow maps, and cannot read video")
    if "features" in predictor.recipe.names:
        raise UnusableClip("this spotter reads tables of features. Give them to mer evaluate, in a manifest")


def spot(
    predictor: Predictor,
    path: Path,
    cropped: bool = False,
    fps: float | None = None,
    new_trace: Callable[[Clip, Footage], Trace] | None = None,
) -> tuple[dict[str, Any], Scan]:
    """What `mer spot --json` prints, and the scan behind it."""
    clip, notes = open_video(predictor, path, cropped, fps)
    found = Scan(open_footage(clip))
    found.trace = new_trace(clip, found.footage) if new_trace else None
    remarks: list[str] = []
    frames, watch = found.frames(are_stored=path.is_dir()), found.trace.watch if found.trace else None
    if predictor.recipe.is_timed:
        events = _spot_by_network(predictor, clip, found, frames, watch)
    else:
        events = list(Spotter(predictor, clip, remarks.append, found).events(frames, watch))
    if not found.face_found:
        notes.append(f"{NO_FACE} where --face says" if predictor.face else NO_FACE)
    if found.others and not predictor.face:
        notes.append(f"{OTHER_FACES}, unless --face chooses another")
    if found.unsure:
        notes.append(unsure_at(found.unsure))
    return {
        "file": str(path),
        "fps": found.footage.fps,
        "seconds": round(float(found.footage.times[-1]), 4),
        "classes": predictor.classes,
        "events": events,
        "no_face": [_stretch(clip, first, last) for first, last in found.no_face],
        "notes": notes + remarks,
    }, found


def _spot_by_network(
    predictor: Predictor, clip: Clip, found: Scan, frames: Iterable[Frame], watch: Watch | None
) -> list[dict[str, Any]]:
    """Measures the whole video for a trained spotter, whose events take the place of the rules' in `found`."""
    times = found.footage.times
    measurement = Measurement(times, predictor.recipe.timeline.rate)
    for frame, sample in measurement.scan(frames, predictor.make_finder(clip), found):
        if watch:
            watch(frame, sample)
    video = Video.of(measurement.tensors() | frames_as_tensors(clip, times), predictor.recipe)

    def sample_of(number: int) -> Sample:
        place = video.place(number)
        position = video.position(place)
        return Sample(position, float(times[position]), Face(video.find_eyes(place)), None, 0, 0)

    ((candidates, _),) = find_events(predictor.model, [video])
    reported = [one for one in candidates if one.is_reported]
    found.events = [Event(sample_of(one.onset), sample_of(one.apex), sample_of(one.offset), 0) for one in reported]
    return [
        _describe(clip, event)
        | {"kind": one.kind, "strength": None, "confidence": one.confidence}
        | {"prediction": one.label or None, "probabilities": None, "warning": ""}
        for event, one in zip(found.events, reported, strict=True)
    ]


def unsure_at(times: list[float]) -> str:
    listed = ", ".join(f"{time:.2f}" for time in times[:_TIMES_LISTED])
    more = f" and {len(times) - _TIMES_LISTED} more times" if len(times) > _TIMES_LISTED else ""
    return f"check that it is the same person: after a cut or an absence, the face looks different at {listed} s{more}"


def _describe(clip: Clip, event: Event) -> dict[str, Any]:
    frames = {name: clip.number(getattr(event, name).position) for name in ("onset", "apex", "offset")}
    measures = {"time": event.apex.time, "start": event.onset.time, "end": event.offset.time}
    rounded = {name: round(value, 4) for name, value in (measures | {"strength": event.strength}).items()}
    return frames | rounded | {"kind": event.kind}


def _stretch(clip: Clip, first: Sample, last: Sample) -> dict[str, Any]:
    frames = {"first": clip.number(first.position), "last": clip.number(last.position)}
    return frames | {"start": round(first.time, 4), "end": round(last.time, 4)}
