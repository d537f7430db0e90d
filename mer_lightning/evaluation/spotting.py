"""The scores of spotted events, as the Micro-Expression Grand Challenge (MEGC) defines them.

F1 comes from counts summed over all videos. The spot-then-recognise score (STRS) multiplies it by a score of the hits'
labels.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from mer_lightning.errors import require
from mer_lightning.evaluation import bootstrap
from mer_lightning.evaluation.event_matching import match
from mer_lightning.evaluation.event_videos import VideoEvents, join
from mer_lightning.evaluation.leaks import Namesakes, distinct_subjects
from mer_lightning.labels import KNOWN, NO_EXPRESSION, grouped, needs_grouping
from mer_lightning.readers.checked import classes_with_probabilities
from mer_lightning.readers.events import KINDS, EventRow, ListedEvent, refuse_odd_events

FORMAT_VERSION = 1
_OTHER_UNIT = 10  # events so many times shorter or longer than the truth's may be counted in seconds or milliseconds

# Whom it is of, a true event and the one that hits it. A miss or a false alarm has only one of the two.
_Outcome = tuple[str, ListedEvent | None, ListedEvent | None]


def score(
    spotted: list[EventRow], true: list[EventRow], classes: Sequence[str] = (), namesakes: Namesakes | None = None
) -> dict[str, Any]:
    """Scores spotted events against the true ones, and returns what `mer score --truth --json` prints."""
    require(true, "The truth has no rows. List each true event, and each video without one with an empty onset.")
    events = ((entry.row, entry.event) for entry in (*true, *spotted) if entry.event)
    refuse_odd_events(events, [*classes, *_settled_classes(spotted, true)], "--classes")
    listed, notes = join(spotted, true)
    videos = [video for video in listed if video.is_finished]
    _tell_people_apart(videos, namesakes)
    if len({bool(video.subject) for video in videos}) > 1:
        notes.append("Some videos have no subject, so the intervals are over videos.")
        videos = [replace(video, subject="") for video in videos]
    unfinished = {"unfinished": len(listed) - len(videos)} if len(listed) > len(videos) else {}
    return {"format_version": FORMAT_VERSION, "task": "spotting", **score_videos(videos, notes), **unfinished}


class Judged(NamedTuple):
    """The outcomes of all events, with the `kinds` that were matched apart and the true `classes` that are scored."""

    outcomes: list[_Outcome]
    kinds: list[str]
    classes: list[str]
    left_out: int

    def of_kind(self, kind: str) -> list[_Outcome]:
        return [outcome for outcome in self.outcomes if kind in self.kinds and _kind(outcome) == kind]


def judge(videos: list[VideoEvents], notes: list[str]) -> Judged:
    """Matches the videos' events, once those that do not count are left out. What is assumed is added to `notes`."""
    left_out = _leave_out_other_movements(videos, notes)
    notes += _oddities(videos)
    kinds = _shared_kinds(videos, notes)
    has_labels = _share_labels(videos, notes)
    classes = sorted({event.label for event in _all(videos)[0] if has_labels} - {""})
    outcomes = [outcome for video in videos for outcome in _outcomes(video, kinds)]
    return Judged(outcomes, kinds, classes, left_out)


def score_videos(videos: list[VideoEvents], notes: list[str]) -> dict[str, Any]:
    judged = judge(videos, notes)
    people = sorted({_person(video) for video in videos})
    metrics = _scores(judged.outcomes, people, bool(judged.classes))
    if judged.kinds:
        metrics["per_kind"] = {
            kind: _scores(judged.of_kind(kind), people, bool(judged.classes)) for kind in judged.kinds
        }
    subjects = len({video.subject for video in videos} - {""})
    return metrics | {"videos": len(videos), "subjects": subjects, "left_out": judged.left_out, "notes": notes}


def _tell_people_apart(videos: list[VideoEvents], namesakes: Namesakes | None) -> None:
    """Gives each person a subject of their own, where the tables name datasets."""
    names = {(video.dataset, video.subject) for video in videos if video.dataset and video.subject}
    subjects = distinct_subjects(names, namesakes)
    for video in videos:
        video.subject = subjects.get((video.dataset, video.subject), video.subject)


def _settled_classes(spotted: list[EventRow], true: list[EventRow]) -> list[str]:
    """Lists the labels that need no check: the model's classes, and those of a truth that `evaluate` has written."""
    checked = [entry.row["label"] for entry in true if "notemarkedas" in entry.row.titles]
    return [*classes_with_probabilities([entry.row for entry in spotted[:1]]), *set(checked)]


def _person(video: VideoEvents) -> str:
    return video.subject or f"/{video.name}"


def _kind(outcome: _Outcome) -> str:
    return next(event.kind for event in outcome[1:] if event)


def _all(videos: list[VideoEvents]) -> tuple[list[ListedEvent], list[ListedEvent]]:
    """Returns the true events of all the videos, and the spotted ones."""
    return [event for video in videos for event in video.true], [event for video in videos for event in video.spotted]


def _leave_out_other_movements(videos: list[VideoEvents], notes: list[str]) -> int:
    """Removes blinks, speech and other movements that are no expressions, and returns how many were spotted."""
    true, spotted = (sum(event.label == NO_EXPRESSION for event in events) for events in _all(videos))
    for count, which in ((true, "True"), (spotted, "Spotted")):
        if count:
            notes.append(f"{which} events that are left out because their class is '{NO_EXPRESSION}': {count}.")
    for video in videos:
        video.true = [event for event in video.true if event.label != NO_EXPRESSION]
        video.spotted = [event for event in video.spotted if event.label != NO_EXPRESSION]
    return spotted


def _oddities(videos: list[VideoEvents]) -> list[str]:
    notes = []
    true, spotted = _all(videos)
    if repeats := sum(len(video.spotted) - len({event[:3] for event in video.spotted}) for video in videos):
        notes.append(f"Spotted events that repeat another, and so cannot both hit one true event: {repeats}.")
    if empty := sum(event[:2] == (0, 0) for event in (*true, *spotted)):
        notes.append(f"Events from frame 0 to 0: {empty}. If there is no event, leave onset and offset empty.")
    if true and spotted:
        usual = [median(event.offset - event.onset + 1 for event in events) for events in (true, spotted)]
        if max(usual) >= _OTHER_UNIT * min(usual):
            notes.append("A usual true event lasts {:g}, and a spotted one {:g}. Are both in frames?".format(*usual))
    return notes


def _shared_kinds(videos: list[VideoEvents], notes: list[str]) -> list[str]:
    true, spotted = ({event.kind for event in events} for events in _all(videos))
    if "" not in true | spotted:
        return [kind for kind in KINDS if kind in true | spotted]
    if any(true | spotted):
        lacking = "truth has" if "" in true else "events have"
        notes.append(
            f"The {lacking} no kinds (micro or macro), so an event of either kind can be a hit. "
            "The MEGC challenge matches each kind separately."
        )
    return []


def _share_labels(videos: list[VideoEvents], notes: list[str]) -> bool:
    """Brings both sides to one vocabulary, and tells whether their labels can be compared."""
    true, spotted = ({event.label for event in events} - {""} for events in _all(videos))
    if not true:
        return False
    if not spotted:
        return not _all(videos)[1]
    if not true & spotted and bool(true & KNOWN) != bool(spotted & KNOWN):
        notes.append(f"There is no STRS: the truth has labels such as '{min(true)}', and the events '{min(spotted)}'.")
        return False
    if needs_grouping(true, spotted):
        notes.append("The truth's emotions are grouped into negative, positive and surprise, as the events are.")
        for video in videos:
            video.true = [event._replace(label=grouped(event.label, spotted)) for event in video.true]
    elif needs_grouping(spotted, true):
        notes.append("The events' emotions are grouped into negative, positive and surprise, as the truth is.")
        for video in videos:
            video.spotted = [event._replace(label=grouped(event.label, true)) for event in video.spotted]
    true_counts, spotted_counts = (Counter(event.label for event in events) for events in _all(videos))
    if true_counts[""]:
        notes.append(f"True events without a class, which count only for spotting: {true_counts['']}.")
    if strays := sorted(spotted_counts.keys() - true_counts.keys() - {""}):
        notes.append(f"No true event is labelled {' or '.join(strays)}, so those answers count as wrong.")
    return True


def _outcomes(video: VideoEvents, kinds: Sequence[str]) -> list[_Outcome]:
    outcomes: list[_Outcome] = []
    person = _person(video)
    for kind in kinds or [""]:
        true, spotted = ([one for one in side if kind in ("", one.kind)] for side in (video.true, video.spotted))
        hits = dict(match([event[:2] for event in true], [event[:2] for event in spotted]))
        outcomes += [(person, event, spotted[hits[i]] if i in hits else None) for i, event in enumerate(true)]
        outcomes += [(person, None, spotted[j]) for j in set(range(len(spotted))) - set(hits.values())]
    return outcomes


def _scores(outcomes: list[_Outcome], people: list[str], has_labels: bool) -> dict[str, Any]:
    classes = sorted({true.label for _, true, _ in outcomes if true and has_labels} - {""})
    counts, confusion, support = count(outcomes, people, classes)
    scores: dict[str, Any] = dict(zip(("tp", "fp", "fn"), counts.sum(0).tolist(), strict=True))
    scores |= {name: round(float(value), 7) for name, value in score_counts(counts.sum(0), confusion.sum(0)).items()}
    if classes:
        scores |= {"classes": classes, "confusion": confusion.sum(0).tolist()}
    scores["intervals"] = None
    draws = bootstrap.draw_subjects(support, np.ones(len(people), int))
    if len(people) >= bootstrap.FEWEST_PEOPLE and len(draws):
        samples = score_counts(draws @ counts, np.tensordot(draws, confusion, 1))
        scores["intervals"] = {name: np.round(bootstrap.interval(one), 7).tolist() for name, one in samples.items()}
    return scores


def count(outcomes: list[_Outcome], people: list[str], classes: list[str]) -> tuple[np.ndarray, ...]:
    """Counts, for each person, what the scores are made of.

    Returns the hits, false alarms and misses (people, 3); the hits' confusion (people, classes, classes + 1), whose
    last column is for other predictions; and the true events (people, classes + 1), whose last column is their total.
    """
    counts = np.zeros((len(people), 3), int)
    confusion = np.zeros((len(people), len(classes), len(classes) + 1), int)
    support = np.zeros((len(people), len(classes) + 1), int)
    rows = {person: row for row, person in enumerate(people)}
    columns = {name: column for column, name in enumerate(classes)}
    for person, true, spotted in outcomes:
        row = rows[person]
        counts[row] += bool(true and spotted), not true, not spotted
        support[row, -1] += bool(true)
        if true and true.label in columns:
            support[row, columns[true.label]] += 1
            if spotted:
                confusion[row, columns[true.label], columns.get(spotted.label, -1)] += 1
    return counts, confusion, support


def score_counts(counts: np.ndarray, confusion: np.ndarray) -> dict[str, np.ndarray]:
    """Computes the scores from `counts` (..., 3) and `confusion` (..., classes, classes + 1)."""
    tp, fp, fn = np.moveaxis(counts, -1, 0)
    scores = {"precision": _share(tp, tp + fp), "recall": _share(tp, tp + fn), "f1": _share(2 * tp, 2 * tp + fp + fn)}
    if confusion.size:
        right = np.diagonal(confusion, axis1=-2, axis2=-1)
        precision = _share(right, confusion.sum(-2)[..., :-1]).mean(-1)
        recall = _share(right, confusion.sum(-1)).mean(-1)
        scores["recognition"] = _share(2 * precision * recall, precision + recall)  # which is not macro F1
        scores["strs"] = scores["f1"] * scores["recognition"]
    return scores


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, 1)
