"""What release b530db1 stored must open, resume and predict as it did there. make_format_3.py wrote the archive."""

import json
import sys
import tarfile
from pathlib import Path

import pytest

import mer_lightning as api
from tests.stored.test_format_1 import assert_same_rows
from tests.stored.test_format_2 import RUN, SMALL, SWEEP, as_then, states, written_at


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """Unpacks the archive as if it had been made in the current folder, and gives what that release predicted."""
    with tarfile.open(Path(__file__).with_name("format_3.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    for file in (*tmp_path.rglob("run.json"), *tmp_path.rglob("config.yaml"), tmp_path / "corrected.csv"):
        file.write_text(file.read_text().replace("/tmp/format_3", str(tmp_path)))
    monkeypatch.chdir(tmp_path)
    yield json.loads(Path("expected.json").read_text())
    for name in [name for name in sys.modules if name.startswith("stored_")]:
        del sys.modules[name]


def predict(model):
    probabilities = api.predict("micro0.mp4", model, cropped=True).filter(regex="^p_(?!au)").iloc[0]
    return {name.removeprefix("p_"): value for name, value in probabilities.items()}


@pytest.mark.parametrize("model", ["network", "finetuned"])
def test_a_checkpoint_predicts_as_it_did(model, expected):
    assert predict(f"{model}.ckpt") == as_then(expected["checkpoints"][model])


def test_a_finished_run_opens_and_predicts(expected):
    assert api.compare("finished")["uf1"].tolist() == [json.loads(Path("finished/metrics.json").read_text())["uf1"]]
    assert predict("finished") == as_then(expected["finished"]["prediction"])


def test_a_partial_run_of_the_users_code_resumes_to_the_same_predictions(expected, mer):
    assert states(mer, "run") == ["done", "interrupted", "waiting"]
    finished = written_at("run/seed_0/held_out_drawn_s1/model.ckpt")
    mer("train", *RUN, "--resume")
    assert finished.items() < written_at("run/seed_0/*/model.ckpt").items()
    assert "resumes after epoch 1" in Path("run/seed_0/held_out_drawn_s2/log.txt").read_text()
    assert_same_rows(Path("run/predictions.csv"), expected["run"]["rows"])
    assert predict("run") == as_then(expected["run"]["prediction"])


def test_a_partial_run_in_a_default_folder_is_found_by_its_command(expected, mer):
    mer("train", "--config=maps_linear", *SMALL)
    (folder,) = Path("runs").iterdir()
    assert "resumes after epoch 1" in (folder / "seed_0/held_out_drawn_s2/log.txt").read_text()
    assert_same_rows(folder / "predictions.csv", expected["shipped"]["rows"])


def test_a_sweep_resumes_with_its_last_trial(expected, mer):
    before = written_at("sweep/*/seed_0/*/predictions.csv")
    trials = set(Path("sweep").glob("*/predictions.csv"))
    assert len(api.compare("sweep")) == 2
    mer(*SWEEP)
    assert before.items() < written_at("sweep/*/seed_0/*/predictions.csv").items()
    (last,) = set(Path("sweep").glob("*/predictions.csv")) - trials
    assert_same_rows(last, expected["sweep"])


def test_a_spotting_folder_opens(expected, mer):
    assert "2 done" in mer("status", "spotting")
    assert api.SpottingRun("spotting").metrics["tp"] == 2
    assert api.SpottingRun("spotting").events["apex"].tolist() == [int(row["apex"]) for row in expected["events"]]


def test_a_corrected_table_opens_whole_and_its_finished_video_is_scored(expected):
    scores = api.score("spotted.csv", truth="corrected.csv")
    assert (scores["tp"], scores["videos"], scores["unfinished"]) == (1, 1, 1)
    assert api.inspect("manifest", "corrected.csv")["clips"] == expected["hits"] == 2


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("table.csv", ["compare", "finished", "--out=sealed/table.csv"]),
        ("table.md", ["compare", "finished", "--out=sealed/table.md"]),
        ("table.tex", ["compare", "finished", "--out=sealed/table.tex"]),
        ("figures/runs.png", ["compare", "finished", "--figures=sealed/figures"]),
        ("bundle.zip", ["bundle", "finished", "--out=sealed/bundle.zip"]),
        ("model.onnx", ["export", "network.ckpt", "--out=sealed/model.onnx"]),
        ("traces.csv", ["spot", "long_t1.mp4", "--cropped", "--traces=sealed/traces.csv"]),
    ],
)
def test_a_sealed_file_is_renewed_unless_it_has_been_edited(file, command, expected, mer, refusal):
    path = Path("sealed", file)
    stored = path.read_bytes()
    path.write_bytes(b"mine" + stored)
    assert "left alone" in refusal(*command)
    path.write_bytes(stored)
    before = path.stat().st_ino
    mer(*command)
    assert path.stat().st_ino != before
