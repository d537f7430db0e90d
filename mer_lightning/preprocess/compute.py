"""The one way from a clip to its inputs, which training, the preview, `predict` and `spot` all take."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import torch

from mer_lightning.clip import Clip
from mer_lightning.errors import UnusableClip, UserError
from mer_lightning.preprocess.faces.detect import Face
from mer_lightning.preprocess.faces.extract import Faces, extract_faces
from mer_lightning.preprocess.inputs.base import FaceBatch, Input, ReadyMade, Tensors, unlabelled
from mer_lightning.preprocess.motion.magnify import magnify_with_alpha
from mer_lightning.preprocess.recipe import Recipe
from mer_lightning.video.footage import open_footage

FaceKind = Literal["window", "apex"]  # the faces in all the window's frames, or the one face at the apex
ClipFaces = dict[FaceKind, Faces]


def _kind_of(part: Input) -> FaceKind:
    return "window" if part.needs_window else "apex"


def face_kinds(recipe: Recipe) -> dict[FaceKind, bool]:
    """Returns the kinds of faces that a recipe needs, the window first, and for each whether it needs colour."""
    kinds = sorted(set(map(_kind_of, recipe.parts)), reverse=True)
    return {kind: any(part.colour for part in recipe.parts if _kind_of(part) == kind) for kind in kinds}


def ready_made(clip: Clip, recipe: Recipe) -> ReadyMade | None:
    """Returns a clip's input if the clip is that input already, as a flow map or an array is; otherwise None."""
    return recipe.parts[0].ready_made(clip, recipe) if len(recipe.parts) == 1 else None


def faces_of(clip: Clip, recipe: Recipe, kind: FaceKind, known: Face | None = None) -> Faces:
    """Aligns one kind of a clip's faces, which is the first stage. It takes the largest face, unless one is `known`."""
    window = recipe.window if kind == "window" or recipe.has_pair else None
    only_apex = recipe.has_pair and kind == "apex"
    return extract_faces(clip, recipe.align, window, known, face_kinds(recipe)[kind], only_apex)


def at_the_rate_of(clip: Clip, recipe: Recipe, fps: float) -> Recipe:
    """Returns the recipe of a model that was trained at `fps`, with a window that covers the same time in this clip."""
    if not recipe.needs_window or recipe.window.fps or abs((clip.fps or open_footage(clip).fps) / fps - 1) < 0.02:
        return recipe
    return replace(recipe, window=replace(recipe.window, fps=fps))


def compute_inputs(recipe: Recipe, clips: Sequence[ClipFaces], device: torch.device) -> Tensors:
    """Computes a batch of inputs from aligned faces, which is the second stage.

    The result is on the CPU, in the types that the cache stores.
    """
    return inputs_with_alphas(recipe, clips, device)[0]


def inputs_with_alphas(
    recipe: Recipe, clips: Sequence[ClipFaces], device: torch.device
) -> tuple[Tensors, torch.Tensor | None]:
    """Computes a batch of inputs and, if any is magnified, also returns each clip's applied α (B,) on the device."""
    batches: dict[tuple[bool, bool], FaceBatch] = {}
    inputs: Tensors = {}
    alphas = None
    for part in recipe.parts:
        needs = part.needs_window, part.colour
        if needs not in batches:
            batch = _batch([faces[_kind_of(part)] for faces in clips], part.colour, device)
            if part.needs_window and recipe.magnify:
                frames, alphas = magnify_with_alpha(batch.frames, batch.times, recipe.magnify)
                batch = replace(batch, frames=frames)
            batches[needs] = batch
        batch = replace(batches[needs], clips=[_as_seen_by(part, clip) for clip in batches[needs].clips])
        inputs |= {key: torch.as_tensor(values).detach().cpu() for key, values in part.compute(batch, recipe).items()}
    _check(inputs, recipe, len(clips))
    return inputs, alphas if recipe.magnifies else None


def _batch(clips: Sequence[Faces], colour: bool, device: torch.device) -> FaceBatch:
    frames = torch.stack([faces.colours if colour else faces.frames[None] for faces in clips]).to(device).float()
    times = torch.stack([faces.times for faces in clips]).to(device, non_blocking=True)
    positions = torch.stack([faces.positions for faces in clips]).to(device, non_blocking=True)
    transforms = torch.stack([faces.transforms for faces in clips]).float()
    sizes = torch.stack([faces.sizes for faces in clips])
    return FaceBatch(frames, times, positions, transforms, sizes, [faces.clip for faces in clips])


def _as_seen_by(part: Input, clip: Clip) -> Clip:
    """Returns a clip with only the side files that an input has named, since no others count in the cache's key."""
    for name in part.side_files:
        if name not in clip.side_files:
            raise UnusableClip(f"it has no file of {name}, which a manifest names in a column '{name}'")
        if not clip.side_files[name].is_file():
            raise UnusableClip(f"{clip.side_files[name]} does not exist")
    return replace(unlabelled(clip), side_files={name: clip.side_files[name] for name in part.side_files})


def _check(inputs: Tensors, recipe: Recipe, count: int) -> None:
    found = {key: tuple(tensor.shape) for key, tensor in inputs.items()}
    expected = {key: (count, *shape) for key, shape in recipe.shapes().items()}
    if found != expected:
        raise UserError(f"The inputs were computed with the shapes {found}, but their shapes() give {expected}.")


def as_served(inputs: Tensors) -> Tensors:
    """Converts inputs to the types that a model gets: float32, except for the frames' integer `positions`."""
    return {key: tensor if key == "positions" else tensor.float() for key, tensor in inputs.items()}
