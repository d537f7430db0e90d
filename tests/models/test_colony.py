from collections import Counter
from itertools import combinations, pairwise

import numpy as np
import pytest
import torch

from mer_lightning.models import SwarmInception
from mer_lightning.models.swarm import colony

DEFAULTS = dict(
    zip(SwarmInception.__init__.__code__.co_varnames[1:], SwarmInception.__init__.__defaults__, strict=False)
)
COLONY = colony.Colony(DEFAULTS["colony_size"], DEFAULTS["limit"], DEFAULTS["cycles"])


def pair_costs(problems, length):
    """Minus the squared distance between the frames of three regions that each rise and fall, with noise."""
    rng = np.random.default_rng(length)
    peaks, widths, sizes = rng.uniform([[[0.2]], [[0.1]], [[0]]], [[[0.8]], [[0.3]], [[1]]], (3, problems, 3))[
        :, :, None
    ]
    places = sizes * np.exp(-(((np.linspace(0, 1, length)[:, None] - peaks) / widths) ** 2))
    places += rng.normal(0, 0.01, places.shape)
    return torch.tensor(-((places[:, :, None] - places[:, None]) ** 2).sum(-1))


def cost_of(costs, calls=None):
    def cost(choices):
        if calls is not None:
            calls.append(choices.shape[1])
        return costs[torch.arange(len(costs))[:, None, None], choices[..., :-1], choices[..., 1:]].sum(-1)

    return cost


def luck(*shape):
    return torch.tensor(np.random.default_rng(0).random(shape))


def enumerate_best(costs, k):
    costs = costs.numpy()
    return min(sum(costs[pair] for pair in pairwise((0, *rest))) for rest in combinations(range(1, len(costs)), k - 1))


def test_equations_12_and_13():
    assert colony.fitness(torch.tensor([0, 1, -2.0])).tolist() == [1, 0.5, 3]
    assert colony.choice_probabilities(torch.tensor([0, 1, -2.0])).tolist() == pytest.approx([2 / 9, 1 / 9, 6 / 9])


@pytest.mark.parametrize("k", [2, 3, 5])
def test_dynamic_programming_equals_enumeration(k):
    costs, lengths = torch.tensor(-np.random.default_rng(k).random((10, 9, 9))), torch.arange(10) % 5 + 5
    chosen = colony.exact(colony.pair_costs(cost_of(costs), lengths, 9), k)
    best = [enumerate_best(own[:length, :length], k) for own, length in zip(costs, lengths, strict=True)]
    assert cost_of(costs)(chosen[:, None])[:, 0].tolist() == pytest.approx(best)


@pytest.mark.parametrize("length", [10, 16])
def test_the_default_colony_is_within_one_percent_of_the_optimum_in_95_percent_of_small_clips(length):
    costs, k, near = pair_costs(200, length), DEFAULTS["frames"], []
    for seed, part in enumerate(costs.chunk(10)):
        found = cost_of(part)(colony.search(cost_of(part), torch.full([20], length), k, COLONY, seed)[:, None])[:, 0]
        near += [cost <= 0.99 * enumerate_best(own, k) for cost, own in zip(found, part, strict=True)]
    assert np.mean(near) >= 0.95


def test_it_beats_random_search_on_long_clips_at_equal_evaluations():
    costs, lengths, calls = pair_costs(100, 100), torch.full([100], 100), []
    found = cost_of(costs)(colony.search(cost_of(costs, calls), lengths, 5, COLONY, 0)[:, None])[:, 0]
    guessed = cost_of(costs)(colony.random_choices(lengths, luck(4, sum(calls)))).amin(1)
    assert (found < guessed).float().mean() > 0.75


def test_a_search_is_seeded_valid_and_independent_of_the_rest_of_its_batch():
    costs, lengths = pair_costs(4, 60), torch.tensor([60, 4, 5, 33])
    weak = colony.Colony(3, 2, 4)
    together = colony.search(cost_of(costs), lengths, 4, weak, 7)
    alone = [colony.search(cost_of(costs[i : i + 1]), lengths[i : i + 1], 4, weak, 7)[0] for i in range(4)]
    assert torch.equal(together, torch.stack(alone))
    assert not torch.equal(together, colony.search(cost_of(costs), lengths, 4, weak, 8))
    assert (together[:, 0] == 0).all() and (together.diff() > 0).all() and (together[:, -1] < lengths).all()


def test_scouts_find_what_no_slope_leads_to():
    def needle(choices):
        return -(choices[..., 1] == 77).double()

    def successes(limit):
        runs = (colony.search(needle, torch.tensor([100]), 2, colony.Colony(2, limit, 150), seed) for seed in range(12))
        return sum(found[0, 1] == 77 for found in runs)

    assert successes(1) > successes(10_000)


def test_random_choices_are_uniform():
    counts = Counter(map(tuple, colony.random_choices(torch.tensor([6]), luck(2, 10_000))[0].tolist()))
    assert set(counts) == {(0, *rest) for rest in combinations(range(1, 6), 2)}
    assert 880 < min(counts.values()) < max(counts.values()) < 1120
