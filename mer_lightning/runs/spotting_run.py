"""The folder of a spotting evaluation: its record, its finished videos, and its tables."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mer_lightning.errors import Damaged, OtherRun, require
from mer_lightning.io import layout
from mer_lightning.io.files import digest, read_csv, read_json, require_format, safe_name, try_lock, write_json

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1
_WHAT_DIFFERS = {"model": "another model or face detector", "spotter": "another version of the spotter"}
_KEYS = *_WHAT_DIFFERS, "data", "videos"
_TAKEN = (
    *(layout.EVENTS, layout.TRUTH, layout.METRICS, layout.PROBLEMS, layout.SPOTTED),
    *(layout.RUN, layout.SWEEP),
)
_NUMBERS = "onset", "apex", "offset", "time"


class SpottingRun:
    """The folder that `evaluate` writes for long videos, opened for reading. It can stand wherever its path can.

    Args:
        folder: The folder that holds `spotting.json`.

    Attributes:
        folder: Its absolute path.
        record: What `spotting.json` held when it was opened.

    Raises:
        UserError: If the folder holds no spotting evaluation, or one of a newer release.

    Example:
        >>> import mer_lightning as mer
        >>> run = mer.SpottingRun("runs/long")
        >>> f1 = run.metrics["f1"]
        >>> counts = run.events.groupby("video")["onset"].count()
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser().absolute()
        require(self.exists(self.folder), f"{self.folder} holds no score of spotting: it has no {layout.SPOTTING}.")
        self.record = read_json(self.folder / layout.SPOTTING)
        require_format(self.folder / layout.SPOTTING, self.record, FORMAT_VERSION, _KEYS)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"SpottingRun({str(self.folder)!r})"

    @staticmethod
    def exists(folder: Path) -> bool:
        """Whether a folder holds a spotting evaluation."""
        return (folder / layout.SPOTTING).is_file()

    @property
    def metrics(self) -> dict[str, Any] | None:
        """The scores of the spotted events against the true ones; None until every video is done."""
        path = self.folder / layout.METRICS
        return read_json(path) if path.exists() else None

    @property
    def events(self) -> "pd.DataFrame":
        """The spotted events, a row each. A video without any has one row with an empty onset and offset."""
        return self._table(layout.EVENTS)

    @property
    def truth(self) -> "pd.DataFrame":
        """The true events, a row each. A video without any has one row with an empty onset and offset."""
        return self._table(layout.TRUTH)

    @property
    def problems(self) -> "pd.DataFrame":
        """The videos' problems, a row each, with the columns `clip`, `kind` and `message`."""
        return self._table(layout.PROBLEMS)

    def _table(self, name: str) -> "pd.DataFrame":
        import pandas as pd

        require((self.folder / name).exists(), f"{self.folder} is not finished. Repeat its command with --resume.")
        table = pd.DataFrame(read_csv(self.folder / name))
        numbers = [column for column in table if column in _NUMBERS or column.startswith("p_")]
        table[numbers] = table[numbers].apply(pd.to_numeric)
        return table

    def finished(self) -> dict[str, dict[str, Any]]:
        """Returns the finished videos by name, each with the hash of its `content` and what was `found` in it.

        A damaged result is left out, so that its video is spotted again.
        """
        results = {}
        for path in sorted((self.folder / layout.SPOTTED).glob("*.json")):
            with suppress(Damaged, KeyError):
                result = read_json(path)
                results[result["name"]] = {key: result[key] for key in ("content", "found")}
        return results

    def finish(self, name: str, content: str, found: dict[str, Any]) -> None:
        """Stores what was `found` in one video, with the hash of its `content`."""
        path = self.folder / layout.SPOTTED / f"{safe_name(name)}.json"
        write_json(path, {"name": name, "content": content, "found": found})


def default_folder(root: Path, record: dict[str, Any], contents: Mapping[str, str]) -> Path:
    """Names the default folder. The same command finds it again, and data that has changed since gets a new one."""
    named = Path("runs", f"spotting-{digest([str(root), *(record[key] for key in _WHAT_DIFFERS)])[:8]}")
    try:
        _check(named, record, contents)
    except OtherRun:
        return named.with_name(f"{named.name}-{digest([record, contents])[:6]}")
    return named


@contextmanager
def opened(folder: Path, record: dict[str, Any], contents: Mapping[str, str]) -> Iterator[SpottingRun]:
    """Creates or reopens the folder, and locks it for this process. `contents` has a hash of each readable video."""
    _check(folder, record, contents)
    folder.mkdir(parents=True, exist_ok=True)
    with try_lock(folder / layout.SPOTTING_LOCK) as is_ours:
        require(is_ours, f"Another command is working in {folder}. Wait for it to end.")
        _check(folder, record, contents)
        write_json(folder / layout.SPOTTING, {"format_version": FORMAT_VERSION, **record})
        yield SpottingRun(folder)


def _check(folder: Path, record: dict[str, Any], contents: Mapping[str, str]) -> None:
    """Refuses a folder that holds other work.

    Until there is a score, the data may be mended, as long as the finished videos stay in it unchanged.
    """

    def refuse(is_so: object, what: str) -> None:
        require(not is_so, f"{folder} {what}. Use another --out.", OtherRun)

    refuse(folder.is_file(), "is a file, but must be a folder")
    if not SpottingRun.exists(folder):
        taken = [name for name in _TAKEN if (folder / name).exists()]
        refuse(taken, f"holds no score of spotting, but {', '.join(taken)}, which must not be lost")
        return
    run = SpottingRun(folder)
    for key, what in _WHAT_DIFFERS.items():
        refuse(run.record[key] != record[key], f"holds the events of {what}")
    changed = [name for name, result in run.finished().items() if contents.get(name) != result["content"]]
    refuse(changed, f"holds the events of other data: {''.join(changed[:1])} has changed, or is no longer there")
    has_score = (folder / layout.METRICS).exists()
    refuse(has_score and run.record["data"] != record["data"], "holds the score of other videos or other true events")
