"""Mirroring a run to Weights & Biases as it trains: numbers, settings and names only, never a picture.

The run folder is the record, so whatever goes wrong here is reported once and training goes on.
"""

import multiprocessing
import os
import shlex
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from mer_lightning.config.execution import Tracking
from mer_lightning.errors import UserError, require
from mer_lightning.progress import log
from mer_lightning.runs.fold_run import FoldRun
from mer_lightning.runs.run import Run
from mer_lightning.tracking import login
from mer_lightning.tracking.mirror import TERMINATED, Mirror, destination, hand_back, logs_folds, record_destination
from mer_lightning.training.plan import Plan


class WandbRuns:
    """The W&B runs of a training: one summary run, and any runs of its folds in its group.

    Workers that are forked between `connect` and `start_summary` log their folds through their copy of it.
    """

    def __init__(self, run: Run, settings: Tracking) -> None:
        self.run = run
        self.settings = settings.resolved()
        self._chosen_mode: Any = self.settings.mode
        # Shared with forked workers, so that only one of them has to wait for a server that fails.
        self._mode_after_failure = multiprocessing.RawArray("c", len("disabled"))
        self._summary: _Guarded | None = None
        # Under a sweep agent these would make every fold write into the trial's run, so only the summary gets them.
        self._trial = os.environ.pop("WANDB_RUN_ID", None)
        self.sweep = os.environ.pop("WANDB_SWEEP_ID", None)
        self._swept_file = os.environ.pop("WANDB_SWEEP_PARAM_PATH", None)
        if login.is_scripts_own_run(self._trial):
            self._trial = self.sweep = self._swept_file = None
        login.prepare_environment()

    @property
    def mode(self) -> Any:
        """The mode in which the next W&B run starts."""
        return self._mode_after_failure.value.decode() or self._chosen_mode

    def connect(self) -> None:
        """Settles the `mode` and the destination without starting a W&B run. Call it before any is started."""
        if self.mode is None:
            try:
                self._chosen_mode = login.default_mode()
            except Exception as error:
                self.fall_back("online", error)
        if self.mode is None:
            log.info("W&B has no login. To see this run there later: wandb login && %s", self._upload_command)
            self._chosen_mode = "disabled"
        if self.mode == "online":
            is_usable, sentence = login.login_state()
            if not is_usable:
                log.warning("%s It logs offline.", sentence)
                self._chosen_mode = "offline"
        if self.mode != "disabled":
            with suppress(Exception):  # the first run then fails too, and says why
                login.session()
        spec = {}
        if self.mode == "online" and self.sweep:
            with suppress(Exception):  # training does not depend on the answer
                spec = dict(login.api().sweep(self.sweep).config)
        require("early_terminate" not in spec, "A trial has one score, at its end. Sweep without early_terminate.")
        if self.mode != "disabled" or self._trial:
            with suppress(OSError, UserError):
                swept = swept_values(self._swept_file) if self._trial else destination(self.run).get("swept")
                self._trial = self._trial or destination(self.run).get("trial")
                record_destination(self.run, self.settings, self._trial, swept)

    def start_summary(self) -> None:
        if self.mode == "disabled":
            return
        if self.mode == "offline":
            log.info("W&B is offline. To upload this run: wandb login && %s", self._upload_command)
        self._summary = _Guarded(self, Mirror(self.run, self.settings, trial=self._trial, sweep=self.sweep), self.mode)
        if self._summary.mode == "online":
            log.info("W&B: %s", self._summary.mirror.url)

    def finish_summary(self, metrics: dict[str, Any] | None, failed: bool) -> None:
        if self._summary:
            self._summary.do(Mirror.finish, failed, metrics)

    @contextmanager
    def fold(
        self, fold_run: FoldRun, earlier: Sequence[dict[str, float]] = ()
    ) -> Iterator[Callable[[dict[str, float]], None]]:
        """Yields a function that logs one epoch's values. W&B may never have been sent a resumed fold's `earlier`."""
        mode = self.mode if logs_folds(self.run, self.settings) else "disabled"
        guarded = _Guarded(self, Mirror(self.run, self.settings, fold_run), mode)
        for row in earlier:
            guarded.do(Mirror.log_epoch, row)
        try:
            yield lambda row: guarded.do(Mirror.log_epoch, row)
        except BaseException:  # a notebook lives on after Ctrl-C, and its next `wandb.init` would be given this run
            guarded.do(Mirror.finish, True)
            raise
        guarded.do(Mirror.finish, False)

    def fall_back(self, failed_mode: str, error: Exception) -> str:
        """Reports a failure of W&B, and returns the mode to try next, which later folds then start in."""
        mode = "disabled" if failed_mode == "offline" else "offline"
        if self.mode not in (mode, "disabled"):
            self._mode_after_failure.value = mode.encode()
            outcome = "It logs offline from here on" if mode == "offline" else "The run goes on without it"
            reason = " ".join(str(error).split("\nConsider")[0].split())  # less its advice on settings of the client
            log.warning("W&B failed (%s). %s. To upload the whole run: %s", reason, outcome, self._upload_command)
        return mode

    @property
    def _upload_command(self) -> str:
        return f"mer upload {shlex.quote(str(self.run.folder))}"


class _Guarded:
    """A W&B run that never raises. If it fails online, all that it was told is logged again offline."""

    def __init__(self, wandb_runs: WandbRuns, mirror: Mirror, mode: str) -> None:
        self.wandb_runs = wandb_runs
        self.mirror = mirror
        self.mode = mode
        self.steps: list[Callable[[], None]] = []
        self.do(lambda mirror: mirror.open(self.mode, mirror.run.folder))

    def do(self, method: Callable[..., None], *arguments: Any) -> None:
        self.steps.append(lambda: method(self.mirror, *arguments))
        todo = self.steps[-1:]
        while self.mode != "disabled":
            try:
                for step in todo:
                    step()
                return
            except Exception as error:
                self.mode = self.wandb_runs.fall_back(self.mode, error)
                with suppress(Exception):
                    self.mirror.finish(failed=True)
                todo = self.steps


def swept_values(file: str | None) -> dict[str, Any]:
    """Returns the values in the file that an agent names in WANDB_SWEEP_PARAM_PATH, as it spelt them."""
    given = yaml.safe_load(Path(file).read_bytes()) if file else {}
    return {name: one["value"] for name, one in given.items() if name != "wandb_version"}


@contextmanager
def handing_back() -> Iterator[None]:
    """Gives an agent's trial back to its sweep if SIGTERM ends it."""
    variables = dict(os.environ)
    try:
        yield
    except SystemExit as error:
        if error.code == TERMINATED and "WANDB_SWEEP_ID" in variables and variables.get("LOCAL_RANK", "0") == "0":
            signal.signal(signal.SIGTERM, signal.SIG_IGN)  # SLURM sends one, and the agent forwards its own
            os.environ.update(variables)
            login.prepare_environment()
            with suppress(Exception):
                hand_back()
        raise


def wandb_runs_for(plan: Plan) -> WandbRuns:
    """Returns the W&B runs for a plan, which are disabled on every rank but the first."""
    settings = plan.config.tracking
    return WandbRuns(plan.run, settings if plan.ranks.first else replace(settings, mode="disabled"))
