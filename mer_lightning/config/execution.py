"""The settings of where a run is executed, and of how it is mirrored to W&B."""

import os
from dataclasses import dataclass, field, replace
from typing import Literal

from mer_lightning.errors import require_setting


@dataclass
class Slurm:
    """Submit the folds as a SLURM job array; null runs them here.

    Args:
        partition: The partition; null is the cluster's default.
        cpu_partition: For preprocessing and pooling; by default the same, or else the cluster's default.
        account: The account to charge.
        gpus_per_node: GPUs to request; 0 requests none.
        gpu_type: Their type, such as a100; null is any.
        cpus_per_task: Cores for each rank.
        mem_gb: Memory on each node; null is the cluster's default.
        minutes: The time limit of each task, after which it is requeued and resumes.
        max_requeues: How often a task may run out of time.
        parallel: The most tasks that run at once.
        folds_per_task: Several small folds share a task, to spare the queue and the imports.
        prepare_here: Preprocess where the command is given, and not in a job.
        setup: Shell lines to run first, such as `module load cuda`.
        sbatch: Further sbatch options, such as {qos: short, exclusive: true}.
    """

    partition: str | None = None
    cpu_partition: str | None = None
    account: str | None = None
    gpus_per_node: int = 0
    gpu_type: str | None = None
    cpus_per_task: int = 4
    mem_gb: float | None = None
    minutes: int = 60
    max_requeues: int = 20
    parallel: int = 64
    folds_per_task: int = 1
    prepare_here: bool = False
    setup: list[str] = field(default_factory=list)
    sbatch: dict[str, bool | int | str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        positive = min(self.cpus_per_task, self.minutes, self.parallel, self.folds_per_task) > 0
        require_setting(positive, "launch.slurm: cpus_per_task, minutes, parallel and folds_per_task must be positive.")


@dataclass
class Launch:
    """Where folds run.

    Args:
        workers: Folds, seeds or a sweep's trials to train side by side, over the visible GPUs or the cores. On Linux
            the default is as many as cores and memory allow; elsewhere it is one.
        threads: CPU threads of each worker or rank. Alone, it means one worker. By default each of several folds has
            one on Linux, and otherwise the cores are shared out.
        checkpoint_seconds: The least time between two checkpoints, which are saved at an epoch's end.
        tf32: Let the model use a GPU's tensor cores, which round the factors of products to ten bits. Preprocessing,
            flow and CPUs keep full precision.
    """

    workers: int | None = None
    threads: int | None = None
    checkpoint_seconds: float = 60.0
    tf32: bool = False
    slurm: Slurm | None = None

    def __post_init__(self) -> None:
        for name, count in (("workers", self.workers), ("threads", self.threads)):
            require_setting(count is None or count > 0, f"launch.{name} is {count}, but must be positive.")


_LONGEST_PROJECT = 128
_LONGEST_TAG = 64
_NOT_IN_PROJECT = "/\\#?%:"


@dataclass
class Tracking:
    """Weights & Biases.

    Args:
        mode: By default WANDB_MODE; failing that, online if you are logged in. Otherwise mer upload sends it later.
        project: By default WANDB_PROJECT, or mer-lightning.
        entity: By default WANDB_ENTITY, or your own.
        tags: Tags for the summary run and the folds, beside those of WANDB_TAGS.
        folds: Whether each fold gets a W&B run of its own. By default it does, except in a sweep's trial.
    """

    mode: Literal["online", "offline", "disabled"] | None = None
    project: str | None = None
    entity: str | None = None
    tags: list[str] = field(default_factory=list)
    folds: bool | None = None

    def resolved(self) -> "Tracking":
        """Returns these settings with W&B's own variables filled in. Names that W&B would refuse are refused here."""
        mode = self.mode or os.environ.get("WANDB_MODE") or None
        tags = os.environ["WANDB_TAGS"].split(",") if os.environ.get("WANDB_TAGS") else []
        whole = replace(
            self,
            mode="offline" if mode == "dryrun" else mode,  # type: ignore[arg-type]
            project=self.project or os.environ.get("WANDB_PROJECT") or None,
            entity=self.entity or os.environ.get("WANDB_ENTITY") or None,
            tags=list(dict.fromkeys([*self.tags, *tags])),
        )
        if whole.mode != "disabled":
            _check_names(whole.project or "", whole.tags)
        return whole


def _check_names(project: str, tags: list[str]) -> None:
    require_setting(
        len(project) <= _LONGEST_PROJECT and not set(project) & set(_NOT_IN_PROJECT),
        f"The W&B project (wandb.project or WANDB_PROJECT) is '{project}', but may have at most {_LONGEST_PROJECT} "
        f"characters, and none of {' '.join(_NOT_IN_PROJECT)}. A team's name goes in wandb.entity.",
    )
    for tag in tags:
        fault = f"The W&B tag '{tag}' (wandb.tags or WANDB_TAGS) has {len(tag)} characters"
        require_setting(1 <= len(tag) <= _LONGEST_TAG, f"{fault}, but must have 1 to {_LONGEST_TAG}.")
