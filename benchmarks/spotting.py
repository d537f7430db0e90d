"""How many of the motions that `benchmarks.written_in` wrote into real videos are found, and what else is reported.

A motion is found at an IoU of 0.5. The untouched originals show how often that happens by chance, and how many events
the actors' own movements give. Intervals are 95%, from resampling actors.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from mer_lightning.api.inference import load_predictor
from mer_lightning.evaluation.bootstrap import draw_subjects, interval
from mer_lightning.evaluation.event_matching import match
from mer_lightning.inference.spot import spot
from mer_lightning.io.files import read_csv
from mer_lightning.labels import NO_EXPRESSION
from mer_lightning.report.text import print_table

Event = dict[str, Any]
Ratios = Iterable[tuple[str, float, float]]  # each a title, a count and what it is a share of


def _hits(true: list[Event], spotted: list[Event]) -> list[Event | None]:
    """For each true event, the one that hits it."""
    spans = [[(int(event["onset"]), int(event["offset"])) for event in events] for events in (true, spotted)]
    pairs = dict(match(*spans))
    return [spotted[pairs[i]] if i in pairs else None for i in range(len(true))]


def _has_emotion(event: Event | None) -> bool:
    return event is not None and event["prediction"] not in (None, NO_EXPRESSION)


def _of_motions(true: list[Event], spotted: list[Event], in_original: list[Event]) -> Ratios:
    for motion, hit, chance in zip(true, _hits(true, spotted), _hits(true, in_original), strict=True):
        found = hit is not None
        yield "motions found", found, 1
        yield f"motions found, the mouth {motion['mouth']}", found, 1
        yield f"motions found, {'under' if float(motion['size']) < 0.035 else 'over'} 0.035 eye distances", found, 1
        yield "motions found, by chance: in the untouched video", chance is not None, 1
        yield "motions found, less those by chance", found - (chance is not None), 1
        yield "motions found, with an emotion", _has_emotion(hit), 1
        yield "motions found, with an emotion, by chance", _has_emotion(chance), 1
        yield "right class, of those found", hit is not None and hit["prediction"] == motion["label"], found


def _of_untouched(result: dict[str, Any], group: str) -> Ratios:
    minutes = result["seconds"] / 60
    yield f"{group} videos: events a minute", len(result["events"]), minutes
    yield f"{group} videos: events a minute, with an emotion", sum(map(_has_emotion, result["events"])), minutes


def _row(title: str, by_actor: np.ndarray) -> list[str]:
    """`by_actor` (actors, 2) holds the counts, and what they are a share of."""
    count, total = by_actor.sum(0)
    if not total:
        return [title, "", "", "0 of 0"]
    resampled = draw_subjects(by_actor[:, 1:], np.ones(len(by_actor), int)) @ by_actor
    low, high = interval(resampled[:, 0] / resampled[:, 1])
    return [title, f"{count / total:.2f}", f"{low:.2f}-{high:.2f}", f"{count:.0f} of {round(total, 2):g}"]


def measure(model: Path, folder: Path, neutral: list[str], yunet: Path | None) -> None:
    predictor = load_predictor(model, yunet)
    by_video = defaultdict(list)
    for row in read_csv(folder / "manifest.csv"):
        by_video[row["subject"], folder / row["path"], Path(row["original"])] += [row] if row["onset"] else []
    actors = sorted({actor for actor, _, _ in by_video})
    sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((len(actors), 2)))
    started, seconds = time.process_time(), 0
    for (actor, video, original), true in by_video.items():
        changed, untouched = (spot(predictor, path)[0] for path in (video, original))
        seconds += changed["seconds"] + untouched["seconds"]
        ratios = [*_of_motions(true, changed["events"], untouched["events"]), *_of_untouched(untouched, "untouched")]
        if any(map(original.match, neutral)):
            ratios += _of_untouched(untouched, "untouched neutral")
        for title, count, total in ratios:
            sums[title][actors.index(actor)] += count, total
    print_table(["", "value", "95% interval", "count"], (_row(title, sums[title]) for title in sorted(sums)))
    speed = seconds / (time.process_time() - started)
    print(f"{len(by_video)} videos of {len(actors)} actors; {speed:.1f} seconds of video in one of CPU time")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.spotting", description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path, help="what benchmarks.written_in wrote")
    parser.add_argument(
        "--neutral",
        nargs="+",
        default=["*-01_01.mp4", "*.mpg"],
        help="the originals in which no emotion is acted; by default Java-SED's neutral ones, and GRID's",
    )
    parser.add_argument("--yunet", type=Path)
    given = parser.parse_args()
    measure(given.model, given.folder, given.neutral, given.yunet)
