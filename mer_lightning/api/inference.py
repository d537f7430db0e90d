"""`predict`, and what `spot` shares with it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mer_lightning.api.arguments import PathLike, as_path
from mer_lightning.api.scope import computing
from mer_lightning.errors import NoFace, UnusableClip, require, require_setting
from mer_lightning.io import folders
from mer_lightning.io.layout import BUILTIN
from mer_lightning.progress import log

if TYPE_CHECKING:
    import pandas as pd

    from mer_lightning.inference.predict import Marks, Predictor

# Only for telling a folder of videos from one of frames. A file is read whatever its name.
_VIDEO_NAMES = r".*\.(avi|gif|m4v|mkv|mov|mp4|mpe?g|mts|webm|wmv)"


def predict(
    files: PathLike | Iterable[PathLike],
    model: PathLike = BUILTIN,
    *,
    fps: float | None = None,
    cropped: bool = False,
    onset: int | None = None,
    apex: int | None = None,
    offset: int | None = None,
    yunet: PathLike | None = None,
) -> pd.DataFrame:
    """Classifies videos, frame folders, pictures or arrays that each show one expression.

    There is a row a file, with `file`, `prediction`, a `p_<class>` for each class and `notes`. A file that cannot be
    read has its `error` instead; if none can, that is raised.

    Args:
        model: A run, whose models are averaged, or one checkpoint; by default the built-in one.
        fps: The rate at which the frames were taken, if not the file's own.
        cropped: The frames show only the face.
        onset: Like `apex` and `offset`, a frame; by default the first, the spotted one and the last.
        yunet: YuNet's ONNX file, to detect faces with.
    """
    listed = [files] if isinstance(files, str | os.PathLike) else list(files)
    require(all(isinstance(file, str | os.PathLike) for file in listed), "predict reads files. Save arrays as .npy.")
    with computing():
        results = predict_files(load_predictor(model, yunet), map(as_path, listed), fps, cropped, (onset, apex, offset))
    if results and all("error" in result for result in results):
        raise UnusableClip(f"{results[0]['file']}: {results[0]['error']}.")
    return as_table(results, ["file", "prediction", "notes"])


def load_predictor(model: PathLike, yunet: PathLike | None) -> Predictor:
    from mer_lightning.inference.predict import Predictor
    from mer_lightning.training import process

    process.configure(None)
    return Predictor(model_path(model), os.fspath(yunet) if yunet else None)


def model_path(model: PathLike) -> Path:
    path = as_path(model)
    require(path.suffix != ".onnx", f"Give the run or checkpoint that {path} was exported from.")
    return path


def predict_files(
    predictor: Predictor, files: Iterable[Path], fps: float | None, cropped: bool, marks: Marks
) -> list[dict[str, Any]]:
    """What `mer predict --json` prints."""
    known = [0, *(mark for mark in marks if mark is not None)]
    require(known == sorted(known), "--onset, --apex and --offset must be 0 or more, and in that order.")
    check_fps(fps)
    if (count := len(predictor.model.members)) > 1:
        log.info("Averaging %d models.", count)
    results = []
    for file in files:
        try:
            refuse_folder_of_videos(file)
            results.append(predictor.predict_file(file, fps, cropped, marks))
        except UnusableClip as error:
            hint = "; if it is a crop of the face, add --cropped" if isinstance(error, NoFace) and not cropped else ""
            log.error("%s: %s%s.", file, error, hint)
            results.append({"file": str(file), "prediction": None, "probabilities": None, "error": str(error)})
        for note in results[-1].get("notes", ()):
            log.warning("%s: %s.", file, note)
    return results


def videos(folder: Path) -> list[Path]:
    return folders.files(folder, _VIDEO_NAMES)


def refuse_folder_of_videos(path: Path) -> None:
    """Pictures that are no more than the videos are their thumbnails, which would else be read as a clip's frames."""
    found = videos(path)
    if found and len(folders.images(path)) <= len(found):
        raise UnusableClip(f"a folder is read as frames, but this one holds videos. Name those, as in {found[0]}")


def check_fps(fps: float | None) -> None:
    require_setting(fps is None or 0 < fps < 1e6, f"--fps is {fps}, but must be positive.")


def as_table(results: list[dict[str, Any]], columns: list[str]) -> pd.DataFrame:
    """With a column for each class and action unit. `columns` are there even without a row."""
    import pandas as pd

    def row(result: Mapping[str, Any]) -> dict[str, Any]:
        cells: dict[str, Any] = {}
        for name, value in result.items():
            if name in ("probabilities", "action_units"):
                prefix = "p_" if name == "probabilities" else "p_au"
                cells |= {prefix + key: probability for key, probability in (value or {}).items()}
            elif name == "sides":
                cells |= {f"p_au{unit}_{side}": p for unit, pair in value.items() for side, p in pair.items()}
            else:
                cells[name] = "; ".join(value) if name == "notes" else value
        return cells

    table = pd.DataFrame(map(row, results))
    return table.reindex(columns=list(dict.fromkeys([*table.columns, *columns])))
