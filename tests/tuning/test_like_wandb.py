"""A sweep file's trials under `mer sweep`, against those of W&B's own search."""

import numpy as np
import optuna
import pytest
import yaml
from sweeps.grid_search import grid_search_next_runs
from sweeps.params import HyperParameter

from mer_lightning.errors import UserError
from mer_lightning.io.settings_files import flatten
from mer_lightning.tuning.sweep_file import SweepFile
from tests.helpers import ROOT

SHIPPED = [yaml.safe_load(path.read_text()) for path in sorted(ROOT.glob("sweeps/*.yaml"))]


def steps(low, high, q):
    return {"distribution": "q_uniform", "min": low, "max": high, "q": q}


@pytest.mark.parametrize(
    "parameters",
    [
        {"a": steps(8, 40, 16)},
        {"a": steps(1, 10, 4), "b": {"min": 2, "max": 4}},
        {"a": {"distribution": "q_uniform", "min": 1, "max": 4}},
        {"z": {"values": [1, 2]}, "model": {"parameters": {"lr": {"values": [0.1, None]}}}, "c": {"value": "x"}},
        *(spec["parameters"] for spec in SHIPPED if spec["method"] == "grid"),
    ],
)
def test_a_grid_has_the_same_trials_in_the_same_order(parameters):
    spec = {"method": "grid", "parameters": parameters}
    theirs = [
        flatten({name: one["value"] for name, one in trial.config.items()})
        for trial in grid_search_next_runs([], spec, n=100)
        if trial
    ]
    file = SweepFile.of(spec)
    assert [file.settings(point) for point in file.grid()] == theirs


@pytest.mark.parametrize(
    "parameter",
    [
        steps(8, 40, 16),
        steps(0, 40, 5),
        steps(1, 11, 4),
        steps(-7, 7, 3),
        steps(0.5, 9.5, 2),
        steps(0.1, 0.5, 0.1),
        steps(0.15, 0.62, 0.1),
        {"min": 2, "max": 6},
    ],
)
def test_a_random_search_can_draw_the_same_values(parameter):
    theirs = HyperParameter("a", parameter).ppf(np.linspace(0.0001, 0.9999, 1000))
    file = SweepFile.of({"method": "random", "parameters": {"a": parameter}})
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    ours = [file.settings(study.ask(file.space()).params)["a"] for _ in range(150)]
    assert set(np.round(ours, 9)) == set(np.round(theirs, 9))


@pytest.mark.parametrize(
    ("method", "parameter", "message"),
    [
        ("random", {"min": 8, "max": 40, "q": 16}, "q without q_uniform"),
        ("random", {"distribution": "int_uniform", "min": 0.5, "max": 3.5}, "whole numbers"),
        ("random", steps(0, 4, 0), "rising min and max"),
        ("grid", steps(4, 4, 1), "rising min and max"),
        ("grid", steps(0.1, 0.5, 0.1), "needs a list of values"),
    ],
)
def test_what_cannot_be_matched_is_refused(method, parameter, message):
    with pytest.raises(UserError, match=message):
        SweepFile.of({"method": method, "parameters": {"a": parameter}}).trials(1)


def test_a_study_goes_on_though_its_earlier_trials_lie_off_the_multiples():
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(n_startup_trials=2, seed=0))
    for value in (8, 24, 40):
        study.enqueue_trial({"a": value})
        study.tell(study.ask({"a": optuna.distributions.IntDistribution(8, 40, step=16)}), value)
    file = SweepFile.of({"method": "bayes", "parameters": {"a": steps(8, 40, 16)}})
    assert study.ask(file.space()).params["a"] in (16, 32)
