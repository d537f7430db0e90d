"""`mer train`: train and score an experiment, or resume it."""

import os
from dataclasses import replace
from pathlib import Path

from mer_lightning.api.training import launch
from mer_lightning.cli.settings_help import read_settings
from mer_lightning.config.layers import Layer
from mer_lightning.errors import Diverged, require
from mer_lightning.io.files import safe_name
from mer_lightning.progress import log
from mer_lightning.report.run_report import print_result
from mer_lightning.runs.configure import configure
from mer_lightning.runs.sweep_folder import read_sweep, write_sweep
from mer_lightning.training import process


def main(arguments: list[str]) -> None:
    run(read_settings("train", arguments))


def run(layers: list[Layer]) -> None:
    process.exit_on_sigterm()
    if sweep_id := os.environ.get("WANDB_SWEEP_ID"):
        _trial(layers, Path("runs", safe_name(f"sweep-{sweep_id}")))
    else:
        print_result(launch(configure(layers)))


def _trial(layers: list[Layer], folder: Path) -> None:
    """As started by `wandb agent`."""
    config = configure(layers, parent=folder)
    config = replace(config, may_move=config.by_default)  # the server may send the same settings after an edit
    require(not config.launch.slurm, "A trial must finish in its agent. Submit the agents, with sweeps/agent.sbatch.")
    if config.out.parent == folder.absolute() and not read_sweep(folder):
        write_sweep(folder)
    try:
        print_result(launch(config))
    except Diverged as error:
        # The W&B run is marked failed. A failing status too would make the agent give up after a few such trials.
        log.error("%s", error)
