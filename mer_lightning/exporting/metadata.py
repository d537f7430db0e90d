"""The metadata with which an exported file describes itself."""

import inspect
import json
from importlib.metadata import version
from pathlib import PurePath
from typing import Any

from mer_lightning.exporting.graph import preparing_step
from mer_lightning.labels import unit_number
from mer_lightning.models import Trained
from mer_lightning.preprocess.recipe import Tensors

NOTICE = "This is a research tool. Its output is no evidence of deception, or of what a person feels."
_MEANINGS = {
    "probabilities": "Of each of the classes, in order.",
    "units": "The probability of each of the action units, in order.",
    "sides": "For each of the action units, its probability on the person's left and on their right.",
    "prediction": "The position of the class that the model answers, which need not be the likeliest.",
}


def metadata(trained: Trained, trained_on: str, inputs: Tensors, outputs: Tensors) -> dict[str, str]:
    """Returns an export's metadata, as text or JSON. `inputs` and `outputs` are those of any one batch."""
    recipe = trained.recipe.to_dict()
    if yunet := recipe["align"]["yunet"]:
        recipe["align"]["yunet"] = PurePath(yunet).name
    values = {
        "classes": trained.classes,
        "task": trained.task.primary.name,
        "thresholds": trained.thresholds,
        "units": _units(trained),
        "preprocess": _without_folders(recipe),
        "inputs": _described(inputs, _input_meanings(trained, inputs)),
        "outputs": _described(outputs, _MEANINGS),
        "fps": trained.fps,
        "model": type(trained.members[0]).__name__,
        "models": len(trained.members),
        "trained_on": trained_on,
        "version": version("mer-lightning"),
        "notice": NOTICE,
    }
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in values.items()}


def _units(trained: Trained) -> list[int]:
    heads = trained.task.heads(trained.classes)
    return [unit_number(name) for head in heads if trained.thresholds_of(head) for name in head.classes]


def _without_folders(value: Any) -> Any:
    """Leaves only the name of each absolute path in settings. The options of a user's input may name files."""
    if isinstance(value, dict):
        return {name: _without_folders(one) for name, one in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_without_folders, value))
    if isinstance(value, str) and (PurePath(value).is_absolute() or value.startswith("~/")):
        return PurePath(value).name
    return value


def _input_meanings(trained: Trained, inputs: Tensors) -> dict[str, str]:
    if step := preparing_step(trained.members[0]):
        return dict.fromkeys(inputs, _summary(step))
    recipe = trained.recipe
    meanings = {}
    for part in recipe.parts:
        values = " Values are from {} to {}.".format(*part.value_range) if part.value_range else ""
        for key in part.shapes(recipe):
            meanings[key] = _summary(type(part)) + values * (key in part.model_keys(recipe))
    return meanings


def _summary(documented: Any) -> str:
    """Returns an object's docstring up to its arguments, in one line."""
    return " ".join(inspect.cleandoc(documented.__doc__ or "").partition("Args:")[0].split())


def _described(tensors: Tensors, meanings: dict[str, str]) -> dict[str, Any]:
    return {
        name: {"shape": ["batch", *values.shape[1:]], "type": values.numpy().dtype.name, "meaning": meanings[name]}
        for name, values in tensors.items()
    }
