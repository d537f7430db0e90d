"""Workers that are no forks, as on any machine with a GPU: what reaches them, and what they compute."""

import importlib
import os
import re
import sys
import threading
from types import ModuleType

import pytest
import torch
from joblib import cpu_count

import mer_lightning as mer
from mer_lightning.launch.carrying import Carried
from mer_lightning.models import Linear
from mer_lightning.own_code import Code
from mer_lightning.own_code.script import script_of
from tests.helpers import MER, ROOT, parse, rows, run
from tests.wandb_server import Server

two_cores = pytest.mark.skipif(sys.platform != "linux" or cpu_count() < 2, reason="it needs Linux and two cores")

# Importing it gives any process two pretend GPUs, or those of them that it is told to see.
CARDS = """
import importlib, os, pathlib, time, torch
from mer_lightning.launch import crew
from mer_lightning.training import devices

importlib.__import__("tests.pretend" + "_device", fromlist=["install"]).install()
devices.visible_gpus = lambda: os.environ["CUDA_VISIBLE_DEVICES"].split(",")
crew._of_the_gpu = lambda: (1 << 20, 1 << 36)
SCALE = 1.0

def sign_in(tensor):
    if tensor.device.type == "cpu":
        return
    pathlib.Path(f"card_{os.environ['CUDA_VISIBLE_DEVICES']}").touch()
    patience = time.monotonic() + 200
    while len(list(pathlib.Path().glob("card_*"))) < 2:
        assert time.monotonic() < patience
        time.sleep(0.05)
    assert torch.are_deterministic_algorithms_enabled()
"""
CELL = """
from torch import nn
import cards
import mer_lightning as mer

print("the script runs")
cards.SCALE = 3.0

def scaled(maps):
    cards.sign_in(maps)
    return cards.SCALE * maps

class MyNet(nn.Module):
    def __init__(self, num_classes):
        super().__init__()
        self.head = nn.Sequential(nn.Flatten(), nn.Dropout(), nn.LazyLinear(num_classes))

    def forward(self, map):
        return self.head(scaled(map))

settings = {"data.root": MANIFEST, "trainer.accelerator": "pretend", "trainer.max_epochs": 2}
for out, more in ("spread", {}), ("alone", {"launch.workers": 1}):
    CALL
"""
IN_A_NOTEBOOK = """
import pathlib
from IPython.core.interactiveshell import InteractiveShell
InteractiveShell.instance().run_cell(pathlib.Path("script.py").read_text()).raise_error()
"""


def on_two_pretend_gpus(call, manifest, folder, *arguments):
    (folder / "cards.py").write_text(CARDS)
    (folder / "script.py").write_text(CELL.replace("MANIFEST", repr(str(manifest))).replace("CALL", call))
    variables = {
        "OMP_NUM_THREADS": "2",
        "CUDA_VISIBLE_DEVICES": "4,6",
        "PYTHONPATH": str(ROOT),
        "IPYTHONDIR": "ipython",
    }
    result = run(sys.executable, *arguments, cwd=folder, env=os.environ | variables)
    assert result.stdout.count("the script runs") == 1
    assert "cannot be used" not in result.stderr
    assert {mark.name for mark in folder.glob("card_*")} == {"card_4", "card_6", "card_4,6"}
    return result.stderr


@two_cores
def test_a_script_with_no_guard_spreads_its_folds_over_the_gpus(faces, tmp_path):
    call = "mer.train(settings=settings | more, model=MyNet, out=out).predictions"
    said = on_two_pretend_gpus(call, faces[0], tmp_path, "script.py")
    assert "Up to 2 folds run at once, on GPU 4, 6." in said
    assert rows(tmp_path / "spread/predictions.csv") == rows(tmp_path / "alone/predictions.csv")


@two_cores
def test_a_notebook_spreads_a_sweeps_trials_over_the_gpus(faces, tmp_path):
    call = "mer.sweep({'model.lr': [0.01, 0.1]}, settings | more, model=MyNet, out=out)"
    said = on_two_pretend_gpus(call, faces[0], tmp_path, "-c", IN_A_NOTEBOOK)
    assert "Up to 2 trials run at once, on GPU 4, 6." in said
    spread, alone = (
        [rows(path) for path in sorted(tmp_path.glob(f"{out}/*/predictions.csv"))] for out in ("spread", "alone")
    )
    assert len(spread) == 2
    assert spread == alone


CONFIG = """
import threading, types
WIDTH, UNSET, LOCK = 8, object(), threading.Lock()
options = types.SimpleNamespace(rate=0.1)
activation = abs

class Defaults:
    depth = 1

def is_unset(value=UNSET):
    return value is UNSET
"""


@pytest.fixture
def lab(tmp_path, monkeypatch):
    (tmp_path / "lab_config.py").write_text(CONFIG)
    (tmp_path / "lab_model.py").write_text("import lab_config\nDOUBLE = 2 * lab_config.WIDTH\ndef build(): pass\n")
    monkeypatch.syspath_prepend(tmp_path)

    def forget():
        sys.modules.pop("lab_config", None)
        sys.modules.pop("lab_model", None)

    yield forget
    forget()


def test_values_that_were_set_in_a_module_reach_a_new_import_of_it(lab):
    config = importlib.import_module("lab_config")
    config.WIDTH, config.options.rate, config.Defaults.depth, config.activation = 64, 0.5, 3, lambda x: x + 1
    carried = Carried(importlib.import_module("lab_model").build, [])
    lab()
    build = carried.unpack()
    new = sys.modules["lab_config"]
    assert new is not config
    assert (new.WIDTH, new.options.rate, new.Defaults.depth, new.activation(1)) == (64, 0.5, 3, 2)
    assert build.__globals__["DOUBLE"] == 128
    assert new.is_unset()


def test_a_trials_worker_finds_the_script_that_its_run_is_to_keep(tmp_path, monkeypatch):
    (tmp_path / "study.py").write_text("class Net: pass\n")
    script = ModuleType("__main__")
    script.__file__ = str(tmp_path / "study.py")
    exec("class Net: pass", vars(script))
    settings = {"model": {"class_path": "__main__.Net"}}
    monkeypatch.setattr("mer_lightning.import_paths._given", {})
    monkeypatch.setattr("mer_lightning.launch.carrying.code_named_by", lambda settings: Code())
    monkeypatch.setitem(sys.modules, "__main__", script)
    carried = Carried(None, [settings])
    monkeypatch.setitem(sys.modules, "__main__", ModuleType("__main__"))
    carried.unpack()
    assert script_of(settings).path == tmp_path / "study.py"


def test_torchs_switches_are_carried(tiny):
    torch.set_default_dtype(torch.float64)
    try:
        carried = Carried(None, [parse(tiny).settings])
        torch.set_default_dtype(torch.float32)
        carried.unpack()
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def assert_trains_here(model, manifest, out, monkeypatch):
    monkeypatch.setattr("mer_lightning.launch.workers.can_fork", lambda: False)
    monkeypatch.setattr("mer_lightning.launch.spread.torch.get_num_threads", lambda: 2)
    mer.train("maps_linear", {"data": "Manifest", "data.root": manifest, "trainer.max_epochs": 1}, model=model, out=out)
    processes = [re.search(r"process (\d+)", log.read_text())[1] for log in out.glob("seed_0/*/log.txt")]
    assert processes == [str(os.getpid())] * 3


@two_cores
def test_code_that_cannot_be_sent_trains_in_the_commands_process(faces, tmp_path, monkeypatch, capfd):
    lock = threading.Lock()

    class Net(Linear):
        def on_train_start(self):
            assert not lock.locked()

    assert_trains_here(Net, faces[0], tmp_path, monkeypatch)
    assert "your code cannot be sent" in capfd.readouterr().err


@two_cores
def test_a_worker_that_would_compute_something_else_trains_nothing(faces, tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(torch, "my_factor", 5.0, raising=False)  # a library's values are not carried

    class Net(Linear):
        def forward(self, batch):
            return super().forward(batch) * getattr(torch, "my_factor", 1.0)

    assert_trains_here(Net, faces[0], tmp_path, monkeypatch)
    assert "your code gives other" in capfd.readouterr().err


KILLED_ONCE = """
import os, pathlib, sys
import mer_lightning as mer
from mer_lightning.launch import workers
from mer_lightning.models import Linear

class Net(Linear):
    def on_train_epoch_start(self):
        if self.current_epoch and self.trainer.default_root_dir.endswith("s1") and not pathlib.Path("killed").exists():
            pathlib.Path("killed").touch()
            os.kill(os.getpid(), 9)

workers.can_fork = lambda: False
settings = {"data": "Manifest", "data.root": sys.argv[1], "trainer.max_epochs": 2, "launch.workers": 2}
mer.train("maps_linear", settings, model=Net, out="run")
"""


@two_cores
def test_wandb_gets_each_fold_once_though_a_worker_is_killed(faces, tmp_path):
    with Server() as server:
        environment = os.environ | server.environment()
        said = run(sys.executable, "-c", KILLED_ONCE, faces[0], cwd=tmp_path, env=environment).stderr
    assert "gave its fold back" in said
    assert "W&B failed" not in said
    assert [own["exitcode"] for own in server.runs.values()] == [0] * 4


@pytest.mark.gpu
@pytest.mark.parametrize("model", [[], ["--model=STSTNet"], ["--model=HTNet"]])
def test_a_gpus_predictions_depend_on_neither_the_try_nor_the_workers(model, tiny, faces, tmp_path):
    flags = [*model, f"--data.root={faces[0]}", "--trainer.max_epochs=5"] if model else tiny
    for name, more in ("default", []), ("one", ["--launch.workers=1"]), ("three", ["--launch.workers=3"]):
        command = *MER, "train", *flags, *more, "--trainer.accelerator=cuda", f"--out={tmp_path / name}"
        said = run(*command, env=os.environ | {"OMP_NUM_THREADS": "4"}).stderr
        assert not re.search("cannot be used|no deterministic", said)
        assert rows(tmp_path / name / "predictions.csv") == rows(tmp_path / "default/predictions.csv")


@pytest.mark.gpu
def test_a_worker_that_fills_a_gpu_gives_its_fold_back(faces, tmp_path, capfd):
    class Net(Linear):
        def on_train_start(self):
            if self.device.type == "cuda" and not (tmp_path / "filled").exists():
                (tmp_path / "filled").touch()
                torch.empty(1 << 42, device=self.device)

    settings = {"data": "Manifest", "data.root": faces[0], "trainer.max_epochs": 2, "launch.workers": 2}
    assert len(mer.train("maps_linear", settings, model=Net, out=tmp_path / "run").predictions) == 9
    assert "gave its fold back" in capfd.readouterr().err
