"""The functions `train`, `prepare`, `demo`, `evaluate` and `sweep`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mer_lightning.api.scope import Configs, PathLike, Settings, as_layers, as_path, computing, importing
from mer_lightning.config.layers import Layer
from mer_lightning.errors import UserError, require
from mer_lightning.progress import log

if TYPE_CHECKING:
    import pandas as pd

    from mer_lightning.comparison.compared import Group
    from mer_lightning.config.config import Config
    from mer_lightning.launch.local import Result
    from mer_lightning.runs.run import Run

DEMO_FOLDER = "runs/demo"


def train(
    config: Configs = None,
    settings: Settings | None = None,
    *,
    model: Any = None,
    out: PathLike | None = None,
    resume: bool = False,
    trust_code: bool = False,
) -> Run:
    """Trains and scores all folds of an experiment, or resumes it.

    Args:
        config: A preset's name or a file of settings; or a list of them, of which the later ones win.
        settings: Settings by the names of `mer train`'s flags, such as `{"data.root": "clips.csv", "model.lr": 0.01}`.
            `data.root` can also be a DataFrame with a manifest's columns.
        model: A `Model` or `nn.Module` class, a function that returns a network, a scikit-learn estimator, or a name
            such as "timm/resnet18".
        out: The run folder; by default one in runs/ that is named after the settings.
        resume: Whether to reuse the stored folds of your own code, because it is the same experiment.
        trust_code: Whether to import and run the copy of the code that a run holds.

    Returns:
        The run. If it was submitted to SLURM, its `metrics` are None until folds have finished.

    Raises:
        BadSetting: If a setting is unknown, or its value is not allowed.
        Leak: If a test subject would reach the training of its fold.
        OtherRun: If `out` holds another experiment, or folds of your own code and `resume` is not set.
        Diverged: If the loss is no longer finite.
        UserError: If the data is missing, or has unusable clips.

    Example:
        >>> from sklearn.svm import SVC
        >>> import mer_lightning as mer
        >>> run = mer.train(settings={"data.root": "clips.csv"}, model=SVC(C=10), out="runs/b")
        >>> uf1 = run.metrics["uf1"]
    """
    from mer_lightning.runs.configure import configure

    with computing(trust_code):
        return launch(configure(as_layers(config, settings, model, out, resume))).run


def launch(config: Config) -> Result:
    """Trains an experiment here and writes its report, or submits it to SLURM."""
    from mer_lightning.launch import local
    from mer_lightning.report.run_report import present, write_report

    if config.launch.slurm:
        from mer_lightning.launch.slurm import submit

        result = submit(config, present)
    else:
        result = local.train(config)
    if result.metrics:
        write_report(result.run)
    return result


def prepare(config: Configs = None, settings: Settings | None = None, *, model: Any = None) -> dict[str, Any]:
    """Preprocesses an experiment's clips into the cache, and fetches its pretrained weights.

    `train` does both by itself. Call this to do them beforehand, such as on a machine that has a network.

    Args:
        config: A preset's name or a file of settings; or a list of them, of which the later ones win.
        settings: Settings by the names of `mer train`'s flags.
        model: The model, as for `train`. It decides which inputs are computed.

    Returns:
        A dictionary with the number of usable `clips`, the folder of the `cache`, whether `pretrained` weights were
        needed and are ready, and the `problems`, each with its `clip`, `kind` and `message`.

    Raises:
        BadSetting: If a setting is unknown, or its value is not allowed.
        UserError: If the data is missing, or has unusable clips and `data.skip_unusable` is not set.

    Example:
        >>> import mer_lightning as mer
        >>> mer.prepare(settings={"data.root": "clips.csv"}, model="Linear")["problems"]
        []
    """
    with computing():
        from mer_lightning.config.resolve import resolve
        from mer_lightning.training.preparing import fetch_weights, fill_cache

        resolved = resolve(as_layers(config, settings, model))
        data = fill_cache(resolved)
        corpus = data.load()
        for problem in corpus.problems:
            if problem.kind in ("unusable", "repaired", "doubtful", "ignored"):
                remark = " (left out)" if problem.kind == "unusable" else ""
                log.warning("%s: %s%s", problem.clip, problem.message, remark)
        try:
            has_weights = bool(fetch_weights(resolved, data))
        except UserError as error:  # this may be a compute node, and submitting fetches them too
            log.warning("%s", error)
            has_weights = False
    problems = list(map(asdict, corpus.problems))
    return {"clips": len(corpus.clips), "cache": data.cache, "pretrained": has_weights, "problems": problems}


def demo(settings: Settings | None = None, *, out: PathLike = DEMO_FOLDER) -> Run:
    """Trains and scores a small model on faces that it draws. It needs no dataset, account or GPU.

    The score shows only that the pipeline works, and says nothing of how well it reads people.

    Args:
        settings: Changes to the demo's settings, by the names of `mer train`'s flags.
        out: The run folder, which also gets the faces and the cache.

    Returns:
        The finished run.

    Raises:
        OtherRun: If `out` holds a run with other settings.

    Example:
        >>> import mer_lightning as mer
        >>> mer.demo().metrics["complete"]
        True
    """
    with computing():
        return train(demo_layers(as_path(out)), settings)


def demo_layers(out: Path) -> list[Layer]:
    """Draws the demo's faces into its folder, and returns its settings."""
    with importing():
        from mer_lightning.drawn_faces import write_dataset

    log.info("Drawing faces in %s.", out / "faces")
    micro = write_dataset(out / "faces" / "micro", subjects=8, clips=9)
    macro = write_dataset(out / "faces" / "macro", subjects=6, clips=6, macro=True)
    paths = {"data.root": micro, "source.root": macro, "data.cache": out / "cache", "out": out}
    # A model this small gains nothing from threads, and on a busy login node they wait for each other for minutes.
    return [Layer.read("demo"), Layer({"launch.threads": 1} | paths)]


def evaluate(
    model: PathLike,
    settings: Settings | None = None,
    *,
    out: PathLike | None = None,
    resume: bool = False,
    trust_code: bool = False,
) -> Run:
    """Scores a trained model on other data, with the model's own preprocessing. Classes are matched by name.

    Args:
        model: A run, whose models are averaged, one checkpoint, or `builtin`.
        settings: The data, such as `{"data": "SMIC", "data.root": "/data/SMIC"}`. With `"task": "spotting"`, or a
            dataset of long videos, the model is scored on finding their events.
        out: The folder for the predictions and scores; by default one in runs/.
        resume: Whether to reuse the stored folds of your own code, because it is the same experiment.
        trust_code: Whether to import and run the copy of the code that a run holds.

    Returns:
        The run, which has one fold.

    Raises:
        Leak: If the model was trained on one of the subjects.
        OtherRun: If `out` holds something else.
        UserError: If the data is missing, or a setting would change the model or its preprocessing.

    Example:
        >>> import mer_lightning as mer
        >>> run = mer.evaluate("runs/a", {"data.root": "other_people/manifest.csv"})
        >>> uf1 = run.metrics["uf1"]
    """
    from mer_lightning.runs.configure import configure

    with computing(trust_code):
        given = as_layers(None, settings, out=out, resume=resume)
        return launch(configure(evaluation_layers(as_path(model), given))).run


def evaluation_layers(model: Path, given: list[Layer]) -> list[Layer]:
    """Returns the settings of a run whose one fold tests the stored `model` on the `given` data."""
    from mer_lightning.config.merge import Tree
    from mer_lightning.config.model_defaults import add_long_videos
    from mer_lightning.models import Trained

    keys = Tree.of(given).origins
    fixed = {key.partition(".")[0] for key in keys} & {"model", "source", "final", "repeats"}
    fixed |= {key for key in keys if key.startswith(("preprocess", "protocol"))}
    fixed -= {"preprocess.align.yunet", "preprocess.map.crop"}
    require(not fixed, f"An evaluation uses the model as it was trained, so {', '.join(sorted(fixed))} cannot be set.")
    trained = Trained(os.fspath(model))
    only_tests = {"protocol.name": "test_only", "keep_weights": False}
    if Tree.of(add_long_videos(given)).values.get("task") == "spotting" and not trained.recipe.is_timed:
        yunet = {"preprocess.align.yunet": trained.recipe.align.yunet}
        return [Layer({"model": "Rules", "recogniser": str(model)} | only_tests | yunet), *given]
    recipe = trained.recipe.to_dict()
    if trained.fps and not recipe["window"]["fps"] and recipe["window"]["span"] in ("apex", "first"):
        recipe["window"]["fps"] = trained.fps  # the window must cover the same time at another frame rate
    stored: dict[str, Any] = {"model": "Trained", "model.initial_weights": str(model), "preprocess": recipe}
    trained_task = trained.members[0].task
    asked = Tree.of([Layer(trained_task.primary.settings()), *given]).values["task"]
    parts = {part.name: part for part in (trained_task.primary, trained_task.secondary, trained_task) if part}
    require(
        asked in parts or trained.task != trained_task,
        f"This model gives {trained_task.name}, and no {asked}. Leave out --task.",
    )
    stored |= parts[asked].settings() if asked in parts else {}
    return [Layer(stored | only_tests), *given]


def sweep(
    space: PathLike | Mapping[str, Any],
    settings: Settings | None = None,
    *,
    config: Configs = None,
    model: Any = None,
    count: int | None = None,
    out: PathLike | None = None,
    resume: bool = False,
    trust_code: bool = False,
) -> pd.DataFrame:
    """Runs or resumes a sweep, which trains one run for each choice of settings.

    Args:
        space: A shipped sweep's name, a W&B sweep file or its dictionary, or a grid such as `{"model.C": [1, 10]}`.
        settings: Settings for all the trials, as for `train`.
        config: Presets or files for all the trials.
        model: The model, as for `train`.
        count: The number of trials in all; by default the whole grid, or the file's `run_cap`.
        out: The sweep folder; by default `runs/sweep-<its name>`, with a number if that holds another sweep.
        resume: Whether to reuse the stored folds of your own code, because it is the same experiment.
        trust_code: Whether to import and run the copy of the code that a run holds.

    Returns:
        A row for each trial, as from `compare`. The best score is optimistic, since it was picked on the test subjects;
        the column `corrected` allows for that.

    Raises:
        UserError: If the space is not valid, `out` holds another sweep, or no trial gets a score.

    Example:
        >>> from sklearn.svm import SVC
        >>> import mer_lightning as mer
        >>> trials = mer.sweep({"model.C": [1, 10]}, {"data.root": "clips.csv"}, model=SVC())
        >>> len(trials)
        2
    """
    from mer_lightning.comparison.numbers import as_table

    with computing(trust_code):
        folder = None if out is None else as_path(out)
        return as_table(run_sweep(space, as_layers(config, settings, model, resume=resume), count, folder)[1])


def run_sweep(
    space: PathLike | Mapping[str, Any], layers: list[Layer], count: int | None, out: Path | None
) -> tuple[Path, list[Group]]:
    """Does the work of `sweep` and `mer sweep`, and returns the folder and the comparison of its trials."""
    from mer_lightning.comparison.collecting import compare
    from mer_lightning.io.outputs import sweep_page
    from mer_lightning.report.comparison_page import comparison_page
    from mer_lightning.tuning.sweep import Sweep
    from mer_lightning.tuning.sweep_file import SweepFile

    file = SweepFile.of(space) if isinstance(space, Mapping) else SweepFile.read(space)
    running = Sweep(file, (out or Path("runs", f"sweep-{file.name}")).absolute(), layers, file.trials(count))
    if out is None:
        running = running.in_default_folder()
    page = sweep_page(running.folder)
    running.run()
    require(any(trial.values for trial in running.trials()), f"No trial in {running.folder} has a score.")
    comparison = compare([running.folder])
    page.write(comparison_page(comparison))
    return running.folder, comparison
