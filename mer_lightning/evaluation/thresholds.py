"""The probability above which each action unit is answered."""

import numpy as np

_NEVER = 1.0
_CANDIDATES = np.linspace(-6, 6, 121)  # as logits
_SOFTNESS = 0.15  # as a share of the logits' spread


def choose_thresholds(
    probabilities: np.ndarray, targets: np.ndarray, otherwise: list[float] | None = None
) -> list[float]:
    """Each unit's with the best F1 on these clips, which must be of the training side. Both arrays are (N, units).

    A clip near the threshold counts in part, or a rare unit's few clips would decide it. A unit that no clip has keeps
    what it has `otherwise`, or is never answered.
    """
    clipped = probabilities.astype(float).clip(1e-4, 1 - 1e-4)
    logits = np.log(clipped / (1 - clipped))
    units = zip(logits.T, targets.T > 0, otherwise or [_NEVER] * logits.shape[1], strict=True)
    return [_best(own, has) if has.any() else kept for own, has, kept in units]


def _best(logits: np.ndarray, has: np.ndarray) -> float:
    answered = _sigmoid((logits - _CANDIDATES[:, None]) / max(_SOFTNESS * logits.std(), 1e-3))
    f1 = 2 * answered[:, has].sum(1) / (answered.sum(1) + has.sum())
    return float(_sigmoid(np.median(_CANDIDATES[f1 >= f1.max() - 1e-3])))


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2
