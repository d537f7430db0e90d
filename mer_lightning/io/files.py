"""Writing files so that no reader, and no restart after a crash, sees half of one."""

import csv
import errno
import hashlib
import io
import json
import os
import re
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from socket import gethostname
from typing import Any

import xxhash
from filelock import FileLock, Timeout

from mer_lightning.errors import Damaged, UserError, require

# Spreadsheets run a cell that starts like this as a formula, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?(e[+-][0-9]+)?")
_NO_LOCKS = errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yields a name beside `path` to write to, and renames it when the block succeeds.

    A durable file also survives a power cut; what can be rebuilt need not wait for the disk.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name[:50]}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield partial
        if durable:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        _replace(partial, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def _replace(partial: Path, path: Path) -> None:
    """Windows refuses while another process has the file open, as a worker that looks at a fold has for a moment."""
    for pause in (0.01, 0.1, 1):
        with suppress(PermissionError):
            partial.replace(path)
            return
        time.sleep(pause)
    partial.replace(path)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, allow_nan=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
    except ValueError:
        record = None
    if not isinstance(record, dict):
        raise Damaged(f"{path} is damaged: it is not the JSON that was written. Restore it from a copy.")
    return record


def require_format(path: Path, record: Mapping[str, Any], newest: int, keys: Iterable[str] = ()) -> None:
    found = record.get("format_version")
    if isinstance(found, int) and found > newest:
        raise UserError(f"{path} has format {found}, which needs a newer mer-lightning.")
    if not isinstance(found, int) or not record.keys() >= set(keys):
        raise Damaged(f"{path} is damaged: entries are missing. Restore it from a copy.")


def checksums(folder: Path, names: Iterable[str]) -> dict[str, str]:
    """Returns the checksums of text files. Line ends do not count, since git may convert them."""
    texts = {name: (folder / name).read_bytes().replace(b"\r\n", b"\n") for name in names}
    return {name: xxhash.xxh3_64_hexdigest(text) for name, text in texts.items()}


def is_intact(folder: Path, expected: Mapping[str, str]) -> bool:
    """Whether the files are all there, with these `checksums`."""
    try:
        return checksums(folder, expected) == expected
    except FileNotFoundError:
        return False


def as_cell(value: Any) -> Any:
    """Keeps a name text when a spreadsheet opens it. `from_cell` undoes this. A number stays a number."""
    is_formula = isinstance(value, str) and _FORMULA.match(value) and not _NEGATIVE_NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value


def from_cell(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def csv_text(rows: Iterable[Mapping[str, Any]], columns: Sequence[str] = ()) -> str:
    rows = list(rows)
    columns = columns or list(dict.fromkeys(key for row in rows for key in row))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(as_cell, columns))
    writer.writerows([as_cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]], columns: Sequence[str] = ()) -> None:
    with replacing(path) as partial:
        partial.write_bytes(csv_text(rows, columns).encode())


def read_csv(path: Path) -> list[dict[str, str]]:
    """Reads what `write_csv` wrote. Users' tables go through `io.sheets`."""
    try:
        text = path.read_bytes().decode()
        csv.field_size_limit(max(len(text), csv.field_size_limit()))  # all the events of a long video are one cell
        header, *rows = csv.reader(io.StringIO(text, newline=""))
        table = [dict(zip(map(from_cell, header), map(from_cell, row), strict=True)) for row in rows]
    except (ValueError, csv.Error) as error:
        raise Damaged(f"{path} is damaged: it is not the table that was written.") from error
    if not text.endswith("\n"):
        raise Damaged(f"{path} is damaged: it is cut short.")
    return table


def default_cache() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("MER_CACHE") or home / "mer-lightning")


def digest(value: Any) -> str:
    """A stable hash of plain data, as 32 hexadecimal digits."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def derived_seed(*parts: object) -> int:
    return int(digest(parts)[:8], 16)


def stamp(path: Path) -> tuple[int, int, int]:
    """Returns numbers that change with a file's contents, even if it keeps its size and its date is restored."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def file_hash(path: Path) -> bytes:
    return _hash(path.absolute(), stamp(path))


@lru_cache(maxsize=1024)
def _hash(path: Path, version: object) -> bytes:
    """Hashes a file, once for each `version` of it, since the clips of one long video share it."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def safe_name(text: str) -> str:
    """A file name that stays in its folder, and differs for different texts."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", text)[:80]
    return text if plain == text else f"{plain}-{digest(text)[:8]}"


def look_again(folder: Path) -> None:
    """Opens a folder, since NFS otherwise remembers for a minute which files it has."""
    os.scandir(folder).close()


def wait_until_visible(path: Path, seconds: float = 90) -> None:
    """Waits for a file that another node has just written."""
    deadline = time.monotonic() + seconds
    while True:
        for folder in filter(Path.is_dir, (path.parent.parent, path.parent)):
            with suppress(PermissionError):
                look_again(folder)
        if path.exists():
            return
        require(time.monotonic() < deadline, f"{gethostname()} cannot see {path}. It must be on a shared file system.")
        time.sleep(1)


@contextmanager
def _locking(path: Path, timeout: float) -> Iterator[bool]:
    # filelock's other way, a marker file, would outlive a killed process, and the next would wait for ever.
    lock = FileLock(path, fallback_to_soft=False)
    try:
        lock.acquire(timeout=timeout)
    except Timeout:
        yield False
        return
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        raise UserError(
            f"The file system of {path.parent} has no locks ({error.strerror}), which keep jobs apart. Use a folder on "
            "another one for --out and MER_CACHE, or have it mounted with flock."
        ) from error
    try:
        look_again(path.parent)  # the last holder may have been on another node
        yield True
    finally:
        lock.release()


def locked(path: Path) -> AbstractContextManager[object]:
    """Waits until this process holds the lock. The system frees that of a killed process."""
    return _locking(path, timeout=-1)


def try_lock(path: Path) -> AbstractContextManager[bool]:
    """Yields whether this process now holds the lock, without waiting."""
    return _locking(path, timeout=0)
