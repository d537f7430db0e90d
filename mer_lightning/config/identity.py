"""A run's identity: its defining settings, its data and its code. Folds of different identity are never pooled."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any

from mer_lightning import own_code
from mer_lightning.config.defining import PATHS, differing, matches, naming
from mer_lightning.errors import require, require_setting
from mer_lightning.evaluation.splitters import Fold
from mer_lightning.import_paths import is_importable
from mer_lightning.io.files import digest
from mer_lightning.own_code import Code, probes
from mer_lightning.own_code.modules import is_stale
from mer_lightning.own_code.probes import Probe
from mer_lightning.preprocess.recipe import INPUTS, input_names


@dataclass(frozen=True)
class Identity:
    """The experiment that a command would train: its settings, code and data.

    Attributes:
        fingerprint: A hash of all the data.
        data: A hash of each part of the data, by the words that name it.
        first_outputs: What a newly seeded model of the user's code gives for generated inputs.
        folds: The folds that the protocol gives now. A run that has begun keeps its own.
        test_clips: A hash of all that those folds test on, unless the protocol draws them at random.
    """

    settings: dict[str, Any]
    code: Code
    fingerprint: str
    data: dict[str, str]
    first_outputs: Probe
    folds: Sequence[Fold] = ()
    test_clips: str | None = None

    @property
    def hash(self) -> str:
        parts: list[Any] = [naming(self.settings), self.code.hashes, self.fingerprint]
        if self.code.is_users:
            parts += [self.first_outputs, [astuple(fold) for fold in self.folds]]
        return digest(parts)

    def record(self) -> dict[str, Any]:
        """Returns the identity's part of `run.json`. A later release reads the hash, and never computes it again."""
        record = {"identity": self.hash, "code": self.code.hashes, "fingerprint": self.fingerprint, "data": self.data}
        return record | {"is_users_code": self.code.is_users, "first_outputs": self.first_outputs}

    def changes(self, record: Mapping[str, Any]) -> list[str]:
        """Returns a line for each way in which this experiment differs from the run that `record` describes."""
        settings = list(map(str, differing(record["settings"], self.settings)))
        if lines := settings + own_code.changes(record["code"], self.code.hashes):
            return lines
        if record["fingerprint"] != self.fingerprint:
            return [f"other data: its {changed_data(record['data'], self.data) or 'weights'} differ"]
        if self.folds and len(self.folds) != len(record["folds"]):
            return [f"the protocol gives {len(self.folds)} folds, but this folder has {len(record['folds'])}"]
        if self.test_clips and self.test_clips != record["test_clips"]:
            return ["the protocol tests on other clips now. If it picks them from a set, sort that first"]
        return changed_outputs(record.get("first_outputs", {}), self.first_outputs)


def changed_outputs(stored: Probe, now: Probe) -> list[str]:
    """Returns a line if the user's code does not compute what it did, as far as a newly seeded model shows."""
    cause = "It has been edited, or a value, file, variable or package that it reads has changed"
    return [f"your code gives other {name} now. {cause}" for name in probes.differing(stored, now)[:1]]


def changed_data(stored: Mapping[str, str], now: Mapping[str, str]) -> str:
    """Names the parts of the data whose hashes differ. If the clips do, so does everything about them."""
    parts = [name for name in stored if stored[name] != now.get(name)]
    return "clips" if "clips" in parts else " and ".join(parts)


def code_named_by(settings: Mapping[str, Any]) -> Code:
    """The code of every class that the settings name, and any file or local module that their arguments name."""
    code = own_code.named_in(settings) | own_code.named(*bare_names(settings))
    for name in INPUTS.keys() & input_names(settings["preprocess"]["inputs"]):
        code |= own_code.code_of(INPUTS[name])  # its revision
    if "/" in settings["model"]["class_path"]:  # timm's or torchvision's
        code |= own_code.named("mer_lightning.models.adapters.zoo.ZooNetwork")
    arguments = {key: value for key, value in settings["model"]["init_args"].items() if key != "initial_weights"}
    code |= own_code.files_named_in(arguments, "model")
    for section in ("preprocess", "protocol"):
        code |= own_code.files_named_in(settings[section].get("options"), f"{section}.options")
    for section in ("model", "data", "source"):
        if settings[section] and own_code.named(settings[section]["class_path"]).is_users:
            texts = own_code.texts_in(settings[section]["init_args"], section)
            code |= own_code.code_in({text for key, text in texts if "." in text and not matches(key, PATHS)})
    for file in code.files.values():
        require(not is_stale(file), f"{file.path} was edited after Python imported it. Reload it, or restart Python.")
    return code


def bare_names(settings: Mapping[str, Any]) -> list[str]:
    """The names of the task, the protocol, the inputs and pooled datasets, each of which may be an import path."""
    names = [settings.get("task", ""), settings["protocol"]["name"], *input_names(settings["preprocess"]["inputs"])]
    names += filter(None, [settings["data"]["init_args"].get("sampler")])
    for section in ("data", "source"):
        names += (settings[section] and settings[section]["init_args"].get("roots")) or ()
    return names


def require_importable(settings: Mapping[str, Any], who: str) -> None:
    """Refuses classes that other processes cannot import for themselves. `who` names those in the message."""
    for name in (*bare_names(settings), *re.findall(r"'(?:class_path|function)': '([^']+)'", str(settings))):
        require_setting(is_importable(name), f"{who} cannot import {name}, which is in no file. Move it to one.")
