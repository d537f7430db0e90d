"""The settings of a SLURM job array."""

from dataclasses import dataclass, field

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
