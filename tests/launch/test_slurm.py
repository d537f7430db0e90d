"""Against a real SLURM. `.ci/slurm` starts one on loopback and sets MER_TEST_SLURM."""

import json
import os
import re
import subprocess
import time

import pytest
import torch
from submitit.core.utils import DelayedSubmission

from tests.helpers import MER, ROOT, rows, run, wait_for, weights
from tests.papers.test_reproduce import assert_reported, write_paper
from tests.wandb_server import Server

needs_slurm = pytest.mark.skipif("MER_TEST_SLURM" not in os.environ, reason="no SLURM for tests: see .ci/slurm")
SITE = (
    "--config=slurm",
    "--launch.slurm.gpus_per_node=0",
    "--launch.slurm.cpus_per_task=1",
    "--launch.slurm.mem_gb=null",
)

HOLD = """
import os, time
from pathlib import Path
from lightning import Callback

class UntilRequeued(Callback):
    def on_train_epoch_start(self, trainer, model):
        is_first_try = "SLURM_JOB_ID" in os.environ and "SLURM_RESTART_COUNT" not in os.environ
        if is_first_try and trainer.default_root_dir.endswith("s2") and trainer.current_epoch == 3:
            Path("holding").touch()
            while True:
                time.sleep(0.1)
"""
FAIL = """
import atexit, time
from lightning import Callback

class SecondRank(Callback):
    def on_train_start(self, trainer, model):
        if trainer.global_rank == 1:
            raise RuntimeError("out of memory")
        time.sleep(9999)  # as in one of NCCL's collectives, which does not notice a rank that has gone

atexit.register(time.sleep, 9999)  # as Lightning's handler may under NCCL
"""


def queue(*jobs):
    return run("squeue", "--noheader", "--format=%i %T %r", f"--jobs={','.join(jobs)}").stdout


def finish(*jobs):
    def done():
        for job in re.findall(r"(\S+) PENDING BeginTime", waiting := queue(*jobs)):
            # A requeued job waits two minutes. Released in the second of its requeue, it would be dropped: the node
            # compares whole seconds, and takes the new credential for the one that it has just revoked.
            time.sleep(2)
            subprocess.run(["scontrol", "update", f"job={job}", "StartTime=now"], capture_output=True)
        return not waiting

    try:
        wait_for(done, seconds=300, every=0.5)
    finally:
        subprocess.run(["scancel", *jobs], capture_output=True)


def shown(job):
    return run("scontrol", "show", "job", job).stdout


@pytest.fixture
def held(mer, tiny, tmp_path):
    """Submits jobs that never start, and gives the array's and the pooling job's ids."""
    jobs = []

    def submit(*flags, **sbatch):
        options = f"--launch.slurm.sbatch={json.dumps(sbatch | {'hold': True})}"
        command = "train", *tiny, "--trainer.accelerator=auto", *SITE, *flags, options, f"--out={tmp_path}"
        jobs.extend(re.findall(r"job (\d+)", mer(*command)))
        return jobs[-2:]

    yield submit
    subprocess.run(["scancel", *jobs], capture_output=True)


def accelerator_of_tasks(out, array):
    return DelayedSubmission.load(out / f"slurm/{array}_0_submitted.pkl").args[0]["trainer"]["accelerator"]


@needs_slurm
def test_an_array_that_is_requeued_within_a_fold_gives_the_local_predictions(tiny, tmp_path, mer, project):
    (tmp_path / "hold.py").write_text(HOLD)
    command = "train", *tiny, "--trainer.max_epochs=6", "--launch.checkpoint_seconds=0", "--launch.threads=1"
    command += ("--trainer.callbacks=[hold.UntilRequeued]",)
    out = tmp_path / "array"
    jobs = re.findall(r"job (\d+)", mer(*command, *SITE, "--launch.slurm.folds_per_task=2", f"--out={out}"))
    second = out / "seed_0/held_out_drawn_s2"
    wait_for((tmp_path / "holding").exists)
    run("scancel", "--signal=USR2", f"{jobs[0]}_0")  # what SLURM sends before the time limit
    finish(*jobs)
    assert "resumes after epoch 3" in (second / "log.txt").read_text()
    assert (out / "seed_0/held_out_drawn_s1/log.txt").read_text().count("started") == 1
    mer(*command, f"--out={tmp_path / 'local'}")
    assert rows(out / "predictions.csv") == rows(tmp_path / "local/predictions.csv")
    status = json.loads(mer("status", out, "--json"))
    assert status["complete"] and (out / "report.html").exists()
    assert [(fold["slurm_job"], len(fold["logs"])) for fold in status["folds"]] == [
        (f"{jobs[0]}_{i}", 2) for i in (0, 0, 1)
    ]


@needs_slurm
def test_two_task_ddp_in_an_array_and_under_srun(tiny, tmp_path, mer):
    command = "train", *tiny, "--model.dropout=0", "--model.mirror=false", "--protocol.only=[s1,s2]"
    ddp = "--trainer.devices=2", "--trainer.strategy=ddp"
    jobs = re.findall(
        r"job (\d+)", mer(*command, *ddp, *SITE, "--launch.slurm.folds_per_task=2", f"--out={tmp_path / 'array'}")
    )
    result = run("srun", "--ntasks-per-node=2", *MER, *command, *ddp, f"--out={tmp_path / 'srun'}")
    assert result.stdout.count("Run folder") == 1
    finish(*jobs)
    mer(*command, f"--out={tmp_path / 'local'}")
    for name in ("array", "srun"):
        assert len(rows(tmp_path / name / "predictions.csv")) == 6
        ours, local = (weights(tmp_path / own / "seed_0/held_out_drawn_s2") for own in (name, "local"))
        torch.testing.assert_close(ours, local, atol=1e-5, rtol=1e-4)


@needs_slurm
def test_an_agent_as_a_slurm_job(tiny, tmp_path):
    with Server([{"model.domain_weight": 2}]) as server:
        server.sweep = json.dumps(
            {"program": MER[0], "command": ["${program}", "train", *tiny, "--config", "${args_json_file}"]}
        )
        environment = os.environ | server.environment() | {"PATH": f"{MER[0][:-4]}{os.pathsep}{os.environ['PATH']}"}
        script = ROOT / "sweeps/agent.sbatch"
        finish(
            run("sbatch", "--parsable", "-c1", script, "team/project/abc", env=environment, cwd=tmp_path).stdout.strip()
        )
    assert "objective" in server.runs["trial1"]["summary"]


@needs_slurm
def test_a_last_job_writes_a_papers_report(tiny, tmp_path, mer, monkeypatch):
    monkeypatch.chdir(tmp_path)
    submitted = mer(
        "reproduce", write_paper(tmp_path), *tiny[2:], *SITE, "--launch.slurm.folds_per_task=3", "--out=out"
    )
    finish(*re.findall(r"job (\d+)", submitted))
    assert_reported(tmp_path / "out")


@needs_slurm
def test_a_refused_submission_gives_slurms_reason(tiny, tmp_path, refusal):
    assert "nvalid partition" in refusal("train", *tiny, *SITE, "--launch.slurm.partition=none", f"--out={tmp_path}")


@needs_slurm
def test_an_array_asks_for_all_that_it_needs_and_fits_the_clusters_limit(held, tmp_path):
    gpu = "--launch.slurm.gpus_per_node=1", "--launch.slurm.gpu_type=pretend"
    array, pooling = held("--repeats=3", "--launch.slurm.cpus_per_task=2", *gpu, exclusive=False, nice=1)
    for expected in ("ArrayTaskId=0-2", "gpu:pretend:1", "Requeue=1", "Nice=1"):  # 9 folds, and at most 4 tasks
        assert expected in shown(array)
    assert len(json.loads((tmp_path / "slurm.json").read_text())) == 9
    assert "gres" not in shown(pooling).partition("Command=")[0]
    script = run("scontrol", "write", "batch_script", array, "-").stdout
    assert re.search(r"srun .*--cpus-per-task=2 --kill-on-bad-exit=1", script) and "--requeue" in script
    assert accelerator_of_tasks(tmp_path, array) == "cuda"


@needs_slurm
def test_tasks_that_ask_for_no_gpu_take_none(held, tmp_path):
    assert accelerator_of_tasks(tmp_path, held()[0]) == "cpu"


@needs_slurm
@pytest.mark.parametrize("way", ["sbatch", "variables"])
def test_the_pooling_job_leaves_a_partition_that_wants_a_gpu(way, held, tmp_path, monkeypatch):
    if way == "variables":
        monkeypatch.setenv("SBATCH_PARTITION", "gpus")
        monkeypatch.setenv("SBATCH_GRES", "gpu:1")
    array, pooling = held(**{"partition": "gpus", "gres": "gpu:1"} if way == "sbatch" else {})
    assert "Partition=gpus" in shown(array) and accelerator_of_tasks(tmp_path, array) == "cuda"
    assert "Partition=tests" in shown(pooling) and "gres" not in shown(pooling).partition("Command=")[0]


@needs_slurm
def test_the_pooling_job_takes_a_gpu_only_where_nothing_else_is_accepted(held):
    site = "--launch.slurm.partition=gpus", "--launch.slurm.cpu_partition=gpus", "--launch.slurm.gpus_per_node=1"
    assert "gres:gpu:1" in shown(held(*site)[1])


@needs_slurm
@pytest.mark.skipif(torch.cuda.device_count(), reason="there is a CUDA device")
def test_a_job_fills_the_cache_and_a_task_that_finds_no_gpu_fails(tiny, tmp_path, mer, monkeypatch):
    monkeypatch.setattr("mer_lightning.training.preparing._FEW_CLIPS", 0)
    monkeypatch.setattr("mer_lightning.preprocess.prepare.cached_faces", lambda *_: pytest.fail("on the login node"))
    site = *SITE, "--launch.slurm.partition=gpus", "--launch.slurm.gpus_per_node=1", "--trainer.accelerator=auto"
    places = f"--data.cache={tmp_path / 'cache'}", f"--out={tmp_path / 'run'}"
    array, pooling = re.findall(r"job (\d+)", mer("train", *tiny, *site, *places, "--protocol.only=[s1]"))
    run("scancel", pooling)
    finish(array)
    assert "A GPU was asked for" in (tmp_path / f"run/slurm/{array}_0_log.err").read_text()
    assert not list(tmp_path.glob("run/seed_0/*/predictions.csv"))


@needs_slurm
def test_a_failing_rank_leaves_its_error_and_ends_the_others_under_srun(tiny, tmp_path):
    (tmp_path / "fail.py").write_text(FAIL)
    flags = "--trainer.devices=2", "--trainer.callbacks=[fail.SecondRank]", "--out=run"
    command = "srun", "--ntasks-per-node=2", "--time=6", *MER, "train", *tiny, *flags
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert ended.returncode
    fold = tmp_path / "run/seed_0/held_out_drawn_s1"
    assert (fold / "error.txt").read_text() == "out of memory\n"
    assert "rank 1: Traceback" in (fold / "log.txt").read_text()


@needs_slurm
def test_a_folder_with_one_of_slurms_patterns_is_refused_before_anything_is_made(tiny, tmp_path, refusal):
    assert "would replace the %" in refusal("train", *tiny, *SITE, f"--out={tmp_path / 'run-%j'}")
    assert not list(tmp_path.iterdir())


def test_without_slurm_it_says_so(tiny, tmp_path, refusal, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "no sbatch" in refusal("train", *tiny, *SITE, f"--out={tmp_path}")
