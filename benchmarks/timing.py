"""Timing in processes of their own."""

import multiprocessing
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any


def fresh(work: Callable[..., Any], *arguments: Any) -> Any:
    """In a new process, so that neither side inherits the other's allocator settings or warm caches."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def python(*arguments: object) -> tuple[float, str]:
    """The seconds from its start to its end, and what it printed."""
    started = time.perf_counter()
    result = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(result.stderr)
    return time.perf_counter() - started, result.stdout


def command(*arguments: object) -> float:
    return python("-m", "mer_lightning", *arguments)[0]
