"""`mer compare`: rank runs, from their folders alone, into a page, tables and figures."""

import argparse
from pathlib import Path

from mer_lightning.api.comparing import create_workspace, write_comparisons
from mer_lightning.cli import add_trust_code
from mer_lightning.cli.inspect import add_namesakes
from mer_lightning.comparison.collecting import Choices
from mer_lightning.errors import require
from mer_lightning.io import layout
from mer_lightning.report.text import print_comparison


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="mer compare", description="Rank runs, and write a page, tables and figures.")
    parser.add_argument(
        "paths", nargs="*", type=Path, metavar="RUN", help="a run, a sweep, a folder of runs, or a table of predictions"
    )
    parser.add_argument(
        "--out",
        type=Path,
        action="append",
        help="a .html, .csv, .md or .tex file to write; may be repeated (default: report.html)",
    )
    parser.add_argument(
        "--figures",
        type=Path,
        metavar="FOLDER",
        help="write the figures, the table and a LaTeX document into this folder",
    )
    parser.add_argument("--name", nargs=2, action="append", metavar=("RUN", "NAME"), help="what to call a run")
    parser.add_argument(
        "--reference", metavar="RUN", help="test the other runs against this one; by default against the best"
    )
    parser.add_argument(
        "--candidates",
        nargs="*",
        type=Path,
        metavar="RUN",
        help="correct the best score for having been picked among these runs; name none to mean all",
    )
    parser.add_argument(
        "--ablation", action="store_true", help="tabulate each run's parts, and its difference from the full method"
    )
    parser.add_argument(
        "--part", nargs=2, action="append", metavar=("SETTING", "NAME"), help="what the ablation calls a part"
    )
    parser.add_argument(
        "--quoted", type=Path, metavar="TABLE", help="a table of published scores, to show beside the runs"
    )
    parser.add_argument(
        "--allow_leaks", action="store_true", help="show tables of predictions that leak, but do not rank them"
    )
    parser.add_argument("--trials", action="store_true", help="give each trial of a sweep a row in tables and figures")
    add_namesakes(parser)
    parser.add_argument("--wandb", metavar="ENTITY/PROJECT", help="create the matching workspace in this W&B project")
    add_trust_code(parser)
    given = parser.parse_intermixed_args(arguments)

    require(given.paths or given.candidates or given.wandb, "Name the runs or sweeps to compare.")
    if given.paths or given.candidates:
        files = given.out or [Path(layout.REPORT)]
        candidates = given.paths if given.candidates == [] else given.candidates or ()
        names = dict(given.name or ())
        parts = dict(given.part or ()) if given.ablation or given.part else None
        choices = Choices(
            names, given.reference, candidates, given.quoted, given.allow_leaks, given.namesakes, parts, given.trials
        )
        print_comparison(write_comparisons(given.paths, choices, files, given.figures))
        for file in filter(None, (*files, given.figures)):
            print(f"Written: {file}")
    if given.wandb:
        print("Workspace: {scores} (scores) and {folds} (folds)".format(**create_workspace(given.wandb)))
