"""Layers of settings, merged into one tree."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from types import FunctionType
from typing import Any

import numpy as np

from mer_lightning.config.classes import accepted_arguments, as_setting
from mer_lightning.config.defining import PATHS, matches
from mer_lightning.config.layers import ImportPath, Layer, Word, loaded, plain_key
from mer_lightning.errors import BadSetting, require_setting
from mer_lightning.import_paths import name_of
from mer_lightning.io.settings_files import load_value
from mer_lightning.preprocess.recipe import Recipe

CLASS_SECTIONS = "data", "source", "model"
TEXT = (*PATHS, "data.cache", "preprocess.landmarks.weights", "out")  # as a flag's value, these stay as they are typed
_NULLABLE = "source", "preprocess.magnify", "launch.slurm"
_STEPS = [one.name for one in fields(Recipe) if is_dataclass(one.default_factory)]
_SECTIONS = (
    "preprocess",
    *(f"preprocess.{step}" for step in _STEPS),
    "protocol",
    "trainer",
    "launch",
    "launch.slurm",
    "wandb",
)
_DOTTED_KEYS = "data.roots", "source.roots"  # their keys may be import paths
_MAY_HAVE_ARGUMENTS = "model.optimizer", "model.schedule", "model.loss"


@dataclass
class Tree:
    """The settings of several layers, merged.

    Attributes:
        values: The nested settings. `data`, `source` and `model` hold their `class_path` beside their arguments.
        origins: For each dotted key that was set, the layer that set it last.
    """

    values: dict[str, Any] = field(default_factory=dict)
    origins: dict[str, Layer] = field(default_factory=dict)

    @classmethod
    def of(cls, layers: Sequence[Layer]) -> "Tree":
        tree = cls()
        for layer in layers:
            for key, value in layer.values.items():
                tree.set(str(key), value, layer)
        return tree

    def is_users(self, key: str) -> bool:
        """Whether the user has given this setting, and not a preset."""
        return key in self.origins and not self.origins[key].preset

    def set(self, key: str, value: Any, layer: Layer) -> None:
        key = plain_key(key)
        if isinstance(value, Word) and value.lstrip().startswith("{") and not matches(key, TEXT):
            value = load_value(value)
        if key == "model" and isinstance(value, Mapping) and value.keys() == {"function"}:  # as a sweep lists one
            value = value["function"]
        if _is_null(value) and key in (*CLASS_SECTIONS, *_SECTIONS):
            require_setting(key in _NULLABLE, f"{key} cannot be null. Only {', '.join(_NULLABLE)} can.")
            self._put(key, None, layer)
        elif key in CLASS_SECTIONS and not isinstance(value, Mapping):
            self._set_class(key, value, layer)
        elif key in (*CLASS_SECTIONS, *_SECTIONS):
            require_setting(isinstance(value, Mapping), f"{key} is '{value}', but must be a section of settings.")
            self._section(key.split("."))
            for name in sorted(value, key=lambda name: name != "class_path"):
                self._set_part(key, str(name), value[name], layer)
        elif key.endswith("+"):
            *section, name = key[:-1].split(".")
            added = loaded(value)
            earlier = loaded(self._section(section).get(name) or [])
            self._put(key[:-1], [*earlier, *(added if isinstance(added, list) else [added])], layer)
        else:
            self._put(key, value, layer)

    def _set_part(self, section: str, name: str, value: Any, layer: Layer) -> None:
        if name == "init_args":
            self.set(section, value or {}, layer)
        else:
            self.set(f"{section}.{name}", value, layer)

    def _set_class(self, section: str, value: Any, layer: Layer) -> None:
        """Chooses a section's class, and keeps those of the earlier class's arguments that the new one takes."""
        setting = as_setting(section, value)
        earlier = self.values.get(section) or {}
        if "class_path" in earlier and earlier["class_path"] != setting["class_path"]:
            accepted = accepted_arguments(section, setting["class_path"])
            earlier = {name: value for name, value in earlier.items() if name in accepted}
        self.values[section] = earlier | {"class_path": setting["class_path"]} | setting["init_args"]
        self.origins[section] = layer

    def _put(self, key: str, value: Any, layer: Layer) -> None:
        prefix = next((prefix for prefix in _DOTTED_KEYS if key.startswith(f"{prefix}.")), None)
        path = [*prefix.split("."), key.removeprefix(f"{prefix}.")] if prefix else key.split(".")
        self._section(path[:-1])[path[-1]] = _plain(value, key)
        self.origins[key] = layer

    def _section(self, path: list[str]) -> dict[str, Any]:
        section = self.values
        for depth, name in enumerate(path, 1):
            key = ".".join(path[:depth])
            if isinstance(section.get(name), str) and key in _MAY_HAVE_ARGUMENTS:
                section[name] = {"class_path": str(section[name])}
            if section.get(name) is None:
                section[name] = {}
            section = section[name]
            if not isinstance(section, dict):
                raise BadSetting(f"{key} is {section!r}, which has no settings of its own.")
            if depth > 1 and "class_path" in section:
                section = section.setdefault("init_args", {})
        return section


def _is_null(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value in ("null", "~"))


def _plain(value: Any, key: str) -> Any:
    """Copies a value that was given from Python as plain data, which YAML can store."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {name: _plain(item, key) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, key) for item in value]
    if isinstance(value, type | FunctionType):
        return ImportPath(name_of(value))
    raise BadSetting(
        f"{key} has the object {value!r}, but a setting must be plain data, so that it can be stored. For an object, "
        "give its class, or {'class_path': its class, 'init_args': {...}}."
    )
