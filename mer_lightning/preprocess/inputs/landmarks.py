"""Points on the face in each frame of the window, from another program's files or from the Face Landmarker."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

import cv2
import numpy as np
import torch
from torch import Tensor

from mer_lightning.clip import Clip
from mer_lightning.errors import UnusableClip, UserError, require_setting
from mer_lightning.io import folders
from mer_lightning.io.frame_tables import choose_columns, read_frame_table
from mer_lightning.io.pictures import mapped_array
from mer_lightning.preprocess.faces import landmarker
from mer_lightning.preprocess.faces.align import usual_eyes
from mer_lightning.preprocess.inputs.base import ALIGNED_FACES, FaceBatch, Input, Shapes, Strip, Tensors
from mer_lightning.video.footage import open_footage

if TYPE_CHECKING:
    from mer_lightning.preprocess.recipe import Recipe

_LARGEST_SHARE = 2  # of a frame's side; a face that leaves the picture has points beyond 1


def opened(path: Path, pictures: Sequence[Path] = ()) -> np.ndarray:
    """Opens a file of landmarks (frames, points, 2 or 3). `pictures` are its frames' files, if it has any."""
    if path.suffix.lower() == ".csv":
        count = len(choose_columns(path, ["x_[0-9]*"]))
        values, _ = read_frame_table(path, [f"{axis}_{point}" for point in range(count) for axis in "xy"], pictures)
        return values.reshape(len(values), count, 2)
    array = mapped_array(path)
    if array.dtype.kind not in "iuf" or array.ndim != 3 or array.shape[2] not in (2, 3) or not array.size:
        raise UnusableClip(f"{path} holds {array.dtype} {array.shape}, and not numbers (frames, points, 2 or 3)")
    return array


def read_landmarks(path: Path, clip: Clip, positions: list[int], sizes: np.ndarray) -> np.ndarray:
    """Reads the points (T, points, 3) at these positions, in the pixels of frames of these heights and widths.

    A frame in which the program found no face has NaN.
    """
    array = opened(path)
    if isinstance(clip.frames, tuple) and not clip.still:
        recording = list(folders.numbered_frames(clip.frames[0].parent).values())
        array = opened(path, clip.frames if len(array) == len(clip.frames) else recording)
    points = np.zeros((len(positions), array.shape[1], 3))
    points[..., : array.shape[2]] = array[_rows(path, len(array), clip, positions)]
    points[~points.any((1, 2))] = np.nan  # as some programs write a frame without a face
    if not (np.abs(points[..., :2]) > _LARGEST_SHARE).any():  # as MediaPipe gives them, with depth like x
        return points * sizes[:, None, [1, 0, 1]] - [0.5, 0.5, 0]
    return points


def _rows(path: Path, count: int, clip: Clip, positions: list[int]) -> list[int]:
    """Finds the positions' rows in a file of `count` frames, which covers either the clip or its whole recording."""
    if isinstance(clip.frames, tuple):
        clip_length, first = len(clip.frames), 0
        if count == clip_length:
            return positions
        recording = list(folders.numbered_frames(clip.frames[0].parent))
        whole, rows = len(recording), [recording.index(clip.number(position)) for position in positions]
    else:
        whole, rows = len(open_footage(clip).times), positions
        first = clip.onset or 0
        clip_length = (whole if clip.offset is None else clip.offset + 1) - first
    if count == whole:
        return rows
    if count == clip_length:
        return [position - first for position in positions]
    raise UnusableClip(
        f"{path} has {count} frames, but its recording has {whole}, and {clip_length} from onset to offset"
    )


# The 68 points of dlib, OpenFace and FAN: jaw, brows, nose, nostrils, eyes, outer and inner lips.
_MIRRORED_68 = [
    *range(16, -1, -1),
    *range(26, 16, -1),
    *range(27, 31),
    *range(35, 30, -1),
    *(45, 44, 43, 42, 47, 46, 39, 38, 37, 36, 41, 40),
    *range(54, 47, -1),
    *range(59, 54, -1),
    *range(64, 59, -1),
    *range(67, 64, -1),
]
_FURTHEST_FROM_THE_MIDDLE = 0.4  # of the aligned face, for the middle of its points
_GRID = 12, 10  # on which evidence is shown
_PREVIEW_HEIGHT = 288
_GREEN = 0, 255, 0


@dataclass
class Landmarks(Input):
    """The input `landmarks` (T, points, 3): each point's place in the aligned face, in each frame of the window.

    x and y run from 0 to 1, rightwards and downwards across the aligned face. z is the depth behind the mean of the
    frame's points, on the scale of x.

    Args:
        source: `files` are those of a manifest's column `landmarks`, and `landmarker` is Google's Face Landmarker.
            By default it is the files, if the data has any.
        points: How many points a frame has; by default as many as the source gives.
        weights: The Face Landmarker's file, face_landmarker.task. By default it is fetched when first needed.
        mirror_order: For each point, the number of the one on the face's other side. It is known for 68, 468 and 478.
    """

    source: Literal["files", "landmarker"] | None = None
    points: int | None = None
    weights: str | None = None
    mirror_order: tuple[int, ...] | None = None

    is_points = True
    unused = ("video_size", "scale", "flow", "magnify")

    @property
    def side_files(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("landmarks",) if self.source == "files" else ()

    def shapes(self, recipe: Recipe) -> Shapes:
        return {"landmarks": (recipe.window.frames, self.points or landmarker.POINTS, 3)}

    def fitted_to(self, clips: Sequence[Clip]) -> Self:
        if self.source and self.points:
            return self
        require_setting(
            not self.weights or Path(self.weights).expanduser().is_file(),
            f"preprocess.landmarks.weights names {self.weights}, which is not a file.",
        )
        files = [clip.side_files["landmarks"] for clip in clips if "landmarks" in clip.side_files]
        if self.source == "files" or (files and not self.source):
            return replace(self, source="files", points=self.points or _usual_points(files))
        landmarker.landmarker_file(self.weights)  # now, since a compute node may have no network
        return replace(self, source="landmarker", points=self.points or landmarker.POINTS)

    def compute(self, faces: FaceBatch, recipe: Recipe) -> Tensors:
        clips = []
        for row, (clip, positions) in enumerate(zip(faces.clips, faces.positions.tolist(), strict=True)):
            transforms = faces.transforms[row].double().numpy()
            if self.source == "files":
                points = self._read(clip, positions, faces.sizes[row].numpy())
            else:
                points = self._found(clip, positions, transforms, recipe)
            if (is_missing := ~np.isfinite(points).all((1, 2))).any():
                raise UnusableClip(f"it has no landmarks in frame {clip.number(positions[is_missing.argmax()])}")
            clips.append(_in_aligned_face(points, transforms, recipe.align.size))
            if recipe.align.crop and np.abs(clips[-1][..., :2].mean(1) - 0.5).max() > _FURTHEST_FROM_THE_MIDDLE:
                raise UnusableClip("its landmarks do not lie on its face; they must be x and y in these very frames")
        return {"landmarks": torch.from_numpy(np.array(clips, np.float32))}

    def _read(self, clip: Clip, positions: list[int], sizes: np.ndarray) -> np.ndarray:
        path = clip.side_files["landmarks"]
        points = read_landmarks(path, clip, positions, sizes)
        if points.shape[1] != self.points:
            raise UnusableClip(f"{path} has {points.shape[1]} points, but must have {self.points} like the others")
        return points

    def _found(self, clip: Clip, positions: list[int], transforms: np.ndarray, recipe: Recipe) -> np.ndarray:
        require_setting(
            recipe.align.crop, "The Face Landmarker needs the face's place. Set preprocess.align.crop true."
        )
        require_setting(
            self.points in (None, landmarker.POINTS),
            f"preprocess.landmarks.points is {self.points}, but the Face Landmarker gives {landmarker.POINTS}.",
        )
        distinct, first_places, places = np.unique(positions, return_index=True, return_inverse=True)
        to_first_frame = np.linalg.inv(transforms[0])
        eyes = cv2.perspectiveTransform(usual_eyes(*recipe.align.size)[None], to_first_frame)[0]
        frames = map(open_footage(clip).frame, distinct.tolist())
        motions = to_first_frame @ transforms[first_places]
        found = landmarker.landmarks_in(frames, motions, eyes, landmarker.landmarker_file(self.weights))
        return np.stack(list(found))[places]

    def mirror(self, batch: Tensors) -> Tensors:
        points = batch["landmarks"]
        as_tensor = _index.__wrapped__ if torch.compiler.is_exporting() else _index  # a tracer's must not be kept
        points = points.index_select(2, as_tensor(tuple(self._mirror_order(points.shape[2])), points.device))
        return {"landmarks": torch.cat([1 - points[..., :1], points[..., 1:]], -1)}

    def _mirror_order(self, points: int) -> list[int]:
        if self.mirror_order:
            require_setting(
                sorted(self.mirror_order) == list(range(points)),
                f"preprocess.landmarks.mirror_order must hold each number from 0 to {points - 1} once.",
            )
            return list(self.mirror_order)
        if points == len(_MIRRORED_68):
            return _MIRRORED_68
        if points in (landmarker.MESH_POINTS, landmarker.POINTS):
            return landmarker.mirror_order(self.weights)[:points]
        raise UserError(
            f"Which of these {points} landmarks mirror each other is not known. Give "
            "preprocess.landmarks.mirror_order, or set model.mirror false."
        )

    def face_cells(self, usual: Tensor) -> tuple[tuple[int, int], Tensor]:
        rows, columns = _GRID
        x, y, _ = usual.mean(0).clamp(0, 0.999).T
        return _GRID, ((y * rows).long() * columns + (x * columns).long())[:, None]

    def preview(self, arrays: Mapping[str, np.ndarray], numbers: list[str], recipe: Recipe) -> list[Strip]:
        points = arrays["landmarks"]
        faces = arrays.get(ALIGNED_FACES, np.zeros((len(points), *recipe.align.size)))
        shown = {numbers[i]: _drawn(points[i], faces[i]) for i in (0, len(points) // 2, -1)}
        return [Strip(f"landmarks, {points.shape[1]} points", list(shown.items()), "landmarks")]


@lru_cache(maxsize=16)
@torch.inference_mode(False)
def _index(order: tuple[int, ...], device: torch.device) -> Tensor:
    """Returns an order as a cached tensor on the device, since copying it there would make every step wait."""
    return torch.tensor(order, device=device)


def _usual_points(files: Sequence[Path]) -> int:
    counts = Counter[int]()
    for path in files:
        with suppress(UnusableClip):  # preprocessing names them all
            counts[opened(path).shape[1]] += 1
    return counts.most_common(1)[0][0] if counts else landmarker.POINTS


def _in_aligned_face(points: np.ndarray, transforms: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Moves points (T, points, 3) from the frames' pixels into a face of this `size`, by transforms (T, 3, 3)."""
    height, width = size
    moved = np.dstack([points[..., :2], np.ones(points.shape[:2])]) @ transforms.transpose(0, 2, 1)
    places = (moved[..., :2] / moved[..., 2:] + 0.5) / [width, height]
    zooms = np.linalg.norm(transforms[:, 0, :2], axis=1) / transforms[:, 2, 2]
    depths = points[..., 2] - points[..., 2].mean(1, keepdims=True)
    return np.dstack([places, depths * zooms[:, None] / width])


def _drawn(points: np.ndarray, face: np.ndarray) -> np.ndarray:
    """An RGB picture of the points (points, 3) on the grey face."""
    size = round(_PREVIEW_HEIGHT * face.shape[1] / face.shape[0]), _PREVIEW_HEIGHT
    picture = cv2.cvtColor(cv2.resize(face.astype(np.uint8), size), cv2.COLOR_GRAY2RGB)
    for x, y in (points[:, :2] * size).astype(int).tolist():
        cv2.circle(picture, (x, y), 1 if len(points) > 100 else 2, _GREEN, cv2.FILLED)
    return picture
