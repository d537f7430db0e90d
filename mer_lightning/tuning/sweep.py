"""Running a sweep file on Optuna. Any number of processes may share a sweep folder, and a killed trial resumes."""

import glob
import json
import logging
import os
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from mer_lightning.clip import Clip
from mer_lightning.config.config import Config
from mer_lightning.config.defining import differing
from mer_lightning.config.identity import changed_outputs, code_named_by
from mer_lightning.config.layers import Layer
from mer_lightning.errors import Damaged, Diverged, OtherRun, UserError, require
from mer_lightning.evaluation.folds import Protocol, make_folds
from mer_lightning.io import layout
from mer_lightning.io.files import locked, try_lock
from mer_lightning.launch import crew
from mer_lightning.launch.local import started, train
from mer_lightning.launch.spread import Machine, has_one_thread, spread_of_trials
from mer_lightning.own_code.copies import use_copy
from mer_lightning.processes import Work
from mer_lightning.progress import log
from mer_lightning.report.run_report import write_report
from mer_lightning.runs.configure import configure, numbered
from mer_lightning.runs.opening import check_early, refuse_stored_work
from mer_lightning.runs.pooling import caveats, is_complete
from mer_lightning.runs.run import Run, readable_run
from mer_lightning.runs.sweep_folder import NESTED, is_sweep, note_scored_trial, read_sweep, write_sweep
from mer_lightning.training import devices
from mer_lightning.training.preparing import probe_new_model
from mer_lightning.training.ranks import Ranks
from mer_lightning.tuning.sweep_file import SweepFile
from mer_lightning.upgrade import is_current


class _Unlocked:
    """A lock that does nothing, since our own guards the journal.

    Optuna's is a file that a killed process leaves behind.
    """

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


@contextmanager
def locked_study(folder: Path) -> Iterator[optuna.Study]:
    optuna.logging.set_verbosity(logging.ERROR)
    path = folder / layout.TRIALS
    with locked(folder / layout.LOCK):
        journal = JournalFileBackend(str(path), _Unlocked())  # type: ignore[arg-type]
        _drop_torn_line(path)
        try:
            storage = JournalStorage(journal)
            study = optuna.create_study(storage=storage, study_name="sweep", direction="maximize", load_if_exists=True)
        except (ValueError, KeyError, TypeError, AssertionError) as error:
            raise Damaged(f"{path} is damaged. Delete it, and --resume finds the trials again.") from error
        yield study


def _drop_torn_line(path: Path) -> None:
    """Removes the half line that a power cut can leave, which Optuna would join to its next."""
    text = path.read_bytes()
    if not text.endswith(b"\n"):
        os.truncate(path, text.rfind(b"\n") + 1)


@dataclass(frozen=True)
class Sweep:
    """A sweep in its folder.

    `layers` are the settings that all trials share, and `count` is the number of trials in all.
    """

    file: SweepFile
    folder: Path
    layers: list[Layer]
    count: int

    def config(self, settings: Mapping[str, Any]) -> Config:
        """Returns the configuration of the trial with these swept settings.

        Any trial that the folder holds is of this command, or `_open` has let it go on.
        """
        return replace(self._as_given(settings), resume=True)

    def _as_given(self, settings: Mapping[str, Any]) -> Config:
        classes_first = dict(sorted(settings.items(), key=lambda item: "." in item[0]))
        return configure([*self.file.layers, *self.layers, Layer(classes_first)], self.folder)

    @cached_property
    def _with_users_code(self) -> list[Config]:
        """A trial for each of the user's models, or for each model that runs with other code of theirs."""
        configs = (self.config(self._first_classes | settings) for settings in self.file.extremes())
        return [*{one["model"]["class_path"]: one for one in configs if code_named_by(one.settings).is_users}.values()]

    @property
    def _may_reuse(self) -> bool:
        return self._as_given(self._first_classes).resume or not self._with_users_code

    def _checked(self, settings: Mapping[str, Any]) -> Config:
        """Returns a trial's configuration, after building its model, which checks its own settings."""
        config = self.config(settings)
        classes = config.task.classes(str(config.task.label(clip)) for clip in self._clips)
        config.model(classes, config.recipe.fitted_to(self._clips))
        return config

    @cached_property
    def _clips(self) -> list[Clip]:
        return self.config(self._first_classes).datamodule().listings[0].clips

    @property
    def _first_classes(self) -> dict[str, Any]:
        """The first value of a swept model, so that the sweep needs no model besides."""
        return {
            key: spec["values"][0] for key, spec in self.file.parameters.items() if key == "model" and "values" in spec
        }

    def study(self) -> AbstractContextManager[optuna.Study]:
        return locked_study(self.folder)

    def trials(self) -> list[FrozenTrial]:
        with self.study() as study:
            return [trial for trial in study.trials if trial.state.is_finished()]

    def run(self) -> None:
        use_copy(next((run.folder for run in self._runs()), None))
        base = self._open()
        self._refuse_other_trials()
        self._mend_finished_trials()
        self._work_side_by_side(base)
        self._work(lambda: True, {"workers": base.launch.workers and 1})

    def _work_side_by_side(self, base: Config) -> None:
        """Runs trials in workers, unless it is better that each trial spreads its folds."""
        device = Ranks(base).device
        machine = Machine.of(base, device)
        folds = len(make_folds(self._clips, self._first_protocol))
        left = self.count - len(self.trials())
        chosen = spread_of_trials(base.launch, machine, left, folds, base["repeats"], self.file.method == "bayes")
        if chosen.workers == 1:
            return
        log.info("%s", chosen.in_words("trials"))
        launch = {"workers": 1}
        if not has_one_thread(machine, folds):  # or else the worker keeps all the cores for its preprocessing
            launch["threads"] = chosen.threads
        configs = [self.config(self._first_classes | settings) for settings in self.file.extremes()]
        probes = [(config, probe_new_model(config, config.datamodule())) for config in self._with_users_code]
        with crew.fresh(chosen, partial(self._arrive, probes, launch), [one.settings for one in configs]) as workers:
            list(workers.news(lambda: len(self.trials()) >= self.count))

    def in_default_folder(self) -> "Sweep":
        """Returns this sweep in the latest default folder where it can go on, or else in a new one."""
        earlier = filter(is_sweep, self.folder.parent.glob(f"{glob.escape(self.folder.name)}*"))
        for folder in sorted(earlier, key=lambda folder: -(folder / layout.SWEEP).stat().st_mtime):
            if self._may_reuse and (other := replace(self, folder=folder))._can_go_on():
                return other
        return replace(self, folder=next(folder for folder in numbered(self.folder) if not is_sweep(folder)))

    def _can_go_on(self) -> bool:
        try:
            stored = read_sweep(self.folder) or {}
        except UserError:  # it is damaged or of a later release, and perhaps has nothing to do with this one
            return False
        try:
            self._refuse_other_sweep(stored, self.config(self._first_classes))
            self._refuse_other_trials()
        except OtherRun:
            return False
        return True

    def _runs(self) -> list[Run]:
        return [run for folder in self.folder.glob("*/") if folder.name != NESTED and (run := readable_run(folder))]

    def _begun(self) -> Iterator[tuple[FrozenTrial, Config]]:
        """The trials that have or are getting a score, with their settings; one for each point of the space."""
        with self.study() as study:
            trials = study.get_trials(states=(TrialState.RUNNING, TrialState.COMPLETE))
        drawn = [trial for trial in trials if len(trial.params) == len(self.file.parameters)]
        by_point = {json.dumps(trial.params, sort_keys=True): trial for trial in drawn}
        for trial in by_point.values():
            with suppress(UserError):  # its values do not go together, which `_try` will find
                yield trial, self.config(self.file.settings(trial.params))

    def _refuse_other_trials(self) -> None:
        """Refuses other data or code, by reopening a trial.

        The user's code may have changed for any trial, so then all are reopened.
        """
        for run in self._runs():
            use_copy(run.folder)
            check_early(run.folder, run.settings, code_named_by(run.settings))
        begun = (config for _, config in self._begun() if readable_run(config.out))
        for config in islice(begun, None if self._with_users_code else 1):
            with started(config):
                pass

    def _mend_finished_trials(self) -> None:
        """Trains again any trial whose folder has lost its score."""
        finished = {json.dumps(trial.params) for trial in self.trials() if trial.state == TrialState.COMPLETE}
        if sum(map(is_complete, self._runs())) >= len(finished):
            return
        for trial, config in self._begun():
            run = readable_run(config.out)
            if trial.state == TrialState.COMPLETE and not (run and is_complete(run)):
                write_report(train(config).run)

    def _refuse_other_sweep(self, stored: Mapping[str, Any], base: Config) -> None:
        is_old = f"{self.folder} is of an earlier release, and does not resume. Repeat the sweep with another --out."
        require(is_current(stored), is_old, OtherRun)
        changes = [f"other {key}" for key, value in self._defining(base).items() if stored.get(key) != value]
        if not changes and stored.get("data") != self._data_id:
            changes.append("other data")
        if "settings" in stored and self._runs():
            lines = differing(stored["settings"], base.settings)
            changes += [str(line) for line in lines if line.key not in self.file.parameters]
        require(not changes, f"{self.folder} holds another sweep ({'; '.join(changes)}). Use another --out.", OtherRun)

    def _defining(self, base: Config) -> dict[str, Any]:
        return {"method": self.file.method, "parameters": self.file.parameters, "repeats": base["repeats"]}

    @cached_property
    def _data_id(self) -> str:
        return self.config(self._first_classes).datamodule().data_id()

    def _open(self) -> Config:
        for key in self.file.parameters:
            require(key not in ("task", "units"), f"{key} cannot be swept: the trials would have no score in common.")
            for fixed in (name for layer in self.layers if layer.file is None for name in layer.values):
                is_inside = f"{key}.".startswith(f"{fixed}.") and fixed not in ("data", "model")
                require(not is_inside, f"{key} is swept, so {fixed} cannot also be fixed.")
        base = self.config(self._first_classes)
        trainer = base["trainer"]
        protocol = base.protocol
        whole = not (protocol.only or base["final"])
        require(whole, "A trial is a whole cross-validation, so leave out --protocol.only and --final.")
        require(
            not base.launch.slurm and str(base.devices) == "1" and trainer["num_nodes"] == 1,
            "mer sweep runs each trial on one device. Use --launch.workers, or several jobs with one --out.",
        )
        for settings in self.file.extremes():  # a mistake must show before the folder is bound to this file
            self._checked(settings)
        wanted = self._defining(base) | {"data": self._data_id, "settings": base.settings}
        self.folder.mkdir(parents=True, exist_ok=True)
        with self.study() as study:
            stored = read_sweep(self.folder) or {}
            if stored and (study.trials or self._runs()):
                self._refuse_other_sweep(stored, base)
            if not self._may_reuse:
                refuse_stored_work(self.folder)
            write_sweep(self.folder, **wanted, scored=stored.get("scored", []))
        return base

    def _arrive(self, probes: list[tuple[Config, dict[str, Any]]], launch: dict[str, Any]) -> Work:
        """Sets up a worker, in which the user's code must compute what it does in the command's process."""
        log.setLevel(logging.WARNING)  # a line a trial
        devices.usable(Ranks(self.config(self._first_classes)).device)
        for config, probe in probes:
            for line in changed_outputs(probe, probe_new_model(config, config.datamodule())):
                raise OtherRun(f"{line}.")
        return lambda parent: self._work(parent.go_on, launch)

    @property
    def _first_protocol(self) -> Protocol:
        """The trials' protocol, at the first value of any setting of it that is swept."""
        swept = [one for one in self.file.extremes() if all(key.startswith("protocol") for key in one)]
        return self.config(self._first_classes | dict(ChainMap(*swept))).protocol

    def _work(self, go_on: Callable[[], bool], launch: dict[str, Any]) -> None:
        while go_on():
            with ExitStack() as held:
                taken = self._take(held)
                if taken is None:
                    return
                number, settings = taken
                value, outcome = self._try(settings, launch)
                with self.study() as study:
                    study.tell(number, value, TrialState.FAIL if value is None else TrialState.COMPLETE)
                log.warning("Trial %d of %d, %s, %s", number + 1, self.count, json.dumps(settings), outcome)

    def _try(self, settings: Mapping[str, Any], launch: dict[str, Any]) -> tuple[float | None, str]:
        """Trains a trial. Returns its objective, or None if it failed, and a sentence on how it went."""
        try:
            config = self._checked(settings)
        except UserError as error:  # each value has been checked alone, so these are wrong only together
            return None, f"is marked failed: {error}"
        try:
            result = train(config.changed(launch=launch))
        except Diverged:
            return None, "diverged, and is marked failed."
        assert result.metrics
        with self.study():
            note_scored_trial(result.run.folder)
        write_report(result.run)
        value = config.task.objective(result.metrics)
        caveat = caveats(result.metrics)
        score = value * config.task.sign(config.task.objective_score(result.metrics))
        return value, f"scored {score:.4f} ({caveat})." if caveat else f"scored {score:.4f}."

    def _take(self, held: ExitStack) -> tuple[int, dict[str, Any]] | None:
        """Claims a trial whose process has died, or else a new one, and returns its number and settings."""
        with self.study() as study:
            trials = study.trials
            for trial in trials:
                abandoned = trial.state == TrialState.RUNNING and trial.number < self.count
                if abandoned and held.enter_context(try_lock(self.folder / f".trial_{trial.number}.lock")):
                    if len(trial.params) == len(self.file.parameters):
                        return trial.number, self.file.settings(trial.params)
                    study.tell(trial.number, state=TrialState.FAIL)  # killed while its settings were being drawn
            number = sum(trial.state != TrialState.WAITING for trial in trials)
            if number >= self.count:
                return None
            if self.file.method == "grid" and number == len(trials):
                tried = [trial.params for trial in trials]  # the file may list its parameters in another order now
                study.enqueue_trial(next(point for point in self.file.grid() if point not in tried))
            bayes = self.file.method == "bayes"
            samplers = optuna.samplers
            study.sampler = (
                samplers.TPESampler(n_startup_trials=5, seed=number) if bayes else samplers.RandomSampler(number)
            )
            held.enter_context(try_lock(self.folder / f".trial_{number}.lock"))
            return number, self.file.settings(study.ask(self.file.space()).params)
