"""A local page with each clip's model inputs, read from the cache that training reads."""

import base64
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import torch

from mer_lightning.clip import Clip, Listing, Problem
from mer_lightning.config.defining import flatten
from mer_lightning.errors import UserError, require
from mer_lightning.preprocess.cache import Cache
from mer_lightning.preprocess.faces.extract import Faces
from mer_lightning.preprocess.motion.magnify import magnify
from mer_lightning.preprocess.prepare import cached_faces, prepare
from mer_lightning.preprocess.recipe import Recipe, Tensors
from mer_lightning.progress import log
from mer_lightning.report.page import write_page

MAX_CLIPS = 1000
_CPU = torch.device("cpu")


@dataclass(frozen=True)
class Strip:
    """`pictures` are captions with images (H, W) or (H, W, 3) in BGR, from 0 to 255. A model's `input` is named."""

    title: str
    pictures: list[tuple[str, np.ndarray]]
    input: str = ""


def write_preview(path: Path, listing: Listing, recipe: Recipe, cache: Path, preset: str) -> list[Problem]:
    """Returns the problems that only preprocessing could reveal."""
    require(path.suffix == ".html", f"--preview {path} must end in .html.")
    clips = listing.clips
    if len(clips) > MAX_CLIPS:
        clips = [clips[i] for i in np.linspace(0, len(clips) - 1, MAX_CLIPS).astype(int)]
    if all(clip.still for clip in clips):
        recipe = replace(recipe, inputs="map" if clips[0].flow_map else "still", magnify=None)
    clips, problems = _suitable(clips, recipe)
    cards, entries = [], Cache(cache, recipe)
    for clip, result in zip(clips, prepare(clips, recipe, cache, _CPU), strict=True):
        if isinstance(result, Problem):
            problems.append(result)
            continue
        problems += [Problem(clip.name, note, "repaired") for note in result.notes]
        faces = None if clip.still else cached_faces(clip, entries.entries(clip)[0], recipe, _CPU)[0]
        strips = [_encoded(strip) for strip in strips_of(clip, faces, result.load(), recipe)]
        cards.append({"clip": clip, "strips": strips})
    every, notes = listing.problems + problems, defaultdict(list)
    for problem in every:
        if problem.kind == "repaired":
            notes[problem.clip].append(problem.message)
    about = {"preset": preset, "recipe": recipe, "settings": flatten(recipe.to_dict()), "total": len(listing.clips)}
    write_page(path, "preview.html", cards=cards, problems=every, notes=notes, **about)
    log.info("Preview: %s", path)
    return problems


def _suitable(clips: list[Clip], recipe: Recipe) -> tuple[list[Clip], list[Problem]]:
    suitable, problems = [], []
    for clip in clips:
        try:
            recipe.check(clip)
            suitable.append(clip)
        except UserError as error:
            problems.append(Problem(clip.name, str(error), "unusable"))
    return suitable, problems


def strips_of(clip: Clip, faces: Faces | None, inputs: Tensors, recipe: Recipe) -> list[Strip]:
    """`inputs` are one clip's, and `faces` the aligned window that they were made from, unless it is a still."""
    arrays = {name: tensor.float().numpy() for name, tensor in inputs.items()}
    numbers = [str(clip.number(position)) for position in faces.positions.tolist()] if faces else []
    if recipe.inputs == "still":
        return [Strip("still", [("", arrays["still"][0])], "still")]
    if recipe.inputs == "frames":
        return [Strip("frames", list(dict(zip(numbers, arrays["frames"][0], strict=True)).items()), "frames")]
    strips = [_crops(faces, numbers, recipe)] if faces else []
    if recipe.inputs == "map":
        channels = zip(("rightwards", "downwards", "strain"), arrays["map"] * 255, strict=True)
        count = recipe.flow.averaged(len(numbers))
        title = f"map, from {_span(numbers[:count])} to {_span(numbers[-count:])}" if faces else "map, as given"
        return [*strips, Strip(title, list(channels), "map")]
    return [*strips, _flow(arrays["flow"][0], numbers, recipe), _video(arrays["video"][0], numbers, recipe)]


def _crops(faces: Faces, numbers: list[str], recipe: Recipe) -> Strip:
    frames = faces.frames.float()
    pictures = [(numbers[i], frames[i].numpy()) for i in (0, len(frames) // 2, -1)]
    if recipe.magnify:
        magnified = magnify(frames[None, None], faces.times[None], recipe.magnify)[0, 0, -1]
        pictures.append((f"{numbers[-1]} magnified", magnified.numpy()))
    return Strip("aligned face", pictures)


def _flow(stream: np.ndarray, numbers: list[str], recipe: Recipe) -> Strip:
    """`stream` is (2·N, H, W), as u0, v0, u1, v1, ..."""
    u, v, ends = stream[0::2], stream[1::2], numbers[:: recipe.flow.step]
    lengths = np.hypot(u, v)
    top = max(float(np.percentile(lengths, 99)), 1e-6)
    hsv = np.stack([np.degrees(np.arctan2(v, u)) % 360, (lengths / top).clip(0, 1), np.ones_like(u)], -1)
    starts = [_span(numbers[: recipe.flow.averaged(len(numbers))])] * len(u) if recipe.flow.from_first else ends
    pictures = [
        (f"{start} to {end}", cv2.cvtColor(field, cv2.COLOR_HSV2BGR) * 255)
        for start, end, field in zip(starts, ends[1:], hsv.astype(np.float32), strict=False)
    ]
    return Strip(f"flow, in full colour at {top:.2f}{' px' * (recipe.scale == 'none')}", pictures, "flow")


def _span(numbers: list[str]) -> str:
    return numbers[0] if numbers[0] == numbers[-1] else f"[{numbers[0]}-{numbers[-1]}]"


def _video(stream: np.ndarray, numbers: list[str], recipe: Recipe) -> Strip:
    """`stream` is (T, H, W)."""
    if recipe.scale == "none":
        return Strip("video", list(zip(numbers, stream * 255, strict=True)), "video")
    title = "video less its first frame, from −1 (black) to 1 (white)"
    return Strip(title, list(zip(numbers, (stream + 1) * 127.5, strict=True)), "video")


def _encoded(strip: Strip) -> dict[str, object]:
    def jpeg(image: np.ndarray) -> str:
        _, data = cv2.imencode(".jpg", image.round().clip(0, 255).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 92])
        return base64.b64encode(data.tobytes()).decode()

    pictures = [(caption, jpeg(image)) for caption, image in strip.pictures]
    return {"title": strip.title, "input": strip.input, "pictures": pictures}
