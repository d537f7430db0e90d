"""A run as a SLURM job array, with a pooling job after it."""

import math
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError, pickle_load
from submitit.helpers import Checkpointable, clean_env

from mer_lightning.config.config import Config
from mer_lightning.config.execution import Slurm
from mer_lightning.config.identity import require_importable
from mer_lightning.data.batches import require_shared
from mer_lightning.errors import UserError, require, require_setting
from mer_lightning.import_paths import importing_from_here
from mer_lightning.io import layout
from mer_lightning.io.files import look_again, write_json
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

_ABOUT_GPUS = re.compile(r"gres|gpu|tres-per")
_ABOUT_THE_PARTITION = re.compile(r"partition|qos|constraint|reservation|nodelist|exclusive")
_LONGEST_PAUSE = 30  # seconds between two questions to the controller


class Refused(UserError):
    """The error that sbatch did not accept a job."""


def require_plain(folder: Path) -> None:
    require_setting("%" not in str(folder.resolve()), f"SLURM would replace the % in {folder}. Use a path without one.")


def _options(slurm: Slurm) -> dict[str, Any]:
    return {name.replace("_", "-"): value for name, value in slurm.sbatch.items()}


def _variables() -> dict[str, str]:
    """Returns the environment variables that sbatch takes for options, such as SBATCH_QOS."""
    return {name: value for name, value in os.environ.items() if name.startswith("SBATCH_")}


def _option_of(variable: str) -> str:
    return variable.removeprefix("SBATCH_").lower().replace("_", "-")


def asks_for_gpus(slurm: Slurm) -> bool:
    options = _options(slurm) | {_option_of(name): value for name, value in _variables().items()}
    named = (f"{name}={value}" for name, value in options.items() if str(value).rpartition(":")[2] != "0")
    return bool(slurm.gpus_per_node) or any(re.match(r"gpus|(gres|tres-per-task)=.*gpu", one) for one in named)


def gpus(slurm: Slurm, count: int) -> str | int:
    """Returns the value of --gpus-per-node for a number of GPUs."""
    return f"{slurm.gpu_type}:{count}" if slurm.gpu_type and count else count


def largest_array() -> int:
    """Returns the most tasks that the cluster allows in one job array."""
    shown = subprocess.run(["scontrol", "show", "config"], capture_output=True, text=True).stdout
    return min(map(int, re.findall(r"(?:MaxArraySize|max_array_tasks) *= *(\d+)", shown)), default=1001) or 1


@contextmanager
def submitting(
    folder: Path, slurm: Slurm, name: str, without: Sequence[re.Pattern[str]] = (), **parameters: Any
) -> Iterator[submitit.SlurmExecutor]:
    """Yields an executor that submits jobs with the site's settings and submitit's `parameters`.

    The user's options whose names match one of `without` are left out.
    """

    def is_kept(option: str) -> bool:
        return not any(pattern.search(option) for pattern in without)

    require_plain(folder)
    given = _options(slurm)
    further = {"requeue": not given.get("no-requeue")} | {option: given[option] for option in filter(is_kept, given)}
    if dependency := parameters.pop("dependency", None):
        further["dependency"] = dependency
    site = {
        "partition": slurm.partition,
        "account": slurm.account,
        "mem": slurm.mem_gb and f"{slurm.mem_gb * 1024:.0f}M",
    }
    executor = submitit.SlurmExecutor(folder / "slurm", max_num_timeout=slurm.max_requeues)
    executor.update_parameters(
        job_name=name,
        setup=slurm.setup,
        additional_parameters={option: value for option, value in further.items() if value is not False},
        **{key: value for key, value in (site | parameters).items() if value},
    )
    # A job submitted from another would inherit that one's tasks and ranks; the site's own variables must stay.
    variables = {variable: value for variable, value in _variables().items() if is_kept(_option_of(variable))}
    if "SLURM_CONF" in os.environ:
        variables["SLURM_CONF"] = os.environ["SLURM_CONF"]
    with clean_env():
        os.environ.update(variables)
        try:
            yield executor
        except FailedJobError as error:
            reason = str(error).strip()
            raise Refused(f"SLURM refused the job: {reason}\nCheck the settings under launch.slurm.") from error


def resources(slurm: Slurm) -> dict[str, Any]:
    """Returns submitit's parameters for a job that computes, and is requeued when its time runs out."""
    cpus = _options(slurm).get("cpus-per-task", slurm.cpus_per_task)
    return {
        "time": slurm.minutes,
        "signal_delay_s": min(90, slurm.minutes * 10),
        "cpus_per_task": cpus,
        # From 22.05 to 23.02, srun does not inherit its job's cores. And it lets the tasks outlive a failed one.
        "srun_args": [f"--cpus-per-task={cpus}", "--kill-on-bad-exit=1"],
    }


def submit_for_cpus(
    folder: Path, slurm: Slurm, name: str, work: Callable[[], Any], **parameters: Any
) -> submitit.Job[Any]:
    """Submits a job that needs no GPU.

    Many partitions refuse such a job, so it goes to the first place that takes it.
    """
    beside = slurm.partition, [_ABOUT_GPUS]
    elsewhere = slurm.cpu_partition, [_ABOUT_GPUS, _ABOUT_THE_PARTITION]
    for partition, without in [elsewhere] if slurm.cpu_partition else [beside, elsewhere]:
        try:
            with submitting(folder, replace(slurm, partition=partition), name, without, **parameters) as executor:
                return executor.submit(work)
        except Refused:  # sbatch has shown its reason
            log.info(
                "%s was refused without a GPU in %s; trying another way.", name, partition or "the default partition"
            )
    log.warning("%s asks for what the folds do. launch.slurm.cpu_partition names a better place.", name)
    with submitting(
        folder, slurm, name, gpus_per_node=gpus(slurm, min(1, slurm.gpus_per_node)), **parameters
    ) as executor:
        return executor.submit(work)


def result_of(job: submitit.Job[Any]) -> Any:
    """Waits for a job to end, and returns its result."""
    _wait_for(job.job_id)
    stored = job.paths.result_pickle
    look_again(stored.parent)
    outcome, value = pickle_load(stored) if stored.exists() else ("ended", None)
    require(outcome == "success", f"Job {job.job_id} failed or was cancelled. See {job.paths.stderr}.")
    return value


def _wait_for(job: str) -> None:
    """Waits until a job has left the queue. submitit's own way needs accounting, which a cluster may lack."""
    pause = 1.0
    while True:
        asked = subprocess.run(["squeue", "--noheader", f"--jobs={job}"], capture_output=True, text=True)
        if not asked.stdout.strip() and (asked.returncode == 0 or "Invalid job id" in asked.stderr):
            return
        time.sleep(pause)
        pause = min(1.2 * pause, _LONGEST_PAUSE)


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
    job = submit_for_cpus(config.datamodule().cache, slurm, "mer-prepare", work, **resources(slurm))
    log.info(
        "Waiting for job %s to fill the cache. After Ctrl-C it goes on, and the same command submits the rest.",
        job.job_id,
    )
    if mistake := result_of(job):
        raise UserError(mistake)


def _on_one_cpu(config: Config) -> Config:
    return config.changed(trainer={"accelerator": "cpu", "devices": 1, "num_nodes": 1})


def _on_node(config: Config, slurm: Slurm) -> Config:
    """Returns the settings for a task, which trains on the devices that it has asked for.

    It never takes CPUs in place of a GPU, nor the GPUs of other jobs.
    """
    accelerator = config["trainer"]["accelerator"]
    if accelerator == "auto":
        accelerator = "cuda" if asks_for_gpus(slurm) else "cpu"
    threads = config.launch.threads or slurm.cpus_per_task
    return config.changed(trainer={"accelerator": accelerator}, launch={"threads": threads})


def submit_after(jobs: Sequence[str], folder: Path, slurm: Slurm, name: str, work: Callable[[], None]) -> str:
    """Submits a short job that starts when `jobs` have ended, however they end. Returns its id."""
    dependency = f"afterany:{':'.join(jobs)}"
    return submit_for_cpus(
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
    except Refused as error:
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
    require_plain(config.out)


def _submit_array(config: Config, slurm: Slurm, todo: list[FoldRun]) -> str:
    size = max(slurm.folds_per_task, math.ceil(len(todo) / largest_array()))
    if size > slurm.folds_per_task:
        log.info("Each task gets %d folds, since this cluster allows no larger array.", size)
        slurm = replace(slurm, max_requeues=(slurm.max_requeues + 1) * size)
    groups = [todo[start : start + size] for start in range(0, len(todo), size)]
    with submitting(
        config.out,
        slurm,
        "mer-train",
        nodes=config["trainer"]["num_nodes"],
        ntasks_per_node=int(config.devices),
        gpus_per_node=gpus(slurm, slurm.gpus_per_node),
        array_parallelism=slurm.parallel,
        **resources(slurm),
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
