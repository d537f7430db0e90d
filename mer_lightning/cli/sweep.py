"""`mer sweep`: run a W&B sweep file with no account or network."""

import argparse
from pathlib import Path

from mer_lightning.api.training import run_sweep
from mer_lightning.config.layers import from_flags, sweeps
from mer_lightning.io import layout
from mer_lightning.report.text import print_comparison
from mer_lightning.training import process


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="mer sweep",
        description="Run or resume a sweep. Other options go to mer train; --launch.workers N runs N trials at once.",
        allow_abbrev=False,
    )
    parser.add_argument("file", help=f"a W&B sweep file, or one of {', '.join(sweeps())}")
    parser.add_argument(
        "--count", type=int, help="the number of trials in all; by default the whole grid, or the file's run_cap"
    )
    parser.add_argument("--out", type=Path, help="the sweep folder; by default runs/sweep-<the file's name>")
    given, options = parser.parse_known_args(arguments)

    process.exit_on_sigterm()
    folder, comparison = run_sweep(given.file, from_flags(options), given.count, given.out)
    print_comparison(comparison)
    print(f"Report: {folder / layout.REPORT}")
