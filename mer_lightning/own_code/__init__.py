"""The identity of a model's or dataset's code: the user's own source, and the revisions of shipped classes."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import FunctionType
from typing import Any

from mer_lightning.io.files import digest
from mer_lightning.names import locate
from mer_lightning.own_code import live, loaded, modules

_REVISION = "revision "
# Their versions are recorded with a run, and are no part of its identity.
_LIBRARIES = {"kornia", "lightning", "numpy", "scipy", "sklearn", "timm", "torch", "torchvision"}


@dataclass(frozen=True)
class Code:
    """Shipped classes at their first revision have none of these.

    Attributes:
        hashes: By the name that a user knows, such as `my_models.py`. Comments, docstrings and layout do not count.
        files: The user's source files, by their path below the import root.
        stale: Files that were edited after Python imported them, so that what runs is not what they say.
    """

    hashes: dict[str, str] = field(default_factory=dict)
    files: dict[str, modules.SourceFile] = field(default_factory=dict)
    stale: frozenset[Path] = frozenset()

    def __or__(self, other: "Code") -> "Code":
        return Code(self.hashes | other.hashes, self.files | other.files, self.stale | other.stale)


_read: dict[Any, Code] = {}


def code_of(cls: Any) -> Code:
    """Read once until `forget`, so that editing a file does not disturb a command that is running."""
    if cls not in _read:
        _read[cls] = _code_of(cls)
    return _read[cls]


def forget() -> None:
    _read.clear()


def _code_of(definition: Any) -> Code:
    bases = getattr(definition, "__mro__", (definition,))
    package = definition.__module__.partition(".")[0]
    if (package in _LIBRARIES or package in sys.stdlib_module_names) and not modules.is_local(definition.__module__):
        return Code()
    hashes = {}
    module_names = set()
    for base in bases:
        if modules.is_shipped(base.__module__):
            if vars(base).get("revision", 1) != 1:
                hashes[base.__name__] = f"{_REVISION}{vars(base)['revision']}"
        elif base is definition or modules.is_local(base.__module__):
            if modules.has_file(base.__module__) and "<" not in base.__qualname__:
                module_names.add(base.__module__)
            else:
                described, imported = live.describe(base)
                hashes[f"{'class' if isinstance(base, type) else 'function'} {base.__name__}"] = digest(described)
                module_names |= imported
    # An installed class that extends ours is the user's own package. Any other counts only by its own file.
    extends_ours = any(modules.is_shipped(base.__module__) for base in bases)
    return Code(hashes) | code_in(module_names, installed=package if extends_ours else definition.__module__)


def is_own(definition: Any) -> bool:
    """Whether a class or function is in the user's own files, script or notebook, and not in an installed package."""
    return modules.is_local(definition.__module__)


def named_in(settings: Any) -> Code:
    """Of every class and function that plain settings name by a `class_path` or a `function`, at any depth."""
    code = Code()
    if isinstance(settings, Mapping):
        for key in ("class_path", "function"):
            if isinstance(settings.get(key), str):
                code |= named(settings[key])
        settings = list(settings.values())
    for item in settings if isinstance(settings, list | tuple) else ():
        code |= named_in(item)
    return code


def named(*names: str) -> Code:
    """Of the classes and functions at these import paths. Short names of shipped things have none."""
    code = Code()
    for name in names:
        found = locate(name) if "." in name and "/" not in name else None
        if isinstance(found, type | FunctionType):
            code |= code_of(found)
    return code


def code_in(module_names: set[str], installed: str = "") -> Code:
    """Of these modules and the local ones that they import. The package or module `installed` counts as local."""
    files = modules.with_imports(module_names, installed)
    hashes = {}
    stale = set()
    for name, file in files.items():
        hashes[name] = file.hash
        if (module := sys.modules.get(file.module)) and getattr(module, "__file__", None) == str(file.path):
            if patched := loaded.changed_values(module, file):
                hashes[name] = digest([file.hash, patched])
            if loaded.is_stale(module, file):
                stale.add(file.path)
        else:
            loaded.note_unloaded(file)
    return Code(hashes, files, frozenset(stale))


def changes(stored: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """A line for each part of two `Code.hashes` that differs."""
    lines = []
    for name in sorted(stored.keys() | now.keys()):
        if stored.get(name) == now.get(name):
            continue
        if name not in without_revisions({**stored, **now}):
            lines.append(f"{name} gives other results in this release of mer-lightning; see its changelog")
        elif name not in now:
            lines.append(f"{name} is no longer used")
        elif name not in stored:
            lines.append(f"{name} is used now, and was not then")
        else:
            lines.append(f"{name} has been edited")
    return lines


def without_revisions(hashes: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in hashes.items() if not value.startswith(_REVISION)}
