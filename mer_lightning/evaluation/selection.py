"""Comparing runs that were scored on the same subjects, and correcting the best of them for having been picked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mer_lightning.evaluation import bootstrap
from mer_lightning.evaluation.tasks import Task

_FEWEST_RESAMPLES = 100


@dataclass(frozen=True)
class Estimate:
    """A value, and the ends of its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        """Whether the interval lies wholly on one side of zero, as that of a clear difference does."""
        return not self.low <= 0 <= self.high


def corrected_for_selection(task: Task, runs: Sequence[np.ndarray], sizes: np.ndarray) -> Estimate | None:
    """The main score to expect of "try these and take the best" (after Tsamardinos et al. 2018), from their counts.

    The best run on a bootstrap sample of subjects is scored on the subjects that the sample left out, and so is the
    best run overall. Only the gap between the two is subtracted, since few subjects score low whatever is chosen.
    None if there are too few subjects for both sides to hold every class.
    """
    draws = bootstrap.draw_subjects(task.support(runs[0][0]), sizes, both_sides=True)
    if len(draws) < _FEWEST_RESAMPLES:
        return None

    sign = task.sign(task.main)  # so that more is better below

    def scores(weights: np.ndarray) -> np.ndarray:
        """Each run's score (runs, resamples) with these weights of the people, so that more is better."""
        return sign * np.array([bootstrap.resampled(task, counts, weights)[task.main] for counts in runs])

    overall = scores(sizes[None])[:, 0]
    drawn = scores(draws)
    left_out = scores(bootstrap.left_out(draws, sizes))
    chosen = left_out[drawn.argmax(0), np.arange(len(draws))]
    gap = max(0.0, float((left_out[overall.argmax()] - chosen).mean()))
    value = float(overall.max()) - gap
    return Estimate(sign * value, *bootstrap.interval((sign * (chosen - chosen.mean() + value)).clip(*task.limits)))


def verdict(difference: Estimate, sign: int) -> str:
    """What a paired difference says of a run. `sign` is that of the score, which is −1 for an error."""
    if not difference.excludes_zero:
        return "no clear difference"
    return "better" if sign * difference.value > 0 else "worse"


# How far apart the scores of runs on the same clips must be before the difference is more than luck.
#
# A difference has two sources of luck: who the subjects are, and how each fold's training went. Each gives a margin,
# and the wider one counts. docs/compare.md describes the method, and benchmarks/verdicts.py measures it.

_LEVEL = 0.05


class Margins(NamedTuple):
    """Half the width (runs, runs) of each pair's interval, by each source of luck.

    That of `training` is infinite for a run of one seed and one fold, which shows nothing of it.
    """

    subjects: np.ndarray
    training: np.ndarray


def margins(
    task: Task, runs: Sequence[np.ndarray], sizes: np.ndarray, by_fold: Sequence[np.ndarray], comparisons: int
) -> Margins:
    """The margins of every pair of runs, which allow for this many `comparisons` (Bonferroni).

    Args:
        runs: Each one's counts (seeds, people, ...), and `sizes`, from `counts_by_person`.
        by_fold: Each one's counts (seeds, folds, ...).
    """
    return Margins(_over_subjects(task, runs, sizes, comparisons), _over_training(task, by_fold, comparisons))


def _over_subjects(task: Task, runs: Sequence[np.ndarray], sizes: np.ndarray, comparisons: int) -> np.ndarray:
    """The margins (runs, runs) from resampling the subjects, and each run's seeds."""
    people = sizes.sum()
    draws = bootstrap.draw_subjects(task.support(runs[0][0]), sizes)
    rng = np.random.default_rng(0)
    samples = []
    for counts in runs:
        scores = task.scores(np.tensordot(draws, counts, (1, 1)))[task.main]
        samples.append(np.take_along_axis(scores, rng.integers(len(counts), size=scores.shape), 1).mean(1))
    variance = _variance_of_differences(np.array(samples)) * people / (people - 1)
    return _quantile(people - 1, comparisons) * np.sqrt(variance)


def _over_training(task: Task, runs: Sequence[np.ndarray], comparisons: int) -> np.ndarray:
    """The margins (runs, runs) from the luck that each fold's model has, and all its subjects share.

    A pair's few folds measure that luck so roughly that Student's t for many comparisons is enormous. All the runs
    together measure it well, so the allowance for many comparisons rests on their typical luck. A pair's margin is
    never less than its own would be alone, and never more than its own with the whole allowance.
    """
    from scipy.special import chdtri

    variance, freedom = _luck_of_training(task, runs)
    is_known = freedom > 0
    pairs = np.triu(is_known, 1)
    if not pairs.any():
        return np.full(variance.shape, np.inf)
    seeds = np.array([len(counts) for counts in runs])
    share = 1 / seeds + 1 / seeds[:, None]  # of one seed's variance, which a pair's difference has
    # A median, so that a few unstable runs widen nobody else's interval. Half of such estimates fall below chi²'s own.
    typical = np.median((variance / share * freedom / chdtri(freedom, 0.5))[pairs])
    together = _quantile(freedom[pairs].min() * pairs.any(1).sum(), comparisons) * np.sqrt(typical * share)
    alone, at_most = (_quantile(freedom, count) * np.sqrt(variance) for count in (1, comparisons))
    return np.where(is_known, together.clip(alone, at_most), np.inf)


def _luck_of_training(task: Task, runs: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The variance (runs, runs) that training gives each pair's difference, and its degrees of freedom.

    Several seeds show it directly. With one, it comes from a jackknife over the folds.
    """
    folds = runs[0].shape[1]
    seeds = np.array([len(counts) for counts in runs])
    own = np.array([_variance_over_seeds(task, counts) for counts in runs])
    error = 1 / (seeds**2 * folds * np.maximum(seeds - 1, 1))
    freedom = (1 / seeds + 1 / seeds[:, None]) ** 2 / (error + error[:, None])  # Satterthwaite's, for equal luck
    has_one_seed = (seeds == 1) | (seeds[:, None] == 1)
    return (
        np.where(has_one_seed, _variance_over_folds(task, runs), own + own[:, None]),
        np.where(has_one_seed, folds - 1, freedom),
    )


def _variance_over_seeds(task: Task, counts: np.ndarray) -> float:
    """The variance of a run's mean score, from how each fold's seeds move it. `counts` are (seeds, folds, ...)."""
    if len(counts) == 1:
        return 0.0
    mean = counts.mean(0)
    scores = task.scores(mean.sum(0) - mean + counts)[task.main]
    return float(scores.var(0, ddof=1).sum() / len(counts))


def _variance_over_folds(task: Task, runs: Sequence[np.ndarray]) -> np.ndarray | float:
    """The jackknife's variance (runs, runs) of each pair's difference, from leaving out each fold."""
    folds = runs[0].shape[1]
    if folds == 1:
        return 0.0
    without_each = np.array([task.scores(counts.sum(1, keepdims=True) - counts)[task.main].mean(0) for counts in runs])
    return _variance_of_differences(without_each) * (folds - 1)


def _variance_of_differences(samples: np.ndarray) -> np.ndarray:
    """The variance (runs, runs) of each pair's difference, from scores (runs, samples)."""
    covariance = np.atleast_2d(np.cov(samples, bias=True))
    own = np.diagonal(covariance)
    return (own + own[:, None] - 2 * covariance).clip(0)


def _quantile(freedom: np.ndarray | float, comparisons: int) -> np.ndarray:
    """Student's t for so many degrees of freedom, at which all the `comparisons` hold together at 95%."""
    from scipy.special import stdtrit

    return stdtrit(freedom, 1 - _LEVEL / 2 / comparisons)
