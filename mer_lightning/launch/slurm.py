"""A run as a SLURM job array, with a pooling job after it."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import submitit
from submitit.core.utils import FailedJobError
from submitit.helpers import Checkpointable, clean_env

from mer_lightning.config.config import Config
from mer_lightning.config.identity import require_importable
from mer_lightning.config.slurm import Slurm
from mer_lightning.data.batches import require_shared
from mer_lightning.errors import UserError, require
from mer_lightning.io import layout
from mer_lightning.io.files import write_json
from mer_lightning.launch.local import Result, started
from mer_lightning.names import importing_from_here
from mer_lightning.progress import log, show_messages
from mer_lightning.runs.job import Job
from mer_lightning.runs.pooling import pool
from mer_lightning.runs.run import Run
from mer_lightning.training import process
from mer_lightning.training.loop import train_folds
from mer_lightning.training.plan import Plan
from mer_lightning.training.ranks import Ranks
from mer_lightning.training.tracking import Tracker, tracker_for


class _Task(Checkpointable):
    """submitit calls this again after a time-out or pre-emption, and each fold resumes from its own checkpoint."""

    def __call__(self, config: Config, jobs: list[Job]) -> None:
        show_messages()
        with importing_from_here(), started(config, opened=True) as plan:
            tracker = tracker_for(plan)
            tracker.connect()
            train_folds(plan, jobs, tracker)


def _pool(config: Config, present: Callable[[Result], None]) -> None:
    show_messages()
    run = Run(config.out)
    tracker = Tracker(run, config.tracking)
    metrics = pool(run)
    unfinished = [job.name for job in run.jobs if job.name in run.slurm_jobs() and not job.finished]
    tracker.start_summary()
    tracker.finish_summary(metrics, failed=bool(unfinished))
    if metrics or not unfinished:
        present(Result(run, metrics))
    require(not unfinished, f"These folds did not finish: {', '.join(unfinished)}. The same command resumes them.")


@contextmanager
def _submitting() -> Iterator[None]:
    """A job submitted from another would inherit that one's tasks and ranks; the site's own variables must stay."""
    site = {name: value for name, value in os.environ.items() if name == "SLURM_CONF" or name.startswith("SBATCH_")}
    with clean_env():
        os.environ.update(site)
        try:
            yield
        except FailedJobError as error:
            reason = str(error).strip()
            raise UserError(f"SLURM refused the job: {reason}\nCheck the settings under launch.slurm.") from error


def _executor(folder: Path, slurm: Slurm, name: str, **parameters: object) -> submitit.SlurmExecutor:
    executor = submitit.SlurmExecutor(folder / "slurm", max_num_timeout=slurm.max_requeues)
    site = {
        "partition": slurm.partition,
        "account": slurm.account,
        "mem": slurm.mem_gb and f"{slurm.mem_gb * 1024:.0f}M",
    }
    executor.update_parameters(
        job_name=name,
        setup=slurm.setup,
        **{key: value for key, value in (site | parameters).items() if value},
    )
    return executor


def submit_after(jobs: Sequence[str], folder: Path, slurm: Slurm, name: str, work: Callable[[], None]) -> str:
    """Submits a short job that starts when `jobs` have ended, however they end. Returns its id."""
    after = slurm.sbatch | {"dependency": f"afterany:{':'.join(jobs)}"}
    with _submitting():
        executor = _executor(folder, slurm, name, time=min(15, slurm.minutes + 2), additional_parameters=after)
        return executor.submit(work).job_id


def submit(config: Config, present: Callable[[Result], None]) -> Result:
    """Checks and preprocesses here, so that no mistake waits in the queue.

    The pooling job calls `present`. There is none if nothing was left to train.
    """
    slurm = config.launch.slurm
    trainer = config["trainer"]
    assert slurm is not None
    require(shutil.which("sbatch"), "launch.slurm is set, but there is no sbatch here. Submit from a login node.")
    require(config.launch.workers in (None, 1), "Under SLURM the array spreads the folds. Leave out launch.workers.")
    require(str(trainer["devices"]).isdigit(), "Under SLURM, trainer.devices must be a number of devices on each node.")
    tasks = int(trainer["devices"])
    require(slurm.gpus_per_node in (0, tasks), f"launch.slurm.gpus_per_node must be 0 or trainer.devices ({tasks}).")
    require_shared(config.datamodule().batch_size, tasks * trainer["num_nodes"])
    process.configure(config.launch.threads)
    require_importable(config.settings, "SLURM's tasks")
    plan = Plan(config, Ranks(config.changed(trainer={"accelerator": "cpu", "devices": 1, "num_nodes": 1})))
    plan.describe()
    config = replace(config.changed(out=str(plan.run.folder)), may_move=False)
    todo = [job for job in plan.jobs if not job.finished]
    if not todo:
        return Result(plan.run, pool(plan.run))
    groups = [todo[start : start + slurm.folds_per_task] for start in range(0, len(todo), slurm.folds_per_task)]
    on_node = config.changed(launch={"threads": config.launch.threads or slurm.cpus_per_task})
    with _submitting():
        array = _executor(
            config.out,
            slurm,
            "mer-train",
            time=slurm.minutes,
            signal_delay_s=min(90, slurm.minutes * 10),
            nodes=trainer["num_nodes"],
            ntasks_per_node=tasks,
            cpus_per_task=slurm.cpus_per_task,
            gpus_per_node=slurm.gpus_per_node,
            array_parallelism=slurm.parallel,
            additional_parameters=slurm.sbatch,
        ).map_array(_Task(), [on_node] * len(groups), groups)
    logs = {
        job.name: {"job": task.job_id, "log": str(task.paths.stderr.relative_to(config.out.resolve()))}
        for task, group in zip(array, groups, strict=True)
        for job in group
    }
    write_json(config.out / layout.SLURM, logs)
    array_id = array[0].job_id.partition("_")[0]
    pooling = submit_after([array_id], config.out, slurm, "mer-pool", partial(_pool, config, present))
    log.info("Follow it with: mer status %s", config.out)
    print(f"Submitted {len(todo)} folds as job {array_id}, and job {pooling} to pool them.")
    return Result(plan.run, None, pooling_job=pooling)
