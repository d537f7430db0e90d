"""Choosing k of n items in order, starting at the first, by an Artificial Bee Colony (Karaboga 2005) or its controls.

Nothing here knows about faces. Several problems are solved at once, and a problem's answer depends on no other.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mer_lightning.errors import require_setting

# Choices (problems, candidates, k) -> their costs (problems, candidates).
Cost = Callable[[np.ndarray], np.ndarray]

_TYPICAL_COST = 10  # Eq. 12 adds 1 to the cost, which would drown small ones and leave Eq. 13 indifferent


@dataclass(frozen=True)
class Colony:
    """`size` food sources, each with an employed bee and an onlooker; one is abandoned after `limit` failures."""

    size: int
    limit: int
    cycles: int

    def __post_init__(self) -> None:
        require_setting(self.size >= 2, f"model.colony_size is {self.size}, but a bee needs a partner: use 2 or more.")
        require_setting(
            self.limit >= 1 and self.cycles >= 0, "model.limit must be 1 or more, and model.cycles 0 or more."
        )


def fitness(cost: np.ndarray) -> np.ndarray:
    """Eq. 12."""
    return np.where(cost >= 0, 1 / (1 + np.abs(cost)), 1 + np.abs(cost))


def choice_probabilities(cost: np.ndarray) -> np.ndarray:
    """Eq. 13, along the last axis."""
    return fitness(cost) / fitness(cost).sum(-1, keepdims=True)


def random_choices(lengths: np.ndarray, k: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Uniformly random choices (problems, count, k). All problems share the random numbers."""
    chosen = np.zeros((len(lengths), count, 1), int)
    for taken, luck in enumerate(rng.random((k - 1, count)), 1):
        item = (luck * (lengths[:, None] - taken)).astype(int)
        for earlier in np.moveaxis(chosen, -1, 0):  # count only the items that are still free
            item += item >= earlier
        chosen = np.sort(np.concatenate([chosen, item[..., None]], -1))
    return chosen


def evenly_spaced(lengths: np.ndarray, k: int) -> np.ndarray:
    return np.rint(np.linspace(0, lengths - 1, k).T).astype(int)


def exact(pair_costs: np.ndarray, k: int) -> np.ndarray:
    """The best choice (k,) when the cost is the sum of `pair_costs` (n, n) over successive items."""
    n = len(pair_costs)
    steps = np.where(np.triu(np.ones((n, n), bool), 1), pair_costs, np.inf)
    best = steps[0]
    came_from = []
    for _ in range(k - 2):
        totals = best[:, None] + steps
        best = totals.min(0)
        came_from.append(totals.argmin(0))
    path = [int(best.argmin())]
    for previous in reversed(came_from):
        path.append(int(previous[path[-1]]))
    return np.array([0, *reversed(path)])


def search(cost: Cost, lengths: np.ndarray, k: int, colony: Colony, seed: int) -> np.ndarray:
    """The best choice found for each problem: (problems, k), rising from 0 and below its length, which is k or more."""
    rng = np.random.default_rng(seed)
    problems = np.arange(len(lengths))
    sources = random_choices(lengths, k, colony.size, rng)
    costs = cost(sources).astype(float)
    scale = np.maximum(np.abs(costs).mean(1, keepdims=True), 1e-30) / _TYPICAL_COST
    failures = np.zeros(costs.shape, int)
    best = sources[:, 0].copy()
    best_cost = np.full(len(lengths), np.inf)

    def remember() -> None:
        leader = costs.argmin(1)
        better = costs[problems, leader] < best_cost
        best[better], best_cost[better] = sources[problems, leader][better], costs[problems, leader][better]

    def forage(visited: np.ndarray) -> None:
        candidates = _neighbours(sources, visited, lengths, rng)
        for candidate, new, at in zip(candidates.swapaxes(0, 1), cost(candidates).T, visited.T, strict=True):
            better = new < costs[problems, at]
            failures[problems, at] = np.where(better, 0, failures[problems, at] + 1)
            sources[problems[better], at[better]], costs[problems[better], at[better]] = candidate[better], new[better]

    for _ in range(colony.cycles):
        forage(np.broadcast_to(np.arange(colony.size), costs.shape))  # employed bees
        odds = choice_probabilities(costs / scale).cumsum(1)
        forage((rng.random(colony.size)[:, None] > odds[:, None, :-1]).sum(-1))  # onlookers
        remember()
        stalest = failures.argmax(1)  # one scout a cycle
        abandoned = failures[problems, stalest] >= colony.limit
        found = np.where(abandoned[:, None], random_choices(lengths, k, 1, rng)[:, 0], sources[problems, stalest])
        sources[problems, stalest], costs[problems, stalest] = found, cost(found[:, None])[:, 0]
        failures[problems[abandoned], stalest[abandoned]] = 0
    remember()
    return best


def _neighbours(sources: np.ndarray, visited: np.ndarray, lengths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """v = x + φ·(x − partner) in one random place, by at least one item. A move onto a chosen item changes nothing."""
    _, size, k = sources.shape
    problems = np.arange(len(sources))[:, None]
    bees = np.arange(size)
    place = rng.integers(1, k, size)
    phi = rng.uniform(-1, 1, size)
    own = sources[problems, visited]
    item = own[:, bees, place]
    partner = sources[problems, (visited + rng.integers(1, size, size)) % size, place]
    step = np.rint(phi * (item - partner)).astype(int)
    moved = own.copy()
    moved[:, bees, place] = np.clip(item + np.where(step, step, np.where(phi < 0, -1, 1)), 1, lengths[:, None] - 1)
    moved.sort(-1)
    return np.where((np.diff(moved) > 0).all(-1, keepdims=True), moved, own)
