"""Which device a run gets, on machines that we lack."""

import json
import os
import re
from contextlib import ExitStack, suppress

import psutil
import pytest
import torch

from mer_lightning.errors import UserError
from mer_lightning.launch.spread import Machine
from mer_lightning.training import devices
from mer_lightning.training.ranks import Ranks
from tests.helpers import MER, background, parse, wait_for
from tests.launch.old_driver import pretend_gpus

without_gpu = pytest.mark.skipif(torch.cuda.device_count(), reason="there is a CUDA device")
STUCK = """
import time
from pathlib import Path
from lightning import Callback

class SecondRank(Callback):
    def on_train_start(self, trainer, model):
        if trainer.global_rank == 1:
            Path("stuck").touch()
            time.sleep(9999)  # as in one of NCCL's collectives, which does not notice a rank that has gone
"""


@pytest.fixture
def old_driver(monkeypatch, tmp_path):
    pretend_gpus(monkeypatch, tmp_path, driver="470.82")


def test_the_cpu_trains_and_predicts_under_an_old_driver(old_driver, tiny, faces, tmp_path, mer):
    mer("train", *tiny, "--protocol.only=[s1]", f"--out={tmp_path / 'run'}")
    assert json.loads((tmp_path / "run/run.json").read_text())["hardware"]["gpus"] == []
    assert torch.cuda.is_available()  # for the next run in this process
    assert "clip1" in mer("predict", tmp_path / "run", faces[0].parent / "s1/clip1", "--fps=100", "--cropped")


@pytest.mark.parametrize("command", ["train", "prepare"])
def test_an_old_driver_is_named(command, old_driver, tiny, tmp_path, refusal):
    message = refusal(command, *tiny, "--trainer.accelerator=auto", f"--out={tmp_path / 'run'}")
    assert "needs NVIDIA's driver" in message and "--trainer.accelerator cpu" in message


@pytest.mark.parametrize(
    ("driver", "capability", "expected"),
    [
        ("580.65", 8.9, None),
        ("580.65", 12.0, None),
        ("550.54", 8.0, "whl/cu126"),
        ("580.65", 7.0, "no kernels for.*\n.*\n.*whl/cu126"),
        ("570.86", 12.0, "newer driver"),
        ("470.82", 8.0, "newer driver"),
    ],
)
def test_the_wheel_that_fits_is_named(driver, capability, expected, monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"])
    found = devices.mismatch([devices.GPU("0", "GPU-0", "Some GPU", driver, capability)])
    assert re.search(expected, found) if expected else found is None


def test_an_old_display_card_is_not_blamed_for_another_cards_failure(monkeypatch):
    def run_out(*arguments, **options):
        raise RuntimeError("CUDA error: out of memory")

    cards = [
        devices.GPU("0", "GPU-0", "Display card", "580.65", 6.1),
        devices.GPU("1", "GPU-1", "New card", "580.65", 8.0),
    ]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    monkeypatch.setattr(devices, "listed", lambda: cards)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_80"])
    monkeypatch.setattr(torch, "ones", run_out)
    with pytest.raises(UserError, match="out of memory"):
        devices.usable.__wrapped__(torch.device("cuda"))


def test_workers_and_agents_get_every_mig_slice(tiny, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-a,MIG-b")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)  # as CUDA counts slices
    assert Machine.of(parse(tiny), torch.device("cuda")).gpus == ("MIG-a", "MIG-b")
    with devices.own_gpu():
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-a,MIG-b")
        with devices.own_gpu():
            assert os.environ["CUDA_VISIBLE_DEVICES"] == "MIG-b"


@without_gpu
@pytest.mark.parametrize(("asked", "variables"), [("gpu", {}), ("auto", {"SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": "0"})])
def test_asking_for_a_gpu_and_getting_none_is_an_error(asked, variables, tiny, tmp_path, refusal, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert "sees none" in refusal("train", *tiny, f"--trainer.accelerator={asked}", f"--out={tmp_path}")


def test_a_slurm_job_that_was_given_no_gpu_takes_none(old_driver, monkeypatch):
    assert devices.accelerator("auto") == "cuda"
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    assert devices.accelerator("auto") == "cpu"


@without_gpu
def test_a_macs_gpu_is_never_taken(tiny, monkeypatch):
    monkeypatch.setattr("lightning.fabric.accelerators.MPSAccelerator.is_available", lambda: True)
    assert Ranks(parse([*tiny, "--trainer.accelerator=auto"])).device.type == "cpu"
    for asked in ("gpu", "mps"):
        with pytest.raises(UserError):
            Ranks(parse([*tiny, f"--trainer.accelerator={asked}"]))


def test_too_many_devices_are_refused(old_driver, tiny, tmp_path, refusal, monkeypatch):
    command = "train", *tiny, "--trainer.accelerator=gpu", "--trainer.devices=4", f"--out={tmp_path / 'run'}"
    assert "only has: [0, 1]" in refusal(*command)
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    assert "not --gpus-per-task" in refusal(*command)


def test_agents_take_a_gpu_each_and_then_share_them_evenly(old_driver, monkeypatch):
    def take(held):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
        held.enter_context(devices.own_gpu())
        return os.environ["CUDA_VISIBLE_DEVICES"]

    with ExitStack() as others:
        assert take(others) == "0"
        with ExitStack() as ending:
            assert take(ending) == "1"
        assert [take(others) for _ in range(3)] == ["1", "0", "1"]


def test_a_trial_runs_on_the_gpu_that_is_free(old_driver, tiny, tmp_path, refusal, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WANDB_SWEEP_ID", "abc")
    with devices.own_gpu():
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
        assert "GPU cannot be used" in refusal("train", *tiny, "--trainer.accelerator=auto")
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "1"


@pytest.mark.parametrize(
    ("flags", "variables", "expected"),
    [
        ([], {}, ("0", "1")),
        ([], {"CUDA_VISIBLE_DEVICES": "1"}, ("1",)),
        (["--trainer.accelerator=cpu"], {}, ()),
        (["--trainer.devices=1"], {}, ("0",)),
        (["--trainer.devices=[1]"], {}, ("1",)),
        (["--trainer.devices=[1]"], {"CUDA_VISIBLE_DEVICES": "1,0"}, ("0",)),
        ([], {"SLURM_STEP_NUM_TASKS": "4", "SLURM_LOCALID": "3"}, ("1",)),
        ([], {"SLURM_JOB_ID": "7"}, ()),
    ],
)
def test_workers_get_only_the_gpus_that_the_command_was_given(
    flags, variables, expected, old_driver, tiny, monkeypatch
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    config = parse([*tiny, "--trainer.accelerator=auto", *flags])
    assert Machine.of(config, Ranks(config).device).gpus == expected


def test_no_rank_outlives_the_first(tiny, tmp_path):
    (tmp_path / "stuck.py").write_text(STUCK)
    flags = "--trainer.devices=2", "--trainer.callbacks=[stuck.SecondRank]", "--out=run"
    with background(*MER, "train", *tiny, *flags, cwd=tmp_path) as first:
        wait_for((tmp_path / "stuck").exists, first)
        (second,) = psutil.Process(first.pid).children()
        first.kill()
        try:
            wait_for(lambda: has_ended(second), seconds=120)
        finally:
            with suppress(psutil.NoSuchProcess):
                second.kill()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
