"""Predictions as rows, and as counts for each person."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

_MOST_PLACES = 4000


@dataclass(frozen=True, order=True)
class Prediction:
    """`subject` is empty for stills of unknown people; a `duplicate` is also on the training side.

    `collapsed` names the fold, if its model answers one class for all its own training clips. `same_as` names
    the person, if the subject is also one of another dataset.
    """

    seed: str
    dataset: str
    subject: str
    clip: str
    label: str
    prediction: str
    duplicate: bool = False
    collapsed: str = ""
    same_as: str = ""

    @property
    def name(self) -> str:
        return "/".join(part for part in (self.dataset, self.subject, self.clip) if part)

    @property
    def person(self) -> str:
        """What intervals resample: the subject or, without one, the picture."""
        if not self.subject:
            return self.name
        return self.same_as or f"{self.dataset}/{self.subject}".lstrip("/")


def from_rows(rows: Iterable[Mapping[str, str]]) -> list[Prediction]:
    """From the rows of a table that a run wrote."""
    columns = ("seed", "dataset", "subject", "clip", "label", "prediction")
    return [
        Prediction(
            **{name: row[name] for name in columns},
            duplicate=row.get("duplicate") == "True",
            collapsed=row["fold"] if row.get("collapsed") == "True" else "",
            same_as=row.get("person", ""),
        )
        for row in rows
    ]


def by_seed(rows: Iterable[Prediction]) -> dict[str, list[Prediction]]:
    groups = defaultdict(list)
    for row in sorted(rows):
        groups[row.seed].append(row)
    return dict(groups)


def classes_of(rows: Sequence[Prediction]) -> list[str]:
    return sorted({row.label for row in rows} | {row.prediction for row in rows})


def confusions(runs: Sequence[Sequence[Prediction]], classes: Sequence[str]) -> tuple[list[np.ndarray], np.ndarray]:
    """For runs on the same clips, each one's counts (seeds, people, true class, predicted class), and `sizes`.

    `sizes` (people,) says how many people each place stands for. That is one, unless there are too many to resample
    one by one: then those with the same outcomes in every run share a place.
    """
    outcomes = defaultdict(list)
    code = {name: i for i, name in enumerate(classes)}
    seeds = [sorted({row.seed for row in rows}) for rows in runs]
    for run, rows in enumerate(runs):
        for row in rows:
            outcomes[row.person].append((run, seeds[run].index(row.seed), code[row.label], code[row.prediction]))
    places = [(own, 1) for _, own in sorted(outcomes.items())]
    if len(places) > _MOST_PLACES:
        alike = Counter(tuple(sorted(own)) for own in outcomes.values())
        places = [(list(own), size) for own, size in sorted(alike.items())]
    cells = np.array([(place, *outcome) for place, (own, _) in enumerate(places) for outcome in own])
    counts = [np.zeros((len(own), len(places), len(classes), len(classes))) for own in seeds]
    for run, own in enumerate(counts):
        place, _, seed, true, predicted = cells[cells[:, 1] == run].T
        np.add.at(own, (seed, place, true, predicted), 1)
    return counts, np.array([size for _, size in places])
