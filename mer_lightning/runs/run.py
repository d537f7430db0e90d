"""The run folder, which is the record of an experiment. docs/runs.md describes its files."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mer_lightning.errors import require
from mer_lightning.io.files import read_json, require_format
from mer_lightning.runs.job import Job

FORMAT_VERSION = 2
CODE_FOLDER = "code"
_KEYS = {"id", "fingerprint", "seeds", "folds", "classes", "data_id", "settings"}
_PACKAGES = ("mer-lightning", "torch", "lightning", "kornia", "av", "numpy", "torchvision", "wandb")


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        require(self.exists(folder), f"{folder} is not a run folder: it has no run.json.")
        self.record = read_json(folder / "run.json")
        require_format(folder / "run.json", self.record, FORMAT_VERSION, _KEYS)

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / "run.json").is_file()

    @property
    def settings(self) -> dict[str, Any]:
        """From run.json, because people edit config.yaml to start another experiment."""
        return self.record["settings"]

    @property
    def identity(self) -> str:
        """A run of format 1 has only its random id, which then ties its new folds to it."""
        return self.record.get("identity", self.record["id"])

    def job(self, seed: int, fold: str) -> Job:
        return Job(self.folder, seed, fold, self.identity, self.record["format_version"])

    @property
    def jobs(self) -> list[Job]:
        return [self.job(seed, fold) for seed in self.record["seeds"] for fold in self.record["folds"]]

    def slurm_jobs(self) -> dict[str, dict[str, str]]:
        """The SLURM `job` and its `log` for each fold of the latest submission."""
        path = self.folder / "slurm.json"
        return read_json(path) if path.exists() else {}


def environment() -> dict[str, Any]:
    import cv2
    import torch

    versions = {"python": platform.python_version(), "opencv": cv2.__version__} | {n: version(n) for n in _PACKAGES}
    hardware = {
        "system": platform.platform(),
        "cpu": f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}",
        "threads": torch.get_num_threads(),
        "gpus": [torch.cuda.get_device_name(i) for i in range(torch.cuda.device_count())],
    }
    return {"versions": versions, "hardware": hardware}
