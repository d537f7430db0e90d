"""Features that are the same for a map and its mirror image, and are computed once for all folds."""

from functools import lru_cache

import torch
import xxhash
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from mer_lightning.preprocess.inputs.flow_map import mirror_maps

_BATCH = 16


def symmetric(extract: nn.Module, maps: Tensor) -> list[Tensor]:
    """Maps (B, 3, 28, 28) -> a block (B, size) of unit length for each layer that `extract` gives."""
    both = torch.cat([maps, mirror_maps(maps)])[:, :2]
    return [normalize(block[: len(maps)] + block[len(maps) :]) for block in extract(both)]


def remembered(network: nn.Module, maps: Tensor) -> list[Tensor]:
    """`symmetric` of a fixed network on the CPU. A map's features depend on nothing but it and the weights."""
    known = _known(b"".join(map(_hash, network.state_dict().values())))
    keys = list(map(_hash, maps))
    missing = [row for row, key in enumerate(keys) if key not in known]
    for start in range(0, len(missing), _BATCH):
        rows = missing[start : start + _BATCH]
        # In a batch of another size, a product would be summed in another order.
        batch = pad(maps[rows], (0, 0) * 3 + (0, _BATCH - len(rows)))
        for row, *blocks in zip(rows, *symmetric(network, batch), strict=False):
            known[keys[row]] = blocks
    return [torch.stack(blocks) for blocks in zip(*(known[key] for key in keys), strict=True)]


@lru_cache(maxsize=8)
def _known(weights: bytes) -> dict[bytes, list[Tensor]]:
    return {}


def _hash(tensor: Tensor) -> bytes:
    return xxhash.xxh3_128_digest(tensor.contiguous().numpy().data)
