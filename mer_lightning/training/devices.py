"""Choosing the device: the GPU that was asked for or an error, and never one that belongs to someone else."""

import itertools
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from mer_lightning.errors import UserError, require_setting
from mer_lightning.io.files import default_cache, safe_name, try_lock
from mer_lightning.progress import log
from mer_lightning.training import gpus

CPU = torch.device("cpu")


def accelerator(asked: str) -> str:
    """Returns Lightning's name for what `trainer.accelerator` means on this machine. CUDA is not started."""
    require_setting(asked != "mps", "Apple's GPUs lack operations that are needed here. Use --trainer.accelerator cpu.")
    if asked == "auto":
        asked = _automatic()
    if asked not in ("gpu", "cuda"):
        return asked
    if not torch.cuda.device_count():
        reason = gpus.mismatch(gpus.listed()) or "mer doctor checks the driver."
        raise UserError(f"A GPU was asked for, but torch sees none on {socket.gethostname()}. {reason}")
    return "cuda"


def _automatic() -> str:
    if "SLURM_JOB_ID" not in os.environ:
        return "cuda" if torch.cuda.device_count() else "cpu"
    if (
        os.environ.get("SLURM_JOB_GPUS")
        or os.environ.get("SLURM_STEP_GPUS")
        or int(os.environ.get("SLURM_GPUS_ON_NODE", 0))
    ):
        return "cuda"
    if torch.cuda.device_count():
        log.warning("SLURM gave this job no GPU, so it leaves those of the node alone. Ask for one with --gpus 1.")
    return "cpu"


def is_one_of_sruns_tasks() -> bool:
    return int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1


@cache
def usable(device: torch.device) -> torch.device:
    """Returns the device, and refuses a GPU that cannot compute. This process then holds some of the GPU's memory."""
    if device.type == "cuda":
        try:
            torch.ones(1, device=device).add(1).item()
        except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
            reason = gpus.mismatch(gpus.listed()) or str(error).strip()
            raise UserError(
                f"The GPU cannot be used, so only the CPU can (--trainer.accelerator cpu). {reason}"
            ) from error
    return device


def for_prediction() -> torch.device:
    """Returns the device to predict on: a GPU if one works, and otherwise the CPU, which predicts the same."""
    try:
        return usable(torch.device(accelerator("auto")))
    except UserError as error:
        log.warning("Using the CPU. %s", error)
        return CPU


@contextmanager
def only(device: torch.device) -> Iterator[None]:
    """Keeps Lightning and torch's optimisers from starting CUDA, as they otherwise do even to train on the CPU.

    An empty CUDA_VISIBLE_DEVICES would stop them too, but for good: a notebook's next run would have no GPU.
    """
    is_available = torch.cuda.is_available
    if usable(device).type != "cuda":
        torch.cuda.is_available = lambda: False
    try:
        yield
    finally:
        torch.cuda.is_available = is_available


def visible_gpus() -> list[str]:
    """Returns the visible GPUs, by the names that CUDA_VISIBLE_DEVICES uses."""
    named = [name.strip() for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if name]
    if named and named[0].startswith("MIG-"):  # CUDA shows a process only the first slice, and starts to count them
        return named
    count = torch.cuda.device_count()
    return named[:count] or list(map(str, range(count)))


@contextmanager
def own_gpu() -> Iterator[None]:
    """Leaves visible only the GPU that the fewest other processes have taken so. CUDA must not have started yet."""
    visible = visible_gpus()
    if len(visible) < 2:
        yield
        return
    folder = default_cache() / "gpus"
    folder.mkdir(parents=True, exist_ok=True)
    # Containers on one machine differ in their host names, and machines that share a cache in their GPUs' UUIDs.
    uuids = {name: gpu.uuid for gpu in gpus.listed() for name in (gpu.index, gpu.uuid)}
    for turn, name in ((turn, name) for turn in itertools.count() for name in visible):
        lock = safe_name(uuids.get(name, f"{socket.gethostname()}-{name}"))
        with try_lock(folder / f"{lock}-{turn}.lock") as is_ours:
            if is_ours:
                os.environ["CUDA_VISIBLE_DEVICES"] = name
                yield
                return
