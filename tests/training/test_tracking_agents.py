"""Real agents, whose trials W&B's own search chooses from what the runs have sent."""

import json
import os
import subprocess
from pathlib import Path

import psutil
import pytest
import yaml

from mer_lightning.runs.run import Run
from mer_lightning.tracking.mirror import destination
from tests.helpers import MER, background, run, wait_for
from tests.wandb_server import Server

BIN = Path(MER[0]).parent
AGENT = BIN / "wandb", "agent", "--forward-signals", "team/project/abc"
SPELLINGS = {
    "model": ({"values": ["Linear", "STSTNet"]}, "Linear"),
    "model.init_args.lr": ({"values": [1e-05]}, 1e-05),
    "preprocess.map": ({"values": [{"scale": "unit"}]}, {"scale": "unit"}),
    "trainer": ({"parameters": {"max_epochs": {"values": [1]}}}, {"max_epochs": 1}),
}


@pytest.fixture
def sweep(faces, tmp_path):
    """Returns a function that gives the server a grid, and returns the options with which to run an agent."""

    def create(server, parameters, *flags, **more):
        command = ["${program}", "train", "--config=maps_linear", "--data=Manifest", f"--data.root={faces[0]}"]
        command += ["--trainer.accelerator=cpu", *flags, "--config", "${args_json_file}"]
        spec = {"method": "grid", "parameters": parameters, "program": MER[0], "command": command}
        server.sweep = yaml.safe_dump(spec | more)
        return {"env": os.environ | server.environment(), "cwd": tmp_path}

    return create


@pytest.fixture
def server():
    with Server() as server:
        yield server


def states(server):
    return {name: own["state"] for name, own in server.runs.items()}


def test_a_grid_ends_however_its_settings_are_spelt_also_after_an_upload(server, sweep, tmp_path):
    options = sweep(server, {name: spec for name, (spec, _) in SPELLINGS.items()})
    run(*AGENT, **options)
    assert states(server) == {"trial1": "finished", "trial2": "finished"}
    server.runs.clear()
    run(*MER, "upload", tmp_path / "runs/sweep-abc", **options)
    assert states(server) == {"trial1": "finished", "trial2": "finished"}
    assert server.search(yaml.safe_load(server.sweep)) is None
    config = json.loads(server.runs["trial1"]["config"])
    assert [config[name]["value"] for name in SPELLINGS] == [value for _, value in SPELLINGS.values()]


@pytest.mark.parametrize("signalled", ["the agent", "every process"])
def test_a_trial_that_sigterm_ends_is_handed_out_again_and_resumes(signalled, server, sweep, tmp_path):
    options = sweep(server, {"trainer.max_epochs": {"values": [150]}}, "--launch.checkpoint_seconds=0")
    with background(*AGENT, **options) as agent:
        (checkpoint,) = wait_for(lambda: list(tmp_path.glob("runs/sweep-abc/*/seed_0/*s2/last.ckpt")), agent)
        others = psutil.Process(agent.pid).children(recursive=True) if signalled == "every process" else []
        for process in (*others, agent):
            process.terminate()
        agent.wait(120)
    trial = Run(checkpoint.parents[2])
    assert destination(trial)["trial"] == "trial1"
    assert states(server) == {"trial1": "preempted"}
    run(*MER, "upload", trial.folder, **options)
    assert states(server) == {"trial1": "preempted"}
    run(*AGENT, **options)
    assert states(server) == {"trial1": "finished"}
    assert "resumes after epoch" in checkpoint.with_name("log.txt").read_text()
    assert server.runs["trial1"]["summary"]["objective"] == trial.metrics["uf1"]


def test_a_trial_that_sigterm_ends_before_it_has_a_wandb_run_is_handed_back(server, sweep, tmp_path):
    slow = "import pathlib, time\nfrom mer_lightning.models import Linear\nclass Slow(Linear):\n"
    slow += "    def forward(self, batch):\n        pathlib.Path('checking').touch()\n        time.sleep(999)\n"
    (tmp_path / "slow.py").write_text(slow)
    with background(*AGENT, **sweep(server, {"model": {"values": ["slow.Slow"]}})) as agent:
        wait_for((tmp_path / "checking").exists, agent)
        assert not server.runs
        agent.terminate()
        agent.wait(120)
    assert states(server) == {"trial1": "preempted"}
    assert json.loads(server.runs["trial1"]["config"])["model"]["value"] == "slow.Slow"


def test_early_terminate_is_refused(server, sweep, tmp_path):
    stopping = {"type": "hyperband", "min_iter": 1}
    options = sweep(server, {"model.lr": {"values": [0.01]}}, early_terminate=stopping)
    agent = subprocess.run([*AGENT, "--count=1"], capture_output=True, text=True, timeout=400, check=False, **options)
    assert "without early_terminate" in agent.stderr
    assert not list(tmp_path.glob("runs/*/*/seed_0/*/log.txt"))


def test_swept_values_win(server, sweep, tmp_path):
    options = sweep(server, {"model.lr": {"values": [0.03]}, "trainer.max_epochs": {"value": 1}})
    spec = yaml.safe_load(server.sweep)
    spec["command"].append("--model.lr=0.5")
    server.sweep = yaml.safe_dump(spec)
    run(*AGENT, "--count=1", **options)
    (record,) = tmp_path.glob("runs/*/*/run.json")
    assert Run(record.parent).settings["model"]["init_args"]["lr"] == 0.03
