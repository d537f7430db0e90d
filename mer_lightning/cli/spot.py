"""`mer spot`: find and classify the expressions in a long video."""

import argparse
import csv
import sys
from pathlib import Path

from mer_lightning.api.inference import load_predictor
from mer_lightning.api.spotting import spot_video
from mer_lightning.cli.predict import add_options
from mer_lightning.io.files import as_cell
from mer_lightning.report.text import print_json


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="mer spot", description="List a video's expressions, as CSV or JSON.")
    add_options(parser)
    parser.add_argument("model", type=Path, metavar="RUN_OR_CHECKPOINT", help="a run's models are averaged")
    parser.add_argument("video", type=Path, help="a video file, or a folder of numbered frames")
    parser.add_argument("--out", type=Path, help="the page to write; by default <the video's name>.spot.html here")
    given = parser.parse_args(arguments)
    page = given.out or Path(f"{given.video.absolute().name}.spot.html")

    result = spot_video(load_predictor(given.model, given.yunet), given.video, given.fps, given.cropped, page)
    if given.json:
        print_json(result)
    else:
        columns = ("onset", "apex", "offset", "time", "prediction")
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow([*columns, *(f"p_{name}" for name in result["classes"])])
        for event in result["events"]:
            probabilities = (f"{value:.4f}" for value in (event["probabilities"] or {}).values())
            writer.writerow([*(as_cell(event[name]) for name in columns), *probabilities])
