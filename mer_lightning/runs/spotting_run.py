"""The events of a run of the task spotting, or of a folder that has `spotting.json` in place of `run.json`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mer_lightning.errors import require
from mer_lightning.io import layout
from mer_lightning.io.files import read_csv, read_json, require_format

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1
_NUMBERS = "onset", "apex", "offset", "time", "confidence"


class SpottingRun:
    """A folder of spotted events, opened for reading. It can stand wherever its path can.

    `Run` has all the same, and more. Only this class opens the folders that `evaluate` wrote up to release 0.2.0.

    Args:
        folder: The folder that holds `events.csv`.

    Raises:
        UserError: If the folder holds no score of spotting, or one of a newer release.

    Example:
        >>> import mer_lightning as mer
        >>> run = mer.SpottingRun("runs/long")
        >>> f1 = run.metrics["f1"]
        >>> counts = run.events.groupby("video")["onset"].count()
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser().absolute()
        path = self.folder / (layout.SPOTTING if self.exists(self.folder) else layout.RUN)
        require(path.is_file(), f"{self.folder} holds no score of spotting: it has no {layout.RUN}.")
        self.record = read_json(path)
        if self.exists(self.folder):
            require_format(path, self.record, FORMAT_VERSION, ("model", "spotter", "data", "videos"))

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"SpottingRun({str(self.folder)!r})"

    @staticmethod
    def exists(folder: Path) -> bool:
        """Whether a folder holds a score of spotting that is no run."""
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

        require((self.folder / name).exists(), f"{self.folder} has no {name}: it is unfinished, or not of spotting.")
        table = pd.DataFrame(read_csv(self.folder / name))
        numbers = [column for column in table if column in _NUMBERS or column.startswith("p_")]
        table[numbers] = table[numbers].apply(pd.to_numeric)
        return table
