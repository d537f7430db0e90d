"""From drawn faces to the built-in model's checkpoint: filming, training each network, and calibrating their mean."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from benchmarks.weights.batches import BatchSampler
from benchmarks.weights.filming import NONE, film_clips, joined
from mer_lightning.io.files import derived_seed
from mer_lightning.labels import ACTION_UNITS, MEGC2019
from mer_lightning.models.builtin.actions import BODIES, FEATURES, Courses, body
from mer_lightning.models.builtin.model import ActionNet
from mer_lightning.models.checkpoint import KEY
from mer_lightning.models.optimisation import decaying
from mer_lightning.preprocess.inputs.movement import Movement
from mer_lightning.preprocess.recipe import Recipe, Tensors
from mer_lightning.preprocess.threads import one_thread_each
from mer_lightning.progress import bar, log

CLIPS, STEPS = 24_000, 2500
_REELS = 60  # the clips are filmed in so many parts, of which the last few are kept for calibrating
_HELD_OUT_REELS = 4
_CALIBRATION_BATCHES = 60
# Real clips are labelled by what people say that they felt, too, so some labels have nothing to do with the motion.
_UNRELATED_LABELS = 0.15
_HEADS = {"emotions": len(MEGC2019), "none": 1, "sides": 2 * len(ACTION_UNITS)}
_USUAL_FPS = 30.0
_TRUST = 6.0  # in logits, which is enough for a sure reading of the appearance network to overrule the motion
# How much each head listens to the networks that saw subtle and bold acting. Bold acting costs accuracy on
# micro-expressions, but without it a large expression is taken for speech or for a turn of the head.
_SHARES = {"emotions": (1.0, 0.0), "none": (0.0, 1.0), "sides": (0.5, 0.5)}


class Ensemble(NamedTuple):
    """Networks, and the layers that give the mean of their logits from all their features."""

    bodies: list[nn.Module]
    heads: dict[str, nn.Linear]


def make(clips: int, steps: int, seed: int) -> dict[str, Any]:
    """The built-in model's checkpoint, which holds only tensors and what JSON can."""
    return checkpoint_of([_ensemble(clips, steps, bold, seed) for bold in (False, True)], clips, steps, seed)


def _ensemble(clips: int, steps: int, bold: bool, seed: int) -> Ensemble:
    film = partial(film_clips, max(1, clips // _REELS), _recipe(), bold)
    reels = _side_by_side("Filming", film, [(seed, "reel", i) for i in range(_REELS)])
    train = partial(_train, joined(reels[:-_HELD_OUT_REELS]), steps)
    ensemble = _averaged(_side_by_side("Training", train, [(seed, "body", i) for i in range(BODIES // 2)]))
    torch.manual_seed(seed)
    _calibrate(ensemble, BatchSampler(joined(reels[-_HELD_OUT_REELS:])))
    return ensemble


@torch.no_grad()
def checkpoint_of(ensembles: list[Ensemble], clips: int, steps: int, seed: int) -> dict[str, Any]:
    """The checkpoint of one model that holds the subtle and the bold ensemble."""
    model = ActionNet(mirror=True, recipe=_recipe().to_dict()).eval()
    model.bodies = nn.ModuleList(one for ensemble in ensembles for one in ensemble.bodies)
    # An expression that is held counts for its class and against `none`. Drawn faces cannot teach that.
    held = len(MEGC2019)
    trust = {"emotions": torch.eye(held), "none": -torch.ones(1, held), "sides": torch.zeros(_HEADS["sides"], held)}
    for name, shares in _SHARES.items():
        parts = [(share, ensemble.heads[name]) for share, ensemble in zip(shares, ensembles, strict=True)]
        weight = torch.cat([*(share * head.weight for share, head in parts), _TRUST * trust[name]], 1)
        bias = sum(share * head.bias for share, head in parts)
        model.get_submodule(name).load_state_dict({"weight": weight, "bias": bias})
    model.knows_units.fill_(True)
    model.fps = _USUAL_FPS
    model.made_by = {"trained_on": "generated motion and FER2013", "clips": clips, "steps": steps, "seed": seed}
    checkpoint = model.for_prediction()
    checkpoint[KEY]["seen"] = {}
    return checkpoint


def _recipe() -> Recipe:
    plain = Recipe("movement").to_dict()
    for key, value in Movement.preprocess.items():
        step, _, name = key.partition(".")
        plain[step] = plain[step] | {name: value} if name else value
    return Recipe.from_dict(plain)


def _side_by_side(title: str, work: Callable[[int], Any], names: list[tuple[Any, ...]]) -> list[Any]:
    """In a process for each core. Each has its own seed and one thread, so their number changes nothing."""
    jobs = (delayed(_on_one_thread)(work, derived_seed(*name)) for name in names)
    results = []
    with bar(title, len(names)) as advance:
        for result in Parallel(n_jobs=-1, return_as="generator")(jobs):
            results.append(result)
            advance()
    return results


def _on_one_thread(work: Callable[[int], Any], seed: int) -> Any:
    with one_thread_each(), threadpool_limits(1):
        return work(seed)


def _losses(logits: Tensors, batch: Tensors, smoothing: float = 0.0) -> Tensors:
    """Of each head."""
    is_none = batch["label"] == NONE
    return {
        "emotions": cross_entropy(logits["emotions"], batch["label"], ignore_index=NONE, label_smoothing=smoothing),
        "none": binary_cross_entropy_with_logits(logits["none"][:, 0], is_none.float()),
        "sides": 4 * binary_cross_entropy_with_logits(logits["sides"], batch["shown"].flatten(1).float()),
    }


def _train(filmed: Tensors, steps: int, seed: int) -> tuple[nn.Module, nn.ModuleDict]:
    """One network's body, and its heads."""
    torch.manual_seed(seed)
    sampler = BatchSampler(filmed)
    courses = Courses(sampler.frames)
    network = body().to(memory_format=torch.channels_last)
    heads = nn.ModuleDict({name: nn.Linear(FEATURES, size) for name, size in _HEADS.items()})
    optimizer = torch.optim.AdamW([*network.parameters(), *heads.parameters()], 0.004, weight_decay=0.05, fused=True)
    schedule = decaying(optimizer, steps, rising=steps // 5)
    for _ in range(steps):
        batch = sampler.batch()
        features = network(courses(batch["movement"], batch["measured"]))
        losses = _losses({name: head(features) for name, head in heads.items()}, batch, smoothing=0.05)
        optimizer.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        optimizer.step()
        schedule.step()
    return network, heads


def _averaged(trained: list[tuple[nn.Module, nn.ModuleDict]]) -> Ensemble:
    heads = {name: nn.Linear(len(trained) * FEATURES, size) for name, size in _HEADS.items()}
    for name, head in heads.items():
        states = [its_heads[name].state_dict() for _, its_heads in trained]
        weight = torch.cat([state["weight"] for state in states], 1) / len(states)
        head.load_state_dict({"weight": weight, "bias": torch.stack([state["bias"] for state in states]).mean(0)})
    return Ensemble([network.eval() for network, _ in trained], heads)


@torch.no_grad()
def _calibrate(ensemble: Ensemble, sampler: BatchSampler) -> None:
    """Scales each head's logits to the least loss on clips that no network has seen."""
    batches = [sampler.batch() for _ in range(_CALIBRATION_BATCHES)]
    courses = (Courses(sampler.frames)(batch["movement"], batch["measured"]) for batch in batches)
    features = torch.cat([torch.cat([network(batch) for network in ensemble.bodies], 1) for batch in courses])
    clips = joined(batches)
    logits = {name: head(features) for name, head in ensemble.heads.items()}
    scales = torch.linspace(0.5, 1.5, 51)
    scaled = ({name: scale * values for name, values in logits.items()} for scale in scales)
    losses = [_losses(one, clips, smoothing=_UNRELATED_LABELS) for one in scaled]
    for name, head in ensemble.heads.items():
        scale: Tensor = scales[torch.stack([loss[name] for loss in losses]).argmin()]
        log.info("The logits of %s are scaled by %.2f.", name, scale)
        for parameter in head.parameters():
            parameter.mul_(scale)
