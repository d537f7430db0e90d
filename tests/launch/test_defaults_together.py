"""The main job as a user gets it: a new process, folds side by side, and W&B on.

Other tests run with one thread and with W&B disabled, in a process that has imported every library already.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from joblib import cpu_count

from mer_lightning.config.layers import presets
from mer_lightning.io.settings_files import flatten
from mer_lightning.processes import can_fork
from mer_lightning.runs.run import Run
from tests.helpers import MER, background, parse, rows
from tests.wandb_server import Server

pytestmark = pytest.mark.skipif(
    not can_fork() or cpu_count() < 2, reason="the default needs Linux, two cores and no GPU"
)

TWO_CORES = {"OMP_NUM_THREADS": "2"}
TWO_FOLDS = "--protocol.name=loso", "--protocol.only=[s1,s2]", "--out=run"
# Each applies to the presets that have the setting, and do not switch it off.
SHORTENED = {
    "trainer.max_epochs": 1,
    "source": "Manifest",
    "data.labels": "null",
    "model.pretrained": "null",
    "model.size": 107,
    "preprocess.align.size": "[48,40]",
    "preprocess.video_size": "[8,8]",
    "preprocess.window.frames": 18,
}
LATE_IMPORT = """
import multiprocessing

from torch import nn


class Net(nn.Module):
    def __init__(self, num_classes):
        super().__init__()
        self.head = nn.Linear(3 * 28 * 28, num_classes)

    def forward(self, map):
        if multiprocessing.parent_process():  # the command itself tries the model too, before it starts any worker
            import sklearn.preprocessing
        return self.head(map.flatten(1))
"""


@pytest.fixture(scope="module")
def commands():
    environment = os.environ | TWO_CORES | {"WANDB_MODE": "offline"}
    script = Path(__file__).with_name("fresh_commands.py")
    with background(sys.executable, script, stdin=subprocess.PIPE, text=True, env=environment) as commands:
        yield commands


@pytest.fixture
def check_offline(commands, faces, tmp_path):
    def check(*flags):
        words = [*flags, "--data=Manifest", f"--data.root={faces[0]}", *TWO_FOLDS]
        print(json.dumps([str(tmp_path), words]), file=commands.stdin, flush=True)
        process, status = commands.stdout.readline().split()
        output = (tmp_path / "output.txt").read_text()
        assert status == "0", output
        assert "W&B failed" not in output
        assert_trained_by_workers(tmp_path / "run", process)
        assert len(list(tmp_path.glob("run/wandb/offline-run-*"))) == 3

    return check


def assert_trained_by_workers(folder, parent):
    assert Run(folder).predictions["subject"].tolist() == ["s1"] * 3 + ["s2"] * 3
    processes = [re.search(r"process (\d+)", log.read_text())[1] for log in folder.glob("seed_0/*/log.txt")]
    assert len(processes) == 2
    assert str(parent) not in processes


@pytest.mark.parametrize("preset", [name for name in presets() if not name.startswith(("slurm", "spot_"))])
def test_a_preset(preset, check_offline, faces):
    settings = flatten(parse([f"--config={preset}"]).settings)
    flags = [f"--{key}={value}" for key, value in SHORTENED.items() if settings.get(key)]
    source = [f"--source.root={faces[1]}"] if settings.get("source") else []
    check_offline(f"--config={preset}", *flags, *source)


def test_an_estimator(check_offline):
    check_offline("--model=sklearn.ensemble.RandomForestClassifier", "--model.n_estimators=5")


def test_a_users_module_that_imports_scikit_learn_late(check_offline, tmp_path):
    (tmp_path / "late.py").write_text(LATE_IMPORT)
    check_offline("--model=late.Net", "--trainer.max_epochs=1")


def test_the_best_preset_online(faces, tmp_path):
    command = *MER, "train", "--config=maps_best", "--data=Manifest", f"--data.root={faces[0]}", *TWO_FOLDS
    with (
        Server() as server,
        background(*command, cwd=tmp_path, env=os.environ | TWO_CORES | server.environment()) as mer,
    ):
        output = mer.communicate(timeout=400)[0].decode()
    assert mer.returncode == 0, output
    assert_trained_by_workers(tmp_path / "run", mer.pid)
    summary, *folds = server.runs.values()
    assert summary["summary"]["partial/uf1"] == Run(tmp_path / "run").metrics["uf1"]
    assert sorted(fold["displayName"] for fold in folds) == [f"run/seed_0/held_out_drawn_s{n}" for n in (1, 2)]
    for fold in folds:
        (epoch,) = rows(tmp_path / fold["displayName"] / "curves.csv")
        assert [row["seconds"] for row in fold["history"]] == [pytest.approx(float(epoch["seconds"]))]
    assert [own["exitcode"] for own in server.runs.values()] == [0, 0, 0]
