"""What made a run: its defining settings, its data and its code. Folds of different identity are never pooled."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mer_lightning import own_code
from mer_lightning.config.defining import PATHS, differing, matches, naming
from mer_lightning.errors import UserError, require_setting
from mer_lightning.io.files import digest, file_hash
from mer_lightning.io.settings_files import flatten
from mer_lightning.names import is_importable
from mer_lightning.own_code import Code
from mer_lightning.preprocess.recipe import input_names


@dataclass(frozen=True)
class Identity:
    """`fingerprint` covers all the data, and `data` has a hash of each part of it, by the words that name it."""

    settings: dict[str, Any]
    code: Code
    fingerprint: str
    data: dict[str, str]

    @property
    def hash(self) -> str:
        return digest([naming(self.settings), self.code.hashes, self.fingerprint])

    def record(self) -> dict[str, Any]:
        """Its part of `run.json`. A later release reads the hash from there, and never computes it again."""
        return {"identity": self.hash, "code": self.code.hashes, "fingerprint": self.fingerprint, "data": self.data}

    def changes(self, record: Mapping[str, Any]) -> list[str]:
        """A line for each way in which this differs from the run that `record` describes."""
        lines = changed_recipe(record, self.settings, self.code)
        if not lines and record["fingerprint"] != self.fingerprint:
            parts = [name for name, stored in record.get("data", {}).items() if stored != self.data.get(name)]
            if "clips" in parts:  # and so does everything about them
                parts = ["clips"]
            lines.append(f"other data: its {' and '.join(parts) or 'clips, labels, frames or weights'} differ")
        return lines


def changed_recipe(record: Mapping[str, Any], settings: dict[str, Any], code: Code) -> list[str]:
    """Those of `Identity.changes` that can be told before any clip is read."""
    # Format 1 recorded no code, and its shipped classes were all at their first revision.
    stored = record.get("code", own_code.without_revisions(code.hashes))
    return [*map(str, differing(record["settings"], settings)), *own_code.changes(stored, code.hashes)]


def code_named_by(settings: Mapping[str, Any]) -> Code:
    """That of every class that the settings name, and of any file or local module that a class's arguments name."""
    code = own_code.named_in(settings) | own_code.named(*bare_names(settings))
    for section in ("model", "data", "source"):
        if not settings[section]:
            continue
        is_own = bool(own_code.named(settings[section]["class_path"]).hashes)
        for key, value in flatten(settings[section]["init_args"], f"{section}.").items():
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, str) and not matches(key, PATHS):
                    code |= _named_by(key, item, is_own)
    if code.stale:
        raise UserError(
            f"{min(code.stale)} was edited after Python imported it, or something that it imports was. Reload it, or "
            "restart Python."
        )
    return code


def bare_names(settings: Mapping[str, Any]) -> list[str]:
    """The names of the inputs, the protocol and pooled datasets, each of which may be the import path of a class."""
    names = [settings["protocol"]["name"], *input_names(settings["preprocess"]["inputs"])]
    for section in ("data", "source"):
        names += (settings[section] and settings[section]["init_args"].get("roots")) or ()
    return names


def require_importable(settings: Mapping[str, Any], who: str) -> None:
    """`who` are other processes, which must import the user's classes for themselves."""
    for name in (*bare_names(settings), *re.findall(r"'(?:class_path|function)': '([^']+)'", str(settings))):
        require_setting(is_importable(name), f"{who} cannot import {name}, which is in no file. Move it to one.")


def _named_by(key: str, value: str, is_own: bool) -> Code:
    if key.startswith("model.") and os.path.isfile(path := os.path.expanduser(value)):  # noqa: PTH111, PTH113
        return Code({f"{Path(value).name} in {key}": file_hash(Path(path)).hex()[:32]})
    if is_own and "." in value:
        return own_code.code_in({value})
    return Code()
