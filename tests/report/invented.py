"""Run folders with invented predictions."""

import random

from mer_lightning.config.identity import Identity
from mer_lightning.io.files import write_csv
from mer_lightning.own_code import Code
from mer_lightning.runs.opening import open_run
from mer_lightning.runs.pooling import pool

CLASSES = ["negative", "positive", "surprise"]
ODD = "=cmd|<img src=x onerror=alert(1)> & 5%_{a}"
ODD_CLIP = "</script><b>x"


def invent_run(
    config, folder, skill, subjects=12, finished=None, relabel=False, validation=None, seeds=1, datasets=("d",), **model
):
    """A run folder whose predictions are right with probability `skill`, and otherwise random."""
    settings = config.changed(out=str(folder)).settings
    settings["model"]["init_args"] |= model
    folds = [f"held_out_s{i}" for i in range(subjects)] if validation is None else ["official"]
    numbers = list(range(settings["seed"], settings["seed"] + seeds))
    plan = {"data_id": "", "seeds": numbers, "folds": folds, "classes": CLASSES, "trained_on": "d"}
    plan["protocol"] = {"title": settings["protocol"]["name"], "has_own_validation": validation is not None}
    run = open_run(folder, Identity(settings, Code(), "", {}, {}), plan, may_reuse=True)
    rng = random.Random(folder.name)
    for fold_run in run.fold_runs[:finished]:
        i = folds.index(fold_run.fold)
        rows = []
        for clip in range(6):
            label = CLASSES[(clip + relabel) % 3]
            answer = label if rng.random() < skill else rng.choice(CLASSES)
            identity = {"dataset": datasets[i % len(datasets)], "subject": f"s{i}", "clip": f"{ODD_CLIP}{clip}"}
            rows.append(identity | {"seed": fold_run.seed, "fold": fold_run.fold, "label": label, "prediction": answer})
        curves = [{"epoch": n, "train/loss": 1 / n, "train/domain_accuracy": 0.5} for n in (1, 2, 3)]
        for name, table in (("test", rows), ("curves", curves), ("predictions", rows)):
            write_csv(fold_run.folder / f"{name}.csv", table)
        if settings["leak_gauge"]:
            write_csv(fold_run.folder / "leaked_predictions.csv", [row | {"prediction": row["label"]} for row in rows])
        if validation is not None:
            right = round(validation * len(rows))
            answers = [row | {"prediction": row["label"] if n < right else "other"} for n, row in enumerate(rows)]
            write_csv(fold_run.folder / "validation_predictions.csv", answers)
        fold_run.finish()
    pool(run)
    return run
