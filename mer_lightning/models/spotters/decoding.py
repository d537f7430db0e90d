"""From a spotter's curve to its events, and choosing how on videos that it has not fitted."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from mer_lightning.evaluation.event_matching import match_in_order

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
