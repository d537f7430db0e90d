"""Writing files so that no reader, and no restart after a crash, sees half of one."""

import csv
import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mer_lightning.errors import UserError, require

# Spreadsheets run a cell that starts like this as a formula, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yields a name beside `path` to write to, and renames it when the block succeeds.

    A durable file also survives a power cut; what can be rebuilt need not wait for the disk.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield partial
        if durable:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged: it is not valid JSON. Restore it from a copy.") from error


def require_format(path: Path, record: Mapping[str, Any], newest: int) -> None:
    found = record["format_version"]
    require(found <= newest, f"{path} has format {found}, which needs a newer mer-lightning.")


def as_cell(value: Any) -> Any:
    """Keeps a name text when a spreadsheet opens it. `from_cell` undoes this."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def from_cell(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]], columns: Sequence[str] = ()) -> None:
    rows = list(rows)
    columns = columns or list(dict.fromkeys(key for row in rows for key in row))
    with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(as_cell, columns))
        writer.writerows([as_cell(row.get(column)) for column in columns] for row in rows)


def read_csv(path: Path) -> list[dict[str, str]]:
    """Reads what `write_csv` wrote. Users' tables go through `readers.sheets`."""
    with path.open(newline="", encoding="utf-8") as file:
        return [{key: from_cell(value) for key, value in row.items()} for row in csv.DictReader(file)]


def digest(value: Any) -> str:
    """A stable hash of plain data, as 32 hexadecimal digits."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def derived_seed(*parts: object) -> int:
    return int(digest(parts)[:8], 16)


def stamp(path: Path) -> tuple[int, int, int]:
    """Changes with the file's contents, even if it is replaced by one of the same size with its date restored."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def file_hash(path: Path) -> bytes:
    return _hash(path.absolute(), stamp(path))


@lru_cache(maxsize=64)
def _hash(path: Path, version: object) -> bytes:
    """The clips of one long video share it."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def safe_name(text: str) -> str:
    """A file name that stays in its folder, and differs for different texts."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", text)[:80]
    return text if plain == text else f"{plain}-{digest(text)[:8]}"


@contextmanager
def claim(path: Path) -> Iterator[bool]:
    """Yields whether this process now holds the lock, without waiting. The system frees that of a killed process."""
    lock = FileLock(path)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        yield False
        return
    try:
        yield True
    finally:
        lock.release()
