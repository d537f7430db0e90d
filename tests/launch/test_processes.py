"""Real processes: DDP, workers, signals, and jobs that share a folder."""

import json
import os
import resource
import signal
import subprocess

import psutil
import pytest
import torch

from tests.helpers import MER, ROOT, background, rows, run, wait_for, weights, write_rows
from tests.training.test_leaks import SWARM

DDP = "--trainer.devices=2", "--trainer.strategy=ddp", "--launch.threads=1"


def survivors(processes):
    def alive():
        return [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]

    wait_for(lambda: not alive(), seconds=30)
    return alive()


@pytest.mark.parametrize("system", ["ds3dcnn", "swarm"])
def test_two_ranks_take_the_steps_of_one_process(system, tiny, own_faces, tmp_path, mer):
    # s1 has one clip, fewer than the ranks; classes are unequal; and last batches do not divide.
    write_rows(own_faces, [row for row in rows(own_faces) if row["path"] not in ("s1/clip1", "s1/clip2", "s2/clip1")])
    flags = (
        [*tiny, "--model.dropout=0"] if system == "ds3dcnn" else [*SWARM, "--model.optimizer=sgd", "--model.lr=0.01"]
    )
    flags += [f"--data.root={own_faces}", "--model.mirror=false", "--data.batch_size=4", "--trainer.accelerator=cpu"]
    mer("train", *flags, f"--out={tmp_path / 'one'}")
    cold = f"--data.cache={tmp_path / 'cache'}"
    environment = os.environ | {"PYTHONPATH": str(ROOT), "WANDB_MODE": "offline"}
    result = run(*MER, "train", *flags, *DDP, cold, f"--out={tmp_path / 'two'}", env=environment)
    assert result.stdout.count("Run folder") == 1
    assert len(list((tmp_path / "two/wandb").glob("offline-run-*"))) == 4
    one, two = (rows(tmp_path / name / "predictions.csv") for name in ("one", "two"))
    assert [(row["subject"], row["clip"]) for row in two] == [(row["subject"], row["clip"]) for row in one]
    for fold in (tmp_path / "one/seed_0").iterdir():
        twin = tmp_path / "two/seed_0" / fold.name
        torch.testing.assert_close(weights(twin), weights(fold), atol=1e-5, rtol=1e-4)
        assert float(rows(twin / "curves.csv")[-1]["train/loss"]) == pytest.approx(
            float(rows(fold / "curves.csv")[-1]["train/loss"]), rel=1e-4
        )
        assert system != "swarm" or weights(twin)["region_logits"].abs().max() > 1e-4


def test_a_batch_that_the_ranks_cannot_share_is_refused(tiny, refusal, tmp_path):
    assert "multiple of 2" in refusal("train", *tiny, *DDP, "--data.batch_size=5", f"--out={tmp_path}")


@pytest.fixture(scope="module")
def longer(tiny):
    return [*tiny, "--trainer.max_epochs=25", "--launch.checkpoint_seconds=0", "--launch.threads=1"]


@pytest.fixture(scope="module")
def expected(longer, tmp_path_factory):
    from mer_lightning.cli import main

    folder = tmp_path_factory.mktemp("uninterrupted")
    main(["train", *longer, f"--out={folder}"])
    return rows(folder / "predictions.csv")


@pytest.mark.parametrize(
    ("number", "flags"),
    [
        (signal.SIGKILL, []),
        (signal.SIGTERM, []),
        (signal.SIGKILL, ["--launch.workers=2"]),
        (signal.SIGINT, ["--launch.workers=2"]),
    ],
)
def test_a_signal_leaves_no_worker_and_the_same_command_gives_the_same_predictions(
    number, flags, longer, expected, tmp_path, mer
):
    def restore_ctrl_c():  # which a shell turns off in background jobs
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with background(*MER, "train", *longer, *flags, f"--out={tmp_path}", preexec_fn=restore_ctrl_c) as process:
        wait_for((tmp_path / "seed_0/held_out_drawn_s2/last.ckpt").exists, process)
        assert "running" in mer("status", tmp_path)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        assert process.wait(60) != 0
        assert not survivors(children)
    assert "interrupted" in mer("status", tmp_path)
    mer("train", *longer, f"--out={tmp_path}")
    assert rows(tmp_path / "predictions.csv") == expected


def test_sigterm_stops_all_ranks_with_a_failing_status(longer, tmp_path):
    with background(*MER, "train", *longer, *DDP, "--trainer.max_epochs=9999", f"--out={tmp_path}") as process:
        wait_for((tmp_path / "seed_0/held_out_drawn_s1/last.ckpt").exists, process)
        children = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
        assert children and not survivors(children)


def test_two_jobs_with_one_cold_cache_and_one_folder_share_the_folds(longer, expected, tmp_path):
    command = *MER, "train", *longer, f"--out={tmp_path / 'run'}", f"--data.cache={tmp_path / 'cache'}"
    with background(*command) as other:
        run(*command, "--launch.workers=2")
        assert other.wait(120) == 0
    assert rows(tmp_path / "run/predictions.csv") == expected
    assert [log.read_text().count("started") for log in tmp_path.glob("run/seed_0/*/log.txt")] == [1, 1, 1]


def test_a_worker_that_diverges_fails_the_run_with_its_message(tiny, tmp_path):
    command = *MER, "train", *tiny, "--model.lr=1e20", "--launch.workers=2", f"--out={tmp_path}"
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert "not finite" in result.stderr and "Traceback" not in result.stderr


def test_a_disk_that_fills_up_loses_no_finished_fold(longer, expected, tmp_path, mer, refusal):
    command = "train", *longer, f"--out={tmp_path}"
    mer(*command, "--protocol.only=[s1]")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    full = subprocess.run(
        [*MER, *command],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1])),
    )
    assert full.returncode == 1
    assert "last.ckpt: File too large" in full.stderr and "Traceback" not in full.stderr
    assert json.loads((tmp_path / "metrics.json").read_text())["folds"] == {"scored": 1, "total": 3}
    assert not list(tmp_path.rglob("*.partial"))
    mer(*command)
    assert rows(tmp_path / "predictions.csv") == expected


@pytest.mark.gpu
@pytest.mark.parametrize("flags", [[], ["--launch.workers=2"], ["--trainer.precision=bf16-mixed"]])
def test_a_gpu_trains_what_the_cpu_does(flags, tiny, tmp_path, mer):
    same = *tiny, "--model.dropout=0", "--model.mirror=false"
    mer("train", *same, f"--out={tmp_path / 'cpu'}")
    run(*MER, "train", *same, *flags, "--trainer.accelerator=cuda", f"--out={tmp_path / 'gpu'}")
    cpu, gpu = (
        [float(row["p_negative"]) for row in rows(tmp_path / name / "predictions.csv")] for name in ("cpu", "gpu")
    )
    assert gpu == pytest.approx(cpu, abs=0.03)
