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

from mer_lightning.config.config import Config
from mer_lightning.config.identity import Identity, code_named_by
from mer_lightning.data import ClipDataModule
from mer_lightning.data.corpus import Corpus, require_labels
from mer_lightning.errors import Diverged, UserError
from mer_lightning.evaluation import leaks
from mer_lightning.evaluation.folds import make_folds, select
from mer_lightning.io.files import digest, file_hash, write_csv
from mer_lightning.labels import fixed_classes
from mer_lightning.models.checkpoint import read_checkpoint, seen_by, the_checkpoint_in
from mer_lightning.own_code import Code
from mer_lightning.progress import bar, log
from mer_lightning.runs.default_folder import free_folder
from mer_lightning.runs.job import Job
from mer_lightning.runs.opening import check, check_early, open_run
from mer_lightning.runs.pooling import pool
from mer_lightning.runs.run import Run
from mer_lightning.training.fold import train_fold
from mer_lightning.training.ranks import Ranks
from mer_lightning.training.tracking import Tracker

_POLL_SECONDS = 2


class Runner:
    """One process's hold on a run: its data, its ranks and its tracker. Creating it checks and preprocesses."""

    def __init__(self, config: Config, ranks: Ranks, opened: bool = False) -> None:
        """With `opened`, another process has set up the folder, and this one only checks that it sees the same data."""
        self.ranks = ranks
        self.data = config.datamodule()
        code = code_named_by(config.settings)
        if not config.may_move:
            check_early(config.out, config.settings, code)
        if not opened:
            _check_early(config, self.data, ranks)
        corpus = self.data.load(ranks.device)
        folds = self.data.folds(config.protocol, config["final"])
        self.folds = {fold.name: fold for fold in folds}
        chosen = select(folds, corpus.clips, None if config["final"] else config.protocol.only)
        _check_initial_weights(config, corpus, [row for fold in chosen for row in fold.test])
        identity = identify(config, corpus, code)
        if config.may_move:
            out = ranks.agree(free_folder(config.out, identity))
            config = replace(config.changed(out=str(out)), may_move=False)
        self.config = config
        check(config.out, identity)
        if ranks.first and not opened:
            run = open_run(config.out, identity, self._plan())
            if (run.folder / "metrics.json").exists() and not all(job.finished for job in run.jobs):
                pool(run)  # more seeds, or damage, make a finished run partial again
            write_csv(config.out / "problems.csv", map(asdict, corpus.problems), ("clip", "kind", "message"))
        ranks.agree(None)
        self.run = Run(config.out)
        self.jobs = [self.run.job(seed, fold.name) for seed in config.seeds for fold in chosen]
        self.tracker = Tracker(self.run, config.tracking if ranks.first else replace(config.tracking, mode="disabled"))

    def _plan(self) -> dict[str, Any]:
        corpus = self.data.load()
        return {
            "seeds": self.config.seeds,
            "folds": list(self.folds),
            "classes": sorted({*fixed_classes(self.data.scheme), *(str(clip.emotion) for clip in corpus.clips)}),
            "unlearnable": self.data.unlearnable(list(self.folds.values())),
            "data_id": self.data.data_id(),
        }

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
            log.info("An earlier release began this run, so it keeps its defaults. A new --out gets today's.")
        for problem in corpus.problems:
            if problem.kind == "ignored":
                log.warning("%s: %s.", problem.clip, problem.message)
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
    for fold in make_folds(clips, config.protocol, config["final"]):
        trained = [clips[row] for row in fold.train + fold.validation]
        leaks.refuse_leaky_fold(fold.name, trained, [clips[row] for row in fold.test])
    try:
        Trainer(**config["trainer"] | ranks.trainer_flags(), logger=False)
    except (MisconfigurationException, ValueError) as error:
        raise UserError(f"The trainer's settings are not valid: {error}") from error
    config.model(list(fixed_classes(data.scheme)) or sorted({str(clip.emotion) for clip in clips}))


def _check_initial_weights(config: Config, corpus: Corpus, tested: list[int]) -> None:
    """Each fold would refuse them too, but perhaps only after hours."""
    if path := config["model"]["init_args"].get("initial_weights"):
        corpus.refuse_seen(seen_by(read_checkpoint(the_checkpoint_in(Path(path)))), tested)


def identify(config: Config, corpus: Corpus, code: Code) -> Identity:
    paths = config["model"]["init_args"].get("initial_weights"), config.recipe.align.yunet
    weights = [file_hash(the_checkpoint_in(Path(path))).hex() for path in paths if path]
    data = corpus.aspects() | {"initial or detector's weights": digest(weights)}
    return Identity(config.settings, code, digest([corpus.fingerprint(), *weights]), data)
