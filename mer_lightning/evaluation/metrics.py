"""Scores of predictions pooled over folds, as MEGC2019 defines them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torchmetrics.functional.classification import multiclass_f1_score, multiclass_recall

from mer_lightning.errors import require
from mer_lightning.evaluation import bootstrap
from mer_lightning.evaluation.predictions import Prediction, by_seed, classes_of, confusions

FORMAT_VERSION = 1
_SCORES = ("uf1", "uar", "accuracy")


def pooled(rows: Sequence[Prediction]) -> dict[str, Any]:
    """UF1, UAR and accuracy of each seed's clips, averaged over the seeds, and the number of clips."""
    code = {name: i for i, name in enumerate(classes_of(rows))}
    size, each = max(len(code), 2), []
    for own in by_seed(rows).values():
        true = torch.tensor([code[row.label] for row in own])
        predicted = torch.tensor([code[row.prediction] for row in own])
        present = true.unique()  # recall is undefined for a class with no true clip
        f1 = multiclass_f1_score(predicted, true, size, average=None)[present]
        recall = multiclass_recall(predicted, true, size, average=None)[present]
        each.append([f1.double().mean(), recall.double().mean(), (predicted == true).double().mean()])
    means = np.mean(each, 0).round(7).tolist()
    return dict(zip(_SCORES, means, strict=True)) | {"n": len(rows) // len(each)}


def _grouped(rows: Sequence[Prediction], key: Callable[[Prediction], str]) -> dict[str, list[Prediction]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return dict(sorted(groups.items()))


def score(rows: Sequence[Prediction]) -> dict[str, Any]:
    """What `metrics.json` holds; docs/runs.md describes each key."""
    seeds = by_seed(rows)
    first_seed, first = next(iter(seeds.items()))
    for seed, own in seeds.items():
        differing = {(row.name, row.label) for row in own} ^ {(row.name, row.label) for row in first}
        require(
            not differing,
            f"Seeds {first_seed} and {seed} differ in clips or labels, such as {min(differing, default=[''])[0]}. "
            "Scores are averaged only over seeds that cover the same clips.",
        )
    classes = classes_of(rows)
    counts = confusions(rows, classes)
    majority = Counter(sorted(row.label for row in first)).most_common(1)[0][0]
    per_seed = {seed: pooled(own) for seed, own in seeds.items()}
    subjects = {
        person: {"n": len(own) // len(seeds), "accuracy": sum(row.label == row.prediction for row in own) / len(own)}
        for person, own in _grouped([row for row in rows if row.subject], lambda row: row.person).items()
    }
    metrics = {
        "format_version": FORMAT_VERSION,
        **pooled(rows),
        "subject_mean_accuracy": np.mean([s["accuracy"] for s in subjects.values()]).item() if subjects else None,
        "intervals": _intervals(counts),
        "majority": {"class": majority, **pooled([replace(row, prediction=majority) for row in first])},
        "classes": classes,
        "confusion": counts.sum(1).mean(0).tolist(),
        "per_seed": per_seed,
        "seed_std": None,
        "per_dataset": {name: pooled(own) for name, own in _grouped(rows, lambda row: row.dataset).items() if name},
        "per_subject": subjects,
        "collapsed": sorted({f"seed_{row.seed}/{row.collapsed}" for row in rows if row.collapsed}),
    }
    if len(seeds) > 1:
        metrics["seed_std"] = {name: np.std([s[name] for s in per_seed.values()], ddof=1).item() for name in _SCORES}
    if 0 < sum(row.duplicate for row in rows) < len(rows):
        metrics["without_duplicates"] = pooled([row for row in rows if not row.duplicate])
    return metrics


def _intervals(counts: np.ndarray) -> dict[str, list[float]] | None:
    if counts.shape[1] < 3:  # resampling so few people would give a falsely narrow range
        return None
    draws = bootstrap.draw_subjects(counts[0].sum(-1))
    samples = bootstrap.resampled(counts, draws)
    accuracies = (np.trace(counts, axis1=2, axis2=3) / counts.sum((2, 3))).mean(0)
    samples["subject_mean_accuracy"] = draws @ accuracies / len(accuracies)
    return {name: bootstrap.interval(values) for name, values in samples.items()} if len(draws) else None
