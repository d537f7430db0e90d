"""Folds and seeds side by side, in processes that each take the next unclaimed one."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait
from typing import Any

import torch

from mer_lightning.config.config import Config
from mer_lightning.config.identity import require_importable
from mer_lightning.errors import UserError
from mer_lightning.progress import bar, show_messages
from mer_lightning.runs.job import Job
from mer_lightning.training import process
from mer_lightning.training.loop import train_folds
from mer_lightning.training.plan import Plan
from mer_lightning.training.ranks import Ranks, cores
from mer_lightning.training.tracking import Tracker, tracker_for

_CONTEXT = multiprocessing.get_context("spawn")  # a forked process can use neither CUDA nor OpenMP


def take_place(config: Config, worker: int, workers: int) -> dict[str, Any]:
    """In a new worker: keeps only its GPU in turn visible, and returns launch settings with its share of the cores."""
    if not isinstance(config["trainer"]["devices"], list) and (count := torch.cuda.device_count()):
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")
        os.environ["CUDA_VISIBLE_DEVICES"] = visible[worker % count]
    return {"workers": 1, "threads": config.launch.threads or max(1, cores() // workers)}


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _child(errors: Connection, work: Callable[..., None], arguments: tuple[Any, ...]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C for all
    threading.Thread(target=_die_with_parent, daemon=True).start()
    show_messages(logging.WARNING)
    try:
        work(*arguments)
    except (UserError, OSError) as error:
        errors.send(error)


@contextmanager
def _running(work: Callable[..., None], arguments: Sequence[tuple[Any, ...]]) -> Iterator[dict[Connection, Any]]:
    children = {}
    try:
        for own in arguments:
            ours, theirs = _CONTEXT.Pipe(duplex=False)
            child = _CONTEXT.Process(target=_child, args=(theirs, work, own))
            child.start()
            theirs.close()
            children[ours] = child
        yield children
    finally:
        for child in children.values():  # a run survives SIGKILL at any moment, so there is nothing to wait for
            child.kill()
            child.join()


def run_in_processes(work: Callable[..., None], arguments: Sequence[tuple[Any, ...]], tick: Callable[[], None]) -> None:
    """Calls `work(go_on, *own)` in a process each, and `tick` here every second.

    After a failure, `go_on()` is false, the others finish what they have begun, and the failure is raised.
    """
    healthy = _CONTEXT.RawValue("b", 1)
    failures = []
    with _running(_with_flag, [(work, healthy, own) for own in arguments]) as children:
        waiting = list(children)
        while waiting:
            for pipe in wait(waiting, timeout=1):
                assert isinstance(pipe, Connection)
                waiting.remove(pipe)
                try:
                    failures.append(pipe.recv())
                except EOFError:
                    children[pipe].join()
                    if status := children[pipe].exitcode:
                        failures.append(UserError(f"A worker ended with status {status}. The same command resumes."))
                healthy.value = not failures
            tick()
    if failures:
        raise failures[0]


def _with_flag(work: Callable[..., None], healthy: Any, arguments: tuple[Any, ...]) -> None:
    work(lambda: bool(healthy.value), *arguments)


def _train(go_on: Callable[[], bool], config: Config, jobs: list[Job], worker: int) -> None:
    config = config.changed(launch=take_place(config, worker, config.launch.workers))
    process.configure(config.launch.threads)
    plan = Plan(config, Ranks(config), opened=True)
    train_folds(plan, jobs, tracker_for(plan), wait=False, go_on=go_on)


def train_side_by_side(plan: Plan, tracker: Tracker) -> None:
    require_importable(plan.config.settings, "Workers")
    todo = [job for job in plan.jobs if not job.finished]
    config = plan.config.changed(wandb={"mode": tracker.mode})
    count = config.launch.workers
    arguments = [(config, list(todo), worker) for worker in range(min(count, len(todo)))]
    with bar("Folds", len(plan.jobs), len(plan.jobs) - len(todo)) as advance:

        def tick() -> None:
            for job in [job for job in todo if job.finished]:
                todo.remove(job)
                advance()

        run_in_processes(_train, arguments, tick)
