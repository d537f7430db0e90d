"""`mer compare`: rank runs, from their folders alone."""

import argparse
from pathlib import Path

from mer_lightning.api.reading import write_comparisons
from mer_lightning.errors import require
from mer_lightning.io import layout
from mer_lightning.report.text import print_comparison


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="mer compare", description="Rank runs and write a page that compares them.")
    parser.add_argument("folders", nargs="*", type=Path, metavar="RUN_OR_SWEEP", help="or a folder that holds some")
    parser.add_argument("--out", type=Path, action="append", help="a .html (report.html by default), .csv, .md or .tex")
    parser.add_argument("--wandb", metavar="ENTITY/PROJECT", help="create the matching workspace in this W&B project")
    given = parser.parse_args(arguments)

    require(given.folders or given.wandb, "Name the runs or sweeps to compare.")
    if given.folders:
        files = given.out or [Path(layout.REPORT)]
        print_comparison(write_comparisons(given.folders, files))
        for file in files:
            print(f"Written: {file}")
    if given.wandb:
        from mer_lightning.report.workspace import save_workspace

        print(f"Workspace: {save_workspace(given.wandb)}")
