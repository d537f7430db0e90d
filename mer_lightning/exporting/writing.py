"""Writing an ONNX file, which appears only once ONNX Runtime has given the model's own outputs from it."""

import inspect
import json
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import onnx
import onnxruntime

from mer_lightning.errors import UserError, require
from mer_lightning.exporting.graph import Graph, graph_inputs, outputs_of, preparing_step
from mer_lightning.exporting.tracing import traced
from mer_lightning.io.outputs import Output
from mer_lightning.labels import unit_number
from mer_lightning.models import Estimator, Trained
from mer_lightning.preprocess.generated import generated_batch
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


TOLERANCE = 1e-4
CHECKED_SIZES = 1, 2, 7
_TRACED_SIZE = 3
_FATAL_ONLY = 4  # ONNX Runtime's level of logging; it raises its errors too


@dataclass(frozen=True)
class Exported:
    """An ONNX file, which can stand for its path.

    Attributes:
        path: Where the file is.
        metadata: What the file says of itself. It also has its seal there, under `written_by`.
        difference: The largest difference between its outputs in ONNX Runtime and the model's own, on made-up batches.
    """

    path: Path
    metadata: dict[str, str]
    difference: float

    def __fspath__(self) -> str:
        return str(self.path)


def write_onnx(output: Output, trained: Trained, trained_on: str) -> Exported:
    """Exports a trained model, checks the graph, and writes it. The model is of no other use afterwards."""
    _refuse_unsuitable(trained)
    # The outputs are those of the model as it is, on its own inputs, before `Graph` changes it.
    batches = [generated_batch(trained.recipe, clips) for clips in (_TRACED_SIZE, *CHECKED_SIZES)]
    (inputs, outputs), *checks = [(graph_inputs(trained, batch), outputs_of(trained, batch)) for batch in batches]
    described = metadata(trained, trained_on, inputs, outputs)
    model = traced(Graph(trained, list(inputs)), inputs, list(outputs))
    model.producer_name = "mer-lightning"
    model.producer_version = described["version"]
    model.doc_string = NOTICE
    onnx.helper.set_model_props(model, described)
    content = model.SerializeToString()
    del model
    difference = _checked(content, checks)
    return Exported(output.write(content), described, difference)


def _refuse_unsuitable(trained: Trained) -> None:
    require(
        not isinstance(trained.members[0], Estimator),
        "It is a scikit-learn estimator, and only neural models are exported. mer predict can use it as it is.",
    )
    size = sum(tensor.nbytes for tensor in (*trained.parameters(), *trained.buffers()))
    require(
        size < 0.95 * onnx.checker.MAXIMUM_PROTOBUF,
        f"Its weights take {size / 1e9:.1f} GB, and one ONNX file holds 2 GB. Name one of a run's checkpoints, or "
        "train one model with --final.",
    )


def _checked(content: bytes, checks: list[tuple[Tensors, Tensors]]) -> float:
    """The largest difference from the outputs that are expected of these inputs."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    try:
        session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        results = [
            session.run(list(outputs), {key: values.numpy() for key, values in inputs.items()})
            for inputs, outputs in checks
        ]
    except Exception as error:  # its errors have no common class
        raise UserError(f"ONNX Runtime cannot run its graph ({error}).") from error
    differences = [
        _difference(name, found, expected.numpy())
        for (_, outputs), result in zip(checks, results, strict=True)
        for (name, expected), found in zip(outputs.items(), result, strict=True)
    ]
    return max(differences)


def _difference(name: str, found: np.ndarray, expected: np.ndarray) -> float:
    batch = f"On a made-up batch of {len(expected)}"
    require(np.isfinite(expected).all(), f"{batch}, its {name} are not finite, so its graph cannot be checked.")
    require(found.shape == expected.shape, f"{batch}, its graph gives {name} {found.shape}, not {expected.shape}.")
    difference = float(np.abs(found - expected).max())
    require(
        difference <= TOLERANCE,
        f"{batch}, ONNX Runtime's {name} differ from its own by {difference:.2g}, and {TOLERANCE:g} is allowed. It may "
        "be random in eval mode, treat a batch of this size in another way, or amplify the rounding of float32.",
    )
    return difference
