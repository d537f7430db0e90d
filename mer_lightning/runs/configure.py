"""Turning layers of settings into a Config with its folder."""

import glob
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from operator import eq
from pathlib import Path
from typing import Any

from mer_lightning.config.config import Config
from mer_lightning.config.defining import PATHS, differing, matches, naming
from mer_lightning.config.identity import Identity
from mer_lightning.config.layers import Layer
from mer_lightning.config.resolve import resolve
from mer_lightning.errors import UserError
from mer_lightning.io import layout
from mer_lightning.io.files import digest
from mer_lightning.io.settings_files import flatten
from mer_lightning.own_code.copies import use_copy
from mer_lightning.progress import log
from mer_lightning.runs.opening import check
from mer_lightning.runs.run import Run, readable_run
from mer_lightning.upgrade import is_current

_DIGITS = 8


def folder_for(settings: dict[str, Any], parent: Path, preset: str) -> Path:
    """The folder that the settings name, or the one that they named before the data moved or a release added one."""
    named = parent / f"{preset}-{digest([naming(settings), _paths(settings)])[:_DIGITS]}"
    if named.exists():
        return named
    wanted = _given_paths(settings)
    found = {}
    for folder in siblings(named):
        run = readable_run(folder)
        if run and is_current(run.record) and not any(differing(run.settings, settings)):
            pairs = list(zip(_given_paths(run.settings), wanted, strict=False))
            if all(stored == now or _has_moved(stored, now) for stored, now in pairs):
                found[folder] = sum(_shared_end(stored, now) for stored, now in pairs)
    return max(found, key=found.__getitem__, default=named)


def runs_named(layers: Sequence[Layer]) -> list[Path]:
    """Returns the folders of the runs whose own config.yaml is among the layers."""
    files = [layer.file for layer in layers if layer.file and layer.file.name == layout.CONFIG]
    return [file.parent for file in files if Run.exists(file.parent)]


def _has_moved(stored: str, now: str) -> bool:
    return Path(stored).name == Path(now).name and not Path(stored).exists()


def _shared_end(first: str, second: str) -> int:
    """Counts the parts that two paths have in common, from their ends."""
    return sum(map(eq, reversed(Path(first).parts), reversed(Path(second).parts)))


def siblings(folder: Path, ending: str = "") -> list[Path]:
    """The default folders of the same preset beside this one. `ending` is a pattern that follows their hash."""
    return sorted(folder.parent.glob(glob.escape(folder.name[:-_DIGITS]) + "[0-9a-f]" * _DIGITS + ending))


def _paths(settings: dict[str, Any]) -> list[str | None]:
    return [value for key, value in flatten(settings).items() if matches(key, PATHS)]


def _given_paths(settings: dict[str, Any]) -> list[str]:
    return [path for path in _paths(settings) if path]


def numbered(folder: Path) -> Iterator[Path]:
    """Yields the folder, and then its name with -2, -3 and so on, without end."""
    yield folder
    yield from (folder.with_name(f"{folder.name}-{number}") for number in count(2))


def free_folder(named: Path, identity: Identity, may_reuse: bool) -> Path:
    """The latest default folder of this very experiment, if that `may_reuse` it, or else a new one."""
    runs = [run for run in map(readable_run, siblings(named, "*")) if run and is_current(run.record)]
    alike = [run for run in runs if not identity.changes(run.record)]
    if alike:
        latest = max(alike, key=lambda run: (run.folder.name.startswith(named.name), run.record.get("begun", 0)))
        if may_reuse:
            return latest.folder  # any fault of its folds is for the run to name, and no reason to start again
        log.info("Your own code is trained anew. If it is the experiment in %s, --resume goes on there.", latest.folder)
    return next(folder for folder in numbered(named) if _is_free(folder, identity, may_reuse))


def _is_free(folder: Path, identity: Identity, may_reuse: bool) -> bool:
    """Whether the folder is new, or has only folds of this experiment that have lost their `run.json`."""
    if readable_run(folder) or (folder.exists() and not may_reuse):
        return False
    try:
        check(folder, identity)
    except UserError:
        return False
    return True


def configure(layers: Sequence[Layer], parent: Path | None = None) -> Config:
    """Resolves layers of settings, of which the later ones win, into a Config whose `out` is always set.

    By default it is a folder in `parent` that is named by the settings. Without a parent, that is in runs/, unless a
    run's own config.yaml was given, which means that run.
    """
    runs = runs_named(layers)
    outs = [Path(layer.values["out"]).expanduser() for layer in layers if layer.values.get("out")]
    for run in filter(Run.exists, [*runs[:1], *outs[-1:]]):
        use_copy(run)
    config = resolve(layers)
    if config["out"]:
        return config
    if runs and parent is None:
        return config.changed(out=str(runs[0].absolute()))
    folder = folder_for(config.settings, parent or Path("runs"), _name(layers))
    return replace(config.changed(out=str(folder.absolute())), may_move=parent is None)


def _name(layers: Sequence[Layer]) -> str:
    """Names a default folder after the last preset of an experiment, or else after the first file."""
    files = [layer.file for layer in layers if layer.file]
    presets = [layer.file for layer in layers if layer.file and layer.preset and "model" in layer.values]
    if presets or files:
        return (presets[-1] if presets else files[0]).stem
    return "run"
