"""Workers and their memory, in real forks."""

import os
import signal
from collections import Counter

import pytest
import torch

import mer_lightning as mer
from mer_lightning import progress
from mer_lightning.launch import crew
from mer_lightning.launch.spread import Spread
from mer_lightning.models import Linear
from mer_lightning.processes import can_fork
from tests.helpers import rows

pytestmark = pytest.mark.skipif(not can_fork(), reason="forks need Linux and no GPU")
GB = 1 << 30


def run_out(how):
    if how == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if how == "host":
        torch.empty(1 << 60, dtype=torch.uint8)
    raise {
        "torch": torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB."),
        "cublas": RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    }[how]


def card():
    return os.environ["CUDA_VISIBLE_DEVICES"]


def test_each_gpu_gets_as_many_workers_as_fit_on_it(monkeypatch):
    free = {"3": 70 * GB, "5": 5 * GB, "6": GB}
    monkeypatch.setattr(crew, "_of_the_gpu", lambda: (2 * GB, free[card()]))
    monkeypatch.setattr(crew, "available", lambda: 100 * GB)

    def work(parent):
        with progress.bar("seed_0/fold", 1) as advance:
            advance()
        parent.tell(card())

    with crew.forked(Spread(9, 1, tuple(free), by_memory=True), work) as workers:
        cards = Counter(news for news in workers.news(lambda: True) if isinstance(news, str))
    assert cards == {"3": 3, "5": 2, "6": 1}


def test_when_all_run_out_together_one_goes_on_alone(tmp_path):
    def work(parent):
        (tmp_path / str(os.getpid())).touch()
        if len(list(tmp_path.iterdir())) <= 2:
            run_out("torch")
        parent.tell("done")

    told = []
    with crew.forked(Spread(2, 1), work) as workers:
        told += workers.news(lambda: bool(told))
    assert told == ["done"]


@pytest.mark.parametrize("how", ["killed", "host", "torch", "cublas"])
def test_one_that_does_not_fit_alone_is_an_error(how):
    with (
        crew.forked(Spread(2, 1), lambda parent: run_out(how)) as workers,
        pytest.raises(mer.UserError, match="alone does not fit"),
    ):
        list(workers.news(lambda: False))


@pytest.mark.parametrize("how", ["killed", "torch"])
def test_a_fold_that_is_given_back_ends_as_if_nothing_had_happened(how, faces, tmp_path, capfd):
    command = os.getpid()

    class Net(Linear):
        def on_train_epoch_start(self):
            is_the_moment = self.current_epoch == 1 and self.trainer.default_root_dir.endswith("s1")
            if is_the_moment and os.getpid() != command and not (tmp_path / "ran_out").exists():
                (tmp_path / "ran_out").touch()
                run_out(how)

    def train(workers):
        settings = {"data": "Manifest", "data.root": faces[0], "trainer.max_epochs": 3, "launch.workers": workers}
        settings |= {"launch.checkpoint_seconds": 0}
        return mer.train("maps_linear", settings, model=Net, out=tmp_path / str(workers)).folder / "predictions.csv"

    assert rows(train(2)) == rows(train(1))
    assert "gave its fold back" in capfd.readouterr().err
    assert "resumes after epoch 1" in (tmp_path / "2/seed_0/held_out_drawn_s1/log.txt").read_text()
