"""A run's folds as they are stored: the split, each fold's folder, and its embeddings."""

import json
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from mer_lightning.errors import Damaged, UserError, require
from mer_lightning.evaluation.splitters import Fold
from mer_lightning.io import layout
from mer_lightning.io.files import (
    checksums,
    digest,
    file_hash,
    is_intact,
    read_json,
    replacing,
    stamp,
    try_lock,
    write_json,
    write_text,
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


def as_plain(folds: Iterable[Fold]) -> dict[str, Any]:
    """Returns folds as `folds.json` holds them: by each fold's name, the positions of its clips among all the run's."""
    return {fold.name: {side: list(getattr(fold, side)) for side in layout.CLIPS} for fold in folds}


def store_folds(folder: Path, record: Mapping[str, Any], folds: Sequence[Fold]) -> None:
    """Writes the folds unless the run has its own. A damaged file is made again only from the very same folds."""
    if _read(folder, record) is not None:
        return
    if digest(as_plain(folds)) != record["folds_hash"]:
        raise Damaged(
            f"{folder / layout.FOLDS} is damaged or missing, and the protocol now gives other folds than it held. "
            "Restore it from a copy, or use another --out."
        )
    write_text(folder / layout.FOLDS, json.dumps(as_plain(folds)) + "\n")


def stored_folds(folder: Path, record: Mapping[str, Any]) -> list[Fold]:
    plain = _read(folder, record)
    if plain is None:
        raise Damaged(f"{folder / layout.FOLDS} is damaged or missing. Repeat its command with --resume.")
    return [Fold(name, **{side: tuple(rows) for side, rows in sides.items()}) for name, sides in plain.items()]


def _read(folder: Path, record: Mapping[str, Any]) -> dict[str, Any] | None:
    with suppress(FileNotFoundError, Damaged):
        plain = read_json(folder / layout.FOLDS)
        if digest(plain) == record.get("folds_hash"):
            return plain
    return None


def clips_hash(names: Iterable[Iterable[object]]) -> str:
    """A hash of clips, each given by its dataset, subject and own name, in any order."""
    return digest(sorted([str(part or "") for part in name] for name in names))


class FoldEmbeddings(NamedTuple):
    """Points in the space of one fold's model, which no other fold shares.

    Attributes:
        test: (clips, D), in the order of the fold's predictions.
        centres: (classes, D), each the mean of some training clips of a class.
        classes: Their names, (classes,).
    """

    test: np.ndarray
    centres: np.ndarray
    classes: np.ndarray


def write_embeddings(fold_run: FoldRun, embeddings: FoldEmbeddings) -> None:
    with replacing(fold_run.folder / layout.EMBEDDINGS) as partial, partial.open("wb") as file:
        np.savez(file, **embeddings._asdict())


def has_embeddings(fold_run: FoldRun) -> bool:
    return (fold_run.folder / layout.EMBEDDINGS).exists() and "embeddings" in fold_run.record() and fold_run.finished


def read_embeddings(fold_run: FoldRun) -> FoldEmbeddings:
    path = fold_run.folder / layout.EMBEDDINGS
    again = "Delete the fold's folder and repeat its command with --resume, which trains it again."
    require(
        fold_run.finished,
        f"{fold_run.folder} is damaged or missing, so its embeddings cannot be read. {again}",
        Damaged,
    )
    require(
        has_embeddings(fold_run),
        f"{fold_run.folder} has no embeddings. A network of your own gives them by returning "
        "{'logits': ..., 'features': ...} from forward. Train it again into another --out, as also if an "
        "earlier release made the run, or the file was deleted or left out of a bundle. Estimators, MapSVM, Linear and "
        "a mean of several models have none.",
    )
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return FoldEmbeddings(*(arrays[name] for name in FoldEmbeddings._fields))
    except (zipfile.BadZipFile, ValueError, KeyError) as error:
        raise Damaged(f"{path} is damaged. {again}") from error


def embeddings_table(fold_runs: list[FoldRun], predictions: pd.DataFrame, label: str) -> pd.DataFrame:
    """Returns a table with a row for each prediction: its names, its column `label`, and `feature_0` and so on."""
    names = predictions.reindex(columns=[*CLIP_COLUMNS, "seed", "fold", label])
    by_name = {(fold_run.seed, fold_run.fold): fold_run for fold_run in fold_runs}
    parts = [
        pd.DataFrame(read_embeddings(by_name[seed, fold]).test, rows.index)
        for (seed, fold), rows in names.groupby(["seed", "fold"], sort=False)
    ]
    return names.join(pd.concat(parts).add_prefix("feature_")) if parts else names
