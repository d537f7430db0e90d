"""`mer score`: score any table of predictions in the way that a run is scored."""

import argparse
from pathlib import Path

from mer_lightning import api
from mer_lightning.cli import add_trust_code
from mer_lightning.cli.inspect import add_namesakes, add_only, names
from mer_lightning.report.text import print_json, print_metrics, print_spotting


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="mer score", description="Score a table of predictions, pooled over all its rows, or of spotted events."
    )
    parser.add_argument(
        "table", type=Path, help="a .csv or .xlsx file with the columns subject, clip, label and prediction"
    )
    parser.add_argument(
        "--truth",
        type=Path,
        help="the true events, for a table of spotted ones; both have the columns video, onset and offset, or "
        "start and end in seconds, and optionally subject, kind and label; also an export of BORIS, an .eaf file or a "
        "folder of them",
    )
    parser.add_argument(
        "--allow_leaks",
        action="store_true",
        help="score training rows, or a subject in several folds, and label the score as leaked",
    )
    parser.add_argument(
        "--task",
        help="emotion, units, emotion+units, the import path of your own Task, or spotting; units are in the "
        "columns units and predicted_units, like 4+7",
    )
    parser.add_argument(
        "--units",
        help="the action units to score, such as [4,12] or 4+12; by default the twelve of the benchmark CD6ME",
    )
    parser.add_argument("--classes", type=names, help="labels that are classes, though they look like typing mistakes")
    add_namesakes(parser)
    add_only(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    add_trust_code(parser)
    given = parser.parse_args(arguments)

    metrics = api.score(
        given.table,
        truth=given.truth,
        allow_leaks=given.allow_leaks,
        task=given.task,
        units=given.units,
        classes=given.classes,
        namesakes=given.namesakes,
        only=given.only,
    )
    if given.json:
        print_json(metrics)
    elif given.truth:
        print_spotting(metrics)
    else:
        print_metrics(metrics)
