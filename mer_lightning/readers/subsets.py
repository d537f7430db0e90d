"""The part of a dataset that a user asks for: some of its datasets, and some of its classes."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from mer_lightning.clip import Listing, Problem
from mer_lightning.errors import BadSetting, UserError, require, require_setting
from mer_lightning.labels import NO_EXPRESSION, Scheme, emotion_name, relabel
from mer_lightning.readers.dataset import Dataset
from mer_lightning.readers.label_checks import refuse_odd_labels
from mer_lightning.readers.units import UnknownUnits, settled


def scheme_of(dataset: Dataset, labels: Scheme | None, classes: Sequence[str] | None) -> Scheme:
    """Chooses the label scheme. Classes are picked from the original labels, unless a scheme is named too."""
    return labels or ("original" if classes else dataset.default_labels)


def of_datasets(listing: Listing, names: Sequence[str] | None, flag: str = "data") -> Listing:
    """Keeps the clips and problems of the named datasets, or of all.

    `flag` is the section of the settings that names them.
    """
    if names is None:
        return listing
    found = {clip.dataset for clip in listing.clips}
    wanted = {name.casefold() for name in names}
    _refuse_unknown(wanted, {name.casefold() for name in found}, f"{flag}.datasets", "datasets")
    kept = {name for name in found if name.casefold() in wanted}
    starts = tuple(f"{name}/" for name in kept)
    return Listing(
        [clip for clip in listing.clips if clip.dataset in kept],
        [problem for problem in listing.problems if problem.kind == "ignored" or problem.clip.startswith(starts)],
    )


def refuse_odd_emotions(listing: Listing, classes: Sequence[str] | None, flag: str = "data") -> None:
    """Refuses a missing or mistyped emotion, unless it is among the `classes` that the user has named."""
    # In a table of corrected events, `none` is a class however rare it is.
    clips = [clip for clip in listing.clips if clip.emotion != NO_EXPRESSION or "checked" not in clip.columns]
    labels = ((clip.emotion, clip.name) for clip in clips if clip.emotion is not None)
    refuse_odd_labels(labels, classes or (), f"--{flag}.classes", drops_others=bool(classes))


def labelled(dataset: Dataset, listing: Listing, scheme: Scheme) -> Listing:
    """Replaces each clip's emotion by its class, following the label scheme and the dataset's own rules."""
    listing = relabel(listing, scheme, dataset.left_out)
    if scheme != "five_class":
        return listing
    return _keeping(listing, _five_classes(dataset, listing), "is not one of the five classes")


def of_classes(listing: Listing, names: Sequence[str] | None, scheme: Scheme, flag: str = "data") -> Listing:
    """Keeps the clips of the named classes, or of all. `listing` must be labelled by `scheme` already."""
    if names is None:
        return listing
    found = {clip.emotion for clip in listing.clips if clip.emotion is not None}
    by_spelling = {emotion_name(name): name for name in found}
    wanted = {name if name in found else by_spelling.get(emotion_name(name), name) for name in names}
    _refuse_unknown(wanted, found, f"{flag}.classes", f"{scheme} labels")
    return _keeping(listing, wanted, f"is not among {flag}.classes")


def coded(listing: Listing, flag: str) -> Listing:
    """Keeps the clips whose action units are coded. A clip that is not coded must not pass for one without any unit."""
    listing = settled(listing)
    left_out = {problem.clip for problem in listing.problems if problem.kind in ("excluded", "unusable")}
    unknown = [one for one in listing.problems if isinstance(one, UnknownUnits) and one.clip not in left_out]
    if unknown:
        more = f" mer inspect lists all {len(unknown)} such cells." if len(unknown) > 1 else ""
        raise UserError(unknown[0].refusal + more)
    uncoded = [
        Problem(clip.name, "its units are not coded", "excluded") for clip in listing.clips if clip.units is None
    ]
    without = ", or train with --source null" if flag == "source" else ""
    require(
        len(uncoded) < len(listing.clips),
        f"The task needs action units, and no clip of the {flag} has any. List the clips in a manifest with a "
        f"column `units`, written like 4+7{without}.",
    )
    return Listing([clip for clip in listing.clips if clip.units is not None], listing.problems + uncoded)


def _five_classes(dataset: Dataset, listing: Listing) -> tuple[str, ...]:
    if without := sorted({clip.dataset for clip in listing.clips if not dataset.five_classes(clip)}):
        raise BadSetting(
            f"These clips of {', '.join(without)} have no usual five classes. Those need the original labels of "
            "CASME II or SAMM, which the published flow maps and MEGC2019's list lack. Use another --data.labels, or "
            "pick classes with --data.classes."
        )
    by_dataset = {clip.dataset: dataset.five_classes(clip) for clip in listing.clips}
    require_setting(
        len(set(by_dataset.values())) <= 1,
        f"The five classes of {' and '.join(by_dataset)} are not the same. Keep one of them with --data.datasets, or "
        "pick classes that they share with --data.classes.",
    )
    return next(iter(by_dataset.values()), ())


def _refuse_unknown(wanted: set[str], found: set[str], setting: str, what: str) -> None:
    known = f"The {what} here are {', '.join(sorted(found)) or 'missing'}."
    require_setting(wanted, f"{setting} is empty; null keeps all. {known}")
    require_setting(wanted <= found, f"{setting} has {', '.join(sorted(wanted - found))}, which no clip has. {known}")


def _keeping(listing: Listing, classes: Collection[str], reason: str) -> Listing:
    result = Listing(problems=list(listing.problems))
    for clip in listing.clips:
        if clip.emotion is None or clip.emotion in classes:
            result.clips.append(clip)
        else:
            result.problems.append(Problem(clip.name, f"'{clip.emotion}' {reason}", "excluded"))
    return result


def summarise(dataset: Dataset, scheme: Scheme, listing: Listing) -> dict[str, Any]:
    """Counts a dataset's clips and lists its problems, as `mer inspect --json` prints them."""
    clips = listing.clips
    subjects = len({clip.person for clip in clips} - {None})
    summary: dict[str, Any] = {
        "clips": len(clips),
        "subjects": subjects,
        "classes": dict(sorted(Counter(clip.emotion or "(no label)" for clip in clips).items())),
        "labels": scheme,
        "cropped": sum(clip.cropped for clip in clips),
        "problems": [asdict(problem) for problem in listing.problems],
    }
    if splits := Counter(clip.split for clip in clips if clip.split):
        summary["splits"] = dict(splits)
    if clips and (published := dataset.published(scheme, clips)):
        matches = published.clips == len(clips) and published.subjects in (None, subjects)
        summary["published"] = {"clips": published.clips, "subjects": published.subjects, "matches": matches}
        if published.classes:
            summary["published_classes"] = _compared(summary["classes"], published.classes)
    return summary


def unit_check(dataset: Dataset, listing: Listing) -> dict[str, Any]:
    """Compares the clips of each action unit with the published counts, if there are any.

    `listing` must have all the dataset's clips.
    """
    if not dataset.published_units:
        return {}
    published = {f"au{unit}": count for unit, count in dataset.published_units.items()}
    return {"published_units": _compared(clips_by_unit(settled(listing)), published)}


def _compared(found: Mapping[str, int], published: Mapping[str, int]) -> dict[str, Any]:
    here = {name: found.get(name, 0) for name in published}
    return {"published": dict(published), "found": here, "matches": here == published}


def clips_by_unit(listing: Listing) -> dict[str, int]:
    """The number of clips with each action unit, by names such as `au4`, and then of those that have none."""
    counts = Counter(unit for clip in listing.clips for unit in clip.units or ())
    without = sum(not clip.units for clip in listing.clips)
    return {f"au{unit}": counts[unit] for unit in sorted(counts)} | ({"(no unit)": without} if without else {})
