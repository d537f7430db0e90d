"""`mer evaluate`: score a trained model on other data."""

import argparse
from pathlib import Path

from mer_lightning.api.scope import importing
from mer_lightning.api.training import evaluation_layers
from mer_lightning.cli import add_trust_code
from mer_lightning.config.layers import from_flags


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="mer evaluate",
        usage="%(prog)s MODEL [--data KIND] --data.root PATH [--task TASK] [--out FOLDER]",
        description="Score a trained model on other data, into a run folder. The options are those of mer train. "
        "With --task spotting and a manifest of long videos, or --data SAMMLong or CASMESquared, it scores spotting.",
    )
    parser.add_argument(
        "model", type=Path, metavar="MODEL", help="builtin, a checkpoint, or a run, whose models are averaged"
    )
    parser.add_argument("options", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    add_trust_code(parser)
    if arguments and arguments[0].startswith("--") and arguments[0] != "--help":
        parser.error("name the model first: builtin, a run or a checkpoint")
    given = parser.parse_args(arguments)

    layers = from_flags(given.options)
    with importing():
        from mer_lightning.cli import train

    train.run(evaluation_layers(given.model, layers))
