"""From presets, files and flags to a Config. Constructor signatures are the schema."""

import inspect
import json
import os
import pydoc
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import yaml
from jsonargparse import ArgumentError, ArgumentParser
from lightning import Trainer

from mer_lightning.config import defining as keys
from mer_lightning.config import format_1
from mer_lightning.config.config import Config
from mer_lightning.config.execution import Launch, Tracking
from mer_lightning.config.identity import code_named_by
from mer_lightning.config.presets import PRESETS, config_file, presets
from mer_lightning.data import ClipDataModule
from mer_lightning.data.module import root_variable
from mer_lightning.errors import UserError, require
from mer_lightning.evaluation.folds import Protocol
from mer_lightning.io.settings_files import flatten, read_yaml
from mer_lightning.models import Classifier
from mer_lightning.preprocess.recipe import Recipe
from mer_lightning.runs.default_folder import folder_for, namesakes
from mer_lightning.runs.opening import check_early, readable_run
from mer_lightning.runs.run import Run
from mer_lightning.runs.sweep_folder import read_sweep

_PATHS = (*keys.PATHS, "data.cache")

# What jsonargparse says of every optional section, around the line that names the mistake.
_ABOUT_UNIONS = re.compile(r"Union subtypes$|^Subtypes: |^Errors:$|'NoneType'>$|^Given value type: |NestedArg")

# The others would break a fold's isolation, its resuming or its score, or are handled by the run.
_TRAINER_FLAGS = {
    "accelerator",
    "accumulate_grad_batches",
    "benchmark",
    "detect_anomaly",
    "deterministic",
    "devices",
    "gradient_clip_algorithm",
    "gradient_clip_val",
    "max_epochs",
    "max_steps",
    "num_nodes",
    "precision",
    "profiler",
    "strategy",
    "sync_batchnorm",
}


def build_parser(command: str) -> ArgumentParser:
    parser = ArgumentParser(prog=f"mer {command}", exit_on_error=False, usage="%(prog)s --config PRESET [options]")
    parser.add_argument("--config", action="config", help=f"A file, or a preset: {', '.join(presets())}. Repeatable.")
    parser.add_argument("--out", type=str | None, help="The run folder; by default one in runs/ named by the settings.")
    parser.add_argument("--seed", type=int, default=0, help="The first seed.")
    parser.add_argument("--repeats", type=int, default=1, help="How many seeds to run.")
    flag: dict[str, Any] = {"type": bool, "nargs": "?", "const": True}
    parser.add_argument("--final", default=False, help="Fit one model on all subjects, and score nothing.", **flag)
    parser.add_argument("--keep_weights", default=True, help="Keep each finished fold's model.", **flag)
    leak = "Also show the invalid score that each fold's best epoch on its test clips would claim."
    parser.add_argument("--leak_gauge", default=False, help=leak, **flag)
    parser.add_subclass_arguments(ClipDataModule, "data", required=True, skip={"recipe", "source"})
    parser.add_subclass_arguments(
        ClipDataModule,
        "source",
        skip={"recipe", "source", "batch_size", "balance", "skip_unusable", "cache", "resident_gb"},
    )
    parser.add_class_arguments(Recipe, "preprocess")
    parser.add_subclass_arguments(Classifier, "model", required=True, skip={"classes", "recipe", "adaptation"})
    parser.add_class_arguments(Protocol, "protocol")
    parser.add_class_arguments(Trainer, "trainer", skip={*inspect.signature(Trainer).parameters} - _TRAINER_FLAGS)
    # Lightning's defaults would start DDP on any machine with two GPUs, and train for 1000 epochs.
    parser.set_defaults({"trainer.devices": 1, "trainer.max_epochs": 20})
    parser.add_class_arguments(Launch, "launch")
    parser.add_class_arguments(Tracking, "wandb")
    return parser


def parse(arguments: Sequence[str], command: str = "train", parent: Path | None = None) -> Config:
    """Later files and flags win. Paths come back absolute, and `out` is always set.

    By default `out` is a folder in `parent` that is named by the settings. Without a parent, that is in runs/, unless
    a run's own config.yaml was given, which means that run. A run or sweep of format 1 keeps that format's defaults.
    """
    words = _for_jsonargparse(arguments)
    config = _parse(words, command, parent)
    given = [
        Path(word).parent for flag, word in pairwise(words) if flag == "--config" and _is_a_runs_config(Path(word))
    ]
    sweep = parent and read_sweep(parent)
    if any(map(_has_format_1, (*given, config.out))) or (sweep and sweep["format_version"] == 1):
        earlier = _parse(_as_in_format_1(words), command, parent)
        if not config.may_move or _can_resume(earlier):
            return replace(earlier, may_move=False)
    elif config.by_default and not config.out.exists() and any(map(_has_format_1, namesakes(config.out))):
        earlier = _parse(_as_in_format_1(words), command, parent)
        if _has_format_1(earlier.out) and _can_resume(earlier):
            return replace(earlier, may_move=False)
    return config


def _has_format_1(folder: Path) -> bool:
    run = readable_run(folder)
    return run is not None and run.record["format_version"] == 1


def _as_in_format_1(words: list[str]) -> list[str]:
    earlier = keys.as_flags(format_1.DEFAULTS)
    presets = {str(config_file(name)): values for name, values in format_1.PRESETS.items()}
    for flag, word in pairwise(["", *words]):
        earlier.append(word)
        if flag == "--config":
            earlier += keys.as_flags(presets.get(word, {}))
    return earlier


def _can_resume(config: Config) -> bool:
    try:
        check_early(config.out, config.settings, code_named_by(config.settings))
    except UserError:
        return False
    return True


def _parse(words: list[str], command: str, parent: Path | None) -> Config:
    files = [i + 1 for i, word in enumerate(words[:-1]) if word == "--config"]
    require(files or words, f"Say what to {command}, with --config and a file or a preset: {', '.join(presets())}.")
    for file in files:
        read_yaml(Path(words[file]))  # jsonargparse names neither a wrong encoding nor a repeated key
    parser = build_parser(command)
    try:
        # jsonargparse leaves nulls out by default, and `magnify: null` would then come back as the default.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            settings = yaml.safe_load(parser.dump(parser.parse_args(words), skip_unset=False))
    except ArgumentError as error:
        lines = [line.strip(" -") for line in str(error).splitlines()]
        cause = " ".join(line for line in lines if line and not _ABOUT_UNIONS.search(line))
        helps = f"mer {command} --help, --model.help MODEL, --data.help DATASET"
        raise UserError(f"{cause}\nSee {helps}, and docs/configuration.md.") from error
    for section in ("data", "source"):
        _roots_from_environment(settings[section])
    _absolute_paths(settings)
    if not settings["out"] and parent is None:
        settings["out"] = next((Path(words[i]).parent for i in files if _is_a_runs_config(Path(words[i]))), None)
    by_default = not settings["out"]
    if by_default:
        shipped = [i for i in files if Path(words[i]).is_relative_to(PRESETS) and Path(words[i]).stem != "slurm"]
        name = Path(words[shipped[-1] if shipped else files[0]]).stem if files else "run"
        settings["out"] = folder_for(settings, parent or Path("runs"), name)
    settings["out"] = str(Path(settings["out"]).expanduser().absolute())
    return _checked(Config(settings, by_default, may_move=by_default and parent is None))


def _is_a_runs_config(path: Path) -> bool:
    return path.name == "config.yaml" and Run.exists(path.parent)


def _for_jsonargparse(arguments: Sequence[str]) -> list[str]:
    """Names presets by their files, and shields the values that must stay text from being read as YAML."""
    words: list[str] = []
    for word in arguments:
        words += word.split("=", 1) if _rewriter(word.partition("=")[0]) else [word]
    for i, (flag, value) in enumerate(pairwise(list(words)), 1):
        if (rewrite := _rewriter(flag)) and not value.startswith("--"):
            words[i] = rewrite(value)
    return words


def _rewriter(flag: str) -> Callable[[str], str] | None:
    if flag.startswith("--") and keys.matches(flag[2:].replace("init_args.", ""), _PATHS):
        return _as_uri
    return {"--config": lambda name: str(config_file(name)), "--protocol.only": _as_names}.get(flag)


def _as_uri(path: str) -> str:
    """YAML would read the folder `CK+: all` as a mapping. `_absolute_paths` turns the URI back."""
    return path if path in ("", "null") else Path(path).expanduser().absolute().as_uri()


def _as_names(text: str) -> str:
    """YAML would read the subject 011 as octal, which is subject 9."""
    try:
        names = yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError:
        return text
    return text if names == "null" else json.dumps(names if isinstance(names, list) else [names])


def _roots_from_environment(spec: dict[str, Any] | None) -> None:
    if spec:
        given = spec["init_args"]
        kind = getattr(pydoc.locate(spec["class_path"]), "kind", None)
        require(kind, f"{spec['class_path']} names no dataset. Choose one, as in --data SAMM.")
        given["root"] = given.get("root") or os.environ.get(root_variable(str(kind)))
        for kind, root in (given.get("roots") or {}).items():
            unset = not root or root == "None"  # jsonargparse's reading of --data.roots.samm null
            given["roots"][kind] = os.environ.get(root_variable(kind)) if unset else root


def _absolute_paths(section: dict[str, Any], prefix: str = "") -> None:
    for name, value in section.items():
        if isinstance(value, dict):
            _absolute_paths(value, prefix if name == "init_args" else f"{prefix}{name}.")
        elif value and keys.matches(prefix + name, _PATHS):
            require(isinstance(value, str), f"The path in {prefix}{name} reads as {value}. Start it with ./")
            path = unquote(value[len("file://") :], errors="surrogateescape") if value.startswith("file://") else value
            section[name] = str(Path(path).expanduser().absolute())


def _checked(config: Config) -> Config:
    """Each section checks its own values when it is built."""
    flat = flatten(config.settings)
    for section in (
        "preprocess",
        "protocol",
        "trainer",
        "launch",
        "wandb",
        "preprocess.align",
        "preprocess.window",
        "preprocess.flow",
    ):
        require(section not in flat, f"{section} cannot be null. Only source, preprocess.magnify and launch.slurm can.")
    _ = config.recipe, config.protocol, config.launch, config.datamodule()
    trainer = config["trainer"]
    require(config["seed"] >= 0 and config["repeats"] >= 1, "--seed must be 0 or more, and --repeats 1 or more.")
    require((trainer["max_epochs"] or 0) >= 1, f"trainer.max_epochs is {trainer['max_epochs']}, but must be 1 or more.")
    require(trainer["max_steps"] != 0, "trainer.max_steps is 0, which allows no training.")
    require(trainer["strategy"] in ("auto", "ddp"), f"trainer.strategy is {trainer['strategy']}; use auto or ddp.")
    require(trainer["accumulate_grad_batches"] >= 1, "trainer.accumulate_grad_batches must be 1 or more.")
    precisions = None, "32-true", "16-mixed", "bf16-mixed"
    require(trainer["precision"] in precisions, "trainer.precision must be 32-true, 16-mixed or bf16-mixed.")
    require(config["keep_weights"] or not config["final"], "--final with --keep_weights false would leave nothing.")
    require(not (config["leak_gauge"] and config["final"]), "A final model has no test clips for --leak_gauge.")
    return config
