"""The run folder, which is the record of an experiment. docs/runs.md describes its files."""

import os
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from mer_lightning.errors import Damaged, require
from mer_lightning.evaluation.tasks import Task, task_of_settings
from mer_lightning.io import layout
from mer_lightning.io.files import read_csv, read_json, require_format
from mer_lightning.own_code.copies import use_copy
from mer_lightning.runs.fold_run import CLIP_COLUMNS, FoldRun, embeddings_table
from mer_lightning.runs.spotting_run import SpottingRun
from mer_lightning.upgrade import FORMAT_VERSION, upgrade_run

if TYPE_CHECKING:
    from mer_lightning.runs.pooling import Results

_KEYS = {"id", "fingerprint", "seeds", "folds", "classes", "data_id", "settings"}
_PACKAGES = (
    "mer-lightning",
    "torch",
    "lightning",
    "kornia",
    "av",
    "numpy",
    "torchvision",
    "timm",
    "scikit-learn",
    "wandb",
)


class Run:
    """A run folder, opened for reading its scores, predictions and settings. It can stand wherever its path can.

    Args:
        folder: The folder that holds `run.json`.

    Attributes:
        folder: Its absolute path.
        record: What `run.json` held when it was opened.

    Raises:
        UserError: If the folder holds no run, or one of a newer release.
        Damaged: If `run.json` is not whole.

    Example:
        >>> import mer_lightning as mer
        >>> run = mer.Run("runs/a")
        >>> run.metrics["complete"]
        True
        >>> uf1 = run.metrics["uf1"]
        >>> errors = run.predictions.query("label != prediction")
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = folder = Path(folder).expanduser().absolute()
        refuse_spotting(folder)
        require(self.exists(folder), f"{folder} is not a run folder: it has no run.json.")
        stored = read_json(folder / layout.RUN)
        require_format(folder / layout.RUN, stored, FORMAT_VERSION, _KEYS)
        self.record = upgrade_run(stored)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    @property
    def metrics(self) -> dict[str, Any] | None:
        """The run's scores, as `metrics.json` holds them; None until it has one.

        `complete` says whether all folds are in.
        """
        found = self._results()
        return found.metrics if found else None

    @property
    def predictions(self) -> pd.DataFrame:
        """The predictions, with a row for each test clip and seed. Subjects, clips and classes stay text."""
        found = self._results()
        table = pd.DataFrame(found.rows if found else {name: [] for name in (*CLIP_COLUMNS, *self.task.columns)})
        numbers = [name for name in table if name == "seed" or name.startswith("p_")]
        table[numbers] = table[numbers].apply(pd.to_numeric)
        for name in table.columns.intersection(["duplicate", "collapsed", "tuned"]):
            table[name] = table[name] == "True"
        return table

    @property
    def events(self) -> pd.DataFrame:
        """With the task spotting, the reported events, a row each. A video without any has one row that is empty."""
        return SpottingRun(self.folder).events

    @property
    def truth(self) -> pd.DataFrame:
        """With the task spotting, the true events, in the same form."""
        return SpottingRun(self.folder).truth

    @property
    def embeddings(self) -> pd.DataFrame:
        """The embeddings, with a row for each test clip and seed, and the columns `feature_0` and so on.

        Each fold's embeddings are in a space of its own.

        Raises:
            UserError: If the model gave none, or their files are missing or damaged.
        """
        return embeddings_table(self.fold_runs, self.predictions, self.task.columns[0])

    @property
    def curves(self) -> pd.DataFrame:
        """The training curves, with a row for each epoch. Its logged values are averaged over folds and seeds."""
        found = self._results()
        return pd.DataFrame(found.curves if found else [])

    @property
    def problems(self) -> pd.DataFrame:
        """The clips that were left out or repaired, a row each, with the columns `clip`, `kind` and `message`."""
        return pd.DataFrame(read_csv(self.folder / layout.PROBLEMS), columns=["clip", "kind", "message"])

    @property
    def applied_alpha(self) -> pd.DataFrame:
        """The magnified clips, a row each, with `clip`, its `domain` (data or source) and the `alpha` it got."""
        stored = self.record.get("applied_alpha", {})
        rows = [(clip, domain, alpha) for domain, alphas in stored.items() for clip, alpha in alphas.items()]
        return pd.DataFrame(rows, columns=["clip", "domain", "alpha"])

    def _results(self) -> "Results | None":
        from mer_lightning.runs.pooling import results  # which is written in terms of this class

        return results(Run(self.folder))  # it may have been trained further since

    @property
    def protocol(self) -> dict[str, Any]:
        """The protocol's `title`, and whether it `has_own_validation`."""
        return self.record["protocol"]

    @property
    def task(self) -> Task:
        """The task that the run predicts and is scored by."""
        use_copy(self.folder)
        return task_of_settings(self.settings)

    @property
    def trained_on(self) -> str:
        """The data that the run's models learned from, in words."""
        return self.record["trained_on"]

    @staticmethod
    def exists(folder: Path) -> bool:
        """Whether a folder holds a run."""
        return (folder / layout.RUN).is_file()

    @property
    def settings(self) -> dict[str, Any]:
        """The run's resolved settings.

        They come from `run.json`, since people edit `config.yaml` to start another run.
        """
        return self.record["settings"]

    @property
    def identity(self) -> str:
        """The hash of the run's settings, data and code."""
        return self.record["identity"]

    def fold_run(self, seed: int, fold: str) -> FoldRun:
        """Returns the folder of one fold of one seed, which need not exist yet."""
        return FoldRun(self.folder, seed, fold, self.identity, self.record["format_version"])

    @property
    def fold_runs(self) -> list[FoldRun]:
        """Every fold of every seed, finished or not."""
        return [self.fold_run(seed, fold) for seed in self.record["seeds"] for fold in self.record["folds"]]

    def slurm_jobs(self) -> dict[str, dict[str, str]]:
        """Returns the SLURM `job` and its `log` for each fold of the latest submission."""
        path = self.folder / layout.SLURM
        return read_json(path) if path.exists() else {}


def readable_run(folder: Path) -> Run | None:
    """Opens a run, or returns None if its `run.json` is missing or damaged.

    The folds' own identities then say whose folder it is.
    """
    try:
        return Run(folder) if Run.exists(folder) else None
    except Damaged:
        return None


def refuse_spotting(folder: Path) -> None:
    require(
        not (folder / layout.SPOTTING).is_file(),
        f"{folder} holds a score of spotting that is no run. mer status shows it, and mer.SpottingRun opens it.",
    )


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in _PACKAGES}


def environment() -> dict[str, Any]:
    """The versions and the hardware of this process."""
    import cv2
    import torch

    versions = {"python": platform.python_version(), "opencv": cv2.__version__} | _versions()
    gpus = torch.cuda.device_count() if torch.cuda.is_initialized() else 0  # asking for a name would start CUDA
    hardware = {
        "system": platform.platform(),
        "cpu": f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}",
        "threads": torch.get_num_threads(),
        "gpus": [torch.cuda.get_device_name(i) for i in range(gpus)],
    }
    return {"versions": versions, "hardware": hardware}
