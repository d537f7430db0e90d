"""Setting up a process that trains."""

import ctypes
import logging
import platform
import signal
import sys
import warnings
from types import FrameType

import cv2
import torch


def _terminate(number: int, frame: FrameType | None) -> None:
    sys.exit(128 + number)


def exit_on_sigterm() -> None:
    """Unwinds, so that workers are stopped, and exits with a status that no scheduler takes for success."""
    signal.signal(signal.SIGTERM, _terminate)


def keep_freed_memory() -> None:
    """glibc returns large blocks to the system, and each step would then pay for fresh pages again."""
    if platform.libc_ver()[0] == "glibc":
        libc, trim_threshold, mmap_threshold = ctypes.CDLL(None), -1, -3
        libc.mallopt(mmap_threshold, 256 << 20)
        libc.mallopt(trim_threshold, 1 << 30)


def configure(threads: int | None) -> None:
    if threads:
        torch.set_num_threads(threads)
        cv2.setNumThreads(threads)
    keep_freed_memory()
    torch.backends.cudnn.allow_tf32 = False  # reduced precision is opt-in, on a GPU too
    # Gradients of a confident model underflow, and a CPU computes on denormal numbers many times slower.
    torch.set_flush_denormal(True)
    # Lightning's advice and banners would repeat for every fold.
    for name in ("lightning", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="lightning")
