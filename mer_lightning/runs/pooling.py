"""Pooling a run's finished folds into its predictions and its score."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from mer_lightning.errors import Damaged, require
from mer_lightning.evaluation.metrics import as_predictions, score, unlearnable_scores
from mer_lightning.io import layout
from mer_lightning.io.files import checksums, is_intact, locked, read_csv, read_json, write_csv, write_json
from mer_lightning.runs.applied_alpha import summarised
from mer_lightning.runs.fold_run import CLIP_COLUMNS, FoldRun, clips_hash
from mer_lightning.runs.run import Run
from mer_lightning.runs.size import size_of
from mer_lightning.runs.tuned import why_trial_is_tuned, why_tuned

_POOLED = (layout.METRICS, layout.PREDICTIONS, layout.CURVES)


def _folds_to_score(run: Run) -> list[FoldRun]:
    """The finished folds of the furthest seed, in every seed that has them all."""
    finished = [fold_run for fold_run in run.fold_runs if fold_run.finished]
    folds = {seed: {fold_run.fold for fold_run in finished if fold_run.seed == seed} for seed in run.record["seeds"]}
    most = max(folds.values(), key=len)
    return [fold_run for fold_run in finished if fold_run.fold in most and most <= folds[fold_run.seed]]


def about_run(run: Run, fold_runs: Sequence[FoldRun], rows: Sequence[Mapping[str, str]]) -> dict[str, Any]:
    """The part of `metrics.json` that the predictions alone cannot tell."""
    result: dict[str, Any] = {
        "complete": len(fold_runs) == len(run.fold_runs),
        "folds": {"scored": len(fold_runs), "total": len(run.fold_runs)},
        "protocol": run.settings["protocol"]["name"],
        "trained_on": run.trained_on,
        "tuned": why_tuned(run, as_predictions(rows, run.task)),
    }
    if (size := size_of(run)).classes:
        result |= {"parameters": size.parameters, "flops": size.flops}
    if alphas := run.record.get("applied_alpha", {}).get("data"):
        result["applied_alpha"] = summarised(alphas.values())
    others = {name: _other_rows(name, fold_runs) for name in ("rules", "guess")}
    others["leaked"] = list(map(dict, run.task.add_leaks(_other_rows("leaked", fold_runs))))
    # The validation clips of subject folds overlap, so only a protocol's own are pooled.
    if run.protocol["has_own_validation"] and (validation := _other_rows("validation", fold_runs)):
        others = {"validation": validation, "test_with_validation": [*map(dict, rows), *validation]} | others
    for key, other_rows in others.items():
        if other_rows:
            scores = score(as_predictions(other_rows, run.task), run.task)
            names = dict.fromkeys((*run.task.titles, *run.task.shown_titles, "n", "intervals", "per_dataset"))
            result[key] = {name: scores[name] for name in names if name in scores}
    if "guess" in result:  # it is a higher floor than finding nothing
        result["majority"] = {"class": "an event at the usual place", **result["guess"]}
    return result


def _other_rows(name: str, fold_runs: Sequence[FoldRun]) -> list[dict[str, str]]:
    paths = [fold_run.folder / layout.OTHER_PREDICTIONS[name] for fold_run in fold_runs]
    return [row for path in paths if path.exists() for row in read_csv(path)]


def run_metrics(run: Run, fold_runs: Sequence[FoldRun], rows: Sequence[Mapping[str, str]]) -> dict[str, Any]:
    return score(as_predictions(rows, run.task), run.task, run.record.get("unlearnable")) | about_run(
        run, fold_runs, rows
    )


def mean_curves(fold_runs: Sequence[FoldRun]) -> list[dict[str, float]]:
    """Returns each epoch's logged values, averaged over folds and seeds."""
    return _mean_by_epoch([row for fold_run in fold_runs for row in read_csv(fold_run.folder / layout.CURVES)])


def _mean_by_epoch(rows: Sequence[Mapping[str, Any]]) -> list[dict[str, float]]:
    means = pd.DataFrame(rows).apply(pd.to_numeric).astype(float).groupby("epoch", as_index=False).mean()
    # A value that only some folds have logged has no mean.
    return means.dropna(axis="columns").to_dict("records")


@dataclass(frozen=True)
class Results:
    """A run's pooled results, as its `metrics.json`, `predictions.csv` and `curves.csv` hold them."""

    metrics: dict[str, Any]
    rows: list[dict[str, str]]
    curves: list[dict[str, float]]

    def __post_init__(self) -> None:
        for row in self.rows if self.metrics["tuned"] else ():
            row["tuned"] = "True"  # so that the mark goes wherever the table is copied


def results(run: Run) -> Results | None:
    """Returns a run's results, or None without a prediction.

    They come from its own files if those are whole and complete, and else from its folds.
    """
    return _stored(run) or of_folds(run, _folds_to_score(run))


def _require_each_clip_once(run: Run, rows: Sequence[Mapping[str, str]], is_whole: bool) -> None:
    """Refuses to score a clip twice in one seed, or to call a run whole that lacks one of its test clips."""
    by_seed = defaultdict(list)
    for row in rows:
        by_seed[row["seed"]].append(tuple(row[column] for column in CLIP_COLUMNS))
    way = "Its folds are not of one split, so it has no score. Train it again into another --out."
    for names in by_seed.values():
        ((name, count),) = Counter(names).most_common(1)
        require(count == 1, f"{run.folder} tests on {'/'.join(name)} {count} times. {way}", Damaged)
        if is_whole and run.record.get("test_clips", clips_hash(names)) != clips_hash(names):
            raise Damaged(f"{run.folder} has not scored exactly the test clips of its protocol. {way}")


def is_complete(run: Run) -> bool:
    found = results(run)
    return found is not None and found.metrics["complete"]


def stored_metrics(run: Run) -> dict[str, Any] | None:
    """Returns a finished run's `metrics.json`, if that is whole. It needs none of the user's code."""
    is_whole = "checksums" in run.record and is_intact(run.folder, run.record["checksums"])
    metrics = read_json(run.folder / layout.METRICS) if is_whole else {}
    return metrics if metrics.get("folds", {}).get("scored") == len(run.fold_runs) else None


def _stored(run: Run) -> Results | None:
    try:
        if not (metrics := stored_metrics(run)):
            return None
        rows = read_csv(run.folder / layout.PREDICTIONS)
        curves = [{name: float(row[name]) for name in row} for row in read_csv(run.folder / layout.CURVES)]
    except (FileNotFoundError, Damaged, ValueError):
        return None
    if len(rows) != metrics["n"] * len(run.record["seeds"]):
        return None
    _require_each_clip_once(run, rows, is_whole=True)
    if "unlearnable" not in metrics:
        metrics |= unlearnable_scores(run.task, as_predictions(rows))
    if "tuned" not in metrics:
        metrics["tuned"] = why_tuned(run, as_predictions(rows, run.task))
    metrics["tuned"] = metrics["tuned"] or why_trial_is_tuned(run)
    metrics = {"trained_on": run.trained_on, "collapsed": []} | metrics
    return Results(metrics, rows, curves)


def of_folds(run: Run, fold_runs: Sequence[FoldRun]) -> Results | None:
    """Pools the results of these finished folds; None if they have no prediction."""
    rows = [row for fold_run in fold_runs for row in read_csv(fold_run.folder / layout.PREDICTIONS)]
    _require_each_clip_once(run, rows, is_whole=len(fold_runs) == len(run.fold_runs))
    return Results(run_metrics(run, fold_runs, rows), rows, mean_curves(fold_runs)) if rows else None


def of_seeds(runs: Sequence[Run]) -> Results:
    """The results of whole runs that differ only in their seeds, as if they were one run. A seed counts once."""
    owners = {seed: run for run in reversed(runs) for seed in run.record["seeds"]}
    found = {run: of_run for run in owners.values() if (of_run := results(run))}
    fold_runs = [
        fold_run for seed, run in sorted(owners.items()) for fold_run in run.fold_runs if fold_run.seed == seed
    ]
    rows = [row for seed, run in sorted(owners.items()) for row in found[run].rows if row["seed"] == str(seed)]
    metrics = found[runs[0]].metrics | run_metrics(runs[0], fold_runs, rows)
    metrics |= {"complete": True, "folds": {"scored": len(fold_runs), "total": len(fold_runs)}}
    return Results(metrics, rows, _mean_by_epoch([row for run in owners.values() for row in found[run].curves]))


def pool(run: Run) -> dict[str, Any] | None:
    """Writes the run's `Results` from its folds, and returns the metrics; None if no fold has a prediction."""
    with locked(run.folder / layout.LOCK):
        run = Run(run.folder)  # another job may have added seeds
        pooled = of_folds(run, _folds_to_score(run))
        if pooled is None:
            for name in (*_POOLED, *run.task.make_tables([])):
                (run.folder / name).unlink(missing_ok=True)
            return None
        store(run, pooled)
    return pooled.metrics


def store(run: Run, pooled: Results) -> None:
    """Writes the results into the run's folder, with their checksums."""
    write_csv(run.folder / layout.PREDICTIONS, pooled.rows)
    write_csv(run.folder / layout.CURVES, pooled.curves)
    for name, rows in run.task.make_tables(pooled.rows).items():
        write_csv(run.folder / name, rows)
    write_json(run.folder / layout.METRICS, pooled.metrics)
    write_json(run.folder / layout.RUN, run.record | {"checksums": checksums(run.folder, _POOLED)})


def caveats(metrics: Mapping[str, Any]) -> str:
    """Returns the warnings that go beside a run's score, if any."""
    found = ["tuned"] if metrics.get("tuned") else []
    if count := len(metrics.get("collapsed", ())):
        found.append("1 fold collapsed" if count == 1 else f"{count} folds collapsed")
    if classes := metrics.get("unlearnable"):
        found.append(f"{', '.join(map(repr, classes))} cannot be learned")
    return "; ".join(found)


def metrics_of_table(path: Path) -> dict[str, Any] | None:
    """Returns the stored metrics of a run's or a fold's own `predictions.csv`, and None for any other table.

    Such a table must hide neither missing folds nor lost rows.
    """
    if path.name != layout.PREDICTIONS:
        return None
    if Run.exists(path.parent):
        run = Run(path.parent)
        found = results(run)
    elif any(map(Run.exists, path.parents[2:3])):
        run = Run(path.parents[2])
        found = of_folds(
            run, [fold_run for fold_run in run.fold_runs if fold_run.folder == path.parent and fold_run.finished]
        )
    else:
        return None
    if found is None or _sorted(run, found.rows) != _sorted(run, read_csv(path)):
        raise Damaged(
            f"{path} is not what its run's folds predicted: it is damaged, edited or out of date. Its command with "
            "--resume writes it again; to score it as it is, copy it out of the run folder."
        )
    return found.metrics


def _sorted(run: Run, rows: Sequence[Mapping[str, str]]) -> list[list[str]]:
    columns = ["seed", "name", "label", "prediction", *(run.task.secondary.columns if run.task.secondary else ())]
    return sorted(as_predictions(rows, run.task)[columns].to_numpy().tolist())
