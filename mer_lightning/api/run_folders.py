"""The functions `bundle`, `status` and `upload`, which need only run folders, and no data or weights."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mer_lightning.api.scope import PathLike, as_path, reading
from mer_lightning.errors import require
from mer_lightning.io import layout
from mer_lightning.progress import log

if TYPE_CHECKING:
    from mer_lightning.runs.run import Run


def bundle(
    *runs: PathLike, out: PathLike, code: PathLike | Sequence[PathLike] = (), allow: str | Sequence[str] = ()
) -> Path:
    """Writes a zip file from which a reviewer can score the runs and train them again.

    It holds code, settings, predictions and versions. It holds no path, user name, host name, recording or weights.

    Args:
        runs: Runs, sweeps, or folders that hold some.
        out: The .zip file to write.
        code: Source files to add, or to put in the place of the runs' copies of the same name.
        allow: Names and paths that may stay in the bundle, since they give nothing away.

    Returns:
        The path of the zip file.

    Raises:
        UserError: If a path holds no run, the code would give away a name or a path, or `out` is a file of yours.

    Example:
        >>> import mer_lightning as mer
        >>> mer.bundle("runs/a", out="review.zip").name
        'review.zip'
    """
    from mer_lightning.bundling.packing import pack
    from mer_lightning.io.outputs import Output
    from mer_lightning.runs.run import refuse_spotting

    require(runs, "Name the runs or sweeps to bundle.")
    output = Output(as_path(out), "bundle")
    require(output.path.suffix == ".zip", f"--out {output.path} must end in .zip.")
    output.check()
    files = [as_path(file) for file in ([code] if isinstance(code, str | os.PathLike) else code)]
    for file in files:
        require(file.is_file(), f"--code {file} must be a file that exists.")
    for path in map(as_path, runs):
        refuse_spotting(path)
    with reading():
        return output.write(pack(_run_folders(runs), files, [allow] if isinstance(allow, str) else allow))


def _run_folders(paths: Sequence[PathLike]) -> list[Path]:
    from mer_lightning.io.folders import search
    from mer_lightning.runs.run import Run
    from mer_lightning.runs.sweep_folder import NESTED

    folders: dict[Path, None] = {}
    for path in map(as_path, paths):
        found = search(path, Run.exists)
        require(found, f"{path} is not a run folder, and holds none.")
        folders |= dict.fromkeys(folder.resolve() for folder in found if NESTED not in Run(folder).record)
    require(folders, "A nested run is made of its trials, and mer compare makes it again. Bundle the whole sweep.")
    return list(folders)


def status(run: PathLike) -> dict[str, Any]:
    """Tells how far a run has got. It may be called while the run trains.

    Args:
        run: A run folder, or the folder of a spotting evaluation.

    Returns:
        What `mer status --json` prints. `complete` says whether all folds are done, and `tuned` why the score counts as
        tuned, if it does. Each of the `folds` has its name as `fold`, its `slurm_job`, its `logs`, any `error`, and a
        `state`: done, running, waiting, interrupted, failed, damaged, or foreign if it belongs to another run. A
        spotting evaluation has `complete`, the number of its `videos`, and how many of them are `done`.

    Raises:
        UserError: If the folder holds no run.

    Example:
        >>> import mer_lightning as mer
        >>> {fold["state"] for fold in mer.status("runs/a")["folds"]}
        {'done'}
    """
    from mer_lightning.runs.run import Run
    from mer_lightning.runs.spotting_run import SpottingRun

    with reading():
        if SpottingRun.exists(as_path(run)):
            spotting = SpottingRun(run)
            done = len(list((spotting.folder / layout.SPOTTED).glob("*.json")))
            return {"complete": spotting.metrics is not None, "videos": spotting.record["videos"], "done": done}
        opened = Run(run)
        folds = list(_fold_states(opened))
        is_complete = all(fold["state"] == "done" for fold in folds)
        return {"complete": is_complete, "tuned": (opened.metrics or {}).get("tuned"), "folds": folds}


def _fold_states(run: Run) -> Iterator[dict[str, Any]]:
    submitted = run.slurm_jobs()
    for fold_run in run.fold_runs:
        state = fold_run.state()
        slurm = submitted.get(fold_run.name, {})
        logs = [fold_run.folder / layout.LOG, *([run.folder / slurm["log"]] if slurm else [])]
        error = (fold_run.folder / layout.ERROR).read_text("utf-8", "replace").strip() if state == "failed" else None
        found = [str(path) for path in logs if path.exists()]
        yield {"fold": fold_run.name, "state": state, "slurm_job": slurm.get("job"), "logs": found, "error": error}


def upload(
    *runs: PathLike, project: str | None = None, entity: str | None = None, tags: str | Sequence[str] | None = None
) -> list[dict[str, Any]]:
    """Sends runs to Weights & Biases (W&B). Calling it again sends only what is missing there.

    Args:
        runs: Runs, sweeps, or folders that hold some.
        project: The W&B project; by default the run's own, then `WANDB_PROJECT`, then mer-lightning.
        entity: The W&B user or team; by default the run's own, then `WANDB_ENTITY`, then yours.
        tags: Tags to use in place of the run's own.

    Returns:
        A dictionary for each run, with its folder as `run`, its number of `folds`, how many of them are `uploaded`, and
        the `url` of its summary. A run that is still training is left out of the upload, and its `url` is None.

    Raises:
        UserError: If a path holds no run, you are not logged in, or W&B refuses the upload.

    Example:
        >>> import mer_lightning as mer
        >>> (sent,) = mer.upload("runs/a", project="thesis")
        >>> sent["uploaded"] == sent["folds"]
        True
    """
    from mer_lightning.runs.run import Run
    from mer_lightning.tracking.login import login_state
    from mer_lightning.tracking.upload import upload_run, upload_settings

    require(runs, "Name the runs or sweeps to upload.")
    listed = [tags] if isinstance(tags, str) else None if tags is None else list(tags)
    with reading():
        destinations = {run: upload_settings(run, project, entity, listed) for run in map(Run, _run_folders(runs))}
        require(*login_state())
        sent: list[dict[str, Any]] = []
        for run, settings in destinations.items():
            log.info("Run %d of %d: %s", len(sent) + 1, len(destinations), run.folder)
            is_training = any(
                fold_run.state() == "running" for fold_run in run.fold_runs
            )  # its summary run may be open
            count, url = (0, None) if is_training else upload_run(run, settings)
            sent.append({"run": run.folder, "folds": len(run.fold_runs), "uploaded": count, "url": url})
        return sent
