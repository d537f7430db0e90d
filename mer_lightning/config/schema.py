"""Checking settings and filling in their defaults. Constructor signatures are the schema."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

import yaml
from jsonargparse import ArgumentError, ArgumentParser
from lightning import Trainer

from mer_lightning.config.classes import SET_BY_THE_RUN
from mer_lightning.config.execution import Launch
from mer_lightning.config.spelling import TRAINER_FLAGS
from mer_lightning.config.tracking import Tracking
from mer_lightning.errors import BadSetting
from mer_lightning.evaluation.folds import Protocol
from mer_lightning.preprocess.recipe import Recipe

# What jsonargparse says of every optional section, around the line that names the mistake.
_ABOUT_UNIONS = re.compile(r"Union subtypes$|^Subtypes: |^Errors:$|'NoneType'>$|^Given value type: |NestedArg")


def build_parser(classes: Mapping[str, type], **options: Any) -> ArgumentParser:
    """Builds the parser of all settings.

    `classes` are those of `data`, `source` and `model`, as far as there are any.
    """
    parser = ArgumentParser(exit_on_error=False, **options)
    parser.add_argument("--out", type=str | None, help="The run folder; by default one in runs/ named by the settings.")
    resume = "Reuse the stored folds of your own code, because it is the same experiment. Shipped models need no flag."
    parser.add_argument("--resume", type=bool, default=False, help=resume)
    parser.add_argument("--seed", type=int, default=0, help="The first seed.")
    parser.add_argument("--repeats", type=int, default=1, help="How many seeds to run.")
    parser.add_argument("--final", type=bool, default=False, help="Fit one model on all subjects, and score nothing.")
    parser.add_argument("--keep_weights", type=bool, default=True, help="Keep each finished fold's model.")
    leak = "Also show the invalid score that each fold's best epoch on its test clips would claim."
    parser.add_argument("--leak_gauge", type=bool, default=False, help=leak)
    parser.add_argument(
        "--task", type=str, default="emotion", help="emotion, units, emotion+units, spotting, or a Task's import path."
    )
    parser.add_argument("--units", type=list[int] | None, help="The action units to score; by default CD6ME's twelve.")
    parser.add_argument("--recogniser", type=str | None, help="A run, or builtin, that names a spotter's events.")
    for section in ("data", "source"):
        add_class(parser, section, classes.get(section))
    parser.add_class_arguments(Recipe, "preprocess")
    add_class(parser, "model", classes.get("model"))
    parser.add_class_arguments(Protocol, "protocol")
    parser.add_class_arguments(Trainer, "trainer", skip={*inspect.signature(Trainer).parameters} - {*TRAINER_FLAGS})
    for action in parser._actions:  # Lightning's own help describes other defaults and devices than ours
        if action.dest.startswith("trainer."):
            action.help = TRAINER_FLAGS.get(action.dest.removeprefix("trainer."), action.help)
    callbacks = "Lightning callbacks, each a name or a class_path with init_args."
    parser.add_argument("--trainer.callbacks", type=list | None, help=callbacks)
    # Lightning's defaults would start DDP on any machine with two GPUs, and train for 1000 epochs.
    parser.set_defaults({"trainer.devices": None, "trainer.max_epochs": 20})
    parser.add_class_arguments(Launch, "launch")
    parser.add_class_arguments(Tracking, "wandb")
    return parser


def add_class(parser: ArgumentParser, section: str, cls: type | None) -> None:
    if cls is not None:
        parser.add_class_arguments(cls, section, skip=set(SET_BY_THE_RUN[section]), fail_untyped=False)


def with_defaults(values: dict[str, Any], classes: Mapping[str, type]) -> dict[str, Any]:
    """Checks the `values`, and returns every setting in its own type as plain data."""
    parser = build_parser(classes)
    try:
        # jsonargparse leaves nulls out by default, and `magnify: null` would then come back as the default.
        return yaml.safe_load(parser.dump(parser.parse_object(values), skip_unset=False))
    except ArgumentError as error:
        lines = [line.strip(" -") for line in str(error).splitlines()]
        cause = " ".join(line for line in lines if line and not _ABOUT_UNIONS.search(line))
        helps = "mer train --help, --model.help MODEL, --data.help DATASET"
        raise BadSetting(f"{cause}\nSee {helps}, and docs/configuration.md.") from error
