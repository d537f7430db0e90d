"""The `mer` command. Each subcommand is imported when it is used, since torch takes seconds to load."""

import argparse
import importlib
import io
import sys
from collections.abc import Sequence
from importlib.metadata import version

from mer_lightning.errors import UserError

COMMANDS = {
    "demo": "train a small model on drawn faces; needs no dataset, account or GPU",
    "inspect": "count a dataset's clips and list its problems",
    "prepare": "preprocess a dataset into the cache, ahead of training",
    "train": "train and score all folds of an experiment, or resume it",
    "evaluate": "score a trained model on other data",
    "status": "show which folds of a run are done, running or failed",
    "upload": "send runs or sweeps to Weights & Biases (W&B)",
    "score": "score a table of predictions or of spotted events",
    "sweep": "try many settings from a sweep file, with no account or network",
    "compare": "rank runs and sweeps, and write the comparison page",
    "explain": "show a run's errors, and where its models looked",
    "bundle": "pack runs for a reviewer, without paths, names or recordings",
    "reproduce": "run a paper's experiments, and set its claims beside the results",
    "predict": "classify short clips, with the built-in model or your own",
    "spot": "find and classify the expressions in long videos, a pipe or a camera",
    "check": "correct the spotted events of a study, in a browser",
    "export": "write a trained model as an ONNX file",
    "doctor": "check whether this machine will work",
}
TRUST_CODE = "--trust_code"


def add_trust_code(parser: argparse.ArgumentParser) -> None:
    """Lists the flag in a command's help. `main` acts on it, for every command."""
    parser.add_argument(TRUST_CODE, action="store_true", help="import and run the copy of the code that a run holds")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="mer",
        description="Train, tune and compare facial micro-expression recognisers.",
        epilog="commands:\n" + "\n".join(f"  {name:11}{text}" for name, text in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=version("mer-lightning"))
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="one of those below")
    parser.add_argument("options", nargs=argparse.REMAINDER, help="see mer COMMAND --help")
    words = list(sys.argv[1:] if arguments is None else arguments)
    command = parser.parse_args(words or ["--help"]).command
    options = words[words.index(command) + 1 :]  # argparse would drop a leading --

    from mer_lightning.api import scope

    if isinstance(sys.stdout, io.TextIOWrapper):  # a name must not crash a job whose locale cannot print it
        sys.stdout.reconfigure(errors="backslashreplace")
    scope.is_whole_process = arguments is None
    try:
        with scope.reading(trust_code=TRUST_CODE in options):
            if command in ("train", "evaluate", "prepare"):
                from mer_lightning.config.spelling import refuse_mistyped

                refuse_mistyped([word for word in options if word != TRUST_CODE])
            with scope.importing():
                module = importlib.import_module(f"mer_lightning.cli.{command}")
            module.main([word for word in options if word != TRUST_CODE])
    except UserError as error:
        sys.exit(f"mer {command}: {error}")
    except BrokenPipeError:
        sys.exit(1)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"mer {command}: {place}{error.strerror or error}. Put that right, and run the command again.")
    except KeyboardInterrupt:
        sys.exit(130)
