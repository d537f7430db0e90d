"""A run as a SLURM job array, with a pooling job after it."""

import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from submitit.helpers import Checkpointable

from mer_lightning.config.config import Config
from mer_lightning.config.execution import Slurm
from mer_lightning.config.identity import require_importable
from mer_lightning.data.batches import require_shared
from mer_lightning.errors import UserError, require
from mer_lightning.import_paths import importing_from_here
from mer_lightning.io import layout
from mer_lightning.io.files import write_json
from mer_lightning.launch import sbatch
from mer_lightning.launch.local import Result, started
from mer_lightning.own_code.copies import trusted_run, trusting, use_copy
from mer_lightning.progress import log, show_messages
from mer_lightning.runs.fold_run import FoldRun
from mer_lightning.runs.pooling import pool
from mer_lightning.runs.run import Run
from mer_lightning.training import process
from mer_lightning.training.fold import train_folds
from mer_lightning.training.plan import Plan
from mer_lightning.training.preparing import fill_cache
from mer_lightning.training.ranks import Ranks
from mer_lightning.training.tracking import WandbRuns, wandb_runs_for


class _Task(Checkpointable):
    """A task of the job array, which trains some folds.

    After a time-out or pre-emption submitit calls it again, and each fold resumes from its own checkpoint.
    """

    def __call__(self, config: Config, fold_runs: list[FoldRun], trusted: Path | None) -> None:
        with _going_on(trusted), started(config, opened=True) as plan:
            wandb_runs = wandb_runs_for(plan)
            wandb_runs.connect()
            train_folds(plan, fold_runs, wandb_runs)


@contextmanager
def _going_on(trusted: Path | None) -> Iterator[None]:
    """Sets a job up like the command that submitted it, which may have imported a `trusted` run's copy of the code."""
    show_messages()
    with importing_from_here(), trusting(trusted):
        use_copy(trusted)
        yield


def _call(work: Callable[[], None], trusted: Path | None) -> None:
    with _going_on(trusted):
        work()


def _pool(config: Config, present: Callable[[Result], None]) -> None:
    run = Run(config.out)
    wandb_runs = WandbRuns(run, config.tracking)
    metrics = pool(run)
    unfinished = [
        fold_run.name for fold_run in run.fold_runs if fold_run.name in run.slurm_jobs() and not fold_run.finished
    ]
    wandb_runs.connect()
    wandb_runs.start_summary()
    wandb_runs.finish_summary(metrics, failed=bool(unfinished))
    if metrics or not unfinished:
        present(Result(run, metrics))
    require(not unfinished, f"These folds did not finish: {', '.join(unfinished)}. Repeat the command with --resume.")


class _Preparation(Checkpointable):
    """The job that fills the cache. After a time-out it goes on from what the cache has."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.trusted = trusted_run()

    def __call__(self) -> str | None:
        """Fills the cache, and returns the message of any mistake of the user's."""
        try:
            with _going_on(self.trusted):
                fill_cache(self.config)
        except UserError as error:
            return str(error)
        return None


def _prepare_in_a_job(slurm: Slurm, config: Config) -> None:
    """Fills the cache in a job and waits for it, since the folds and the run's identity depend on what it finds."""
    config = _on_one_cpu(config).changed(launch={"threads": config.launch.threads or slurm.cpus_per_task})
    work = _Preparation(config)
    job = sbatch.submit_for_cpus(config.datamodule().cache, slurm, "mer-prepare", work, **sbatch.resources(slurm))
    log.info(
        "Waiting for job %s to fill the cache. After Ctrl-C it goes on, and the same command submits the rest.",
        job.job_id,
    )
    if mistake := sbatch.result_of(job):
        raise UserError(mistake)


def _on_one_cpu(config: Config) -> Config:
    return config.changed(trainer={"accelerator": "cpu", "devices": 1, "num_nodes": 1})


def _on_node(config: Config, slurm: Slurm) -> Config:
    """Returns the settings for a task, which trains on the devices that it has asked for.

    It never takes CPUs in place of a GPU, nor the GPUs of other jobs.
    """
    accelerator = config["trainer"]["accelerator"]
    if accelerator == "auto":
        accelerator = "cuda" if sbatch.asks_for_gpus(slurm) else "cpu"
    threads = config.launch.threads or slurm.cpus_per_task
    return config.changed(trainer={"accelerator": accelerator}, launch={"threads": threads})


def submit_after(jobs: Sequence[str], folder: Path, slurm: Slurm, name: str, work: Callable[[], None]) -> str:
    """Submits a short job that starts when `jobs` have ended, however they end. Returns its id."""
    dependency = f"afterany:{':'.join(jobs)}"
    return sbatch.submit_for_cpus(
        folder, slurm, name, partial(_call, work, trusted_run()), time=min(15, slurm.minutes + 2), dependency=dependency
    ).job_id


def submit(config: Config, present: Callable[[Result], None]) -> Result:
    """Submits a run to SLURM, after checking everything so that no mistake waits in the queue.

    The pooling job calls `present`. There is none if nothing was left to train.
    """
    slurm = config.launch.slurm
    assert slurm is not None
    _check(config, slurm)
    process.configure(config.launch.threads)
    delegate = None if slurm.prepare_here else partial(_prepare_in_a_job, slurm)
    plan = Plan(config, Ranks(_on_one_cpu(config)), delegate=delegate)
    plan.describe()
    config = replace(config.changed(out=str(plan.run.folder)), may_move=False)
    todo = [fold_run for fold_run in plan.fold_runs if not fold_run.finished]
    if not todo:
        return Result(plan.run, pool(plan.run))
    array = _submit_array(config, slurm, todo)
    submitted = f"Submitted {len(todo)} folds as job {array}"
    try:
        pooling = submit_after([array], config.out, slurm, "mer-pool", partial(_pool, config, present))
    except sbatch.Refused as error:
        raise UserError(
            f"{submitted}, but none to pool them: when they end, repeat this with --resume. {error}"
        ) from error
    log.info("Follow it with: mer status %s", config.out)
    print(f"{submitted}, and job {pooling} to pool them.")
    return Result(plan.run, None, pooling_job=pooling)


def _check(config: Config, slurm: Slurm) -> None:
    trainer = config["trainer"]
    require(shutil.which("sbatch"), "launch.slurm is set, but there is no sbatch here. Submit from a login node.")
    require(config.launch.workers in (None, 1), "Under SLURM the array spreads the folds. Leave out launch.workers.")
    require(str(config.devices).isdigit(), "Under SLURM, trainer.devices must be a number of devices on each node.")
    tasks = int(config.devices)
    require(slurm.gpus_per_node in (0, tasks), f"launch.slurm.gpus_per_node must be 0 or trainer.devices ({tasks}).")
    require_shared(config.datamodule().batch_size, tasks * trainer["num_nodes"])
    require_importable(config.settings, "SLURM's tasks")
    sbatch.require_plain(config.out)


def _submit_array(config: Config, slurm: Slurm, todo: list[FoldRun]) -> str:
    size = max(slurm.folds_per_task, math.ceil(len(todo) / sbatch.largest_array()))
    if size > slurm.folds_per_task:
        log.info("Each task gets %d folds, since this cluster allows no larger array.", size)
        slurm = replace(slurm, max_requeues=(slurm.max_requeues + 1) * size)
    groups = [todo[start : start + size] for start in range(0, len(todo), size)]
    with sbatch.submitting(
        config.out,
        slurm,
        "mer-train",
        nodes=config["trainer"]["num_nodes"],
        ntasks_per_node=int(config.devices),
        gpus_per_node=sbatch.gpus(slurm, slurm.gpus_per_node),
        array_parallelism=slurm.parallel,
        **sbatch.resources(slurm),
    ) as executor:
        array = executor.map_array(
            _Task(), [_on_node(config, slurm)] * len(groups), groups, [trusted_run()] * len(groups)
        )
    logs = {
        fold_run.name: {"job": task.job_id, "log": str(task.paths.stderr.relative_to(config.out.resolve()))}
        for task, group in zip(array, groups, strict=True)
        for fold_run in group
    }
    write_json(config.out / layout.SLURM, logs)
    return array[0].job_id.partition("_")[0]
