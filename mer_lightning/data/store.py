"""Where model inputs are held during training."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import psutil
import torch
from torch import Tensor

from mer_lightning.preprocess.compute import as_served
from mer_lightning.preprocess.prepare import Prepared
from mer_lightning.preprocess.recipe import Tensors

_JITTER_STREAM = 1  # so that its random numbers are not those that shuffle the epoch


class Store:
    """The holder of all clips' inputs.

    They lie on the device if they fit in half its free memory, and are else streamed from the cache.
    """

    def __init__(self, prepared: Sequence[Prepared], device: torch.device, limit_gb: float | None = None) -> None:
        self.device = device
        self._prepared = list(prepared)
        self._choices = []  # for each row, its own place and those of its jittered variants
        for row, one in enumerate(prepared):
            self._choices.append([row, *range(len(self._prepared), len(self._prepared) + len(one.variants))])
            self._prepared += one.variants
        prepared = self._prepared
        first = prepared[0].load() if prepared else {}
        free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available
        limit = free / 2 if limit_gb is None else limit_gb * 1e9
        self._held: Tensors | None = None
        if len(prepared) * sum(tensor.nbytes for tensor in first.values()) <= limit:
            self._held = {
                name: tensor.new_empty(len(prepared), *tensor.shape, device=device) for name, tensor in first.items()
            }
            for row, one in enumerate(prepared):
                for name, tensor in one.load().items():
                    self._held[name][row] = tensor

    def jittered(self, rows: list[int], seed: int, epoch: int) -> list[int]:
        """Returns the places to `take` for these rows in one epoch of training: each clip's own, or a variant's."""
        if len(self._prepared) == len(self._choices):
            return rows
        draws = np.random.default_rng([seed, epoch, _JITTER_STREAM]).random(len(self._choices))
        return [self._choices[row][int(draws[row] * len(self._choices[row]))] for row in rows]

    def take(self, places: list[int], on_the_device: Tensor) -> Tensors:
        """Returns the inputs at these places, which are given twice so that nothing waits.

        A clip's own place is its row.
        """
        if self._held is None:
            return as_served(self._streamed([self._prepared[place] for place in places]))
        return as_served({name: tensor.index_select(0, on_the_device) for name, tensor in self._held.items()})

    def files(self, places: list[int]) -> list[Path | None]:
        """Returns the cache's file that holds the inputs at each of these places."""
        return [self._prepared[place].file for place in places]

    def _streamed(self, clips: Sequence[Prepared]) -> Tensors:
        loaded = [clip.load() for clip in clips]
        stacked = {name: torch.stack([one[name] for one in loaded]) for name in loaded[0]}
        if self.device.type == "cuda":  # a large copy from ordinary memory waits for the device all the same
            stacked = {name: tensor.pin_memory() for name, tensor in stacked.items()}
        return {name: tensor.to(self.device, non_blocking=True) for name, tensor in stacked.items()}
