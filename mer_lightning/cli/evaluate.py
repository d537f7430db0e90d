"""`mer evaluate`: score a trained model on other data."""

import argparse
from pathlib import Path

from mer_lightning.api.training import evaluation_layers
from mer_lightning.config.layers import from_flags


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="mer evaluate",
        usage="%(prog)s RUN_OR_CHECKPOINT [--data KIND] --data.root PATH [--out FOLDER]",
        description="Score a trained model on other data, into a run folder. The options are those of mer train.",
    )
    parser.add_argument("model", type=Path, metavar="RUN_OR_CHECKPOINT", help="a run's models are averaged")
    parser.add_argument("options", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    given = parser.parse_args(arguments)

    from mer_lightning.cli import train

    train.run(evaluation_layers(given.model, from_flags(given.options)))
