"""The page of `mer spot`. It holds the timeline and the events' faces, and refers to the video, which may be huge."""

import base64
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mer_lightning.evaluation.tasks import Task
from mer_lightning.inference.predict import Predictor
from mer_lightning.inference.scan import Scan
from mer_lightning.labels import NO_EXPRESSION, UNIT_NAMES
from mer_lightning.models import Model
from mer_lightning.models.adapters.estimator import Estimator
from mer_lightning.models.adapters.estimator_settings import extends
from mer_lightning.preprocess.faces.align import fineness_for, similarity, usual_eyes, warp
from mer_lightning.preprocess.spotting.follow import Sample
from mer_lightning.report.page import render_page
from mer_lightning.report.spot_list import FORMAT_VERSION, packed_times, player_of
from mer_lightning.video.frames import frames_of

_PHASES = "onset", "apex", "offset"
_PICTURE = 144, 120
_EYES = np.array([[39.0, 46], [81, 46]])  # close enough to leave a long face's chin clear of the caption
_WHOLE_PICTURE = 480  # pixels on the longer side, at most


def spotting_page(path: Path, result: dict[str, Any], scan: Scan, predictor: Predictor, options: dict[str, str]) -> str:
    """Renders the page of what `spot` returns, which finds its video from the folder of `path`.

    `options` are the cells that a table needs to read the video in the same way.
    """
    task = predictor.model.task
    video = Path(os.path.abspath(result["file"]))  # noqa: PTH100, since a link keeps its own name
    steps = packed_times([frame.time for frame in frames_of(scan.footage)])
    events = sorted(_events(result, scan), key=lambda event: event["onset"])
    predictions = {event["label"] for event in events if event["label"]}
    data = {
        "format_version": FORMAT_VERSION,
        "video": str(video),
        "subject": result.get("subject", ""),
        "options": options,
        "model": _about(predictor),
        "notes": result["notes"],
        "seconds": result["seconds"],
        "steps": steps,
        "classes": result["classes"],
        # The outputs of some tasks, such as a dozen units, are no labels: a label is made of several of them.
        "classesAreLabels": not task.classes(),
        "lanesOf": [(label, _lanes_of(label, task)) for label in sorted(predictions)],
        "events": events,
        "faces": scan.faces,
        "noFace": [(stretch["start"], stretch["end"]) for stretch in result["no_face"]],
        "motion": _packed(scan.motion),
        "player": player_of(video, path, steps) | {"likeness": _likeness(scan)},
    }
    name = f"{video.parent.name}/{video.name}"
    return render_page("spot.html", data=data, name=name, unit_names=UNIT_NAMES, is_served=False)


def _events(result: dict[str, Any], scan: Scan) -> Iterator[dict[str, Any]]:
    """Yields the model's events for the page.

    Their onset, apex and offset are positions among the frames, counted from 0 in a folder too.
    """
    read = scan.footage.colours()
    for described, event in zip(result["events"], scan.events, strict=True):
        samples = {name: getattr(event, name) for name in _PHASES}
        chances = described["probabilities"] or {}
        yield {name: sample.position for name, sample in samples.items()} | {
            "label": described["prediction"] or "",
            "chances": [f"{name} {chance:.2f}" for name, chance in chances.items()],
            "units": described.get("units") or "",
            "warning": described.get("warning") or "",
            "strength": described.get("strength"),
            "pictures": {name: _face(read, sample) for name, sample in samples.items() if sample.face},
        }


def _lanes_of(prediction: str, task: Task) -> list[str]:
    return [prediction] if prediction == NO_EXPRESSION else sorted(task.classes_in(prediction))


def _about(predictor: Predictor) -> dict[str, Any]:
    members = predictor.model.members
    kind = _kind(members[0])
    return {
        "path": str(predictor.path),
        "kind": kind,
        "count": len(members),
        "task": ", ".join(predictor.model.task.classes()),
    }


def _kind(model: Model) -> str:
    """Names a model's class, or the class that an adapter wraps."""
    if extends(type(model), "mer_lightning", "Network"):  # importing it would import Lightning
        return str(model.stored_arguments()["network"]["class_path"])
    return type(model.estimator if isinstance(model, Estimator) else model).__name__


def _packed(motion: list[tuple[float, float | None]]) -> dict[str, list[Any]]:
    """Packs the motion as small whole numbers: milliseconds since the last point, and ten-thousandths of the eye
    distance.
    """
    milliseconds = [round(1000 * time) for time, _ in motion]
    values = [None if moved is None else round(10_000 * moved) for _, moved in motion]
    return {"steps": np.diff([0, *milliseconds]).tolist(), "values": values}


def _likeness(scan: Scan) -> dict[str, Any]:
    """One whole frame, by which a person can tell the video from another of the same name and length."""
    position = scan.events[0].apex.position if scan.events else len(scan.footage.times) // 2
    frame = scan.footage.colours()(position)
    scale = min(1, _WHOLE_PICTURE / max(frame.shape))
    small = cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return {"position": position, "picture": _as_address(small)}


def _face(read: Callable[[int], np.ndarray], sample: Sample) -> str:
    """The face in one frame. The head's motion is removed, so that only the expression differs between frames."""
    assert sample.face is not None
    frame = read(sample.position)
    is_cropped = len(frame) < 3 * sample.face.size  # so that a wider view would show nothing more
    crop = similarity(sample.face.eyes, usual_eyes(*_PICTURE) if is_cropped else _EYES)
    return _as_address(warp(frame, crop, _PICTURE, fineness_for(crop)).round().byte().numpy())


def _as_address(colours: np.ndarray) -> str:
    _, data = cv2.imencode(".webp", cv2.cvtColor(colours, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_WEBP_QUALITY, 80])
    return f"data:image/webp;base64,{base64.b64encode(data.tobytes()).decode()}"
