"""Spotting F1 as MEGC2020 defines it, and speed: `python -m benchmarks.spotting MODEL VIDEOS TRUTH.csv`.

The table has a row an event, with its video's file name as `clip`, and `onset`, `offset` and `label`. Every video in
the folder is scored, so that false alarms in those without an event count.
"""

import sys
import time
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from mer_lightning.api.inference import load_predictor
from mer_lightning.drawn_faces import animate, draw_face, pulse
from mer_lightning.inference.spot import spot
from mer_lightning.io.sheets import read_table


def overlap(one: tuple[int, int], other: tuple[int, int]) -> float:
    """Intersection over union of inclusive frame intervals."""
    return (min(one[1], other[1]) - max(one[0], other[0]) + 1) / (max(one[1], other[1]) - min(one[0], other[0]) + 1)


def write_video(folder: Path, seconds: int) -> Path:
    """A drawn face that smiles every four seconds, at 640x360 and 30 fps. Returns the folder."""
    rng = np.random.default_rng(0)
    smiles = np.resize(np.pad(3 * pulse(20, 10), 50), 30 * seconds)
    folder.mkdir()
    with av.open(folder / "drawn.mp4", "w") as file:
        stream = file.add_stream("libx264", 30, {"preset": "veryfast"})
        stream.height, stream.width = 360, 640
        for face in animate(draw_face(rng), {12: smiles}, rng):
            frame = np.pad(cv2.resize(face, (160, 192)), ((84, 84), (240, 240)), mode="edge")
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
        file.mux(stream.encode())
    return folder


def _spot_all(model: Path, videos: Path) -> tuple[list[dict[str, Any]], float]:
    predictor = load_predictor(model, None)
    started = time.perf_counter()
    results = [spot(predictor, video)[0] for video in sorted(videos.iterdir())]
    return results, sum(result["seconds"] for result in results) / (time.perf_counter() - started)


def times_real_time(model: Path, videos: Path) -> float:
    """Seconds of the folder's videos that are scanned and classified in one. Imports and loading are not timed."""
    return _spot_all(model, videos)[1]


def main(model: Path, videos: Path, table: Path) -> None:
    truth = read_table(table, ("clip", "onset", "offset", "label"))
    results, speed = _spot_all(model, videos)
    hits = found = 0
    for result in results:
        video = Path(result["file"])
        spans = [(event["onset"], event["offset"]) for event in result["events"]]
        events = [(row.integer("onset"), row.integer("offset")) for row in truth if row["clip"] == video.name]
        hits += sum(any(overlap(event, span) >= 0.5 for span in spans) for event in events)
        found += len(spans)
    print(f"TP {hits}, FP {found - hits}, FN {len(truth) - hits}: F1 {2 * hits / (found + len(truth)):.3f}")
    print(f"{speed:.1f} times real time")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
