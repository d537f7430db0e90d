"""Spotting F1 as MEGC2020 defines it, and speed: `python -m benchmarks.spotting MODEL VIDEOS TRUTH.csv`.

The table has a row an event, with its video's file name as `clip`, and `onset`, `offset` and `label`. Every video in
the folder is scored, so that false alarms in those without an event count.
"""

import sys
import time
from pathlib import Path

from mer_lightning.inference.predict import Predictor
from mer_lightning.inference.spot import spot
from mer_lightning.io.sheets import read_table


def overlap(one: tuple[int, int], other: tuple[int, int]) -> float:
    """Intersection over union of inclusive frame intervals."""
    return (min(one[1], other[1]) - max(one[0], other[0]) + 1) / (max(one[1], other[1]) - min(one[0], other[0]) + 1)


def main(model: Path, videos: Path, table: Path) -> None:
    predictor, truth = Predictor(model), read_table(table, ("clip", "onset", "offset", "label"))
    hits = found = 0
    seconds, started = 0.0, time.perf_counter()
    for video in sorted(videos.iterdir()):
        result, _ = spot(predictor, video)
        spans = [(event["onset"], event["offset"]) for event in result["events"]]
        events = [(row.integer("onset"), row.integer("offset")) for row in truth if row["clip"] == video.name]
        hits += sum(any(overlap(event, span) >= 0.5 for span in spans) for event in events)
        found, seconds = found + len(spans), seconds + result["seconds"]
    print(f"TP {hits}, FP {found - hits}, FN {len(truth) - hits}: F1 {2 * hits / (found + len(truth)):.3f}")
    print(f"{seconds / (time.perf_counter() - started):.1f} times real time")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
