"""What it costs to take clips from one long video."""

import shutil
import time
from pathlib import Path
from statistics import median

import av
import cv2
import numpy as np
import torch

from mer_lightning import readers
from mer_lightning.clip import Clip
from mer_lightning.drawn_faces import film, pulse
from mer_lightning.io.files import write_csv
from mer_lightning.preprocess.prepare import prepare
from mer_lightning.preprocess.recipe import Recipe
from mer_lightning.synthetic.portrait import Portrait

_FRAMES, _CLIP = 9000, 30
_KEYFRAME_EVERY = 250  # x264's default


def _write(path: Path, height: int) -> None:
    """Five minutes of H.264 at 30 fps: one group of pictures, repeated."""
    rng, once = np.random.default_rng(0), path.with_suffix(".once.mp4")
    frames = film(Portrait(rng), (12,), np.resize(0.025 * pulse(25, 12), _KEYFRAME_EVERY), rng)
    with av.open(once, "w") as file:
        stream = file.add_stream("libx264", 30, {"preset": "veryfast", "sc_threshold": "0"})
        stream.codec_context.height, stream.codec_context.width = height, height * 5 // 6
        for frame in frames:
            file.mux(
                stream.encode(
                    av.VideoFrame.from_ndarray(cv2.resize(frame, (stream.codec_context.width, height)), "gray")
                )
            )
        file.mux(stream.encode())
    with av.open(path, "w") as file:
        with av.open(once) as source:
            stream = file.add_stream_from_template(source.streams.video[0])
        for start in range(0, _FRAMES, _KEYFRAME_EVERY):
            with av.open(once) as source:
                for packet in filter(lambda packet: packet.size, source.demux()):
                    shift = round(start / 30 / packet.time_base)
                    packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                    file.mux(packet)


def clip_seconds(path: Path, height: int) -> tuple[float, float]:
    """To prepare the first and the last second of a new file. The last is as far from a keyframe as a clip can be."""
    _write(path, height)

    def seconds(onset: int, attempt: int) -> float:
        copy = Path(shutil.copy(path, path.with_suffix(f".{onset}.{attempt}.mp4")))
        clip = Clip("", None, "", None, copy, onset=onset, offset=onset + _CLIP - 1, cropped=True)
        started = time.perf_counter()
        prepare([clip], Recipe(), path.parent / "cache", torch.device("cpu"))
        return time.perf_counter() - started

    start, end = (median(seconds(onset, attempt) for attempt in range(5)) for onset in (0, _FRAMES - _CLIP))
    return start, end


def listing_seconds(folder: Path, clips: int) -> float:
    (folder / "listed.mp4").touch()
    rows = ({"path": "listed.mp4", "subject": i % 7, "onset": 10 * i, "offset": 10 * i + 9} for i in range(clips))
    write_csv(folder / "listed.csv", rows)
    started = time.perf_counter()
    readers.list_clips(readers.Manifest(), folder / "listed.csv")
    return time.perf_counter() - started
