"""`mer reproduce`: run or resume a paper's experiments, and set its claims beside the results."""

import argparse
import os
from datetime import timedelta
from pathlib import Path

from mer_lightning.commands.output import print_table
from mer_lightning.commands.train import present
from mer_lightning.data.module import root_variable
from mer_lightning.errors import Diverged
from mer_lightning.experiment import process
from mer_lightning.experiment.estimate import seconds_per_step, work_left
from mer_lightning.experiment.paper import Paper, papers
from mer_lightning.experiment.run import Run
from mer_lightning.experiment.train import train
from mer_lightning.files import write_text
from mer_lightning.progress import log
from mer_lightning.report.claims import claims_report
from mer_lightning.report.comparison import compare
from mer_lightning.report.page import write_comparison

_DATASETS = ("samm", "smic", "ckplus", "fer2013", "meview")


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="mer reproduce",
        description="Run a paper's experiments. Other options go to mer train.",
        allow_abbrev=False,
    )
    parser.add_argument("paper", help=f"{' or '.join(papers())}, or a file like theirs in conf/tables")
    for kind in _DATASETS:
        parser.add_argument(f"--{kind}", metavar="ROOT", help=f"by default {root_variable(kind)}")
    parser.add_argument("--columns", nargs="+", help="only these of the tables' datasets, such as SMIC")
    parser.add_argument("--out", type=Path, help="by default runs/reproduce-<paper>")
    parser.add_argument("--stand_in", action="store_true", help="say in the report that the data is not the real thing")
    parser.add_argument("--dry_run", action="store_true", help="list the work and estimate its time")
    given, options = parser.parse_known_args(arguments)

    process.exit_on_sigterm()
    os.environ.update({root_variable(kind): root for kind in _DATASETS if (root := getattr(given, kind))})
    folder = given.out or Path("runs", f"reproduce-{Path(given.paper).stem}")
    paper = Paper(given.paper, folder, options, given.columns)
    departures = ["the data are stand-ins"] * given.stand_in + paper.departures()
    if given.dry_run:
        _dry_run(paper)
    elif _run_all(paper):
        report = claims_report(paper, departures)
        write_text(folder / "report.md", report)
        write_comparison(folder / "report.html", compare([run.out for run in paper.runs if Run.exists(run.out)]))
        print(f"{report}\nWritten: {folder / 'report.md'}, and report.html with the curves.")


def _run_all(paper: Paper) -> bool:
    """Whether this process is the one to report."""
    first_rank = True
    for number, config in enumerate(paper.runs, 1):
        log.info("Experiment %d of %d.", number, len(paper.runs))
        if config.launch.slurm:
            from mer_lightning.experiment.slurm import submit

            submit(config, present)
            continue
        try:
            first_rank = train(config) is not None
        except Diverged as error:
            if config["trainer"]["devices"] != 1 or config["trainer"]["num_nodes"] != 1:
                raise  # the other ranks are gone
            log.warning("%s", error)
    if paper.runs[0].launch.slurm:
        log.info("When the jobs have finished, the same command fills in the report.")
    return first_rank


def _dry_run(paper: Paper) -> None:
    process.configure(paper.runs[0].launch.threads)
    rows, total = [], 0.0
    for config in paper.runs:
        claim = next(claim for claim in paper.claims if claim.config and claim.config.out == config.out)
        folds, steps = work_left(config)
        seconds = steps * seconds_per_step(config) if steps else 0
        total += seconds
        rows.append(
            [claim.table.partition(":")[0], claim.row, claim.column, folds, steps, timedelta(seconds=round(seconds))]
        )
    print_table(["first used in", "row", "data", "folds left", "steps", "time"], rows)
    print(
        f"\n{len(rows)} runs: about {timedelta(seconds=round(total))} of training steps on one device of this machine."
    )
