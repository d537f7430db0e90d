"""The default of each setting, from the signature of the class that takes it."""

import inspect
import json
import pydoc
from collections.abc import Mapping
from typing import Any

# By the start of their keys. The classes of `model`, `data` and `source` are settings themselves.
_CLASSES = {
    "preprocess": "mer_lightning.preprocess.recipe.Recipe",
    "preprocess.align": "mer_lightning.preprocess.faces.align.Align",
    "preprocess.window": "mer_lightning.preprocess.faces.window.Window",
    "preprocess.magnify": "mer_lightning.preprocess.motion.magnify.Magnify",
    "preprocess.flow": "mer_lightning.preprocess.motion.flow.Flow",
    "protocol": "mer_lightning.evaluation.folds.Protocol",
    "trainer": "lightning.Trainer",
}


def is_default(key: str, flat: Mapping[str, Any]) -> bool:
    """`flat` are flattened settings that have this key. Flags outside any section are off by default."""
    section, _, name = key.rpartition(".")
    if not section:
        return not flat[key]
    cls = pydoc.locate(_CLASSES.get(section) or str(flat.get(section)))
    for base in getattr(cls, "__mro__", ()):
        if parameter := inspect.signature(base.__init__).parameters.get(name):
            return flat[key] == json.loads(json.dumps(parameter.default, default=repr))  # a tuple becomes a list
    return False
