"""Who is the same person, going by names."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TypeVar

from mer_lightning.clip import Clip, Listing, Problem
from mer_lightning.errors import Leak, require
from mer_lightning.readers import DATASETS

_Person = TypeVar("_Person")


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """Equal for names that differ only in case, accents, spacing, punctuation, invisible marks or leading zeros.

    `S 01`, `s_1` and `s1` are one name; `2_1` and `21` are two.
    """
    letters = unicodedata.normalize("NFKD", name).casefold()
    visible = "".join(letter for letter in letters if unicodedata.category(letter) != "Cf")
    plain = re.sub("[\u0300-\u036f]", "", visible)
    spaced = "".join(" " if unicodedata.category(letter)[0] in "ZPC" else letter for letter in plain)
    whole = re.sub(r"^ *(\d+) 0 *$", r"\1", spaced) if plain.strip().endswith(".0") else spaced
    unpadded = re.sub(r"(?<!\d)0+(?=\d)", "", " ".join(whole.split()))
    return re.sub(r"(?<!\d) | (?!\d)", "", unpadded) or name


@lru_cache(maxsize=4096)
def _known_kind(dataset: str) -> str | None:
    names = (
        kind
        for kind, known in DATASETS.items()
        if known.other_names and re.fullmatch(known.other_names, name_key(dataset))
    )
    return next(names, None)


def dataset_key(dataset: str) -> str:
    """Equal for one dataset in any spelling, and for the editions of a known one."""
    return _known_kind(dataset) or name_key(dataset)


@lru_cache(maxsize=4096)
def person_key(dataset: str, subject: str) -> str:
    """Equal for one subject in any spelling, and in any edition of a known dataset."""
    if kind := _known_kind(dataset):
        return f"{kind}/{re.sub(r'^(s|sub|subject)(?=[0-9])', '', name_key(subject))}"
    return f"{name_key(dataset)}/{name_key(subject)}"


def person_keys(clip: Clip) -> set[str]:
    """What identifies the clip's person in any other data. Clips that share a key are of one person."""
    if not clip.subject:
        return set()
    keys = {person_key(clip.dataset, clip.subject)}
    # Every lab has an s1, but two manifests that both have an Anna mean the same Anna.
    if clip.from_manifest and not re.search(r"\d", clip.subject):
        keys.add(person_key("manifest", clip.subject))
    return keys


def identify_people(listing: Listing) -> Listing:
    """Gives each person one spelling a dataset, and one `Clip.person` in all datasets. Each merge is listed."""
    first_names = _first_names(listing.clips)
    spellings: dict[tuple[tuple[str, str], str], str] = {}
    for (dataset, subject), first in sorted(first_names.items()):
        spellings.setdefault((first, dataset), subject)
    clips = []
    problems = list(listing.problems)
    for clip in listing.clips:
        if clip.subject and (first := first_names[clip.dataset, clip.subject]) != (clip.dataset, clip.subject):
            message = f"its subject '{clip.subject}' is taken to be the same person as '{'/'.join(first)}'"
            same_as = None if first[0] == clip.dataset else replace(clip, dataset=first[0], subject=first[1]).person
            clip = replace(clip, subject=spellings[first, clip.dataset], same_as=same_as)
            problems.append(Problem(clip.name, message, "repaired"))
        clips.append(clip)
    return Listing(clips, problems)


def _first_names(clips: Sequence[Clip]) -> dict[tuple[str, str], tuple[str, str]]:
    """For each (dataset, subject), the first in sorted order that names the same person."""
    names_by_key = defaultdict(set)
    for clip in clips:
        if clip.subject:
            names_by_key[person_key(clip.dataset, clip.subject)].add((clip.dataset, clip.subject))
            if clip.from_manifest:  # there the subject is the person, whatever the dataset column says
                names_by_key[person_key("manifest", clip.subject)].add((clip.dataset, clip.subject))
    people: dict[tuple[str, str], set[tuple[str, str]]] = {}
    for names in names_by_key.values():
        merged = names.union(*(people.get(name, ()) for name in names))
        people |= dict.fromkeys(merged, merged)
    return {name: min(names) for name, names in people.items()}


def refuse_shared_people(data: Sequence[Clip], source: Sequence[Clip]) -> None:
    """Every subject of the data is a test subject of some fold, so none may be in the source."""
    if pair := _first_shared(source, data):
        raise Leak(
            f"The source domain has {pair[0].name}, whose subject is also tested on, as {pair[1].name}. Use a source "
            "of other people. If these are two people, rename one, or for numbered subjects give each manifest a "
            "dataset column."
        )
    unnamed = {clip.group for clip in data if not clip.subject}
    for clip in source:
        require(clip.group not in unnamed, f"The source domain has {clip.name}, which is also in the data.", Leak)


def refuse_leaky_fold(name: str, trained: Sequence[Clip], tested: Sequence[Clip]) -> None:
    """`trained` are all the clips that shape the model: those of training, validation and the source."""
    if pair := _first_shared(trained, tested):
        raise Leak(
            f"The fold '{name}' would learn from {pair[0].name} and test on {pair[1].name}, who are one person. Split "
            "by subject, as --protocol.name loso and kfold do."
        )
    if both := set(trained) & set(tested):
        raise Leak(f"The fold '{name}' would both learn from and test on {min(clip.name for clip in both)}.")


def in_several_folds(held_out: Iterable[tuple[_Person | None, str]]) -> set[_Person]:
    """From pairs of a person, or None for one who is unknown, and a fold that tests on them."""
    folds = Counter(person for person, _ in set(held_out))
    return {person for person, count in folds.items() if person is not None and count > 1}


def _first_shared(clips: Sequence[Clip], others: Sequence[Clip]) -> tuple[Clip, Clip] | None:
    """One of `clips` and one of `others` that are of the same person."""
    by_key = {key: other for other in reversed(others) if other.subject for key in (other.person, *person_keys(other))}
    for clip in clips:
        for key in (clip.person, *person_keys(clip)):
            if key in by_key:
                return clip, by_key[key]
    return None
