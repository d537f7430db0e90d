"""W&B beside forked workers, in one script that trains several times and has a W&B run of its own."""

import os
import re
import sys

import pytest
from joblib import cpu_count

from mer_lightning.processes import can_fork
from mer_lightning.runs.run import Run
from tests.helpers import rows, run
from tests.wandb_server import Server

pytestmark = pytest.mark.skipif(
    not can_fork() or cpu_count() < 2, reason="the default needs Linux, two cores and no GPU"
)

SCRIPT = """
import importlib, multiprocessing, os, pathlib, signal, sys, time
import torch, wandb
import mer_lightning as mer
from mer_lightning.models import Linear

def import_late():
    importlib.import_module("catboost")  # one of the libraries that an open W&B run watches for
    pathlib.Path(f"imported_in_{pathlib.Path('stage').read_text()}").touch()

class Net(Linear):
    def on_train_start(self):
        stage = pathlib.Path("stage").read_text()
        if stage == "interrupted" and self.trainer.default_root_dir.endswith("s2"):
            os.kill(os.getppid(), signal.SIGINT)
            time.sleep(100)
        if stage == "forking":
            loader = multiprocessing.get_context("fork").Process(target=import_late)
            loader.start()
            loader.join()
        elif multiprocessing.parent_process():
            import_late()
        if stage == "beside":
            wandb.log({"from_a_worker": 1})

SETTINGS = {"data": "Manifest", "data.root": sys.argv[1], "trainer.max_epochs": 2}

def train(stage, out=None, **settings):
    pathlib.Path("stage").write_text(stage)
    settings = SETTINGS | {"launch.workers": 2} | settings
    return mer.train("maps_linear", settings, model=Net, out=out or stage, resume=True)

signal.signal(signal.SIGINT, signal.default_int_handler)
train("first")
try:
    train("interrupted", out="resumed")
except KeyboardInterrupt:
    train("resumed")
with wandb.init(id="own", settings={"silent": True}) as own:
    train("beside")
    train("forking", **{"launch.workers": 1})
    own.log({"afterwards": 1})
train("refused", **{"wandb.entity": "strangers"})
pathlib.Path("stage").write_text("sweep")
torch.set_num_threads(2)  # so that each trial has workers
mer.sweep({"model.lr": [0.001, 0.002]}, SETTINGS, config="maps_linear", model=Net, out="sweep")
wandb.teardown()
os.environ.update(WANDB_RUN_ID="given", WANDB_SWEEP_ID="abc")  # as an agent starts a script
train("trial")
wandb.teardown()
os.environ.update(WANDB_RUN_ID="opened")
with wandb.init(settings={"silent": True}) as trial:
    trial.log({"objective": train("agent", **{"launch.workers": 1}).metrics["uf1"]})
"""
ONLINE = "first", "resumed", "beside", "forking", "trial"


@pytest.fixture(scope="module")
def ran(faces, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tracking_in_workers")
    (folder / "script.py").write_text(SCRIPT)
    (folder / "catboost.py").touch()
    with Server() as server:
        result = run(sys.executable, "script.py", faces[0], cwd=folder, env=os.environ | server.environment())
    return folder, server, result.stderr


@pytest.mark.parametrize("stage", [*ONLINE, "refused", "sweep"])
def test_a_fork_can_import_a_library_that_wandb_watches(stage, ran):
    assert (ran[0] / f"imported_in_{stage}").exists()


@pytest.mark.parametrize("stage", [*ONLINE, "agent"])
def test_every_fold_and_the_score_arrive(stage, ran):
    folder, server, _ = ran
    runs = {own["displayName"]: own for own in server.runs.values() if own.get("groupName", "").startswith(stage)}
    assert runs.pop(stage)["summary"]["complete"]
    assert len(runs) == 3
    for name, own in runs.items():
        losses = [float(row["train/emotion_loss"]) for row in rows(folder / name / "curves.csv")]
        assert [row["train/emotion_loss"] for row in own["history"]] == losses
        assert own["exitcode"] == 0


def test_the_scripts_own_run_gets_what_it_logs_and_nothing_of_ours(ran):
    own = ran[1].runs["own"]
    logged = [name for row in own["history"] for name in row if not name.startswith("_")]
    assert logged == ["from_a_worker"] * 3 + ["afterwards"]
    assert own["exitcode"] == 0


def test_an_agents_trial_is_the_summary_run_unless_the_script_has_opened_it(ran):
    folder, server, _ = ran
    assert [name for name, own in server.runs.items() if own.get("sweep")] == ["given", "opened"]
    assert server.runs["given"]["summary"]["objective"] == Run(folder / "trial").metrics["uf1"]
    assert [row["objective"] for row in server.runs["opened"]["history"]] == [Run(folder / "agent").metrics["uf1"]]


def test_when_the_summary_run_is_refused_the_workers_log_offline_and_it_is_said_once(ran):
    folder, _, messages = ran
    assert re.findall(r"W&B failed.* mer upload (.*)", messages) == [str(folder / "refused")]
    assert len(list(folder.glob("refused/wandb/offline-run-*"))) == 4
