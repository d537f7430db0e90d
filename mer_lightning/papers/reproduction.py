"""Running a paper's experiments, and writing what they show."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
import torch
import yaml
from lightning import Callback, Trainer
from torch.utils.data import DataLoader

from mer_lightning.comparison.collecting import Choices, compare
from mer_lightning.config.config import Config
from mer_lightning.data.batch import Batch, Targets
from mer_lightning.evaluation.folds import make_folds, select
from mer_lightning.evaluation.tasks import Task
from mer_lightning.io import layout
from mer_lightning.io.files import csv_text
from mer_lightning.io.outputs import Output
from mer_lightning.io.settings_files import to_yaml
from mer_lightning.launch.local import train
from mer_lightning.papers.paper import Paper, checked_claims, claims_report
from mer_lightning.progress import log
from mer_lightning.report.comparison_page import comparison_page
from mer_lightning.runs.fold_run import CLIP_COLUMNS
from mer_lightning.runs.pooling import results
from mer_lightning.runs.run import Run, readable_run
from mer_lightning.training import process

_TIMED_STEPS = 6


class _Clock(Callback):
    def __init__(self) -> None:
        self.ends: list[float] = []

    def on_train_batch_end(self, trainer: Trainer, model: Any, outputs: Any, *rest: Any) -> None:
        outputs["loss"].item()  # waits for a GPU
        self.ends.append(time.perf_counter())


def work_left(config: Config) -> tuple[int, int]:
    """Counts a run's unfinished folds, and their training steps."""
    data = config.datamodule()
    target, source = data.listings
    folds = select(make_folds(target.clips, config.protocol), target.clips, config.protocol.only)
    run = readable_run(config.out)
    left = [fold for seed in config.seeds for fold in folds if not (run and run.fold_run(seed, fold.name).finished)]
    steps = sum(math.ceil((len(fold.train) + len(source.clips)) / data.batch_size) for fold in left)
    return len(left), steps * config["trainer"]["max_epochs"]


def seconds_per_step(config: Config) -> float:
    """Times a training step on one of this machine's devices.

    Runs that differ only in values that cost nothing share one measurement.
    """
    shaped = config.changed(out="", preprocess={"magnify": None})
    arguments = shaped["model"]["init_args"]
    if "lr" not in arguments:  # it takes no steps
        return 0.0
    arguments |= {name: 1.0 for name in arguments if name.endswith("_weight") and arguments[name]}
    arguments["lr"] = 1e-9  # random inputs must not make it diverge
    return _measure(to_yaml(shaped.settings))


@cache
def _measure(settings: str) -> float:
    config = Config(yaml.safe_load(settings))
    clock = _Clock()
    size = config.datamodule().batch_size
    flags = config["trainer"]
    inputs = {name: torch.rand(size, *shape) / 10 for name, shape in config.recipe.shapes().items()}
    classes = config.task.classes(["a", "b"])
    even = torch.full((size,), 1 / size)

    def targets_of(task: Task, balance: bool) -> Targets:
        names = task.classes(classes)
        return Targets(torch.from_numpy(task.decoded(np.zeros((size, len(names)), np.float32))), even)

    tensors = {"label": targets_of(config.task, False).label, "weight": even, "share": even, "domain": even}
    batch = Batch(inputs | tensors | {"draw": torch.arange(size)}, targets_of)
    Trainer(
        **{name: flags[name] for name in ("accelerator", "precision", "gradient_clip_val")},
        devices=1,
        max_epochs=1,
        callbacks=[clock],
        barebones=True,
    ).fit(config.model(classes), DataLoader([batch] * _TIMED_STEPS, batch_size=None, collate_fn=Batch.of))  # type: ignore[arg-type]
    return median(later - earlier for earlier, later in zip(clock.ends[1:], clock.ends[2:], strict=False))


REPORT = "report.md"
ANSWERS = "answers.csv"


def outputs(folder: Path) -> list[Output]:
    return [Output(folder / name, "reproduction") for name in (REPORT, ANSWERS, layout.REPORT)]


@dataclass
class Reproduction:
    """A paper's experiments in one folder, as `mer.reproduce` returns them.

    Attributes:
        folder: The folder that holds the runs and the report.
        departures: How the settings and the data differ from the paper's.
        work: After a dry run, a row for each run, with the `folds` and `steps` that are left, and their `seconds`.
        job: The SLURM job that will write the report, if runs were submitted.
        written: The report's text, if this call has written it. Under DDP only the first rank does.

    Example:
        >>> import mer_lightning as mer
        >>> planned = mer.reproduce("megc2019", roots={"maps": "megc2019"}, dry_run=True)
        >>> hours = planned.work["seconds"].sum() / 3600
    """

    folder: Path
    paper: Paper = field(repr=False)
    departures: list[str]
    work: pd.DataFrame | None = field(default=None, repr=False)
    job: str | None = None
    written: str = field(default="", repr=False)

    @property
    def claims(self) -> pd.DataFrame:
        """The paper's figures, a row each, with the `claimed` value and the one `measured` so far."""
        return pd.DataFrame(checked_claims(self.paper, self.departures))

    @property
    def report(self) -> str:
        """The claims and the measured values, as Markdown."""
        return claims_report(self.paper, self.departures)

    def estimate(self) -> None:
        """Sets `work`, with times for one device of this machine."""
        process.configure(self.paper.runs[0].launch.threads)
        rows = []
        for config in self.paper.runs:
            claim = next(claim for claim in self.paper.claims if claim.config and claim.config.out == config.out)
            folds, steps = work_left(config)
            seconds = steps * seconds_per_step(config) if steps else 0.0
            rows.append([claim.table, claim.row, claim.column, folds, steps, seconds])
        self.work = pd.DataFrame(rows, columns=["table", "row", "data", "folds", "steps", "seconds"])

    def run(self) -> None:
        """Trains what is left and writes the report, or submits both to SLURM."""
        runs = self.paper.runs
        # Making every run's folds now finds a mistake in the last before the first has taken its hours.
        log.info("%d runs, with %d folds left.", len(runs), sum(work_left(config)[0] for config in runs))
        if slurm := runs[0].launch.slurm:
            from mer_lightning.launch.slurm import submit, submit_after

            submitted = [submit(config, lambda result: None) for config in self._announced()]
            if jobs := [result.pooling_job for result in submitted if result.pooling_job]:
                self.job = submit_after(jobs, self.folder, slurm, "mer-report", self._write)
                return
        else:
            launched = [train(config, may_diverge=True) for config in self._announced()]
            if not launched[0].is_first_rank:
                return
        self._write()

    def _announced(self) -> Iterator[Config]:
        for number, config in enumerate(self.paper.runs, 1):
            log.info("Experiment %d of %d.", number, len(self.paper.runs))
            yield config

    def _write(self) -> None:
        claims, answers, page = outputs(self.folder)
        report = self.report
        claims.write(report)
        answers.write(csv_text(answers_table(self.paper)))
        page.write(comparison_page(compare([run.out for run in self.paper.runs], Choices(self.paper.names))))
        self.written = report


def answers_table(paper: Paper) -> list[dict[str, str]]:
    """Gathers all of a paper's predictions into one small table, which outlives the run folders.

    It has a row for each clip, and a column for each seed of each finished run, headed by its preset and flags.
    """
    commands = {claim.config.out: claim.command for claim in reversed(paper.claims) if claim.config}
    table: dict[tuple[str, ...], dict[str, str]] = {}
    for config in paper.runs:
        found = results(Run(config.out)) if Run.exists(config.out) else None
        for row in found.rows if found and found.metrics["complete"] else ():
            label, answer = config.task.columns
            clip = {name: row[name] for name in (*CLIP_COLUMNS, label)}
            title = f"{commands[config.out]} --seed={row['seed']}"
            table.setdefault(tuple(clip.values()), clip)[title] = row[answer]
    return [table[clip] for clip in sorted(table)]
