"""`mer train`: train and score an experiment, or resume it."""

import os
from dataclasses import replace
from pathlib import Path

from mer_lightning.cli.output import print_metrics
from mer_lightning.errors import Diverged, require
from mer_lightning.io.files import safe_name
from mer_lightning.launch.local import Result, train
from mer_lightning.progress import log
from mer_lightning.report.page import write_comparison
from mer_lightning.runs.comparison import compare
from mer_lightning.runs.sweep_folder import read_sweep, write_sweep
from mer_lightning.training import process
from mer_lightning.training.parser import parse


def main(arguments: list[str]) -> None:
    process.exit_on_sigterm()
    if sweep_id := os.environ.get("WANDB_SWEEP_ID"):
        _trial(arguments, Path("runs", safe_name(f"sweep-{sweep_id}")))
        return
    config = parse(arguments)
    if config.launch.slurm:
        from mer_lightning.launch.slurm import submit

        submit(config, present)
    elif result := train(config):
        present(result)


def _trial(arguments: list[str], folder: Path) -> None:
    """As started by `wandb agent`."""
    config = parse(arguments, parent=folder)
    config = replace(config, may_move=config.by_default)  # the server may send the same settings after an edit
    require(not config.launch.slurm, "A trial must finish in its agent. Submit the agents, with sweeps/agent.sbatch.")
    if config.out.parent == folder.absolute() and not read_sweep(folder):
        write_sweep(folder)
    try:
        if result := train(config):
            present(result)
    except Diverged as error:
        # The W&B run is marked failed. A failing status too would make the agent give up after a few such trials.
        log.error("%s", error)


def present(result: Result) -> None:
    folder = result.run.folder
    if result.metrics:
        print_metrics(result.metrics)
        write_comparison(folder / "report.html", compare([folder]))
        print(f"\nRun folder: {folder}\nReport: {folder / 'report.html'}")
    else:
        print(f"The final model is trained on all subjects, so it has no score of its own.\nRun folder: {folder}")
