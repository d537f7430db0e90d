"""The α that clips get is recorded and shown, and the shipped sweeps apply it in full."""

import pytest

import mer_lightning as api
from mer_lightning.tracking.mirror import summary_values
from mer_lightning.tuning.sweep import Sweep
from mer_lightning.tuning.sweep_file import SweepFile

ALPHA = "preprocess.magnify.alpha"


@pytest.fixture
def settings(faces):
    """A tree on the large motion of drawn macro-expressions, which the bound leaves almost as it is."""
    small = {"inputs": "streams", "align.size": [24, 20], "video_size": [8, 8], "window.reduce_macro": False}
    return {"data": "Manifest", "data.root": str(faces[1]), "source": None, "launch.workers": 1} | {
        "model": "sklearn.tree.DecisionTreeClassifier",
        **{f"preprocess.{name}": value for name, value in small.items()},
    }


def test_a_run_records_and_shows_each_clips_alpha(tiny, tmp_path, mer):
    mer("train", *tiny, f"--out={tmp_path / 'run'}")
    run = api.Run(tmp_path / "run")
    assert run.applied_alpha["domain"].value_counts().to_dict() == {"data": 9, "source": 6}
    alphas = run.applied_alpha.query("domain == 'data'")["alpha"]
    assert 0 < alphas.min() < alphas.max() < 20
    assert run.metrics["applied_alpha"] == {"median": alphas.median(), "lowest": alphas.min(), "highest": alphas.max()}
    assert summary_values(run.metrics)["applied_alpha/median"] == alphas.median()
    assert "lowers the α = 20 that is set" in (run.folder / "report.html").read_text()


@pytest.mark.parametrize("change", [{"preprocess.magnify": None}, {"preprocess.inputs": "onset", ALPHA: 5}])
def test_inputs_that_are_not_magnified_claim_no_alpha(change, settings, tmp_path):
    run = api.train(None, settings | change, out=tmp_path / "run")
    assert run.applied_alpha.empty and "applied_alpha" not in run.metrics


def test_figures_over_alpha_give_the_alpha_that_the_clips_got(settings, tmp_path, browse):
    folder = tmp_path / "sweep"
    api.sweep({ALPHA: [20, 100]}, settings, out=folder)
    api.compare(folder, figures=tmp_path / "figures")
    drawn = (tmp_path / "figures/score_alpha.svg").read_text()
    shown = browse(folder / "report.html").inner_text("#settings")
    assert "magnification α (median applied α)" in drawn and "magnification α (median applied α)" in shown
    for run in map(api.Run, folder.glob("*/")):
        got = f"({run.applied_alpha['alpha'].median():.2g})"
        assert got in drawn and f"{run.settings['preprocess']['magnify']['alpha']:g} {got}" in shown


@pytest.mark.parametrize("name", ["alpha", "alpha_lambda"])
def test_the_shipped_sweeps_apply_alpha_in_full(name, tmp_path):
    assert not Sweep(SweepFile.read(name), tmp_path, [], 1).config({ALPHA: 10}).recipe.magnify.bounded
