"""One pass over a video's frames, which finds its expressions as it goes. It holds a few seconds of measurements."""

from dataclasses import replace
from typing import Protocol

import torch
from torch import Tensor

from mer_lightning.preprocess.faces.align import resize
from mer_lightning.preprocess.faces.apex import cells_of, coarse_flow, deformation
from mer_lightning.preprocess.faces.appearance import SIZE, log_odds
from mer_lightning.preprocess.faces.exposure import even_exposure
from mer_lightning.preprocess.faces.track import Finder
from mer_lightning.preprocess.spotting.events import Detector, Event, Needed
from mer_lightning.preprocess.spotting.follow import Follower, Sample
from mer_lightning.preprocess.spotting.held import RestingFace
from mer_lightning.preprocess.threads import one_torch_thread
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
