"""The processes that train one fold together: one alone, or the ranks of DDP."""

import os
import signal
from typing import Any

import torch
from lightning import Fabric
from lightning.fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from mer_lightning.config.config import Config
from mer_lightning.data.batches import require_shared
from mer_lightning.errors import UserError


def cores() -> int:
    """Those that this process may use, which under a scheduler are fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Ranks:
    """Starts the ranks once for all folds. Every rank but the first runs the whole command line again."""

    def __init__(self, config: Config) -> None:
        trainer = config["trainer"]
        self._flags = {name: trainer[name] for name in ("accelerator", "devices", "num_nodes")}
        try:
            alone = Fabric(
                accelerator=trainer["accelerator"], devices=trainer["devices"], plugins=[LightningEnvironment()]
            )
            self.local = len(getattr(alone.strategy, "parallel_devices", [alone.device]))
            self.count = self.local * trainer["num_nodes"]
            ddp: dict[str, Any] = {"strategy": "ddp", "plugins": [self._environment()]}
            self._fabric = alone if self.count == 1 else Fabric(**self._flags, **ddp)
        except (RuntimeError, ValueError) as error:
            raise UserError(f"The trainer's devices cannot be used: {error}") from error
        require_shared(config.datamodule().batch_size, self.count)

    def _environment(self) -> ClusterEnvironment:
        # Lightning would take any SLURM job for srun's doing, and then wait for tasks that nobody started.
        if self.count > 1 and int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
            return SLURMEnvironment(auto_requeue=False)
        if self.count > 1 and TorchElasticEnvironment.detect():
            return TorchElasticEnvironment()
        return LightningEnvironment()

    def start(self) -> None:
        if self.count > 1:
            self._fabric.launch()

    def kill_others(self) -> None:
        for process in getattr(self._fabric.strategy.launcher, "procs", ()):
            process.send_signal(signal.SIGKILL)
            process.wait()

    @property
    def first(self) -> bool:
        return self._fabric.is_global_zero

    @property
    def device(self) -> torch.device:
        return self._fabric.device

    def agree(self, value: Any) -> Any:
        """The first rank's value, on every rank."""
        return self._fabric.broadcast(value) if self.count > 1 else value

    def trainer_flags(self) -> dict[str, Any]:
        return self._flags | {"strategy": "ddp" if self.count > 1 else "auto", "plugins": [self._environment()]}
