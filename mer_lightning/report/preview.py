"""A local page with each clip's crop, magnified frames and flow, so that a bad alignment is seen before training."""

import base64
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from mer_lightning.clip import Clip, Listing, Problem
from mer_lightning.errors import require
from mer_lightning.preprocess.cache import Cache
from mer_lightning.preprocess.farneback import optical_flow
from mer_lightning.preprocess.magnify import magnify
from mer_lightning.preprocess.prepare import cached_faces, prepare, ready_made
from mer_lightning.preprocess.recipe import Recipe
from mer_lightning.progress import log
from mer_lightning.report.page import write_page

MAX_CLIPS = 1000
_CPU = torch.device("cpu")


def write_preview(path: Path, listing: Listing, recipe: Recipe, cache: Path) -> list[Problem]:
    """Returns the problems that only decoding could reveal."""
    require(path.suffix == ".html", f"--preview {path} must end in .html.")
    clips = listing.clips
    if len(clips) > MAX_CLIPS:
        clips = [clips[i] for i in np.linspace(0, len(clips) - 1, MAX_CLIPS).astype(int)]
    if all(clip.still for clip in clips):
        recipe = replace(recipe, inputs="map" if clips[0].flow_map else "still", magnify=None)
    cards, problems, entries = [], [], Cache(cache, recipe)
    for clip, result in zip(clips, prepare(clips, recipe, cache, _CPU), strict=True):
        if isinstance(result, Problem):
            problems.append(result)
        else:
            problems += [Problem(clip.name, note, "repaired") for note in result.notes]
            cards.append({"clip": clip, "pictures": _pictures(clip, recipe, entries)})
    shown = [problem for problem in listing.problems + problems if problem.kind in ("unusable", "repaired")]
    write_page(path, "preview.html", cards=cards, problems=shown, total=len(listing.clips))
    log.info("Preview: %s", path)
    return problems


def _pictures(clip: Clip, recipe: Recipe, cache: Cache) -> list[dict[str, Any]]:
    if clip.still and clip.cropped:
        (image,) = ready_made(clip).load().values()
        return [_picture("as given", (image * 255 if clip.flow_map else image).permute(1, 2, 0).flip(-1).numpy())]
    faces, _ = cached_faces(clip, cache.entries(clip)[0], recipe, _CPU)
    frames = faces.frames.float()[None, None]
    numbers = [clip.numbers[position] if clip.numbers else position for position in faces.positions.tolist()]
    pictures = [_picture(f"crop, frame {numbers[0]}", frames[0, 0, 0].numpy())]
    if len(numbers) > 1:
        moved = (magnify(frames, faces.times[None], recipe.magnify) if recipe.magnify else frames)[0, 0]
        peak = max(1, int((moved - moved[0]).abs().mean((1, 2)).argmax()))
        pictures.append(_picture(f"crop, frame {numbers[peak]}", frames[0, 0, peak].numpy()))
        if recipe.magnify:
            pictures += [_picture(f"magnified, {numbers[i]}", moved[i].numpy()) for i in ((peak + 1) // 2, peak)]
        u, v = optical_flow(moved[None, :1], moved[None, peak : peak + 1], recipe.flow)[0].numpy()
        length, top = np.hypot(u, v), max(float(np.percentile(np.hypot(u, v), 99)), 1e-3)
        hsv = np.dstack([np.degrees(np.arctan2(v, u)) % 360, (length / top).clip(0, 1), np.ones_like(u)])
        pictures.append(
            _picture(f"flow, to {top:.2f} px", cv2.cvtColor(hsv.astype(np.float32), cv2.COLOR_HSV2BGR) * 255)
        )
    return pictures


def _picture(caption: str, image: np.ndarray) -> dict[str, Any]:
    _, data = cv2.imencode(".jpg", image.round().astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 88])
    return {"caption": caption, "jpeg": base64.b64encode(data.tobytes()).decode()}
