"""A reviewer unzips a bundle elsewhere, gets the same numbers and trains again, and learns nothing of the author."""

import getpass
import os
import re
import shutil
import socket
import sys
import types
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mer_lightning as mer
from mer_lightning.cli import main
from mer_lightning.errors import UserError
from mer_lightning.own_code.script import definitions_in
from tests.helpers import MER, ROOT, rows, run, write_rows
from tests.runs.test_own_code import TASK

USER, HOST, ENTITY = "quillfeather", "larkspur7.example.edu", "wrenlab"
SCRIPT = """
import mer_lightning as mer
from torch import nn
from bundled_layers import hidden

WIDTH = 5


class Net(nn.Module):
    def __init__(self, num_classes):
        super().__init__()
        self.layers = nn.Sequential(hidden(WIDTH), nn.Linear(WIDTH, num_classes))

    def forward(self, array):
        run = self.layers(array)
        return run


settings = {"data.root": "data/clips.csv", "trainer.max_epochs": 2, "launch.workers": 1}
run = mer.train(settings=settings, model=Net, out="runs/net")
"""
READS_FILES = """
import json
from pathlib import Path
from torch import nn


class Net(nn.Sequential):
    def __init__(self, num_classes):
        width = json.loads((Path(__file__).parent / "conf" / "width.json").read_text()) * int(open("gain.txt").read())
        super().__init__(nn.Linear(6, width), nn.Linear(width, num_classes))
"""
LAYERS = "from torch import nn\n\n\ndef hidden(width):\n    return nn.Linear(6, width)\n"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """The author's folder, with 18 noisy vectors of three subjects, and a row whose file is missing."""
    home = tmp_path / "home" / USER
    (home / "data").mkdir(parents=True)
    generator = np.random.default_rng(0)
    for row in range(18):
        np.save(home / f"data/{row}.npy", generator.normal(size=6) + np.eye(6)[row % 2])
    table = [{"path": f"{row}.npy", "subject": f"s{row % 3}", "label": "ab"[row % 2]} for row in range(19)]
    write_rows(home / "data/clips.csv", table[:18])
    write_rows(home / f"data/{USER}.csv", [row | {"remark": "x"} for row in table])
    monkeypatch.chdir(home)
    monkeypatch.setattr(getpass, "getuser", lambda: USER)
    monkeypatch.setattr(socket, "gethostname", lambda: HOST)
    yield home
    for name in [name for name in sys.modules if name.startswith("bundled_")]:
        del sys.modules[name]


def svm(out, **settings):
    settings = {"data.root": "data/clips.csv", "launch.workers": 1} | settings
    return mer.train(None, settings, model="sklearn.svm.SVC", out=out)


def run_script(home, monkeypatch, text=SCRIPT):
    """As `python train.py` does, but in this process."""
    (home / "train.py").write_text(text)
    (home / "bundled_layers.py").write_text(LAYERS)
    script = types.ModuleType("__main__")
    script.__file__ = str(home / "train.py")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "__main__", script)
        patch.syspath_prepend(home)
        exec(compile(text, script.__file__, "exec"), vars(script))
    del sys.modules["bundled_layers"]
    return script.run


def as_reviewer(bundle, home, monkeypatch):
    """Unzips it beside a copy of the data, and removes all else of the author's."""
    desk = home.parent.parent / "desk"
    shutil.unpack_archive(bundle, desk)
    shutil.copytree(home / "data", desk / "my copy")
    monkeypatch.chdir(desk)
    shutil.rmtree(home)


def follow_the_readme(manifest):
    """Gives all its commands to a real shell, but for the install, which test_install.py tries."""
    install, *blocks = re.findall(r"```sh\n(.*?)```", Path("README.md").read_text(), re.DOTALL)
    assert 'pip install "$MER_LIGHTNING"' in install
    variables = {"DATA_ROOT": manifest, "PATH": f"{Path(MER[0]).parent}{os.pathsep}{os.environ['PATH']}"}
    return run("bash", "-ec", "".join(blocks), env=os.environ | variables).stdout


def test_a_run_and_a_sweep_score_compare_and_train_alike_and_name_nobody(home, monkeypatch):
    private = {"data.root": f"data/{USER}.csv", "data.skip_unusable": True, "data.cache": home / "cache"}
    private |= {"wandb.entity": ENTITY, "wandb.tags": [USER], "launch.workers": 1}
    run = svm("runs/svm", **private)
    mer.sweep({"model.C": [0.1, 10]}, private, model="sklearn.svm.SVC", out="runs/costs")
    (run.folder / "wandb").mkdir(exist_ok=True)
    (run.folder / "wandb/debug.log").write_text(HOST)
    assert USER in run.problems.to_csv()
    scores, predictions = mer.score(run.folder / "predictions.csv"), run.predictions
    table = mer.compare("runs").drop(columns="run")

    bundle = mer.bundle("runs", out=home.parent / "bundle.zip")
    with zipfile.ZipFile(bundle) as archive:
        entries = archive.infolist()
        everything = bundle.read_bytes() + b"".join(map(archive.read, entries))
    assert not [word for word in (USER, "larkspur", ENTITY, str(home.parents[1])) if word.encode() in everything]
    assert {Path(entry.filename).suffix for entry in entries} == {".md", ".json", ".yaml", ".csv"}
    assert {(entry.date_time[0], entry.extra) for entry in entries} == {(1980, b"")}

    as_reviewer(bundle, home, monkeypatch)
    assert mer.score("runs/svm/predictions.csv") == scores
    assert mer.score(shutil.copy("runs/svm/predictions.csv", "alone.csv"))["uf1"] == scores["uf1"]
    pd.testing.assert_frame_equal(mer.compare("runs").drop(columns="run"), table)
    assert all(fold_run.finished for fold_run in mer.Run("runs/svm").fold_runs)
    follow_the_readme(f"my copy/{USER}.csv")
    pd.testing.assert_frame_equal(mer.Run("again/svm").predictions, predictions)


def test_a_class_of_the_training_script_is_trained_again_without_running_the_script(home, monkeypatch):
    predictions = run_script(home, monkeypatch).predictions
    as_reviewer(mer.bundle("runs/net", out=home.parent / "bundle.zip"), home, monkeypatch)
    assert Path("runs/net/code/train.py").read_text() == SCRIPT
    follow_the_readme("my copy/clips.csv")
    pd.testing.assert_frame_equal(mer.Run("again/net").predictions, predictions)


def test_a_task_and_the_files_that_the_code_reads_go_along(home, monkeypatch):
    write_rows(
        home / "data/valence.csv", [row | {"valence": n % 5} for n, row in enumerate(rows(home / "data/clips.csv"))]
    )
    Path("bundled_task.py").write_text(TASK)
    Path("bundled_net.py").write_text(READS_FILES)
    Path("conf").mkdir()
    Path("conf/width.json").write_text("5")
    Path("gain.txt").write_text("2")
    Path("private.json").write_text("{}")
    settings = {"data.root": "data/valence.csv", "task": "bundled_task.Valence", "trainer.max_epochs": 2}
    predictions = mer.train(settings=settings, model="bundled_net.Net", out="runs/net").predictions
    as_reviewer(mer.bundle("runs", out=home.parent / "bundle.zip"), home, monkeypatch)
    assert not list(Path().rglob("private.json"))
    assert "MAE" in follow_the_readme("my copy/valence.csv")
    pd.testing.assert_frame_equal(mer.Run("again/net").predictions, predictions)


@pytest.mark.parametrize("giveaway", ["ada.l@example.org", "../../home/ada/data", "..\\Users\\ada"])
def test_an_address_and_a_relative_path_to_a_home_are_refused_but_no_product_of_matrices(giveaway):
    run = svm("runs/svm")
    Path("notes.py").write_text("@torch.compile\ndef f(x):\n    return x@self.weight + x@w.t()\n")
    mer.bundle(run, out="a.zip", code="notes.py")
    Path("notes.py").write_text(f"# {giveaway}\n")
    with pytest.raises(UserError, match=re.escape(giveaway)):
        mer.bundle(run, out="a.zip", code="notes.py")


def test_only_all_of_a_sweeps_trials_give_a_corrected_score_and_the_mark_travels():
    settings = {"data.root": "data/clips.csv", "launch.workers": 1}
    whole = mer.sweep({"model.C": [0.01, 1, 100]}, settings, model="sklearn.svm.SVC", out="costs")
    best, second, last = (Path("costs", name) for name in whole["run"])
    assert whole["corrected"].count() == 1
    shutil.unpack_archive(mer.bundle(best, second, out="a.zip"), "desk")
    copy = shutil.copy(best / "predictions.csv", "copy.csv")
    assert "TUNED" in " ".join(mer.explain(best).notes)
    assert mer.score(copy)["tuned"]
    assert mer.score(mer.Run(best).predictions)["tuned"]
    assert "tuned" in mer.compare(copy)["note"][0]
    parts = [mer.compare(best, second), mer.compare(best, second, candidates=True), mer.compare("desk")]
    shutil.move(last, "elsewhere")
    for part in (*parts, mer.compare("costs")):
        assert part["corrected"].count() == 0
        assert "other clips: 1." in " ".join(part.attrs["findings"])
    assert mer.score("elsewhere/predictions.csv")["tuned"]
    shutil.move("elsewhere", last)
    assert mer.compare("costs")["corrected"].equals(whole["corrected"])


def test_a_path_in_the_source_is_refused_until_the_author_takes_it_out(home, monkeypatch, refusal):
    run_script(home, monkeypatch, SCRIPT.replace("data/clips.csv", f"{home}/data/clips.csv"))
    assert f"{home}/data/clips.csv in runs/net/code/train.py, line 19" in refusal("bundle", "runs", "--out=a.zip")
    assert not Path("a.zip").exists()
    Path("train.py").write_text(SCRIPT)
    main(["bundle", "runs", "--out=a.zip", "--code=train.py"])
    assert "train.py has been edited" in zipfile.Path("a.zip", "README.md").read_text()


def test_a_name_is_refused_in_a_folder_and_a_host_of_the_logs_in_code(monkeypatch):
    run = svm(f"runs/{USER.title()}_svm")
    monkeypatch.setattr(socket, "gethostname", lambda: "laptop9")
    Path("notes.py").write_text("# ran on Larkspur7\n")
    with pytest.raises(UserError, match=r"(?s)Quillfeather in .*Larkspur7 in \S+notes.py, line 1"):
        mer.bundle(run, out="a.zip", code="notes.py")
    assert mer.bundle(run, out="a.zip", allow=USER).exists()


def test_a_lone_trial_stays_tuned_and_only_our_own_zip_is_replaced():
    settings = {"data.root": "data/clips.csv", "launch.workers": 1}
    trial = Path("costs", mer.sweep({"model.C": [1]}, settings, model="sklearn.svm.SVC", out="costs")["run"][0])
    for _ in range(2):
        shutil.unpack_archive(mer.bundle(trial, out="a.zip"), "desk")
    assert Path("desk/runs/costs/sweep.json").exists()
    with pytest.raises(UserError, match="left alone"):
        mer.bundle(trial, out=shutil.make_archive("mine", "zip", "data"))


@pytest.mark.parametrize("release", ["format_1", "format_2"])
def test_the_runs_of_earlier_releases_compare_alike(release, home):
    shutil.unpack_archive(ROOT / f"tests/stored/{release}.tar.xz", home / "old", filter="data")
    for number, path in enumerate(sorted(home.glob("old/**/run.json"))):
        shutil.unpack_archive(mer.bundle(path.parent, out="a.zip"), f"desk{number}")
        (copy,) = Path(f"desk{number}").rglob("run.json")
        assert mer.Run(copy.parent).metrics == mer.Run(path.parent).metrics
    assert number


@pytest.mark.parametrize(
    "setting",
    [
        "for WIDTH in (4, 8): pass",
        "WIDTH = 4\nWIDTH += 4",
        "WIDTH = [4]\nWIDTH.append(8)",
        "WIDTH = {}\ndef main():\n    WIDTH['a'] = 8",
        "WIDTH = 4\ndef main():\n    global WIDTH\n    WIDTH = 8",
        "import argparse\nWIDTH = argparse.ArgumentParser().parse_args().width",
    ],
)
def test_no_class_is_taken_out_of_a_script_if_what_it_reads_may_have_had_another_value(setting):
    net = "class Net:\n    def width(self):\n        return WIDTH\n"
    assert definitions_in(f"{net}WIDTH = 4".encode(), ["Net"])
    assert definitions_in(f"{net}{setting}".encode(), ["Net"]) is None
