"""Training one fold's network with Lightning, from its start or from its last checkpoint."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer
from lightning.fabric.utilities import registry
from lightning.pytorch.callbacks import WeightAveraging

from mer_lightning.data import TrainingSide
from mer_lightning.data.training_side import FoldModule
from mer_lightning.errors import UserError, require
from mer_lightning.io import layout
from mer_lightning.io.files import derived_seed
from mer_lightning.models import Classifier, checkpoint
from mer_lightning.progress import log
from mer_lightning.runs.fold_run import FoldRun
from mer_lightning.training import callbacks
from mer_lightning.training.callbacks import ResumeCheck, named_callbacks
from mer_lightning.training.fold_rows import Rows
from mer_lightning.training.plan import Plan

# Each new Trainer would search all installed packages for plug-ins, which takes as long as a small model's epoch.
registry.entry_points = cache(registry.entry_points)  # type: ignore[assignment]


@dataclass(frozen=True)
class Fitted:
    """What fitting leaves besides the weights.

    Attributes:
        curves: Each epoch's logged values.
        epoch: The epoch whose weights the model has.
        leaked: The leak gauge's predictions, if it was asked for.
        precision: Gives the context in which the model is to predict.
    """

    curves: list[dict[str, float]]
    epoch: int
    leaked: Rows
    precision: Callable[[], AbstractContextManager[Any]] = nullcontext


@dataclass(frozen=True)
class ResumePoint:
    """The checkpoint to resume from, if any, the epochs that it holds, and their logged values."""

    path: Path | None = None
    epochs: int = 0
    curves: Sequence[dict[str, float]] = ()


def resume_point(fold_run: FoldRun) -> ResumePoint:
    path = fold_run.folder / layout.RESUME
    if not path.exists():
        return ResumePoint()
    try:
        stored = checkpoint.read_checkpoint(path)
    except UserError:
        log.warning("%s is damaged, so this fold starts again.", path)
        return ResumePoint()
    if checkpoint.made_by(stored).get("fold") != fold_run.identity or "epoch" not in stored:
        log.warning("%s is not this fold's own, so it starts again.", path)
        return ResumePoint()
    epochs = stored["epoch"] + 1
    log.info("%s resumes after epoch %d.", fold_run.name, epochs)
    fold_run.note(f"resumes after epoch {epochs}")
    return ResumePoint(path, epochs, stored["callbacks"][callbacks.Curves.__qualname__]["rows"])


def fit_network(
    model: Classifier,
    plan: Plan,
    fold_run: FoldRun,
    side: TrainingSide,
    resume: Path | None,
    predict: Callable[[Sequence[int]], Rows],
    report: Callable[[dict[str, float]], None],
) -> Fitted:
    """Trains a fold's network.

    `predict` gives its predictions for rows of the data, and `report` takes each epoch's values.
    """
    config = plan.config
    fold = plan.folds[fold_run.fold]
    score = config.task.validation_score if config.protocol.splitter().has_own_validation else config.task.main
    best = callbacks.BestEpoch(score, config.task.sign(score))

    def as_if_finished() -> Rows:
        model.fit_thresholds(side)
        return predict(fold.test)

    named = named_callbacks(config, has_validation=bool(fold.validation))
    averaging = next((one for one in named if isinstance(one, WeightAveraging)), None)
    gauge = callbacks.LeakGauge(config.task, as_if_finished, averaging)
    curves = callbacks.Curves(report)
    seconds = config.launch.checkpoint_seconds
    resumable = callbacks.Resumable(fold_run.folder / layout.RESUME, seconds, ResumeCheck(named))
    chosen: list[Callback] = [callbacks.Begin(side), callbacks.Reseed(derived_seed(fold_run.seed, fold_run.fold))]
    place = named.index(averaging) + 1 if averaging else 0  # the best epoch's average replaces the last epoch's
    chosen += [*named[:place], best, *named[place:]]
    if config["leak_gauge"]:
        chosen.append(gauge)
    trainer = _trainer(plan, fold_run, [*chosen, curves, resumable])
    trainer.fit(model, datamodule=FoldModule(side), ckpt_path=resume, weights_only=True)
    require(trainer.global_step, "The trainer's settings allowed no step, so there is nothing to score.")
    if averaging and averaging._average_model:  # it would have put back the untrained weights
        require(averaging._average_model.n_averaged, "The average of the weights never began. Start it earlier.")
    if best.is_changed_in(model) and plan.ranks.first:
        log.warning("%s is scored as a hook such as on_train_end has changed its best epoch's weights.", fold_run.name)
        fold_run.note("a hook has changed the best epoch's weights")
    epoch = best.state.get("epoch", len(curves.state["rows"]))
    return Fitted(curves.state["rows"], epoch, gauge.state.get("rows", []), trainer.precision_plugin.forward_context)


def _trainer(plan: Plan, fold_run: FoldRun, chosen: list[Callback]) -> Trainer:
    flags = plan.config["trainer"] | plan.ranks.trainer_flags() | {"callbacks": chosen}
    flags["plugins"].append(callbacks.AtomicCheckpointIO())
    return Trainer(
        **flags,
        # Under SLURM, Lightning resumes from any hpc_ckpt file in this folder, whichever fold wrote it.
        default_root_dir=fold_run.folder,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        num_sanity_val_steps=0,
        use_distributed_sampler=False,
    )
