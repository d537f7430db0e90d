"""Helping the page of `mer spot` to find its video or its folder of frames, and to tell it from any other."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import av
import numpy as np

from mer_lightning.io.files import digest
from mer_lightning.io.folders import numbered_frames
from mer_lightning.video.decoding import Video

# What at least some browsers play, in FFmpeg's names. The page itself finds out whether this one does.
_CONTAINERS = {"mp4", "matroska", "ogg"}
_CODECS = {"h264", "hevc", "vp8", "vp9", "av1"}
_EVERY_FRAME_ON_TIME = "-fps_mode", "passthrough", "-enc_time_base:v", "1/90000"
_PLAYABLE = "-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-pix_fmt", "yuv420p"  # which needs even sides
_QUICK_TO_SEEK = "-g", "15"
_TICKS = 10_000  # in a second
_SAMPLES = 8
_SAMPLE_BYTES = 64


def packed_times(seconds: Sequence[float] | np.ndarray) -> list[int]:
    """Packs times as small whole numbers: the ten-thousandths of a second since the one before."""
    ticks = [round(_TICKS * round(float(time), 4)) for time in seconds]  # rounded as an event's times are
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
    return found | (_folder(place) if place.is_dir() else _file(place, home, steps, sources))


def _folder(folder: Path) -> dict[str, Any]:
    frames = numbered_frames(folder)
    files = list(frames.values())
    samples = [_samples(file) for file in files[:: max(1, len(files) // _SAMPLES)]]
    return {
        "identity": digest([list(frames), samples]),
        "numbers": list(frames),
        "files": [quote(os.fsencode(file.name)) for file in files],
        "format": f"{files[0].suffix} files",
    }


def _file(video: Path, home: Path, steps: list[int], sources: list[str]) -> dict[str, Any]:
    """Describes a video file for the player.

    Its own `steps` are given where they differ from the timeline's, as under --fps.
    """
    with av.open(str(video), options={"protocol_whitelist": "file"}) as container:
        stream = container.streams.best("video")
        assert stream and stream.codec_context
        codec = stream.codec_context.codec.canonical_name
        is_playable = codec in _CODECS and not _CONTAINERS.isdisjoint(container.format.name.split(","))
        duration = (container.duration or 0) / av.time_base
    own_steps = packed_times(Video(video).times)
    samples = _samples(video)
    identity = digest([samples, own_steps])
    copy = f"playable-{identity[:12]}.mp4"
    convert = ["ffmpeg", "-i", str(video), *_EVERY_FRAME_ON_TIME, *_PLAYABLE, *_QUICK_TO_SEEK, str(home / copy)]
    return {
        "identity": identity,
        "sources": sources if is_playable else [],
        "steps": None if own_steps == steps else own_steps,
        "duration": duration,
        "size": video.stat().st_size,
        "samples": samples,
        "format": f"{codec} in {video.suffix or 'this container'}",
        "copy": copy,
        "convert": shlex.join(convert),
    }


def _samples(path: Path) -> list[tuple[int, list[int]]]:
    """A few bytes from all over a file, each run with its place. A hash of the whole would take minutes."""
    samples = []
    with path.open("rb") as file:
        for number in range(_SAMPLES):
            place = file.seek(path.stat().st_size * number // _SAMPLES)
            samples.append((place, list(file.read(_SAMPLE_BYTES))))
    return samples
