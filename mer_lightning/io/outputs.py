"""The guard of every file that we write among the user's own: ours is renewed, and any other is left alone."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal

import xxhash

from mer_lightning.errors import UserError, require
from mer_lightning.io import layout
from mer_lightning.io.files import digest, replacing
from mer_lightning.io.seals import Seal, SealedTable, has_seal, intact_seal, sealed
from mer_lightning.progress import log

Kind = Literal[
    "comparison",
    "figures",
    "sweep",
    "reproduction",
    "explain",
    "spot",
    "preview",
    "export",
    "predict",
    "bundle",
    "traces",
]

_COMMANDS = {
    "comparison": "mer compare --out",
    "figures": "mer compare --figures",
    "reproduction": "mer reproduce",
    "preview": "mer inspect",
    "traces": "mer spot --traces",
}
_LONGEST_NAME = 255  # bytes
_OPTIONS = {"figures": "--figures", "preview": "--preview", "traces": "--traces"}
_RUN_FILES = layout.REPORT, layout.PREDICTIONS, layout.PROBLEMS, layout.CURVES, *layout.EVENT_TABLES
# By the record that marks such a folder: what it is, and those of its files that could be named as an output.
_OUR_FOLDERS = {
    layout.RUN: ("run", _RUN_FILES),
    layout.FOLD: ("fold", layout.FOLD_TABLES),
    layout.SPOTTING: ("score of spotting", (layout.EVENTS, layout.TRUTH, layout.PROBLEMS)),
    layout.SWEEP: ("sweep", (layout.REPORT,)),
}
# Hashes of the comparison page, less its scripts, as each release wrote it before there were seals.
_UNSEALED_PAGES = "4d7261e92550fe73", "8e3d76b5073cf0b1"


@dataclass(frozen=True)
class Output:
    """A file to write. It replaces only an unchanged file of ours, of the same `kind`.

    Call `check` before the work that fills it. `write` checks again.
    """

    path: Path
    kind: Kind

    def check(self) -> None:
        check_all([self])

    def write(self, content: str | bytes) -> Path:
        """Writes the file with its seal, and returns its path."""
        self.check()
        return _write(self.path, content, Seal(self.kind))

    @contextmanager
    def table(self, columns: Sequence[str]) -> Iterator[Callable[[Iterable[Sequence[object]]], None]]:
        """Yields a function that adds rows to a long CSV file, which takes its place when the block succeeds."""
        target = _target(self.path)
        with replacing(target) as partial, partial.open("wb") as file:
            table = SealedTable(file, target, columns, Seal(self.kind))
            yield table.write_rows
            table.finish()
            self.check()

    def obstacle(self) -> str | None:
        """Says why the file cannot be written, and what to do."""
        path = _target(self.path)
        way = f"choose another {_OPTIONS.get(self.kind, '--out')}"
        if not _is_writable(path):
            return f"{self.path} cannot be written. Put that right, or {way}."
        if (owner := _owner(path)) not in (None, self.kind):
            return f"{self.path.parent} holds a {owner}, whose {path.name} would be lost. {way.capitalize()}."
        if whose := self._whose(path):
            return f"{self.path} {whose}, so it is left alone. Move or delete it, or {way}."
        return None

    def _whose(self, path: Path) -> str | None:
        """Says whose file is in the way, if one is."""
        content = path.read_bytes() if path.exists() else b""
        if not content:
            return None
        if seal := intact_seal(path, content):
            return None if seal.kind == self.kind else f"was written by {_COMMANDS.get(seal.kind, f'mer {seal.kind}')}"
        if has_seal(content):
            return "has been edited or renamed since mer-lightning wrote it"
        if self.kind in ("comparison", "sweep", "reproduction") and _is_unsealed_page(content):
            return None
        return "is not a file that mer-lightning knows as its own"


@dataclass(frozen=True)
class DefaultPage(Output):
    """A page or ELAN file that is named after its `source`, a video or a run, and renewed only for that.

    If the name is taken, as by the page of another folder's `interview.mp4`, the source's folder joins the name.
    """

    source: Path

    @classmethod
    def about(cls, source: Path, kind: Kind, folder: Path = Path(), name: str | None = None) -> "DefaultPage":
        source = Path(os.path.abspath(source))  # noqa: PTH100, since a link keeps its own name
        return cls(folder / _shorten(name or f"{source.name}.{kind}.html"), kind, source)

    def write(self, content: str | bytes) -> Path:
        """Chooses the name only now, since another command may have taken one during the work."""
        folder = self.path.parent
        folder.mkdir(parents=True, exist_ok=True)
        start = _target(folder)
        place = os.path.relpath(_target(self.source), start) if self.source.drive == start.drive else str(self.source)
        seal = Seal(self.kind, digest(place)[:16])  # a relative path still holds when the whole project has moved
        is_named_after_it = self.path.name.startswith(self.source.stem)
        longer = f"{self.source.parent.name if is_named_after_it else self.source.name}_{self.path.name}"
        taken = {path.name.casefold() for path in folder.iterdir()}
        names = [self.path.name, longer, *(f"{number}_{longer}" for number in range(2, len(taken) + 2))]
        names = list(map(_shorten, names))
        renewable = (name for name in names if _seal_of(folder / name) == seal)
        path = folder / (next(renewable, None) or next(name for name in names if name.casefold() not in taken))
        if path != self.path:
            log.info("The name %s is taken by another file, so this one is saved as %s.", self.path, path)
        return _write(path, content, seal)

    def obstacle(self) -> str | None:
        return (
            None
            if _can_hold(_target(self.path.parent))
            else f"{self.path} cannot be written there. Name another place."
        )


def check_all(outputs: Iterable[Output]) -> None:
    """Refuses outputs that would replace another's file, or each other, and names them all."""
    obstacles = []
    places: dict[str, Output] = {}
    for output in outputs:
        if places.setdefault(str(_target(output.path)).casefold(), output) != output:
            obstacles.append(f"Two results would both be written to {output.path}. Choose another --out.")
        if obstacle := output.obstacle():
            obstacles.append(obstacle)
    require(not obstacles, "\n".join(obstacles))


def remove_other_figures(folder: Path, kept: Sequence[Path]) -> None:
    """Deletes the unchanged figures that an earlier comparison wrote into the folder, but for those `kept`."""
    for path in sorted(folder.iterdir()):
        is_stale = path.suffix in (".pdf", ".svg", ".png") and _seal_of(path) == Seal("figures")
        if is_stale and not any(map(path.samefile, kept)):
            path.unlink()
            log.info("Removed %s, which is no longer part of these results.", path)


def sweep_page(folder: Path) -> Output:
    """Checks that a sweep in this folder would replace nothing of the user's, and returns its page."""
    page = Output(folder / layout.REPORT, "sweep")
    is_begun = _is_record(folder / layout.SWEEP) or (folder / layout.LOCK).exists()
    records = [] if is_begun else [Output(folder / name, "sweep") for name in (layout.SWEEP, layout.TRIALS)]
    check_all([page, *records])
    return page


@contextmanager
def new_recording(path: Path | None) -> Iterator[BinaryIO | None]:
    """Opens a file for a recording, which cannot be made again, and so replaces not even one of ours.

    The file is removed again if nothing is written to it.
    """
    if path is None:
        yield None
        return
    try:
        file = path.open("xb")
    except FileExistsError:
        raise UserError(f"{path} exists already, and is not overwritten. Give --record a new name.") from None
    try:
        with file:
            yield file
    finally:
        if path.stat().st_size:
            log.info("Recorded: %s", path)
        else:
            path.unlink()


def _write(path: Path, content: str | bytes, seal: Seal) -> Path:
    target = _target(path)
    with replacing(target) as partial:
        partial.write_bytes(
            sealed(target, content.encode(errors="replace") if isinstance(content, str) else content, seal)
        )
    return path


def _shorten(name: str) -> str:
    """Cuts the middle out of a name that is too long for a file."""
    while len(os.fsencode(name)) > _LONGEST_NAME:
        name = name[: len(name) // 2] + name[len(name) // 2 + 1 :]
    return name


def _target(path: Path) -> Path:
    """Returns the file that a path leads to, so that writing leaves a link a link."""
    return Path(os.path.realpath(path))


def _seal_of(path: Path) -> Seal | None:
    is_plain = path.is_file() and not path.is_symlink() and os.access(path, os.R_OK)
    return intact_seal(path, path.read_bytes()) if is_plain else None


def _is_writable(path: Path) -> bool:
    return _can_hold(path.parent) and (path.is_file() or not path.exists())


def _can_hold(folder: Path) -> bool:
    """Whether files can be written in a folder, which need not exist yet."""
    nearest = next(one for one in (folder, *folder.parents) if one.exists())
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def _owner(path: Path) -> str | None:
    """Says which kind of our folders keeps this name for a file of its own, even one that is not written yet."""
    for record, (owner, names) in _OUR_FOLDERS.items():
        if path.name.casefold() in names and _is_record(path.with_name(record)):
            return owner
    return None


def _is_record(path: Path) -> bool:
    """Whether this is our JSON file, and not a namesake of the user's."""
    return path.is_file() and bool(re.search(rb'"(format_version|identity)":', path.read_bytes()))


def _is_unsealed_page(content: bytes) -> bool:
    frame = re.sub(rb"<script>.*?</script>", b"", content.replace(b"\r\n", b"\n"), flags=re.DOTALL)
    return xxhash.xxh3_64_hexdigest(frame) in _UNSEALED_PAGES
