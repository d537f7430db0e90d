"""A whole run: check, preprocess, train the unfinished folds wherever they are to run, and pool."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from mer_lightning.config.config import Config
from mer_lightning.errors import Diverged, UserError, require
from mer_lightning.launch import workers
from mer_lightning.progress import log
from mer_lightning.runs.pooling import pool
from mer_lightning.runs.run import Run
from mer_lightning.training import process
from mer_lightning.training.plan import Plan
from mer_lightning.training.ranks import Ranks, cores
from mer_lightning.training.tracking import handing_back, wandb_runs_for

_SECONDS_FOR_FIRST_RANK = 10


@dataclass(frozen=True)
class Result:
    """The outcome of launching a run.

    Attributes:
        metrics: None for a final model, a run that diverged or is still in SLURM's queue, and on other ranks.
        pooling_job: The SLURM job that will pool it.
    """

    run: Run
    metrics: dict[str, Any] | None
    is_first_rank: bool = True
    pooling_job: str | None = None


@contextmanager
def started(config: Config, opened: bool = False) -> Iterator[Plan]:
    """Sets up this process, and any other ranks, to train. A failure leaves none of them behind."""
    launch = config.launch
    process.configure(launch.threads)
    ranks = Ranks(config)
    require(
        launch.workers in (None, 1) or ranks.count == 1,
        "launch.workers spreads folds over the devices, and trainer.devices spreads each fold. Use one of them.",
    )
    try:
        ranks.start()
        if ranks.count > 1:
            process.configure(launch.threads or max(1, cores() // ranks.local))
        if not ranks.first:
            log.setLevel(logging.ERROR)
        yield Plan(config, ranks, opened)
        ranks.agree(None)
    except BaseException as error:
        ranks.kill_others()
        if isinstance(error, UserError) and not ranks.first:
            # All ranks meet the same mistake. Exiting now would get the first killed before it has said why.
            time.sleep(_SECONDS_FOR_FIRST_RANK)
        raise


@handing_back()
def train(config: Config, may_diverge: bool = False) -> Result:
    """Runs or resumes the experiment on this machine.

    With `may_diverge` a divergence is only a warning, and all ranks live on for another run.
    """
    with started(config) as plan:
        plan.describe()
        is_first = plan.ranks.first
        wandb_runs = wandb_runs_for(plan)
        wandb_runs.connect()
        try:
            with workers.ready(plan, wandb_runs) as train_fold_runs:
                wandb_runs.start_summary()  # only now, so that no worker is forked from a process with an open run
                train_fold_runs()
        except BaseException as error:
            if is_first and isinstance(error, Exception):  # Ctrl-C does not wait for the pooling
                with suppress(OSError):
                    pool(plan.run)
            if not (wandb_runs.sweep and isinstance(error, SystemExit)):  # such a trial is handed back
                wandb_runs.finish_summary(None, failed=True)
            if not (may_diverge and isinstance(error, Diverged)):
                raise
            log.warning("%s", error)
            return Result(plan.run, None, is_first)
    if not is_first:
        return Result(plan.run, None, is_first_rank=False)
    metrics = pool(plan.run)
    wandb_runs.finish_summary(metrics, failed=False)
    return Result(plan.run, metrics)
