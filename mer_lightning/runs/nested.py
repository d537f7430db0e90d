"""Nested selection: a sweep's run in which each fold is that of the trial that was best on its validation subjects."""

import json
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mer_lightning.config.defining import defining
from mer_lightning.io import layout
from mer_lightning.io.files import digest, locked, read_csv, write_json
from mer_lightning.progress import log
from mer_lightning.runs.fold_run import FoldRun
from mer_lightning.runs.pooling import is_complete, pool, results
from mer_lightning.runs.run import Run, readable_run
from mer_lightning.runs.sweep_folder import NESTED, is_sweep
from mer_lightning.runs.tuned import AS_A_TRIAL

_VALIDATED = layout.OTHER_PREDICTIONS["validation"]


def write_nested(sweep: Path) -> None:
    """Writes or renews a sweep's run `nested`, if its trials have validation subjects to choose by."""
    trials = _find_trials(sweep)
    seeds = sorted({seed for trial in trials for seed in trial.record["seeds"]})
    if len(trials) < 2 or sum(len(trial.record["seeds"]) for trial in trials) == len(seeds):
        return
    folds = trials[0].record["folds"]
    if len({_describe_split(trial) for trial in trials}) > 1:
        log.warning("The trials of %s differ in their folds or labels, so there is no nested score.", sweep)
        return
    chosen = [_choose(trials, seed, fold) for seed in seeds for fold in folds]
    identity = digest([[one.identity, one.record()["checksums"]] for one in chosen] + [len(trials)])
    folder = sweep / NESTED
    with locked(sweep / f".{NESTED}{layout.LOCK}"):
        earlier = readable_run(folder)
        if earlier and earlier.identity == identity and is_complete(earlier):
            return
        if folder.exists() and not (earlier and NESTED in earlier.record):
            log.warning("%s is not a run of ours, so there is no nested score. Move it away.", folder)
            return
        for stale in folder.glob("seed_*/"):
            shutil.rmtree(stale)
        flat = [defining(trial.settings) for trial in trials]
        swept = [key for key in flat[0] if any(one.get(key) != flat[0][key] for one in flat)]
        _write(folder, {"id": identity[:10], "identity": identity, "seeds": seeds, "swept": swept}, chosen)


def _find_trials(sweep: Path) -> list[Run]:
    """Lists the finished trials that have a validation split, in an order that their settings alone decide."""
    folders = [folder for folder in sweep.glob("*/") if folder.name != NESTED] if is_sweep(sweep) else []
    runs = [run for run in map(readable_run, folders) if run and run.settings["protocol"].get("validation")]
    whole = [
        run for run in runs if not run.protocol["has_own_validation"] and all(one.finished for one in run.fold_runs)
    ]
    return sorted(whole, key=lambda run: json.dumps(defining(run.settings), sort_keys=True))


def _describe_split(trial: Run) -> str:
    fold_runs = [trial.fold_run(trial.record["seeds"][0], fold) for fold in trial.record["folds"]]
    return digest([read_csv(one.folder / layout.CLIPS[side]) for one in fold_runs for side in ("validation", "test")])


def _choose(trials: Sequence[Run], seed: int, fold: str) -> FoldRun:
    """Picks a fold's best trial. It reads nothing but that fold's validation predictions, and the first wins a tie."""
    task = trials[0].task.primary

    def score(fold_run: FoldRun) -> float:
        rows = read_csv(fold_run.folder / _VALIDATED)
        labels, predictions = ([row[column] for row in rows] for column in task.columns)
        classes = task.classes([*labels, *predictions])
        true, given = (task.targets(names, classes) for names in (labels, predictions))
        return task.sign(task.main) * task.scores_of(true, given, len(classes))[task.main]

    return max((trial.fold_run(seed, fold) for trial in trials if seed in trial.record["seeds"]), key=score)


def _write(folder: Path, own: dict[str, Any], chosen: Sequence[FoldRun]) -> None:
    """Makes a run of copies of the folds' tables. Their weights stay with the trials, whose inputs may differ."""
    runs = [Run(trial) for trial, _ in Counter(one.run for one in chosen).most_common()]
    # If we have tuned any of the chosen models ourselves, that mark must stay.
    base = next((run for run in runs if (found := results(run)) and found.metrics["tuned"] != AS_A_TRIAL), runs[0])
    own |= {NESTED: {one.name: one.run.name for one in chosen}}
    settings = base.settings | {"keep_weights": False, "repeats": len(own["seeds"]), "seed": own["seeds"][0]}
    record = {name: value for name, value in base.record.items() if name not in ("checksums", "applied_alpha", "wandb")}
    write_json(folder / layout.RUN, record | own | {"settings": settings})
    for name in (layout.FOLDS, layout.PROBLEMS):
        shutil.copy(base.folder / name, folder)
    if (base.folder / layout.CODE).is_dir():
        shutil.copytree(base.folder / layout.CODE, folder / layout.CODE, dirs_exist_ok=True)
    nested = Run(folder)
    for source in chosen:
        copy = nested.fold_run(source.seed, source.fold)
        copy.begin()
        for table in (source.folder / name for name in layout.FOLD_TABLES):
            if table.exists():
                shutil.copy(table, copy.folder)
        dropped = "identity", "checksums", "weights", "embeddings"
        copy.finish(**{name: value for name, value in source.record().items() if name not in dropped})
    pool(nested)
