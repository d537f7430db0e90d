"""Spotting: one pass over a video finds the expressions, and classifies each as a clip once it has ended."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mer_lightning.clip import Clip
from mer_lightning.errors import UnusableClip
from mer_lightning.inference.recent import RecentFrames
from mer_lightning.inference.scan import Scan, Trace
from mer_lightning.labels import MEGC2019, NO_EXPRESSION
from mer_lightning.models.spotters.decoding import find_events
from mer_lightning.preprocess.faces.appearance import NEUTRAL, is_mouth_hidden, read_upper_half
from mer_lightning.preprocess.faces.detect import Face
from mer_lightning.preprocess.long_video import Video, frames_as_tensors
from mer_lightning.preprocess.spotting.events import Event
from mer_lightning.preprocess.spotting.follow import Sample
from mer_lightning.preprocess.spotting.scanner import Measurement, Scanner
from mer_lightning.video.footage import Footage, open_footage
from mer_lightning.video.frames import Frame

if TYPE_CHECKING:
    from mer_lightning.inference.predict import Predictor

UNSURE = 0.5  # the probability below which a class is doubtful
_SURE = 0.9  # the probability above which motion alone needs no warning
_COVERED = "the mouth seems to be covered"
_PLAIN = 2.0  # log odds, at which a face plainly shows an emotion
# Log odds of negative, positive and surprise. In neutral speech, the eyes and brows stay below the first in 95% of the
# frames. The whole face reaches the second in under 1%.
_UPPER_HALF = np.array([-1.3, -0.8, 0.7])
_WHOLE_FACE = np.array([0.5, 3.0, 2.5])


def judge_event(event: Event, result: dict[str, Any], is_builtin: bool) -> dict[str, Any]:
    """Returns the model's `result` with its `doubts`, and without an emotion that the face does not bear out.

    The appearance network overrules only the built-in model, since any other has learnt the user's own labels.
    """
    if is_builtin and event.emotion and event.emotion != result["prediction"] and result["notes"]:
        # The motion could not be measured, as when the head turns, so the look that found the event names it.
        result = result | {"prediction": event.emotion, "probabilities": event.apex.probabilities}
    if is_builtin and result["prediction"] in MEGC2019 and (reason := _find_objection(event, result)):
        return result | {"prediction": None, "doubts": [f"it gets no class, since {reason}"]}
    return result | {"doubts": list(_list_doubts(event, result))}


def _is_covered(event: Event) -> bool:
    return is_mouth_hidden(event.onset.picture) and is_mouth_hidden(event.apex.picture)


def _find_objection(event: Event, result: dict[str, Any]) -> str | None:
    name = result["prediction"]
    place = MEGC2019.index(name)
    odds = event.apex.odds[:NEUTRAL]
    if _is_covered(event):
        return _COVERED
    if event.apex.face and event.apex.face.turned and event.is_cut:
        return "the head is turned far aside, and was not seen at rest"
    looks = event.emotion or (odds.max() > _PLAIN and MEGC2019[odds.argmax()])
    if looks and looks != name:
        return f"the face looks {looks}, but moves as in {name}"
    if result["probabilities"][name] < UNSURE and event.kind == "macro":
        return "no class is likely"
    # Speech parts the lips and lifts the brows, but does not change the look of the eyes.
    needs_eyes = event.emotion or (name == "surprise" and event.kind == "macro")
    has_lip_corners = name == "positive" and "12" in (result.get("units") or "")
    is_plain = odds[place] > _WHOLE_FACE[place] or has_lip_corners
    if needs_eyes and not is_plain and read_upper_half(event.apex.picture)[place] < _UPPER_HALF[place]:
        return f"the eyes do not agree with the class {name}, so it may be speech"
    return None


def _list_doubts(event: Event, result: dict[str, Any]) -> Iterator[str]:
    """Lists what makes an event likelier to be wrong. A plain look needs no motion, and so no start and end."""
    name = result["prediction"]
    if event.onset.is_doubted:
        yield "the face may be another person's"
    if _is_covered(event):
        yield _COVERED
    if name in MEGC2019 and event.apex.odds[MEGC2019.index(name)] > _PLAIN:
        return
    if event.emotion and event.emotion == name:
        yield f"the face looks only faintly {name}"
    if event.is_cut:
        yield "its start or its end was not seen"
    chance = (result["probabilities"] or {}).get(name, 1)
    if chance < (UNSURE if name == NO_EXPRESSION else _SURE):
        yield f"its class has a probability of only {chance:.2f}"
    yield from result["notes"]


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
