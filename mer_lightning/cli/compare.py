"""`mer compare`: rank runs, from their folders alone."""

import argparse
from pathlib import Path

from mer_lightning.cli.output import print_table
from mer_lightning.errors import require
from mer_lightning.io.files import write_text
from mer_lightning.report import tables
from mer_lightning.report.page import write_comparison
from mer_lightning.runs.comparison import Group, compare
from mer_lightning.runs.run import Run


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="mer compare", description="Rank runs and write a page that compares them.")
    parser.add_argument("folders", nargs="*", type=Path, metavar="RUN_OR_SWEEP", help="or a folder that holds some")
    parser.add_argument("--out", type=Path, action="append", help="a .html (report.html by default), .csv, .md or .tex")
    parser.add_argument("--wandb", metavar="ENTITY/PROJECT", help="create the matching workspace in this W&B project")
    given = parser.parse_args(arguments)

    require(given.folders or given.wandb, "Name the runs or sweeps to compare.")
    files = given.out or [Path("report.html")]
    for file in files:
        require(file.suffix in (".html", *tables.FORMATS), f"--out {file} must end in .html, .csv, .md or .tex.")
        own = file.suffix == ".csv" and any(map(Run.exists, file.absolute().parents[:3:2])) and file.exists()
        require(not own, f"--out {file} would replace a file in a run folder. Choose another name.")
    if given.folders:
        comparison = compare(given.folders)
        print_comparison(comparison)
        for file in files:
            if file.suffix == ".html":
                write_comparison(file, comparison)
            else:
                write_text(file, tables.FORMATS[file.suffix](comparison))
            print(f"Written: {file}")
    if given.wandb:
        from mer_lightning.report.workspace import save_workspace

        print(f"Workspace: {save_workspace(given.wandb)}")


def print_comparison(groups: list[Group]) -> None:
    for group in groups:
        print("\n".join([group.title, *group.findings, ""]))
        print_table(*tables.leaderboard(group))
        print()
