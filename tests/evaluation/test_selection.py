import numpy as np
import pytest

from mer_lightning.evaluation import bootstrap
from mer_lightning.evaluation.selection import corrected_for_selection
from mer_lightning.evaluation.tasks import EMOTION

# Negative, positive and surprise clips of SAMM's 28 subjects.
SAMM = "9/0/2 1/5/2 3/0/1 4/0/0 13/7/0 2/0/1 6/0/0 2/7/1 2/0/1 2/1/2 3/0/1 2/0/1 0/1/0 2/2/0 2/0/0 3/2/0 1/0/0 1/0/0"
SAMM += " 9/0/0 1/0/2 3/0/0 1/0/0 4/0/0 4/1/0 3/0/0 7/0/1 1/0/0 1/0/0"
COUNTS = np.array([subject.split("/") for subject in SAMM.split()], int)
SIZES = np.ones(28, int)


def trial(rng, skill=0.0):
    return rng.multinomial(COUNTS, skill * np.eye(3) + (1 - skill) / 3)[None].astype(float)


def uf1(counts):
    return EMOTION.scores(counts.sum((0, 1)))["uf1"]


def test_fifty_random_trials_correct_to_their_mean():
    rng, figures = np.random.default_rng(0), []
    for _ in range(12):
        trials = [trial(rng) for _ in range(50)]
        figures.append(
            [np.mean([*map(uf1, trials)]), max(map(uf1, trials)), corrected_for_selection(EMOTION, trials, SIZES).value]
        )
    mean, best, corrected = np.mean(figures, 0)
    assert (mean, best) == pytest.approx((0.29, 0.37), abs=0.02)
    assert corrected == pytest.approx(mean, abs=0.03)


def test_one_good_trial_among_random_ones_keeps_its_score():
    rng, gaps = np.random.default_rng(0), []
    for _ in range(6):
        trials = [trial(rng) for _ in range(49)] + [trial(rng, skill=0.65)]
        gaps.append(corrected_for_selection(EMOTION, trials, SIZES).value - uf1(trials[-1]))
    assert abs(np.mean(gaps)) < 0.03


def test_both_sides_of_every_sample_have_every_class():
    draws = bootstrap.draw_subjects(COUNTS, SIZES, both_sides=True)
    assert draws.shape == (bootstrap.RESAMPLES, 28)
    assert (draws @ COUNTS).all() and ((draws == 0) @ COUNTS).all()


def test_a_class_of_one_subject_cannot_be_corrected():
    counts = np.zeros((1, 5, 2, 2))
    counts[0, :, 0, 0], counts[0, 0, 1, 1] = 1, 1
    assert corrected_for_selection(EMOTION, [counts, counts], np.ones(5, int)) is None


@pytest.mark.parametrize("subjects", [5, 28])
def test_identical_runs_need_no_correction(subjects):
    counts = trial(np.random.default_rng(0), skill=0.5)[:, :subjects]
    corrected = corrected_for_selection(EMOTION, [counts] * 3, SIZES[:subjects])
    assert corrected.value == pytest.approx(uf1(counts), abs=1e-12)
    assert corrected.low < corrected.value < corrected.high
