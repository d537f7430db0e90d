"""How far a run's confidence is from its accuracy: `python -m benchmarks.calibration RUN...`.

The calibration error is the mean gap between the two in ten equal bins of confidence. A few hundred clips leave a gap
even for a perfect model, so that is given too: the mean error if each answer were right as often as it claims.
"""

import sys

import numpy as np

import mer_lightning as mer
from mer_lightning.report.text import print_table


def calibration_error(confidence: np.ndarray, is_right: np.ndarray) -> float:
    bins = np.minimum(confidence * 10, 9).astype(int)
    return float(abs(np.bincount(bins, confidence - is_right)).sum() / len(confidence))


def _row(folder: str) -> list[str]:
    table = mer.Run(folder).predictions
    confidence = table.filter(regex="^p_").astype(float).max(axis=1).to_numpy()
    is_right = (table["label"] == table["prediction"]).to_numpy()
    as_claimed = np.random.default_rng(0).random((1000, len(table))) < confidence
    perfect = np.mean([calibration_error(confidence, draw) for draw in as_claimed])
    figures = confidence.mean(), is_right.mean(), calibration_error(confidence, is_right), perfect
    return [folder, *(f"{figure:.3f}" for figure in figures)]


if __name__ == "__main__":
    print_table(["run", "confidence", "accuracy", "calibration error", "if perfect"], map(_row, sys.argv[1:]))
