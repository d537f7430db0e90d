"""The task of telling a clip's action units."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from mer_lightning.clip import Clip, Listing
from mer_lightning.errors import UserError, require
from mer_lightning.evaluation.tasks.base import Task, Weights, confidence_of_error
from mer_lightning.evaluation.tasks.details import Table
from mer_lightning.io.sheets import Row
from mer_lightning.labels import unit_number
from mer_lightning.progress import log
from mer_lightning.readers import subsets
from mer_lightning.readers.checked import PREDICTED_UNITS, is_of_run, units_are_predicted
from mer_lightning.readers.subsets import clips_by_unit
from mer_lightning.readers.units import FORMS, UnreadableUnits, chosen_units, read_units, unit_of_column

if TYPE_CHECKING:
    from torch import Tensor


def written(units: Iterable[int]) -> str:
    """Writes action units as text, such as `4+7`."""
    return "+".join(map(str, sorted(units)))


def with_labels(rows: Sequence[Row]) -> list[Row]:
    """Returns the rows with their units as the cells `label` and `prediction`. A clip that is not coded is left out."""
    table = rows[0].place.rpartition(", ")[0]
    require(not units_are_predicted(rows), f"{table}: {PREDICTED_UNITS}.")
    require(
        is_of_run(rows) or any(row["predictedunits"] for row in rows),
        f"{table}: the column predicted_units is empty. Fill it in; if the model found no unit in any clip, write 0.",
    )
    result = []
    for row in rows:
        true = _units(row, "units")
        predicted = _units(row, "predictedunits") if row["predictedunits"] else frozenset()
        if predicted is None:
            raise UserError(f"{row.place}: the predicted units '{row['predictedunits']}' name none for certain.")
        if true is not None:
            result.append(
                replace(row, cells=row.cells | {"label": written(true) or "0", "prediction": written(predicted)})
            )
    require(result, f"No clip has its units coded. {FORMS}.")
    return result


def _units(row: Row, column: str) -> frozenset[int] | None:
    try:
        return read_units(row[column])
    except UnreadableUnits as error:
        raise UserError(f"{row.place}, column {row.titles[column]}: {error}.") from None


def units_with_probabilities(rows: Sequence[Row]) -> list[int] | None:
    """Returns the units that a table has a column such as `p_au4` for, as a run has for each that it scores."""
    return [unit for title in rows[0].titles if (unit := unit_of_column(title, prefix="p"))] or None


_NEVER = 1.0
_CANDIDATES = np.linspace(-6, 6, 121)  # as logits
_SOFTNESS = 0.15  # as a share of the logits' spread


CD6ME = (1, 2, 4, 5, 6, 7, 9, 10, 12, 14, 15, 17)  # the units that Varanka et al. score across six datasets


@dataclass(frozen=True)
class Units(Task):
    """The task of predicting a clip's action units, written like `4+7`, and scored as in CD6ME by their mean F1.

    Its classes are named like `au4`. Its counts are (units, is true, is predicted).
    """

    units: tuple[int, ...] = CD6ME

    name = "units"
    titles: ClassVar[Mapping[str, str]] = {"f1": "F1", "micro_f1": "micro F1", "accuracy": "accuracy"}
    main = "f1"
    subject_score = "accuracy"
    columns = "units", "predicted_units"
    target_type = "multilabel"
    has_thresholds = True
    limits = 0, 1
    error_title = "confidence"
    column_aliases: ClassVar[Mapping[str, str]] = {"codedunits": "units"}

    @classmethod
    def of_settings(cls, units: Any) -> Self:
        return cls() if units is None else cls(tuple(chosen_units(units)))

    @classmethod
    def of_outputs(cls, classes: Sequence[str], secondary_classes: Sequence[str] = ()) -> Self:
        return cls(tuple(map(unit_number, classes)))

    @classmethod
    def of_table(cls, rows: Sequence[Row], units: Any) -> Self:
        return cls.of_settings(units or units_with_probabilities(rows))

    def settings(self) -> dict[str, Any]:
        return {"task": self.name, "units": list(self.units)}

    def labelled(self, listing: Listing, section: str) -> Listing:
        return subsets.coded(listing, section)

    def label(self, clip: Clip) -> str | None:
        """Returns all of a clip's units as text, also those that are not scored. FACS calls a face with none 0."""
        return None if clip.units is None else written(clip.units) or "0"

    def classes(self, labels: Iterable[str] = ()) -> list[str]:
        return [f"au{unit}" for unit in self.units]

    def classes_in(self, label: str) -> set[str]:
        return {f"au{unit}" for unit in label.split("+")} & set(self.classes())

    def as_prediction(self, label: str) -> str:
        return written(unit for unit in self.units if f"au{unit}" in self.classes_in(label))

    def targets(self, labels: Sequence[str], classes: Sequence[str]) -> np.ndarray:
        """Returns an array (N, units) that is 1 where a clip has a unit, and else 0."""
        rows = {label: [name in self.classes_in(label) for name in classes] for label in set(labels)}
        return np.array([rows[label] for label in labels], np.int64).reshape(-1, len(classes))

    def counts(self, groups: np.ndarray, true: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
        cells = (groups[:, None] * classes + np.arange(classes)) * 4 + true * 2 + predicted
        counts = np.bincount(cells.ravel(), minlength=(groups.max() + 1) * classes * 4)
        return counts.reshape(-1, classes, 2, 2).astype(float)

    def support(self, counts: np.ndarray) -> np.ndarray:
        return counts[..., 1, :].sum(-1)

    def scores(self, counts: np.ndarray) -> dict[str, np.ndarray]:
        total = counts.sum(-3)
        return {
            "f1": _f1(counts).sum(-1) / np.maximum((self.support(counts) > 0).sum(-1), 1),
            "micro_f1": _f1(total),
            "accuracy": (total[..., 0, 0] + total[..., 1, 1]) / total.sum((-2, -1)),
        }

    def details(self, counts: np.ndarray, classes: Sequence[str]) -> dict[str, Any]:
        hits = counts[..., 1, 1]
        true = self.support(counts)
        scores = {
            "f1": _f1(counts),
            "precision": hits / np.maximum(counts[..., 1].sum(-1), 1),
            "recall": hits / np.maximum(true, 1),
        }
        per_unit = {}
        for place, unit in enumerate(self.units):
            clips = int(true[0, place])
            means = {name: float(values[:, place].mean()) if clips else None for name, values in scores.items()}
            per_unit[str(unit)] = means | {"n": clips}
        return {"per_unit": per_unit}

    def constant_prediction(self, labels: Sequence[str]) -> str:
        return written(self.units)

    def without(self, classes: Sequence[str], labels: Sequence[str]) -> tuple[Task, np.ndarray]:
        others = tuple(unit for unit in self.units if f"au{unit}" not in classes)
        return Units(others), np.full(len(labels), bool(others))

    def weights(self, targets: np.ndarray, domains: Sequence[int], balance: bool) -> Weights:
        """Weighs the training clips. With `balance`, each unit's presence weighs as much as its absence."""
        if not balance:
            return Weights(np.ones(len(targets)))
        shares = targets.astype(np.float32).mean(0)
        return Weights(np.ones(len(targets)), 0.5 / np.where(targets > 0, shares, 1 - shares))

    def losses(self, logits: Tensor, targets: Tensor, smoothing: float = 0) -> Tensor:
        from torch.nn.functional import binary_cross_entropy_with_logits

        smoothed = targets.to(logits) * (1 - smoothing) + smoothing / 2
        return binary_cross_entropy_with_logits(logits, smoothed, reduction="none")

    def are_right(self, logits: Tensor, targets: Tensor) -> Tensor:
        return ((logits > 0) == targets).float().mean(1)

    def activation(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def held_out_losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return -outputs.where(targets > 0, 1 - outputs).clamp(min=1e-12).log()

    def thresholds(self, outputs: np.ndarray, targets: np.ndarray, otherwise: list[float] | None = None) -> list[float]:
        return choose_thresholds(outputs, targets, otherwise)

    def decoded(self, outputs: np.ndarray, thresholds: Sequence[float] = ()) -> np.ndarray:
        return (outputs > np.array(thresholds or 0.5, outputs.dtype)).astype(np.int64)

    def as_text(self, decoded: np.ndarray, classes: Sequence[str]) -> list[str]:
        units = [unit_number(name) for name in classes]
        return [written(compress(units, row)) for row in decoded.tolist()]

    def probabilities(self, outputs: Sequence[float], classes: Sequence[str]) -> dict[str, float]:
        return dict(zip(classes, outputs, strict=True))

    def described(self, probabilities: Mapping[str, float]) -> dict[str, Any]:
        return {"action_units": {name.removeprefix("au"): value for name, value in probabilities.items()}}

    def errors(self, label: str, prediction: str) -> list[tuple[str, bool]]:
        true, predicted = self.classes_in(label), self.classes_in(prediction)
        extra = [(name, False) for name in sorted(predicted - true)]
        return extra + [(name, True) for name in sorted(true - predicted)]

    def probability_against(self, outputs: Tensor, place: int) -> Tensor:
        return 1 - outputs[:, place]

    def spelt(self, rows: Sequence[Row]) -> list[Row]:
        coded = with_labels(rows)
        if uncoded := len(rows) - len(coded):
            log.warning("%d clips are not coded, and are left out. Write 0 for a clip with no unit.", uncoded)
        return coded

    def quoted_part(self, column: str) -> str | None:
        return column.removesuffix("f1") if re.fullmatch(r"au[0-9]+(f1)?", column) else None

    @property
    def title_as_secondary(self) -> str:
        return "unit F1"

    @property
    def title_as_part(self) -> str:
        return "action units"

    def table(self, details: Mapping[str, Any], classes: Sequence[str]) -> Table:
        units = details["per_unit"]
        columns = {"f1": "F1", "precision": "precision", "recall": "recall"}
        return Table(
            name="units",
            title="Action units",
            row_title="unit",
            rows=[f"AU{unit}" for unit in units],
            columns=columns,
            values=[[scores[name] for name in columns] for scores in units.values()],
            clips=[scores["n"] for scores in units.values()],
            caption="Each action unit's F1.",
            main_title="mean F1",
            no_score="not in the mean",
        )

    def error_size(self, label: str, prediction: str, probabilities: Mapping[str, float]) -> float | None:
        return confidence_of_error(self.classes_in(label), self.classes_in(prediction), probabilities)

    def counted(self, listing: Listing) -> dict[str, Any]:
        return {"task": self.name, "classes": clips_by_unit(listing)}

    def labels_in_words(self, scheme: str) -> str:
        return "coded units"


def _f1(counts: np.ndarray) -> np.ndarray:
    hits = 2 * counts[..., 1, 1]
    return hits / np.maximum(hits + counts[..., 0, 1] + counts[..., 1, 0], 1)


def choose_thresholds(
    probabilities: np.ndarray, targets: np.ndarray, otherwise: list[float] | None = None
) -> list[float]:
    """Chooses for each action unit the probability above which it is predicted, for the best F1 on these clips.

    The clips must be of the training side, and both arrays are (N, units). A clip near the threshold counts in part, or
    a rare unit's few clips would decide it. A unit that no clip has keeps what it has `otherwise`, or is never
    predicted.
    """
    clipped = probabilities.astype(float).clip(1e-4, 1 - 1e-4)
    logits = np.log(clipped / (1 - clipped))
    units = zip(logits.T, targets.T > 0, otherwise or [_NEVER] * logits.shape[1], strict=True)
    return [_best_threshold(of_unit, has) if has.any() else kept for of_unit, has, kept in units]


def _best_threshold(logits: np.ndarray, has: np.ndarray) -> float:
    predicted = _sigmoid((logits - _CANDIDATES[:, None]) / max(_SOFTNESS * logits.std(), 1e-3))
    f1 = 2 * predicted[:, has].sum(1) / (predicted.sum(1) + has.sum())
    return float(_sigmoid(np.median(_CANDIDATES[f1 >= f1.max() - 1e-3])))


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2
