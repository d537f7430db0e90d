"""Checks that each preprocessing step and shipped model gives the same on the device as on the CPU."""

import copy
import inspect
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args, get_type_hints

import torch
from torch import Tensor

from mer_lightning import models
from mer_lightning.clip import Clip
from mer_lightning.config.layers import Layer
from mer_lightning.config.resolve import resolve
from mer_lightning.data import Manifest
from mer_lightning.diagnostics import machine
from mer_lightning.diagnostics.checks import Absent, Check, Finding, examine
from mer_lightning.drawn_faces import write_dataset
from mer_lightning.errors import UserError, require
from mer_lightning.io.files import default_cache
from mer_lightning.labels import MEGC2019
from mer_lightning.models import Classifier, Model
from mer_lightning.models.pretrained import cached_weights, used_by
from mer_lightning.preprocess.compute import ClipFaces, as_served, compute_inputs, face_kinds, faces_of
from mer_lightning.preprocess.faces import landmarker
from mer_lightning.preprocess.motion.flow import Flow, optical_flow
from mer_lightning.preprocess.motion.magnify import Magnify, magnify
from mer_lightning.preprocess.recipe import INPUTS, Recipe, Tensors
from mer_lightning.training import devices, process
from mer_lightning.training.devices import CPU

_TOLERANCE = 0.02  # of a result's spread; rounding gives far less, and a wrong kernel far more


def shipped_models() -> list[type[Model]]:
    """Lists the shipped recognisers that name their inputs. The other classes are bases, adapters and spotters."""
    named = [cls for name in models.__all__ if (cls := getattr(models, name)).inputs]
    return [cls for cls in named if not INPUTS[cls.inputs[0]].is_timed]


class Computations:
    """The checks of preprocessing and models on one device. They use drawn faces, which are written into `folder`."""

    def __init__(self, device: torch.device, folder: Path) -> None:
        self._device = device
        self._folder = folder

    def checks(self) -> Iterator[tuple[str, Check]]:
        yield "alignment", self._alignment
        yield "magnification", partial(self._compared, self._magnified)
        for method in get_args(get_type_hints(Flow)["method"]):
            yield f"flow {method}", partial(self._compared, partial(self._flow, Flow(method=method)))
        for name, cls in INPUTS.items():
            if name != "array" and not cls.is_timed:  # these are never computed on the device
                yield f"input {name}", partial(self._input, Recipe(name, magnify=None))
        for model in shipped_models():
            yield f"model {model.__name__}", partial(self._model, model)
        for model in shipped_models():
            if source := getattr(inspect.signature(model).parameters.get("pretrained"), "default", None):
                yield f"weights {model.__name__}", partial(self._weights, model, source)

    def _compared(self, compute: Callable[[torch.device], Tensors]) -> str:
        expected = _finite(compute(CPU), CPU)
        if self._device == CPU:
            return "It runs on the CPU."
        found = _finite(compute(self._device), self._device)
        gaps = {name: _gap(found[name], expected[name]) for name in expected}
        worst = max(gaps, key=lambda name: gaps[name])
        require(gaps[worst] <= _TOLERANCE, f"On {self._device}, '{worst}' differs from the CPU's by {gaps[worst]:.1%}.")
        return f"On {self._device} it is within {gaps[worst]:.3%} of the CPU."

    @cached_property
    def _manifest(self) -> str:
        return str(write_dataset(self._folder, subjects=1, clips=2))

    @cached_property
    def _clips(self) -> list[Clip]:
        return Manifest(self._manifest).listings[0].clips

    def _faces(self, recipe: Recipe) -> list[ClipFaces]:
        _require_landmarker(recipe)
        return [{kind: faces_of(clip, recipe, kind) for kind in face_kinds(recipe)} for clip in self._clips]

    @cached_property
    def _window(self) -> tuple[Tensor, Tensor]:
        """One clip's frames (1, 1, T, H, W) and times (1, T)."""
        faces = faces_of(self._clips[0], Recipe(), "window")
        return faces.frames.float()[None, None], faces.times[None]

    def _alignment(self) -> str:
        frames = _finite({"frames": self._window[0]}, CPU)["frames"]
        require(frames.std() > 1, "The aligned faces are blank.")
        return "It runs on the CPU, whatever the device."

    def _magnified(self, device: torch.device) -> Tensors:
        frames, times = (tensor.to(device) for tensor in self._window)
        return {"added motion": magnify(frames, times, Magnify()) - frames}

    def _flow(self, settings: Flow, device: torch.device) -> Tensors:
        frames = self._window[0].to(device)
        return {"flow": optical_flow(frames[:, :, 0], frames[:, :, -1], settings)}

    def _input(self, recipe: Recipe) -> str:
        return self._compared(partial(compute_inputs, recipe, self._faces(recipe)))

    def _built(self, cls: type[Model]) -> Model:
        torch.manual_seed(0)
        return resolve([Layer({"model": cls.__name__, "data.root": self._manifest})]).model(list(MEGC2019))

    def _model(self, cls: type[Model]) -> str:
        model = self._built(cls).eval()
        for tensor in model.state_dict().values():
            if tensor.is_floating_point() and not tensor.any():  # it would hide all that comes before it
                tensor.normal_(std=0.1)
        batch = as_served(compute_inputs(model.recipe, self._faces(model.recipe), CPU))
        return self._compared(partial(_outputs, model, batch))

    def _weights(self, cls: type[Model], source: str) -> str:
        if not (file := cached_weights(source)):
            raise Absent(f"{source} is not here yet. mer prepare or mer train fetches it, where there is a network.")
        model = self._built(cls)
        assert isinstance(model, Classifier)
        used_by(model.pretrain)
        return f"{source} is here, and loads ({file.stat().st_size / 1e6:.0f} MB)."


def _require_landmarker(recipe: Recipe) -> None:
    """Ends a check as absent if it needs the Face Landmarker and that is not here, since a check fetches nothing."""
    if "landmarks" in recipe.names and not landmarker.place_in_the_cache().is_file():
        raise Absent("The Face Landmarker is not here yet. A run with landmarks fetches it, where there is a network.")


def _outputs(model: Model, batch: Tensors, device: torch.device) -> Tensors:
    model = copy.deepcopy(model).to(device)
    batch = {key: tensor.to(device) for key, tensor in batch.items()}
    if not isinstance(model, Classifier):
        return {"probabilities": model.predict_step(batch)["probabilities"]}
    logits = model(batch)
    logits.square().mean().backward()
    gradients = [weight.grad.cpu().flatten() for weight in model.parameters() if weight.grad is not None]
    return {"logits": logits, "gradient": torch.cat(gradients)}


def _finite(results: Tensors, device: torch.device) -> Tensors:
    results = {name: tensor.detach().cpu().double() for name, tensor in results.items()}
    for name, tensor in results.items():
        require(tensor.isfinite().all(), f"On {device}, '{name}' has NaN or infinite values.")
    return results


def _gap(found: Tensor, expected: Tensor) -> float:
    """The error's root mean square, as a share of the standard deviation of what was expected."""
    return float((found - expected).square().mean().sqrt() / expected.std().clamp(min=1e-30))


def findings(out: Path) -> Iterator[Finding]:
    """Runs the checks, and yields each one's result. `out` is where the user's runs go."""
    with process.restored(), TemporaryDirectory() as folder:
        process.configure(None)
        for name, check in _checks(out, Path(folder)):
            yield examine(name, check)


def _checks(out: Path, scratch: Path) -> Iterator[tuple[str, Check]]:
    device = _device()
    yield "video", partial(machine.video, scratch)
    yield "GPU", machine.driver
    yield from Computations(device, scratch).checks()
    yield "all-reduce", partial(machine.all_reduce, device)
    yield "locks on runs", partial(machine.locks, out)
    yield "locks on the cache", partial(machine.locks, default_cache())
    yield "SLURM", machine.slurm
    yield "W&B", machine.wandb


def _device() -> torch.device:
    """Returns the device that a run would get, or the CPU if that cannot be used. The check of the GPU says why."""
    try:
        return devices.usable(torch.device(devices.accelerator("auto")))
    except UserError:
        return devices.CPU
