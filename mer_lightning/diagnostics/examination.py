"""All the checks that need torch and OpenCV, in the order in which `mer doctor` runs them."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from mer_lightning.diagnostics import machine
from mer_lightning.diagnostics.checks import Check, Finding, examine
from mer_lightning.diagnostics.computing import Computations
from mer_lightning.errors import UserError
from mer_lightning.io.files import default_cache
from mer_lightning.training import devices, process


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
