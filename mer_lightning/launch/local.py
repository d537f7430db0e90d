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
from mer_lightning.training.plan import Runner
from mer_lightning.training.ranks import Ranks, cores

_SECONDS_FOR_FIRST_RANK = 10


@dataclass(frozen=True)
class Result:
    """`metrics` is None for a final model, which has no test clips, and for a run that diverged."""

    run: Run
    metrics: dict[str, Any] | None


@contextmanager
def started(config: Config, opened: bool = False) -> Iterator[Runner]:
    """Sets up this process, and any other ranks, to train. A failure leaves none of them behind."""
    launch = config.launch
    process.configure(launch.threads)
    ranks = Ranks(config)
    require(
        launch.workers == 1 or ranks.count == 1,
        "launch.workers spreads folds over the devices, and trainer.devices spreads each fold. Use one of them.",
    )
    try:
        ranks.start()
        if ranks.count > 1:
            process.configure(launch.threads or max(1, cores() // ranks.local))
        if not ranks.first:
            log.setLevel(logging.ERROR)
        yield Runner(config, ranks, opened)
        ranks.agree(None)
    except BaseException as error:
        ranks.kill_others()
        if isinstance(error, UserError) and not ranks.first:
            # All ranks meet the same mistake. Exiting now would get the first killed before it has said why.
            time.sleep(_SECONDS_FOR_FIRST_RANK)
        raise


def train(config: Config, may_diverge: bool = False) -> Result | None:
    """Runs or resumes the experiment on this machine. Ranks other than the first get None.

    With `may_diverge` a divergence is only a warning, and all ranks live on for another run.
    """
    with started(config) as runner:
        runner.describe()
        runner.tracker.start_summary()
        try:
            if config.launch.workers > 1:
                workers.train_side_by_side(runner)
            runner.train(runner.jobs)
        except Exception as error:
            if runner.ranks.first:
                with suppress(OSError):
                    pool(runner.run)
                runner.tracker.finish_summary(None, failed=True)
            if not (may_diverge and isinstance(error, Diverged)):
                raise
            log.warning("%s", error)
            return Result(runner.run, None) if runner.ranks.first else None
    if not runner.ranks.first:
        return None
    metrics = pool(runner.run)
    runner.tracker.finish_summary(metrics, failed=False)
    return Result(runner.run, metrics)
