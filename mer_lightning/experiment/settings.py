"""Telling the settings that define an experiment from those that only affect how it is executed."""

import json
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

import yaml

from mer_lightning.preprocess.format_1 import ADDED, with_format_1_values

# What these files hold is covered by the run's fingerprint, so they may move.
PATHS = (
    "data.root",
    "data.roots.*",
    "data.ferplus",
    "source.root",
    "source.roots.*",
    "source.ferplus",
    "model.initial_weights",
    "preprocess.align.yunet",
)
_EXECUTION = (
    "out",
    "repeats",
    "keep_weights",
    "launch.*",
    "wandb.*",
    "protocol.only",
    "data.cache",
    "data.resident_gb",
    "trainer.accelerator",
    "trainer.benchmark",
    "trainer.deterministic",
    "trainer.detect_anomaly",
    "trainer.devices",
    "trainer.num_nodes",
    "trainer.profiler",
    "trainer.strategy",
)

# The settings that format 1 lacks, at the values that compute what it did; and its defaults that have since changed.
_ADDED_TO_RECIPES = {f"preprocess.{part}.{name}": value for part in ADDED for name, value in ADDED[part].items()}
_ADDED_TO_MODELS = {"model.reversal": 1.0, "model.discriminator_activation": "relu", "model.initialisation": "torch"}
_ADDED = _ADDED_TO_RECIPES | _ADDED_TO_MODELS
FORMAT_1_DEFAULTS = _ADDED_TO_RECIPES | {"preprocess.align.register": None}


def to_yaml(settings: Mapping[str, Any]) -> str:
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)


def as_flags(flat: Mapping[str, Any]) -> list[str]:
    return [f"--{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in flat.items()]


def matches(key: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(key, pattern) for pattern in patterns)


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """By dotted flag, as a user or a sweep file writes it: `model.lr`, and `model` for the class."""
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        if name == "class_path":
            flat[prefix.rstrip(".")] = value
        elif isinstance(value, Mapping):
            flat |= flatten(value, prefix if name == "init_args" else f"{prefix}{name}.")
        else:
            flat[prefix + name] = value
    return flat


def defining(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The flat settings on which the results depend. Of a path, only whether there is one counts."""
    flat = flatten({**settings, "preprocess": with_format_1_values(settings["preprocess"])})
    flat |= {key: value for key, value in FORMAT_1_DEFAULTS.items() if key in flat and _has_no_effect(key, flat)}
    return {
        key: (value and "given") if matches(key, PATHS) else value
        for key, value in flat.items()
        if not matches(key, _EXECUTION)
    }


def _has_no_effect(key: str, flat: Mapping[str, Any]) -> bool:
    """Of a setting for video, so that its new default neither renames nor refuses a run that never used it."""
    if flat["preprocess.inputs"] == "frames":
        return key.startswith("preprocess.flow.")
    return flat["preprocess.inputs"] == "still" or (flat["data"] == "mer_lightning.data.Maps" and not flat["source"])


def naming(settings: Mapping[str, Any]) -> dict[str, Any]:
    """What a default folder is named by. A setting that format 1 lacks counts only where it changes the results."""
    return {key: value for key, value in defining(settings).items() if (key, value) not in _ADDED.items()}


def differing(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> Iterator[str]:
    """A line for each defining setting that differs."""
    there, now = defining(stored), defining(wanted)
    if there["model"] == now["model"]:
        there = {key: value for key, value in _ADDED_TO_MODELS.items() if key in now} | there
    for key in sorted(there.keys() | now.keys()):
        if key in there and key in now:
            if there[key] != now[key]:
                yield f"{key}: {there[key]} there, {now[key]} now"
        elif ".roots." in key or any(other.startswith(f"{key}.") for other in there | now):
            yield f"{key}: given {'there' if (key in there) == ('.roots.' in key) else 'now'} only"
        # Any other key that one side lacks belongs to a class or section that differs too, or to a later release.
