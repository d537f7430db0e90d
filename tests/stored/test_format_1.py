"""What release c98e065 stored must open, score and predict as it did there. make_format_1.py wrote the archive."""

import copy
import json
import shlex
import tarfile
from pathlib import Path

import pytest
import torch

from mer_lightning import models
from mer_lightning.cli import main
from tests.helpers import parse, rows

MODELS = ["ds3dcnn", "ds3dcnn_paper", "linear", "ststnet", "map_svm", "inception", "swarm"]
DATA = "--data=Manifest", "--data.root=micro.csv", "--trainer.accelerator=cpu"
RUN = (
    *("--config=demo", *DATA, "--source.root=macro.csv", "--trainer.max_epochs=3", "--out=run"),
    *("--preprocess.align.size=[16,16]", "--preprocess.video_size=[5,5]", "--preprocess.flow.step=3"),
)


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """Unpacks the archive into the current folder, and gives what that release predicted."""
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())


def assert_same_prediction(output, then):
    (now,) = json.loads(output)
    assert now["probabilities"] == pytest.approx(then["probabilities"], abs=2e-3)
    assert (now["apex"], now["frames"]) == (then["apex"], then["frames"])


def assert_same_rows(path, then):
    for now, row in zip(rows(path), then, strict=True):
        assert (now["clip"], now["subject"], now["label"]) == (row["clip"], row["subject"], row["label"])
        for name in ("p_negative", "p_positive", "p_surprise"):
            assert float(now[name]) == pytest.approx(float(row[name]), abs=2e-4)


@pytest.mark.parametrize("model", MODELS)
def test_a_checkpoint_predicts_as_it_did(model, expected, mer):
    then, command = expected["checkpoints"][model], ("predict", f"{model}.ckpt", "--cropped", "--json")
    assert_same_prediction(mer(*command, "micro0.mp4"), then["video"])
    assert_same_prediction(mer(*command, "frames", "--fps=100", "--apex=12"), then["frames"])


@pytest.mark.parametrize("model", MODELS)
def test_a_checkpoint_finds_and_crops_a_real_face_as_it_did(model, expected, real_data, mer):
    output = mer("predict", f"{model}.ckpt", real_data / "videos/single_face.mp4", "--apex=25", "--json")
    assert_same_prediction(output, expected["checkpoints"][model]["real"])


def test_lightning_loads_a_checkpoint_with_its_own_preprocessing(expected):
    stored = torch.load("ds3dcnn.ckpt")
    model = models.DS3DCNN.load_from_checkpoint("ds3dcnn.ckpt", map_location="cpu")
    assert torch.equal(model.emotions.weight, stored["state_dict"]["emotions.weight"])
    assert model.recipe.align.register is None


def repeat_as_advised(message):
    assert "does not resume" in message
    main([*shlex.split(message[message.index("mer train ") :])[1:], "--data.root=micro.csv"])


def test_a_partial_run_opens_and_is_repeated_to_the_same_predictions(expected, mer, refusal):
    states = [fold["state"] for fold in json.loads(mer("status", "run", "--json"))["folds"]]
    assert states == ["done", "interrupted", "waiting"]
    assert "partial: 1 of 3 folds" in mer("compare", "run")
    assert "prediction" in mer("predict", "run", "micro0.mp4", "--cropped")
    Path("run/config.yaml").write_text(Path("run/config.yaml").read_text().replace("/tmp/format_1/", ""))
    repeat_as_advised(refusal("train", *RUN))
    assert_same_rows(Path("run-again/predictions.csv"), expected["run"])


def test_a_sweep_opens_and_is_repeated_in_another_folder(expected, mer, refusal):
    trials = [path.parent for path in Path("sweep").glob("*/predictions.csv")]
    mer("compare", "sweep", "--out=table.csv")
    printed = Path("table.csv").read_text()
    assert [trial.name in printed for trial in trials] == [True, True]
    assert "tuned" in mer("score", trials[0] / "predictions.csv")
    command = "sweep", "sweep.yaml", *DATA, "--keep_weights=false"
    assert "does not resume" in refusal(*command, "--out=sweep")
    assert "corrected for selection" in mer(*command, "--out=again")


def test_a_default_folder_is_left_alone(expected, mer):
    flags = [flag for flag in RUN if not flag.startswith("--out")]
    stored = parse(flags).out
    stored.parent.mkdir()
    Path("run").rename(stored)
    assert f"Run folder: {stored}-2" in mer("train", *flags)


@pytest.mark.parametrize("name", ["model.ckpt", "curves.csv", "predictions.csv"])
def test_a_fold_with_a_halved_file_is_not_done(name, expected, mer):
    path = Path("run/seed_0/held_out_drawn_s1", name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert json.loads(mer("status", "run", "--json"))["folds"][0]["state"] != "done"


def test_its_weights_are_refused_for_the_people_that_they_saw(expected, refusal):
    assert "have seen drawn/s1" in refusal(
        "train", "--config=maps_linear", *DATA, "--model.initial_weights=linear.ckpt"
    )


def test_the_settings_of_map_svm_are_read_without_those_that_it_has_lost(expected):
    settings = parse(["--config=maps_best", "--data.root=/data"]).settings
    stored = copy.deepcopy(settings)
    stored["model"]["init_args"] |= {"optimizer": "sgd", "lr": 0.01, "mirror": False, "initial_weights": None}
    Path("run/config.yaml").write_text(json.dumps(stored))
    assert parse(["--config=run/config.yaml"])["model"] == settings["model"]
