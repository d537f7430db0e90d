"""Running workers side by side: as many as memory allows, and fewer when one runs out of it."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import torch

from mer_lightning import progress
from mer_lightning.errors import UserError
from mer_lightning.launch.carrying import Carried
from mer_lightning.launch.spread import Spread
from mer_lightning.processes import Children, Killed, Parent, Work, children
from mer_lightning.progress import log

# How much memory this process has needed, and how much more it may take. All is in bytes, and for Linux.

_CGROUPS = Path("/sys/fs/cgroup")
_OWN_GROUPS = Path("/proc/self/cgroup")

_HEADROOM = 1.5  # over what a worker has needed by the end of its first epoch
_COPIED_PAGES = 300 << 20  # of the parent's, which a fork copies as it touches them
_CUDAS_OWN = 1 << 30  # a process's context and kernels on a GPU, which torch does not count


class Need(NamedTuple):
    """The most memory that a worker has used on the host and on its GPU, and what is still free on that GPU."""

    host: int
    gpu: int | None = None
    free_on_gpu: int = 0


def need(shared: int, on_a_gpu: bool) -> Need:
    """Returns the memory that this process has needed, less what it has `shared` with its parent."""
    return Need(peak() - shared, *(_of_the_gpu() if on_a_gpu else ()))


def _of_the_gpu() -> tuple[int, int]:
    return torch.cuda.max_memory_reserved(), torch.cuda.mem_get_info()[0]


def room_for(need: Need, on_the_host: int) -> int:
    """Returns how many workers of this need fit on the host and on the GPU, counting the one that runs already."""
    count = on_the_host / (_HEADROOM * need.host + _COPIED_PAGES)
    if need.gpu is not None:
        count = min(count, 1 + need.free_on_gpu / (_HEADROOM * need.gpu + _CUDAS_OWN))
    return max(1, int(count))


def resident() -> int:
    return psutil.Process().memory_info().rss


def peak() -> int:
    """Returns this process's largest size so far. `getrusage` would give its parent's, if that is larger."""
    return int(re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) * 1024


def available() -> int:
    """Returns the memory that is free to use, which in a container or a SLURM job is less than the machine has."""
    return min([psutil.virtual_memory().available, *(limit - resident() for limit in _limits())])


def _limits() -> list[int]:
    """Returns the memory limits of this process's control group and those above it, in either version's layout."""
    files = []
    for line in _OWN_GROUPS.read_text().splitlines():
        _, controller, name = line.split(":", 2)
        if controller in ("", "memory"):
            group = Path(name.lstrip("/"))
            file = "memory.limit_in_bytes" if controller else "memory.max"
            files += [_CGROUPS / controller / folder / file for folder in (group, *group.parents)]
    texts = [file.read_text().strip() for file in files if file.exists()]
    return [int(text) for text in texts if text.isdigit()]


# The words of torch's allocators, and of CUDA, cuBLAS and cuDNN.
_OUT_OF_MEMORY = re.compile(r"out of memory|can't allocate memory|_ALLOC(ATION)?_FAILED")

Arrival = Callable[[], Work]  # sets a new worker up, and gives its work


class Epoch(NamedTuple):
    """A worker's message that a fold has finished an epoch."""

    fold_run: str
    number: int


class _Measured(NamedTuple):
    worker: int
    need: Need


class _OutOfMemory(NamedTuple):
    reason: str


class _CannotStart(NamedTuple):
    reason: str


class Crew:
    """The workers of a `Spread`, which take its GPUs in turn. Each GPU has one more, in reserve."""

    def __init__(self, processes: Children | None, spread: Spread) -> None:
        self._processes = processes
        self._spread = spread
        self._places = len(spread.gpus) or 1
        self._started = 0
        self._lacks: list[str] = []
        self._roomiest = 0, 0  # the most workers that a place has had room for, and that place

    def news(self, is_done: Callable[[], bool]) -> Iterator[Any]:
        """Yields the workers' messages until all have ended. The caller then does any work that they have left."""
        if self._processes is None:
            return
        yield from self._news_of(range(self._places if self._spread.by_memory else self._spread.workers))
        if self._lacks and self._started > 1 and not is_done():
            self._lacks.clear()
            self._started = 0
            _, place = self._roomiest
            yield from self._news_of([self._on(place, self._spread.workers + self._places)[-1]])
        if self._lacks and not is_done():
            raise UserError(
                f"One fold alone does not fit in memory: {self._lacks[-1]}\n"
                "Free some and repeat the command with --resume, or lower --data.batch_size or --data.resident_gb."
            )

    def _on(self, place: int, count: int) -> range:
        """Returns the numbers of the workers, among the first `count`, that belong to one GPU."""
        return range(place, count, self._places)

    def _start(self, workers: Sequence[int]) -> None:
        assert self._processes
        for worker in workers:
            self._processes.admit_one(worker)
        self._started += len(workers)

    def _news_of(self, first: Sequence[int]) -> Iterator[Any]:
        assert self._processes
        self._start(first)
        for news in self._processes.news(survives_kills=True):
            if isinstance(news, _Measured):
                self._join(news.worker, news.need)
            elif isinstance(news, Killed):
                self._give_back("the system killed its worker, as it does when memory runs out.")
            elif isinstance(news, _OutOfMemory):
                self._give_back(news.reason)
            elif isinstance(news, _CannotStart):
                self._processes.warn_once(_without_a_worker(news.reason))
            else:
                yield news

    def _join(self, place: int, need: Need) -> None:
        """Starts as many further workers beside the first one of a GPU, or of the CPU, as memory allows."""
        room = room_for(need, available() // self._places)
        self._roomiest = max(self._roomiest, (room, place))
        wanted = self._on(place, self._spread.workers)
        if room < len(wanted):
            where = f" on GPU {self._spread.gpus[place]}" if self._spread.gpus else ""
            log.info("Memory allows %d at once%s.", room, where)
        self._start(wanted[1:room])

    def _give_back(self, reason: str) -> None:
        self._lacks.append(reason)
        if self._started > 1:
            log.warning("A worker ran out of memory and gave its fold back. Fewer go on.")


def _without_a_worker(reason: str) -> str:
    return f"A worker cannot be used, so the others or this process will do its work. The cause: {reason}"


def forked(spread: Spread, work: Work) -> AbstractContextManager[Crew]:
    """Returns a crew of forks of this process as it is now. They wait until their news is asked for."""
    return _crew(spread, lambda: work, fork=True)


@contextmanager
def fresh(spread: Spread, arrival: Arrival, settings: Sequence[dict[str, Any]]) -> Iterator[Crew]:
    """Yields a crew of new processes, which are given the user's code that the runs' `settings` name."""
    try:
        carried = Carried(arrival, settings)
    except Exception as error:  # pickling runs the user's code, which may raise anything
        log.warning("%s", _without_a_worker(f"your code cannot be sent to it ({error})."))
        carried = None
    if carried is None:
        yield Crew(None, spread)
        return
    torch.cuda.empty_cache()  # of preprocessing; it does not start CUDA
    with _crew(spread, partial(_unpacked, carried), fork=False) as crew:
        yield crew


def _unpacked(carried: Carried) -> Work:
    return carried.unpack()()


@contextmanager
def _crew(spread: Spread, arrival: Arrival, fork: bool) -> Iterator[Crew]:
    count = spread.workers + (len(spread.gpus) or 1)
    with children([partial(_work, spread, worker, arrival, fork) for worker in range(count)], fork) as processes:
        yield Crew(processes, spread)


def _work(spread: Spread, worker: int, arrival: Arrival, is_fork: bool, parent: Parent) -> None:
    """Runs one worker from start to end.

    Its end frees its memory, and the lock of any fold that it has not finished.
    """
    if spread.gpus:  # CUDA reads it when it starts, which importing torch does not make it do
        os.environ["CUDA_VISIBLE_DEVICES"] = spread.gpus[worker % len(spread.gpus)]
    is_to_measure = spread.by_memory and worker < (len(spread.gpus) or 1)
    shared = resident() if is_fork else 0

    def tell(description: str, done: int) -> None:
        nonlocal is_to_measure
        if description.startswith("seed_"):  # a fold's bar, and not that of preprocessing
            parent.tell(Epoch(description, done))
            if is_to_measure:
                is_to_measure = False
                parent.tell(_Measured(worker, need(shared, on_a_gpu=bool(spread.gpus))))

    progress.follow_steps(tell)
    work = None
    try:
        work = arrival()
        work(parent)
    except (Exception, SystemExit) as error:
        reason = str(error).strip() if isinstance(error, UserError) else repr(error)
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or _OUT_OF_MEMORY.search(str(error)):
            parent.tell(_OutOfMemory(reason))
        elif work is None:
            parent.tell(_CannotStart(reason))
        else:
            raise
