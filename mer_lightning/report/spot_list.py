"""The pages of `mer spot` in a folder, read back, and the page that lists them."""

import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import av
import numpy as np

from mer_lightning.errors import UserError
from mer_lightning.io import folders
from mer_lightning.io.files import digest, require_format
from mer_lightning.io.folders import numbered_frames
from mer_lightning.labels import NO_EXPRESSION
from mer_lightning.report.page import render_page
from mer_lightning.video.decoding import Video

TICKS = 10_000  # in a second
_SAMPLES = 8
_SAMPLE_BYTES = 64


def packed_times(seconds: Sequence[float] | np.ndarray) -> list[int]:
    """Packs times as small whole numbers: the ten-thousandths of a second since the one before."""
    ticks = [round(TICKS * round(float(time), 4)) for time in seconds]  # rounded as an event's times are
    return np.diff([0, *ticks]).tolist()


def player_of(video: Path, page: Path, steps: list[int]) -> dict[str, Any]:
    """Says where the page should look for a video or a folder of frames, and gives an `identity` of its contents.

    `steps` are the frames' `packed_times` on the timeline.
    """
    place = video.parent.resolve() / video.name
    home = page.parent.resolve()
    # Where the page has left it behind, where it has moved with the page, and beside the page.
    sources = [place.as_uri(), quote(os.fsencode(os.path.relpath(place, home))), quote(os.fsencode(place.name))]
    found = {"sources": sources, "homes": [str(folder) for folder in (home, os.path.abspath(page.parent))]}  # noqa: PTH100
    return found | (_folder(place) if place.is_dir() else _file(place, steps))


def find_video(page: Path, data: dict[str, Any]) -> Path | None:
    """Looks for the video of a page's `data`, first where it would be if both had moved together."""
    player, video = data["player"], Path(data["video"])
    relative = [unquote(source, errors="surrogateescape") for source in player["sources"][1:2]]
    relative += [os.path.relpath(video, home) for home in player["homes"]]
    home = page.parent.resolve()
    for place in (*(Path(os.path.normpath(home / one)) for one in relative), video, home / video.name):
        with suppress(OSError, UserError):
            if "files" in player and _folder(place)["identity"] == player["identity"]:
                return place
            if "samples" in player and _samples(place) == player["samples"]:
                return place
    return None


def _folder(folder: Path) -> dict[str, Any]:
    frames = numbered_frames(folder)
    files = list(frames.values())
    samples = [_samples(file) for file in files[:: max(1, len(files) // _SAMPLES)]]
    return {
        "identity": digest([list(frames), samples]),
        "numbers": list(frames),
        "files": [quote(os.fsencode(file.name)) for file in files],
    }


def _file(video: Path, steps: list[int]) -> dict[str, Any]:
    """Describes a video file. Its own `steps` are given where they differ from the timeline's, as under --fps."""
    with av.open(str(video), options={"protocol_whitelist": "file"}) as container:
        duration = (container.duration or 0) / av.time_base
    own_steps = packed_times(Video(video).times)
    samples = _samples(video)
    return {
        "identity": digest([samples, own_steps]),
        "steps": None if own_steps == steps else own_steps,
        "duration": duration,
        "samples": samples,
    }


def _samples(path: Path) -> list[list[Any]]:
    """A few bytes from all over a file, each run with its place. A hash of the whole would take minutes."""
    samples = []
    with path.open("rb") as file:
        for number in range(_SAMPLES):
            place = file.seek(path.stat().st_size * number // _SAMPLES)
            samples.append([place, list(file.read(_SAMPLE_BYTES))])
    return samples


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
