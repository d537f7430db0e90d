"""The functions `explain`, `export` and `onnx_inputs`."""

from __future__ import annotations

import os
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from mer_lightning.api.inference import model_path, predict_files
from mer_lightning.api.scope import PathLike, as_path, computing, importing, reading
from mer_lightning.errors import UnusableClip, UserError, require, require_setting
from mer_lightning.io import layout
from mer_lightning.io.layout import BUILTIN
from mer_lightning.io.outputs import Output
from mer_lightning.progress import log

if TYPE_CHECKING:
    import numpy as np

    from mer_lightning.explaining.explanation import Explanation
    from mer_lightning.exporting.writing import Exported

CLIPS = 24


def explain(
    run: PathLike,
    *,
    out: PathLike | None = None,
    clips: int = CLIPS,
    root: PathLike | None = None,
    trust_code: bool = False,
) -> Explanation:
    """Finds where a run's models looked in their most confident errors, and on average for each class.

    Args:
        run: A run folder of `train` or `evaluate`.
        out: An .html page to write. It shows the subjects' faces.
        clips: The most errors to explain, and the most clips in each class's mean.
        root: Where the run's data lies, if it has moved.
        trust_code: Whether to import and run the copy of the code that a run holds.

    Returns:
        An `Explanation`. Each of its `errors` has a `clip` and the maps of its `evidence`, and each of its `classes`
        has mean `maps`.

    Raises:
        UserError: If the folder holds no run, its data is missing, or `out` is a file of yours.

    Example:
        >>> import mer_lightning as mer
        >>> found = mer.explain("runs/a", out="why.html")
        >>> maps = {error.clip.name: error.evidence.maps for error in found.errors}
    """
    page = None if out is None else Output(as_path(out), "explain")
    with reading(trust_code):
        return explain_run(run, page, clips, root)[0]


def explain_run(
    run: PathLike, page: Output | None, clips: int, root: PathLike | None
) -> tuple[Explanation, Path | None]:
    """Does the work of `explain` and `mer explain`, and also returns where the page was written."""
    from mer_lightning.runs.run import Run

    if page:
        require(page.path.suffix == ".html", f"--out {page.path} must end in .html.")
        require(
            page.path.name.lower() != layout.REPORT,
            f"{layout.REPORT} is the page to pass on, and this one holds faces. Give it another name.",
        )
        page.check()
    require_setting(clips >= 1, f"--clips is {clips}, but must be 1 or more.")
    opened = Run(run)

    with importing():
        from mer_lightning.explaining import explanation
        from mer_lightning.report.explanation import explanation_page
        from mer_lightning.training import process

    with computing():
        process.configure(None)
        found = explanation.explain(opened, clips, None if root is None else as_path(root))
        return found, page.write(explanation_page(found)) if page else None


_EXTRA = "onnx", "onnxruntime", "onnxscript"


def export(model: PathLike = BUILTIN, out: PathLike = "model.onnx", *, trust_code: bool = False) -> Exported:
    """Writes a neural model as one ONNX file, after checking that ONNX Runtime gives the same probabilities.

    Preprocessing is not part of the file. `onnx_inputs` computes the inputs for a video.

    Args:
        model: A run, whose models are averaged, one checkpoint, or `builtin`.
        out: The .onnx file to write.
        trust_code: Whether to import and run the copy of the code that a run holds.

    Returns:
        An `Exported`, with the file's `path`, its `metadata`, and its largest `difference` from the model.

    Raises:
        UserError: If the extra `onnx` is not installed, the model cannot be exported, or `out` is a file of yours.

    Example:
        >>> import mer_lightning as mer
        >>> mer.export("builtin", "model.onnx").path.name
        'model.onnx'
    """
    path = as_path(out)
    require(path.suffix == ".onnx", f"--out {path} must be a file whose name ends in .onnx.")
    output = Output(path, "export")
    output.check()
    missing = ", ".join(name for name in _EXTRA if not find_spec(name))
    require(
        not missing,
        f"Exporting needs {missing}. In a clone of mer-lightning, run: pip install '.[onnx]'\n"
        f"Without one: pip install --upgrade {' '.join(_EXTRA)}",
    )
    with computing(trust_code):
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # by default, ONNX Runtime reports to its makers once it is imported

        with importing():
            from mer_lightning.exporting.writing import write_onnx
            from mer_lightning.models import Trained
            from mer_lightning.models.checkpoint import checkpoints_in, read_checkpoint, trained_on
            from mer_lightning.training import process

        process.configure(None)
        source = model_path(model)
        trained = Trained(str(source)).eval()
        require(not trained.recipe.is_timed, f"{source} is a spotter, and only models of clips can be exported.")
        data = dict.fromkeys(trained_on(read_checkpoint(file)) for file in checkpoints_in(source))
        if (count := len(trained.members)) > 1:
            log.info("Averaging %d models.", count)
        try:
            return write_onnx(output, trained, "; ".join(data))
        except UserError as error:
            raise UserError(f"{source} cannot be exported. {error}") from error


def onnx_inputs(
    file: PathLike,
    model: PathLike = BUILTIN,
    *,
    fps: float | None = None,
    cropped: bool = False,
    onset: int | None = None,
    apex: int | None = None,
    offset: int | None = None,
    yunet: PathLike | None = None,
) -> dict[str, np.ndarray]:
    """Computes the inputs that an exported model takes for one clip.

    Args:
        file: A video, a folder of frames, a picture or an array.
        model: The run or checkpoint that was exported, or `builtin`.
        fps: The rate at which the frames were taken, if it is not the file's own.
        cropped: Whether the frames show only the face, so that it need not be detected.
        onset: The frame at which the expression starts; by default the first.
        apex: The frame at which it is strongest; by default that is found from the motion.
        offset: The frame at which it ends; by default the last.
        yunet: The ONNX file of the face detector YuNet, to use in place of the default detector.

    Returns:
        The arrays by the names of the ONNX file's inputs, each as a batch of one clip.

    Raises:
        UnusableClip: If the file cannot be read, or `predict` would give it no class.

    Example:
        >>> import onnxruntime
        >>> import mer_lightning as mer
        >>> session = onnxruntime.InferenceSession("model.onnx")
        >>> (probabilities,) = session.run(["probabilities"], mer.onnx_inputs("anna.mp4", "builtin"))
    """
    from mer_lightning.exporting.graph import InputMaker
    from mer_lightning.training import process

    with computing():
        process.configure(None)
        maker = InputMaker(model_path(model), os.fspath(yunet) if yunet else None)
        (result,) = predict_files(maker, [as_path(file)], fps, cropped, (onset, apex, offset))
    if "inputs" not in result:
        raise UnusableClip(f"{file}: {result.get('error') or result['notes'][-1]}.")
    return result["inputs"]
