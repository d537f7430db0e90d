"""Nested selection among a sweep's trials, and the table in which a sweep is one row."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import mer_lightning as api
from tests.helpers import rows, write_rows

SETTINGS = {"model": "sklearn.svm.SVC", "protocol.validation": 0.4, "keep_weights": False, "launch.workers": 1}
SPACE = {"model.gamma": [0.01, 0.1, 0.5]}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Noisy arrays of six subjects, on which the folds disagree about the best trial."""
    folder, generator = tmp_path_factory.mktemp("arrays"), np.random.default_rng(0)
    listed = []
    for number in range(72):
        np.save(folder / f"{number}.npy", generator.normal(number % 2, 1.5, 4))
        listed.append({"path": f"{number}.npy", "subject": f"s{number // 12}", "label": ("anger", "fear")[number % 2]})
    return write_rows(folder / "a.csv", listed)


@pytest.fixture(scope="module")
def sweep(table):
    api.sweep(SPACE, SETTINGS | {"data.root": table}, out=table.parent / "sweep")
    return table.parent / "sweep"


def chosen(sweep):
    trials = api.Run(sweep / "nested").record["nested"]
    return {fold: api.Run(sweep / trial).settings["model"]["init_args"]["gamma"] for fold, trial in trials.items()}


def test_each_fold_takes_the_trial_that_is_best_on_its_validation_subjects(sweep):
    nested = api.Run(sweep / "nested")
    assert len(set(chosen(sweep).values())) > 1
    for fold, trial in nested.record["nested"].items():
        tables = {
            path.parents[2].name: pd.read_csv(path) for path in sweep.glob(f"*/{fold}/validation_predictions.csv")
        }
        scores = {name: f1_score(one["label"], one["prediction"], average="macro") for name, one in tables.items()}
        assert scores[trial] == pytest.approx(max(scores.values()))
        assert rows(nested.folder / fold / "predictions.csv") == rows(sweep / trial / fold / "predictions.csv")
    pooled = nested.predictions
    assert nested.metrics["uf1"] == pytest.approx(f1_score(pooled["label"], pooled["prediction"], average="macro"))
    assert nested.metrics["complete"] and nested.metrics["intervals"] and not nested.metrics["tuned"]
    assert api.score(nested.folder / "predictions.csv")["n"] == 72 and api.status(nested)["complete"]


def test_a_test_subjects_labels_cannot_change_its_folds_choice(sweep, table):
    swap = {"anger": "fear", "fear": "anger"}
    changed = [row | {"label": swap[row["label"]]} if row["subject"] == "s2" else row for row in rows(table)]
    other = table.parent / "other"
    api.sweep(SPACE, SETTINGS | {"data.root": write_rows(table.with_name("b.csv"), changed)}, out=other)
    fold = "seed_0/held_out_manifest_s2"
    assert chosen(other)[fold] == chosen(sweep)[fold] and chosen(other) != chosen(sweep)


def test_the_trials_of_agents_get_it_from_compare_and_a_bayesian_search_stays_tuned(sweep, tmp_path):
    copy = shutil.copytree(sweep, tmp_path / "sweep", ignore=shutil.ignore_patterns("nested"))
    (copy / "sweep.json").write_text(json.dumps({"format_version": 3, "method": None}))
    assert "If the agents' search was Bayesian" in " ".join(api.compare(copy).attrs["findings"])
    assert chosen(copy) == chosen(sweep)
    (copy / "sweep.json").write_text(json.dumps({"format_version": 3, "method": "bayes"}))
    assert "Bayesian" in api.Run(copy / "nested").metrics["tuned"]


def test_a_sweep_is_one_row_of_one_labelled_table_and_fits_a_terminal(sweep, table, tmp_path, mer):
    assert len(api.sweep(SPACE, SETTINGS | {"data.root": table}, out=sweep)) == 4  # which trains nothing again
    printed = mer("compare", sweep, "--out", tmp_path / "t.tex")
    latex = (tmp_path / "t.tex").read_text()
    assert max(map(len, printed.splitlines())) <= 120 and "nested &" in latex and "gamma" not in latex
    assert latex.count(r"\begin{table*}") == latex.count(r"\label{tab:results}") == 1
    mer("compare", sweep, "--trials", "--out", tmp_path / "t.tex")
    assert (tmp_path / "t.tex").read_text().count("gamma = ") == 3
    api.bundle(sweep, out=tmp_path / "b.zip")
