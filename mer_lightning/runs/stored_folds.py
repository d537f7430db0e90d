"""A run's folds, which are stored once, since a splitter may give others each time that it is asked."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mer_lightning.errors import Damaged
from mer_lightning.evaluation.splitters import Fold
from mer_lightning.io import layout
from mer_lightning.io.files import digest, read_json, write_text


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
