"""`mer doctor`: every check passes where it should, and can fail."""

import errno
import fcntl
import json
import multiprocessing
import os
import re
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import wandb
from safetensors.torch import save_file
from torchvision.models import resnet18

import mer_lightning as api
from mer_lightning import models
from mer_lightning.cli import main
from mer_lightning.diagnostics import machine
from mer_lightning.diagnostics.checks import examine
from mer_lightning.diagnostics.computing import Computations
from mer_lightning.training.devices import CPU
from tests import pretend_device
from tests.launch.old_driver import pretend_gpus
from tests.wandb_server import KEY, Server


def outcome(check, *arguments):
    finding = examine("", partial(check, *arguments))
    return f"{finding.status}: {finding.detail}"


def on_a_sound_and_a_faulty_device(folder):
    device = pretend_device.install()
    checks = dict(Computations(device, folder).checks())
    names = [name for name in checks if not name.startswith(("alignment", "weights", "model HTNet"))]  # that takes 10 s
    if "MER_TEST_DATA" not in os.environ:  # which has the Face Landmarker
        names = [name for name in names if "landmark" not in name.casefold()]
    sound = {name: outcome(checks[name]) for name in names}
    run = pretend_device._run

    def with_faulty_memory(operation, /, *args, **kwargs):
        result = run(operation, *args, **kwargs)
        if operation is torch.ops.aten.copy_.default and isinstance(args[0], pretend_device.Remote) and result.ndim > 2:
            result.numbers[..., ::3] //= 2
        return result

    pretend_device._run = with_faulty_memory
    return sound, {name: outcome(checks[name]) for name in names}


def test_each_step_and_model_passes_on_a_device_and_fails_on_a_faulty_one(tmp_path):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        sound, faulty = pool.submit(on_a_sound_and_a_faulty_device, tmp_path).result()
    assert {"magnification", "flow farneback", "input map", "model DS3DCNN", "model MapSVM"} < set(sound)
    assert {name: text for name, text in sound.items() if not text.startswith("ok: On pretend")} == {}
    faulty.pop("input landmarks", None)  # they are found on the CPU
    assert {name: text for name, text in faulty.items() if not text.startswith("failed: On pretend")} == {}


@pytest.mark.parametrize("name", ["input landmarks", "model LandmarkGraph"])
def test_the_landmarker_may_be_missing_and_is_not_fetched(name, tmp_path, monkeypatch):
    monkeypatch.setenv("MER_CACHE", str(tmp_path / "empty"))
    assert "is not here yet" in outcome(dict(Computations(CPU, tmp_path / "faces").checks())[name])


def test_alignment_fails_if_it_loses_the_face(tmp_path, monkeypatch):
    monkeypatch.setattr("cv2.warpPerspective", lambda picture, matrix, size, **_: np.zeros(size[::-1], np.float32))
    assert outcome(dict(Computations(CPU, tmp_path).checks())["alignment"]).startswith("failed")


def test_a_model_that_gives_nan_fails_on_the_cpu_too(tmp_path, monkeypatch):
    forward = models.Linear.forward
    monkeypatch.setattr(models.Linear, "forward", lambda model, batch: forward(model, batch) * torch.nan)
    assert "NaN" in outcome(dict(Computations(CPU, tmp_path).checks())["model Linear"])


def test_weights_may_be_missing_but_not_damaged(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    check = dict(Computations(CPU, tmp_path / "faces").checks())["weights ResNet18"]
    assert outcome(check).startswith("absent")
    repository = tmp_path / "models--timm--resnet18.tv_in1k"
    (repository / "snapshots/a").mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("a")
    file = repository / "snapshots/a/model.safetensors"
    save_file(resnet18().state_dict(), file)
    assert outcome(check).startswith("ok")
    os.truncate(file, 1000)
    assert outcome(check).startswith("failed")


def test_two_ranks_agree_unless_their_network_is_set_wrongly(monkeypatch):
    assert outcome(machine.all_reduce, CPU) == "ok: Two ranks agree over gloo."
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "nowhere0")
    assert re.match("failed.*nowhere0", outcome(machine.all_reduce, CPU))


def test_locks_fail_where_there_are_none_or_they_keep_nobody_out(tmp_path, monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    assert outcome(machine.locks, tmp_path / "runs").startswith("ok")
    assert not list(tmp_path.iterdir())
    mount = SimpleNamespace(mountpoint=str(tmp_path.resolve()), opts="rw,localflock")
    monkeypatch.setattr("psutil.disk_partitions", lambda all: [mount])
    assert re.match("failed.*other nodes", outcome(machine.locks, tmp_path))
    monkeypatch.setattr(fcntl, "flock", lambda *arguments: None)
    assert re.match("failed.*second job", outcome(machine.locks, tmp_path))
    monkeypatch.setattr(fcntl, "flock", unsupported)
    assert re.match("failed.*no locks", outcome(machine.locks, tmp_path))


@pytest.mark.skipif("MER_TEST_SLURM" not in os.environ, reason="no SLURM for tests: see .ci/slurm")
def test_slurm_may_be_missing_but_not_broken(tmp_path, monkeypatch):
    assert re.match("ok.*gpus gpu:pretend:2", outcome(machine.slurm))
    (tmp_path / "slurm.conf").write_text("NoSuchSetting=1\n")
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))
    assert re.match("failed.*NoSuchSetting", outcome(machine.slurm))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert outcome(machine.slurm).startswith("absent")


@pytest.mark.parametrize(("key", "status"), [(KEY, "ok"), ("1" * 40, "failed"), (None, "absent")])
def test_a_login_may_be_missing_but_not_refused(key, status, monkeypatch):
    monkeypatch.delenv("WANDB_MODE")
    wandb.teardown()
    with Server() as server:
        monkeypatch.setenv("WANDB_BASE_URL", server.url)
        if key:
            monkeypatch.setenv("WANDB_API_KEY", key)
        try:
            assert outcome(machine.wandb).startswith(status)
        finally:
            wandb.teardown()


@pytest.fixture
def quick(monkeypatch, tmp_path):
    """Leaves out the slow checks, which have their own tests."""
    monkeypatch.setattr("mer_lightning.diagnostics.computing.shipped_models", lambda: [models.Linear])
    monkeypatch.setattr(machine, "all_reduce", lambda device: "left out")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)


def test_a_machine_without_slurm_or_a_login_passes(quick, mer):
    shown = mer("doctor")
    assert re.search("absent +SLURM", shown) and re.search("ok +model Linear", shown) and "No check failed" in shown


def test_the_function_returns_the_checks_and_prints_nothing(quick, monkeypatch, capsys):
    monkeypatch.setattr(Computations, "checks", lambda self: [("division", lambda: 1 / 0)])
    seen = []
    report = api.doctor(on_check=seen.append)
    assert not report["ok"]
    assert report["checks"] == seen
    assert [check["name"] for check in seen if check["status"] == "failed"] == ["division"]
    assert capsys.readouterr().out == ""


def test_an_old_driver_fails_with_the_command_to_run_and_no_secret_is_shown(quick, tmp_path, monkeypatch, capsys):
    def quoting_secrets():
        raise RuntimeError(f"https://me:hunter2@host refuses {'a1' * 20} and {os.environ['HF_TOKEN']}")

    monkeypatch.setattr(torch.version, "cuda", torch.version.cuda and "13.0")
    pretend_gpus(monkeypatch, tmp_path, driver="550.54.15")
    monkeypatch.setenv("HF_TOKEN", "my-own-token")
    monkeypatch.setattr(machine, "wandb", quoting_secrets)
    with pytest.raises(SystemExit, match="GPU, W&B"):
        main(["doctor", "--json"])
    report = json.loads(capsys.readouterr().out)
    details = {check["name"]: check["detail"] for check in report["checks"]}
    assert not report["ok"] and report["versions"]["torch"]
    assert "pip install torch torchvision --index-url https://download.pytorch.org/whl/cu126" in details["GPU"]
    assert details["W&B"] == "RuntimeError: https://***@host refuses *** and ***"


def test_a_video_is_decoded_and_a_decoder_that_fails_is_reported(tmp_path, monkeypatch):
    assert outcome(machine.video, tmp_path).startswith("ok: PyAV")
    monkeypatch.setattr("av.open", lambda path: None)  # as a release that has lost an argument
    assert outcome(machine.video, tmp_path).startswith("failed: TypeError")
