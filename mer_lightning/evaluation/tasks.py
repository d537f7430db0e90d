"""What a run predicts, and how that is scored. Statistics, tables and logs ask the task, and name no score."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


class Emotion:
    """One class a clip, scored as MEGC2019 defines it.

    Attributes:
        titles: Its scores, each with the name that is printed.
        main: The score that runs are ranked, compared and tuned by.
        validation_score: What takes its place where a protocol has validation clips of its own.
    """

    titles: Mapping[str, str] = {"uf1": "UF1", "uar": "UAR", "accuracy": "accuracy"}
    main = "uf1"
    validation_score = "accuracy"

    def targets(self, labels: Sequence[str | None], classes: Sequence[str]) -> np.ndarray:
        """Each label's position among the `classes`, or −1 for one that they lack: (N,)."""
        position: dict[str | None, int] = {name: i for i, name in enumerate(classes)}
        return np.array([position.get(label, -1) for label in labels], np.int64)

    def columns(self, probabilities: Mapping[str, float], answer: str, classes: Sequence[str]) -> dict[str, Any]:
        """A clip's part of `predictions.csv`. `classes` are those of the whole run, some of which a fold may lack."""
        return {"prediction": answer} | {f"p_{name}": f"{probabilities.get(name, 0):.9g}" for name in classes}

    def counts(self, groups: np.ndarray, true: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
        """What adds up over subjects: a confusion matrix (groups, true, predicted) from three codes (N,) a clip."""
        cells = (groups * classes + true) * classes + predicted
        counts = np.bincount(cells, minlength=(groups.max() + 1) * classes**2)
        return counts.reshape(-1, classes, classes).astype(float)

    def support(self, counts: np.ndarray) -> np.ndarray:
        """The true clips of each class, (..., classes). A resample must have some of each."""
        return counts.sum(-1)

    def scores(self, counts: np.ndarray) -> dict[str, np.ndarray]:
        """Of any number of `counts` at once. Class means are over the classes that have a true clip."""
        hits = np.diagonal(counts, axis1=-2, axis2=-1)
        true = counts.sum(-1)
        predicted = counts.sum(-2)
        present = (true > 0).sum(-1)
        return {
            "uf1": (2 * hits / np.maximum(true + predicted, 1)).sum(-1) / present,
            "uar": (hits / np.maximum(true, 1)).sum(-1) / present,
            "accuracy": hits.sum(-1) / true.sum(-1),
        }

    def objective(self, metrics: Mapping[str, Any]) -> float:
        """What sweeps maximise and runs are ranked by."""
        if "validation" in metrics:
            return metrics["validation"][self.validation_score]
        return metrics[self.main]


TASK = Emotion()
