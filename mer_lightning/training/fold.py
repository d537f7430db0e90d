"""Training and scoring one fold. Each has a new model, Trainer, seed and folder, so that none can affect another."""

import os
import socket
import traceback
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path

from lightning import Callback, Trainer

from mer_lightning.config.config import Config
from mer_lightning.config.defining import defining
from mer_lightning.data import ClipDataModule
from mer_lightning.errors import UserError, require
from mer_lightning.evaluation.folds import Fold
from mer_lightning.io.files import derived_seed, write_csv, write_text
from mer_lightning.models import Classifier, checkpoint
from mer_lightning.progress import bar, log
from mer_lightning.runs.job import CLIP_COLUMNS, Job
from mer_lightning.runs.run import Run, environment
from mer_lightning.training import callbacks
from mer_lightning.training.fold_rows import Rows, has_collapsed, names_of, prediction_rows
from mer_lightning.training.ranks import Ranks
from mer_lightning.training.tracking import Tracker

_RESUME = "last.ckpt"


def train_fold(config: Config, data: ClipDataModule, fold: Fold, job: Job, ranks: Ranks, tracker: Tracker) -> None:
    """The caller holds the job's claim. A failure is left in the fold's `error.txt`, and raised."""
    try:
        _train_fold(config, data, fold, job, ranks, tracker)
    except Exception as error:
        if ranks.first:
            with suppress(OSError):  # the disk may be full
                write_text(job.folder / "error.txt", f"{error or type(error).__name__}\n")
                _note(job, traceback.format_exc())
        raise


def _train_fold(config: Config, data: ClipDataModule, fold: Fold, job: Job, ranks: Ranks, tracker: Tracker) -> None:
    seed = derived_seed(job.seed, job.fold)
    data.serve(fold, job.seed)
    callbacks.seed_generators(seed)
    run = Run(job.run)
    model = config.model(data.classes)
    model.made_by = {
        "run": run.identity,
        "fold": job.identity,
        "settings": defining(run.settings),
        "data": run.record["fingerprint"],
        "code": run.record["code"],
    }
    resume, done = ranks.agree(_begin(job, data) if ranks.first else None)
    best = callbacks.BestEpoch("accuracy" if config.protocol.name == "official" else "uf1")
    classes = run.record["classes"]

    def predict(rows: Sequence[int]) -> Rows:
        return prediction_rows(model.to(ranks.device), data, rows, job, classes)

    gauge = callbacks.LeakGauge(lambda: predict(fold.test))
    with ExitStack() as stack:
        track = stack.enter_context(tracker.fold(job))
        advance = stack.enter_context(bar(job.name, config["trainer"]["max_epochs"], done))

        def report(row: dict[str, float]) -> None:
            if ranks.first:
                _note(job, "  ".join(f"{name} {value:.4g}" for name, value in row.items()))
                track(row)
                advance()

        curves = callbacks.Curves(report)
        resumable = callbacks.Resumable(job.folder / _RESUME, config.launch.checkpoint_seconds)
        own = [
            callbacks.Reseed(seed),
            callbacks.KeepSigterm(),
            best,
            *[gauge] * config["leak_gauge"],
            curves,
            resumable,
        ]
        trainer = _trainer(config, job, ranks, own)
        trainer.fit(model, datamodule=data, ckpt_path=resume, weights_only=True)
    require(trainer.global_step, "The trainer's settings allowed no step, so there is nothing to score.")
    if ranks.first:
        write_csv(job.folder / "curves.csv", curves.rows)
        with trainer.precision_plugin.forward_context():
            tables = {"validation": predict(fold.validation), "leaked": gauge.best.get("rows", [])}
            test = predict(fold.test)
            if has_collapsed(model.to(ranks.device), data):
                log.warning("%s has collapsed: it answers one class for all its own training clips.", job.name)
                _note(job, "collapsed")
                test = [row | {"collapsed": True} for row in test]
            _save(job, model if config["keep_weights"] else None, test, tables)
        job.finish(epoch=best.best.get("epoch", len(curves.rows)), **environment())
        (job.folder / _RESUME).unlink(missing_ok=True)
        _note(job, "finished")


def _trainer(config: Config, job: Job, ranks: Ranks, own: list[Callback]) -> Trainer:
    flags = config["trainer"] | ranks.trainer_flags()
    flags["plugins"].append(callbacks.AtomicCheckpointIO())
    return Trainer(
        **flags,
        callbacks=own,
        # Under SLURM, Lightning resumes from any hpc_ckpt file in this folder, whichever fold wrote it.
        default_root_dir=job.folder,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        num_sanity_val_steps=0,
        use_distributed_sampler=False,
    )


def _note(job: Job, text: str) -> None:
    with (job.folder / "log.txt").open("a", encoding="utf-8") as file:
        file.write(f"{datetime.now():%Y-%m-%d %H:%M:%S}  {text}\n")


def _begin(job: Job, data: ClipDataModule) -> tuple[Path | None, int]:
    """Lists the fold's clips. Returns the checkpoint to resume from, if any, and the epochs that it holds."""
    require(not job.foreign, f"{job.folder} holds a fold of another run. Move it away, and it is trained again.")
    job.begin()
    for pattern in ("error.txt", "*predictions.csv", checkpoint.FILE_NAME, ".*.partial"):
        for stale in job.folder.glob(pattern):
            stale.unlink()
    slurm = f", SLURM job {os.environ['SLURM_JOB_ID']}" if "SLURM_JOB_ID" in os.environ else ""
    _note(job, f"started on {socket.gethostname()}, process {os.getpid()}{slurm}")
    for side in ("train", "validation", "test"):
        rows = [names_of(clip) | {"label": clip.emotion} for clip in data.clips(getattr(data.fold, side))]
        write_csv(job.folder / f"{side}.csv", rows, (*CLIP_COLUMNS, "label"))
    path = job.folder / _RESUME
    if not path.exists():
        return None, 0
    try:
        stored = checkpoint.read_checkpoint(path)
    except UserError:
        log.warning("%s is damaged, so this fold starts again.", path)
        return None, 0
    if not job.owns(checkpoint.made_by(stored).get("fold")) or "epoch" not in stored:
        log.warning("%s is not this fold's own, so it starts again.", path)
        return None, 0
    epochs = stored["epoch"] + 1
    log.info("%s resumes after epoch %d.", job.name, epochs)
    _note(job, f"resumes after epoch {epochs}")
    return path, epochs


def _save(job: Job, model: Classifier | None, test: Rows, others: dict[str, Rows]) -> None:
    for name, rows in others.items():
        if rows:
            write_csv(job.folder / f"{name}_predictions.csv", rows)
    if model is not None:
        callbacks.save(model.for_prediction(), job.folder / checkpoint.FILE_NAME)
    write_csv(job.folder / "predictions.csv", test, () if test else CLIP_COLUMNS)
