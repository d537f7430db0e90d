"""From a spotter's curve to its events, and choosing how on videos that it has not fitted."""

from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mer_lightning.evaluation.event_matching import match_in_order
from mer_lightning.evaluation.tasks.spotting import Found
from mer_lightning.models.model import Model
from mer_lightning.preprocess.long_video import Video
from mer_lightning.preprocess.spotting.events import kind_by_length
from mer_lightning.readers.events import KINDS

if TYPE_CHECKING:
    from mer_lightning.data import TrainingSide

_FAINTEST = 0.02  # a lower peak is no candidate
_LEAST_DIP = 0.25  # between two events, as a share of the lower one's peak
_STRETCHES = 1, 0.85, 1.15, 0.7, 1.3
_FOLLOWS = 1, 0.5
_THRESHOLDS = np.arange(101) / 100
_BLUR = 5  # hundredths; the F1 of few events is too ragged to take its highest point


class Decoder(NamedTuple):
    """How the peaks of one curve become events.

    An event lasts `stretch` times its peak's width to the power `follow`, with the `usual` length making up the rest.
    Lengths are in frames.
    """

    threshold: float = 0.5
    stretch: float = 1
    follow: float = 1
    usual: float = 1

    def spans(self, peaks: np.ndarray) -> np.ndarray:
        """Returns the first and last frame (N, 2) of the events at these `find_candidates`."""
        length = np.maximum(self.stretch * peaks[:, 1] ** self.follow * self.usual ** (1 - self.follow), 1)
        return peaks[:, :1] + np.outer(length - 1, [-0.5, 0.5])


def find_candidates(curve: np.ndarray) -> np.ndarray:
    """Returns each peak's middle, its width at half its height, and its height (N, 3), the highest first."""
    from scipy.signal import find_peaks  # slow to import, and the built-in model does without it

    padded = np.pad(curve.astype(float), 1)
    peaks, found = find_peaks(padded, height=_FAINTEST, prominence=0, width=0)
    is_apart = found["prominences"] >= _LEAST_DIP * padded[peaks]
    middles, widths = (found["left_ips"] + found["right_ips"]) / 2 - 1, found["widths"]
    candidates = np.stack([middles, widths, padded[peaks].round(2)], 1)[is_apart]
    return candidates[np.argsort(-candidates[:, 2], kind="stable")]


def fit_decoder(
    curves: Sequence[np.ndarray], true: Sequence[Sequence[tuple]], usual: float
) -> tuple[Decoder, int, int]:
    """Chooses the decoder with the best F1 on these videos. Returns it with its hits and its reported events."""
    from scipy.ndimage import gaussian_filter1d

    # One after another, and far enough apart that no event can hit one of another video.
    starts = 3 * np.cumsum([0, *map(len, curves)])
    spans = [(start + one[0], start + one[1]) for start, events in zip(starts, true, strict=False) for one in events]
    peaks = np.concatenate(
        [find_candidates(curve) + np.array([start, 0, 0]) for start, curve in zip(starts, curves, strict=False)]
    )
    peaks = peaks[np.argsort(-peaks[:, 2], kind="stable")]
    reported = (peaks[:, 2:] >= _THRESHOLDS).sum(0)
    best = 0.0, Decoder(usual=usual), 0, reported[50]
    for stretch, follow in product(_STRETCHES, _FOLLOWS):
        decoder = Decoder(0, stretch, follow, usual)
        partners = np.array(match_in_order(spans, list(map(tuple, decoder.spans(peaks).tolist()))))
        hits = np.cumsum([0, *(partners >= 0)])[reported]
        scores = gaussian_filter1d(2 * hits / np.maximum(reported + len(spans), 1), _BLUR, mode="nearest")
        if scores[place := scores.argmax()] > best[0]:
            best = scores[place], decoder._replace(threshold=float(_THRESHOLDS[place])), hits[place], reported[place]
    return best[1], int(best[2]), int(best[3])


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
