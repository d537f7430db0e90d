"""The size and the power of verdicts, on invented counts in which each fold's model has its own luck."""

import numpy as np
import pytest

from mer_lightning.evaluation import bootstrap
from mer_lightning.evaluation.selection import margins
from mer_lightning.evaluation.tasks import EMOTION

PEOPLE = 60


@pytest.fixture
def invent(monkeypatch):
    """Gives a run's counts (seeds, folds, people of a fold, 3, 3). A skill of 0 is guessing."""
    monkeypatch.setattr(bootstrap, "RESAMPLES", 100)
    rng = np.random.default_rng(0)

    def invent(skill, seeds=1, folds=4, luck=0.1):
        own = rng.normal(skill, luck, (seeds, folds, 1, 1, 1)).clip(0, 1)
        chances = np.broadcast_to(own * np.eye(3) + (1 - own) / 3, (seeds, folds, PEOPLE // folds, 3, 3))
        return rng.multinomial(2, chances).astype(float)

    return invent


def margins_of(runs, comparisons=None):
    by_person = [run.reshape(len(run), PEOPLE, 3, 3) for run in runs]
    comparisons = comparisons or len(runs) * (len(runs) - 1) // 2
    return np.maximum(*margins(EMOTION, by_person, np.ones(PEOPLE, int), [run.sum(2) for run in runs], comparisons))


def are_called_different(runs, comparisons=None):
    scores = np.array([EMOTION.scores(run.sum((1, 2)))["uf1"].mean() for run in runs])
    return abs(scores - scores[:, None]) > margins_of(runs, comparisons) + 1e-9


@pytest.mark.parametrize(("seeds", "folds"), [(1, 2), (1, 4), (2, 1), (2, 4), (3, 4)])
def test_runs_that_differ_only_in_luck_are_seldom_called_different(seeds, folds, invent):
    called = are_called_different([invent(0.5, seeds, folds, luck=0.15) for _ in range(400)], comparisons=1)
    assert called.mean() < 0.065  # 5%, and the error of this simulation


@pytest.mark.parametrize("seeds", [1, 2])
def test_a_list_of_nine_such_runs_seldom_has_any_difference(seeds, invent):
    lists = [are_called_different([invent(0.5, seeds) for _ in range(9)]).any() for _ in range(150)]
    assert np.mean(lists) < 0.085  # 5%, and twice the error of this simulation


@pytest.mark.parametrize("listed", [2, 9, 100])
def test_a_large_difference_on_four_folds_is_clear_however_many_runs_are_listed(listed, invent):
    for _ in range(10):
        others = [invent(0.3, luck=0.4 if number % 5 == 0 else 0.03) for number in range(listed - 2)]
        assert are_called_different([invent(0.5, luck=0.03), invent(0, luck=0), *others])[0, 1]


def test_other_runs_never_narrow_a_pairs_interval_and_seeds_do(invent):
    pair = [invent(0.5, luck=0.3) for _ in range(2)]
    steady = [invent(0.5, luck=0) for _ in range(20)]
    assert margins_of([*pair, *steady])[0, 1] >= margins_of(pair)[0, 1]
    one, three = (np.median(margins_of([invent(0.5, seeds, folds=2) for _ in range(9)])) for seeds in (1, 3))
    assert three < one / 2


def test_copies_of_a_run_have_no_margin_among_unstable_runs(invent):
    run = invent(0.5)
    assert margins_of([run, run, *(invent(0.5, luck=0.3) for _ in range(7))])[0, 1] == pytest.approx(0, abs=1e-6)
