"""What the names of a dataset and a subject tell about who a person is."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Literal, NoReturn, get_args

from mer_lightning.errors import Leak, require_setting
from mer_lightning.readers import DATASETS, SPOTTING_SETS

Name = tuple[str, str]  # a dataset, and a subject in it

UNNAMED = "manifest"  # the dataset of a manifest's rows that name none
_PREFIXES = "", "s", "sub", "subject"
_PREFIX = re.compile(r"^(s|sub|subject)(?=[0-9])")
# Each numbers its own subjects, so that a name in two of them is two people. The last two are the demo's.
_KNOWN = *sorted({*DATASETS, *SPOTTING_SETS} - {UNNAMED, "maps"}), "drawn", "drawn_macro"


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """Returns a key that ignores a name's case, accents, spacing, punctuation, invisible marks and leading zeros.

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
    """Returns a key that is equal for one dataset in any spelling, and for the editions of a known one."""
    return _known_kind(dataset) or name_key(dataset)


@lru_cache(maxsize=4096)
def is_known(dataset: str) -> bool:
    """Whether a dataset is one that we have a reader for, or an edition of one."""
    return dataset_key(dataset) in map(dataset_key, _KNOWN)


def person_key(dataset: str, subject: str) -> str:
    """Returns a key that is equal for one subject in any spelling, and in any edition of a known dataset.

    Checkpoints hold its hash.
    """
    if kind := _known_kind(dataset):
        return f"{kind}/{_PREFIX.sub('', name_key(subject))}"
    return f"{name_key(dataset)}/{name_key(subject)}"


def keys_of(dataset: str, subject: str) -> set[str]:
    """The keys under which a subject is found: as that person, and outside the known datasets also by name alone."""
    if is_known(dataset):
        return {person_key(dataset, subject)}
    return {person_key(dataset, subject), person_key(UNNAMED, subject)}


def namesake_keys(dataset: str, subject: str, others: frozenset[str] = frozenset()) -> set[str]:
    """The `keys_of` everyone who may be this subject, going by the name. `others` are datasets to look in besides.

    People write a known dataset's subject 6 as `6`, `s6` or `sub06`, so there the prefix does not count.
    """
    number = _PREFIX.sub("", name_key(subject))
    spellings = [prefix + number for prefix in _PREFIXES] if number[0].isdigit() else [subject]
    unknown = {UNNAMED, *(other for other in others if not is_known(other))}
    if is_known(dataset):
        return {person_key(other, spelling) for other in unknown for spelling in spellings}
    in_known = {person_key(other, spelling) for other in _KNOWN for spelling in spellings}
    return in_known | {person_key(other, subject) for other in unknown}


# Namesakes: subjects of one name in two datasets. Only the user can say whether they are one person or two.

Namesakes = Literal["same", "different", "same_in_manifest"]


class UnclearNamesakes(Leak):
    """Two subjects have one name, and the user has not said whether they are one person."""


def check_answer(namesakes: object) -> None:
    answers = get_args(Namesakes)
    require_setting(
        namesakes in (None, *answers), f"data.namesakes is {namesakes!r}, but must be one of {', '.join(answers)}."
    )


def ask(question: str) -> NoReturn:
    raise UnclearNamesakes(
        f"{question} Say what a subject's name means across datasets:\n"
        "  --data.namesakes same              one person, as in two sessions of a study\n"
        "  --data.namesakes different         different people, as when each lab numbers its own\n"
        "  --data.namesakes same_in_manifest  one person within a manifest, and other people outside it\n"
        'In Python it is the setting "data.namesakes", or the argument namesakes of a DataModule, inspect or score.'
    )


def namesakes_among(names: Collection[Name], others: Collection[Name]) -> Iterator[tuple[Name, Name]]:
    """Yields each pair of one of `names` and one of `others` that may be one person, in sorted order."""
    by_key = defaultdict(set)
    for other in others:
        for key in keys_of(*other):
            by_key[key].add(other)
    for name in sorted(names):
        for other in sorted({other for key in namesake_keys(*name) for other in by_key.get(key, ())}):
            yield name, other


def _unclear_pairs(names: Collection[Name]) -> Iterator[tuple[Name, Name]]:
    if len({dataset for dataset, _ in names}) > 1:
        yield from (pair for pair in namesakes_among(names, names) if person_key(*pair[0]) != person_key(*pair[1]))


def require_answer(names: Collection[Name], namesakes: Namesakes | None) -> None:
    """Asks about the namesakes within one dataset's listing or one table, unless the user has answered."""
    check_answer(namesakes)
    if namesakes is None and (pair := next(_unclear_pairs(names), None)):
        ask(f"Are {'/'.join(pair[0])} and {'/'.join(pair[1])} one person or two?")


def first_names(
    names: Collection[Name], namesakes: Namesakes | None, in_manifest: Collection[Name] | None = None
) -> dict[Name, Name]:
    """Maps each name to the first, in sorted order, of the same person. By default all of them are `in_manifest`."""
    names_by_key = defaultdict(set)
    for name in names:
        names_by_key[person_key(*name)].add(name)
        if namesakes == "same_in_manifest" and (in_manifest is None or name in in_manifest):
            names_by_key[person_key(UNNAMED, name[1])].add(name)
    groups = list(names_by_key.values())
    if namesakes == "same":
        groups += map(set, _unclear_pairs(names))
    people: dict[Name, set[Name]] = {}
    for group in groups:
        merged = group.union(*(people.get(name, ()) for name in group))
        people |= dict.fromkeys(merged, merged)
    return {name: min(group) for name, group in people.items()}


def distinct_subjects(names: Collection[Name], namesakes: Namesakes | None) -> dict[Name, str]:
    """Returns, for each name in a table, a subject that tells people apart by itself.

    It is `dataset/subject` where it must be.
    """
    require_answer(names, namesakes)
    firsts = first_names(names, namesakes)
    people = defaultdict(set)
    for first in firsts.values():
        people[name_key(first[1])].add(first)
    return {
        name: "/".join(first) if len(people[name_key(first[1])]) > 1 else first[1] for name, first in firsts.items()
    }
