"""All that is checked and decided before a run's first fold: its data, folds, identity and folder."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path
from typing import Any

from lightning import Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException

from mer_lightning import own_code
from mer_lightning.config.config import Config
from mer_lightning.config.identity import Identity, code_named_by
from mer_lightning.errors import BadSetting, OtherRun, require, require_setting
from mer_lightning.evaluation.folds import Fold, make_folds, select
from mer_lightning.evaluation.trained_on import named_by_folds
from mer_lightning.io import layout
from mer_lightning.io.files import digest, file_hash, wait_until_visible, write_csv
from mer_lightning.labels import needs_grouping
from mer_lightning.models import Classifier, Model, Trained
from mer_lightning.models.checkpoint import read_weights, seen_by
from mer_lightning.models.initial_weights import start_for
from mer_lightning.models.model import refuse_shared_weights
from mer_lightning.own_code import Code
from mer_lightning.own_code.probes import Probe
from mer_lightning.progress import log
from mer_lightning.runs.applied_alpha import applied_in_words, summarised
from mer_lightning.runs.configure import free_folder
from mer_lightning.runs.fold_run import clips_hash, stored_folds
from mer_lightning.runs.opening import check, check_early, open_run, refuse_stored_work
from mer_lightning.runs.pooling import pool
from mer_lightning.runs.run import Run
from mer_lightning.training import devices
from mer_lightning.training.callbacks import named_callbacks, refuse_ignored_hooks
from mer_lightning.training.first_stage import FirstStage, Recogniser
from mer_lightning.training.fold_rows import names_of
from mer_lightning.training.preparing import fetch_weights, has_much_to_prepare, probe_new_model, trial_model
from mer_lightning.training.ranks import Ranks

_ASKS = 12  # after which a random choice of one subject in three is unlikely to have repeated itself


class Plan:
    """A run that is ready to train.

    Creating it checks the settings, preprocesses the clips and takes up the run folder.

    Attributes:
        config: The settings, with the folder that the run has in the end.
        first_stage: The weights that its folds start from.
        folds: All the folds of the protocol, by name.
        fold_runs: The folds and seeds that the settings ask for.
    """

    def __init__(
        self, config: Config, ranks: Ranks, opened: bool = False, delegate: Callable[[Config], None] | None = None
    ) -> None:
        """Plans the run that `config` describes, on every one of the `ranks`.

        Args:
            opened: Another process has set up the folder, and this one only checks that it sees the same run.
            delegate: Has `fill_cache` called in another process. This one then leaves the device alone.
        """
        self.config = config
        self.ranks = ranks
        self.data = config.datamodule()
        code = code_named_by(config.settings)
        if opened:
            wait_until_visible(config.out / layout.RUN)
        if not config.may_move:
            check_early(config.out, config.settings, code)
        self.first_stage = FirstStage(config)
        self.recogniser = None
        if path := config.settings.get("recogniser"):
            self.recogniser = Recogniser(path, config.recipe.align.yunet)
            code |= Code(is_users=self.recogniser.model.has_users_code)
        model = None if opened else self._check_without_pixels(has_own_code=code.is_users)
        if isinstance(model, Trained):  # the settings name only its files
            code |= Code(is_users=model.has_users_code)
        self._may_reuse = config.resume or not code.is_users
        if ranks.first and not (opened or config.may_move or self._may_reuse):
            refuse_stored_work(config.out)
        pretrained = fetch_weights(config, self.data, model)
        first_outputs = probe_new_model(config, self.data)
        if delegate and has_much_to_prepare(self.data):
            delegate(config)
        self.data.load(devices.CPU if delegate else devices.usable(ranks.device))
        identity = self._identity(code, pretrained, first_outputs)
        if model is None:
            check(config.out, identity)
        else:
            self._take_folder(identity, model)
        self.run = Run(self.config.out)
        folds = stored_folds(self.run.folder, self.run.record)
        self.folds = {fold.name: fold for fold in folds}
        self.fold_runs = [self.run.fold_run(seed, fold.name) for seed in config.seeds for fold in self._chosen(folds)]

    def _chosen(self, folds: Sequence[Fold]) -> list[Fold]:
        return select(folds, self.data.load().clips, None if self.config["final"] else self.config.protocol.only)

    def _check_without_pixels(self, has_own_code: bool) -> Model:
        """Finds what mistakes it can before minutes go into preprocessing. Returns the model that it has tried."""
        config = self.config
        clips = self.data.listings[0].clips
        for clip in clips:
            self.data.recipe.check(clip)
        self.data.require_labels(clips)
        config.task.targets([str(config.task.label(clip)) for clip in clips], config.task.classes())
        folds = make_folds(clips, config.protocol, config["final"])
        if any(fold.train for fold in folds):
            self.data.refuse_enlarging()
        callbacks = named_callbacks(config, has_validation=all(fold.validation for fold in folds))
        try:
            Trainer(**config["trainer"] | self.ranks.trainer_flags() | {"callbacks": callbacks}, logger=False)
        except (MisconfigurationException, ValueError) as error:
            raise BadSetting(f"The trainer's settings are not valid: {error}") from error
        model = trial_model(config, self.data)
        labels = sorted(self.data.classes_in(clips))
        if not self.data.recipe.is_timed:  # events need no class
            require(labels, f"No clip has any of {', '.join(model.classes)}. Choose the units to score with --units.")
            _require_comparable(model.classes, labels)
        if has_own_code:
            refuse_shared_weights(model, config.model(model.classes, self.data.recipe))
        if isinstance(model, Classifier):
            self._describe_start(model)
            refuse_ignored_hooks(model)
            refuse_ignored_hooks(self.data)
            require_setting(all(fold.train for fold in folds), "The protocol leaves a network nothing to train on.")
        else:
            require_setting(not callbacks, "trainer.callbacks need a network; this model is fitted in one go.")
        return model

    def _describe_start(self, model: Classifier) -> None:
        """Says what the initial weights give the model and what they do not, and refuses them if nothing fits."""
        for file in self.first_stage.files[:1]:
            if (report := start_for(file, model).report) and self.ranks.first:
                log.warning("Starting from %s. %s", self.first_stage.path, report)

    def _refuse_seen_weights(self, folds: Sequence[Fold]) -> None:
        """Refuses initial weights that are missing or have seen a fold's test clips.

        The fold itself would too, but perhaps only after hours.
        """
        tested: dict[Path, set[int]] = defaultdict(set)
        for seed, fold in product(self.config.seeds, folds):
            for file in self.first_stage.files_for(seed, self.data.clips(fold.test)):
                tested[file].update(fold.test)
        for row in (row for fold in folds for row in fold.test):
            if self.recogniser:
                self.recogniser.choose_models(self.data.load(), row)
        for file, rows in tested.items():
            self.data.load().refuse_seen(seen_by(read_weights(file)), sorted(rows))

    def _identity(self, code: Code, pretrained: list[str], first_outputs: Probe) -> Identity:
        corpus = self.data.load()
        weights = self.first_stage.hashes() + (self.recogniser.hashes if self.recogniser else [])
        if detector := self.config.recipe.align.yunet:
            weights.append(file_hash(Path(detector)).hex())
        data = corpus.aspects() | {"initial or detector's weights": digest(weights)}
        hashes = [corpus.fingerprint(), *weights]
        if own_code.named(self.config["task"]).is_users:  # its labels may come from anywhere
            data["task's labels"] = digest([self.data.task.label(clip) for clip in corpus.clips])
            hashes.append(data["task's labels"])
        fingerprint = digest(hashes)
        if pretrained:
            data["pretrained weights"] = digest(pretrained)
            fingerprint = digest([fingerprint, *pretrained])
        return Identity(self.config.settings, code, fingerprint, data, first_outputs)

    def _take_folder(self, identity: Identity, model: Model) -> None:
        """Creates the run's folder or takes it up, on the first rank."""
        corpus = self.data.load()
        folds = self.data.folds(self.config.protocol, self.config["final"])
        self._refuse_seen_weights(self._chosen(folds))
        identity = replace(identity, folds=folds)
        record = self._record(model, folds)  # on all ranks, which the user's code may wait for
        if own_code.named(self.config.protocol.name).is_users and self._always_tests_on_the_same(folds):
            identity = replace(identity, test_clips=record["test_clips"])
        folder = None
        if self.ranks.first:
            run = self._open(identity, record)
            folder = run.folder
            _warn_of_other_folds(run, folds)
            if (folder / layout.METRICS).exists() and not all(fold_run.finished for fold_run in run.fold_runs):
                pool(run)  # more seeds, or damage, make a finished run partial again
            write_csv(folder / layout.PROBLEMS, map(asdict, corpus.problems), ("clip", "kind", "message"))
        folder = self.ranks.agree(folder)
        self.config = replace(self.config.changed(out=str(folder)), may_move=False)
        wait_until_visible(folder / layout.RUN)
        if not self.ranks.first:  # its node may see other data
            check(folder, identity)

    def _always_tests_on_the_same(self, folds: Sequence[Fold]) -> bool:
        """Whether other test clips than a run's own would mean another protocol, and not another draw."""
        again = (self.data.folds(self.config.protocol, self.config["final"]) for _ in range(_ASKS))
        tested = {row for fold in folds for row in fold.test}
        return all({row for fold in others for row in fold.test} == tested for others in again)

    def _open(self, identity: Identity, record: dict[str, Any]) -> Run:
        if not self.config.may_move:
            return open_run(self.config.out, identity, record, self._may_reuse)
        while True:
            folder = free_folder(self.config.out, identity, self._may_reuse)
            was_run = Run.exists(folder)
            try:
                return open_run(folder, identity, record, self._may_reuse)
            except OtherRun:
                if was_run or not Run.exists(folder):  # or else another command has just taken it
                    raise

    def _record(self, model: Model, folds: Sequence[Fold]) -> dict[str, Any]:
        """Returns the entries of `run.json` that are no part of the identity."""
        splitter = self.config.protocol.splitter()
        corpus = self.data.load()
        tested = self.data.clips([row for fold in folds for row in fold.test])
        weights = self.first_stage.trained_on() or (self.recogniser.trained_on if self.recogniser else None)
        is_trained_here = any(fold.train for fold in folds)
        classes = {*model.classes, *self.data.classes_in(corpus.clips)}
        unlearnable = self.data.unlearnable(folds) if is_trained_here else sorted(classes - set(model.classes))
        return {
            "seeds": self.config.seeds,
            "folds": [fold.name for fold in folds],
            "test_clips": clips_hash(names_of(clip).values() for clip in tested),
            "protocol": {"title": splitter.title, "has_own_validation": splitter.has_own_validation},
            "classes": self.config.task.classes(classes),
            "trained_on": named_by_folds(folds, corpus.clips, corpus.source_clips, weights),
            "unlearnable": [] if self.data.recipe.is_timed else unlearnable,
            "data_id": self.data.data_id(),
            "applied_alpha": corpus.applied_alpha(),
        }

    def describe(self) -> None:
        """Logs what is about to be trained, and what the user should know of the data."""
        corpus = self.data.load()
        data = f"{corpus.n_target_clips} {self.data.task.rows_in_words}"
        if people := {clip.person for clip in corpus.target_clips} - {None}:
            data += f" of {len(people)} subjects"
        if sources := len(corpus.clips) - corpus.n_target_clips:
            data += f" and {sources} source clips"
        left = sum(not fold_run.finished for fold_run in self.fold_runs)
        place = "SLURM" if self.config.launch.slurm else self.ranks.device.type
        log.info("%s: %s; %d of %d folds to train, on %s.", self.run.folder, data, left, len(self.run.fold_runs), place)
        if alphas := corpus.applied_alpha().get("data"):
            log.info("%s", applied_in_words(self.config["preprocess"]["magnify"]["alpha"], summarised(alphas.values())))
        for key in self.config.without_effect():
            log.warning("%s has no effect with these inputs and this protocol.", key)
        for problem in corpus.problems:
            if problem.kind == "ignored":
                log.warning("%s: %s.", problem.clip, problem.message)
        if kinds := Counter(problem.kind for problem in corpus.problems):
            log.info("%s lists: %s.", layout.PROBLEMS, ", ".join(f"{count} {kind}" for kind, count in kinds.items()))


def _warn_of_other_folds(run: Run, folds: Sequence[Fold]) -> None:
    stored = stored_folds(run.folder, run.record)
    if {frozenset(fold.test) for fold in folds} != {frozenset(fold.test) for fold in stored}:
        log.warning("The protocol now gives other folds, but this run keeps its own. Another --out gets new ones.")


def _require_comparable(classes: list[str], labels: list[str]) -> None:
    """Refuses data whose labels are grouped otherwise than the model's classes.

    Sharing `surprise` is not enough, if each `positive` for a clip of `happiness` would count as wrong.
    """
    both = f"The model has the classes {', '.join(classes)}, and the data {', '.join(labels)}."
    require(not needs_grouping(set(labels), set(classes)), f"{both} Group the data's with --data.labels megc2019.")
    require(
        set(labels) & set(classes) and not needs_grouping(set(classes), set(labels)),
        f"{both} Give both the same with --data.labels.",
    )
