"""Mirroring a run to Weights & Biases: numbers, settings and names only, never a picture.

The run folder is the record, so whatever goes wrong here is reported once and training goes on.
"""

import os
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from mer_lightning.config.tracking import Tracking
from mer_lightning.io.files import digest
from mer_lightning.io.settings_files import flatten
from mer_lightning.progress import log
from mer_lightning.runs.job import Job
from mer_lightning.runs.run import Run
from mer_lightning.training.plan import Plan
from mer_lightning.training.wandb_summary import summary_tables, summary_values

_CONNECT_SECONDS = 20
_FINISH_SECONDS = 60


class Tracker:
    """One summary run, and a run for each fold in its group."""

    def __init__(self, run: Run, settings: Tracking) -> None:
        self.run = run
        self.settings = settings
        self.mode: Any = settings.mode or os.environ.get("WANDB_MODE")
        self._summary: Any = None
        # Under a sweep agent these would make every fold write into the trial's run, so only the summary gets them.
        self._trial = os.environ.pop("WANDB_RUN_ID", None)
        self._sweep = os.environ.pop("WANDB_SWEEP_ID", None)
        os.environ.pop("WANDB_SWEEP_PARAM_PATH", None)
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")

    def _guarded(self, action: Callable[[], Any]) -> Any:
        return None if self.mode == "disabled" else self._attempt(action)

    def _attempt(self, action: Callable[[], Any]) -> Any:
        try:
            return action()
        except Exception as error:
            log.warning("W&B failed (%s). The run goes on without it, and its folder will be whole.", error)
            self.mode = "disabled"
            return None

    def _start(self, id: str, name: str, job_type: str, extra: dict[str, Any], sweep: str | None = None) -> Any:
        import wandb

        settings: dict[str, Any] = {"silent": True, "console": "off", "save_code": False, "disable_git": True}
        if self.mode != "offline":  # by default a server that is down would hold up training for good
            settings |= {
                "init_timeout": _CONNECT_SECONDS,
                "finish_timeout": _FINISH_SECONDS,
                "finish_timeout_raises": True,
            }
        return wandb.init(
            id=id,
            name=name,
            group=f"{self.run.folder.name}-{self.run.record['id']}",
            job_type=job_type,
            project=self.settings.project or os.environ.get("WANDB_PROJECT", "mer-lightning"),
            entity=self.settings.entity,
            tags=self.settings.tags,
            config=flatten(self.run.settings) | extra,
            dir=self.run.folder,
            mode=self.mode,
            resume=None if self.mode == "offline" else "allow",
            reinit="create_new",
            settings=wandb.Settings(**settings, x_disable_stats=True, x_disable_meta=True, sweep_id=sweep),
        )

    def connect(self) -> None:
        """Settles on working online or offline. Call it before any run is started."""
        if self.mode in (None, "online"):
            self.mode = self._attempt(_usable_mode) or "disabled"

    def start_summary(self) -> None:
        self.connect()
        id = self._trial or self.run.record["id"]
        self._summary = self._guarded(lambda: self._start(id, self.run.folder.name, "summary", {}, self._sweep))
        if self.mode == "offline":
            folder = shlex.quote(str(self.run.folder / "wandb"))
            log.info("W&B is offline. To upload this run: wandb login && wandb sync %s/offline-run-*", folder)
        elif self._summary:
            log.info("W&B: %s", self._summary.url)

    def finish_summary(self, metrics: dict[str, Any] | None, failed: bool) -> None:
        """Each step is tried whatever failed before it, since a sweep depends on the objective and the exit code."""
        if run := self._summary:
            if metrics:
                self._attempt(lambda: run.log(summary_values(metrics), commit=False))
                self._attempt(lambda: run.log(summary_tables(metrics)))
            self._attempt(lambda: run.finish(exit_code=int(failed)))

    @contextmanager
    def fold(self, job: Job) -> Iterator[Callable[[dict[str, float]], None]]:
        """Yields a function that logs one epoch's values."""
        id = digest([self.run.record["id"], job.name])[:12]
        name = f"{self.run.folder.name}/{job.name}"
        run = self._guarded(lambda: self._start(id, name, "fold", {"seed": job.seed, "fold": job.fold}))
        try:
            yield lambda row: self._guarded(lambda: run.log(row, step=int(row["epoch"]), commit=True))
        except Exception:
            self._guarded(lambda: run.finish(exit_code=1))
            raise
        self._guarded(lambda: run.finish())


def tracker_for(plan: Plan) -> Tracker:
    """Only the first rank logs."""
    settings = plan.config.tracking
    return Tracker(plan.run, settings if plan.ranks.first else replace(settings, mode="disabled"))


def login_state() -> tuple[bool, str]:
    """Whether W&B has a login that its server accepts, and a sentence on it."""
    import wandb

    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    try:
        wandb.setup(wandb.Settings(mode="online", silent=True))
        if not wandb.login(prompt=False, verify=False):
            return False, "W&B has no login."
        return True, f"W&B is logged in as {wandb.Api(timeout=_CONNECT_SECONDS).default_entity}."
    except Exception as error:
        return False, f"W&B cannot be reached ({error})."


def _usable_mode() -> str:
    import wandb

    # Without a key, `init` would raise, or prompt on a terminal.
    if not wandb.login(prompt=False, verify=False):
        return "offline"
    try:
        _ = wandb.Api(timeout=_CONNECT_SECONDS).default_entity
    except Exception as error:
        log.warning("W&B cannot be reached (%s), so it logs offline.", error)
        return "offline"
    return "online"
