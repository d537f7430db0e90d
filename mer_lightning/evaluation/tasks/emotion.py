"""The task of telling a clip's emotion, alone or together with its action units."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from mer_lightning.clip import Clip, Listing
from mer_lightning.errors import require
from mer_lightning.evaluation.tasks.base import Task, Weights, confidence_of_error
from mer_lightning.evaluation.tasks.details import Table
from mer_lightning.evaluation.tasks.units import Units, with_labels
from mer_lightning.io.sheets import Row, whole_number
from mer_lightning.labels import Scheme, emotion_name
from mer_lightning.readers import subsets
from mer_lightning.readers.checked import classes_with_probabilities
from mer_lightning.readers.dataset import Dataset
from mer_lightning.readers.label_checks import refuse_odd_labels
from mer_lightning.readers.subsets import clips_by_unit
from mer_lightning.readers.units import settled

if TYPE_CHECKING:
    from torch import Tensor


def spelling(text: str) -> str:
    """Writes a class's name or number in one way, whatever its case, width or decimal point."""
    text = unicodedata.normalize("NFKC", text)
    number = whole_number(text)
    return emotion_name(text) if number is None else str(number)


def with_classes(rows: Sequence[Row]) -> list[Row]:
    """The rows with the `spelling` of each label and prediction."""
    sides = "label", "prediction"
    return [replace(row, cells=row.cells | {side: spelling(row.text(side)) for side in sides}) for row in rows]


def check_classes(rows: Sequence[Row], name: str, classes: Sequence[str]) -> None:
    """Refuses slips among the labels and predictions, and predictions that are coded otherwise than the labels."""
    classes = list(map(spelling, [*classes, *classes_with_probabilities(rows)]))
    labels = [(row["label"], row.place) for row in rows]
    refuse_odd_labels(labels, classes)
    known = {row["label"] for row in rows}
    predicted = {row["prediction"] for row in rows}
    numbered = all(map(str.isdigit, known | predicted))
    is_shifted = numbered and len(known) > 1 and any(predicted == {str(int(n) + by) for n in known} for by in (-1, 1))
    is_other_kind = min(known).isdigit() != min(predicted).isdigit() or len(predicted) > 1
    require(
        not is_shifted and (known & predicted or not is_other_kind),
        f"{name} has the labels {sorted(known)[:9]} but the predictions {sorted(predicted)[:9]}. "
        "Name the classes one way.",
    )
    if strays := [(row["prediction"], row.place) for row in rows if row["prediction"] not in known]:
        refuse_odd_labels(labels + strays, classes, what="prediction")


@dataclass(frozen=True)
class Emotion(Task):
    """The task of predicting one class for each clip, scored as MEGC2019 defines it.

    Its counts are a confusion matrix (true, predicted).
    """

    name = "emotion"
    titles: ClassVar[Mapping[str, str]] = {"uf1": "UF1", "uar": "UAR", "accuracy": "accuracy"}
    main = "uf1"
    validation_score = subject_score = "accuracy"
    columns = "label", "prediction"
    target_type = "multiclass"
    uses_emotions = True
    loss_name = "emotion_loss"
    limits = 0, 1
    error_title = "confidence"

    def model_arguments(self) -> dict[str, Any]:
        """Returns no argument for the default task, so that a model of emotions need take none."""
        return {} if self == EMOTION else super().model_arguments()

    def with_units(self, units: Sequence[int]) -> Task:
        return self if self.secondary else EmotionAndUnits(Units(tuple(units)))

    def scheme(self, dataset: Dataset, labels: Scheme | None, classes: Sequence[str] | None) -> Scheme:
        return subsets.scheme_of(dataset, labels, classes)

    def check_emotions(self, listing: Listing, classes: Sequence[str] | None, section: str) -> None:
        subsets.refuse_odd_emotions(listing, classes, section)

    def labelled(self, listing: Listing, section: str) -> Listing:
        return listing  # a clip without an emotion is a mistake, which is refused by name

    def label(self, clip: Clip) -> str | None:
        return clip.emotion

    def classes(self, labels: Iterable[str] = ()) -> list[str]:
        return sorted(set(labels))

    def classes_in(self, label: str) -> set[str]:
        return {label}

    def targets(self, labels: Sequence[str], classes: Sequence[str]) -> np.ndarray:
        """Returns each label's position among the `classes`, or −1 for one that they lack: (N,)."""
        position = {name: i for i, name in enumerate(classes)}
        return np.array([position.get(label, -1) for label in labels], np.int64)

    def counts(self, groups: np.ndarray, true: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
        cells = (groups * classes + true) * classes + predicted
        counts = np.bincount(cells, minlength=(groups.max() + 1) * classes**2)
        return counts.reshape(-1, classes, classes).astype(float)

    def support(self, counts: np.ndarray) -> np.ndarray:
        return counts.sum(-1)

    def scores(self, counts: np.ndarray) -> dict[str, np.ndarray]:
        hits = np.diagonal(counts, axis1=-2, axis2=-1)
        true = counts.sum(-1)
        predicted = counts.sum(-2)
        present = (true > 0).sum(-1)
        return {
            "uf1": (2 * hits / np.maximum(true + predicted, 1)).sum(-1) / present,
            "uar": (hits / np.maximum(true, 1)).sum(-1) / present,
            "accuracy": hits.sum(-1) / true.sum(-1),
        }

    def details(self, counts: np.ndarray, classes: Sequence[str]) -> dict[str, Any]:
        return {"confusion": counts.mean(0).tolist()}

    def scores_of(self, true: np.ndarray, predicted: np.ndarray, classes: int) -> dict[str, float]:
        """Scores one set of clips.

        A target of −1 is a class that the training side lacks, and is always predicted wrongly.
        """
        return super().scores_of(true % (classes + 1), predicted, classes + 1)

    def selection_score(self, labels: Sequence[str], predictions: Sequence[str]) -> float:
        """Returns the number of right predictions."""
        return sum(label == prediction for label, prediction in zip(labels, predictions, strict=True))

    def constant_prediction(self, labels: Sequence[str]) -> str:
        names, counts = np.unique(labels, return_counts=True)
        return str(names[counts.argmax()])

    def without(self, classes: Sequence[str], labels: Sequence[str]) -> tuple[Task, np.ndarray]:
        return self, np.array([label not in classes for label in labels])

    def weights(self, targets: np.ndarray, domains: Sequence[int], balance: bool) -> Weights:
        """Weighs the training clips. With `balance`, the classes weigh equally within each domain."""
        groups = list(zip(domains, targets.tolist(), strict=True))
        in_class = Counter(groups)
        in_domain = Counter(domains)
        return Weights(np.array([in_domain[group[0]] / in_class[group] if balance else 1 for group in groups]))

    def losses(self, logits: Tensor, targets: Tensor, smoothing: float = 0) -> Tensor:
        from torch.nn.functional import cross_entropy

        return cross_entropy(logits, targets, reduction="none", label_smoothing=smoothing)

    def are_right(self, logits: Tensor, targets: Tensor) -> Tensor:
        return logits.argmax(1) == targets

    def activation(self, logits: Tensor) -> Tensor:
        return logits.softmax(1)

    def held_out_losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        chances = outputs.gather(1, targets.clamp(min=0)[:, None])[:, 0] * (targets >= 0)
        return -chances.clamp(min=1e-12).log()

    def decoded(self, outputs: np.ndarray, thresholds: Sequence[float] = ()) -> np.ndarray:
        return outputs.argmax(1)

    def as_text(self, decoded: np.ndarray, classes: Sequence[str]) -> list[str]:
        return [classes[place] for place in decoded.tolist()]

    def probabilities(self, outputs: Sequence[float], classes: Sequence[str]) -> dict[str, float]:
        return dict(zip(classes, outputs, strict=True))

    def errors(self, label: str, prediction: str) -> list[tuple[str, bool]]:
        return [] if prediction == label else [(prediction, False)]

    def probability_against(self, outputs: Tensor, place: int) -> Tensor:
        """Returns the sum of the other classes' probabilities, which unlike one less its own does not round to 0."""
        return outputs[:, [other for other in range(outputs.shape[1]) if other != place]].sum(1)

    def spelt(self, rows: Sequence[Row]) -> list[Row]:
        return with_classes(rows)

    def check_table(self, rows: Sequence[Row], name: str, classes: Sequence[str]) -> None:
        check_classes(rows, name, classes)

    def table(self, details: Mapping[str, Any], classes: Sequence[str]) -> Table:
        return Table(
            name="confusion",
            title="Pooled confusion matrix",
            row_title="true",
            rows=classes,
            columns={name: name for name in classes},
            values=details["confusion"],
            column_title="predicted",
            caption="The confusion matrix, pooled over folds.",
        )

    def error_size(self, label: str, prediction: str, probabilities: Mapping[str, float]) -> float | None:
        return confidence_of_error(self.classes_in(label), self.classes_in(prediction), probabilities)

    def counted(self, listing: Listing) -> dict[str, Any]:
        return {}  # every summary counts the emotions

    def labels_in_words(self, scheme: str) -> str:
        return f"the {scheme} labels"


EMOTION = Emotion()


@dataclass(frozen=True)
class EmotionAndUnits(Emotion):
    """The task of predicting a clip's emotion and its action units.

    Runs are ranked by the emotion, and the units count on the clips that have them coded.
    """

    units: Units = Units()  # noqa: RUF009 (it is frozen)

    name = "emotion+units"

    @classmethod
    def of_settings(cls, units: Any) -> Self:
        return cls(Units.of_settings(units))

    @classmethod
    def of_outputs(cls, classes: Sequence[str], secondary_classes: Sequence[str] = ()) -> Self:
        return cls(Units.of_outputs(secondary_classes))

    @classmethod
    def of_table(cls, rows: Sequence[Row], units: Any) -> Self:
        return cls(Units.of_table(rows, units))

    @property
    def primary(self) -> Task:
        return EMOTION

    @property
    def secondary(self) -> Task:
        return self.units

    def settings(self) -> dict[str, Any]:
        return self.units.settings() | {"task": self.name}

    def model_arguments(self) -> dict[str, Any]:
        return {"task_name": self.name, "secondary_classes": self.units.classes()}

    def labelled(self, listing: Listing, section: str) -> Listing:
        """Keeps every clip. Those that are scored must have readable units, and some must have them coded."""
        if section == "data":
            self.units.labelled(listing, section)
        return settled(listing)

    def spelt(self, rows: Sequence[Row]) -> list[Row]:
        """Returns every row as a run would write it. One whose units are not coded has empty cells for them."""
        coded = {row.place: (row["label"], row["prediction"]) for row in with_labels(rows)}
        return [
            replace(row, cells=row.cells | dict(zip(self.units.columns, coded.get(row.place, ("", "")), strict=True)))
            for row in with_classes(rows)
        ]

    def counted(self, listing: Listing) -> dict[str, Any]:
        coded = [clip for clip in listing.clips if clip.units is not None]
        uncoded = {"(not coded)": len(listing.clips) - len(coded)} if len(coded) < len(listing.clips) else {}
        return {"task": self.name, "secondary_classes": clips_by_unit(Listing(coded)) | uncoded}
