"""Fixed features of a flow map: those of a network that has seen only generated motion, and random ones."""

from functools import lru_cache
from pathlib import Path

import torch
import xxhash
from safetensors.torch import load_file
from torch import Tensor, nn, rand
from torch.nn.functional import avg_pool2d, binary_cross_entropy_with_logits, conv2d, cross_entropy, normalize, pad

from mer_lightning.io import layout
from mer_lightning.io.files import derived_seed, digest, locked
from mer_lightning.labels import MEGC2019
from mer_lightning.models.layers import MAP_FEATURES, map_convolutions
from mer_lightning.models.optimisation import decaying
from mer_lightning.preprocess.cache import CacheEntry
from mer_lightning.preprocess.inputs.flow_map import mirror_maps
from mer_lightning.preprocess.motion.flow import centred, to_unit_range
from mer_lightning.progress import bar
from mer_lightning.synthetic.expressions import Repertoire
from mer_lightning.synthetic.skin import PULLS, Pull, Skin, as_estimated, factor, framing, head_motion, smooth, uniform

# The flow maps on which `MapSVM`'s networks are pre-trained. No recording goes into them.

ACTIONS = PULLS | {
    "eyes close": [Pull(0.5, -0.01, 0.15, 0.07, -0.1, 1)],
    "eyes open": [Pull(0.5, 0.01, 0.15, 0.07, 0.1, -1)],
}
_BLINKS = 0.2, 0.06  # the chances of the last two, which go with any emotion

_EXPRESSIONS: dict[str, dict[str, float]] = {
    "negative": {"4": 6, "4+7": 3, "7": 3, "9": 1.5, "4+9": 1, "10": 1, "14": 1.5, "15": 1, "17": 1, "20": 1, "24": 1}
    | {"1+4": 0.5, "1": 0.5, "15+17": 0.5},
    "positive": {"12": 6, "6+12": 3, "6": 0.7, "12+25": 1, "12+14": 1, "12+24": 0.7},
    "surprise": {"1+2": 6, "2": 2, "1+2+5": 2, "5": 2, "1+2+25": 0.5, "25": 0.4},
}
_REPERTOIRE = Repertoire(_EXPRESSIONS, dict.fromkeys(MEGC2019, 1), list(ACTIONS))
_SKIN = Skin(ACTIONS)


def generate(count: int, noise: float) -> tuple[Tensor, Tensor, Tensor]:
    """Draws flow maps of generated expressions.

    At a `noise` of 1, errors and head motion are typically a tenth or two of the expression's peak.

    Returns:
        The maps (count, 2, 28, 28) of horizontal and vertical flow, each scaled to run from 0 to 1; their MEGC2019
        classes (count,), all equally likely; and each action's strength (count, actions) from 0 to 1.
    """
    labels, strengths = _REPERTOIRE.draw(count)
    strengths[:, -2:] += (rand(count, 2) < torch.tensor(_BLINKS)) * factor(0.8, count, 2)
    x, y = framing(count)
    flow = as_estimated(_SKIN.motion(strengths[..., None] * _sides(count), x, y))
    flow += 0.07 * noise * factor(0.8, count, 1, 1, 1) * (_errors(count) + head_motion(x, y))
    return to_unit_range(flow), labels, strengths.clamp(max=1)


def _sides(count: int) -> Tensor:
    """Draws each action's gain (count, actions, 2) on either side of the face. At times only one side moves."""
    sides = factor(0.3, count, len(ACTIONS), 2)
    weak = (rand(count, 1) < 0.3) & (torch.randint(2, (count, 1)) == torch.arange(2))
    sides[:, :-2] *= torch.where(weak, uniform(0, 0.4, count, 1), 1.0)[:, None]
    return sides


def _errors(count: int) -> Tensor:
    """Draws errors of the flow: noise at four scales, and a few spots where it is far off."""
    scales = {3: 1.5, 6: 1.2, 12: 1.0, 28: 0.3}
    layers = [smooth(count, cells) * uniform(0, most, count, 1, 1, 1) for cells, most in scales.items()]
    return sum(layers, smooth(count, 12) ** 3 * uniform(0, 0.15, count, 1, 1, 1))


# Of the generator, the network and its training. Raise `MapSVM.revision` with it, and make the weights again.
REVISION = 2
SHIPPED = Path(__file__).with_name("networks")
_BATCH = 64
_FEATURE_BATCH = 16


class RandomFilters(nn.Module):
    """Rectified responses of random filters, pooled on a 7x7 grid."""

    filters: Tensor
    sizes = (2 * 64 * 7 * 7,)

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("filters", torch.randn(64, 2, 3, 3))

    def forward(self, maps: Tensor) -> list[Tensor]:
        """Returns the features of maps (B, 2, 28, 28), one block for each of the `sizes`."""
        small = avg_pool2d(centred(maps), 2).contiguous(memory_format=torch.channels_last)
        responses = conv2d(small, self.filters, padding=1)
        return [avg_pool2d(torch.cat([responses, -responses], 1).relu(), 2).sqrt().flatten(1)]


class MotionNet(nn.Module):
    """A network of four convolutions and a hidden layer, whose last two outputs are a map's features."""

    sizes = (MAP_FEATURES, 128)

    def __init__(self) -> None:
        super().__init__()
        self.convolutions = map_convolutions(2)
        self.hidden = nn.Sequential(nn.Linear(*self.sizes, bias=False), nn.BatchNorm1d(self.sizes[1]), nn.ReLU())

    def forward(self, maps: Tensor) -> list[Tensor]:
        """Returns the features of maps (B, 2, 28, 28), one block for each of the `sizes`."""
        flow = centred(maps)
        # A blink can be many times the expression, so each channel is scaled by its usual size and compressed.
        flow = torch.asinh(0.7 * flow / flow.abs().mean((2, 3), keepdim=True).clamp(min=1e-4))
        grid = self.convolutions(flow.contiguous(memory_format=torch.channels_last)).flatten(1)
        return [grid.sqrt(), self.hidden(grid)]


def pretrained_weights(cache: Path, noise: float, steps: int, seed: int) -> dict[str, Tensor]:
    """Returns the weights of a `MotionNet` trained on generated motion. No fold has a part in them, so all share them.

    Those of the default settings and seed ship with the package, and the others are kept in the cache.
    """
    shipped = SHIPPED / file_name(noise, steps, seed)
    return load_file(shipped) if shipped.exists() else cached_weights(cache, noise, steps, seed)


def file_name(noise: float, steps: int, seed: int) -> str:
    return f"{digest([REVISION, float(noise), steps, seed])}.safetensors"


def cached_weights(cache: Path, noise: float, steps: int, seed: int) -> dict[str, Tensor]:
    entry = CacheEntry(cache / "networks" / file_name(noise, steps, seed))
    entry.path.parent.mkdir(parents=True, exist_ok=True)
    with locked(entry.path.with_suffix(layout.LOCK)):
        if not entry.header():
            with torch.random.fork_rng(devices=[]):  # what follows must not depend on whether the cache had it
                torch.default_generator.manual_seed(derived_seed(seed, float(noise)))
                entry.save(_pretrain(noise, steps).state_dict(), {"noise": noise, "steps": steps, "seed": seed})
    return entry.load()


def _pretrain(noise: float, steps: int) -> MotionNet:
    """Trains a `MotionNet` to tell generated maps' classes and the strength of each action.

    It runs on the CPU, where the maps are drawn.
    """
    network = MotionNet()
    head = nn.Linear(MotionNet.sizes[1], len(MEGC2019) + len(ACTIONS))
    network.convolutions.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW([*network.parameters(), *head.parameters()], 0.004, weight_decay=0.05, fused=True)
    schedule = decaying(optimizer, steps, rising=steps // 5)
    with bar("Pre-training on generated motion", steps) as advance:
        for _ in range(steps):
            maps, labels, strengths = generate(_BATCH, noise)
            emotions, actions = head(network(maps)[1]).split([len(MEGC2019), len(ACTIONS)], 1)
            loss = cross_entropy(emotions, labels, label_smoothing=0.05)
            optimizer.zero_grad()
            (loss + 4 * binary_cross_entropy_with_logits(actions, strengths)).backward()
            optimizer.step()
            schedule.step()
            advance()
    return network


def symmetric(extract: nn.Module, maps: Tensor) -> list[Tensor]:
    """Returns features that are the same for maps (B, 3, 28, 28) and their mirror images.

    There is a block (B, size) of unit length for each layer that `extract` gives.
    """
    both = torch.cat([maps, mirror_maps(maps)])[:, :2]
    return [normalize(block[: len(maps)] + block[len(maps) :]) for block in extract(both)]


def remembered(network: nn.Module, maps: Tensor) -> list[Tensor]:
    """Returns a fixed network's `symmetric` features on the CPU, computing each map's only once for all folds.

    They depend on nothing but the map and the weights.
    """
    known = _known(b"".join(map(_hash, network.state_dict().values())))
    keys = list(map(_hash, maps))
    missing = [row for row, key in enumerate(keys) if key not in known]
    for start in range(0, len(missing), _FEATURE_BATCH):
        rows = missing[start : start + _FEATURE_BATCH]
        # In a batch of another size, a product would be summed in another order.
        batch = pad(maps[rows], (0, 0) * 3 + (0, _FEATURE_BATCH - len(rows)))
        for row, *blocks in zip(rows, *symmetric(network, batch), strict=False):
            known[keys[row]] = blocks
    return [torch.stack(blocks) for blocks in zip(*(known[key] for key in keys), strict=True)]


@lru_cache(maxsize=8)
def _known(weights: bytes) -> dict[bytes, list[Tensor]]:
    return {}


def _hash(tensor: Tensor) -> bytes:
    return xxhash.xxh3_128_digest(tensor.contiguous().numpy().data)
