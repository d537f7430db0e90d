"""Spotting: one pass over a long video finds the expressions, and each is then classified as a clip."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from mer_lightning.clip import Clip
from mer_lightning.errors import UnusableClip
from mer_lightning.inference.follow import Sample
from mer_lightning.inference.predict import Predictor
from mer_lightning.inference.scan import Event, Scan, scan
from mer_lightning.io.footage import open_footage
from mer_lightning.preprocess.faces.track import Finder


def spot(
    predictor: Predictor, path: Path, cropped: bool = False, fps: float | None = None
) -> tuple[dict[str, Any], Scan]:
    """What `mer spot --json` prints, and the scan behind it."""
    if predictor.knows_only_maps:
        raise UnusableClip("this model was trained on ready-made flow maps, and cannot read video")
    clip, notes = predictor.open(path, fps, cropped)
    if clip.still:
        raise UnusableClip("it is one picture or array, but spotting needs a video or a folder of frames")
    footage = open_footage(clip)
    found = scan(footage, Finder(cropped, predictor.recipe.align.yunet))
    events = []
    if not found.face_found:
        notes.append("no face was found in it")
    if found.others:
        notes.append("it shows other faces too; only the person who was largest at first is followed")
    if found.unsure:
        times = ", ".join(f"{time:.2f}" for time in found.unsure)
        notes.append(f"at {times} s the face is taken up again by its place alone; check that it is the same person")
    for event in found.events:
        classified, remarks = _classify(predictor, clip, event)
        events.append(_describe(clip, event) | classified)
        notes += [f"at {event.apex.time:.2f} s, {remark}" for remark in remarks]
    return {
        "file": str(path),
        "fps": footage.fps,
        "seconds": round(float(footage.times[-1]), 4),
        "classes": predictor.classes,
        "events": events,
        "no_face": [_stretch(clip, first, last) for first, last in found.no_face],
        "notes": notes,
    }, found


def _describe(clip: Clip, event: Event) -> dict[str, Any]:
    frames = {name: clip.number(getattr(event, name).position) for name in ("onset", "apex", "offset")}
    measures = {"time": event.apex.time, "start": event.onset.time, "end": event.offset.time}
    return frames | {name: round(value, 4) for name, value in (measures | {"strength": event.strength}).items()}


def _stretch(clip: Clip, first: Sample, last: Sample) -> dict[str, Any]:
    frames = {"first": clip.number(first.position), "last": clip.number(last.position)}
    return frames | {"start": round(first.time, 4), "end": round(last.time, 4)}


def _classify(predictor: Predictor, video: Clip, event: Event) -> tuple[dict[str, Any], list[str]]:
    """The event's class and probabilities, and notes."""
    clip = replace(video, onset=event.onset.position, apex=event.apex.position, offset=event.offset.position)
    try:
        faces = predictor.faces(clip, event.onset.face)
    except UnusableClip as error:
        return {"prediction": None, "probabilities": None}, [f"the movement is not classified, because {error}"]
    result = predictor.classify_faces(clip, faces)
    answer: dict[str, Any] = {
        name: result[name] for name in ("prediction", "probabilities", "action_units") if name in result
    }
    return answer, result["notes"]
