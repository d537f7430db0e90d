"""Telling the settings that define an experiment from those that only affect how it is executed."""

import json
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from mer_lightning.config import format_1
from mer_lightning.config.defaults import is_default
from mer_lightning.io.settings_files import flatten
from mer_lightning.preprocess.format_1 import with_format_1_values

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


def as_flags(flat: Mapping[str, Any]) -> list[str]:
    return [f"--{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in flat.items()]


def matches(key: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(key, pattern) for pattern in patterns)


def defining(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The flat settings on which the results depend. Of a path, only whether there is one counts."""
    flat = flatten({**settings, "preprocess": with_format_1_values(settings["preprocess"])})
    flat |= {key: value for key, value in format_1.DEFAULTS.items() if key in flat and _has_no_effect(key, flat)}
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
    added = format_1.ADDED_TO_RECIPES | format_1.ADDED_TO_MODELS
    return {key: value for key, value in defining(settings).items() if (key, value) not in added.items()}


def differing(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> Iterator[str]:
    """A line for each defining setting that differs."""
    there, now = defining(stored), defining(wanted)
    if there["model"] == now["model"]:
        there = {key: value for key, value in format_1.ADDED_TO_MODELS.items() if key in now} | there
    for key in sorted(there.keys() | now.keys()):
        if key in there and key in now:
            if there[key] != now[key]:
                yield f"{key}: {there[key]} there, {now[key]} now"
        elif ".roots." in key or any(other.startswith(f"{key}.") for other in there | now):
            yield f"{key}: given {'there' if (key in there) == ('.roots.' in key) else 'now'} only"
        elif key in now and _is_new_in_its_section(key, there, now) and not is_default(key, now):
            yield f"{key}: not set there, {now[key]} now"
        elif key in there and key.count(".") > 1 and _is_new_in_its_section(key, now, there):
            yield f"{key}: {there[key]} there, not set now"


def _is_new_in_its_section(key: str, without: Mapping[str, Any], having: Mapping[str, Any]) -> bool:
    """And not merely part of a class or section that differs as a whole, which has a line of its own."""
    parts = key.split(".")
    sections = [".".join(parts[:depth]) for depth in range(1, len(parts))]
    return all(without.get(section, "a section") == having.get(section, "a section") for section in sections)
