"""How fast `mer spot` is."""

import time
from pathlib import Path

import av
import cv2
import numpy as np

from mer_lightning.api.inference import load_predictor
from mer_lightning.drawn_faces import film, pulse
from mer_lightning.inference.spot import spot
from mer_lightning.synthetic.portrait import Portrait


def write_video(folder: Path, seconds: int) -> Path:
    """A drawn face that smiles every four seconds, at 640x360 and 30 fps. Returns the folder."""
    rng = np.random.default_rng(1)  # the detector finds only about half of the drawn faces, and this is one
    smiles = np.resize(np.pad(0.075 * pulse(20, 10), 50), 30 * seconds)
    folder.mkdir()
    with av.open(folder / "drawn.mp4", "w") as file:
        stream = file.add_stream("libx264", 30, {"preset": "veryfast"})
        stream.codec_context.height, stream.codec_context.width = 360, 640
        for face in film(Portrait(rng), (12,), smiles, rng):
            frame = np.pad(cv2.resize(face, (160, 192)), ((84, 84), (240, 240)), mode="edge")
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
        file.mux(stream.encode())
    return folder


def times_real_time(model: Path, videos: Path) -> float:
    """Seconds of the folder's videos that are scanned and classified in one. Imports and loading are not timed."""
    predictor = load_predictor(model, None)
    started = time.perf_counter()
    seconds = sum(spot(predictor, video)[0]["seconds"] for video in sorted(videos.iterdir()))
    return seconds / (time.perf_counter() - started)
