"""The functions of `mer_lightning` give what the commands do, and leave the process as it was."""

import json
import logging
import os
import random
import signal
import sys
import warnings

import cv2
import numpy as np
import pandas as pd
import pytest
import torch

import mer_lightning as api
from mer_lightning.evaluation.splitters import Fold, Splitter
from tests.helpers import MER, rows, run, write_rows


@pytest.fixture(scope="module")
def linear(faces, tmp_path_factory):
    settings = {"data": "Manifest", "data.root": str(faces[0]), "trainer": {"max_epochs": 3}}
    return api.train("maps_linear", settings, out=str(tmp_path_factory.mktemp("linear")))


def test_importing_the_package_loads_neither_torch_nor_pandas():
    code = "import sys, mer_lightning as mer; mer.train, mer.UserError; print({'torch', 'pandas'} & set(sys.modules))"
    assert run(sys.executable, "-c", code).stdout == "set()\n"


def test_a_run_equals_the_commands(linear, faces, tmp_path, mer):
    flags = "--config=maps_linear", "--data=Manifest", f"--data.root={faces[0]}", "--trainer.max_epochs=3"
    mer("train", *flags, f"--out={tmp_path}")
    other = api.Run(str(tmp_path))
    assert other.identity == linear.identity
    assert other.metrics == linear.metrics == json.loads((tmp_path / "metrics.json").read_text())
    pd.testing.assert_frame_equal(other.predictions, linear.predictions)
    assert linear.curves["epoch"].tolist() == [1, 2, 3] and linear.problems.empty
    assert (linear.folder / "report.html").exists()


def test_subjects_and_clips_stay_text_from_table_to_table(faces, tmp_path, monkeypatch):
    monkeypatch.chdir(faces[0].parent)
    table = pd.read_csv("manifest.csv").assign(clip=["001", "NA", "1e3"] * 3)
    table["subject"] = table["subject"].map({"s1": "006", "s2": "010", "s3": "=1"})
    result = api.train(None, {"data.root": table.set_index("subject")}, model="Linear", out=tmp_path)
    assert set(result.predictions["subject"]) == {"006", "010", "=1"}
    assert set(result.predictions["clip"]) == {"001", "NA", "1e3"}
    assert api.inspect("manifest", table)["subjects"] == 3
    assert api.score(result.predictions).items() <= result.metrics.items()


def test_score_refuses_a_dataframe_as_it_does_a_file(linear):
    with pytest.raises(api.Leak, match="training data"):
        api.score(linear.predictions.assign(split="train"))
    with pytest.raises(api.UserError, match="row 2: the label is empty"):
        api.score(linear.predictions.assign(label=lambda table: table["label"].mask(table.index == 2)))


def test_compare_gives_numbers(linear, faces, tmp_path):
    other = api.train(None, {"data.root": faces[0], "protocol.only": ["s1"]}, model="sklearn.svm.SVC", out=tmp_path)
    table = api.compare(linear, str(other.folder), out=str(tmp_path / "table.md"))
    assert table["uf1"].tolist() == [linear.metrics["uf1"], other.metrics["uf1"]]
    assert table["note"].tolist()[1] == "partial: 1 of 3 folds" and table["rank"].isna().tolist() == [False, True]
    assert (tmp_path / "table.md").exists()


def test_predict_and_spot_give_the_commands_results_as_tables(linear, real_data, tmp_path, mer):
    video = str(real_data / "videos/single_face.mp4")
    table = api.predict([video, "gone.mp4"], model=linear)
    (printed,) = json.loads(mer("predict", linear.folder, video, "--json"))
    assert table["p_positive"][0] == printed["probabilities"]["positive"]
    assert table["error"][1] == "it does not exist"
    events = json.loads(mer("spot", linear.folder, video, "--json", f"--out={tmp_path / 'p.html'}"))["events"]
    assert api.spot(video, model=linear)["apex"].tolist() == [event["apex"] for event in events] != []
    nobody = api.spot(real_data / "videos/no_face.mp4", linear)
    assert nobody.empty and "prediction" in nobody and nobody.attrs["notes"]
    with pytest.raises(api.UnusableClip):
        api.predict("gone.mp4", linear)


def test_evaluate_scores_what_predict_says_and_refuses_people_that_were_seen(linear, faces, tmp_path, mer):
    table = [row | {"path": faces[1].parent / row["path"]} for row in rows(faces[1])]
    table[0]["label"] = "fear"
    manifest = write_rows(tmp_path / "other.csv", table)
    result = api.evaluate(linear, {"data.root": manifest}, out=tmp_path / "run")
    assert (result.metrics["n"], result.metrics["complete"], result.metrics["unlearnable"]) == (6, True, ["fear"])
    fold = linear.folder / "seed_0/held_out_drawn_s1"
    own = write_rows(tmp_path / "s1.csv", [row | {"path": faces[0].parent / row["path"]} for row in rows(faces[0])[:3]])
    assert "pooled" in mer("evaluate", fold, f"--data.root={own}", f"--out={tmp_path / 'own'}")
    assert api.Run(tmp_path / "own").predictions["p_positive"].tolist() == pytest.approx(
        linear.predictions["p_positive"][:3].tolist()
    )
    with pytest.raises(api.Leak, match="have seen drawn/s1"):
        api.evaluate(linear, {"data.root": own}, out=tmp_path / "leak")
    with pytest.raises(api.UserError, match="as it was trained"):
        api.evaluate(linear, {"data.root": manifest, "preprocess.map.size": [8, 8]})


def test_a_shipped_sweep_runs_by_its_name(faces, tmp_path):
    settings = {"data": "Manifest", "data.root": faces[0], "trainer.max_epochs": 1}
    assert len(api.sweep("maps", settings, count=2, out=tmp_path)) == 2


def test_errors_have_types(linear, faces):
    settings = {"data": "Manifest", "data.root": faces[0]}
    with pytest.raises(api.BadSetting, match="max_epoch"):
        api.train("maps_linear", settings | {"trainer.max_epoch": 1})
    with pytest.raises(api.OtherRun, match="max_epochs is 15"):
        api.train("maps_linear", settings, out=linear)


def state():
    return {
        "threads": (torch.get_num_threads(), cv2.getNumThreads()),
        "random": (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
        "torch": (torch.backends.cudnn.allow_tf32, torch.are_deterministic_algorithms_enabled()),
        "denormals": torch.tensor(1e-39).mul(1).item(),
        "environment": dict(os.environ),
        "path": list(sys.path),
        "warnings": list(warnings.filters),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "loggers": [(log.level, log.handlers[:]) for log in map(logging.getLogger, ("lightning", "mer_lightning", ""))],
    }


def test_the_process_is_left_as_it_was(linear, faces, tmp_path):
    torch.set_flush_denormal(False)
    torch.backends.cudnn.allow_tf32 = True
    before = state()
    settings = {"data.root": faces[0], "launch.threads": 2, "trainer.deterministic": True, "trainer.max_epochs": 1}
    api.train(None, settings, model="Linear", out=tmp_path / "run")
    api.predict(faces[0].parent / "s1/clip1", linear, cropped=True)
    with pytest.raises(api.Diverged):
        api.train(None, settings | {"model.lr": 1e38, "data.batch_size": 1}, model="STSTNet", out=tmp_path / "failed")
    assert state() == before


class Given(Splitter):
    def __init__(self, folds):
        self.given = folds

    def folds(self, clips):
        return [Fold(name, train, test=test) for name, train, test in self.given]


@pytest.mark.parametrize(
    ("folds", "message"),
    [
        ([["a", [0, 3], [1]]], "who are one person"),
        ([["a", [0], [3]], ["b", [6], [3]]], "tests on drawn/s2/clip1 2 times"),
        ([["a", [0], [3]], ["a", [0], [6]]], "2 folds named 'a'"),
        ([["a", [0], [9]]], "positions among the clips"),
        ([["a", [0], []]], "no test clips"),
    ],
)
def test_a_faulty_protocol_of_ones_own_is_refused(folds, message, faces, tmp_path):
    settings = {"data.root": faces[0], "protocol.name": Given, "protocol.options.folds": folds}
    with pytest.raises(api.UserError, match=message):
        api.train(None, settings, model="Linear", out=tmp_path)


def test_a_plain_module_in_the_current_folder_needs_nothing_else_even_in_workers(faces, tmp_path):
    (tmp_path / "net.py").write_text(
        "from torch import nn\n"
        "class Net(nn.Sequential):\n"
        "    def __init__(self, num_classes, rate=0.0):\n"
        "        super().__init__(nn.Flatten(), nn.Dropout(rate), nn.LazyLinear(num_classes))\n"
    )
    flags = "--model", "net.Net", "--model.rate", "1e-1", "--data.root", faces[0], "--launch.workers", 2, "--out", "run"
    assert "pooled" in run(*MER, "train", *flags, cwd=tmp_path).stdout
    assert api.Run(tmp_path / "run").settings["model"]["init_args"]["rate"] == 0.1
    assert "p_positive" in run(*MER, "predict", "run", faces[0].parent / "s1/clip1", "--cropped", cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("flags", "shown"),
    [
        (["--help"], "--preprocess.map.size"),
        (["--model.help", "DS3DCNN"], "--model.domain_weight"),
        (["--model.help=sklearn.svm.SVC"], "--model.kernel"),
        (["--model.help", "timm/resnet18"], "--model.pretrained"),
        (["--data.help", "SMIC"], "--data.camera"),
        (["--config", "ds3dcnn_smic", "--print_config"], "domain_weight: 0.3"),
    ],
)
def test_help(flags, shown, mer, capsys):
    with pytest.raises(SystemExit) as ended:
        mer("train", *flags)
    assert ended.value.code == 0 and shown in capsys.readouterr().out
