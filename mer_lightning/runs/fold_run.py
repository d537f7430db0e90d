"""A fold's folder, and whether what it holds is whole and belongs to its run."""

import zipfile
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from mer_lightning.errors import UserError
from mer_lightning.io import layout
from mer_lightning.io.files import (
    checksums,
    digest,
    file_hash,
    is_intact,
    read_json,
    stamp,
    try_lock,
    write_json,
)
from mer_lightning.upgrade import upgrade_fold

CLIP_COLUMNS = ("dataset", "subject", "clip")
_TABLES = (layout.CLIPS["test"], layout.PREDICTIONS, layout.CURVES, *layout.OTHER_PREDICTIONS.values())
_BINARIES = {"weights": layout.WEIGHTS, "embeddings": layout.EMBEDDINGS}  # by their keys in fold.json


@dataclass(frozen=True)
class FoldRun:
    """The folder of one fold of one seed.

    `run_identity` is the run's hash, and `run_format` the format that it began in.
    """

    run: Path
    seed: int
    fold: str
    run_identity: str
    run_format: int

    @property
    def name(self) -> str:
        return f"seed_{self.seed}/{self.fold}"

    @property
    def folder(self) -> Path:
        return self.run / self.name

    @property
    def identity(self) -> str:
        return digest([self.run_identity, self.name])

    def record(self) -> dict[str, Any]:
        """Returns what `fold.json` holds, or nothing if that is missing or damaged."""
        try:
            return upgrade_fold(read_json(self.folder / layout.FOLD), self.folder, self.identity, self.run_format)
        except (OSError, UserError):
            return {}

    def begin(self) -> None:
        """Marks the fold as this run's and unfinished, and clears all that an earlier try left but its checkpoint."""
        write_json(self.folder / layout.FOLD, {"identity": self.identity})
        names = layout.ERROR, *_BINARIES.values(), layout.PREDICTIONS, *layout.OTHER_PREDICTIONS.values()
        for stale in (*(self.folder / name for name in names), *self.folder.glob(".*.partial")):
            stale.unlink(missing_ok=True)

    def note(self, text: str) -> None:
        """Adds a line to the fold's log."""
        with (self.folder / layout.LOG).open("a", encoding="utf-8") as file:
            file.write(f"{datetime.now():%Y-%m-%d %H:%M:%S}  {text}\n")

    def finish(self, **record: Any) -> None:
        """Marks the fold as finished, with the checksums of its files. It is the fold's last step."""
        tables = checksums(self.folder, [name for name in _TABLES if (self.folder / name).exists()])
        for key, path in self._binaries().items():
            record[key] = {"hash": file_hash(path).hex(), "stamp": stamp(path)[:2]}
        write_json(self.folder / layout.FOLD, {"identity": self.identity, **record, "checksums": tables})
        (self.folder / layout.RESUME).unlink(missing_ok=True)
        self.note("finished")

    def _binaries(self) -> dict[str, Path]:
        return {key: self.folder / name for key, name in _BINARIES.items() if (self.folder / name).exists()}

    @property
    def foreign(self) -> bool:
        """Whether the folder holds a fold of another run, seed or name."""
        record = self.record()
        return bool(record) and record.get("identity") != self.identity

    @property
    def finished(self) -> bool:
        """Whether the fold is trained and its files are whole.

        Its weights or embeddings may be deleted, but not damaged.
        """
        record = self.record()
        if record.get("identity") != self.identity:
            return False
        if not all(_is_intact(path, record.get(key)) for key, path in self._binaries().items()):
            return False
        return "checksums" in record and is_intact(self.folder, record["checksums"])

    def try_lock(self) -> AbstractContextManager[bool]:
        """Yields whether this process now has the fold to itself."""
        self.folder.mkdir(parents=True, exist_ok=True)
        return try_lock(self.folder / layout.LOCK)

    def state(self) -> Literal["done", "foreign", "running", "failed", "damaged", "interrupted", "waiting"]:
        if self.finished:
            return "done"
        if self.foreign:
            return "foreign"
        if not (self.folder / layout.LOG).exists():
            return "waiting"
        with self.try_lock() as free:
            if not free:
                return "running"
        if (self.folder / layout.ERROR).exists():
            return "failed"
        return "damaged" if "checksums" in self.record() else "interrupted"


def _is_intact(binary: Path, recorded: dict[str, Any] | None) -> bool:
    """Whether a file is as it was recorded. Weights can be gigabytes, so they are read only if size or date differ."""
    if recorded is None:
        return zipfile.is_zipfile(binary)
    return list(stamp(binary)[:2]) == recorded["stamp"] or file_hash(binary).hex() == recorded["hash"]
