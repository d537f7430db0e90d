"""Creating a run folder or taking up a used one, which must hold this very experiment."""

import shlex
import time
import uuid
from pathlib import Path
from typing import Any

from mer_lightning import own_code
from mer_lightning.config.defining import differing
from mer_lightning.config.identity import Identity
from mer_lightning.errors import OtherRun, require
from mer_lightning.io import layout
from mer_lightning.io.files import digest, locked, write_json, write_text
from mer_lightning.io.settings_files import to_yaml
from mer_lightning.own_code import Code
from mer_lightning.own_code.copies import write_copy
from mer_lightning.own_code.script import script_files, script_of
from mer_lightning.runs.fold_run import FoldRun, as_plain, store_folds
from mer_lightning.runs.run import Run, environment, readable_run
from mer_lightning.runs.sweep_folder import NESTED, is_sweep
from mer_lightning.upgrade import FORMAT_VERSION, is_current

_FILES = (
    *(layout.RUN, layout.CONFIG, layout.FOLDS, layout.SLURM),
    *(layout.METRICS, layout.PREDICTIONS, layout.PROBLEMS, layout.CURVES, layout.REPORT),
)
_FOLD_FILES = layout.WEIGHTS, layout.EMBEDDINGS, layout.RESUME, layout.LOG, layout.ERROR, *layout.FOLD_TABLES


def check_early(folder: Path, settings: dict[str, Any], code: Code) -> None:
    """Refuses a folder that the run cannot use, as far as that can be told before any clip is read."""
    _require(not folder.is_file(), f"--out {folder} is a file, but must be a folder.")
    _require(not is_sweep(folder), f"{folder} holds a sweep, whose report would be lost. Use another --out.")
    if run := readable_run(folder):
        _require(NESTED not in run.record, f"{folder} is made of its sweep's trials. Use another --out.")
        repeat = shlex.join(["mer", "train", "--config", str(folder / layout.CONFIG), "--out", f"{folder}-again"])
        _require(is_current(run.record), f"{folder} is of an earlier release, and does not resume. Repeat it: {repeat}")
        other_settings = list(map(str, differing(run.settings, settings)))
        edits = own_code.changes(run.record["code"], code.hashes)
        _refuse_changes(run, other_settings + edits, _way_to_go_on(run, code, bool(other_settings)))
    elif not (folder / layout.LOCK).exists() and not any(folder.glob(layout.FOLD_FOLDERS + layout.FOLD)):
        tables = layout.EVENT_TABLES if settings.get("task") == "spotting" else ()
        taken = [name for name in (*_FILES, *tables) if (folder / name).exists()]
        in_folds = [path for name in _FOLD_FILES for path in sorted(folder.glob(layout.FOLD_FOLDERS + name))]
        taken += [path.relative_to(folder).as_posix() for path in in_folds[:3]]
        if (code.files or script_of(settings)) and (folder / layout.CODE).exists():
            taken.append(layout.CODE)
        _require(not taken, f"{folder} is not a run, and its {', '.join(taken)} would be lost. Use another --out.")


def _way_to_go_on(run: Run, code: Code, needs_its_settings: bool) -> str:
    """Names the flags with which the run resumes as it began. None help after a change to what it has no copy of."""
    edited = own_code.changed_parts(run.record["code"], code.hashes)
    if not all((run.folder / layout.CODE / name).is_file() for name in edited):
        return ""
    flags = ["--resume"] * run.record["is_users_code"] + ["--trust_code"] * bool(edited)
    if needs_its_settings:
        command = ["mer", "train", "--config", str(run.folder / layout.CONFIG), *flags]
        return f" To go on with that run: {shlex.join(command)}"
    return f" To go on with the run's own copy of the code, add {' '.join(flags)}."


def refuse_stored_work(folder: Path) -> None:
    """Refuses a folder in which the user's code has been trained, since only they know if it is the same experiment."""
    records = (folder / name for name in (layout.RUN, layout.SWEEP, layout.SPOTTING))
    _require(
        not any(map(Path.exists, records)) and not any(folder.glob(layout.FOLD_FOLDERS + layout.FOLD)),
        f"{folder} holds earlier work of your own code, which may compute something else by now. If it is the same "
        "experiment, add --resume (in Python, resume=True). Otherwise use another --out.",
    )


def check(folder: Path, identity: Identity) -> None:
    """Refuses a folder that holds another experiment, a fold of one, or anything else."""
    check_early(folder, identity.settings, identity.code)
    run = readable_run(folder)
    if run:
        _refuse_changes(run, identity.changes(run.record))
    owner = run.identity if run else identity.hash
    fold_runs = [FoldRun(folder, seed, fold, owner, FORMAT_VERSION) for seed, fold in _folds_in(folder)]
    foreign = ", ".join(fold_run.name for fold_run in fold_runs if fold_run.foreign)
    if foreign and run:
        raise OtherRun(f"{folder} holds folds of another run: {foreign}. Move them away, and they are trained again.")
    _require(
        not foreign,
        f"{folder} has no readable run.json, and holds folds that these settings, data and code did not make: "
        f"{foreign}. Use another --out.",
    )
    _require(
        run or any(fold_run.record() for fold_run in fold_runs) or not (folder / layout.METRICS).exists(),
        f"{folder} has no readable run.json and no fold, so its scores may be another run's. Use another --out.",
    )


def _folds_in(folder: Path) -> list[tuple[int, str]]:
    found = [(path.parent.name.removeprefix("seed_"), path.name) for path in sorted(folder.glob(layout.FOLD_FOLDERS))]
    return [(int(seed), fold) for seed, fold in found if seed.isdigit()]


def _refuse_changes(run: Run, changes: list[str], way: str = "") -> None:
    lines = "".join(f"\n  {line}" for line in changes)
    _require(not changes, f"{run.folder} holds another experiment:{lines}\nUndo that, or use another --out.{way}")


def open_run(folder: Path, identity: Identity, plan: dict[str, Any], may_reuse: bool) -> Run:
    """Creates the run folder, or, if it `may_reuse` that, takes up its earlier run.

    `plan` is the rest of `run.json`: seeds, folds and classes.
    """
    check_early(folder, identity.settings, identity.code)
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / layout.LOCK):
        check(folder, identity)
        if not may_reuse:
            refuse_stored_work(folder)
        settings: dict[str, Any] = identity.settings | {"out": None}  # the folder may move
        record = {"format_version": FORMAT_VERSION, "id": uuid.uuid4().hex[:10], "begun": time.time()}
        record |= identity.record() | plan
        record["folds_hash"] = digest(as_plain(identity.folds))
        if script := script_of(settings):
            record["script"] = script.name
        seeds = {*plan["seeds"], *(seed for seed, _ in _folds_in(folder))}
        if earlier := readable_run(folder):
            record |= earlier.record
            seeds = {*plan["seeds"], *earlier.record["seeds"]}
            # config.yaml repeats all that was asked of this folder.
            before = earlier.settings["protocol"]["only"]
            now = settings["protocol"]["only"]
            settings["protocol"] = settings["protocol"] | {"only": before and now and list(dict.fromkeys(before + now))}
        settings["repeats"] = len(seeds)
        store_folds(folder, record, identity.folds)
        write_copy(folder, identity.code.files, script_files(settings))
        write_text(folder / layout.CONFIG, to_yaml(settings))
        write_json(folder / layout.RUN, environment() | record | {"seeds": sorted(seeds), "settings": settings})
    return Run(folder)


def _require(condition: object, message: str) -> None:
    require(condition, message, OtherRun)
