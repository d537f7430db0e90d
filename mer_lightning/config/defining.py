"""The settings that define an experiment, as against those that only affect how it is executed."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import fields
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from mer_lightning.import_paths import locate, parameters_of
from mer_lightning.io.settings_files import flatten

# By the start of their keys. The classes of `model`, `data` and `source` are settings themselves.
_SECTION_CLASSES = {
    "preprocess": "mer_lightning.preprocess.recipe.Recipe",
    "protocol": "mer_lightning.evaluation.folds.Protocol",
    "trainer": "lightning.Trainer",
}

# What these files hold is covered by the run's fingerprint, so they may move.
PATHS = (
    "data.root",
    "data.roots.*",
    "data.ferplus",
    "source.root",
    "source.roots.*",
    "source.ferplus",
    "model.initial_weights",
    "recogniser",
    "preprocess.align.yunet",
)
_EXECUTION = (
    "out",
    "repeats",
    "keep_weights",
    "launch.*",
    "wandb.*",
    "protocol.only",
    "preprocess.landmarks.weights",
    "data.cache",
    "data.namesakes",  # who is who is in the data's fingerprint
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


def matches(key: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(key, pattern) for pattern in patterns)


def is_default(key: str, flat: Mapping[str, Any]) -> bool:
    """Whether a setting has its default, going by the signature of the class that takes it.

    `flat` are flattened settings that have this key. What no class declares is by default off, or null.
    """
    if key == "task":
        return flat[key] == "emotion"
    section, _, name = key.rpartition(".")
    parameter = parameters_of(_class_of(section, flat)).get(name) if section else None
    if parameter is None:
        return flat[key] is None or (not section and not flat[key])
    return flat[key] == json.loads(json.dumps(parameter.default, default=repr))  # a tuple becomes a list


def _class_of(section: str, flat: Mapping[str, Any]) -> Any:
    if section.startswith("preprocess."):
        steps = {one.name: one.default_factory for one in fields(locate(_SECTION_CLASSES["preprocess"]))}
        return steps.get(section.removeprefix("preprocess."))
    name = _SECTION_CLASSES.get(section) or flat.get(section)
    if isinstance(name, str) and "/" in name:  # timm's or torchvision's; comparing other runs must load no torch
        name = "mer_lightning.models.adapters.zoo.ZooNetwork"
    return locate(name) if isinstance(name, str) and "." in name else None


def defining(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The flat settings on which the results depend. Of a path, only whether there is one counts."""
    return {
        key: (value and "given") if matches(key, PATHS) else value
        for key, value in flatten(settings).items()
        if not matches(key, _EXECUTION)
    }


def naming(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the settings that a default folder is named by. A release may add one at its default, and rename none."""
    flat = defining(settings)
    return {key: value for key, value in flat.items() if not is_default(key, flat)}


class Difference(NamedTuple):
    """A setting that differs between a stored run and a command, with its two values in words."""

    key: str
    stored: str
    wanted: str

    def __str__(self) -> str:
        return f"{self.key} is {self.wanted}, but this folder was trained with {self.stored}"


def differing(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> Iterator[Difference]:
    """Yields each defining setting that differs. One that only one side has counts only if it is not at its default."""
    there = defining(stored)
    now = defining(wanted)
    for key in sorted(there.keys() | now.keys()):
        if key in there and key in now:
            if there[key] != now[key]:
                yield Difference(key, _in_words(there[key]), _in_words(now[key]))
        elif any(other.startswith(f"{key}.") for other in there | now):  # a section that one side has turned off
            yield Difference(key, "null", "on") if key in there else Difference(key, "it on", "null")
        elif key in now and _is_new_in_its_section(key, there, now) and not is_default(key, now):
            yield Difference(key, "it unset", _in_words(now[key]))
        elif key in there and _is_new_in_its_section(key, now, there) and not is_default(key, there):
            yield Difference(key, _in_words(there[key]), "unset")


def _in_words(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _is_new_in_its_section(key: str, without: Mapping[str, Any], having: Mapping[str, Any]) -> bool:
    """Whether only one side has a setting, though both have its section.

    A class or section that differs as a whole has a line of its own.
    """
    parts = key.split(".")
    sections = [".".join(parts[:depth]) for depth in range(1, len(parts))]
    return all(without.get(section, "a section") == having.get(section, "a section") for section in sections)
