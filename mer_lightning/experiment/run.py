"""The run folder, which is the record of an experiment. docs/runs.md describes its files."""

import platform
import uuid
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock

from mer_lightning.errors import require
from mer_lightning.experiment.settings import differing, to_yaml
from mer_lightning.files import claim, read_csv, read_json, require_format, write_json, write_text

FORMAT_VERSION = 2
CLIP_COLUMNS = ("dataset", "subject", "clip")
FILES = ("config.yaml", "metrics.json", "predictions.csv", "problems.csv", "curves.csv", "report.html")
_PACKAGES = ("mer-lightning", "torch", "lightning", "kornia", "av", "numpy", "torchvision", "torchmetrics", "wandb")


@dataclass(frozen=True)
class Job:
    """One fold of one seed."""

    run: Path
    seed: int
    fold: str

    @property
    def name(self) -> str:
        return f"seed_{self.seed}/{self.fold}"

    @property
    def folder(self) -> Path:
        return self.run / self.name

    def predictions(self) -> list[dict[str, str]] | None:
        """None unless the fold is finished, with exactly one whole row for each of its test clips."""
        try:
            whole = (self.folder / "predictions.csv").read_bytes().endswith(b"\n")
            rows, clips = read_csv(self.folder / "predictions.csv"), read_csv(self.folder / "test.csv")
            listed, expected = ([[row[name] for name in CLIP_COLUMNS] for row in table] for table in (rows, clips))
        except (OSError, ValueError, KeyError, AttributeError):
            return None
        return rows if whole and listed == expected else None

    @property
    def finished(self) -> bool:
        return self.predictions() is not None

    def claim(self) -> AbstractContextManager[bool]:
        """Yields whether this process now has the fold to itself."""
        self.folder.mkdir(parents=True, exist_ok=True)
        return claim(self.folder / ".lock")

    def state(self) -> Literal["done", "running", "failed", "interrupted", "waiting"]:
        if self.finished:
            return "done"
        if not (self.folder / "log.txt").exists():
            return "waiting"
        with self.claim() as free:
            return "running" if not free else "failed" if (self.folder / "error.txt").exists() else "interrupted"


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        require(self.exists(folder), f"{folder} is not a run folder: it has no run.json.")
        self.record = read_json(folder / "run.json")
        require_format(folder, self.record, FORMAT_VERSION)

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / "run.json").is_file()

    @property
    def settings(self) -> dict[str, Any]:
        """From run.json, because people edit config.yaml to start another experiment."""
        return self.record["settings"]

    @property
    def jobs(self) -> list[Job]:
        return [Job(self.folder, seed, fold) for seed in self.record["seeds"] for fold in self.record["folds"]]

    def slurm_jobs(self) -> dict[str, dict[str, str]]:
        """The SLURM `job` and its `log` for each fold of the latest submission."""
        path = self.folder / "slurm.json"
        return read_json(path) if path.exists() else {}

    @classmethod
    def check(cls, settings: dict[str, Any], fingerprint: str | None = None) -> None:
        """Refuses a folder that holds another experiment, or anything else."""
        folder = Path(settings["out"])
        if not cls.exists(folder):
            require(not folder.is_file(), f"--out {folder} is a file, but must be a folder.")
            if not (folder / ".lock").exists():
                taken = [name for name in FILES if (folder / name).exists()]
                require(
                    not taken, f"{folder} is not a run, and its {', '.join(taken)} would be lost. Use another --out."
                )
            return
        run = cls(folder)
        differences = "".join(f"\n  {line}" for line in differing(run.settings, settings))
        ways = f"Use another --out, or resume that run with --config {folder / 'config.yaml'}."
        require(not differences, f"{folder} holds a run with other settings:{differences}\n{ways}")
        require(
            fingerprint in (None, run.record["fingerprint"]),
            f"{folder} holds a run on other data: clips, labels, frames or initial weights differ. Use another --out.",
        )

    @classmethod
    def open(cls, settings: dict[str, Any], plan: dict[str, Any]) -> "Run":
        """Creates the folder, or takes up a used one. `plan` has the fingerprint, seeds, folds and classes."""
        folder = Path(settings["out"])
        cls.check(settings)
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            cls.check(settings, plan["fingerprint"])
            record = {"format_version": FORMAT_VERSION, "id": uuid.uuid4().hex[:10], **plan, **environment()}
            if cls.exists(folder):
                earlier = cls(folder)
                record = earlier.record | {"seeds": sorted({*earlier.record["seeds"], *plan["seeds"]})}
                # config.yaml repeats all that was asked of this folder.
                before, now = earlier.settings["protocol"]["only"], settings["protocol"]["only"]
                only = before and now and list(dict.fromkeys(before + now))
                settings = settings | {
                    "repeats": len(record["seeds"]),
                    "protocol": settings["protocol"] | {"only": only},
                }
            settings = settings | {"out": None}  # the folder may move
            write_text(folder / "config.yaml", to_yaml(settings))
            write_json(folder / "run.json", record | {"settings": settings})
        return cls(folder)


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
