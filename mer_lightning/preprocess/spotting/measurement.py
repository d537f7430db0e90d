"""All that one pass measures in a long video, at one rate whatever the video's own."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import torch

from mer_lightning.preprocess.faces.apex import FLOW_SIZE
from mer_lightning.preprocess.faces.track import Finder
from mer_lightning.preprocess.inputs.base import Tensors
from mer_lightning.preprocess.spotting.events import Event
from mer_lightning.preprocess.spotting.follow import Sample
from mer_lightning.preprocess.spotting.scanner import Record, Scanner
from mer_lightning.video.frame_hashes import frame_hash
from mer_lightning.video.frames import Frame

REVISION = 2  # of the follower and the rules; a change that measures other values or finds other events raises it


def count_frames(times: np.ndarray, rate: float) -> int:
    """Counts the frames at this rate that a video with these times has."""
    return math.floor(times[-1] * rate + 0.01) + 1


class Measurement:
    """The arrays that a pass fills. Frame t of them is at t / rate seconds.

    Attributes:
        hashes: Those of the analysed frames that show the face.
        others: Whether another face was seen beside the one that is followed.
    """

    def __init__(self, times: np.ndarray, rate: float) -> None:
        count = count_frames(times, rate)
        self.hashes: list[int] = []
        self.others = False
        self._rate = rate
        self._flow = np.zeros((count, 2, *FLOW_SIZE), np.float16)
        self._looks = np.zeros((count, 4), np.float32)
        self._eyes = np.zeros((count, 2, 2), np.float32)
        self._seen = np.zeros(count, np.float32)  # the share of the time since the frame before
        self._rules: list[tuple[float, ...]] = []
        self._until = -1.0

    def scan(self, frames: Iterable[Frame], finder: Finder, *records: Record) -> Iterator[tuple[Frame, Sample]]:
        """Measures the frames, and yields each one that is analysed."""
        scanner = Scanner(finder, self, *records)
        for frame in frames:
            if sample := scanner.add(frame)[0]:
                if sample.face:
                    self.hashes.append(frame_hash(frame.grey()))
                yield frame, sample
        scanner.finish()

    def add(self, samples: list[Sample], events: list[Event], is_last: bool) -> None:
        for event in events:
            ends = (sample.time * self._rate for sample in (event.onset, event.apex, event.offset))
            self._rules.append((*ends, 1 - 1 / (1 + event.score)))
        for sample in samples:
            since, self._until = self._until, round(sample.time * self._rate, 2)
            self.others |= bool(sample.others)
            if sample.face:
                self._spread(sample, sample.face.eyes, since, self._until)

    def _spread(self, sample: Sample, eyes: np.ndarray, since: float, until: float) -> None:
        """Shares a sample's flow among the frames that lie between it and the sample before."""
        for frame in range(math.floor(since) + 1, min(math.ceil(until) + 1, len(self._seen))):
            share = min(frame, until) - max(frame - 1, since)
            self._flow[frame] += sample.flow * (share / (until - since))
            self._looks[frame] = sample.odds
            self._eyes[frame] = eyes
            self._seen[frame] += share

    def tensors(self) -> Tensors:
        """Returns the `flow` since the frame before, the `looks`, the `eyes`, and whether the `face` is seen.

        `rules` (events, 4) has the onset, apex, offset and confidence of each event that the rules have found.
        """
        arrays = {"flow": self._flow, "looks": self._looks, "eyes": self._eyes, "face": self._seen > 0.5}
        arrays["rules"] = np.array(self._rules).reshape(-1, 4)
        return {name: torch.from_numpy(array) for name, array in arrays.items()}
