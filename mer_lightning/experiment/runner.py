"""Taking up a run in one process, and training its folds there."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from lightning import Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException

from mer_lightning.data import ClipDataModule
from mer_lightning.data.corpus import require_labels
from mer_lightning.errors import Diverged, UserError
from mer_lightning.evaluation.folds import make_folds, select
from mer_lightning.experiment.config import Config
from mer_lightning.experiment.fold import train_fold
from mer_lightning.experiment.pooling import is_pooled, pool
from mer_lightning.experiment.ranks import Ranks
from mer_lightning.experiment.run import Job, Run
from mer_lightning.experiment.tracking import Tracker
from mer_lightning.files import digest, file_hash, write_csv
from mer_lightning.labels import fixed_classes
from mer_lightning.models.checkpoint import KEY, read_checkpoint, refuse_seen, the_checkpoint_in
from mer_lightning.progress import bar, log

_POLL_SECONDS = 2


class Runner:
    """One process's hold on a run: its data, its ranks and its tracker. Creating it checks and preprocesses."""

    def __init__(self, config: Config, ranks: Ranks, opened: bool = False) -> None:
        """With `opened`, another process has set up the folder, and this one only checks that it sees the same data."""
        self.config, self.ranks, self.data = config, ranks, config.datamodule()
        protocol = config.protocol
        Run.check(config.settings)
        if not opened:
            _check_early(config, self.data, ranks)
        corpus = self.data.load(ranks.device)
        folds = self.data.folds(protocol, config["final"])
        self.folds = {fold.name: fold for fold in folds}
        chosen = select(folds, corpus.clips, None if config["final"] else protocol.only)
        self.jobs = [Job(config.out, seed, fold.name) for seed in config.seeds for fold in chosen]
        _check_initial_weights(config, {group for fold in chosen for group in self.data.groups(fold.test)})
        plan: dict[str, Any] = {
            "fingerprint": digest([corpus.fingerprint(), *(file_hash(path).hex() for path in _other_inputs(config))]),
            "seeds": config.seeds,
            "folds": list(self.folds),
            "classes": sorted({*fixed_classes(self.data.scheme), *(str(clip.emotion) for clip in corpus.clips)}),
        }
        Run.check(config.settings, plan["fingerprint"])
        if ranks.first and not opened:
            run = Run.open(config.settings, plan | {"data_id": self.data.data_id()})
            if (run.folder / "metrics.json").exists() and not is_pooled(run):
                pool(run)  # more seeds make a finished run partial again
            write_csv(config.out / "problems.csv", map(asdict, corpus.problems), ("clip", "kind", "message"))
        ranks.agree(None)
        self.run = Run(config.out)
        self.tracker = Tracker(self.run, config.tracking if ranks.first else replace(config.tracking, mode="disabled"))

    def describe(self) -> None:
        corpus = self.data.load()
        people = len({clip.person for clip in corpus.clips[: corpus.targets]} - {None})
        source = len(corpus.clips) - corpus.targets
        log.info(
            "%s: %d clips%s%s; %d of %d folds to train, on %s.",
            self.run.folder,
            corpus.targets,
            f" of {people} subjects" * bool(people),
            f" and {source} source clips" * bool(source),
            sum(not job.finished for job in self.jobs),
            len(self.run.jobs),
            "SLURM" if self.config.launch.slurm else self.ranks.device.type,
        )
        if self.run.record["format_version"] == 1:
            log.info("An earlier release began this run, so it keeps the preprocessing of that release.")
        if kinds := Counter(problem.kind for problem in corpus.problems):
            log.info("problems.csv lists: %s.", ", ".join(f"{count} {kind}" for kind, count in kinds.items()))

    def train(self, jobs: Sequence[Job], wait: bool = True, go_on: Callable[[], bool] = lambda: True) -> None:
        """Trains each job that is neither finished nor claimed, and with `wait`, sees the claimed ones through."""
        ranks = self.ranks
        todo = ranks.agree([job for job in jobs if not job.finished])
        with bar("Folds", len(jobs), len(jobs) - len(todo)) as advance:
            while todo:
                for job in list(todo):
                    with job.claim() if ranks.first else nullcontext(False) as claimed:
                        finished, claimed = ranks.agree((job.finished, claimed))
                        if claimed and not finished and go_on():
                            self._train(job)
                    if claimed or finished:
                        todo.remove(job)
                        advance()
                if not wait:
                    break
                if todo:
                    time.sleep(_POLL_SECONDS)

    def _train(self, job: Job) -> None:
        """Raises a divergence on all ranks, even one that only the first saw in scoring, to keep them in step."""
        message = None
        try:
            train_fold(self.config, self.data, self.folds[job.fold], job, self.ranks, self.tracker)
        except Diverged as error:
            message = str(error)
        if message := self.ranks.agree(message):
            raise Diverged(message)


def _check_early(config: Config, data: ClipDataModule, ranks: Ranks) -> None:
    """Finds the mistakes that need no pixels, before minutes go into preprocessing."""
    clips = data.listings[0].clips
    for clip in clips:
        data.recipe.check(clip)
    require_labels(clips)
    make_folds(clips, config.protocol, config["final"])
    try:
        Trainer(**config["trainer"] | ranks.trainer_flags(), logger=False)
    except (MisconfigurationException, ValueError) as error:
        raise UserError(f"The trainer's settings are not valid: {error}") from error
    config.model(list(fixed_classes(data.scheme)) or sorted({str(clip.emotion) for clip in clips}))


def _check_initial_weights(config: Config, tested: set[str]) -> None:
    """Each fold would refuse them too, but perhaps only after hours."""
    if path := config["model"]["init_args"].get("initial_weights"):
        refuse_seen(read_checkpoint(the_checkpoint_in(Path(path)))[KEY]["trained_on"], tested)


def _other_inputs(config: Config) -> list[Path]:
    weights, yunet = config["model"]["init_args"].get("initial_weights"), config.recipe.align.yunet
    return [the_checkpoint_in(Path(path)) for path in (weights, yunet) if path]
