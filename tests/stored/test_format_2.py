"""What release 7b3ba32 stored must open, score and predict as it did there. make_format_2.py wrote the archive."""

import json
import os
import sys
import tarfile
from pathlib import Path

import pytest

import mer_lightning as api
from tests.helpers import run
from tests.stored.test_format_1 import assert_same_rows, repeat_as_advised

DATA = "--data=Manifest", "--data.root=micro.csv", "--trainer.accelerator=cpu"
SMALL = *DATA, "--preprocess.align.size=[48,40]", "--preprocess.map.size=[8,8]", "--trainer.max_epochs=3"
RUN = "--model=stored_network.Net", *SMALL, "--out=run"
SWEEP = "sweep", "sweep.yaml", *SMALL, "--keep_weights=false", "--out=sweep"
SPOTTING = "evaluate", "network.ckpt", "--task=spotting", "--data.root=long.csv"


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """Unpacks the archive into the current folder, and gives what that release predicted."""
    with tarfile.open(Path(__file__).with_name("format_2.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    yield json.loads(Path("expected.json").read_text())
    for name in [name for name in sys.modules if name.startswith("stored_")]:
        del sys.modules[name]


@pytest.fixture
def predict(mer):
    return lambda model: json.loads(mer("predict", model, "micro0.mp4", "--cropped", "--json"))[0]["probabilities"]


def as_then(probabilities):
    return pytest.approx(probabilities, abs=2e-3)


def states(mer, folder):
    return [fold["state"] for fold in json.loads(mer("status", folder, "--json"))["folds"]]


def written_at(pattern):
    times = {path: path.stat().st_mtime_ns for path in Path().glob(pattern)}
    assert times
    return times


def edit_the_helper():
    helper = Path("stored_helper.py")
    helper.write_text(helper.read_text().replace("GAIN = 4", "GAIN = 40"))


@pytest.mark.parametrize("model", ["network", "classifier", "estimator"])
def test_a_checkpoint_predicts_as_it_did(model, expected, predict):
    assert predict(f"{model}.ckpt") == as_then(expected["checkpoints"][model])


def test_a_script_predicts_with_its_own_class_as_it_did(expected):
    assert json.loads(run(sys.executable, "script.py", "predict").stdout) == as_then(expected["checkpoints"]["script"])


def test_a_checkpoint_is_refused_once_its_helper_computes_something_else(expected, refusal):
    edit_the_helper()
    assert "stored_helper.py" in refusal("predict", "network.ckpt", "micro0.mp4", "--cropped")


def test_a_partial_run_opens(expected, mer):
    assert states(mer, "run") == ["done", "interrupted", "waiting"]
    assert "partial: 1 of 3 folds" in mer("compare", "run")
    assert api.Run("run").predictions["subject"].tolist() == ["s1"] * 3


def test_a_partial_run_is_left_alone_and_repeated_to_the_same_predictions(expected, mer, refusal, predict):
    repeat_as_advised(refusal("train", *RUN, "--resume"))
    assert states(mer, "run") == ["done", "interrupted", "waiting"]
    assert_same_rows(Path("run-again/predictions.csv"), expected["run"]["rows"])
    assert predict("run-again") == as_then(expected["run"]["prediction"])


def test_a_finished_run_opens_and_predicts(expected, mer, predict):
    assert states(mer, "finished") == ["done"] * 3
    assert api.Run("finished").metrics["uf1"] == json.loads(Path("finished/metrics.json").read_text())["uf1"]
    assert api.compare("finished")["uf1"].tolist() == [api.score("finished/predictions.csv")["uf1"]]
    assert predict("finished") == as_then(expected["finished"]["prediction"])


def test_a_runs_own_settings_repeat_it_in_a_new_folder(expected, mer):
    mer("train", "--config=finished/config.yaml", "--data.root=micro.csv", "--out=again")
    assert_same_rows(Path("again/predictions.csv"), expected["finished"]["rows"])


def test_a_sweep_opens_and_does_not_resume(expected, refusal):
    trials = set(Path("sweep").glob("*/predictions.csv"))
    assert set(api.compare("sweep")["run"].map(os.path.basename)) == {path.parent.name for path in trials}
    assert "does not resume" in refusal(*SWEEP)


def test_a_spotting_folder_opens(expected, mer):
    assert "2 done" in mer("status", "spotting")
    assert json.loads(mer("status", "spotting_partial", "--json")) == {"complete": False, "videos": 2, "done": 1}
    assert api.SpottingRun("spotting").metrics["tp"] == 2
    assert api.SpottingRun("spotting").events["apex"].tolist() == [int(row["apex"]) for row in expected["events"]]


def test_a_spotting_folder_is_not_pooled_with_the_events_of_todays_spotter(expected, refusal):
    assert "a score of spotting that is no run" in refusal(*SPOTTING, "--out=spotting_partial", "--resume")
