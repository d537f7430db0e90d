"""Files with a row for each frame of a video: the tables of OpenFace and py-feat, any other CSV, or an array."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mer_lightning.errors import UnusableClip, require
from mer_lightning.io.pictures import mapped_array

UNITS_AND_POSE = r"AU\d\d(_r)?|pose_R[xyz]|Pitch|Roll|Yaw"
_NO_FEATURES = r"(?i)frame|time|timestamp|success|confidence|Unnamed: \d+"


class FrameTable(NamedTuple):
    """The `values` (frames, columns), with NaN where no face was found, and the frames' `times` if they are stated."""

    values: np.ndarray
    times: np.ndarray | None


def _read(path: Path, **options: Any) -> Any:
    import pandas as pd

    try:
        if path.suffix.lower() == ".npy":
            array = mapped_array(path)
            return pd.DataFrame(array.reshape(len(array), -1)).rename(columns=str)
        return pd.read_csv(path, skipinitialspace=True, encoding="utf-8-sig", index_col=False, **options)
    except (OSError, ValueError, TypeError) as error:
        raise UnusableClip(f"{path} cannot be read as UTF-8 text with commas, or as an array: {error}") from error


def choose_columns(path: Path, patterns: Sequence[str] | None) -> tuple[str, ...]:
    """Names the columns that fit the patterns or, without any, the usual ones."""
    titles = list(_read(path, nrows=0))
    if patterns:
        found = [[title for title in titles if title == one or fnmatchcase(title, one)] or [one] for one in patterns]
        return tuple(dict.fromkeys(title for of_pattern in found for title in of_pattern))
    if {"face_id", "pose_Rx", "AU01_r", "FaceRectX"}.intersection(titles):
        titles = [title for title in titles if re.fullmatch(UNITS_AND_POSE, title)]
    return tuple(title for title in titles if not re.fullmatch(_NO_FEATURES, title))


def read_frame_table(path: Path, columns: Sequence[str], pictures: Sequence[Path] = ()) -> FrameTable:
    """Reads these columns. `pictures` are the files of the frames in their true order, if they are a folder's."""
    table = _read(path, usecols=lambda title: title in columns or title in ("frame", "timestamp", "success"))
    for column in columns:
        require(column in table, f"{path} has no column {column}. Separate its columns by commas", UnusableClip)
    require(len(table) and columns, f"{path} has no row, or no column of features", UnusableClip)
    try:
        table = table.astype(float)
    except ValueError as error:
        raise UnusableClip(f"{path} must hold numbers with a decimal point: {error}") from error
    if "frame" in table:
        _refuse_gaps(path, table["frame"].to_numpy())
    values = table[list(columns)].to_numpy(np.float32, copy=True)
    values[~np.isfinite(values).all(1)] = np.nan
    if "success" in table:
        values[table["success"] == 0] = np.nan
        if len(pictures) == len(values):  # OpenFace sorts their names as text, so img100 comes before img99
            values = values[np.argsort(np.argsort([picture.name for picture in pictures]))]
    times = table["timestamp"].to_numpy() if "timestamp" in table else None
    return FrameTable(values, times - times[0] if times is not None and (np.diff(times) > 0).all() else None)


def _refuse_gaps(path: Path, frames: np.ndarray) -> None:
    for before, after in zip([min(frames[0], 1) - 1, *frames[:-1]], frames, strict=True):
        require(after != before, f"{path} has frame {after:g} twice. Keep the rows of one face", UnusableClip)
        require(after == before + 1, f"{path} lacks frame {before + 1:g}. It needs a row for each frame", UnusableClip)
