"""Where model inputs are held during training."""

from collections.abc import Sequence

import psutil
import torch

from mer_lightning.data.origins import note_files, values_of
from mer_lightning.preprocess.compute import as_served
from mer_lightning.preprocess.prepare import Prepared
from mer_lightning.preprocess.recipe import Tensors


class Store:
    """All clips' inputs on the device if they fit in half its free memory, and else streamed from the cache."""

    def __init__(self, prepared: Sequence[Prepared], device: torch.device, limit_gb: float | None = None) -> None:
        self.device = device
        self._prepared = prepared
        first = prepared[0].load()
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

    def take(self, rows: torch.Tensor) -> Tensors:
        clips = [self._prepared[row] for row in values_of(rows)]
        if self._held is not None:
            inputs = as_served({name: tensor.index_select(0, rows) for name, tensor in self._held.items()})
        else:
            inputs = as_served(self._streamed(clips))
        for tensor in inputs.values():
            note_files(tensor, [clip.file for clip in clips])
        return inputs

    def _streamed(self, clips: Sequence[Prepared]) -> Tensors:
        loaded = [clip.load() for clip in clips]
        stacked = {name: torch.stack([one[name] for one in loaded]) for name in loaded[0]}
        if self.device.type == "cuda":  # a large copy from ordinary memory waits for the device all the same
            stacked = {name: tensor.pin_memory() for name, tensor in stacked.items()}
        return {name: tensor.to(self.device, non_blocking=True) for name, tensor in stacked.items()}
