"""What 7b3ba32 stored of `onset` with `still` stays unpaired. make_format_2_pair.py wrote the archive."""

import pytest

import mer_lightning as mer
from tests.stored.make_format_2_pair import FOLDER, SETTINGS
from tests.stored.unpacking import unpack_run


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return unpack_run("pair", FOLDER, tmp_path)


def as_then(probabilities):
    return pytest.approx(probabilities, abs=2e-4)


def test_its_checkpoint_predicts_as_it_did(stored):
    folder, expected = stored
    assert mer.predict("micro0.mp4", folder, cropped=True)["p_positive"].tolist() == as_then(expected["prediction"])


def test_its_run_is_repeated_as_it_began(stored):
    folder, expected = stored
    run = mer.train(folder / "config.yaml", {"protocol.only": None}, out="again")
    assert run.predictions["p_positive"].tolist() == as_then(expected["run"])


def test_a_new_run_has_a_true_pair_and_resumes(stored):
    mer.train(None, SETTINGS | {"protocol.only": "s1"}, out="new")
    assert mer.train(None, SETTINGS, out="new").predictions["p_positive"].tolist() != as_then(stored[1]["run"])
