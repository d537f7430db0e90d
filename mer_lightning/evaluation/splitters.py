"""Splitters, which decide who is trained on and who is tested. They get names, subjects and labels, and no pixel."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, get_args

from mer_lightning.clip import Clip, Split
from mer_lightning.errors import Leak, UserError, require, require_setting
from mer_lightning.evaluation.leaks import require_subjects
from mer_lightning.io.files import digest, safe_name


@dataclass(frozen=True)
class Fold:
    """One split of the clips, each side of which lists positions among them.

    Attributes:
        name: What the fold and its folder are called.
        train: The clips to learn from.
        validation: The clips that choose the epoch, if there are any.
        test: The clips to score.
    """

    name: str
    train: tuple[int, ...]
    validation: tuple[int, ...] = ()
    test: tuple[int, ...] = ()


class Splitter:
    """The base of protocols, which split clips into folds.

    A subclass defines `folds`. Its constructor gets `protocol.options`, and `protocol.k` if it takes a `k`.

    Attributes:
        has_own_validation: Whether its validation clips are a split of their own, which no other fold tests on. They
            are then scored, and runs are ranked by them.

    Example:
        >>> from pathlib import Path
        >>> from mer_lightning.clip import Clip
        >>> from mer_lightning.evaluation.splitters import Fold, Splitter
        >>> class HoldOutFirst(Splitter):
        ...     def folds(self, clips):
        ...         test = [row for row, clip in enumerate(clips) if clip.person == clips[0].person]
        ...         yield Fold("first", train=[row for row in range(len(clips)) if row not in test], test=test)
        >>> clips = [Clip("lab", subject, "a", "fear", Path(f"{subject}.mp4")) for subject in ("s1", "s2")]
        >>> list(HoldOutFirst().folds(clips))
        [Fold(name='first', train=[1], validation=(), test=[0])]
    """

    has_own_validation: ClassVar[bool] = False

    @property
    def title(self) -> str:
        """The protocol in words, for captions."""
        return type(self).__name__

    def folds(self, clips: Sequence[Clip]) -> Iterable[Fold]:
        """Splits the clips into folds.

        Args:
            clips: All the clips that are to be scored.

        Returns:
            The folds, each with its own name and some test clips. No clip may be tested on twice, and no person be on
                both sides of a fold; the run checks both.
        """
        raise NotImplementedError(f"{type(self).__name__} must define folds(clips).")

    def final(self, clips: Sequence[Clip]) -> Fold:
        """Chooses the clips that a model for prediction is trained on, with `--final`.

        Args:
            clips: All the clips.

        Returns:
            A fold without test clips. By default it trains on every clip.
        """
        return Fold("final", tuple(range(len(clips))))


class LeaveOneSubjectOut(Splitter):
    """The protocol `loso`: each fold tests on one subject, and trains on all the others."""

    title = "leave one subject out"

    def folds(self, clips: Sequence[Clip]) -> Iterable[Fold]:
        people = _require_subjects(clips)
        require(len(people) >= 2, "There is only one subject, but one must be held out from the others.")
        return [_testing_on(_held_out(clips[rows[0]]), rows, clips) for rows in people.values()]


@dataclass
class SubjectFolds(Splitter):
    """The protocol `kfold`: k folds of whole subjects.

    It goes by subject and number of clips alone, so that neither labels nor the seed can move anyone.
    """

    k: int

    @property
    def title(self) -> str:
        return f"{self.k} subject folds"

    def folds(self, clips: Sequence[Clip]) -> Iterable[Fold]:
        parts = _in_equal_parts(_require_subjects(clips), self.k)
        return [_testing_on(f"fold_{number}", rows, clips) for number, rows in enumerate(parts, 1)]


@dataclass
class OfficialSplit(Splitter):
    """The protocol `official`: the dataset's own split.

    Of a pooled dataset that has none, 1/k of the subjects are tested on.
    """

    k: int
    title = "official split"
    has_own_validation = True

    def folds(self, clips: Sequence[Clip]) -> list[Fold]:
        splits = [clip.split for clip in clips]
        for clip in clips:
            if clip.split not in (None, *get_args(Split)):
                raise UserError(f"The split of {clip.name} is '{clip.split}', but must be train, validation or test.")
        require(
            "train" in splits and "test" in splits,
            "The data has no official training and test split. Use --protocol.name loso or kfold, or a copy that "
            "includes the labelled test images.",
        )
        for dataset in sorted({clip.dataset for clip in clips if clip.split is None}):
            rows = [row for row, clip in enumerate(clips) if clip.dataset == dataset]
            _require_no_split([clips[row] for row in rows])
            tested = set(_in_equal_parts(by_person(clips, rows), self.k)[0])
            for row in rows:
                splits[row] = "test" if row in tested else "train"
        sides = [tuple(row for row, split in enumerate(splits) if split == side) for side in get_args(Split)]
        return [Fold("official", *sides)]

    def final(self, clips: Sequence[Clip]) -> Fold:
        (fold,) = self.folds(clips)
        return Fold("final", tuple(sorted(fold.train + fold.test)), fold.validation)


@dataclass
class CrossDataset(Splitter):
    """The protocol `cross_dataset`: it leaves out one dataset at a time.

    With datasets to `test` on, it trains once, on the others.
    """

    test: list[str] | None = None

    @property
    def title(self) -> str:
        return "across datasets" if self.test else "leave one dataset out"

    def folds(self, clips: Sequence[Clip]) -> Iterable[Fold]:
        datasets = sorted({clip.dataset for clip in clips})
        require(
            len(datasets) > 1,
            f"cross_dataset needs several datasets, but all clips are of {datasets[0]}. Pool some with --data Pooled, "
            "or give the manifest a dataset column.",
        )
        parts = [self._tested(datasets)] if self.test else [[name] for name in datasets]
        for part in parts:
            rows = [row for row, clip in enumerate(clips) if clip.dataset in part]
            fold = _testing_on(safe_name("_".join(["held_out", *part])), rows, clips)
            _require_other_people(fold, clips)
            yield fold

    def _tested(self, datasets: list[str]) -> list[str]:
        wanted = {name.casefold() for name in self.test or ()}
        unknown = ", ".join(sorted(wanted - {name.casefold() for name in datasets}))
        require_setting(not unknown, f"protocol.test names {unknown}, but the datasets are {', '.join(datasets)}.")
        require_setting(
            len(wanted) < len(datasets), "protocol.test names every dataset, which leaves none to train on."
        )
        return [name for name in datasets if name.casefold() in wanted]


class TestOnAll(Splitter):
    """The protocol for a model that is trained already: one fold, without training clips."""

    title = "trained elsewhere"

    def folds(self, clips: Sequence[Clip]) -> Iterable[Fold]:
        """Returns one fold that tests on every clip or, where the data has an official test split, on that."""
        official = tuple(row for row, clip in enumerate(clips) if clip.split in ("test", None))
        return [Fold("evaluation", (), test=official or tuple(range(len(clips))))]


SPLITTERS: dict[str, type[Splitter]] = {
    "loso": LeaveOneSubjectOut,
    "kfold": SubjectFolds,
    "cross_dataset": CrossDataset,
    "official": OfficialSplit,
    "test_only": TestOnAll,
}


def by_person(clips: Sequence[Clip], rows: Iterable[int]) -> dict[str, list[int]]:
    """The rows of each person, sorted by person. Clips without a subject are left out."""
    people = defaultdict(list)
    for row in rows:
        if person := clips[row].person:
            people[person].append(row)
    return dict(sorted(people.items()))


def _require_subjects(clips: Sequence[Clip]) -> dict[str, list[int]]:
    require_subjects(clips)
    for clip in clips:
        if clip.person is None:
            raise UserError(
                f"{clip.dataset} does not say who is in each picture, so it has no subject folds. "
                "Use --protocol.name official."
            )
    return by_person(clips, range(len(clips)))


def _require_no_split(clips: Sequence[Clip]) -> None:
    """Refuses to split a dataset by subject unless it has no official split at all, and names its subjects."""
    unsplit = next(clip for clip in clips if clip.split is None)
    require(
        all(clip.subject and clip.split is None for clip in clips),
        f"{unsplit.name} is in no official split. Give it one, or use --protocol.name loso or kfold.",
    )


def _require_other_people(fold: Fold, clips: Sequence[Clip]) -> None:
    trained = by_person(clips, fold.train)
    for person, rows in by_person(clips, fold.test).items():
        if person in trained:
            raise Leak(
                f"{clips[rows[0]].name} and {clips[trained[person][0]].name} are of one person, so their datasets "
                "cannot be on opposite sides. Split by subject, or leave one of the datasets out with --data.datasets."
            )


def _testing_on(name: str, rows: Sequence[int], clips: Sequence[Clip]) -> Fold:
    return Fold(name, train=tuple(sorted(set(range(len(clips))) - set(rows))), test=tuple(rows))


def _held_out(clip: Clip) -> str:
    name = safe_name(f"held_out_{clip.dataset}_{clip.subject}")
    if "_" in str(clip.subject):  # the subject 2_1 of lab is not the subject 1 of lab_2
        return f"{name}-{digest(clip.person)[:4]}"
    return name


def _in_equal_parts(people: dict[str, list[int]], k: int) -> list[list[int]]:
    """Deals the subjects into k parts of about as many clips.

    The one with most goes to the part with fewest, and so on.
    """
    require(k <= len(people), f"protocol.k is {k}, but there are only {len(people)} subjects.")
    parts: list[list[int]] = [[] for _ in range(k)]
    for rows in sorted(people.values(), key=len, reverse=True):
        min(parts, key=len).extend(rows)
    return [sorted(part) for part in parts]
