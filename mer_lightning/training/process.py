"""Setting up a process that trains or predicts, and leaving it as it was."""

import ctypes
import logging
import os
import platform
import random
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

import cv2
import numpy as np
import torch

_LIGHTNINGS_LOGGERS = "lightning", "lightning.pytorch", "lightning.fabric"
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's codes for mallopt


def _terminate(number: int, frame: FrameType | None) -> None:
    sys.exit(128 + number)


def exit_on_sigterm() -> None:
    """Makes SIGTERM stop the workers and exit with a status that no scheduler takes for success."""
    signal.signal(signal.SIGTERM, _terminate)


def keep_freed_memory(largest_block: int = 256 << 20, most_free: int = 1 << 30) -> None:
    """Stops glibc from returning large blocks to the system, since each step would pay for fresh pages again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, largest_block)
        libc.mallopt(_TRIM_THRESHOLD, most_free)


def configure(threads: int | None) -> None:
    if threads:
        torch.set_num_threads(threads)
        cv2.setNumThreads(threads)
    keep_freed_memory()
    # cuBLAS repeats its results only with a fixed workspace, whose size is read at the process's first product.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.backends.cudnn.allow_tf32 = False  # reduced precision is opt-in, on a GPU too
    # Gradients of a confident model underflow, and a CPU computes on denormal numbers many times slower.
    torch.set_flush_denormal(True)
    # Lightning's advice and banners would repeat for every fold.
    for name in _LIGHTNINGS_LOGGERS:
        logging.getLogger(name).setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="lightning")


@contextmanager
def restored() -> Iterator[None]:
    """Puts back all that `configure`, seeding, Lightning and W&B change in the process."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        stack.callback(_restore_environment, dict(os.environ))
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
        stack.enter_context(torch.random.fork_rng(devices=gpus))
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        stack.callback(torch.set_flush_denormal, _flushes_denormals())
        stack.callback(_restore_determinism, torch.are_deterministic_algorithms_enabled())
        for name in ("allow_tf32", "benchmark"):
            stack.callback(setattr, torch.backends.cudnn, name, getattr(torch.backends.cudnn, name))
        for logger in map(logging.getLogger, _LIGHTNINGS_LOGGERS):
            stack.callback(logger.setLevel, logger.level or logging.INFO)  # as importing Lightning sets it
        # glibc's thresholds cannot be read, so they get the highest values that it would reach by itself.
        stack.callback(keep_freed_memory, 32 << 20, 64 << 20)
        yield


def _flushes_denormals() -> bool:
    return torch.tensor(1e-39, device="cpu").mul(1).item() == 0


def _restore_determinism(was_enabled: bool) -> None:
    if torch.are_deterministic_algorithms_enabled() != was_enabled:  # setting it imports torch's compiler
        torch.use_deterministic_algorithms(was_enabled)


def _restore_environment(before: dict[str, str]) -> None:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return  # the ranks live on for the next run, and find each other through it
    # W&B's service lives on too.
    for name in os.environ.keys() - before.keys() - {"WANDB_SERVICE"}:
        del os.environ[name]
    os.environ.update({name: value for name, value in before.items() if os.environ.get(name) != value})
