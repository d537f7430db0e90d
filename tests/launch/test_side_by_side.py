"""Folds side by side, as a user gets them by default."""

import os
import re
import sys

import pytest
from joblib import cpu_count

from mer_lightning.launch import crew
from mer_lightning.processes import can_fork
from tests.helpers import rows, run

pytestmark = pytest.mark.skipif(
    not can_fork() or cpu_count() < 2, reason="the default needs Linux, two cores and no GPU"
)

SCRIPT = """
import os, sys, time, pathlib, torch
import mer_lightning as mer
from mer_lightning.launch import crew
from mer_lightning.models import Linear

torch.randn(600, 600).requires_grad_().square().sum().backward()  # OpenMP's threads exist before the fork

class Odd(Exception):
    def __init__(self, one, other):
        super().__init__(f"{one} and {other}")

class Net(Linear):
    def on_train_epoch_start(self):
        if "FAIL" in os.environ:
            raise {"plain": KeyError("my own fault"), "odd": Odd(1, 2)}[os.environ["FAIL"]]
        pathlib.Path(f"process_{os.getpid()}_threads_{torch.get_num_threads()}").touch()
        patience = time.monotonic() + 100
        while self.current_epoch and "MEET" in os.environ and len(list(pathlib.Path().glob("process_*"))) < 2:
            assert time.monotonic() < patience
            time.sleep(0.05)

def train(out, **variables):
    os.environ.update(variables)
    try:
        settings = {"data": "Manifest", "data.root": sys.argv[1], "trainer.max_epochs": 3}
        mer.train("maps_linear", settings, model=Net, out=out)
    except Exception as error:
        print(out, repr(error), "on_train_epoch_start" in error.__notes__[0])
    for name in variables:
        del os.environ[name]
    marks = list(pathlib.Path().glob("process_*"))
    print(out, len(marks), *{mark.name.partition("threads_")[2] for mark in marks}, torch.get_num_threads())
    for mark in marks:
        mark.unlink()

train("two", MEET="1")
train("plain", FAIL="plain")
train("odd", FAIL="odd")
crew.available = lambda: 1
train("no_memory")
torch.set_num_threads(1)
train("one")
"""


@pytest.fixture(scope="module")
def ran(faces, tmp_path_factory):
    """A script with no `if __name__ == "__main__"`, which a spawned worker would run again."""
    folder = tmp_path_factory.mktemp("side_by_side")
    (folder / "script.py").write_text(SCRIPT)
    result = run(sys.executable, "script.py", faces[0], cwd=folder, env=os.environ | {"OMP_NUM_THREADS": "2"})
    return folder, result.stdout.splitlines()


def test_two_cores_train_two_folds_at_once_and_predict_what_one_does(ran):
    folder, lines = ran
    assert "two 2 1 2" in lines and "one 1 1 1" in lines
    assert rows(folder / "two/predictions.csv") == rows(folder / "one/predictions.csv")


def test_without_the_memory_for_two_one_worker_trains_all_folds(ran):
    folder, lines = ran
    assert "no_memory 1 1 2" in lines
    assert rows(folder / "no_memory/predictions.csv") == rows(folder / "one/predictions.csv")


def test_a_workers_exception_is_raised_with_its_traceback(ran):
    _, lines = ran
    assert "plain KeyError('my own fault') True" in lines
    assert any(re.fullmatch(r"odd RuntimeError.*1 and 2.* True", line) for line in lines)


@pytest.mark.parametrize(
    ("line", "file"), [("0::/job/step", "job/memory.max"), ("4:memory:/job/step", "memory/job/memory.limit_in_bytes")]
)
def test_a_control_groups_limit_counts_also_from_above(line, file, tmp_path, monkeypatch):
    (tmp_path / "cgroup").write_text(f"3:cpuset:/\n{line}\n")
    (tmp_path / file).with_name("step").mkdir(parents=True)
    (tmp_path / file).write_text(f"{crew.resident() + 10**8}\n")
    (tmp_path / file).with_name("step").joinpath("memory.max").write_text("max\n")
    monkeypatch.setattr(crew, "_CGROUPS", tmp_path)
    monkeypatch.setattr(crew, "_OWN_GROUPS", tmp_path / "cgroup")
    assert crew.available() == pytest.approx(10**8, rel=0.3)
