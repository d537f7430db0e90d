"""How preprocessing uses the machine: its threads, its work on all the cores, and TF32 on a GPU."""

import multiprocessing
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import TypeVar

import cv2
import torch
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from mer_lightning.processes import Parent, children

# Limiting libraries to one thread.
#
# Work on one face is too small to split: threads would mostly wait for each other, above all on a busy machine.


@contextmanager
def one_torch_thread() -> Iterator[int]:
    """Limits torch to one thread within the block, and yields its usual number of threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield threads
    finally:
        torch.set_num_threads(threads)


@contextmanager
def one_thread_each() -> Iterator[int]:
    """Limits torch, OpenCV and the decoders to one thread, for when each of our threads has a clip of its own.

    Yields torch's usual number of threads.
    """
    opencv_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with one_torch_thread() as threads:
            yield threads
    finally:
        cv2.setNumThreads(opencv_threads)


@contextmanager
def limited_to(threads: int) -> Iterator[None]:
    """Limits the threads of torch, and of the BLAS and OpenMP libraries that NumPy and scikit-learn bring."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with threadpool_limits(threads):
            yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def with_tf32() -> Iterator[None]:
    """Allows TF32 within the block.

    It uses torch's older switches, since Lightning reads those, and torch refuses that once the newer ones differ.
    """
    with ExitStack() as stack:
        stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        stack.callback(setattr, torch.backends.cudnn, "allow_tf32", torch.backends.cudnn.allow_tf32)
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True
        yield


@contextmanager
def without_tf32() -> Iterator[None]:
    """Forbids TF32 within the block, since it moves a grey level by up to a sixteenth, as a faint motion does.

    It uses torch's newer switches, which can be read whichever kind the user has set.
    """
    with ExitStack() as stack:
        for operations in (torch.backends.cuda.matmul, torch.backends.cudnn.conv):  # type: ignore[attr-defined]
            stack.callback(setattr, operations, "fp32_precision", operations.fp32_precision)
            operations.fp32_precision = "ieee"
        yield


_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def usable_cores() -> int:
    """Counts the cores that we may use.

    Torch's count obeys OMP_NUM_THREADS, and joblib's a container's share of the cores.
    """
    return min(torch.get_num_threads(), cpu_count())


@contextmanager
def side_by_side(
    work: Callable[[_Item], _Result], items: Sequence[_Item], device: torch.device, workers: int
) -> Iterator[Iterator[_Result]]:
    """Calls `work` on several items at once, and yields an iterator over the results in order.

    Enter it before a progress bar, whose thread a fork would lack. Forks do the work, since much of it is Python, for
    which threads would wait in turn. A GPU's driver does not survive a fork, so there threads do it, and `work` must
    allow that.
    """
    count = min(workers, len(items))
    may_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    if count > 1 and device.type != "cpu":
        with _in_threads(work, items, count) as results:
            yield results
    elif count > 1 and may_fork:
        with _in_forks(work, items, count) as results:
            yield results
    else:
        yield map(work, items)


@contextmanager
def _in_threads(work: Callable[[_Item], _Result], items: Sequence[_Item], count: int) -> Iterator[Iterator[_Result]]:
    with one_thread_each():
        pool = ThreadPoolExecutor(count)
        try:
            yield pool.map(work, items)
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def _in_forks(work: Callable[[_Item], _Result], items: Sequence[_Item], count: int) -> Iterator[Iterator[_Result]]:
    taken = multiprocessing.Value("i", 0)
    threads = max(1, usable_cores() // count)

    def take_items(parent: Parent) -> None:
        with limited_to(threads):
            while parent.go_on():
                with taken.get_lock():
                    index = taken.value
                    taken.value += 1
                if index >= len(items):
                    return
                parent.tell((index, work(items[index])))

    with one_thread_each(), children([take_items] * count, fork=True) as forks:
        forks.admit(count)
        yield _in_order(forks.news())


def _in_order(numbered: Iterator[tuple[int, _Result]]) -> Iterator[_Result]:
    early: dict[int, _Result] = {}
    due = 0
    for index, result in numbered:
        early[index] = result
        while due in early:
            yield early.pop(due)
            due += 1
