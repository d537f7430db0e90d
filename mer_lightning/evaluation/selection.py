"""Comparing runs that were scored on the same subjects, and correcting the best of them for having been picked."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mer_lightning.evaluation import bootstrap

_FEWEST_RESAMPLES = 100


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


def corrected_for_selection(runs: Sequence[np.ndarray]) -> Estimate | None:
    """The UF1 to expect of "try these and take the best" (Tsamardinos et al. 2018), from each run's `confusions`.

    The best run on a bootstrap sample of subjects is scored on the subjects that the sample left out. None if there
    are too few subjects for both sides to hold every class.
    """
    draws = bootstrap.draw_subjects(runs[0][0].sum(-1), both_sides=True)
    if len(draws) < _FEWEST_RESAMPLES:
        return None
    drawn, left_out = (
        np.array([bootstrap.resampled(counts, weights)["uf1"] for counts in runs]) for weights in (draws, draws == 0)
    )
    scores = left_out[drawn.argmax(0), np.arange(len(draws))]
    return Estimate(float(scores.mean()), *bootstrap.interval(scores))


def verdict(difference: Estimate) -> str:
    return "better" if difference.low > 0 else "worse" if difference.high < 0 else "no clear difference"
