"""Telling the settings that define an experiment from those that only affect how it is executed."""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

import yaml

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


def to_yaml(settings: Mapping[str, Any]) -> str:
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)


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
    return {
        key: (value and "given") if matches(key, PATHS) else value
        for key, value in flatten(settings).items()
        if not matches(key, _EXECUTION)
    }


def differing(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> Iterator[str]:
    """A line for each defining setting that differs."""
    there, now = defining(stored), defining(wanted)
    for key in sorted(there.keys() | now.keys()):
        if key in there and key in now:
            if there[key] != now[key]:
                yield f"{key}: {there[key]} there, {now[key]} now"
        elif ".roots." in key or any(other.startswith(f"{key}.") for other in there | now):
            yield f"{key}: given {'there' if (key in there) == ('.roots.' in key) else 'now'} only"
        # Any other key that one side lacks belongs to a class or section that differs too, or to a later release.
