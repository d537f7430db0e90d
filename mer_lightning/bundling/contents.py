"""The files of a bundle. Only those that are named here go in, so no log, weights, picture or array can."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

from mer_lightning.bundling.anonymity import Giveaways, StandIns
from mer_lightning.io import layout
from mer_lightning.io.files import digest, read_csv, write_csv, write_json, write_text
from mer_lightning.io.settings_files import to_yaml
from mer_lightning.own_code.copies import read_copy
from mer_lightning.own_code.modules import SourceFile
from mer_lightning.own_code.script import definitions_in, named_from_script
from mer_lightning.runs.fold_run import FoldRun
from mer_lightning.runs.pooling import Results, results, store
from mer_lightning.runs.run import Run
from mer_lightning.runs.sweep_folder import is_sweep, read_sweep, scored_trials

RUNS, AGAIN = "runs", "again"  # the bundle's folder of runs, and the one that the reviewer trains into
_DEVICES = "accelerator", "devices", "num_nodes", "strategy"  # of the trainer; the reviewer has others


@dataclass(frozen=True)
class OwnCode:
    """The user's source files for one run, and the files of settings that they name.

    Attributes:
        files: Their contents, by their paths below the import root.
        script: The file among them that defines the classes of `__main__`.
        has_classes: Whether those can be taken out of it, or there are none.
        edited: The files that do something else than those that trained the run.
    """

    files: dict[str, bytes]
    script: str | None
    has_classes: bool
    edited: list[str]

    @property
    def settings_files(self) -> list[str]:
        return [name for name in self.files if not name.endswith(".py")]


@dataclass(frozen=True)
class Member:
    """A run as the bundle has it. `name` is its path below the bundle's folder of runs."""

    run: Run
    name: str
    settings: dict[str, Any]
    results: Results | None
    code: OwnCode


def names_for(folders: Sequence[Path]) -> dict[Path, str]:
    """Returns each run's path in the bundle. A trial stays in its sweep, by which its score is known to be tuned."""
    tops = {folder: folder.parent if is_sweep(folder.parent) else folder for folder in folders}
    distinct = list(dict.fromkeys(tops.values()))
    names: dict[Path, str] = {}
    for top in distinct:
        is_unique = sum(other.name.casefold() == top.name.casefold() for other in distinct) == 1
        name = top.name if is_unique else f"{top.parent.name}_{top.name}"
        taken = {name.casefold() for name in names.values()}
        numbered = (f"{name}-{number}" if number > 1 else name for number in count(1))
        names[top] = next(one for one in numbered if one.casefold() not in taken)
    return {
        folder: PurePosixPath(names[top], *folder.relative_to(top).parts).as_posix() for folder, top in tops.items()
    }


def member(run: Run, name: str, stand_ins: StandIns, given: Sequence[Path]) -> Member:
    """Gathers what a bundle holds of one run.

    `given` are the source files that the author adds, or puts in the place of the run's copies.
    """
    file_keys = [part.rpartition(" in ")[2] for part in run.record.get("code", {}) if " in " in part]
    return Member(run, name, stand_ins.in_settings(run.settings, file_keys), results(run), _own_code(run, given))


def _own_code(run: Run, given: Sequence[Path]) -> OwnCode:
    stored = read_copy(run.folder)
    named = {_name_among(stored, path): path.read_bytes() for path in given}
    edited = [name for name, text in named.items() if name in stored and _hash(name, text) != _hash(name, stored[name])]
    files = stored | named
    classes = named_from_script(run.settings)
    scripts = [name for name in (run.record.get("script"), *named) if name in files] if classes else []
    usable = [script for script in scripts if definitions_in(files[script], classes)]
    return OwnCode(files, next(iter(usable + scripts), None), bool(usable) or not classes, edited)


def _name_among(stored: Mapping[str, bytes], path: Path) -> str:
    """The longest of the stored names that the path ends with, or else the file's own."""
    whole = Path(os.path.abspath(path)).as_posix()  # noqa: PTH100, since a link keeps its own name
    return max((name for name in stored if whole.endswith(f"/{name}")), key=len, default=path.name)


def _hash(name: str, text: bytes) -> str:
    return SourceFile("", Path(name), text).hash if name.endswith(".py") else digest(text.hex())


def write_run(one: Member, folder: Path, giveaways: Giveaways) -> None:
    """Writes a run folder that opens, scores and compares like the original."""
    run = one.run
    record = {key: value for key, value in run.record.items() if key not in ("checksums", "begun")} | {
        "settings": one.settings
    }
    write_json(folder / layout.RUN, record | ({"script": one.code.script} if one.code.script else {}))
    if one.results:
        store(Run(folder), one.results)
    write_text(folder / layout.CONFIG, _config(one))
    _copy(run.folder, folder, [layout.FOLDS])
    _write_problems(run, folder, giveaways)
    for fold_run in run.fold_runs:
        if fold_run.finished:
            _write_fold(fold_run, folder / fold_run.name)
    for name, text in one.code.files.items():
        (folder / layout.CODE / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / layout.CODE / name).write_bytes(text)


def write_sweep_of(one: Member, folder: Path, stand_ins: StandIns) -> None:
    """Writes the record of a trial's sweep beside the trial's `folder`."""
    if sweep := read_sweep(one.run.folder.parent):
        record = {key: value for key, value in sweep.items() if key != "settings"}  # each trial has its own
        scored = scored_trials(one.run.folder.parent)
        write_json(folder.parent / layout.SWEEP, stand_ins.replaced(record | {"scored": sorted(scored)}))


def _config(one: Member) -> str:
    trainer = {name: value for name, value in one.settings["trainer"].items() if name not in _DEVICES}
    return to_yaml(one.settings | {"trainer": trainer})


def _write_problems(run: Run, folder: Path, giveaways: Giveaways) -> None:
    """Writes the run's `problems.csv`, less what is `ignored`, which is about the author's table and no clip."""
    if not (run.folder / layout.PROBLEMS).exists():
        return
    rows = [row for row in read_csv(run.folder / layout.PROBLEMS) if row["kind"] != "ignored"]
    for row in rows:
        if giveaways.in_text(row["message"]):
            row["message"] = "the reason named one of the author's files"
    write_csv(folder / layout.PROBLEMS, rows, ("clip", "kind", "message"))


def _write_fold(fold_run: FoldRun, folder: Path) -> None:
    record = {key: value for key, value in fold_run.record().items() if key != "weights"}
    if "checksums" in record:
        record["checksums"] = {name: value for name, value in record["checksums"].items() if name in layout.FOLD_TABLES}
    write_json(folder / layout.FOLD, record)
    _copy(fold_run.folder, folder, layout.FOLD_TABLES)


def _copy(source: Path, target: Path, names: Sequence[str]) -> None:
    for name in names:
        if (source / name).exists():
            (target / name).write_bytes((source / name).read_bytes())
