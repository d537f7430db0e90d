"""Finding a page's video or folder of frames again, and telling it from any other."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import av
import numpy as np

from mer_lightning.errors import UserError
from mer_lightning.io.files import digest
from mer_lightning.io.folders import numbered_frames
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
