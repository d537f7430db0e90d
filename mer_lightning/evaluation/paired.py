"""How far apart the scores of runs on the same clips must be before the difference is more than luck."""

from collections.abc import Sequence

import numpy as np

from mer_lightning.evaluation import bootstrap
from mer_lightning.evaluation.tasks import Task

_LEVEL = 0.05


def margins(
    task: Task, runs: Sequence[np.ndarray], sizes: np.ndarray, by_fold: Sequence[np.ndarray], comparisons: int
) -> np.ndarray:
    """Half the width (runs, runs) of each pair's interval. All the `comparisons` hold together at 95% (Bonferroni).

    It comes from resampling subjects, and each run's seeds. One seed shows nothing of the luck of training, but each
    fold's model has its own: then the margin is at least that of a jackknife over the folds. It is infinite if there
    is also only one fold.

    Args:
        runs: Each one's counts (seeds, people, ...), and `sizes`, from `counts_by_person`.
        by_fold: Each one's counts (seeds, folds, ...).
    """
    people = sizes.sum()
    draws = bootstrap.draw_subjects(task.support(runs[0][0]), sizes)
    rng = np.random.default_rng(0)
    samples = np.array([_resampled(task, counts, draws, rng) for counts in runs])
    result = _quantile(people, comparisons) * _spread_of_differences(samples) * np.sqrt(people / (people - 1))
    has_one_seed = np.array([len(counts) == 1 for counts in runs])
    return np.where(
        has_one_seed | has_one_seed[:, None], np.maximum(result, _over_folds(task, by_fold, comparisons)), result
    )


def _resampled(task: Task, counts: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    scores = task.scores(np.tensordot(draws, counts, (1, 1)))[task.main]
    return np.take_along_axis(scores, rng.integers(len(counts), size=scores.shape), 1).mean(1)


def _over_folds(task: Task, runs: Sequence[np.ndarray], comparisons: int) -> np.ndarray | float:
    folds = runs[0].shape[1]
    if folds == 1:
        return np.inf
    without_each = np.array([task.scores(counts.sum(1, keepdims=True) - counts)[task.main].mean(0) for counts in runs])
    return _quantile(folds, comparisons) * _spread_of_differences(without_each) * np.sqrt(folds - 1)


def _spread_of_differences(samples: np.ndarray) -> np.ndarray:
    """The standard deviation (runs, runs) of each pair's difference, from scores (runs, samples)."""
    covariance = np.atleast_2d(np.cov(samples, bias=True))
    own = np.diagonal(covariance)
    return np.sqrt((own + own[:, None] - 2 * covariance).clip(0))


def _quantile(count: int, comparisons: int) -> float:
    """Student's, for a spread that is estimated from `count` values."""
    from scipy.special import stdtrit

    return float(stdtrit(count - 1, 1 - _LEVEL / 2 / comparisons))
