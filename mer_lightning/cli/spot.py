"""`mer spot`: find and classify the expressions in a long video."""

import argparse
import csv
import sys
from pathlib import Path

from mer_lightning.cli.output import print_json
from mer_lightning.cli.predict import add_model_options
from mer_lightning.errors import require
from mer_lightning.io.files import as_cell
from mer_lightning.progress import log


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="mer spot", description="List a video's expressions, as CSV or JSON.")
    add_model_options(parser)
    parser.add_argument("video", type=Path, help="a video file, or a folder of numbered frames")
    parser.add_argument("--out", type=Path, help="the page to write; by default <the video's name>.spot.html here")
    given = parser.parse_args(arguments)
    page = given.out or Path(f"{given.video.absolute().name}.spot.html")
    require(page.suffix == ".html", f"--out {page} must end in .html. The table goes to standard output.")

    from mer_lightning.inference.predict import Predictor
    from mer_lightning.inference.spot import spot
    from mer_lightning.report.page import write_page
    from mer_lightning.training import process

    process.configure(None)
    result, scan = spot(Predictor(given.model, given.yunet), given.video, given.cropped, given.fps)
    if given.json:
        print_json(result)
    else:
        columns, writer = ("onset", "apex", "offset", "time", "prediction"), csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow([*columns, *(f"p_{name}" for name in result["classes"])])
        for event in result["events"]:
            probabilities = (f"{value:.4f}" for value in (event["probabilities"] or {}).values())
            writer.writerow([*(as_cell(event[name]) for name in columns), *probabilities])
    for stretch in result["no_face"]:
        log.warning("No face from %(start).2f s to %(end).2f s (frames %(first)d to %(last)d).", stretch)
    for note in result["notes"]:
        log.warning("%s: %s.", given.video, note)
    write_page(page, "spot.html", result=result, motion=scan.motion)
    log.info("Page: %s", page)
