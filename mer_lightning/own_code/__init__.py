"""Which code of an experiment is the user's own, the hashes of its source, and the revisions of shipped classes.

Source cannot tell what code computes, since it may read a config object, a file or a variable. So its stored
folds are reused only if the user says that it is the same experiment.
"""

import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import FunctionType
from typing import Any

from mer_lightning.import_paths import locate
from mer_lightning.io.files import file_hash
from mer_lightning.io.settings_files import flatten
from mer_lightning.own_code import modules

_REVISION = "revision "
# Their versions are recorded with a run, and are no part of its identity.
_LIBRARIES = {
    *("kornia", "lightning", "numpy", "scipy", "timm", "torch", "torchvision"),
    *("lightgbm", "sklearn", "skorch", "xgboost"),
}


@dataclass(frozen=True)
class Code:
    """The code behind some classes and functions. For shipped classes at their first revision it is empty.

    Attributes:
        hashes: Each part's hash, by the name that a user knows, such as `my_models.py`. Comments, docstrings and layout
            do not count.
        files: The user's source files, by their path below the import root.
        is_users: Whether any of it is neither ours nor that of a library that we know.
    """

    hashes: dict[str, str] = field(default_factory=dict)
    files: dict[str, modules.SourceFile] = field(default_factory=dict)
    is_users: bool = False

    def __or__(self, other: "Code") -> "Code":
        return Code(self.hashes | other.hashes, self.files | other.files, self.is_users or other.is_users)


_read: dict[Any, Code] = {}


def code_of(definition: Any) -> Code:
    """The code of a class or function. It is read once until `forget`, so an edit does not disturb a command."""
    if definition not in _read:
        _read[definition] = _code_of(definition)
    return _read[definition]


def forget() -> None:
    _read.clear()


def _code_of(definition: Any) -> Code:
    bases = getattr(definition, "__mro__", (definition,))
    package = definition.__module__.partition(".")[0]
    if (package in _LIBRARIES or package in sys.stdlib_module_names) and not is_own(definition):
        return Code()
    hashes = {}
    module_names = set()
    for base in bases:
        if modules.is_shipped(base.__module__):
            if vars(base).get("revision", 1) != 1:
                hashes[base.__name__] = f"{_REVISION}{vars(base)['revision']}"
        elif base is definition or is_own(base):
            if modules.has_file(base.__module__):
                module_names.add(base.__module__)
            else:
                hashes |= modules.hashes_in_cell(base)
                module_names |= modules.used_in_cell(base)
    # An installed class that extends ours is the user's own package. Any other counts only by its own file.
    extends_ours = any(modules.is_shipped(base.__module__) for base in bases)
    in_files = code_in(module_names, installed=package if extends_ours else definition.__module__)
    return Code(hashes, is_users=not modules.is_shipped(definition.__module__)) | in_files


def is_own(definition: Any) -> bool:
    """Whether a class or function is in the user's own files, script or notebook, and not in an installed package."""
    return modules.is_local(definition.__module__)


def named_in(settings: Any) -> Code:
    """The code of every class and function that plain settings name by a `class_path` or a `function`."""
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
    """The code of the classes and functions at these import paths. Short names of shipped things have none."""
    code = Code()
    for name in names:
        found = locate(name) if "." in name and "/" not in name else None
        if isinstance(found, type | FunctionType):
            code |= code_of(found)
    return code


def files_named_in(arguments: Any, section: str) -> Code:
    """The hashes of the files that arguments name, at any depth, such as a table that a model reads."""
    hashes = {}
    for key, text in texts_in(arguments, section):
        if os.path.isfile(path := os.path.expanduser(text)):  # noqa: PTH111, PTH113 (Path fails on any long text)
            hashes[f"{Path(text).name} in {key}"] = file_hash(Path(path)).hex()[:32]
    return Code(hashes)


def texts_in(arguments: Any, section: str) -> Iterator[tuple[str, str]]:
    """Yields each text among a section's arguments, with the dotted name of its setting."""
    for key, value in flatten(arguments or {}, f"{section}.").items():
        items = value if isinstance(value, list | tuple) else [value]
        yield from ((key, item) for item in items if isinstance(item, str))


def code_in(module_names: set[str], installed: str = "") -> Code:
    """The code of these modules and of the local ones that they import. The package `installed` counts as local."""
    files = modules.with_imports(module_names, installed)
    return Code({name: file.hash for name, file in files.items()}, files)


def changed_parts(stored: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """Names the parts of two `Code.hashes` that differ.

    A file that only one side has is no change: it has been installed since, or the file that imports it differs too.
    """
    revised = (stored.keys() | now.keys()) - without_revisions({**stored, **now}).keys()
    return [name for name in sorted(revised | (stored.keys() & now.keys())) if stored.get(name) != now.get(name)]


def changes(stored: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """A line for each of the `changed_parts`."""
    users = without_revisions({**stored, **now})
    revised = "gives other results in this release of mer-lightning; see its changelog"
    return [f"{name} {'has been edited' if name in users else revised}" for name in changed_parts(stored, now)]


def without_revisions(hashes: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in hashes.items() if not value.startswith(_REVISION)}
