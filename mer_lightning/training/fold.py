"""Training and scoring a run's folds one after another, beside any other processes that share its folder.

Each fold has a new model, Trainer, seed and folder, so that none can affect another.
"""

import os
import random
import socket
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from statistics import mode
from typing import Any

import numpy as np
from torch import Tensor

from mer_lightning.config.defining import defining
from mer_lightning.data import Batch, TrainingSide
from mer_lightning.errors import Diverged, OtherRun, require
from mer_lightning.evaluation.tasks.spotting import Found, write_events
from mer_lightning.evaluation.trained_on import named_by_folds
from mer_lightning.io import layout
from mer_lightning.io.files import derived_seed, write_csv, write_text
from mer_lightning.models import Classifier, Model
from mer_lightning.models.size import count
from mer_lightning.models.spotters.decoding import apply_rules, find_events, make_event
from mer_lightning.preprocess.generated import generated_batch
from mer_lightning.preprocess.long_video import Video
from mer_lightning.preprocess.recipe import Tensors
from mer_lightning.preprocess.threads import with_tf32
from mer_lightning.progress import bar, log
from mer_lightning.runs.fold_run import CLIP_COLUMNS, FoldEmbeddings, FoldRun, write_embeddings
from mer_lightning.runs.run import environment
from mer_lightning.runs.size import Size, size_of
from mer_lightning.training import callbacks, devices
from mer_lightning.training.devices import deterministic
from mer_lightning.training.fit_network import Fitted, fit_network, resume_point
from mer_lightning.training.fold_rows import Rows, describe_clips, has_collapsed, names_of, outputs_of, prediction_rows
from mer_lightning.training.plan import Plan
from mer_lightning.training.ranks import Ranks
from mer_lightning.training.tracking import WandbRuns

_CLIPS_A_CENTRE = 32  # so that the centres cost a small part of one epoch


def embeddings_of(model: Model, side: TrainingSide, test: Tensor) -> FoldEmbeddings:
    """Returns the `test` clips' features (clips, D), with the centre of each class of the fold's training clips."""
    rows = side.scored_rows()
    random.Random(0).shuffle(rows)  # they are sorted by subject
    members = defaultdict(list)
    for row, clip in zip(rows, side.clips(rows), strict=True):
        for name in side.task.primary.classes_in(str(side.task.label(clip))):
            members[name].append(row)
    classes = [name for name in model.classes if name in members]
    features = [outputs_of(model, side.batches(members[name][:_CLIPS_A_CENTRE]))["features"] for name in classes]
    centres = np.array([one.float().mean(0).numpy() for one in features], np.float32)
    values = test.float().reshape(len(test), -1).numpy()
    return FoldEmbeddings(values, centres.reshape(len(classes), values.shape[1]), np.array(classes, str))


def size_record(model: Model, plan: Plan, fold_run: FoldRun) -> dict[str, Any]:
    """Returns the model's `size` for `fold.json`, unless another fold has it. The model is left on the CPU."""
    if size_of(plan.run).classes >= max(len(model.classes), 1):
        return {}
    fold = plan.folds[fold_run.fold]
    recipe = plan.data.recipe
    (batch,) = [generated_batch(recipe, 1)] if recipe.is_timed else plan.data.batches((fold.test or fold.train)[:1])
    clip = Batch({name: values.to("cpu", copy=True) for name, values in batch.items()})
    try:
        parameters, flops = count(model.cpu(), clip)
    except Exception as error:  # the user's code may need a GPU, and a trained fold is not lost for that
        fold_run.note(f"its parameters and FLOPs could not be counted: {error!r}")
        parameters = flops = None
    return {"size": Size(parameters, flops, max(len(model.classes), 1))._asdict()}


_MOST_POINTS = 1500  # of a curve in the table


def predict_events(model: Model, plan: Plan, fold_run: FoldRun, rows: Sequence[int], are_named: bool = False) -> Rows:
    videos = [plan.data.load().video(row) for row in rows]
    found = find_events(model.to(plan.ranks.device), videos)
    events = [its_events for its_events, _ in found]
    if are_named and plan.recogniser:
        events = [plan.recogniser.name(plan.data.load(), row, one) for row, one in zip(rows, events, strict=True)]
    table = _make_rows(plan, fold_run, rows, events)
    for row, video, (_, curves) in zip(table, videos, found, strict=True):
        row |= {"first": video.number(0), "last": int(video.measured["numbers"][-1]), "curve": _thin(video, curves)}
    return table


def predict_baselines(plan: Plan, fold_run: FoldRun, side: TrainingSide) -> dict[str, Rows]:
    """Returns the rows of the `rules`, if there are videos, and of a `guess`, if there are training events.

    The guess ignores the face. It puts one event into each video, where the training videos' median event lies.
    """
    rows = plan.folds[fold_run.fold].test
    videos = [plan.data.load().video(row) for row in rows]
    events = {} if side.recipe.names == ["features"] else {"rules": list(map(apply_rules, videos))}
    trained = side.videos(side.fold.train + side.fold.validation)
    if marked := [(one, len(video)) for video, its in trained for one in its]:
        start, end = np.median([(one.start / length, one.end / length) for one, length in marked], 0)
        kind, label = mode(one.kind for one, _ in marked), mode(one.label for one, _ in marked)
        places = [(video, start * len(video), end * len(video), start * len(video)) for video in videos]
        events["guess"] = [[make_event(*one, 1, kind)._replace(label=label)] for one in places]
    return {name: _make_rows(plan, fold_run, rows, its_events) for name, its_events in events.items()}


def _make_rows(plan: Plan, fold_run: FoldRun, rows: Sequence[int], events: Sequence[list[Found]]) -> Rows:
    parts = zip(describe_clips(plan.data, rows, fold_run), plan.data.clips(rows), events, strict=True)
    return [row | {"true_events": plan.data.task.label(clip), "events": write_events(its)} for row, clip, its in parts]


def _thin(video: Video, curves: np.ndarray) -> str:
    """Writes the highest curve in hundredths, thinned to its peaks, with an x where no face is seen."""
    curve = np.where(video.inputs["face"], curves.max(1, initial=0), -1)
    peaks = np.maximum.reduceat(curve, np.linspace(0, len(curve), min(len(curve), _MOST_POINTS), False, dtype=int))
    return " ".join("x" if value < 0 else f"{100 * value:.0f}" for value in peaks)


_POLL_SECONDS = 2


def train_folds(
    plan: Plan,
    fold_runs: Sequence[FoldRun],
    wandb_runs: WandbRuns,
    wait: bool = True,
    go_on: Callable[[], bool] = lambda: True,
) -> None:
    """Trains each fold that is neither finished nor locked by another process. With `wait`, it waits for those."""
    ranks = plan.ranks
    todo = ranks.agree([fold_run for fold_run in fold_runs if not fold_run.finished])
    with bar("Folds", len(fold_runs), len(fold_runs) - len(todo)) as advance:
        while todo:
            for fold_run in list(todo):
                with fold_run.try_lock() if ranks.first else nullcontext(False) as is_ours:
                    finished, is_ours = ranks.agree((fold_run.finished, is_ours))
                    if is_ours and not finished and go_on():
                        _train_in_step(plan, fold_run, wandb_runs)
                if is_ours or finished:
                    todo.remove(fold_run)
                    advance()
            if not wait:
                break
            if todo:
                time.sleep(_POLL_SECONDS)


def _train_in_step(plan: Plan, fold_run: FoldRun, wandb_runs: WandbRuns) -> None:
    """Trains a fold, and raises a divergence on all ranks, even one that only the first saw in scoring."""
    message = None
    try:
        train_fold(plan, fold_run, wandb_runs)
    except Diverged as error:
        message = str(error)
    if message := plan.ranks.agree(message):
        raise Diverged(message)


def train_fold(plan: Plan, fold_run: FoldRun, wandb_runs: WandbRuns) -> None:
    """Trains and scores a fold whose lock the caller holds. A failure is recorded in the fold's folder, and raised."""
    try:
        with _on_the_device(plan):
            _train_fold(plan, fold_run, wandb_runs)
    except Exception as error:
        with suppress(OSError):  # the disk may be full
            _record(error, fold_run, plan.ranks)
        raise


@contextmanager
def _on_the_device(plan: Plan) -> Iterator[None]:
    is_on_a_gpu = plan.ranks.device.type != "cpu"
    with ExitStack() as stack:
        stack.enter_context(devices.only(plan.ranks.device))
        if is_on_a_gpu and plan.config.launch.tf32:
            stack.enter_context(with_tf32())
        if is_on_a_gpu and plan.config["trainer"]["deterministic"] is None:  # Lightning sees to any other value
            stack.enter_context(deterministic(plan.run.folder))
        yield


def _record(error: Exception, fold_run: FoldRun, ranks: Ranks) -> None:
    """Writes an error into the fold's folder.

    The rank that fails first has the cause, and the others only lose their connection to it.
    """
    is_alone = ranks.count == 1
    if is_alone or not (fold_run.folder / layout.ERROR).exists():
        write_text(fold_run.folder / layout.ERROR, f"{str(error) or type(error).__name__}\n")
    fold_run.note(traceback.format_exc() if is_alone else f"rank {ranks.number}: {traceback.format_exc()}")


def _train_fold(plan: Plan, fold_run: FoldRun, wandb_runs: WandbRuns) -> None:
    ranks = plan.ranks
    side = plan.data.for_fold(plan.folds[fold_run.fold], fold_run.seed, plan.data.store(ranks.device))
    if ranks.first:
        _begin(plan, fold_run, side)
    resume = ranks.agree(resume_point(fold_run) if ranks.first else None)
    model = _new_model(plan, fold_run, side)
    epochs = plan.config.epochs

    def predict(rows: Sequence[int]) -> Rows:
        if side.recipe.is_timed:
            return predict_events(model, plan, fold_run, rows)
        return _predicted(model, plan, fold_run, side, rows)[0]

    with wandb_runs.fold(fold_run, resume.curves) as track, bar(fold_run.name, epochs, resume.epochs) as advance:

        def report(row: dict[str, float]) -> None:
            if ranks.first:
                fold_run.note("  ".join(f"{name} {value:.4g}" for name, value in row.items()))
                track(row)
                advance()

        if isinstance(model, Classifier):
            fitted = fit_network(model, plan, fold_run, side, resume.path, predict, report)
        else:
            fitted = _fit_in_one_go(model, plan, side, predict, report)
    if ranks.first:
        with fitted.precision():
            _score_and_save(model, plan, fold_run, side, fitted, predict)


def _predicted(
    model: Model, plan: Plan, fold_run: FoldRun, side: TrainingSide, rows: Sequence[int]
) -> tuple[Rows, Tensors]:
    """Returns some clips' table of predictions, and the outputs that it was made from."""
    outputs = outputs_of(model.to(plan.ranks.device), plan.data.batches(rows) if rows else [])
    return prediction_rows(model, outputs, plan.data, side, rows, fold_run, plan.run.record["classes"]), outputs


def _new_model(plan: Plan, fold_run: FoldRun, side: TrainingSide) -> Model:
    callbacks.seed_generators(derived_seed(fold_run.seed, fold_run.fold))
    classes = side.classes or plan.run.record["classes"]  # an evaluation has no training side to name them
    model = plan.config.model(classes, plan.data.recipe)
    if isinstance(model, Classifier) and model.starts_from:
        (model.starts_from,) = plan.first_stage.files_for(
            fold_run.seed, plan.data.clips(plan.folds[fold_run.fold].test)
        )
    model.made_by = {
        "run": plan.run.identity,
        "fold": fold_run.identity,
        "settings": defining(plan.run.settings),
        "data": plan.run.record["fingerprint"],
        "code": plan.run.record["code"],
        "trained_on": _trained_on(plan, fold_run),
    }
    return model


def _trained_on(plan: Plan, fold_run: FoldRun) -> str:
    """Describes a fold's training data in the run's words, unless each fold leaves out another dataset."""
    corpus = plan.data.load()
    of_fold = named_by_folds([plan.folds[fold_run.fold]], corpus.clips, corpus.source_clips)
    return plan.run.trained_on if plan.run.trained_on.startswith(of_fold) else of_fold


def _begin(plan: Plan, fold_run: FoldRun, side: TrainingSide) -> None:
    """Clears what an earlier try left, and lists the fold's clips."""
    require(
        not fold_run.foreign,
        f"{fold_run.folder} holds a fold of another run. Move it away to train it again.",
        OtherRun,
    )
    fold_run.begin()
    slurm = f", SLURM job {os.environ['SLURM_JOB_ID']}" if "SLURM_JOB_ID" in os.environ else ""
    fold_run.note(f"started on {socket.gethostname()}, process {os.getpid()}{slurm}")
    task = plan.data.task
    column = task.columns[0]
    fold = replace(plan.folds[fold_run.fold], train=side.fold.train)
    for part, name in layout.CLIPS.items():
        clips = plan.data.clips(getattr(fold, part))
        rows = [names_of(clip) | {column: task.label(clip)} for clip in clips]
        write_csv(fold_run.folder / name, rows, (*CLIP_COLUMNS, column))


def _fit_in_one_go(
    model: Model,
    plan: Plan,
    side: TrainingSide,
    predict: Callable[[Sequence[int]], Rows],
    report: Callable[[dict[str, float]], None],
) -> Fitted:
    """Fits a model that is no network, on the first rank alone.

    Its one epoch is also the best, which is what the leak gauge then shows.
    """
    if not plan.ranks.first:
        return Fitted([], 1, [])
    started = time.perf_counter()
    model.begin(side)
    model.to(plan.ranks.device).fit(side)
    row = {"epoch": 1, "seconds": time.perf_counter() - started}
    report(row)
    leaked = predict(plan.folds[side.fold.name].test) if plan.config["leak_gauge"] else []
    return Fitted([row], 1, [one | {"leaked_epoch": 1} for one in leaked])


def _score_and_save(
    model: Model,
    plan: Plan,
    fold_run: FoldRun,
    side: TrainingSide,
    fitted: Fitted,
    predict: Callable[[Sequence[int]], Rows],
) -> None:
    fold = plan.folds[fold_run.fold]
    model.to(plan.ranks.device).fit_thresholds(side)
    others = {"validation": predict(fold.validation), "leaked": fitted.leaked}
    if side.recipe.is_timed:
        test = predict_events(model, plan, fold_run, fold.test, are_named=True)
        others |= predict_baselines(plan, fold_run, side)
    else:
        test = _test_clips(model, plan, fold_run, side)
    write_csv(fold_run.folder / layout.CURVES, fitted.curves)
    for name, rows in others.items():
        if rows:
            write_csv(fold_run.folder / layout.OTHER_PREDICTIONS[name], rows)
    if plan.config["keep_weights"]:
        callbacks.save(model.cpu().for_prediction(), fold_run.folder / layout.WEIGHTS)
    write_csv(fold_run.folder / layout.PREDICTIONS, test, () if test else CLIP_COLUMNS)
    fold_run.finish(epoch=fitted.epoch, **size_record(model, plan, fold_run), **environment())


def _test_clips(model: Model, plan: Plan, fold_run: FoldRun, side: TrainingSide) -> Rows:
    """Predicts the test clips, marks them if the model has collapsed, and stores their embeddings."""
    test, outputs = _predicted(model, plan, fold_run, side, plan.folds[fold_run.fold].test)
    if has_collapsed(model.to(plan.ranks.device), side):
        log.warning("%s has collapsed: it answers one class for all its own training clips.", fold_run.name)
        fold_run.note("collapsed")
        test = [row | {"collapsed": True} for row in test]
    if "features" in outputs:
        write_embeddings(fold_run, embeddings_of(model, side, outputs["features"]))
    return test
