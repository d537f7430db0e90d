"""Namesakes: subjects of one name in two datasets. Only the user can say whether they are one person or two."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Literal, NoReturn, get_args

from mer_lightning.errors import Leak, require_setting
from mer_lightning.evaluation.leaks.names import UNNAMED, Name, keys_of, name_key, namesake_keys, person_key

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
