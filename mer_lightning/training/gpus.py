"""What NVIDIA's driver says of this machine's GPUs, and which of torch's wheels fits them. CUDA is never started."""

import csv
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

import torch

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
