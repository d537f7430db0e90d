"""A run's copy of the user's code, which is written when the run begins and imported only with `--trust_code`."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mer_lightning import own_code
from mer_lightning.io import layout
from mer_lightning.io.files import read_json, replacing
from mer_lightning.own_code.modules import SourceFile
from mer_lightning.own_code.script import definitions_of_script

_RELATIVE_PATH = re.compile(r"\w[\w ./-]{0,200}")
_SETTINGS_FILES = ".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".txt"  # and no table, which may list people
_LARGEST = 1 << 20  # bytes of such a file


def write_copy(run: Path, code: Mapping[str, SourceFile], script: Mapping[str, SourceFile]) -> None:
    """Copies source files into a run, with the files of settings that its `code` names. An earlier copy stays."""
    files = {name: file.text for name, file in {**script, **code}.items()}
    files |= {name: path.read_bytes() for file in code.values() for name, path in _find_settings_files(file)}
    for name, content in files.items():
        if not (run / layout.CODE / name).exists():
            with replacing(run / layout.CODE / name) as partial:
                partial.write_bytes(content)


def read_copy(run: Path) -> dict[str, bytes]:
    """Returns the files of a run's copy, by their paths below the import root."""
    paths = (path for path in sorted((run / layout.CODE).rglob("*")) if path.suffix in (".py", *_SETTINGS_FILES))
    return {path.relative_to(run / layout.CODE).as_posix(): path.read_bytes() for path in paths if path.is_file()}


def _find_settings_files(file: SourceFile) -> Iterator[tuple[str, Path]]:
    """Yields the small files near a module that its texts name, each with its path below the import root."""
    root = file.path.parents[file.name.count("/")]
    constants = (node.value for node in ast.walk(file.tree) if isinstance(node, ast.Constant))
    texts = {text for text in constants if isinstance(text, str) and _RELATIVE_PATH.fullmatch(text)}
    texts = {text for text in texts if ".." not in text}
    folders = {start / text for start in (root, file.path.parent) for text in ("", *texts) if (start / text).is_dir()}
    for path in (folder / text for folder in folders for text in texts if text.endswith(_SETTINGS_FILES)):
        if path.is_file() and path.stat().st_size <= _LARGEST:
            yield path.relative_to(root).as_posix(), path


@dataclass
class _Trust:
    """The run whose copy a trusting command imports at present, and what undoes that."""

    run: Path | None = None
    files: dict[str, bytes] = field(default_factory=dict)
    undo: ExitStack = field(default_factory=ExitStack)


_trust: _Trust | None = None


@contextmanager
def trusting(is_trusted: object = True) -> Iterator[None]:
    """Lets `use_copy` act within the block, and then puts the user's own modules back."""
    global _trust
    if _trust or not is_trusted:
        yield
        return
    _trust = _Trust()
    try:
        with _trust.undo:
            yield
    finally:
        _trust = None


def trusted_run() -> Path | None:
    """The run whose copy is imported at present, for processes that go on with this command."""
    return _trust.run if _trust else None


def use_copy(run: Path | None) -> None:
    """If the command trusts a run's code, imports from this run's copy from now on, in place of any other."""
    if not (_trust and run) or run == _trust.run or not (files := read_copy(run)):
        return
    _trust.run = run.absolute()
    if files != _trust.files:
        _trust.files = files
        _trust.undo.close()
        _trust.undo.enter_context(_importing_from(_trust.run / layout.CODE, files))
        _trust.undo.enter_context(definitions_of_script(_trust.run / layout.CODE, read_json(run / layout.RUN)))


@contextmanager
def _importing_from(folder: Path, files: Iterable[str]) -> Iterator[None]:
    packages = {re.split("[./]", name)[0] for name in files if name.endswith(".py")} - {"__main__"}

    def take_modules() -> dict[str, Any]:
        own_code.forget()
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in packages}

    hidden = take_modules()
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        take_modules()
        sys.modules.update(hidden)
