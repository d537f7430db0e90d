"""Steps per second of DS-3DCNN with adaptation, at batch 8."""

import contextlib
import importlib
import io
import logging
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

import numpy as np
import torch
from lightning import LightningModule, Trainer
from torch import Tensor
from torch.utils.data import DataLoader

from benchmarks.literal import LiteralDS3DCNN
from mer_lightning.cli import train
from mer_lightning.io.files import read_csv
from mer_lightning.models import Classifier
from mer_lightning.preprocess.recipe import Recipe
from mer_lightning.training import process


class Baseline(LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.model, self.starts = LiteralDS3DCNN(), list[float]()

    def training_step(self, batch: dict[str, Tensor]) -> Tensor:
        self.starts.append(time.perf_counter())
        loss = self.model.loss(batch)
        self.log("loss", loss, prog_bar=True)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), 0.01)


def baseline_steps_per_second(device: str, threads: int, our_allocator: bool) -> float:
    """The literal model under a default Trainer, less checkpoints, on random clips."""
    torch.set_num_threads(threads)
    logging.disable(logging.WARNING)
    if our_allocator:
        process.keep_freed_memory()
    clips = [
        {name: torch.randn(shape) / 20 for name, shape in Recipe().shapes().items()}
        | {"label": i % 3, "domain": torch.tensor(i % 2.0)}
        for i in range(64)
    ]
    model, quiet = Baseline(), io.StringIO()
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(quiet), contextlib.redirect_stderr(quiet):
        steps = 12 if device == "cpu" else 400
        trainer = Trainer(
            accelerator=device, devices=1, max_steps=steps, default_root_dir=folder, enable_checkpointing=False
        )
        trainer.fit(model, DataLoader(clips * (steps // 8 + 1), batch_size=8, shuffle=True))  # type: ignore[arg-type]
    return float(1 / np.median(np.diff(model.starts)[3:]))


def our_steps_per_second(flags: list[str], folder: Path) -> tuple[float, float]:
    """Through `mer train` with a warm cache. Also the seconds from the end of the imports to the first step."""
    importlib.import_module("wandb")
    starts, step = [], Classifier.training_step

    def timed(*arguments: Any) -> Tensor:
        starts.append(time.perf_counter())
        return step(*arguments)

    with tempfile.TemporaryDirectory(dir=folder) as out, contextlib.redirect_stdout(io.StringIO()):
        began = time.perf_counter()
        with mock.patch.object(Classifier, "training_step", timed):
            train.main([*flags, "--protocol.only=[s1]", "--trainer.max_epochs=3", f"--out={out}"])
        curves = read_csv(Path(out, "curves.csv"))
    return float(curves[0]["steps"]) / median(float(row["seconds"]) for row in curves[1:]), starts[0] - began
