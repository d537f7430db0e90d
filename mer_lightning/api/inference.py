"""The function `predict`, and what `spot` shares with it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mer_lightning.api.scope import PathLike, as_path, computing, importing
from mer_lightning.errors import NoFace, UnusableClip, require, require_setting
from mer_lightning.io import folders
from mer_lightning.io.files import csv_text
from mer_lightning.io.layout import BUILTIN
from mer_lightning.io.outputs import Output
from mer_lightning.progress import bar, log

if TYPE_CHECKING:
    import pandas as pd

    from mer_lightning.inference.predict import Predictor
    from mer_lightning.readers.unlabelled import FrameAnnotation, Request


def predict(
    files: PathLike | Iterable[PathLike] | pd.DataFrame,
    model: PathLike = BUILTIN,
    *,
    fps: float | None = None,
    cropped: bool = False,
    onset: int | None = None,
    apex: int | None = None,
    offset: int | None = None,
    yunet: PathLike | None = None,
    out: PathLike | None = None,
    trust_code: bool = False,
) -> pd.DataFrame:
    """Classifies clips that each show one expression.

    Args:
        files: Videos, folders of frames, pictures or .npy arrays; or a manifest of them, as a file or a DataFrame. A
            manifest's rows keep their order, names and index.
        model: A run, whose models are averaged, or one checkpoint; by default the built-in model.
        fps: The rate at which the frames were taken, if it is not the file's own.
        cropped: Whether the frames show only the face, so that it need not be detected.
        onset: The frame at which the expression starts; by default the first.
        apex: The frame at which it is strongest; by default that is found from the motion.
        offset: The frame at which it ends; by default the last.
        yunet: The ONNX file of the face detector YuNet, to use in place of the default detector.
        out: A .csv file to save the table in.
        trust_code: Whether to import and run the copy of the code that a run holds.

    Returns:
        A row for each clip, with `file`, `prediction`, a probability `p_<class>` for each class, and `notes`. A clip
        that cannot be used has an `error` instead.

    Raises:
        UnusableClip: If none of the clips can be used.
        UserError: If the model cannot be loaded, or `out` is a file of yours.

    Example:
        >>> import mer_lightning as mer
        >>> table = mer.predict("clips.csv", model="runs/a", out="predicted.csv")
        >>> counts = table["prediction"].value_counts()
    """
    import pandas as pd

    listed = [files] if isinstance(files, str | os.PathLike | pd.DataFrame) else list(files)
    are_files = all(isinstance(one, str | os.PathLike | pd.DataFrame) for one in listed)
    require(are_files, "predict reads files. Save arrays as .npy.")
    given = [one if isinstance(one, pd.DataFrame) else as_path(one) for one in listed]
    with computing(trust_code):
        requests, results = classify(given, model, fps, cropped, (onset, apex, offset), yunet, out)
    if results and all("error" in result for result in results):
        raise UnusableClip(f"{requests[0].place}: {results[0]['error']}.")
    table = _prediction_table(results)
    if isinstance(files, pd.DataFrame):  # so that pandas puts each answer beside its own row
        table.index = files.index.set_names([None] * files.index.nlevels if files.index.nlevels > 1 else None)
    return table


def classify(
    given: Iterable[Path | pd.DataFrame],
    model: PathLike,
    fps: float | None,
    cropped: bool,
    annotation: FrameAnnotation,
    yunet: PathLike | None,
    out: PathLike | None,
) -> tuple[list[Request], list[dict[str, Any]]]:
    """Does the work of `predict` and `mer predict`, and returns each clip's request and result.

    It imports pandas only to read a manifest or to save the table.
    """
    output = None if out is None else Output(as_path(out), "predict")
    if output:
        require(output.path.suffix == ".csv", f"--out {output.path} must end in .csv.")
        output.check()
    requests = _requests_for(given, fps, cropped, annotation)
    results = _predict_all(load_predictor(model, yunet), requests)
    if output and not (results and all("error" in result for result in results)):
        table = _prediction_table(results)
        cells = table.astype(object).where(table.notna(), None)
        log.info("Written: %s", output.write(csv_text(cells.to_dict("records"), list(table.columns))))
    return requests, results


def load_predictor(model: PathLike, yunet: PathLike | None, face: str | None = None) -> Predictor:
    is_valid = face is None or re.fullmatch(r"left|right|[0-9]{1,5}, ?[0-9]{1,5}", str(face))
    require_setting(is_valid, f"--face is {face}, but must be left, right, or a point in pixels such as 640,200.")
    with importing():
        from mer_lightning.inference.predict import Predictor
        from mer_lightning.training import process

    process.configure(None)
    return Predictor(model_path(model), os.fspath(yunet) if yunet else None, face=face)


def model_path(model: PathLike) -> Path:
    path = as_path(model)
    require(path.suffix != ".onnx", f"Give the run or checkpoint that {path} was exported from.")
    return path


def predict_files(
    predictor: Predictor, files: Iterable[Path], fps: float | None, cropped: bool, annotation: FrameAnnotation
) -> list[dict[str, Any]]:
    """Classifies clips and the rows of manifests, and returns what `mer predict --json` prints."""
    return _predict_all(predictor, _requests_for(files, fps, cropped, annotation))


def _requests_for(
    given: Iterable[Path | pd.DataFrame], fps: float | None, cropped: bool, annotation: FrameAnnotation
) -> list[Request]:
    """Makes a request of each clip, and of each row of a manifest."""
    from mer_lightning.readers.unlabelled import NO_ANNOTATION, Request, are_in_order, is_manifest, read_requests

    require(are_in_order(annotation), "--onset, --apex and --offset must be 0 or more, and in that order.")
    check_fps(fps)
    requests = []
    for one in given:
        if isinstance(one, Path) and not is_manifest(one):
            requests.append(Request(one, fps, cropped, annotation, place=str(one), names={"file": str(one)}))
            continue
        require(
            annotation == NO_ANNOTATION, "A manifest gives onset, apex and offset in columns. Leave out those options."
        )
        requests += read_requests(one, fps, cropped)
    return requests


def _predict_all(predictor: Predictor, requests: Sequence[Request]) -> list[dict[str, Any]]:
    """Gives each request its result, in order. One that cannot be used is logged, and has an `error`."""
    from mer_lightning.preprocess.threads import side_by_side, usable_cores

    require(not predictor.recipe.is_timed, f"{predictor.path} is a spotter, and classifies no clips. Use mer spot.")
    if (count := len(predictor.model.members)) > 1:
        log.info("Averaging %d models.", count)
    results = []
    with (
        side_by_side(partial(_result, predictor), requests, predictor.device, usable_cores()) as found,
        bar("Clips", len(requests), is_shown=len(requests) > 1) as advance,
    ):
        for request, (result, advice) in zip(requests, found, strict=True):
            if "error" in result:
                log.error("%s: %s%s.", request.place, result["error"], advice)
            results.append({**request.names, **result, "file": request.names["file"]})
            for note in result.get("notes", ()):
                log.warning("%s: %s.", request.place, note)
            advance()
    return results


def _result(predictor: Predictor, request: Request) -> tuple[dict[str, Any], str]:
    """Classifies one clip, and returns its result with any advice on its error."""
    try:
        require(not request.fault, str(request.fault), UnusableClip)
        refuse_folder_of_videos(request.path)
        result = predictor.predict_file(
            request.path, request.fps, request.cropped, request.annotation, request.side_files
        )
    except UnusableClip as error:
        may_be_a_crop = isinstance(error, NoFace) and not request.cropped
        advice = "; if it is a crop of the face, add --cropped" if may_be_a_crop else ""
        return {"prediction": None, "probabilities": None, "error": str(error)}, advice
    return result, ""


def _prediction_table(results: list[dict[str, Any]]) -> pd.DataFrame:
    """Makes a table of the results. Frame numbers stay whole beside the empty cells of a row that failed."""
    table = as_table(results, ["file", "prediction", "notes"])
    with_gaps = [mark for mark in ("onset", "apex", "offset") if mark in table and table[mark].hasnans]
    return table.astype(dict.fromkeys(with_gaps, "Int64"))


def refuse_folder_of_videos(path: Path) -> None:
    """Refuses a folder that holds at least as many videos as pictures.

    Such pictures are thumbnails, which would otherwise be read as a clip's frames.
    """
    found = folders.videos(path)
    if found and len(folders.images(path)) <= len(found):
        raise UnusableClip(f"a folder is read as frames, but this one holds videos. Name those, as in {found[0]}")


def check_fps(fps: float | None) -> None:
    require_setting(fps is None or 0 < fps < 1e6, f"--fps is {fps}, but must be positive.")


def as_table(results: list[dict[str, Any]], columns: list[str]) -> pd.DataFrame:
    """Makes a table of results, with a column for each class and action unit.

    `columns` are there even without a row.
    """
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
