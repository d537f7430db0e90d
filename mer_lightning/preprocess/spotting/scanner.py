"""One pass over a video's frames, which finds its expressions as it goes. It holds a few seconds of measurements."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from mer_lightning.preprocess.faces.align import even_exposure, resize
from mer_lightning.preprocess.faces.apex import FLOW_SIZE, cells_of, coarse_flow, deformation
from mer_lightning.preprocess.faces.appearance import SIZE, log_odds
from mer_lightning.preprocess.faces.track import Finder
from mer_lightning.preprocess.inputs.base import Tensors
from mer_lightning.preprocess.spotting.events import Detector, Event, Needed, RestingFace
from mer_lightning.preprocess.spotting.follow import Follower, Sample
from mer_lightning.preprocess.threads import one_torch_thread
from mer_lightning.video.frame_hashes import frame_hash
from mer_lightning.video.frames import Frame

_BATCH_SECONDS = 0.19  # flow is quicker for several frames at once, but an event waits for them


class Record(Protocol):
    def add(self, samples: list[Sample], events: list[Event], is_last: bool) -> None:
        """Takes the next samples of a stretch, and the events that they have settled."""


class Scanner:
    """Takes frames one by one and never looks at a later one, so a file and a live source give the same events."""

    def __init__(self, finder: Finder, *records: Record) -> None:
        self._follower = Follower(finder)
        self._records = records
        self._rest = RestingFace()
        self._detector = Detector(self._rest)
        self._batch: list[tuple[Sample, Tensor]] = []
        self._measured: Sample | None = None  # the last of the stretch's previous batch
        self._stretch: tuple[int, bool] | None = None

    @property
    def needed(self) -> Needed:
        return self._detector.needed

    def add(self, frame: Frame) -> tuple[Sample | None, list[Event]]:
        """The frame's sample, if it is analysed, and the events that are now settled."""
        seen = self._follower.follow(frame)
        if seen is None:
            return None, []
        sample, _ = seen
        events = self.finish() if sample.stretch != self._stretch else []
        if sample.stranger:
            self._rest.forget()
        self._stretch = sample.stretch
        self._batch.append(seen)
        if not self._measured or sample.time - self._measured.time >= _BATCH_SECONDS:
            events += self._measure(is_last=False)
        return sample, events

    def finish(self) -> list[Event]:
        """Ends the stretch, and settles what is pending."""
        events = self._measure(is_last=True) if self._measured else []
        self._detector = Detector(self._rest)
        self._measured = None
        return events

    def _measure(self, is_last: bool) -> list[Event]:
        batch, self._batch = self._batch, []
        samples = [sample for sample, _ in batch]
        previous = self._measured or samples[0]
        events = []
        if previous.face:
            if batch:
                samples = _measured(samples, torch.stack([step for _, step in batch]), previous)
            events = self._detector.add(samples, is_last)
        if batch:
            self._measured = samples[-1]
        for record in self._records:
            record.add(samples, events, is_last)
        return events


@one_torch_thread()
def _measured(samples: list[Sample], steps: Tensor, previous: Sample) -> list[Sample]:
    """The samples with their shapes and odds, from each one's aligned face and the one before it (N, 2, H, W)."""
    flow = deformation(*even_exposure(steps).unbind(1))
    shapes = cells_of(flow).numpy().cumsum(0) + (0 if previous.shape is None else previous.shape)
    pictures = resize(steps[:, 1], SIZE)
    measures = shapes, log_odds(pictures), pictures.round().byte().numpy(), coarse_flow(flow).numpy()
    return [
        replace(sample, shape=shape, odds=odds, picture=picture, flow=its_flow)
        for sample, shape, odds, picture, its_flow in zip(samples, *measures, strict=True)
    ]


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
