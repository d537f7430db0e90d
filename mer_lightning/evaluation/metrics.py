"""Scores of predictions pooled over folds, as MEGC2019 defines them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mer_lightning.errors import require
from mer_lightning.evaluation import bootstrap
from mer_lightning.evaluation.predictions import Prediction, by_seed, classes_of, confusions

FORMAT_VERSION = 1
_SCORES = ("uf1", "uar", "accuracy")


def pooled(rows: Sequence[Prediction]) -> dict[str, Any]:
    """UF1, UAR and accuracy of each seed's clips, averaged over the seeds, and the number of clips."""
    code = {name: i for i, name in enumerate(classes_of(rows))}
    seeds = {seed: i for i, seed in enumerate({row.seed: None for row in rows})}
    counts = np.zeros((len(seeds), len(code), len(code)))
    for (seed, label, prediction), count in Counter((row.seed, row.label, row.prediction) for row in rows).items():
        counts[seeds[seed], code[label], code[prediction]] = count
    scores = bootstrap.scores(counts)
    return {name: round(float(scores[name].mean()), 7) for name in _SCORES} | {"n": len(rows) // len(seeds)}


def _grouped(rows: Sequence[Prediction], key: Callable[[Prediction], str]) -> dict[str, list[Prediction]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return dict(sorted(groups.items()))


def score(rows: Sequence[Prediction], unlearnable: Sequence[str] | None = None) -> dict[str, Any]:
    """What `metrics.json` holds; docs/runs.md describes each key. A run knows its `unlearnable` classes."""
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
    (counts,), sizes = confusions([rows], classes)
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
        "intervals": _intervals(counts, sizes),
        "majority": {"class": majority, **pooled([replace(row, prediction=majority) for row in first])},
        "classes": classes,
        "confusion": np.tensordot(sizes, counts, (0, 1)).mean(0).tolist(),
        "per_seed": per_seed,
        "seed_std": None,
        "per_dataset": {name: pooled(own) for name, own in _grouped(rows, lambda row: row.dataset).items() if name},
        "per_subject": subjects,
        "collapsed": sorted({f"seed_{row.seed}/{row.collapsed}" for row in rows if row.collapsed}),
        **unlearnable_scores(rows, unlearnable),
    }
    if len(seeds) > 1:
        metrics["seed_std"] = {name: np.std([s[name] for s in per_seed.values()], ddof=1).item() for name in _SCORES}
    if 0 < sum(row.duplicate for row in rows) < len(rows):
        metrics["without_duplicates"] = pooled([row for row in rows if not row.duplicate])
    return metrics


def unlearnable_scores(rows: Sequence[Prediction], classes: Sequence[str] | None = None) -> dict[str, Any]:
    """The classes that are tested on with no training clip, by default those of one subject; and the others' score."""
    labels = {row.label for row in rows}
    if classes is None:
        people = Counter(label for label, _ in {(row.label, row.person) for row in rows})
        has_subjects = len({row.person for row in rows if row.subject}) > 1
        of_unknown_people = {row.label for row in rows if not row.subject}
        classes = [label for label in labels - of_unknown_people if people[label] == 1 and has_subjects]
    result: dict[str, Any] = {"unlearnable": sorted(labels.intersection(classes))}
    others = [row for row in rows if row.label not in classes]
    if result["unlearnable"] and others:
        result["without_unlearnable"] = pooled(others)
    return result


def _intervals(counts: np.ndarray, sizes: np.ndarray) -> dict[str, list[float]] | None:
    if sizes.sum() < 3:  # resampling so few people would give a falsely narrow range
        return None
    draws = bootstrap.draw_subjects(counts[0].sum(-1), sizes)
    samples = bootstrap.resampled(counts, draws)
    accuracies = (np.trace(counts, axis1=2, axis2=3) / counts.sum((2, 3))).mean(0)
    samples["subject_mean_accuracy"] = draws @ accuracies / sizes.sum()
    return {name: bootstrap.interval(values) for name, values in samples.items()} if len(draws) else None
