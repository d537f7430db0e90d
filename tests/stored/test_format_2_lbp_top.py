"""What 7b3ba32 stored of `lbp_top` keeps its patterns. make_format_2_lbp_top.py wrote the archive."""

import pytest

import mer_lightning as mer
from tests.stored.make_format_2_lbp_top import FOLDER, SETTINGS
from tests.stored.unpacking import unpack_run


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return unpack_run("lbp_top", FOLDER, tmp_path)


def as_then(probabilities):
    return pytest.approx(probabilities, abs=2e-3)


def test_its_checkpoint_predicts_as_it_did(stored):
    folder, expected = stored
    assert mer.predict("micro0.mp4", folder, cropped=True)["p_positive"].tolist() == as_then(expected["prediction"])


def test_its_run_is_repeated_as_it_began(stored):
    folder, expected = stored
    run = mer.train(folder / "config.yaml", {"protocol.only": None}, out="again")
    assert run.predictions["p_positive"].tolist() == as_then(expected["run"])


def test_a_new_run_has_todays_patterns(stored):
    run = mer.train("lbp_top", SETTINGS, out="new")
    assert run.settings["preprocess"]["lbp_top"]["neighbours"] == 8
    assert run.predictions["p_positive"].tolist() != as_then(stored[1]["run"])
