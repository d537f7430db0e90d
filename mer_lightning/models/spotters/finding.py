"""The events that any spotter finds in whole videos, be it the rules, one network or the networks of a whole run."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from mer_lightning.evaluation.tasks.spotting import Found
from mer_lightning.models.model import Model
from mer_lightning.models.spotters.decoding import Decoder, find_candidates
from mer_lightning.preprocess.long_video import Video
from mer_lightning.preprocess.spotting.events import kind_by_length
from mer_lightning.readers.events import KINDS

if TYPE_CHECKING:
    from mer_lightning.data import TrainingSide


class Rules(Model):
    """The rules by which `mer spot` finds events. They learn nothing, and give no class."""

    inputs = ("motion",)

    def fit(self, data: "TrainingSide") -> None:
        """Does nothing."""


def apply_rules(video: Video) -> list[Found]:
    events = video.measured["rules"].tolist()
    return sorted(make_event(video, start, end, apex, confidence) for start, apex, end, confidence in events)


def make_event(video: Video, start: float, end: float, apex: float, confidence: float, kind: str = "") -> Found:
    """Makes an event of places on the timeline. Unless its kind is given, its length decides."""
    first, last, top = (float(video.measured["times"][video.position(place)]) for place in (start, end, apex))
    frames = video.number(start), video.number(end)
    return Found(
        *frames, kind or kind_by_length(last - first), "", round(confidence, 2), video.number(apex), round(top, 4)
    )


def find_events(model: Model, videos: Sequence[Video]) -> list[tuple[list[Found], np.ndarray]]:
    """Returns each video's events, with its curves (T, 0 to 2). Several networks' curves and decoders are averaged."""
    members: list = getattr(model, "members", [model])
    if isinstance(members[0], Rules):
        return [(apply_rules(video), np.zeros((len(video), 0))) for video in videos]
    decoders = [Decoder(*numbers) for numbers in np.median([member.decoders for member in members], 0).tolist()]
    results = []
    for video, *outputs in zip(videos, *(member.eval().predict_videos(videos) for member in members), strict=True):
        curves = np.mean([output["probabilities"] for output in outputs], 0)
        curves = curves if len(decoders) == len(KINDS) else curves.max(1, keepdims=True)
        events = []
        for curve, decoder, kind in zip(curves.T, decoders, KINDS if len(decoders) > 1 else [""], strict=True):
            peaks = find_candidates(curve) if decoder.threshold <= 1 else np.empty((0, 3))
            for (start, end), (middle, _, height) in zip(decoder.spans(peaks).tolist(), peaks.tolist(), strict=True):
                votes = Counter[str]()
                for member, output in zip(members, outputs, strict=True):
                    if "classes" in output:
                        chances = output["classes"][max(round(start), 0) : round(end) + 1].sum(0)
                        votes.update(dict(zip(member.classes, chances.tolist(), strict=False)))
                event = make_event(video, start, end, middle, height, kind)
                label = max(votes, key=votes.__getitem__, default="")
                events.append(event._replace(label=label, is_reported=height >= decoder.threshold))
        results.append((sorted(events), curves))
    return results
