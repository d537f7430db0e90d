"""Classifying a new clip with nothing but checkpoints, by the preprocessing that they store."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from mer_lightning.clip import Clip, Listing
from mer_lightning.errors import UnusableClip, require
from mer_lightning.inference.loading import load_models
from mer_lightning.inference.scan import scan
from mer_lightning.io.folders import IMAGE_SUFFIXES
from mer_lightning.io.footage import open_clip, open_footage
from mer_lightning.io.pictures import read_image
from mer_lightning.labels import ACTION_UNITS
from mer_lightning.preprocess.faces.align import Align
from mer_lightning.preprocess.faces.apex import THUMBNAIL
from mer_lightning.preprocess.faces.detect import Face
from mer_lightning.preprocess.faces.extract import Faces, extract_faces, spot_apex, thumbnails
from mer_lightning.preprocess.faces.stillness import is_still
from mer_lightning.preprocess.faces.track import Finder
from mer_lightning.preprocess.faces.window import Window
from mer_lightning.preprocess.prepare import compute_inputs, ready_made
from mer_lightning.preprocess.recipe import Tensors
from mer_lightning.readers.annotations import add_frames

Marks = tuple[int | None, int | None, int | None]  # onset, apex and offset
NO_MARKS: Marks = None, None, None

_SURELY_CROPPED = 64  # pixels a side; too small a picture to hold more than the face, or to detect one in
_SURELY_ONE_EXPRESSION = 1.0  # seconds
_FAINT = 0.4  # as a share of the strongest expression


def unclassified(note: str) -> dict[str, Any]:
    return {"prediction": None, "probabilities": None, "notes": [note]}


class Predictor:
    """One checkpoint, or all the models of a run with their probabilities averaged."""

    def __init__(self, path: Path, yunet: str | None = None, device: torch.device | None = None) -> None:
        self.device = device or torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.models = [model.to(self.device) for model in load_models(path)]
        recipe = self.models[0].recipe
        require(all(model.recipe == recipe for model in self.models), f"The models in {path} differ in preprocessing.")
        yunet = yunet or recipe.align.yunet
        require(not yunet or Path(yunet).is_file(), f"YuNet's file {yunet} is not here. Give it with --yunet.")
        self.recipe = replace(recipe, align=replace(recipe.align, yunet=yunet))
        self.classes = sorted({name for model in self.models for name in model.classes})
        self.fps = self.models[0].fps
        self.knows_only_maps = recipe.inputs == "map" and not self.fps

    def window(self, fps: float) -> Window | None:
        """The stored window, made to cover the same time at another frame rate."""
        window = self.recipe.window
        if self.recipe.inputs == "still":
            return None
        return window if window.fps or abs(fps / self.fps - 1) < 0.02 else replace(window, fps=self.fps)

    def open(
        self, path: Path, fps: float | None = None, cropped: bool = False, marks: Marks = NO_MARKS
    ) -> tuple[Clip, list[str]]:
        """A video, frame folder or picture as a clip, and what had to be assumed."""
        if not path.exists():
            raise UnusableClip("it does not exist")
        clip, (onset, apex, offset) = Clip("", None, path.name, None, (), fps=fps, cropped=cropped), marks
        picture = path.suffix.lower() in IMAGE_SUFFIXES and not path.is_dir()
        if self.knows_only_maps:
            if not picture or read_image(path).shape != (28, 28):
                raise UnusableClip("this model was trained on ready-made 28x28 flow maps, and reads only those")
            return replace(clip, frames=(path,), cropped=True, flow_map=True), []
        if picture:
            if self.recipe.inputs != "still":
                raise UnusableClip("it is one picture, but this model needs a video or a folder of frames")
            small = not cropped and max(read_image(path).shape) <= _SURELY_CROPPED
            return replace(clip, frames=(path,), cropped=cropped or small), [
                "it is taken to be cropped already"
            ] * small
        if not path.is_dir():
            return replace(clip, frames=path, onset=onset, apex=apex, offset=offset), []
        listing, rate = Listing(), fps or self.fps or 30
        add_frames(listing, replace(clip, fps=rate), path, onset, "" if apex is None else str(apex), offset)
        notes = [problem.message for problem in listing.problems]
        if not listing.clips:
            raise UnusableClip(notes[0])
        return listing.clips[0], notes + [f"its frame rate is taken to be {rate:.4g} fps; --fps sets it"] * (not fps)

    def faces(self, clip: Clip, known: Face | None = None) -> Faces:
        """The aligned window."""
        window = self.window(clip.fps or open_footage(clip).fps)
        return extract_faces(clip, self.recipe.align, window, self.device, known)

    def predict(self, clip: Clip) -> dict[str, Any]:
        """Frames are counted from 0 in a video, and go by the file names in a folder."""
        if clip.still and clip.cropped:
            return self.classify({name: tensor[None] for name, tensor in ready_made(clip).load().items()})
        if clip.still:
            faces = self.faces(clip)
            return self.classify(compute_inputs(self.recipe, [faces], self.device)) | {"notes": faces.notes}
        steady = thumbnails(clip, Align(THUMBNAIL, yunet=self.recipe.align.yunet), self.device)
        if self.recipe.inputs != "still" and is_still(torch.stack(list(steady.values()))):
            return unclassified("its face does not move, so it gets no class")
        apex = clip.apex
        if apex is None:
            apex = spot_apex(clip, self.recipe.align, self.recipe.window, self.device, steady)
        faces = self.faces(replace(clip, apex=apex))
        result = self.classify(compute_inputs(self.recipe, [faces], self.device))
        return result | {
            "apex": clip.number(result.get("apex", apex)),
            "frames": [clip.number(position) for position in result.get("frames", faces.positions.tolist())],
            "notes": faces.notes,
        }

    def count_expressions(self, clip: Clip) -> int:
        """Those that are not much fainter than the strongest, in a clip long enough to hold several."""
        footage = open_clip(clip)
        if footage.times[-1] < _SURELY_ONE_EXPRESSION:
            return 1
        strengths = [event.strength for event in scan(footage, Finder(clip.cropped, self.recipe.align.yunet)).events]
        return sum(strength > _FAINT * max(strengths) for strength in strengths)

    def predict_file(self, path: Path, fps: float | None, cropped: bool, marks: Marks) -> dict[str, Any]:
        """What `mer predict --json` prints for it. With any of the `marks`, it is taken to be one expression."""
        clip, notes = self.open(path, fps, cropped, marks)
        if marks == NO_MARKS and (count := self.count_expressions(clip)) > 1:
            result = unclassified(
                f"it shows {count} expressions, so it gets no one class. Use mer spot, or mark one with --onset and "
                "--offset"
            )
        else:
            result = self.predict(clip)
        return {"file": str(path), **result, "notes": notes + result.get("notes", [])}

    @torch.no_grad()
    def classify(self, inputs: Tensors) -> dict[str, Any]:
        """`inputs` is a batch of one. Where models choose their own frames, those of the first are given."""
        batch = {name: tensor.to(self.device) for name, tensor in inputs.items()}
        outputs, probabilities = [model.predict_step(batch) for model in self.models], dict.fromkeys(self.classes, 0.0)
        for model, output in zip(self.models, outputs, strict=True):
            for name, probability in zip(model.classes, output["probabilities"][0].tolist(), strict=True):
                probabilities[name] += probability / len(outputs)
        result: dict[str, Any] = {"prediction": max(probabilities, key=probabilities.__getitem__)}
        result["probabilities"] = probabilities
        if units := [output["units"][0] for output in outputs if "units" in output]:
            result["action_units"] = dict(zip(map(str, ACTION_UNITS), torch.stack(units).mean(0).tolist(), strict=True))
        return result | {name: outputs[0][name][0].tolist() for name in ("apex", "frames") if name in outputs[0]}
