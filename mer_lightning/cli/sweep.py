"""`mer sweep`: run a W&B sweep file with no account or network."""

import argparse
from pathlib import Path

from mer_lightning.cli.compare import print_comparison
from mer_lightning.errors import require
from mer_lightning.report.page import write_comparison
from mer_lightning.runs.comparison import compare
from mer_lightning.training import process
from mer_lightning.tuning.sweep import Sweep
from mer_lightning.tuning.sweep_file import SweepFile


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="mer sweep",
        description="Run or resume a sweep. Other options go to mer train; --launch.workers runs trials side by side.",
        allow_abbrev=False,
    )
    parser.add_argument("file", type=Path, help="a W&B sweep file")
    parser.add_argument("--count", type=int, help="trials in all; by default the whole grid, or the file's run_cap")
    parser.add_argument("--out", type=Path, help="the sweep folder; by default runs/sweep-<the file's name>")
    given, options = parser.parse_known_args(arguments)

    process.exit_on_sigterm()
    file = SweepFile.read(given.file)
    limits = [
        given.count if given.count is not None else file.run_cap,
        len(file.grid()) if file.method == "grid" else None,
    ]
    count = min((limit for limit in limits if limit is not None), default=0)
    require(count > 0, "Say how many trials to run, with a positive --count.")
    sweep = Sweep(file, (given.out or Path("runs", f"sweep-{file.name}")).absolute(), options, count)
    sweep.run()
    require(any(trial.values for trial in sweep.trials()), f"No trial in {sweep.folder} has a score.")
    comparison = compare([sweep.folder])
    print_comparison(comparison)
    write_comparison(sweep.folder / "report.html", comparison)
    print(f"Report: {sweep.folder / 'report.html'}")
