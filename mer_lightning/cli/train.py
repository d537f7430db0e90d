"""`mer train`: train and score an experiment, or resume it."""

import os
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

# Before torch: skops searches the modules in their order of import for each of SciPy's functions, which takes a second.
import scipy.special  # noqa: F401

from mer_lightning.api.training import launch
from mer_lightning.cli.settings_help import read_settings
from mer_lightning.config.layers import Layer
from mer_lightning.errors import Diverged, require
from mer_lightning.io.files import safe_name
from mer_lightning.progress import log
from mer_lightning.report.run_report import print_result
from mer_lightning.runs.configure import configure
from mer_lightning.runs.opening import readable_run
from mer_lightning.runs.sweep_folder import read_sweep, write_sweep
from mer_lightning.tracking.mirror import destination
from mer_lightning.training import devices, process
from mer_lightning.training.tracking import swept_values


def main(arguments: list[str]) -> None:
    run(read_settings("train", arguments))


def run(layers: list[Layer]) -> None:
    process.exit_on_sigterm()
    if sweep_id := os.environ.get("WANDB_SWEEP_ID"):
        _trial(layers, Path("runs", safe_name(f"sweep-{sweep_id}")))
    else:
        print_result(launch(configure(layers)))


def _trial(layers: list[Layer], folder: Path) -> None:
    """Trains one trial of a sweep, as `wandb agent` starts it."""
    swept = Layer(swept_values(os.environ.get("WANDB_SWEEP_PARAM_PATH")))  # W&B shows these, so they must hold
    config = configure([*layers, swept], parent=folder)
    if begun := _find_trial(folder, os.environ.get("WANDB_RUN_ID")):  # W&B hands a pre-empted trial out again
        config = replace(config.changed(out=str(begun.absolute())), resume=True)
    else:  # the server may send the same settings after an edit
        config = replace(config, may_move=config.out.parent == folder.absolute())
    require(not config.launch.slurm, "A trial must finish in its agent. Submit the agents, with sweeps/agent.sbatch.")
    if config.out.parent == folder.absolute() and not read_sweep(folder):
        write_sweep(folder)
    has_one_device = str(config.devices) == "1" and config.launch.workers in (None, 1)
    needs_one = has_one_device and config["trainer"]["accelerator"] != "cpu"
    try:
        with devices.own_gpu() if needs_one else nullcontext():  # other agents may run on this machine
            print_result(launch(config))
    except Diverged as error:
        # The W&B run is marked failed. A failing status too would make the agent give up after a few such trials.
        log.error("%s", error)


def _find_trial(sweep: Path, trial_id: str | None) -> Path | None:
    runs = filter(None, map(readable_run, sweep.glob("*/")))
    return next((run.folder for run in runs if trial_id and destination(run).get("trial") == trial_id), None)
