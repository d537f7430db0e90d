"""The W&B runs that mirror a run folder: one summary run, and any runs of its folds in its group."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from mer_lightning.config.execution import Tracking
from mer_lightning.evaluation.tasks import Table, task_of
from mer_lightning.io.files import digest, read_json, write_json
from mer_lightning.io.settings_files import flatten
from mer_lightning.runs.fold_run import FoldRun
from mer_lightning.runs.run import Run
from mer_lightning.runs.sweep_folder import is_sweep
from mer_lightning.tracking import login


def summary_values(metrics: dict[str, Any]) -> dict[str, Any]:
    """The summary run's numbers. A partial run's are named apart, so that no sweep or chart takes them as whole."""
    task = task_of(metrics)
    names = [name for name in task.shown_titles if name in metrics]
    values = {name: metrics[name] for name in (*names, task.subject_mean, "n")}
    values["objective"] = task.objective(metrics)
    for name, (low, high) in (metrics["intervals"] or {}).items():
        values |= {f"{name}_low": low, f"{name}_high": high}
    parts: dict[str, Any] = {
        name: metrics[name] for name in ("majority", "validation", "without_duplicates") if name in metrics
    }
    parts |= {"leaked_not_a_result": metrics["leaked"]} if "leaked" in metrics else {}
    parts |= {f"dataset/{name}": scores for name, scores in metrics["per_dataset"].items()}
    values |= {f"{part}/{name}": scores[name] for part, scores in parts.items() for name in names if name in scores}
    for table in task.tables(metrics):
        values |= {f"{table.row_title}/{row.lower()}/{table.score}": score for row, score in table.scores.items()}
    prefix = "" if metrics["complete"] else "partial/"
    facts = {"complete": metrics["complete"], "collapsed_folds": len(metrics.get("collapsed", ()))}
    facts["trained_on"] = metrics["trained_on"]
    facts["tuned"] = bool(metrics.get("tuned"))
    facts |= {f"applied_alpha/{name}": alpha for name, alpha in metrics.get("applied_alpha", {}).items()}
    if metrics["unlearnable"]:
        facts["unlearnable_classes"] = ", ".join(metrics["unlearnable"])
    return {prefix + name: value for name, value in values.items()} | facts


def summary_curves(run: Run, metrics: dict[str, Any]) -> list[dict[str, Any]]:
    """The folds' mean curves, a row an epoch. They are named apart from the scores, such as `validation/accuracy`."""
    prefix = "mean/" if metrics["complete"] else "partial/mean/"
    return run.curves.rename(columns=lambda name: name if name == "epoch" else prefix + name).to_dict("records")


def summary_tables(metrics: dict[str, Any]) -> dict[str, Any]:
    task = task_of(metrics)
    subjects = [[name, scores["n"], scores[task.subject_score]] for name, scores in metrics["per_subject"].items()]
    tables = {"subjects": _table(["subject", "clips", task.subject_score], subjects)}
    tables |= {table.name: _matrix(table) if table.is_matrix else _scores(table) for table in task.tables(metrics)}
    prefix = "" if metrics["complete"] else "partial/"
    return {prefix + name: table for name, table in tables.items()}


def _scores(table: Table) -> Any:
    clips = [None] * len(table.rows) if table.clips is None else table.clips
    rows = [[row, count, *values] for row, count, values in zip(table.rows, clips, table.values, strict=True)]
    return _table([table.row_title, "clips", *table.columns], rows)


def _table(columns: list[Any], rows: list[Any]) -> Any:
    import wandb

    return wandb.Table(columns, rows)


def _matrix(table: Table) -> Any:
    import wandb

    cells = [
        [row, column, count]
        for row, counts in zip(table.rows, table.values, strict=True)
        for column, count in zip(table.columns.values(), counts, strict=True)
    ]
    fields = {name: name for name in ("Actual", "Predicted", "nPredictions")}
    return wandb.plot_table("wandb/confusion_matrix/v1", _table(list(fields), cells), fields, {"title": table.title})


SUMMARY, FOLD = "summary", "fold"
# The settings that the workspace plots. Its panels take a dot for nesting, so these are also logged without dots.
SWEPT = ("preprocess.magnify.alpha", "preprocess.magnify.bound", "model.domain_weight")
COLONY = ("model.colony_size", "model.limit", "model.cycles", "model.frames", "model.feedback")

TERMINATED = 143  # the exit status after SIGTERM

_FIRST_TRY_SECONDS = 3
_FINISH_SECONDS = 60
_LONGEST_NAME = 128
_MOST_IDS = 20
_PROJECT = "mer-lightning"
_DESTINATION = "wandb/destination.json"
_PRIVATE: dict[str, Any] = {"silent": True, "console": "off", "save_code": False, "disable_git": True}
_PRIVATE |= {"x_disable_stats": True, "x_disable_meta": True, "x_save_requirements": False}


def undotted(setting: str) -> str:
    return setting.replace(".", "_")


def destination(run: Run) -> dict[str, Any]:
    """The W&B settings that the run was trained with, and under an agent its `trial`'s id and `swept` values."""
    path = run.folder / _DESTINATION
    return run.settings.get("wandb", {}) | (read_json(path) if path.exists() else {})


def record_destination(run: Run, settings: Tracking, trial: str | None, swept: dict[str, Any] | None) -> None:
    """Stores where in W&B the run goes, since that may come from variables that are gone when it is uploaded."""
    given = asdict(settings) | {"mode": None, "trial": trial, "swept": swept}
    if given := {name: value for name, value in given.items() if value not in (None, [], {})}:
        (run.folder / _DESTINATION).parent.mkdir(exist_ok=True)
        write_json(run.folder / _DESTINATION, given)


def logs_folds(run: Run, settings: Tracking) -> bool:
    """Whether each fold gets a W&B run. A sweep's folds would soon be more runs than W&B advises for a project."""
    return not is_sweep(run.folder.parent) if settings.folds is None else settings.folds


def hand_back() -> None:
    """Ends the run that the agent's variables name as preempted, so that the sweep hands it out again."""
    import wandb

    try:
        client: Any = wandb.setup().most_recent_active_run
        client.mark_preempting()
    except Exception:  # no run is open yet, or SLURM has ended the client's background process too
        with suppress(Exception, SystemExit):
            wandb.teardown(TERMINATED)
        client = wandb.init(resume="allow", settings=_PRIVATE)
        client.mark_preempting()
    client.finish(exit_code=TERMINATED)


@dataclass
class Mirror:
    """One W&B run: a fold's, or without a `fold_run` the summary run, whose id is an agent's `trial`. It may raise."""

    run: Run
    settings: Tracking
    fold_run: FoldRun | None = None
    trial: str | None = None
    sweep: str | None = None
    url: str = field(default="", init=False)
    _client: Any = field(default=None, init=False)
    _sent: dict[str, Any] = field(default_factory=dict, init=False)

    @property
    def id(self) -> str:
        if self.fold_run:
            return digest([self.run.record["id"], self.fold_run.name])[:12]
        return self.trial or self.run.record["id"]

    @property
    def group(self) -> str:
        return _shortened(self.run.folder.name, f"-{self.run.record['id']}")

    def fetch_group(self) -> dict[str, Any]:
        """Returns the server's runs of this group that have any tags that are asked for, by their first ids."""
        api = login.api()
        path = f"{self.settings.entity or api.default_entity}/{self.settings.project or _PROJECT}"
        try:
            held = list(api.runs(path, {"group": self.group}, per_page=250, lazy=False))
        except ValueError:  # the project does not exist yet
            return {}
        return {one.id.partition("-")[0]: one for one in held if set(self.settings.tags or one.tags) == set(one.tags)}

    def open(self, mode: str, folder: Path) -> None:
        """Starts or resumes the W&B run. The client keeps its files in `folder`/wandb."""
        # Offline runs cannot be continued: `wandb sync` would send each try as a history of its own.
        for earlier in folder.glob(f"wandb/offline-run-*-{self.id}"):
            shutil.rmtree(earlier)
        with login.outside_the_trial():
            self._client = self._start_with_free_id(mode, folder)
        self.url = self._client.url if mode == "online" else ""
        self._sent = dict(self._client.summary) if self._client.resumed else {}

    def log_epoch(self, row: Mapping[str, float]) -> None:
        """Logs one epoch's values, unless the server has them."""
        if row["epoch"] > self._sent.get("epoch", 0):
            self._client.log(dict(row), step=int(row["epoch"]), commit=True)

    def finish(self, failed: bool, metrics: dict[str, Any] | None = None) -> None:
        """Logs the `metrics` and the folds' mean curves, unless the server has them.

        A sweep depends on the objective and the exit code, so a failure of the tables stops neither.
        """
        try:
            if metrics and not summary_values(metrics).items() <= self._sent.items():
                self._client.log(summary_values(metrics), commit=False)
                self._client.log(summary_tables(metrics))
            curves = summary_curves(self.run, metrics) if metrics else []
            if curves and not curves[-1].items() <= self._sent.items():
                for row in curves:
                    self._client.log(row)
        finally:
            self._client.finish(exit_code=int(failed))

    def _start_with_free_id(self, mode: str, folder: Path) -> Any:
        """Starts the W&B run under its first id that was not deleted.

        A deleted id can never be used again, and the next ones have a fixed order, to be found again.
        """
        for id in (self.id, *(f"{self.id}-{number}" for number in range(2, _MOST_IDS + 1))):
            try:  # the client retries a deleted id until its time is up, so the first try is short
                return self._start(id, mode, folder, _FIRST_TRY_SECONDS)
            except _Deleted:
                continue
            except Exception:
                with suppress(_Deleted):
                    return self._start(id, mode, folder, login.CONNECT_SECONDS)
        raise _Deleted(f"the run {self.id} was deleted {_MOST_IDS} times; choose another project")

    def _start(self, id: str, mode: str, folder: Path, seconds: float) -> Any:
        import wandb

        settings: dict[str, Any] = _PRIVATE | {"sweep_id": self.sweep}
        if mode != "offline":  # by default a server that is down would hold up training for good
            settings |= {"init_timeout": seconds, "finish_timeout": _FINISH_SECONDS, "finish_timeout_raises": True}
            login.keep_login_after_fork(seconds)
        try:
            return wandb.init(
                id=id,
                name=_shortened(self.run.folder.name, f"/{self.fold_run.name}" if self.fold_run else ""),
                group=self.group,
                job_type=FOLD if self.fold_run else SUMMARY,
                project=self.settings.project or _PROJECT,
                entity=self.settings.entity,
                tags=self.settings.tags,
                config=self._config(),
                dir=folder,
                mode=mode,  # type: ignore[arg-type]
                resume=None if mode == "offline" else "allow",
                reinit="create_new",
                settings=wandb.Settings(**settings),
            )
        except Exception as error:
            wandb.setup().ensure_service().inform_finish(id)  # or the id would stay in use, offline too
            if "previously created and deleted" in str(error):
                raise _Deleted from error
            raise

    def _config(self) -> dict[str, Any]:
        config = _without_folders(flatten(self.run.settings))
        config |= {undotted(name): config[name] for name in (*SWEPT, *COLONY) if name in config}
        if self.fold_run:
            return config | {"seed": self.fold_run.seed, "fold": self.fold_run.fold}
        # W&B's search knows what has been tried only by finding its values here, as it spelt them.
        return config | destination(self.run).get("swept", {})


class _Deleted(Exception):
    """The id is that of a run that was deleted in the web page."""


def _without_folders(value: Any) -> Any:
    """Cuts each absolute path in the settings to its last name. Folders tell of users, studies and machines."""
    if isinstance(value, dict):
        return {name: _without_folders(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_folders, value))
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value


def _shortened(name: str, ending: str) -> str:
    """Joins a name and an ending within W&B's limit. The name is cut, since the ending is what tells runs apart."""
    return (name[: max(0, _LONGEST_NAME - len(ending))] + ending)[-_LONGEST_NAME:]
