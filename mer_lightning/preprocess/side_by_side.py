"""Working through clips or videos on all the cores, with the results in order."""

import multiprocessing
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch
from joblib import cpu_count

from mer_lightning.preprocess.threads import limited_to, one_thread_each
from mer_lightning.processes import Parent, children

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
