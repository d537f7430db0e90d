"""Settings that say how a run is executed and tracked, and never what it computes."""

from dataclasses import dataclass, field
from typing import Literal

from mer_lightning.errors import require_setting


@dataclass
class Slurm:
    """Submit the folds as a SLURM job array; null runs them here.

    Args:
        partition: The partition; null is the cluster's default.
        account: The account to charge.
        gpus_per_node: GPUs to request; 0 requests none.
        cpus_per_task: Cores for each rank.
        mem_gb: Memory on each node; null is the cluster's default.
        minutes: The time limit of each task, after which it is requeued and resumes.
        max_requeues: How often a task may run out of time.
        parallel: The most tasks that run at once.
        folds_per_task: Several small folds share a task, to spare the queue and the imports.
        setup: Shell lines to run first, such as `module load cuda`.
        sbatch: Further sbatch options, such as {qos: short}.
    """

    partition: str | None = None
    account: str | None = None
    gpus_per_node: int = 0
    cpus_per_task: int = 4
    mem_gb: float | None = None
    minutes: int = 60
    max_requeues: int = 20
    parallel: int = 64
    folds_per_task: int = 1
    setup: list[str] = field(default_factory=list)
    sbatch: dict[str, str | int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        positive = min(self.cpus_per_task, self.minutes, self.parallel, self.folds_per_task) > 0
        require_setting(positive, "launch.slurm: cpus_per_task, minutes, parallel and folds_per_task must be positive.")


@dataclass
class Launch:
    """Where folds run.

    Args:
        workers: Folds and seeds to train side by side, spread over the visible GPUs or the cores.
        threads: CPU threads of each worker or rank; by default the cores are shared out.
        checkpoint_seconds: The least time between two checkpoints, which are saved at an epoch's end.
    """

    workers: int = 1
    threads: int | None = None
    checkpoint_seconds: float = 60.0
    slurm: Slurm | None = None

    def __post_init__(self) -> None:
        require_setting(self.workers > 0, f"launch.workers is {self.workers}, but must be positive.")
        require_setting(
            self.threads is None or self.threads > 0, f"launch.threads is {self.threads}, but must be positive."
        )


@dataclass
class Tracking:
    """Weights & Biases.

    Args:
        mode: By default WANDB_MODE; failing that, online if you are logged in and otherwise offline.
        project: By default WANDB_PROJECT, or mer-lightning.
        entity: By default WANDB_ENTITY, or your own.
        tags: Tags for the summary run and the folds.
    """

    mode: Literal["online", "offline", "disabled"] | None = None
    project: str | None = None
    entity: str | None = None
    tags: list[str] = field(default_factory=list)
