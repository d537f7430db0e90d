"""`mer train`: train and score an experiment, or resume it; and the help of all commands that take its settings."""

import os
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from jsonargparse import ArgumentParser

from mer_lightning.api.training import launch
from mer_lightning.config import classes
from mer_lightning.config.layers import Layer, from_flags, loaded, presets
from mer_lightning.config.merge import Tree
from mer_lightning.config.model_defaults import with_model_defaults
from mer_lightning.config.resolve import build_parser, resolve
from mer_lightning.errors import Diverged, require
from mer_lightning.io.files import safe_name
from mer_lightning.io.settings_files import to_yaml
from mer_lightning.progress import log
from mer_lightning.report.run_report import print_result
from mer_lightning.runs.configure import configure
from mer_lightning.runs.run import readable_run
from mer_lightning.runs.sweep_folder import read_sweep, write_sweep
from mer_lightning.tracking.mirror import destination
from mer_lightning.training import devices, process
from mer_lightning.training.tracking import swept_values

_PURPOSES = {
    "train": "Train and score all folds of an experiment, or resume it.",
    "prepare": "Preprocess an experiment's clips into the cache, and fetch its pretrained weights.",
}
_DESCRIPTION = """\
{purpose}
--config takes a file or a preset ({presets}), and can be repeated. --data and --source name a dataset, and --model a
model: a shipped one, your own as my_file.MyNet, an estimator as sklearn.svm.SVC, or timm/NAME or torchvision/NAME.
--data.help DATASET and --model.help MODEL list their settings, and --print_config shows what a command resolves to.
"""
_DEFAULTS = "The defaults follow any --config and --model that you also give. Your own network changes the data's."


def read_settings(command: str, arguments: list[str]) -> list[Layer]:
    """Reads a command's flags as layers of settings.

    If they ask for help instead, it is printed and the process exits.
    """
    words = [part for word in arguments for part in (word.split("=", 1) if ".help=" in word else [word])]
    for place, word in enumerate(words):
        if word in ("--help", "-h"):
            description = _DESCRIPTION.format(purpose=_PURPOSES[command], presets=", ".join(presets()))
            usage = "%(prog)s [--config PRESET] [options]"
            build_parser({}, prog=f"mer {command}", usage=usage, description=description).print_help()
            sys.exit(0)
        if word in ("--model.help", "--data.help", "--source.help"):
            require(words[place + 1 :], f"Name the class, as in {word} NAME.")
            _print_class_help(word[2:].removesuffix(".help"), words[place + 1], words[:place] + words[place + 2 :])
            sys.exit(0)
    layers = from_flags([word for word in words if word != "--print_config"])
    if "--print_config" in words:
        print(to_yaml(resolve(layers).settings), end="")
        sys.exit(0)
    return layers


def _print_class_help(section: str, name: str, flags: list[str]) -> None:
    """Lists a class's settings, with the values that a run with the other `flags` would give them."""
    layers = from_flags([*flags, f"--{section}={name}"])
    tree = with_model_defaults(layers) if "model" in Tree.of(layers).values else Tree.of(layers)
    values = {key: loaded(value) for key, value in tree.values[section].items()}
    class_path = values["class_path"]
    is_adapted = section == "model" and classes.kind_of(class_path) != "model"
    own = classes.constructor_parameters(class_path) if is_adapted else {}
    parser = ArgumentParser(usage=f"--{section} {name} [options]", description=_DEFAULTS, add_help=False)
    for argument, parameter in own.items():
        default = {"required": True} if parameter.default is parameter.empty else {"default": parameter.default}
        parser.add_argument(f"--model.{argument}", help="Its own argument.", **default)
    if cls := classes.schema_class(section, class_path):
        parser.add_class_arguments(cls, section, skip={*classes.SET_BY_THE_RUN[section], *own}, fail_untyped=False)
    for action in parser._actions:
        action.default = values.get(action.dest.removeprefix(f"{section}."), action.default)
    parser.print_help()


# Before torch: skops searches the modules in their order of import for each of SciPy's functions, which takes a second.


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
