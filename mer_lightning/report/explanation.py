"""The page of `mer explain`. It holds faces, so nothing else links to it or sends it anywhere."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from mer_lightning.explaining.cases import spread
from mer_lightning.explaining.evidence import Grid
from mer_lightning.explaining.explanation import ClassMean, Explained, Explanation
from mer_lightning.preprocess.cache import Cache, cached_faces
from mer_lightning.preprocess.inputs.base import ALIGNED_FACES, Strip
from mer_lightning.report.page import render_page
from mer_lightning.report.preview import encoded

_FOR = np.array([213, 94, 0])
_AGAINST = np.array([0, 114, 178])
_SIDE = 128  # pixels, of a picture's longer side
_FAINT = 0.01  # log odds
_MOST_PICTURES = 3  # of one input


@dataclass(frozen=True)
class _Shown:
    """A clip, or the mean of several. `face` is grey (H, W), and `numbers` are the window's frames."""

    arrays: dict[str, np.ndarray]
    made: dict[str, np.ndarray]
    numbers: list[str]
    face: np.ndarray | None = None
    caption: str = "face"


def explanation_page(explanation: Explanation) -> str:
    """The explanation as one HTML page."""
    examples = [*explanation.errors, *(one for mean in explanation.classes for one in mean.examples)]
    return render_page(
        "explain.html",
        explanation=explanation,
        methods=sorted({one.evidence.method for one in examples}),
        has_several_maps=any(len(one.evidence.maps) > 1 for one in examples),
        errors=[_error(one, explanation) for one in explanation.errors],
        classes=[_class(mean, explanation) for mean in explanation.classes],
        colours={"for": _FOR.tolist(), "against": _AGAINST.tolist()},
    )


def _error(one: Explained, explanation: Explanation) -> dict[str, Any]:
    pictures = _pictures(_shown(one, explanation.cache), one.evidence.maps, explanation)
    return {"case": one.case, "is_faint": one.evidence.size < _FAINT} | pictures


def _class(mean: ClassMean, explanation: Explanation) -> dict[str, Any]:
    if not mean.examples:
        return {"mean": mean}
    clips = [_shown(one, explanation.cache) for one in mean.examples]
    faces = [cv2.resize(clip.face, _fitted(*clip.face.shape)) for clip in clips if clip.face is not None]
    shown = _Shown(
        {
            key: np.mean([clip.arrays[key] for clip in clips], 0)
            for key in clips[0].arrays
            if all(key in clip.arrays for clip in clips)
        },
        {key: np.mean([clip.made[key] for clip in clips], 0) for key in clips[0].made},
        [str(place) for place in range(max(len(clip.numbers) for clip in clips))],
        np.mean([face for face in faces if face.shape == faces[0].shape], 0) if faces else None,
        "mean face",
    )
    is_faint = np.median([one.evidence.size for one in mean.examples]) < _FAINT
    return {"mean": mean, "is_faint": is_faint} | _pictures(shown, mean.maps, explanation)


def _shown(one: Explained, cache: Cache) -> _Shown:
    """A clip's inputs and face. Of a window, the face is the one that differs most from the first."""
    arrays = {key: tensor.float().numpy() for key, tensor in one.prepared.load().items()}
    shown = _Shown(arrays, one.evidence.made, [])
    if one.prepared.file is None:  # a map, an array or a cropped still, which is used as it is
        return replace(shown, face=arrays["still"].mean(0)) if "still" in arrays else shown
    by_kind, _ = cached_faces(one.clip, cache)
    faces = by_kind.get("window") or by_kind["apex"]
    frames = faces.frames.float().numpy()
    numbers = [str(one.clip.number(position)) for position in faces.positions.tolist()]
    furthest = np.abs(frames - frames[0]).mean((1, 2)).argmax()
    caption = "face" if one.clip.still else f"face, frame {numbers[furthest]}"
    if "window" in by_kind:
        shown = replace(shown, arrays=arrays | {ALIGNED_FACES: frames}, numbers=numbers)
    return replace(shown, face=frames[furthest], caption=caption)


def _pictures(shown: _Shown, maps: Mapping[str, np.ndarray], explanation: Explanation) -> dict[str, Any]:
    recipe = explanation.cache.recipe
    inputs = [strip for part in recipe.parts for strip in part.preview(shown.arrays, shown.numbers, recipe)]
    inputs += [_motion(values) for values in shown.made.values()]
    looked = _maps(maps, explanation.grids, shown.face)
    if shown.face is not None:
        looked.insert(0, (shown.caption, _resized(shown.face)))
    return {
        "looked": encoded(Strip("", looked)),
        "inputs": [encoded(_shortened(strip)) for strip in inputs],
    }


def _motion(flow: np.ndarray) -> Strip:
    """Pictures of the two directions of a flow (2, H, W)."""
    top = max(float(np.percentile(np.abs(flow), 99.5)), 1e-6)
    pictures = list(zip(("rightwards", "downwards"), (flow / top + 1) * 127.5, strict=True))
    return Strip(f"motion along the chosen frames, from −{top:.2f} px (black) to {top:.2f} px (white)", pictures)


def _shortened(strip: Strip) -> Strip:
    """The strip with at most three pictures. A long one loses its first, in which nothing has moved yet."""
    if (count := len(strip.pictures)) > _MOST_PICTURES:
        title = f"{strip.title}; {_MOST_PICTURES} of {count} pictures"
        strip = replace(strip, title=title, pictures=spread(strip.pictures, _MOST_PICTURES + 1)[1:])
    return replace(strip, pictures=[(caption, _resized(image)) for caption, image in strip.pictures])


def _maps(
    maps: Mapping[str, np.ndarray], grids: Mapping[str, Grid], face: np.ndarray | None
) -> list[tuple[str, np.ndarray]]:
    """Pictures of a clip's maps, all on one scale of evidence for each share of the map's area."""
    grids = {key: grids.get(key) or Grid.of_last_axes(values.shape) for key, values in maps.items()}
    drawn = {key: _drawn(values * values.size, grids[key], face) for key, values in maps.items()}
    top = max(float(np.abs(values).max()) for values in drawn.values()) or 1
    sizes = {key: float(np.abs(values).mean()) for key, values in drawn.items()}
    pictures = []
    for key, values in drawn.items():
        share = f", {sizes[key] / (sum(sizes.values()) or 1):.0%}" if len(maps) > 1 else ""
        pictures.append((f"looked in {key}{share}", _painted(values / top, face if grids[key].covers_face else None)))
    return pictures


def _drawn(values: np.ndarray, grid: Grid, face: np.ndarray | None) -> np.ndarray:
    """A map at the size that is shown. Neighbouring pixels' gradients cancel in part, so a picture's is smoothed."""
    size = _fitted(*(face.shape if face is not None and grid.covers_face else values.shape))
    if not grid.is_picture:
        return _resized(values, size)
    return cv2.GaussianBlur(_resized(values, size), (0, 0), _SIDE / 32)


def _painted(values: np.ndarray, face: np.ndarray | None) -> np.ndarray:
    """A map with values from −1 to 1 in colour, on a pale face or on white."""
    ground = np.full(values.shape, 255.0) if face is None else 110 + _resized(face) * (145 / 255)
    strength = np.abs(values)[..., None]
    return ground[..., None] * (1 - strength) + np.where(values[..., None] > 0, _FOR, _AGAINST) * strength


def _fitted(height: int, width: int) -> tuple[int, int]:
    """The width and height to show. A thin picture, such as a vector's, is widened."""
    scale = _SIDE / max(height, width)
    return max(round(width * scale), _SIDE // 4), max(round(height * scale), _SIDE // 4)


def _resized(image: np.ndarray, size: tuple[int, int] | None = None) -> np.ndarray:
    """An image at the size that is shown. Enlarged pixels stay squares."""
    image = image.astype(np.float32)
    width, height = size or _fitted(*image.shape[:2])
    for step in ((width, image.shape[0]), (width, height)):  # an axis at a time, since one may grow and one shrink
        shrinks = step[0] < image.shape[1] or step[1] < image.shape[0]
        image = cv2.resize(image, step, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_NEAREST_EXACT)
    return image
