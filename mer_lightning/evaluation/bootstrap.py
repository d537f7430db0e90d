"""Uncertainty from resampling whole subjects, since one person's clips are not independent."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from mer_lightning.evaluation.tasks import Task

RESAMPLES = 2000
FEWEST_PEOPLE = 3  # resampling fewer would give a falsely narrow interval


def draw_subjects(class_counts: np.ndarray, sizes: np.ndarray, both_sides: bool = False) -> np.ndarray:
    """How often each person is drawn in each resample: (resamples, people), from counts (people, classes).

    `sizes` are those of `counts_by_person`. A resample that lacks a class is redrawn; with `both_sides`, also one whose
    undrawn people lack a class. If that is next to impossible, fewer resamples come back, or none.
    """
    rng = np.random.default_rng(0)
    counts = class_counts[:, class_counts.any(0)]
    kept = np.empty((0, len(sizes)))
    for _ in range(25):
        draws = rng.multinomial(sizes.sum(), sizes / sizes.sum(), RESAMPLES).astype(float)
        valid = (draws @ counts).all(1)
        if both_sides:
            valid &= (left_out(draws, sizes) @ counts).all(1)
        kept = np.concatenate([kept, draws[valid]])
        if len(kept) >= RESAMPLES:
            break
    return kept[:RESAMPLES]


def left_out(draws: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The weight of each person outside a resample: 1 or 0, or for a place of several, how many are expected."""
    return sizes * (1 - 1 / sizes) ** draws


def resampled(task: "Task", counts: np.ndarray, draws: np.ndarray) -> dict[str, np.ndarray]:
    """Each resample's scores, averaged over seeds, from counts (seeds, people, ...)."""
    return {name: values.mean(1) for name, values in task.scores(np.tensordot(draws, counts, (1, 1))).items()}


def interval(samples: np.ndarray) -> list[float]:
    """The ends of the central 95% of the samples."""
    return np.percentile(samples, [2.5, 97.5]).tolist()
