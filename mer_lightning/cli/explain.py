"""`mer explain`: show why a run's models are wrong."""

import argparse
from pathlib import Path

from mer_lightning.api.trained_models import CLIPS, explain_run
from mer_lightning.cli import add_trust_code
from mer_lightning.io.outputs import DefaultPage, Output


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="mer explain", description="Write a page of a run's errors, with where its models looked. It shows faces."
    )
    parser.add_argument("run", type=Path, metavar="RUN", help="a folder of mer train or mer evaluate")
    parser.add_argument("--out", type=Path, help="the page to write; by default <the run's name>.explain.html here")
    parser.add_argument(
        "--clips",
        type=int,
        default=CLIPS,
        help="the most errors to explain, and the most clips in each class's mean (default: %(default)s)",
    )
    parser.add_argument("--data.root", dest="root", type=Path, help="where the run's data lies, if it has moved")
    add_trust_code(parser)
    given = parser.parse_args(arguments)
    page = Output(given.out, "explain") if given.out else DefaultPage.about(given.run.resolve(), "explain")

    found, path = explain_run(given.run, page, given.clips, given.root)
    for note in found.notes:
        print(note)
    print(f"{len(found.wrong)} of {len(found.tested)} test clips are wrong, and {len(found.errors)} are explained.")
    print(f"Page: {path}")
