"""The task of finding the expressions in whole long videos. A row is a video, and its label is its true events."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from mer_lightning.clip import Clip, ListedEvent
from mer_lightning.evaluation import spotting
from mer_lightning.evaluation.event_matching import match_in_order
from mer_lightning.evaluation.event_videos import VideoEvents
from mer_lightning.evaluation.tasks.base import Task
from mer_lightning.io import layout
from mer_lightning.labels import NO_EXPRESSION
from mer_lightning.readers.events import KINDS

_LEVELS = 101  # of confidence, which has two decimals
_Rows = Sequence[Mapping[str, Any]]


class Found(NamedTuple):
    """An event that a spotter has found. One below its threshold is not reported, and counts only for the AP."""

    onset: int
    offset: int
    kind: str
    label: str
    confidence: float = 1.0
    apex: int = 0
    time: float = 0.0
    is_reported: bool = True


def write_events(events: Sequence[tuple]) -> str:
    return json.dumps(events, ensure_ascii=False, separators=(",", ":")) if events else NO_EXPRESSION


def parse_events(text: str) -> list[Found]:
    return [] if text == NO_EXPRESSION else [Found(*event) for event in json.loads(text)]


class Spotting(Task):
    """The task of spotting, scored as the challenge MEGC defines it.

    Its counts are the hits, false alarms and misses of all, micro and macro events; the hits and the false alarms at
    each confidence; and for each class its true events and how its hits were classified.
    """

    name = "spotting"
    columns = "true_events", "events"
    titles: ClassVar[Mapping[str, str]] = {"f1": "F1", "micro_f1": "micro F1", "macro_f1": "macro F1"} | {
        "strs": "STRS",
        "ap": "AP",
    }
    main = "f1"
    limits = 0, 1
    rows_in_words = "videos"
    leak_in_words = "epoch and threshold by the test videos, without the empty ones"

    def label(self, clip: Clip) -> str | None:
        return None if clip.events is None else write_events(clip.events)

    def classes(self, labels: Iterable[str] = ()) -> list[str]:
        return sorted({name for label in labels for name in self.classes_in(label)})

    def classes_in(self, label: str) -> set[str]:
        """Returns the classes of a video's events. The name of a class stands for itself."""
        names = {event.label for event in parse_events(label)} if label.startswith("[[") else {label}
        return names - {"", NO_EXPRESSION}

    def targets(self, labels: Sequence[str], classes: Sequence[str]) -> np.ndarray:
        """Returns each video's list of events, (N,). What a network learns for each frame is in `data.windows`."""
        return np.fromiter(map(parse_events, labels), object, len(labels))

    def constant_prediction(self, labels: Sequence[str]) -> str:
        return NO_EXPRESSION

    def error_size(self, label: str, prediction: str, probabilities: Mapping[str, float]) -> None:
        """Returns None, since the report draws a video's errors and does not list them."""

    def counts(self, groups: np.ndarray, true: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
        people = list(map(str, range(groups.max() + 1)))
        judged = spotting.judge(list(map(_as_video, map(str, groups), true, predicted)), [])
        parts = [judged.outcomes, *(judged.of_kind(kind) for kind in KINDS)]
        totals = [spotting.count(outcomes, people, [])[0] for outcomes in parts]
        ranked = np.zeros((len(people), 2, _LEVELS))
        for group, its_true, found in zip(groups, true, predicted, strict=True):
            for kind in judged.kinds or [""]:
                for event, hit in _rank(its_true, found, kind):
                    ranked[group, int(not hit), round(event.confidence * (_LEVELS - 1))] += 1
        names = judged.classes + [f"\0{number}" for number in range(len(judged.classes), classes)]
        _, confusion, support = spotting.count(judged.outcomes, people, names)
        arrays = *totals, ranked, support[:, :-1], confusion
        return np.hstack([array.reshape(len(people), -1) for array in arrays]).astype(float)

    def support(self, counts: np.ndarray) -> np.ndarray:
        totals, _, support, _ = _split(counts)
        return np.concatenate([support, totals[..., 0, :1] + totals[..., 0, 2:]], -1)

    def scores(self, counts: np.ndarray) -> dict[str, np.ndarray]:
        """Computes the scores. That of a kind or of classes is left out if no true event has any."""
        totals, ranked, support, confusion = _split(counts)
        scores = spotting.score_counts(totals[..., 0, :], confusion if support.any() else np.empty(0))
        for name in scores.keys() & {"recognition", "strs"}:  # they are means over the true classes alone
            scores[name] = scores[name] * support.shape[-1] / np.maximum((support > 0).sum(-1), 1)
        for place, kind in enumerate(KINDS, 1):
            if totals[..., place, ::2].any():
                scores[f"{kind}_f1"] = spotting.score_counts(totals[..., place, :], np.empty(0))["f1"]
        hits, false_alarms = np.moveaxis(ranked[..., ::-1], -2, 0)
        precision = hits.cumsum(-1) / np.maximum((hits + false_alarms).cumsum(-1), 1e-9)
        return scores | {"ap": (precision * hits).sum(-1) / np.maximum(totals[..., 0, ::2].sum(-1), 1e-9)}

    def score_further(self, people: Sequence[str], labels: Sequence[str], predictions: Sequence[str]) -> dict[str, Any]:
        videos = list(map(_as_video, people, map(parse_events, labels), map(parse_events, predictions)))
        return spotting.score_videos(videos, [])

    def add_leaks(self, rows: _Rows) -> _Rows:
        """Drops the videos without an event, and takes the threshold that is best on the others, as the field does."""
        rows = [row for row in rows if row["true_events"] != NO_EXPRESSION]
        if not rows:
            return []
        true, found = (self.targets([row[column] for row in rows], ()) for column in self.columns)
        totals, ranked, _, _ = _split(self.counts(np.zeros(len(rows), int), true, found, 0)[0][: 9 + 2 * _LEVELS])
        hits, false_alarms = ranked[:, ::-1].cumsum(1)[:, ::-1]
        least = (hits / np.maximum(hits + false_alarms + totals[0, ::2].sum(), 1)).argmax() / (_LEVELS - 1)
        lists = ([event._replace(is_reported=bool(event.confidence >= least)) for event in one] for one in found)
        return [{**row, "events": write_events(events)} for row, events in zip(rows, lists, strict=True)]

    def make_tables(self, rows: _Rows) -> dict[str, list[dict[str, Any]]]:
        """Lists the reported and the true events. A video without any gets one row with an empty onset and offset."""
        tables: dict[str, list[dict[str, Any]]] = {name: [] for name in layout.EVENT_TABLES}
        has_seeds = len({row["seed"] for row in rows}) > 1
        has_datasets = len({row["dataset"] for row in rows}) > 1
        for row in rows:
            whose = {"video": row["clip"], "subject": (has_datasets and row.get("person")) or row["subject"]}
            marks = ({"seed": row["seed"]} if has_seeds else {}) | ({"tuned": True} if row.get("tuned") else {})
            found = [event for event in parse_events(row["events"]) if event.is_reported]
            for event in found or [Found(*[""] * 7)]:  # type: ignore[arg-type]
                cells = {name: getattr(event, name) for name in ("onset", "apex", "offset", "time", "kind")}
                tables[layout.EVENTS].append(
                    whose | cells | {"prediction": event.label, "confidence": event.confidence} | marks
                )
            if row["seed"] != rows[0]["seed"]:
                continue
            for event in found:
                cells = {"vid": row["clip"], "pred_onset": event.onset, "pred_offset": event.offset}
                tables[layout.SUBMISSION].append(cells | {"type": "me" if event.kind == "micro" else "mae"})
            for event in parse_events(row["true_events"]) or [Found(*[""] * 4)]:  # type: ignore[arg-type]
                cells = dict(zip(ListedEvent._fields, event, strict=False))
                tables[layout.TRUTH].append(whose | cells)
        return tables


def _as_video(person: str, true: list[Found], found: list[Found]) -> VideoEvents:
    return VideoEvents(
        name=person,
        subject=person,
        true=[ListedEvent(*event[:4]) for event in true],
        spotted=sorted(ListedEvent(*event[:4]) for event in found if event.is_reported),
    )


def _rank(true: list[Found], found: list[Found], kind: str) -> list[tuple[Found, bool]]:
    """Tells of each event of a kind whether it is a hit, when the surest choose first."""
    true, found = (
        [one for one in side if kind in ("", one.kind) and one.label != NO_EXPRESSION] for side in (true, found)
    )
    found.sort(key=lambda event: -event.confidence)
    partners = match_in_order([event[:2] for event in true], [event[:2] for event in found])
    pairs = zip(found, partners, strict=True)
    return [(event, partner >= 0) for event, partner in pairs]


def _split(counts: np.ndarray) -> tuple[np.ndarray, ...]:
    """Returns the totals (..., 3, 3), ranked (..., 2, levels), support (..., C) and confusion (..., C, C + 1)."""
    totals, ranked, rest = np.split(counts, [9, 9 + 2 * _LEVELS], -1)
    classes = round((rest.shape[-1] + 1) ** 0.5) - 1
    leading = counts.shape[:-1]
    confusion = rest[..., classes:].reshape(*leading, classes, classes + 1)
    return totals.reshape(*leading, 3, 3), ranked.reshape(*leading, 2, _LEVELS), rest[..., :classes], confusion
