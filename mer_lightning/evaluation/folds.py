"""Who is trained on and who is tested."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

from mer_lightning.clip import Clip, Split
from mer_lightning.errors import UserError, require
from mer_lightning.evaluation import leaks
from mer_lightning.io.files import digest, safe_name


@dataclass
class Protocol:
    """How clips are split into folds.

    Args:
        name: Leave one subject out; k folds of whole subjects; or the dataset's official split.
        k: The number of folds of `kfold`, and with `official`, 1/k of the subjects of a pooled dataset that has no
            official split are tested on.
        only: Run only the folds that hold out these subjects (`s1`, or `smic/s1`), or have these names (`fold_2`).
        validation: The share of each fold's training subjects that is set aside to choose the epoch. With 0, and
            no official validation split, the last epoch is scored.
    """

    name: Literal["loso", "kfold", "official"] = "loso"
    k: int = 5
    only: list[str] | None = None
    validation: float = 0.0

    def __post_init__(self) -> None:
        require(self.k >= 2, f"protocol.k is {self.k}, but must be at least 2.")
        require(0 <= self.validation < 1, f"protocol.validation is {self.validation}, but must be from 0 to below 1.")
        require(self.only != [], "protocol.only is empty. Name a subject, or set it to null for all folds.")


@dataclass(frozen=True)
class Fold:
    """Positions in the list of clips."""

    name: str
    train: tuple[int, ...]
    validation: tuple[int, ...] = ()
    test: tuple[int, ...] = ()


def make_folds(clips: Sequence[Clip], protocol: Protocol, final: bool = False) -> list[Fold]:
    """Splits by subject and clip count alone, so that neither labels nor the seed can move anyone.

    With `final`, there is one fold, which trains on every subject and tests none.
    """
    everyone, people = range(len(clips)), _by_person(clips, range(len(clips)))
    if protocol.name == "official":
        folds = [_official(clips, people, protocol.k)]
    elif anonymous := next((clip for clip in clips if clip.person is None), None):
        raise UserError(
            f"{anonymous.dataset} does not say who is in each picture, so it has no subject folds. "
            "Use --protocol.name official."
        )
    elif final:
        folds = [Fold("final", tuple(everyone))]
    else:
        if protocol.name == "loso":
            require(len(people) >= 2, "There is only one subject, but one must be held out from the others.")
            tests = {_held_out(clips[own[0]]): own for own in people.values()}
        else:
            tests = {f"fold_{i}": own for i, own in enumerate(_deal(people, protocol.k), 1)}
        folds = [Fold(name, tuple(sorted({*everyone} - {*test})), (), tuple(test)) for name, test in tests.items()]
    if final:
        folds = [Fold("final", tuple(sorted(folds[0].train + folds[0].test)), folds[0].validation)]
    if protocol.validation:
        folds = [_set_aside(clips, fold, protocol.validation) for fold in folds]
    return folds


def _held_out(clip: Clip) -> str:
    name = safe_name(f"held_out_{clip.dataset}_{clip.subject}")
    return f"{name}-{digest(clip.person)[:4]}" if "_" in str(clip.subject) else name  # lab, 2_1 is not lab_2, 1


def _by_person(clips: Sequence[Clip], positions: Sequence[int]) -> dict[str, list[int]]:
    people = defaultdict(list)
    for position in positions:
        if person := clips[position].person:
            people[person].append(position)
    return dict(sorted(people.items()))


def _deal(people: dict[str, list[int]], k: int) -> list[list[int]]:
    """The subject with most clips goes to the fold with fewest, and so on."""
    require(k <= len(people), f"protocol.k is {k}, but there are only {len(people)} subjects.")
    hands: list[list[int]] = [[] for _ in range(k)]
    for own in sorted(people.values(), key=len, reverse=True):
        min(hands, key=len).extend(own)
    return [sorted(hand) for hand in hands]


def _official(clips: Sequence[Clip], people: dict[str, list[int]], k: int) -> Fold:
    splits = [clip.split for clip in clips]
    for clip in clips:
        require(
            clip.split in (None, *get_args(Split)),
            f"The split of {clip.name} is '{clip.split}', but must be train, validation or test.",
        )
    require(
        "train" in splits and "test" in splits,
        "The data has no official training and test split. Use --protocol.name loso or kfold, or, for FER2013, a "
        "copy that includes the labelled test images.",
    )
    for dataset in sorted({clip.dataset for clip in clips if clip.split is None}):
        _require_no_split([clip for clip in clips if clip.dataset == dataset])
        own = {person: positions for person, positions in people.items() if clips[positions[0]].dataset == dataset}
        for hand, positions in enumerate(_deal(own, k)):
            for position in positions:
                splits[position] = "train" if hand else "test"
    train, validation, test = (
        tuple(i for i, split in enumerate(splits) if split == side) for side in ("train", "validation", "test")
    )
    return Fold("official", train, validation, test)


def _require_no_split(clips: Sequence[Clip]) -> None:
    """Only a dataset that has no official split at all, and names its subjects, is split by them."""
    unsplit = next(clip for clip in clips if clip.split is None)
    require(
        all(clip.subject and clip.split is None for clip in clips),
        f"{unsplit.name} is in no official split. Give it one, or use --protocol.name loso or kfold.",
    )


def _set_aside(clips: Sequence[Clip], fold: Fold, share: float) -> Fold:
    people = _by_person(clips, fold.train)
    count = max(1, round(share * len(people)))
    require(count < len(people), f"protocol.validation leaves none of {len(people)} training subjects to train on.")
    aside = {i for person in random.Random(fold.name).sample(list(people), count) for i in people[person]}
    return replace(
        fold, train=tuple(i for i in fold.train if i not in aside), validation=tuple(sorted({*fold.validation, *aside}))
    )


def select(folds: Sequence[Fold], clips: Sequence[Clip], only: Sequence[str] | None) -> list[Fold]:
    """The folds that `protocol.only` names."""
    if only is None:
        return list(folds)
    fold_of = {person: fold.name for fold in folds for i in fold.test if (person := clips[i].person)}
    chosen = set()
    for name in only:
        matches = sorted({person for clip in clips if (person := clip.person) in fold_of and _is_named(clip, name)})
        if any(fold.name == name for fold in folds):
            chosen.add(name)
            continue
        subjects = ", ".join(sorted({f"{clip.dataset}/{clip.subject}" for clip in clips if clip.subject}))
        require(matches, f"protocol.only names '{name}', which no fold holds out. The subjects are {subjects}.")
        require(len(matches) == 1, f"protocol.only names '{name}', which could be {' or '.join(matches)}. Say which.")
        chosen.add(fold_of[matches[0]])
    return [fold for fold in folds if fold.name in chosen]


def _is_named(clip: Clip, name: str) -> bool:
    return leaks.name_key(name) in (leaks.name_key(f"{clip.dataset}/{clip.subject}"), leaks.name_key(str(clip.subject)))
