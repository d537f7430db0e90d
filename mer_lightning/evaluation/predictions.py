"""Tables of predictions, ours or anyone's."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mer_lightning.clip import spelling_key
from mer_lightning.errors import UserError, require
from mer_lightning.labels import emotion_name
from mer_lightning.readers.sheets import Row, read_table, whole_number


@dataclass(frozen=True, order=True)
class Prediction:
    """`subject` is empty for stills of unknown people; a `duplicate` is also on the training side.

    `collapsed` names the fold, if its model answers one class for all its own training clips.
    """

    seed: str
    dataset: str
    subject: str
    clip: str
    label: str
    prediction: str
    duplicate: bool = False
    collapsed: str = ""

    @property
    def name(self) -> str:
        return "/".join(part for part in (self.dataset, self.subject, self.clip) if part)

    @property
    def person(self) -> str:
        """What intervals resample: the subject or, without one, the picture."""
        return f"{self.dataset}/{self.subject}".lstrip("/") if self.subject else self.name


def from_rows(rows: Iterable[Mapping[str, str]]) -> list[Prediction]:
    """From the rows of a table that a run wrote."""
    columns = ("seed", "dataset", "subject", "clip", "label", "prediction")
    return [
        Prediction(
            **{name: row[name] for name in columns},
            duplicate=row.get("duplicate") == "True",
            collapsed=row["fold"] if row.get("collapsed") == "True" else "",
        )
        for row in rows
    ]


def read_prediction_table(path: Path) -> list[Row]:
    """Needs the columns subject, clip, label and prediction; dataset and seed are optional."""
    rows = read_table(
        path, ("subject", "clip", "label", "prediction"), {n: n for n in ("dataset", "seed", "duplicate", "collapsed")}
    )
    require(rows, f"{path} has a header, but no predictions.")
    return rows


def from_table(rows: Sequence[Row], path: Path) -> list[Prediction]:
    """From the rows of anyone's table, however its subjects and classes are spelt."""
    spellings, places, predictions = defaultdict(set), dict[tuple[str, str], str](), []
    for row in rows:
        spellings[row["dataset"].casefold(), spelling_key(row["subject"])].add(row["subject"])
    for row in rows:
        dataset = row["dataset"].casefold()
        prediction = Prediction(
            _code(row["seed"]),
            dataset,
            min(spellings[dataset, spelling_key(row["subject"])]),
            row.text("clip"),
            _code(row.text("label")),
            _code(row.text("prediction")),
            row["duplicate"].casefold() in ("true", "1"),
            (row["fold"] or row["subject"]) if row["collapsed"].casefold() in ("true", "1") else "",
        )
        key = prediction.seed, prediction.name
        if key in places:
            raise UserError(f"{row.place} repeats the clip {prediction.name} of {places[key]}. List each clip once.")
        places[key] = row.place.rpartition(", ")[2]
        predictions.append(prediction)
    labels, predicted = {row.label for row in predictions}, {row.prediction for row in predictions}
    require(
        len({name.isdigit() for name in labels}) > 1
        or labels & predicted
        or min(labels).isdigit() == min(predicted).isdigit(),
        f"{path} has the labels {sorted(labels)} but the predictions {sorted(predicted)}. Name the classes one way.",
    )
    return predictions


def _code(text: str) -> str:
    number = whole_number(text)
    return emotion_name(text) if number is None else str(number)


def by_seed(rows: Iterable[Prediction]) -> dict[str, list[Prediction]]:
    groups = defaultdict(list)
    for row in sorted(rows):
        groups[row.seed].append(row)
    return dict(groups)


def classes_of(rows: Sequence[Prediction]) -> list[str]:
    return sorted({row.label for row in rows} | {row.prediction for row in rows})


def confusions(rows: Sequence[Prediction], classes: Sequence[str]) -> np.ndarray:
    """Counts of shape (seeds, people, true class, predicted class), with seeds and people in sorted order."""
    _, seeds = np.unique([row.seed for row in rows], return_inverse=True)
    _, people = np.unique([row.person for row in rows], return_inverse=True)
    counts = np.zeros((seeds.max() + 1, people.max() + 1, len(classes), len(classes)))
    code = {name: i for i, name in enumerate(classes)}
    true, predicted = np.array([(code[row.label], code[row.prediction]) for row in rows]).T
    np.add.at(counts, (seeds, people, true, predicted), 1)
    return counts
