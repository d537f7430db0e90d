"""Folds and seeds side by side, in processes that each take the next unclaimed one."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from joblib import cpu_count

from mer_lightning import progress
from mer_lightning.config.config import Config
from mer_lightning.config.identity import require_importable
from mer_lightning.launch import memory
from mer_lightning.launch.processes import Children, Parent, can_fork, children
from mer_lightning.progress import bar, log
from mer_lightning.runs.job import Job
from mer_lightning.training import devices, process
from mer_lightning.training.loop import train_folds
from mer_lightning.training.plan import Plan
from mer_lightning.training.preparing import fill_cache
from mer_lightning.training.ranks import Ranks, cores
from mer_lightning.training.tracking import Tracker, tracker_for

_HEADROOM = 1.5  # over what the first worker has needed by the end of its first epoch
_COPIED_PAGES = 300 << 20  # of the parent's, in bytes, which a fork copies as it touches them


class _Epoch(NamedTuple):
    """A worker's news: the epoch that a job has finished, and the bytes that the worker has added to its parent's."""

    job: str
    number: int
    memory: int


def take_place(config: Config, worker: int, workers: int) -> dict[str, Any]:
    """In a new worker: keeps only its GPU in turn visible, and returns launch settings with its share of the cores."""
    if not isinstance(config["trainer"]["devices"], list) and (visible := devices.visible_gpus()):
        os.environ["CUDA_VISIBLE_DEVICES"] = visible[worker % len(visible)]
    return {"workers": 1, "threads": _threads(config, workers)}


def _threads(config: Config, workers: int) -> int:
    return config.launch.threads or max(1, cores() // workers)


def prepare_in_a_worker(config: Config) -> None:
    """A process that has used a GPU holds some of its memory until it ends."""
    require_importable(config.settings, "Workers")
    log.info("Filling the cache.")
    with children([partial(_prepare, config)], fork=False) as worker:
        worker.admit(1)
        list(worker.news())


def _prepare(config: Config, parent: Parent) -> None:
    fill_cache(config)


def train_jobs(plan: Plan, tracker: Tracker) -> None:
    """Trains all the plan's jobs, with the workers and threads that the settings ask for or the machine allows."""
    launch = plan.config.launch
    if _is_automatic(plan):
        # torch's count obeys OMP_NUM_THREADS, and joblib's a container's share of the cores.
        _side_by_side(plan, tracker, min(torch.get_num_threads(), cpu_count()), threads=1)
    elif launch.workers and launch.workers > 1:
        _side_by_side(plan, tracker, launch.workers, _threads(plan.config, launch.workers))
    else:
        train_folds(plan, plan.jobs, tracker)


def _is_automatic(plan: Plan) -> bool:
    """Then each fold has one thread however many are left, so that its result does not depend on the cores."""
    launch = plan.config.launch
    is_open = launch.workers is None and launch.threads is None
    return is_open and len(plan.folds) > 1 and plan.ranks.count == 1 and plan.ranks.device.type == "cpu" and can_fork()


def _side_by_side(plan: Plan, tracker: Tracker, count: int, threads: int) -> None:
    todo = [job for job in plan.jobs if not job.finished]
    count = min(count, len(todo))
    if count > 1:
        _in_workers(plan, tracker, todo, count, threads)
        if all(job.finished for job in todo):
            return
    with process.limited_to(threads):  # also waits for any fold that another command is training
        train_folds(plan, plan.jobs, tracker)


def _in_workers(plan: Plan, tracker: Tracker, todo: list[Job], count: int, threads: int) -> None:
    config = plan.config.changed(wandb={"mode": tracker.mode})
    fork = plan.ranks.device.type == "cpu" and can_fork()
    if fork:
        plan.data.store()
        works = [partial(_train_forked, plan, config, todo, threads)] * count
    else:
        require_importable(config.settings, "Workers")
        works = [partial(_train_spawned, config, todo, worker) for worker in range(count)]
    with children(works, fork) as workers:  # before any bar is drawn, whose thread a fork would lack
        _show(plan, todo, _admitting(workers, count, by_memory=config.launch.workers is None))


def _admitting(workers: Children, count: int, by_memory: bool) -> Iterator[Any]:
    """Their news. With `by_memory`, one works alone until its first epoch has shown how many fit."""
    workers.admit(1 if by_memory else count)
    for news in workers.news():
        if by_memory and isinstance(news, _Epoch):
            by_memory = False
            workers.admit(int(memory.available() / (_HEADROOM * news.memory + _COPIED_PAGES)) - 1)
        yield news


def _show(plan: Plan, todo: list[Job], news: Iterator[Any]) -> None:
    epochs = plan.config.epochs
    reached = {job.name: 0 for job in todo}
    with (
        bar("Folds", len(plan.jobs), len(plan.jobs) - len(todo)) as advance_folds,
        bar("Epochs", epochs * len(todo), is_shown=epochs > 1) as advance_epochs,
    ):
        for one in news:
            if isinstance(one, _Epoch) and one.job in reached:
                advance_epochs(one.number - reached[one.job])
                reached[one.job] = one.number
            elif isinstance(one, Job) and one.name in reached:  # every worker that passes a finished job tells of it
                advance_epochs(epochs - reached.pop(one.name))
                advance_folds()


def _train_forked(plan: Plan, config: Config, jobs: list[Job], threads: int, parent: Parent) -> None:
    plan.config = config
    shared = memory.resident()
    with process.limited_to(threads):
        _train(plan, jobs, parent, lambda: memory.peak() - shared)


def _train_spawned(config: Config, jobs: list[Job], worker: int, parent: Parent) -> None:
    config = config.changed(launch=take_place(config, worker, config.launch.workers or 1))
    process.configure(config.launch.threads)
    _train(Plan(config, Ranks(config), opened=True), jobs, parent, lambda: 0)


def _train(plan: Plan, jobs: list[Job], parent: Parent, added_memory: Callable[[], int]) -> None:
    names = {job.name for job in jobs}

    def tell(description: str, done: int) -> None:
        if description in names:
            parent.tell(_Epoch(description, done, added_memory()))

    progress.follow_steps(tell)
    tracker = tracker_for(plan)
    for job in jobs:
        train_folds(plan, [job], tracker, wait=False, go_on=parent.go_on)
        if job.finished:
            parent.tell(job)
