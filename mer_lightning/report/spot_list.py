"""The pages of `mer spot` in a folder, read back, and the page that lists them."""

import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from mer_lightning.io import folders
from mer_lightning.io.files import digest, require_format
from mer_lightning.labels import NO_EXPRESSION
from mer_lightning.report.page import render_page
from mer_lightning.report.spot_player import TICKS, find_video

FORMAT_VERSION = 1  # of a page's data
_DATA = re.compile(rb'^const DATA = (\{.*"player":.*\});\r?$', re.MULTILINE)
_UNCLASSIFIED = "not classified"


@dataclass(eq=False)
class SpottedVideo:
    """A video, as its `page` knows it from its `data`. Its `path` is None if it is not found."""

    page: Path
    data: dict[str, Any]
    path: Path | None

    @cached_property
    def name(self) -> str:
        """Its path from the page's folder."""
        return Path(os.path.relpath(self.path or self.data["video"], self.page.parent.resolve())).as_posix()

    @cached_property
    def address(self) -> str:
        """Its name in the addresses of `mer check`, which changes when its events do."""
        return "v" + digest(
            [self.name, [[event["onset"], event["offset"], event["label"]] for event in self.data["events"]]]
        )

    @cached_property
    def times(self) -> np.ndarray:
        """Its frames' times (T,), in seconds."""
        return np.cumsum(self.data["steps"]) / TICKS

    @cached_property
    def numbers(self) -> np.ndarray:
        """Its frames' numbers (T,)."""
        return np.array(self.data["player"].get("numbers") or range(len(self.times)))

    def summarise(self, events: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """Makes its row of the list, with these of its events."""
        counts = Counter(event["label"] or _UNCLASSIFIED for event in events)
        minutes, seconds = divmod(round(self.data["seconds"]), 60)
        without_face = sum(((start <= self.times) & (self.times <= end)).sum() for start, end in self.data["noFace"])
        return {
            "file": self.name,
            "link": quote(os.fsencode(self.page.name)),
            "length": f"{minutes}:{seconds:02}",
            "face": 1 - without_face / len(self.times),
            "expressions": counts.total() - counts[NO_EXPRESSION],
            "counts": counts,
            "doubtful": sum(bool(event["warning"]) for event in self.data["events"]),
            "notes": self.data["notes"],
        }


def read_pages(folder: Path) -> list[SpottedVideo]:
    """Reads the videos' pages in a folder, and keeps the newest of each video."""
    videos = {}
    for page in sorted(folders.files(folder, r".*\.html"), key=lambda page: page.stat().st_mtime):
        if found := _DATA.search(page.read_bytes()):
            data = json.loads(found[1])
            if "format_version" not in data:  # a page of release 0.2, whose subject is only the video's name
                data |= {"format_version": 0, "subject": "", "notes": [], "model": None, "options": {}}
            require_format(page, data, FORMAT_VERSION)
            video = SpottedVideo(page, data, find_video(page, data))
            videos[video.name, data["player"]["identity"]] = video
    return [videos[key] for key in sorted(videos)]


def list_page(
    videos: Sequence[dict[str, Any]], failed: Sequence[dict[str, Any]] = (), table: Path | None = None
) -> str:
    """Renders the list of the videos' summaries, and of those that have `failed`. `table` holds their corrections."""
    answers = {answer for video in videos for answer in video["counts"]}
    classes = sorted(answers, key=lambda answer: (answer in (NO_EXPRESSION, _UNCLASSIFIED), answer))
    return render_page("spot_list.html", videos=videos, failed=failed, classes=classes, table=table)
