"""Classifying a new clip with nothing but checkpoints, by the preprocessing that they store."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import fields, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mer_lightning.clip import Clip, Listing
from mer_lightning.errors import UnusableClip, UserError, require
from mer_lightning.inference.scan import Scan, scan
from mer_lightning.inference.spot import OTHER_FACES, UNSURE, Spotter
from mer_lightning.io.folders import IMAGE_SUFFIXES
from mer_lightning.io.layout import BUILTIN
from mer_lightning.io.pictures import read_image
from mer_lightning.labels import NO_EXPRESSION
from mer_lightning.models import Trained
from mer_lightning.preprocess.compute import (
    ClipFaces,
    as_served,
    at_the_rate_of,
    compute_inputs,
    face_kinds,
    faces_of,
    ready_made,
)
from mer_lightning.preprocess.faces.align import Align
from mer_lightning.preprocess.faces.apex import THUMBNAIL, is_still, peak
from mer_lightning.preprocess.faces.detect import Face
from mer_lightning.preprocess.faces.extract import spot_apex, thumbnails
from mer_lightning.preprocess.faces.track import Finder
from mer_lightning.preprocess.inputs.flow_map import PUBLISHED_SIZE
from mer_lightning.preprocess.recipe import Tensors
from mer_lightning.preprocess.spotting.course import Course
from mer_lightning.preprocess.spotting.events import Event
from mer_lightning.preprocess.spotting.follow import motion_in
from mer_lightning.preprocess.threads import one_torch_thread
from mer_lightning.progress import log
from mer_lightning.readers.annotations import add_frames
from mer_lightning.readers.unlabelled import NO_ANNOTATION, FrameAnnotation
from mer_lightning.training import devices
from mer_lightning.video.footage import Excerpt, open_clip, open_footage


@one_torch_thread()
def goes_to_and_fro(clip: Clip, steady: dict[int, Tensor]) -> bool:
    """Whether a clip's face moves as in speech. `steady` are its `thumbnails`."""
    faces = list(steady.values())
    shapes = motion_in(torch.stack([torch.stack(pair) for pair in pairwise([faces[0], *faces])])).cumsum(0)
    course = Course(shapes, open_clip(clip).times[np.array(list(steady))])
    return course.goes_to_and_fro(0, peak(torch.stack(faces)), len(faces) - 1)


_ONE_SIDED = 0.5  # the other side's probability is under this share of the likelier one's


def with_sides(output: Tensors, classes: Sequence[str], thresholds: Sequence[float]) -> dict[str, Any]:
    """The `units` above their thresholds, written like `4+L12`, and each unit's probability on both `sides`."""
    names = [name.removeprefix("au") for name in classes]
    units = list(zip(names, output["units"].tolist(), output["sides"].tolist(), thresholds, strict=True))
    return {
        "units": "+".join(_side(pair, threshold) + name for name, p, pair, threshold in units if p > threshold),
        "sides": {name: {"left": left, "right": right} for name, _, (left, right), _ in units},
    }


def _side(pair: list[float], threshold: float) -> str:
    left, right = pair
    if min(left, right) > min(threshold, _ONE_SIDED * max(left, right)):
        return ""
    return "L" if left > right else "R"


_SURELY_CROPPED = 64  # pixels a side; too small a picture to hold more than the face, or to detect one in
_SURELY_ONE_EXPRESSION = 1.0  # seconds
_FAINT = 0.4  # as a share of the strongest expression
_UNREMARKED = 3.0  # seconds around an expression that may go unused without a note
_USUAL_FPS = 30
_SMALL = 5_000_000  # weights; on one clip, threads would only wait for each other, on a busy machine for a second
_KEPT_BYTES = 64 << 20  # of one video's frames; any further ones are decoded again
_INSTEAD = "Use mer spot, or mark one with --onset and --offset"


def unclassified(note: str) -> dict[str, Any]:
    return {"prediction": None, "probabilities": None, "notes": [note]}


def _decoded_once(clip: Clip) -> Clip:
    """A video's clip that keeps its frames, since spotting, the thumbnails and the window each read them."""
    if isinstance(clip, Excerpt) or not isinstance(clip.frames, Path):
        return clip
    footage = open_footage(clip)
    kept: dict[int, np.ndarray] = {}

    def frame(position: int) -> np.ndarray:
        if position in kept:
            return kept[position]
        image = footage.frame(position)
        if (len(kept) + 1) * image.nbytes <= _KEPT_BYTES:
            kept[position] = image
        return image

    settings = {field.name: getattr(clip, field.name) for field in fields(clip)}
    return Excerpt(**settings, footage=replace(footage, frame=frame))


class Predictor:
    """One checkpoint, or all the models of a run with their probabilities averaged."""

    def __init__(
        self, path: Path, yunet: str | None = None, device: torch.device | None = None, face: str | None = None
    ) -> None:
        self.path = path
        self.is_builtin = str(path) == BUILTIN
        self.face = face
        self.device = device or devices.for_prediction()
        self.model = Trained(str(path)).to(self.device).eval()
        recipe = self.model.recipe
        yunet = yunet or recipe.align.yunet
        require(not yunet or Path(yunet).is_file(), f"YuNet's file {yunet} is not here. Give it with --yunet.")
        self.recipe = replace(recipe, align=replace(recipe.align, yunet=yunet))
        self.classes = self.model.classes
        self.fps = self.model.fps
        self._model_lock = threading.Lock()  # beside a GPU clips have threads, and a user's model may keep a state
        self._is_small = sum(weights.numel() for weights in self.model.members[0].parameters()) < _SMALL
        # Its inputs are of motion, yet its training clips had no frames.
        self.knows_only_maps = recipe.needs_window and not self.fps

    def make_finder(self, clip: Clip) -> Finder:
        return Finder(clip.cropped, self.recipe.align.yunet, whom=self.face)

    def open(
        self,
        path: Path,
        fps: float | None = None,
        cropped: bool = False,
        annotation: FrameAnnotation = NO_ANNOTATION,
        side_files: Mapping[str, Path] | None = None,
    ) -> tuple[Clip, list[str]]:
        """A video, frame folder, picture or array as a clip, and what had to be assumed."""
        if not path.exists():
            raise UnusableClip("it does not exist")
        clip = Clip("", None, path.name, None, (), fps=fps, cropped=cropped, side_files=side_files or {})
        is_picture = path.suffix.lower() in IMAGE_SUFFIXES and not path.is_dir()
        notes: list[str] = []
        if self.knows_only_maps:
            clip = self._open_map(clip, path, is_picture)
        elif is_picture and self.recipe.names == ["movement"] and read_image(path).shape == PUBLISHED_SIZE:
            clip = self._open_map(clip, path, is_picture)
            notes = ["it is taken to be a ready-made flow map that runs from the brows to the chin"]
        elif is_picture:
            clip, notes = self._open_picture(clip, path)
        elif path.is_dir():
            clip, notes = self._open_folder(clip, path, annotation)
        else:
            clip = replace(clip, frames=path, onset=annotation[0], apex=annotation[1], offset=annotation[2])
        try:
            self.recipe.check(replace(clip, events=()) if self.recipe.is_timed else clip)
        except UserError as error:
            raise UnusableClip(f"this model cannot read it: {error}".rstrip(".")) from error
        return clip, notes

    def _open_map(self, clip: Clip, path: Path, is_picture: bool) -> Clip:
        if not is_picture or max(read_image(path).shape) > max(_SURELY_CROPPED, *self.recipe.map.size):
            raise UnusableClip("this model was trained on ready-made flow maps, and reads only those")
        return replace(clip, frames=(path,), cropped=True, flow_map=True)

    def _open_picture(self, clip: Clip, path: Path) -> tuple[Clip, list[str]]:
        if self.recipe.needs_window:
            raise UnusableClip("it is one picture, but this model needs a video or a folder of frames")
        if not clip.cropped and max(read_image(path).shape) <= _SURELY_CROPPED:
            return replace(clip, frames=(path,), cropped=True), ["it is taken to be cropped already"]
        return replace(clip, frames=(path,)), []

    def _open_folder(self, clip: Clip, path: Path, annotation: FrameAnnotation) -> tuple[Clip, list[str]]:
        onset, apex, offset = annotation
        listing = Listing()
        rate = clip.fps or self.fps or _USUAL_FPS
        add_frames(listing, replace(clip, fps=rate), path, onset, "" if apex is None else str(apex), offset)
        notes = [problem.message for problem in listing.problems]
        if not listing.clips:
            raise UnusableClip(notes[0])
        if not clip.fps:
            notes.append(f"its frame rate is taken to be {rate:.4g} fps; --fps sets it")
        return listing.clips[0], notes

    @one_torch_thread()
    def faces(self, clip: Clip, known: Face | None = None) -> ClipFaces:
        recipe = at_the_rate_of(clip, self.recipe, self.fps)
        return {kind: faces_of(clip, recipe, kind, known) for kind in face_kinds(recipe)}

    def predict(self, clip: Clip) -> dict[str, Any]:
        """Frames are counted from 0 in a video, and go by the file names in a folder."""
        if ready := ready_made(clip, self.recipe):
            return self._classify(clip, {key: tensor[None] for key, tensor in ready.load().items()})
        if clip.still:
            return self.classify_faces(clip, self.faces(clip))
        clip = _decoded_once(clip)
        return self._predict_moving(clip, self._thumbnails(clip))

    @one_torch_thread()
    def _thumbnails(self, clip: Clip) -> dict[int, Tensor]:
        return thumbnails(clip, Align(THUMBNAIL, yunet=self.recipe.align.yunet))

    def _predict_moving(self, clip: Clip, steady: dict[int, Tensor]) -> dict[str, Any]:
        """The result for a clip of several frames, whose thumbnails are `steady`."""
        with one_torch_thread():
            if self.recipe.needs_window and is_still(torch.stack(list(steady.values()))):
                return unclassified("its face does not move, so it gets no class")
            if clip.apex is None:
                clip = replace(clip, apex=spot_apex(clip, self.recipe.align, self.recipe.window, steady))
        return self._classify_window(clip, self.faces(clip))

    def _classify_window(self, clip: Clip, faces: ClipFaces) -> dict[str, Any]:
        """The result for a clip with an apex, which names the frames that were used."""
        assert clip.apex is not None
        positions = next(iter(faces.values())).positions.tolist()
        result = self.classify_faces(clip, faces)
        result.setdefault("apex", clip.number(clip.apex))  # a model may choose its own
        result.setdefault("frames", [clip.number(position) for position in positions])
        return result

    def predict_file(
        self,
        path: Path,
        fps: float | None,
        cropped: bool,
        annotation: FrameAnnotation,
        side_files: Mapping[str, Path] | None = None,
    ) -> dict[str, Any]:
        """What `mer predict --json` prints for it. With any `annotation`, it is taken to be one expression."""
        clip, notes = self.open(path, fps, cropped, annotation, side_files)
        if annotation != NO_ANNOTATION or clip.still or open_clip(clip).times[-1] < _SURELY_ONE_EXPRESSION:
            result = self.predict(clip)
        else:
            result = self._predict_long(clip)
        return {"file": str(path), **result, "notes": notes + result.get("notes", [])}

    def _predict_long(self, clip: Clip) -> dict[str, Any]:
        """The result for a clip that may hold several expressions, or none."""
        found = Scan(open_clip(clip))
        expressions = self._expressions(clip, found)
        if len(expressions) > 1:
            return unclassified(f"it shows {len(expressions)} expressions, so it gets no one class. {_INSTEAD}")
        if not self.model.adds_none:
            return self.predict(clip)
        if expressions:
            ((event, result),) = expressions
            del result["doubts"]
            if found.others:
                result["notes"].append(OTHER_FACES)
            if found.footage.times[-1] > event.offset.time - event.onset.time + _UNREMARKED:
                span = f"from {event.onset.time:.1f} to {event.offset.time:.1f} s"
                result["notes"].append(f"the class is of the only expression that was spotted in it, {span}")
            return result
        clip = _decoded_once(clip)
        steady = self._thumbnails(clip)
        result = self._predict_moving(clip, steady)  # an expression that is too faint to be spotted
        if result["prediction"] in (None, NO_EXPRESSION):
            return result
        if result["probabilities"].get(result["prediction"], 1) < UNSURE:
            return unclassified("no expression is spotted in it, and no class is likely")
        if goes_to_and_fro(clip, steady):
            return unclassified(f"its face moves to and fro, as in speech, so it gets no one class. {_INSTEAD}")
        return result

    def _expressions(self, clip: Clip, found: Scan) -> list[tuple[Event, dict[str, Any]]]:
        """The spotted expressions that are not much fainter than the strongest.

        A model that can answer `none` classifies them, and those that it calls so are left out.
        """
        if self.model.adds_none:
            classified = Spotter(self, clip, log.debug, found).classified(found.frames())
            spotted = [one for one in classified if one[1]["prediction"] not in (None, NO_EXPRESSION)]
        else:
            spotted = [(event, {}) for event in scan(found.footage, self.make_finder(clip)).events]
        strongest = max((event.strength for event, _ in spotted), default=0)
        return [(event, result) for event, result in spotted if event.strength >= _FAINT * strongest]

    def classify_event(self, clip: Clip, face: Face) -> dict[str, Any]:
        """The result for a spotted event, whose first frame shows this face."""
        try:
            return self._classify_window(clip, self.faces(clip, face))
        except UnusableClip as error:
            return unclassified(f"the movement is not classified, because {error}")

    def classify_faces(self, clip: Clip, faces: ClipFaces) -> dict[str, Any]:
        """Its `prediction`, `probabilities` and `notes`, and whatever else the model says."""
        notes = list(dict.fromkeys(note for stage in faces.values() for note in stage.notes))
        with one_torch_thread():
            inputs = compute_inputs(self.recipe, [faces], self.device)
        return self._classify(clip, inputs) | {"notes": notes}

    @torch.no_grad()
    def _classify(self, clip: Clip, inputs: Tensors) -> dict[str, Any]:
        """`inputs` is a batch of one."""
        batch = as_served({key: tensor.to(self.device) for key, tensor in inputs.items()})
        with self._model_lock, one_torch_thread() if self._is_small else nullcontext():
            outputs = self.model.predict_step(batch)
        output = {name: values[0] for name, values in outputs.items()}
        task = self.model.task
        probabilities = task.probabilities(output["probabilities"].tolist(), self.classes)
        result = {
            "prediction": self.model.predicted_labels(outputs)[0] or NO_EXPRESSION,
            "probabilities": probabilities,
        }
        result |= task.described(probabilities)
        for head in task.heads(self.classes)[1:]:
            result |= head.task.described(head.task.probabilities(output[head.key].tolist(), head.classes))
            result[head.key] = self.model.predicted_labels(outputs, head)[0]
            result |= with_sides(output, head.classes, self.model.thresholds_of(head)) if "sides" in output else {}
        return result | self.model.details(clip, output)
