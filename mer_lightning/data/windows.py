"""Batches for a spotter: windows of long videos with a target for each frame, and whole videos to predict."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mer_lightning.clip import Clip
from mer_lightning.data.batch import Batch
from mer_lightning.errors import require
from mer_lightning.labels import NO_EXPRESSION
from mer_lightning.preprocess.long_video import Video
from mer_lightning.preprocess.recipe import Tensors
from mer_lightning.readers.events import KINDS

_FEWEST_EVENTS = 200  # in an epoch; fewer are repeated, or a small study would get too few steps to learn
_EMPTY_WINDOWS = 0.5  # at most so many for each event; without a limit, nearly all would be empty


class Marked(NamedTuple):
    """A true event, with its first and last place on its video's timeline."""

    start: float
    end: float
    kind: str
    label: str


def mark_events(clip: Clip, video: Video) -> list[Marked]:
    events = [event for event in clip.events or () if event.label != NO_EXPRESSION]
    return [Marked(video.place(onset), video.place(offset), kind, label) for onset, offset, kind, label in events]


def draw_bump(places: Tensor, start: float | Tensor, end: float | Tensor) -> Tensor:
    """Returns what a spotter learns for an event: 1 at its middle, and a half at its first and last frame's edge."""
    distance = (places - (start + end) / 2).abs() / (end - start + 1)
    return torch.cos(math.pi / 2 * distance.clamp(max=1)).square()


def make_targets(video: Video, events: Sequence[Marked], classes: Sequence[str]) -> Tensors:
    """Returns each frame's `label` (T, 2) for micro and macro, its `class` or −1, and whether it `counts` in the loss.

    An event of no stated kind is of both.
    """
    label, of_class, counts = torch.zeros(len(video), 2), torch.full((len(video),), -1), video.inputs["face"].clone()
    for start, end, kind, name in events:
        near = torch.arange(max(0, math.floor(2 * start - end)), min(len(video), math.ceil(2 * end - start) + 1))
        bump = draw_bump(near, start, end)
        label[near] = label[near].maximum(bump[:, None] * torch.tensor([kind in ("", one) for one in KINDS]))
        of_class[near[bump > 0.5]] = classes.index(name) if name in classes else -1
    return {"label": label, "class": of_class, "counts": counts}


def cut_windows(pieces: Sequence[tuple[Tensors, int]], length: int) -> Tensors:
    """Cuts a window from each video's tensors (T, ...) at its start. Beyond the video there is no face."""
    windows = {key: one.new_zeros(len(pieces), length, *one.shape[1:]) for key, one in pieces[0][0].items()}
    for key, window in windows.items():
        for row, (tensors, start) in zip(window.numpy(), pieces, strict=True):
            part = tensors[key].numpy()[max(start, 0) : max(start + length, 0)]
            row[max(-start, 0) :][: len(part)] = part
    return {key: window.float() if window.is_floating_point() else window for key, window in windows.items()}


@dataclass
class TrainingWindows:
    """An iterable of one rank's batches of windows, which are drawn anew each epoch.

    An epoch has at least one window around each event, and fewer from anywhere. A batch has the inputs and
    `make_targets`, each (B, T, ...), with each window's `weight` and `share`.
    """

    videos: list[tuple[Video, list[Marked]]]
    classes: list[str]
    length: int
    batch_size: int
    seed: int
    epoch: Callable[[], int]
    rank: int
    ranks: int

    def __post_init__(self) -> None:
        self._tensors = [video.inputs | make_targets(video, events, self.classes) for video, events in self.videos]
        events = [(row, one) for row, (_, events) in enumerate(self.videos) for one in events]
        require(events, "The training videos of a fold have no event, so there is nothing to learn.")
        events *= max(1, _FEWEST_EVENTS // len(events))
        self._rows = np.array([row for row, _ in events])
        self._middles = np.array([(event.start + event.end) / 2 for _, event in events])

    def __len__(self) -> int:
        return math.ceil(len(self._rows) * (1 + _EMPTY_WINDOWS) / self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        generator = np.random.default_rng([self.seed, self.epoch()])
        lengths = np.array([len(video) for video, _ in self.videos])
        count = len(self) * self.batch_size
        anywhere = generator.choice(len(lengths), count - len(self._rows), p=lengths / lengths.sum())
        rows = np.concatenate([self._rows, anywhere])
        middles = np.concatenate([self._middles, generator.random(len(anywhere)) * lengths[anywhere]])
        starts = (middles - generator.uniform(0.1, 0.9, count) * self.length).round().astype(int)
        for places in generator.permutation(count).reshape(len(self), -1)[:, self.rank :: self.ranks]:
            windows = cut_windows([(self._tensors[rows[place]], starts[place]) for place in places], self.length)
            even = torch.full((len(places),), 1 / len(places))
            yield Batch(windows | {"weight": even, "share": even})
