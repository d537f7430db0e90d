"""Child processes that report to this one, and never outlive it."""

import logging
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection, wait
from types import ModuleType
from typing import Any

import torch
from threadpoolctl import ThreadpoolController

from mer_lightning import progress
from mer_lightning.errors import UserError
from mer_lightning.progress import log

_PAUSE_SOFTLY = 1  # OpenMP's omp_pause_soft
_KILLED = -9  # the exit code after SIGKILL, which Windows has no name for


def _drop_import_hooks() -> None:
    """Removes W&B's import hooks, which report to an open run, and would raise in a fork."""
    sys.meta_path[:] = [finder for finder in sys.meta_path if type(finder).__module__.partition(".")[0] != "wandb"]


# For every fork: the user's script may have a W&B run of its own, and a model may fork while its fold's run is open.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drop_import_hooks)


def can_fork() -> bool:
    """Whether workers can be forks, which have everything imported and loaded already.

    The libraries of macOS and a GPU's driver do not survive a fork.
    """
    return sys.platform == "linux" and not torch.cuda.device_count() and not multiprocessing.current_process().daemon


@dataclass(frozen=True)
class Parent:
    """What a child knows of the process that started it."""

    _pipe: Connection
    _healthy: Any

    def go_on(self) -> bool:
        """Whether the child should take more work, which it should not once another child has failed."""
        return bool(self._healthy.value)

    def tell(self, news: Any) -> None:
        self._pipe.send(news)

    put_nowait = tell  # which makes it a queue for log records


Work = Callable[[Parent], None]


class Killed:
    """The message that SIGKILL has ended a child, which is how the system takes memory back."""


class Children:
    """Child processes, one for each piece of work.

    A fork exists at once and waits; any other starts when it is admitted.
    """

    def __init__(self, works: Sequence[Work], fork: bool) -> None:
        self._context: Any = multiprocessing.get_context("fork" if fork else "spawn")
        self._healthy = self._context.RawValue("b", 1)
        self._works = works
        self._gates = [self._context.Semaphore(0) for _ in works] if fork else []
        self._processes: dict[int, tuple[Connection, Any]] = {}
        self._working: dict[Connection, Any] = {}
        self._warnings: set[str] = set()

    def fork(self) -> None:
        for number, gate in enumerate(self._gates):
            self._start(number, gate)

    def _start(self, number: int, gate: Any = None) -> None:
        ours, theirs = self._context.Pipe(duplex=False)
        arguments = self._works[number], Parent(theirs, self._healthy), gate, log.getEffectiveLevel()
        child = self._context.Process(target=_child, args=arguments)
        child.start()
        theirs.close()
        self._processes[number] = ours, child

    def admit(self, count: int) -> None:
        """Lets the first `count` children start their work."""
        for number in range(count):
            self.admit_one(number)

    def admit_one(self, number: int) -> None:
        if self._gates:
            self._gates[number].release()
        else:
            with _without_main():
                self._start(number)
        pipe, child = self._processes[number]
        self._working[pipe] = child

    def news(self, survives_kills: bool = False) -> Iterator[Any]:
        """Yields the admitted children's messages until they have ended.

        A failure is raised once the others have finished their own work. With `survives_kills`, a killed child is none.
        """
        failures: list[BaseException] = []
        while self._working:
            ready: list[Any] = wait(list(self._working))  # on Windows they are of another class than Connection
            for pipe in ready:
                try:
                    message = pipe.recv()
                except (EOFError, OSError):  # the second if it was killed within a message
                    message = _end_of(self._working.pop(pipe), survives_kills)
                    if message is None:
                        continue
                if isinstance(message, logging.LogRecord):
                    self._show(message)
                elif isinstance(message, BaseException):
                    failures.append(message)
                    self._healthy.value = False
                else:
                    yield message
        if failures:
            raise failures[0]

    def _show(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.WARNING:
            self.warn_once(record.getMessage())
        else:
            log.handle(record)

    def warn_once(self, text: str) -> None:
        """Logs a warning that each child may have cause for."""
        if text not in self._warnings:
            self._warnings.add(text)
            log.warning("%s", text)

    def kill(self) -> None:
        for _, child in self._processes.values():  # a run survives SIGKILL at any moment, so none is waited for
            child.kill()
            child.join()


@contextmanager
def children(works: Sequence[Work], fork: bool) -> Iterator[Children]:
    """Yields a process for each of the `works`, which waits to be admitted. Only with `fork` may they be closures."""
    if fork:
        _stop_openmp_threads()
    started = Children(works, fork)
    try:
        started.fork()
        yield started
    finally:
        started.kill()


def _stop_openmp_threads() -> None:
    """Stops OpenMP's threads, which a fork would lack and wait for without end. They start again when needed."""
    for library in ThreadpoolController().select(prefix="libgomp").lib_controllers:
        if pause := getattr(library.dynlib, "omp_pause_resource_all", None):
            pause(_PAUSE_SOFTLY)


@contextmanager
def _without_main() -> Iterator[None]:
    """Hides the user's script from multiprocessing, which would run it again in each new process."""
    main = sys.modules["__main__"]
    sys.modules["__main__"] = ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def _end_of(child: Any, survives_kills: bool) -> Killed | UserError | None:
    child.join()
    if child.exitcode == _KILLED and survives_kills:
        return Killed()
    if child.exitcode == _KILLED:
        return UserError("A worker was killed, perhaps for lack of memory. Add --resume, with fewer --launch.workers.")
    if child.exitcode:
        return UserError(f"A worker ended with status {child.exitcode}. Repeat the command with --resume.")
    return None


def _child(work: Work, parent: Parent, gate: Any, level: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C for all
    threading.Thread(target=_die_with_parent, daemon=True).start()
    progress.leave_to_parent(QueueHandler(parent), level)  # type: ignore[arg-type]
    # A killed worker leaves its run open in a shared W&B service, which can then block the next for good.
    # So each starts its own service, unless it must reach a run that the user has open.
    if not getattr(sys.modules.get("wandb"), "run", None):
        os.environ.pop("WANDB_SERVICE", None)
    if gate:
        gate.acquire()
    try:
        work(parent)
    except Exception as error:
        parent.tell(_portable(error))


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _portable(error: Exception) -> Exception:
    """Returns a copy of an error that can be pickled, with its traceback as text.

    An error whose arguments pickle cannot restore becomes a RuntimeError.
    """
    where = f"In a worker:\n{''.join(traceback.format_exception(error))}"
    try:
        copy = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(repr(error))
    if not isinstance(error, UserError):
        copy.add_note(where)
    return copy
