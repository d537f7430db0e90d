"""What spotting has found in each video, stored as the video ends, so that a long job can go on after a failure."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from mer_lightning.io.files import digest, replacing, stamp

FOLDER = ".spotted"


@dataclass(frozen=True)
class Spotted:
    """One video's `result` as `mer spot --json` prints it, the text of its `page`, and the columns of its `trace`."""

    result: dict[str, Any]
    page: str = ""
    trace: dict[str, np.ndarray] = field(default_factory=dict)
    is_reused: bool = False


class Store:
    """The results beside the outputs in `folder`, which hold as long as their video and the `settings` are the same."""

    def __init__(self, folder: Path, settings: object) -> None:
        self.folder = folder / FOLDER
        self._settings = settings

    def make_key(self, video: Path, subject: str) -> str:
        files = sorted(video.iterdir()) if video.is_dir() else [video]
        return digest([self._settings, str(video), subject, [[str(file.absolute()), stamp(file)] for file in files]])

    def read(self, video: Path, key: str) -> Spotted | None:
        with suppress(OSError, ValueError, EOFError, BadZipFile), np.load(self._name(video)) as arrays:
            record = json.loads(arrays["record"].tobytes())
            if record["key"] == key:
                trace = {name: arrays[f"arr_{index}"] for index, name in enumerate(record["columns"])}
                return Spotted(record["result"], record["page"], trace, is_reused=True)
        return None

    def write(self, video: Path, key: str, spotted: Spotted) -> None:
        record = json.dumps({"key": key, "result": spotted.result, "page": spotted.page, "columns": [*spotted.trace]})
        with replacing(self._name(video)) as partial, partial.open("wb") as file:
            np.savez(file, *spotted.trace.values(), record=np.frombuffer(record.encode(), np.uint8))

    def _name(self, video: Path) -> Path:
        return self.folder / f"{digest(os.path.relpath(video, self.folder))}.npz"
