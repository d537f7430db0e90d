"""The probe that a checkpoint of the user's code stores: the trained model's outputs for generated inputs."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import torch

from mer_lightning import own_code
from mer_lightning.models.layers import keeping_modes
from mer_lightning.own_code import Code, probes
from mer_lightning.own_code.probes import Probe
from mer_lightning.preprocess.generated import generated_batch
from mer_lightning.preprocess.own_inputs import own_inputs, probe_of_input
from mer_lightning.preprocess.recipe import input_names
from mer_lightning.preprocess.threads import one_torch_thread, without_tf32

if TYPE_CHECKING:
    from mer_lightning.models.model import Model

_CLIPS = 5
_LARGEST_SCALE = 100
_TOLERANCE = 1e-3
_OUTPUTS = "answers"  # the name in stored checkpoints


def evidence_for(model: "Model") -> dict[str, Any]:
    """Returns a checkpoint's `probe`, and as its `code` the hashes of any source that gives no usable probe."""
    probe: Probe = {}
    unprobed = Code()
    code = code_of_model(type(model), model.stored_arguments())
    found = [(code, _of_outputs(model))] if code.is_users else []
    found += [(own_code.code_of(type(part)), probe_of_input(part, model.recipe)) for part in own_inputs(model.recipe)]
    for its_code, its_probe in found:
        probe |= its_probe
        if not its_probe:
            unprobed |= its_code
    return {"probe": probe, "code": unprobed.hashes}


def source_hashes(cls: type, arguments: Mapping[str, Any]) -> dict[str, str]:
    """The hashes of the user's source behind a model's predictions: its class, those that it wraps, and its inputs."""
    names = input_names((arguments.get("recipe") or {}).get("inputs", ()))
    return (code_of_model(cls, arguments) | own_code.named(*names)).hashes


def code_of_model(cls: type, arguments: Mapping[str, Any]) -> Code:
    return own_code.code_of(cls) | own_code.named_in(arguments) | own_code.named(arguments.get("task_name", ""))


def differing(model: "Model", stored: Probe) -> list[str]:
    """Names the stored readings that a loaded model no longer gives. An error in its code is raised."""
    now = {_OUTPUTS: probes.reading(on_generated_inputs(model), _TOLERANCE)} if _OUTPUTS in stored else {}
    for part in own_inputs(model.recipe):
        now |= probe_of_input(part, model.recipe)
    return probes.differing(stored, now)


def _of_outputs(model: "Model") -> Probe:
    """Probes a model's outputs for generated inputs.

    The probe is empty if the model cannot take them, gives the same for all, or is random.
    """
    with suppress(Exception):  # the user's code may fail on noise in any way
        first, second = (on_generated_inputs(model) for _ in range(2))
        if len({tuple(row.tolist()) for row in first}) > 1:
            return probes.repeatable(*({_OUTPUTS: probes.reading(one, _TOLERANCE)} for one in (first, second)))
    return {}


@torch.no_grad()
def on_generated_inputs(model: "Model") -> torch.Tensor:
    """Returns a model's probed numbers (clips, values) for a few generated clips, in full precision on its device."""
    device = next((tensor.device for tensor in (*model.parameters(), *model.buffers())), torch.device("cpu"))
    batch = {key: values.to(device) for key, values in generated_batch(model.recipe, _CLIPS, _LARGEST_SCALE).items()}
    with (
        keeping_modes(model),
        probes.from_a_fixed_seed(),
        one_torch_thread(),
        without_tf32(),
        torch.autocast(device.type, enabled=False),
    ):
        return model.eval().probed(batch).nan_to_num()
