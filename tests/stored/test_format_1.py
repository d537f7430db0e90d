"""What release c98e065 stored must open, resume and predict as it did there. make_format_1.py wrote the archive."""

import json
import os
import tarfile
import time
from pathlib import Path

import pytest
import torch

from mer_lightning import models
from mer_lightning.io.settings_files import flatten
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


@pytest.mark.parametrize(
    "command", [RUN, ("--config=run/config.yaml", "--data.root=micro.csv", "--source.root=macro.csv")]
)
def test_a_partial_run_resumes_to_the_same_predictions(command, expected, mer):
    states = [fold["state"] for fold in json.loads(mer("status", "run", "--json"))["folds"]]
    assert states == ["done", "interrupted", "waiting"]
    assert "partial: 1 of 3 folds" in mer("compare", "run")
    mer("train", *command)
    assert "resumes after epoch 1" in Path("run/seed_0/held_out_drawn_s2/log.txt").read_text()
    assert_same_rows(Path("run/predictions.csv"), expected["run"])
    assert "pooled" in mer("train", *command)
    assert "prediction" in mer("predict", "run", "micro0.mp4", "--cropped")


@pytest.mark.parametrize("by_a_trials_settings", [False, True])
def test_a_sweep_resumes_with_its_last_trial(by_a_trials_settings, expected, mer):
    before = set(Path("sweep").glob("*/predictions.csv"))
    assert all(path.parent.name in mer("compare", "sweep") for path in before)
    settings = [f"--config={min(before).with_name('config.yaml')}"] * by_a_trials_settings
    mer("sweep", "sweep.yaml", *settings, *DATA, "--keep_weights=false", "--out=sweep")
    (last,) = set(Path("sweep").glob("*/predictions.csv")) - before
    assert_same_rows(last, expected["sweep"])


def test_a_setting_that_format_1_lacks_is_not_changed_in_its_run(expected, refusal):
    for flag in ("preprocess.flow.method=dis", "preprocess.align.register=face", "model.reversal=0.5"):
        assert flag.partition("=")[0] in refusal("train", *RUN, f"--{flag}")


def test_a_runs_own_settings_repeat_it_in_a_new_folder(expected, mer):
    mer("train", "--config=run/config.yaml", "--data.root=micro.csv", "--source.root=macro.csv", "--out=again")
    assert_same_rows(Path("again/predictions.csv"), expected["run"])


@pytest.mark.parametrize("name", ["maps_linear-9b00f7e9", "inception_fer2013-debcf709", "paper/swarm_ckplus-3d9152cd"])
def test_a_default_folder_keeps_its_name_where_no_result_has_changed(name):
    """The names are those that c98e065 gives."""
    preset = name.rpartition("-")[0]
    assert parse([f"--config={preset}", "--data.root=/data"]).out.name == Path(name).name


def as_a_default_folder(name):
    """The stored run, as if the same command had begun it here without --out."""
    record = json.loads(Path("run/run.json").read_text().replace("/tmp/format_1", str(Path.cwd())))
    Path("run/run.json").write_text(json.dumps(record))
    Path("runs").mkdir()
    return Path("run").rename(f"runs/{name}")


def test_a_default_folder_resumes_with_the_defaults_that_began_it(expected, mer):
    folder = as_a_default_folder("demo-01234567")
    mer("train", *(flag for flag in RUN if not flag.startswith("--out")))
    assert list(Path("runs").iterdir()) == [folder]
    assert_same_rows(folder / "predictions.csv", expected["run"])


@pytest.mark.parametrize(
    ("preset", "setting", "value"),
    [
        ("ds3dcnn_smic", "model.lr", 0.01),
        ("paper/ds3dcnn_smic", "model.initialisation", "torch"),
        ("swarm_samm", "preprocess.align.register", "similarity"),
    ],
)
def test_a_preset_that_has_changed_means_what_it_did_in_a_run_of_format_1(preset, setting, value, expected):
    assert flatten(parse([f"--config={preset}", "--out=run"]).settings)[setting] == value
    assert flatten(parse([f"--config={preset}", "--out=new"]).settings)[setting] != value


@pytest.mark.parametrize("name", ["model.ckpt", "curves.csv", "predictions.csv"])
def test_a_halved_file_of_a_finished_fold_is_made_again(name, expected, mer):
    path = Path("run/seed_0/held_out_drawn_s1", name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert json.loads(mer("status", "run", "--json"))["folds"][0]["state"] != "done"
    mer("train", *RUN)
    assert_same_rows(Path("run/predictions.csv"), expected["run"])


def test_its_weights_are_refused_for_the_people_that_they_saw(expected, refusal):
    assert "have seen drawn/s1" in refusal(
        "train", "--config=maps_linear", *DATA, "--model.initial_weights=linear.ckpt"
    )


def test_a_users_code_is_taken_as_unchanged_unless_it_is_newer_than_the_run(expected, mer, refusal, monkeypatch):
    code = Path("stored_model.py")
    code.write_text("from mer_lightning.models import DS3DCNN\n\nclass Mine(DS3DCNN): ...\n")
    monkeypatch.syspath_prepend(Path.cwd())
    record = Path("run/run.json")
    record.write_text(record.read_text().replace("mer_lightning.models.DS3DCNN", "stored_model.Mine"))
    os.utime(code, (time.time() + 1,) * 2)
    assert "stored_model.py is newer than" in refusal("train", *RUN, "--model=stored_model.Mine")
    os.utime(code, (0, 0))
    mer("train", *RUN, "--model=stored_model.Mine")
    assert_same_rows(Path("run/predictions.csv"), expected["run"])
    assert "stored_model.py" in json.loads(record.read_text())["code"]


def test_the_default_folder_of_map_svm_is_found_though_it_has_lost_settings(expected):
    flags = ["--config=maps_best", "--data.root=/data"]
    lost = {"optimizer": "sgd", "lr": 0.01, "momentum": 0.0, "weight_decay": 0.0, "schedule": "constant"}
    lost |= {"label_smoothing": 0.0, "mirror": False, "initial_weights": None}
    settings = parse(flags).settings
    settings["model"]["init_args"] |= lost
    folder = as_a_default_folder("maps_best-7d708ae5")
    record = json.loads((folder / "run.json").read_text()) | {"settings": settings}
    (folder / "run.json").write_text(json.dumps(record))
    (folder / "config.yaml").write_text(json.dumps(settings | {"out": None}))
    assert parse(flags).out == parse([f"--config={folder / 'config.yaml'}"]).out == folder.absolute()
