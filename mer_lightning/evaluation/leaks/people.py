"""Telling which clips are of one person, and refusing a person on both sides of a fold."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from mer_lightning.clip import Clip, Listing, Problem
from mer_lightning.errors import Leak, UserError, require
from mer_lightning.evaluation.leaks.copies import refuse_shared_files
from mer_lightning.evaluation.leaks.names import UNNAMED, Name, Namesakes, ask, first_names, namesakes_among, person_key

_Person = TypeVar("_Person")

_UNNAMED_SOURCE = "source manifest"


def names_in(clips: Iterable[Clip]) -> set[Name]:
    return {(clip.dataset, clip.subject) for clip in clips if clip.subject}


def identify_people(listing: Listing, namesakes: Namesakes | None) -> Listing:
    """Gives each person one spelling a dataset, and one `Clip.person` in all datasets. Each merge is listed."""
    in_manifest = names_in(clip for clip in listing.clips if clip.from_manifest)
    firsts = first_names(names_in(listing.clips), namesakes, in_manifest)
    spellings: dict[tuple[Name, str], str] = {}
    for (dataset, subject), first in sorted(firsts.items()):
        spellings.setdefault((first, dataset), subject)
    clips = []
    problems = list(listing.problems)
    for clip in listing.clips:
        if clip.subject and (first := firsts[clip.dataset, clip.subject]) != (clip.dataset, clip.subject):
            message = f"its subject '{clip.subject}' is taken to be the same person as '{'/'.join(first)}'"
            same_as = None if first[0] == clip.dataset else replace(clip, dataset=first[0], subject=first[1]).person
            clip = replace(clip, subject=spellings[first, clip.dataset], same_as=same_as)
            problems.append(Problem(clip.name, message, "repaired"))
        clips.append(clip)
    return Listing(clips, problems)


def source_of_other_people(data: Sequence[Clip], source: Sequence[Clip], namesakes: Namesakes | None) -> list[Clip]:
    """Returns the source domain's clips, and refuses any of a subject of the data, since some fold tests on each.

    Where neither manifest names its dataset and both have a subject of one name, the source's dataset gets a name.
    """
    require_subjects([*data, *source])
    pairs = list(namesakes_among(names_in(source), names_in(data)))
    if any(one[0] == other[0] == UNNAMED for one, other in pairs):
        source = [_in_named_source(clip) for clip in source]
    if shared := _first_shared(source, data):
        raise Leak(
            f"The source domain has {shared[0].name}, whose subject is also tested on, as {shared[1].name}. Use a "
            "source of other people. If these are two people, rename one of them or of their datasets."
        )
    unnamed = {clip.group for clip in data if not clip.subject}
    for clip in source:
        require(clip.group not in unnamed, f"The source domain has {clip.name}, which is also in the data.", Leak)
    refuse_shared_files(data, source)
    if pairs:
        one, other = ("/".join(name) for name in pairs[0])
        if namesakes is None:
            ask(f"Are the source domain's {one} and the data's {other} one person or two?")
        require(
            namesakes != "same",
            f"The source domain has {one}, who by --data.namesakes same is also tested on, as {other}. Use a source "
            "of other people. If these are two people, say --data.namesakes same_in_manifest.",
            Leak,
        )
    return list(source)


def _in_named_source(clip: Clip) -> Clip:
    if clip.same_as and clip.same_as.startswith(f"{UNNAMED}/"):
        clip = replace(clip, same_as=_UNNAMED_SOURCE + clip.same_as.removeprefix(UNNAMED))
    return replace(clip, dataset=_UNNAMED_SOURCE) if clip.dataset == UNNAMED else clip


def require_subjects(clips: Iterable[Clip]) -> None:
    """Refuses a user's clips without a subject, where they could be of a person on the other side of a fold."""
    if unnamed := [clip for clip in clips if clip.from_manifest and not clip.subject]:
        raise UserError(
            f"Nobody has said who is shown in {unnamed[0].files[0]}, so one person could be trained and tested on. "
            "Give each video its subject, in mer check, in ELAN or in the table. If each video shows another person, "
            "say so with --data.subjects videos."
        )


def refuse_leaky_fold(name: str, trained: Sequence[Clip], tested: Sequence[Clip]) -> None:
    """Refuses a fold that tests on a person or clip that it learns from.

    `trained` are all the clips that shape the model: those of training, validation and the source.
    """
    if trained and tested:
        require_subjects([*trained, *tested])
    if pair := _first_shared(trained, tested):
        raise Leak(
            f"The fold '{name}' would learn from {pair[0].name} and test on {pair[1].name}, who are one person. Split "
            "by subject, as --protocol.name loso and kfold do."
        )
    if both := set(trained) & set(tested):
        raise Leak(f"The fold '{name}' would both learn from and test on {min(clip.name for clip in both)}.")


def in_several_folds(held_out: Iterable[tuple[_Person | None, str]]) -> set[_Person]:
    """Returns the people that several folds test on.

    Each pair has a person, or None for an unknown one, and a fold that tests on them.
    """
    folds = Counter(person for person, _ in set(held_out))
    return {person for person, count in folds.items() if person is not None and count > 1}


def names_of(clip: Clip) -> set[Name]:
    """The clip's dataset and subject, and those of the person that this subject is in another dataset."""
    names = names_in([clip])
    if clip.same_as:
        dataset, _, subject = clip.same_as.partition("/")
        names.add((dataset, subject))
    return names


def _first_shared(clips: Sequence[Clip], others: Sequence[Clip]) -> tuple[Clip, Clip] | None:
    """Finds one of the `clips` and one of the `others` that are of the same person."""
    by_key = {person_key(*name): other for other in reversed(others) for name in names_of(other)}
    for clip in clips:
        for name in sorted(names_of(clip)):
            if other := by_key.get(person_key(*name)):
                return clip, other
    return None
