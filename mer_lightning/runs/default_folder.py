"""Where a run goes without `--out`: the same command finds its folder again, and an edit gets a new one."""

import glob
from pathlib import Path
from typing import Any

from mer_lightning.config.defining import PATHS, differing, matches, naming
from mer_lightning.config.identity import Identity
from mer_lightning.errors import UserError
from mer_lightning.io.files import digest
from mer_lightning.io.settings_files import flatten
from mer_lightning.runs.opening import check, readable_run

_DIGITS = 8


def folder_for(settings: dict[str, Any], parent: Path, preset: str) -> Path:
    """Named by the settings. A release that adds a setting changes that name, so the earlier one is looked for."""
    named = parent / f"{preset}-{digest([naming(settings), _paths(settings)])[:_DIGITS]}"
    if named.exists():
        return named
    for folder in namesakes(named):
        run = readable_run(folder)
        if run and _given_paths(run.settings) == _given_paths(settings) and not any(differing(run.settings, settings)):
            return folder
    return named


def namesakes(folder: Path) -> list[Path]:
    """The default folders of the same preset beside this one."""
    return sorted(folder.parent.glob(glob.escape(folder.name[:-_DIGITS]) + "[0-9a-f]" * _DIGITS))


def _paths(settings: dict[str, Any]) -> list[str | None]:
    return [value for key, value in flatten(settings).items() if matches(key, PATHS)]


def _given_paths(settings: dict[str, Any]) -> list[str]:
    return [path for path in _paths(settings) if path]


def free_folder(named: Path, identity: Identity) -> Path:
    """The folder that the settings name, unless other code or data has taken it."""
    if (own := _holding(named, identity)) is not None:
        return own
    try:
        check(named, identity)
    except UserError:
        return named.with_name(f"{named.name}-{identity.hash[:6]}")
    return named


def _holding(named: Path, identity: Identity) -> Path | None:
    """The one of this identity. Any fault of its folds is for the run to name, and no reason to start again."""
    for folder in (named, *sorted(named.parent.glob(f"{glob.escape(named.name)}-*"))):
        run = readable_run(folder)
        if run and "code" in run.record and not identity.changes(run.record):
            return folder
    return None
