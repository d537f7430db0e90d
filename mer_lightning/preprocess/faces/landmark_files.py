"""Landmarks that another program has saved: for each clip an array, or a table of OpenFace or py-feat."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mer_lightning.clip import Clip
from mer_lightning.errors import UnusableClip
from mer_lightning.io import folders
from mer_lightning.io.frame_tables import choose_columns, read_frame_table
from mer_lightning.io.pictures import mapped_array
from mer_lightning.video.footage import open_footage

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
