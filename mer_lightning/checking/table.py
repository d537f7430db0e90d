"""A study's `corrected.csv`, which is the only place where corrections are kept.

Every edit reads the file, changes one video's rows and replaces the file, under a lock. So other tabs, other servers
and a spreadsheet may write it in between.
"""

import os
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mer_lightning.checking.corrections import OWN_COLUMNS, Work
from mer_lightning.errors import require
from mer_lightning.io.files import csv_text, locked, replacing, stamp
from mer_lightning.io.sheets import Row, read_table
from mer_lightning.readers.checked import TRUE
from mer_lightning.readers.marked import path_from
from mer_lightning.report.spot_list import SpottedVideo

NAME = "corrected.csv"
_TITLES = {name: name for name in OWN_COLUMNS} | {"noteid": "note_id", "notespotted": "note_spotted"}


def read_rows(path: Path) -> list[Row]:
    return read_table(path, ("video", "onset", "offset", "label"), {name: name for name in OWN_COLUMNS})


class Table:
    """The corrections of the `videos` that were spotted into a folder."""

    def __init__(self, folder: Path, videos: Sequence[SpottedVideo]) -> None:
        self.path = folder / NAME
        self.videos = videos
        self._guard = threading.RLock()
        self._stamp: object = None
        self._titles = dict(_TITLES)
        self.rows: dict[SpottedVideo | None, list[Row]] = defaultdict(list)  # under None, those of other videos

    def read(self, video: SpottedVideo) -> Work:
        with self._guard:
            self._load()
            for row in self.rows[None]:
                require(
                    row["video"] != _name_in_table(video),
                    f"{row.place} is of another video that had this path. Give those rows that video's new path, or "
                    "remove them. If it is the same recording, empty their note_id.",
                )
            return Work.read(video, self.rows[video])

    def is_finished(self, video: SpottedVideo) -> bool:
        with self._guard:
            return any(row["finished"].casefold() in TRUE for row in self.rows[video][:1])

    def edit(self, video: SpottedVideo, edit: dict[str, Any]) -> None:
        with self.editing():
            work = self.read(video)
            work.apply(edit)
            self.put(work)

    def put(self, work: Work) -> None:
        """Replaces a video's rows, while `editing`."""
        whose = {"video": _name_in_table(work.video), "noteid": _identify(work.video)}
        self.rows[work.video] = [Row(cells | whose, str(self.path), self._titles) for cells in work.rows()]

    def add_titles(self, rows: Sequence[Row]) -> None:
        """Makes room for the user's own columns of these rows."""
        for row in rows:
            self._titles.update({name: title for name, title in row.titles.items() if name not in self._titles})

    @contextmanager
    def editing(self) -> Iterator[None]:
        """Brings `rows` up to date, and writes them when the block succeeds."""
        with self._guard, locked(self.path.with_name(f".{NAME}.lock")):
            self._load()
            before = dict(self.rows)
            try:
                yield
                is_moved = any(row["video"] != _name_in_table(one) for one in self.videos for row in self.rows[one])
                if is_moved or any(rows != before.get(video, []) for video, rows in self.rows.items()):
                    self._write()
            except BaseException:
                self._stamp = None  # so that only what is on disk is ever shown
                raise

    def _load(self) -> None:
        now = stamp(self.path) if self.path.exists() else ()
        if now == self._stamp:
            return
        rows = read_rows(self.path) if now else []
        self._titles = dict(_TITLES)
        self.add_titles(rows[:1])
        owners = {key: self.find_owner(*key) for key in {(row["video"], row["noteid"]) for row in rows}}
        self.rows.clear()
        for row in rows:
            self.rows[owners[row["video"], row["noteid"]]].append(row)
        self._stamp = now

    def find_owner(self, name: str, identity: str) -> SpottedVideo | None:
        """Finds the video that has this path, or else the only one with these contents if there is none at the path."""
        alike = [video for video in self.videos if identity in ("", _identify(video))]
        if named := [video for video in alike if _name_in_table(video) == name]:
            return named[0]
        path = path_from(self.path, name)
        if os.path.exists(path):  # noqa: PTH110, since a cell may hold what no path can
            return next((video for video in alike if video.path and path.samefile(video.path)), None)
        return alike[0] if identity and len(alike) == 1 else None

    def _write(self) -> None:
        for video in self.videos:
            for row in self.rows[video]:
                row.cells.update(video=_name_in_table(video), noteid=_identify(video))
        rows = [row.cells for video in (None, *self.videos) for row in self.rows[video]]
        titles = self._titles | {name: name for name in ("cropped", "fps") if any(name in row for row in rows)}
        titled = ({title: row.get(name) for name, title in titles.items()} for row in rows)
        text = csv_text(titled, list(titles.values()))
        with replacing(self.path.resolve()) as partial:
            # Without the mark of UTF-8, Excel garbles other letters.
            partial.write_bytes(text.encode("ascii" if text.isascii() else "utf-8-sig", errors="replace"))
        self._stamp = stamp(self.path)


def _name_in_table(video: SpottedVideo) -> str:
    """Returns a video's path as `mer spot` prints it, with an escape for each byte that is not UTF-8."""
    return video.name.encode(errors="backslashreplace").decode()


def _identify(video: SpottedVideo) -> str:
    return f"v{video.data['player']['identity'][:16]}"  # with a letter, or a spreadsheet could take it for a number
