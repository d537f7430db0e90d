"""Choosing the device: the GPU that was asked for or an error, and never one that belongs to someone else."""

import csv
import itertools
import os
import re
import socket
import subprocess
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch
import torch.utils.deterministic
from torch.nn.attention import SDPBackend, sdpa_kernel

from mer_lightning.errors import UserError, require_setting
from mer_lightning.io.files import default_cache, safe_name, try_lock
from mer_lightning.progress import log

# What NVIDIA's driver says of this machine's GPUs, and which of torch's wheels fits them. CUDA is never started.

_DRIVER_FOR_CUDA = {11: 450, 12: 525, 13: 580}
# PyTorch's indexes, newest first: the CUDA version, and the lowest and highest compute capability.
_WHEELS = {"cu130": (13, 7.5, 12.9), "cu126": (12, 5.0, 9.9)}


@dataclass(frozen=True)
class GPU:
    index: str
    uuid: str
    name: str
    driver: str
    capability: float


def listed() -> list[GPU]:
    """Lists all the GPUs that nvidia-smi shows, whatever CUDA_VISIBLE_DEVICES says."""
    query = "--query-gpu=index,uuid,name,driver_version,compute_cap"
    try:
        table = subprocess.check_output(["nvidia-smi", query, "--format=csv,noheader"], text=True, timeout=60)
        rows = csv.reader(table.splitlines(), skipinitialspace=True)
        return [GPU(index, uuid, name, driver, float(capability)) for index, uuid, name, driver, capability in rows]
    except (OSError, ValueError, subprocess.SubprocessError):
        return []


def mismatch(gpus: Sequence[GPU]) -> str | None:
    """Says why the installed torch cannot use these GPUs, and what to do; None if nothing is known against it."""
    if not gpus:
        return None
    wheel = f"torch {torch.__version__}"
    if not torch.version.cuda:
        return f"{wheel} was built without CUDA. {_remedy(gpus)}"
    needed = _DRIVER_FOR_CUDA.get(int(float(torch.version.cuda)), 0)
    if _driver(gpus) < needed:
        return f"{wheel} needs NVIDIA's driver {needed} or later, and this one is {gpus[0].driver}. {_remedy(gpus)}"
    # An old card beside one that fits may be hidden, and CUDA does not number the cards as nvidia-smi does.
    if not any(_has_kernels_for(gpu.capability) for gpu in gpus):
        return f"{wheel} has no kernels for the {gpus[0].name} (capability {gpus[0].capability}). {_remedy(gpus)}"
    return None


def _driver(gpus: Sequence[GPU]) -> int:
    return int(gpus[0].driver.partition(".")[0])


def _has_kernels_for(capability: float) -> bool:
    """Whether torch has kernels for a compute capability.

    Machine code also runs on later GPUs of its generation, and PTX (`compute_90`) on all later ones.
    """
    for name in torch.cuda.get_arch_list():
        kind, _, number = name.partition("_")
        built_for = int(number.rstrip("af")) / 10
        if built_for <= capability and (kind == "compute" or int(built_for) == int(capability)):
            return True
    return False


def _remedy(gpus: Sequence[GPU]) -> str:
    for index, (cuda, lowest, highest) in _WHEELS.items():
        if _driver(gpus) >= _DRIVER_FOR_CUDA[cuda] and all(lowest <= gpu.capability <= highest for gpu in gpus):
            return (
                "Install one that fits:\n  pip uninstall --yes torch torchvision\n"
                f"  pip install torch torchvision --index-url https://download.pytorch.org/whl/{index}"
            )
    return "No wheel that we know of fits this driver and GPU. Ask for a newer driver, or see pytorch.org/get-started."


_WARN = 1  # torch's debug mode in which an operation with no deterministic kernel still runs
_NO_KERNEL = r"(.+?) does not have a deterministic implementation"


@contextmanager
def deterministic(run: Path) -> Iterator[None]:
    """Uses deterministic kernels within the block, and names each operation that has none once for the `run`."""
    with ExitStack() as stack:
        # `use_deterministic_algorithms` sets the same, but imports torch's compiler.
        stack.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
        torch.set_deterministic_debug_mode(torch.get_deterministic_debug_mode() or _WARN)
        # Timing would choose among kernels that round differently, and filling new tensors costs a kernel each.
        for holder, name in (
            (torch.backends.cudnn, "benchmark"),
            (torch.utils.deterministic, "fill_uninitialized_memory"),
        ):
            stack.callback(setattr, holder, name, getattr(holder, name))
            setattr(holder, name, False)
        # The fused kernels of attention are deterministic only in the mode that refuses all others.
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        stack.enter_context(_naming_other_kernels(run))
        yield


@contextmanager
def _naming_other_kernels(run: Path) -> Iterator[None]:
    """Turns torch's warning of every step into one line of ours."""
    with warnings.catch_warnings():
        show_others = warnings.showwarning

        def show(message: Warning | str, *details: Any, **more: Any) -> None:
            if found := re.match(_NO_KERNEL, str(message)):
                _say_once(run, found[1])
            else:
                show_others(message, *details, **more)

        warnings.filterwarnings("default", _NO_KERNEL)
        warnings.showwarning = show
        yield


@cache
def _say_once(run: Path, operation: str) -> None:
    log.warning("%s has no deterministic kernel, so the same seed may give other predictions.", operation)


CPU = torch.device("cpu")


def accelerator(asked: str) -> str:
    """Returns Lightning's name for what `trainer.accelerator` means on this machine. CUDA is not started."""
    require_setting(asked != "mps", "Apple's GPUs lack operations that are needed here. Use --trainer.accelerator cpu.")
    if asked == "auto":
        asked = _automatic()
    if asked not in ("gpu", "cuda"):
        return asked
    if not torch.cuda.device_count():
        reason = mismatch(listed()) or "mer doctor checks the driver."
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
            reason = mismatch(listed()) or str(error).strip()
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
    uuids = {name: gpu.uuid for gpu in listed() for name in (gpu.index, gpu.uuid)}
    for turn, name in ((turn, name) for turn in itertools.count() for name in visible):
        lock = safe_name(uuids.get(name, f"{socket.gethostname()}-{name}"))
        with try_lock(folder / f"{lock}-{turn}.lock") as is_ours:
            if is_ours:
                os.environ["CUDA_VISIBLE_DEVICES"] = name
                yield
                return
