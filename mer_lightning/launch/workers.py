"""Training folds and seeds side by side, in processes that each take the next unclaimed one."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

from mer_lightning.config.config import Config
from mer_lightning.launch import crew
from mer_lightning.launch.spread import Machine, Spread, advice_for_one_worker, spread
from mer_lightning.preprocess.threads import limited_to
from mer_lightning.processes import Parent, Work, can_fork
from mer_lightning.progress import bar, log
from mer_lightning.runs.fold_run import FoldRun
from mer_lightning.training import process
from mer_lightning.training.fold import train_folds
from mer_lightning.training.plan import Plan
from mer_lightning.training.ranks import Ranks
from mer_lightning.training.tracking import WandbRuns, wandb_runs_for


@contextmanager
def ready(plan: Plan, wandb_runs: WandbRuns) -> Iterator[Callable[[], None]]:
    """Sets up the workers that the settings ask for or the machine allows.

    Yields a function that trains all the plan's folds.
    """
    todo = [fold_run for fold_run in plan.fold_runs if not fold_run.finished]
    if plan.ranks.count > 1 or not todo:
        yield partial(train_folds, plan, plan.fold_runs, wandb_runs)
        return
    machine = Machine.of(plan.config, plan.ranks.device)
    chosen = spread(plan.config.launch, machine, len(todo), len(plan.folds))
    if chosen.workers == 1:
        if advice := advice_for_one_worker(plan.config, machine, chosen, len(plan.fold_runs)):
            log.info("%s", advice)
        yield partial(_train_here, plan, wandb_runs, chosen.threads)
        return

    def is_done() -> bool:
        return all(fold_run.finished for fold_run in todo)

    def train_side_by_side() -> None:
        _show(plan, todo, workers.news(is_done))
        if not is_done():
            _train_here(plan, wandb_runs, chosen.threads)

    log.info("%s", chosen.in_words("folds"))
    with _crew(plan, wandb_runs, todo, chosen) as workers:  # before any bar, whose thread a fork would lack
        yield train_side_by_side


def _train_here(plan: Plan, wandb_runs: WandbRuns, threads: int) -> None:
    """Trains the unfinished folds in this process, and waits for any that another command is training."""
    with limited_to(threads):
        train_folds(plan, plan.fold_runs, wandb_runs)


def _crew(plan: Plan, wandb_runs: WandbRuns, todo: list[FoldRun], chosen: Spread) -> AbstractContextManager[crew.Crew]:
    if plan.ranks.device.type == "cpu" and can_fork():
        plan.data.store()
        return crew.forked(chosen, partial(_train, plan, wandb_runs, todo, chosen.threads))
    on_its_device = {"accelerator": plan.ranks.device.type, "devices": 1}
    config = plan.config.changed(trainer=on_its_device, wandb={"mode": wandb_runs.mode})
    return crew.fresh(chosen, partial(_arrive, config, todo, chosen.threads), [config.settings])


def _arrive(config: Config, fold_runs: list[FoldRun], threads: int) -> Work:
    """Takes up the run in a new process, which must see the same data and code."""
    process.configure(threads)
    plan = Plan(config, Ranks(config), opened=True)
    return partial(_train, plan, wandb_runs_for(plan), fold_runs, threads)


def _show(plan: Plan, todo: list[FoldRun], news: Iterator[Any]) -> None:
    epochs = plan.config.epochs
    reached = {fold_run.name: 0 for fold_run in todo}
    with (
        bar("Folds", len(plan.fold_runs), len(plan.fold_runs) - len(todo)) as advance_folds,
        bar("Epochs", epochs * len(todo), is_shown=epochs > 1) as advance_epochs,
    ):
        for one in news:
            if isinstance(one, crew.Epoch) and one.fold_run in reached:
                advance_epochs(one.number - reached[one.fold_run])
                reached[one.fold_run] = one.number
            elif (
                isinstance(one, FoldRun) and one.name in reached
            ):  # every worker that passes a finished fold tells of it
                advance_epochs(epochs - reached.pop(one.name))
                advance_folds()


def _train(plan: Plan, wandb_runs: WandbRuns, fold_runs: list[FoldRun], threads: int, parent: Parent) -> None:
    """Trains each fold that is free, and then tries again those that others held, which may have been given back."""
    with limited_to(threads):
        while True:
            left = []
            for fold_run in fold_runs:
                train_folds(plan, [fold_run], wandb_runs, wait=False, go_on=parent.go_on)
                if fold_run.finished:
                    parent.tell(fold_run)
                else:
                    left.append(fold_run)
            if left == fold_runs:
                return
            fold_runs = left
