"""The task, which holds all that differs between predicting emotions, action units or a number of the user's own."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from mer_lightning.clip import Clip, Listing, Problem, UnusedColumns
from mer_lightning.errors import UserError, require, require_setting
from mer_lightning.evaluation.tasks.details import Table
from mer_lightning.import_paths import name_of
from mer_lightning.io.sheets import Row, column_key
from mer_lightning.labels import Scheme
from mer_lightning.readers import subsets
from mer_lightning.readers.dataset import Dataset

if TYPE_CHECKING:
    from torch import Tensor


class Weights(NamedTuple):
    """The weight in the loss of each training clip (N,) and, if they differ, of each of its outputs (N, outputs)."""

    of_clips: np.ndarray
    of_outputs: np.ndarray | None = None


class Task:
    """The base of tasks, which say what a run predicts, how a network learns it, and how it is scored.

    The defaults are those of one number for each clip, which is read from a manifest's column. For that, a subclass
    states its `columns`, `titles` and `main`, and defines `losses`, `sums` and `scores`.

    Labels and predictions are text, as in `predictions.csv`. Targets are the same as arrays, and a model's outputs are
    the `activation` of its logits.

    Attributes:
        name: What `--task` calls it. For a task of your own, that is its import path.
        columns: The columns of `predictions.csv` that hold the label and the prediction.
        titles: Its scores, each with the name that is printed.
        main: The score that runs are ranked, compared and tuned by.
        lower_is_better: The scores that are errors.
        limits: The least and the most that its scores can be.
        validation_score: The score that takes the place of `main` where a protocol has validation clips of its own.
        subject_score: The score that is given for each subject.
        target_type: The kind of target that an estimator is fitted to.
        uses_emotions: Whether its classes are the data's emotions. Otherwise they are its own `classes`.
        has_thresholds: Whether each output is predicted above a threshold, which is chosen after training.

    Example:
        >>> import numpy as np
        >>> from mer_lightning.evaluation.tasks import Task
        >>> class Valence(Task):
        ...     columns = "valence", "predicted_valence"
        ...     titles = {"mae": "MAE"}
        ...     main = "mae"
        ...     lower_is_better = ("mae",)
        ...
        ...     def losses(self, logits, targets):
        ...         return (logits - targets).abs()
        ...
        ...     def sums(self, true, predicted):
        ...         return np.hstack([abs(true - predicted), np.ones_like(true)])
        ...
        ...     def scores(self, counts):
        ...         return {"mae": counts[..., 0] / counts[..., 1]}
        >>> Valence().scores_of(np.array([[1.0], [0.0]]), np.array([[0.5], [0.0]]), classes=1)
        {'mae': 0.25}
    """

    # All that the manual promises. The other methods serve the shipped tasks, and may change.
    for_authors = (
        *("label", "classes", "classes_in", "targets", "weights", "losses", "activation", "held_out_losses"),
        *("thresholds", "decoded", "as_text", "sums", "scores", "scores_of", "details", "table"),
    )

    name: ClassVar[str]
    columns: ClassVar[tuple[str, str]]
    titles: ClassVar[Mapping[str, str]]
    main: ClassVar[str]
    lower_is_better: ClassVar[tuple[str, ...]] = ()
    limits: ClassVar[tuple[float, float]] = -math.inf, math.inf
    validation_score: ClassVar[str]
    subject_score: ClassVar[str]
    target_type: ClassVar[Literal["multiclass", "multilabel", "continuous"]] = "continuous"
    uses_emotions: ClassVar[bool] = False
    has_thresholds: ClassVar[bool] = False
    loss_name: ClassVar[str] = "task_loss"  # in the curves
    rows_in_words: ClassVar[str] = "clips"
    leak_in_words: ClassVar[str] = "best epoch on the test clips"
    error_title: ClassVar[str] = "error"  # of what `error_size` gives
    column_aliases: ClassVar[Mapping[str, str]] = {}  # other titles of its `columns`, as `column_key` writes them

    def __init_subclass__(cls) -> None:
        if not cls.__module__.startswith("mer_lightning."):  # settings and checkpoints find it by its import path
            cls.name = property(lambda self: name_of(type(self)))  # type: ignore[assignment]
        for score in ("validation_score", "subject_score"):
            if "main" in vars(cls) and score not in vars(cls):
                setattr(cls, score, cls.main)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Task) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    # How settings, models and results name it.

    @classmethod
    def of_settings(cls, units: Any) -> Self:
        """Builds the task of a run from its setting `units`.

        A task without action units raises `BadSetting` if any are given.
        """
        require_setting(units is None, "--units chooses the action units of --task units or emotion+units.")
        return cls()

    @classmethod
    def of_outputs(cls, classes: Sequence[str], secondary_classes: Sequence[str] = ()) -> Self:
        """Builds the task of a model that has these outputs."""
        return cls()

    @classmethod
    def of_table(cls, rows: Sequence[Row], units: Any) -> Self:
        """Builds the task that scores this table of predictions, with this setting `units`."""
        return cls.of_settings(units)

    def settings(self) -> dict[str, Any]:
        """Returns the settings of a run that has this task."""
        return {"task": self.name}

    def model_arguments(self) -> dict[str, Any]:
        """Returns the arguments that tell a model's constructor of this task."""
        return {"task_name": self.name}

    @property
    def can_balance(self) -> bool:
        """Whether the task defines its own `weights`, which the setting `data.balance` needs."""
        return type(self).weights is not Task.weights

    @property
    def primary(self) -> Task:
        """The task without its `secondary` one. Runs that share it can be compared."""
        return self

    @property
    def secondary(self) -> Task | None:
        """A further task that is learned and scored beside this one, on the clips that have a label for it."""
        return None

    def with_units(self, units: Sequence[int]) -> Task:
        """Returns the task that a model of this one predicts if it also knows these action units."""
        return self

    def heads(self, classes: Sequence[str]) -> list[Head]:
        """Returns the parts that a model predicts: this task's, with these `classes`, and any secondary task's."""
        heads = [Head("probabilities", self.primary, list(classes))]
        if self.secondary:
            heads.append(Head(self.secondary.name, self.secondary, self.secondary.classes()))
        return heads

    # Labels and targets.

    def scheme(self, dataset: Dataset, labels: Scheme | None, classes: Sequence[str] | None) -> Scheme:
        """Returns the scheme that groups a dataset's emotions.

        By default they stay as they are, so no clip is left out.
        """
        return labels or "original"

    def check_emotions(self, listing: Listing, classes: Sequence[str] | None, section: str) -> None:
        """Refuses mistyped emotions, which matter only if `classes` picks clips by them."""
        if classes:
            subsets.refuse_odd_emotions(listing, classes, section)

    def label(self, clip: Clip) -> str | None:
        """Returns a clip's label as text, or None if it has none for this task.

        By default it is the clip's cell in the first of the task's `columns`.
        """
        return clip.columns.get(column_key(self.columns[0])) or None

    def labelled(self, listing: Listing, section: str) -> Listing:
        """Keeps the clips that have a label for this task.

        Args:
            listing: A dataset's clips and problems.
            section: `data` or `source`, for messages.

        Returns:
            The clips with a label, and a further problem for each of the others.

        Raises:
            UserError: If no clip has a label.
        """
        column = self.columns[0]
        clips = [clip for clip in listing.clips if self.label(clip) is not None]
        require(clips, f"No clip of the {section} has a label for {self.name}. Give the manifest a column {column}.")
        problems: list[Problem] = []
        for problem in listing.problems:
            if isinstance(problem, UnusedColumns):
                others = (title for title in problem.titles if column_key(title) != column_key(column))
                problems += UnusedColumns.of(problem.clip, others)
            else:
                problems.append(problem)
        left_out = [clip for clip in listing.clips if self.label(clip) is None]
        return Listing(clips, problems + [Problem(clip.name, f"it has no {column}", "excluded") for clip in left_out])

    def classes(self, labels: Iterable[str] = ()) -> list[str]:
        """Returns the names of the outputs that a model of these labels has."""
        return [self.columns[0]]

    def classes_in(self, label: str) -> set[str]:
        """Returns the names of the outputs that a clip with this label is an example of."""
        return set(self.classes())

    def as_prediction(self, label: str) -> str:
        """Returns the prediction that is wholly right for a clip with this label."""
        return label

    def targets(self, labels: Sequence[str], classes: Sequence[str]) -> np.ndarray:
        """Turns labels into the arrays that a model learns.

        Args:
            labels: N labels or predictions. Several numbers in one are separated by spaces.
            classes: The names of the model's outputs.

        Returns:
            The targets (N, outputs).

        Raises:
            UserError: If a label is not a finite number for each output.
        """
        targets = np.empty((len(labels), len(classes)), np.float32)
        for row, label in enumerate(labels):
            try:
                targets[row] = np.array(label.split(), float).reshape(len(classes))
            except ValueError:
                targets[row] = np.nan
            require(np.isfinite(targets[row]).all(), f"The {self.columns[0]} '{label}' is not a number such as 0.5.")
        return targets

    # Learning.

    def weights(self, targets: np.ndarray, domains: Sequence[int], balance: bool) -> Weights:
        """Weighs the training clips in the loss. By default all weigh the same.

        Args:
            targets: The `targets` of all N training clips.
            domains: For each clip, 1 if it is of the source domain, and else 0.
            balance: The setting `data.balance`.

        Returns:
            Each clip's weight (N,) and, if they differ, that of each of its outputs (N, outputs).
        """
        return Weights(np.ones(len(targets)))

    def losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Computes the loss of each clip. A subclass defines it; the shipped tasks also take `smoothing`.

        Args:
            logits: What the network returns, (B, outputs).
            targets: The clips' `targets`.

        Returns:
            The loss of each clip (B,), or of each of its outputs (B, outputs). The run weighs and averages them.
        """
        raise NotImplementedError(f"{type(self).__name__} must define losses(logits, targets).")

    def are_right(self, logits: Tensor, targets: Tensor) -> Tensor | None:
        """Returns how right each clip (B,) is, from 0 to 1, for the training accuracy; None if there is none."""
        return None

    def activation(self, logits: Tensor) -> Tensor:
        """Turns logits into outputs (B, outputs), which are averaged over mirror images and over a run's models."""
        return logits

    def held_out_losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Computes the losses of validation clips from their outputs. Override it together with `activation`."""
        return self.losses(outputs, targets)

    # Predicting.

    def thresholds(self, outputs: np.ndarray, targets: np.ndarray, otherwise: list[float] | None = None) -> list[float]:
        """Chooses the threshold of each output, for a task that `has_thresholds`.

        Args:
            outputs: The model's outputs (N, outputs) for clips of the training side.
            targets: Those clips' `targets`.
            otherwise: The thresholds to keep where these clips cannot tell.

        Returns:
            A threshold for each output, or none for a task without them.
        """
        return []

    def decoded(self, outputs: np.ndarray, thresholds: Sequence[float] = ()) -> np.ndarray:
        """Returns the predictions that a model's outputs (N, outputs) stand for, in the form of `targets`."""
        return outputs

    def as_text(self, decoded: np.ndarray, classes: Sequence[str]) -> list[str]:
        """Writes `decoded` predictions as text, as `predictions.csv` holds them."""
        return [" ".join(f"{value:.7g}" for value in row) for row in decoded.tolist()]

    def probabilities(self, outputs: Sequence[float], classes: Sequence[str]) -> dict[str, float]:
        """Returns those of one clip's outputs that are probabilities, by class."""
        return {}

    def described(self, probabilities: Mapping[str, float]) -> dict[str, Any]:
        """Returns what `mer predict` says of a clip besides its prediction and these probabilities."""
        return {}

    def errors(self, label: str, prediction: str) -> list[tuple[str, bool]]:
        """Returns the classes that are wrong in a prediction, each with whether it is missing, for `mer explain`."""
        raise UserError(f"Errors are explained by class, and {self.name} has none.")

    def probability_against(self, outputs: Tensor, place: int) -> Tensor:
        """Returns each clip's probability (B,) of not having the class at this place, for `mer explain`."""
        raise NotImplementedError

    # Scoring.

    def sums(self, true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Computes what each clip adds to the counts that the scores are made from. A subclass defines it.

        Args:
            true: The `targets` of the labels, (N, outputs).
            predicted: The `targets` of the predictions, (N, outputs).

        Returns:
            An array (N, any number), such as each clip's error and a 1 that counts it.
        """
        raise NotImplementedError(f"{type(self).__name__} must define sums(true, predicted).")

    def counts(self, groups: np.ndarray, true: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
        """Adds up the `sums` of each group of clips, such as each subject's.

        Args:
            groups: Each clip's group (N,), numbered from 0.
            true: The `targets` of the labels.
            predicted: The `targets` of the predictions.
            classes: The number of outputs.

        Returns:
            The counts (groups, ...). They must add up over groups, since intervals resample the subjects.
        """
        sums = self.sums(true.astype(float), predicted.astype(float))
        counts = np.zeros((groups.max() + 1, sums.shape[1]))
        np.add.at(counts, groups, sums)
        return counts

    def support(self, counts: np.ndarray) -> np.ndarray:
        """Returns the number of true clips of each class, (..., classes). A resample must have some of each."""
        return np.ones((*counts.shape[:-1], 1))

    def scores(self, counts: np.ndarray) -> dict[str, np.ndarray]:
        """Computes the scores from counts. A subclass defines it.

        Args:
            counts: Any number of `counts` at once. Each lies on the last axes.

        Returns:
            An array for each score in `titles`, with the shape of the leading axes.
        """
        raise NotImplementedError(f"{type(self).__name__} must define scores(counts).")

    def scores_of(self, true: np.ndarray, predicted: np.ndarray, classes: int) -> dict[str, float]:
        """Computes the scores of one set of clips, from the `targets` of their labels and their predictions."""
        (counts,) = self.counts(np.zeros(len(true), int), true, predicted, classes)
        return {name: float(value) for name, value in self.scores(counts).items()}

    @property
    def subject_mean(self) -> str:
        """The key in `metrics.json` of the mean over subjects, such as `subject_mean_accuracy`."""
        return f"subject_mean_{self.subject_score}"

    def sign(self, score: str) -> int:
        """Returns 1 if more of this score is better, and else −1."""
        if self.secondary and score not in self.titles:
            return self.secondary.sign(score)
        return -1 if score in self.lower_is_better else 1

    def objective(self, metrics: Mapping[str, Any]) -> float:
        """Returns the number in a run's metrics that sweeps maximise and runs are ranked by.

        An error counts with a minus sign.
        """
        score = self.objective_score(metrics)
        return self.sign(score) * metrics.get("validation", metrics)[score]

    def objective_score(self, metrics: Mapping[str, Any]) -> str:
        """Returns the name of the score that is the `objective`."""
        return self.validation_score if "validation" in metrics else self.main

    def selection_score(self, labels: Sequence[str], predictions: Sequence[str]) -> float:
        """Returns the score, on one fold's test clips, by which the leak gauge picks its epoch. More is better."""
        classes = self.classes([*labels, *predictions])
        scores = self.scores_of(self.targets(labels, classes), self.targets(predictions, classes), len(classes))
        return self.sign(self.validation_score) * scores[self.validation_score]

    def details(self, counts: np.ndarray, classes: Sequence[str]) -> dict[str, Any]:
        """Returns the task's own entries of `metrics.json`, from each seed's counts (seeds, ...)."""
        return {}

    def score_further(self, people: Sequence[str], labels: Sequence[str], predictions: Sequence[str]) -> dict[str, Any]:
        """Returns further entries of `metrics.json`, for the predictions of one seed."""
        return {}

    def add_leaks(self, rows: Sequence[Mapping[str, Any]]) -> Sequence[Mapping[str, Any]]:
        """Applies the field's other habits to the pooled predictions of the leak gauge."""
        return rows

    def make_tables(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, list[dict[str, Any]]]:
        """Returns further tables of a run's predictions, by their files' names."""
        return {}

    def constant_prediction(self, labels: Sequence[str]) -> str:
        """Returns the baseline: the one prediction to make for these labels without looking at a clip."""
        classes = self.classes(labels)
        return self.as_text(self.targets(labels, classes).mean(0, keepdims=True), classes)[0]

    def without(self, classes: Sequence[str], labels: Sequence[str]) -> tuple[Task, np.ndarray]:
        """Leaves out some `classes`, and returns the remaining task with a mask (N,) of the labels that it scores."""
        return self, np.ones(len(labels), bool)

    # Reading other people's tables.

    def spelt(self, rows: Sequence[Row]) -> list[Row]:
        """Returns a table's rows with the cells `label` and `prediction` as a run would write them."""
        result = []
        for row in rows:
            label, prediction = (row.text(column_key(column)) for column in self.columns)
            try:
                self.targets([label, prediction], self.classes([label, prediction]))
            except UserError as error:
                raise UserError(f"{row.place}: {error}") from None
            result.append(replace(row, cells=row.cells | {"label": label, "prediction": prediction}))
        return result

    def check_table(self, rows: Sequence[Row], name: str, classes: Sequence[str]) -> None:
        """Refuses `spelt` rows whose labels look like slips, unless those are among the `classes`."""

    def quoted_part(self, column: str) -> str | None:
        """Returns the row of `table`, in lower case, that a column of published scores stands for, if any."""
        return None

    # Showing.

    @property
    def shown_titles(self) -> dict[str, str]:
        """The scores that are printed: the main one, the others, and then the main one of any secondary task."""
        titles = {self.main: self.titles[self.main], **self.titles}
        if self.secondary:
            titles.setdefault(self.secondary.main, self.secondary.title_as_secondary)
        return titles

    @property
    def title_as_secondary(self) -> str:
        """The name of the task's main score where it stands beside another task's scores."""
        return f"{self.columns[0]} {self.titles[self.main]}"

    @property
    def title_as_part(self) -> str:
        """The name of the task in an ablation, where it is a secondary task that some runs have."""
        return self.columns[0]

    def table(self, details: Mapping[str, Any], classes: Sequence[str]) -> Table | None:
        """Returns the table that pages, figures and W&B show of the task's `details`, or None if it has none."""
        return None

    def tables(self, metrics: Mapping[str, Any]) -> list[Table]:
        """Returns the tables of details in a run's metrics: this task's, and any scored secondary task's."""
        heads = [head for head in self.heads(metrics["classes"]) if head.task.main in metrics]
        return [table for head in heads if (table := head.task.table(metrics, head.classes))]

    def error_size(self, label: str, prediction: str, probabilities: Mapping[str, float]) -> float | None:
        """Returns how bad a prediction is, by which a report orders the errors; None if it is right."""
        true, predicted = self.targets([label, prediction], self.classes([label, prediction]))
        return float(np.abs(true - predicted).mean()) or None

    def counted(self, listing: Listing) -> dict[str, Any]:
        """Returns the task's part of what `mer inspect` says of the `labelled` clips."""
        labels = [str(self.label(clip)) for clip in listing.clips]
        self.targets(labels, self.classes(labels))  # refuses a label that a run would refuse
        counts = Counter(name for label in labels for name in self.classes_in(label))
        return {"task": self.name, "classes": dict(sorted(counts.items()))}

    def labels_in_words(self, scheme: str) -> str:
        """Returns the words in which `mer inspect` says what the clips are labelled with."""
        return f"the column {self.columns[0]}"


def confidence_of_error(true: set[str], predicted: set[str], probabilities: Mapping[str, float]) -> float | None:
    """Returns how sure a wrong prediction was, or None for a right one.

    That is the probability of a wrongly predicted class, or else of the absence of a missed one.
    """
    chances = [probabilities.get(name, 0) for name in predicted - true]
    return max(chances or [1 - probabilities.get(name, 0) for name in true - predicted], default=None)


@dataclass(frozen=True)
class Head:
    """One part of what a model predicts: the `task`'s outputs for these `classes`, under this `key`."""

    key: str
    task: Task
    classes: list[str]
