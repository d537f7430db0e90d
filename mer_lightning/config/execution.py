"""Settings that say how a run is executed, and never what it computes."""

from dataclasses import dataclass

from mer_lightning.config.slurm import Slurm
from mer_lightning.errors import require_setting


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
