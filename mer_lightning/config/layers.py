"""Settings as they are given: presets, files, flags and dictionaries, of which the later ones win."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from mer_lightning.errors import BadSetting, require_setting
from mer_lightning.io.settings_files import load_value, read_yaml
from mer_lightning.upgrade import upgrade_config

_PACKAGE = Path(__file__).parents[1]
PRESETS = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"  # a wheel, or a checkout
TABLES = PRESETS / "tables"
SWEEPS = PRESETS.with_name("sweeps")


def presets() -> list[str]:
    files = (path for path in PRESETS.rglob("*.yaml") if path.parent != TABLES)
    return sorted(path.relative_to(PRESETS).with_suffix("").as_posix() for path in files)


def sweeps() -> list[str]:
    return sorted(path.stem for path in SWEEPS.glob("*.yaml"))


def sweep_file(name: str) -> Path:
    if Path(name).is_file():
        return Path(name)
    shipped = name.removeprefix("sweeps/").removesuffix(".yaml")
    require_setting(shipped in sweeps(), f"{name} is neither a file nor one of the sweeps: {', '.join(sweeps())}.")
    return SWEEPS / f"{shipped}.yaml"


def config_file(name: str) -> Path:
    if Path(name).is_file():
        return Path(name)
    preset = name.removeprefix("conf/").removesuffix(".yaml")
    require_setting(
        preset in presets(), f"--config {name} is neither a file nor one of the presets: {', '.join(presets())}."
    )
    return PRESETS / f"{preset}.yaml"


_SWITCHES = "final", "keep_weights", "leak_gauge", "resume"  # these flags need no value
LISTS_OF_NAMES = "protocol.only", "protocol.test", "data.classes", "data.datasets", "source.classes", "source.datasets"


class Word(str):
    """A value from a command line, which may still stand for a number, a list or null."""


class ImportPath(str):
    """The name of a class or function that was given as itself."""


@dataclass(frozen=True)
class Layer:
    """Some settings, whose `values` are nested, dotted or both. `file` is where they were read, if anywhere."""

    values: Mapping[str, Any]
    file: Path | None = None

    @classmethod
    def read(cls, name: str | os.PathLike[str]) -> "Layer":
        """Reads the settings of a preset, given by its name, or of a file."""
        path = config_file(os.fspath(name))
        return cls(upgrade_config(path, read_yaml(path)), path)

    @property
    def preset(self) -> str | None:
        if self.file is None or not self.file.is_relative_to(PRESETS):
            return None
        return self.file.relative_to(PRESETS).with_suffix("").as_posix()


def plain_key(key: str) -> str:
    """Returns a setting's short key: `model.lr` for `model.init_args.lr`, and `model` for `model.class_path`."""
    return key.replace(".init_args", "").removesuffix(".class_path")


def loaded(value: Any) -> Any:
    """Returns the number, list or null that a `Word` stands for. Any other value stays as it is."""
    return load_value(value) if isinstance(value, Word) else value


def from_flags(words: Sequence[str]) -> list[Layer]:
    """Returns a layer for each `--key value` or `--key=value`, in order. `--config` reads its layer from a file."""
    layers = []
    waiting = list(words)
    while waiting:
        word = waiting.pop(0)
        if not word.startswith("--"):
            raise BadSetting(f"'{word}' is no setting. Write each as --name value.")
        key, equals, value = word[2:].partition("=")
        if not equals and waiting and not waiting[0].startswith("--"):
            value = waiting.pop(0)
        elif not equals and key in _SWITCHES:
            value = "true"
        elif not equals:
            raise BadSetting(f"{word} needs a value.")
        layers.append(Layer.read(value) if key == "config" else Layer({key: _flag_value(key, value)}))
    return layers


def _flag_value(key: str, text: str) -> Any:
    if key == "preprocess.map.crop" and "," in text:
        return Word(f"[{text.strip('[]')}]")
    if key == "data.root" and text.startswith("[") and not Path(text).exists():
        return load_names(text)
    return load_names(text) if key in LISTS_OF_NAMES else Word(text)


def load_names(text: str) -> Any:
    """Reads a flag's text as a list of names, one name, or None for `null`."""
    try:  # YAML would read the subject 011 as octal, which is subject 9
        names = yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError:
        names = text
    return None if names == "null" else names
