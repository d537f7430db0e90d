import errno
import json
import shutil

import pytest
import torch
import yaml

from mer_lightning.models import DS3DCNN
from mer_lightning.training import callbacks
from tests.helpers import rows, weights, write_rows
from tests.training.test_leaks import SWARM


def metrics(run):
    return json.loads((run / "metrics.json").read_text())


@pytest.fixture(scope="module")
def whole(tiny, tmp_path_factory):
    from mer_lightning.cli import main

    run = tmp_path_factory.mktemp("whole")
    main(["train", *tiny, f"--out={run}"])
    return run


def test_the_run_folder(whole, mer):
    table = rows(whole / "predictions.csv")
    assert list(table[0]) == [
        "dataset",
        "subject",
        "clip",
        "seed",
        "fold",
        "label",
        "prediction",
        "p_negative",
        "p_positive",
        "p_surprise",
    ]
    assert len({(row["subject"], row["clip"]) for row in table}) == len(table) == metrics(whole)["n"] == 9
    assert json.loads(mer("score", whole / "predictions.csv", "--json")) == metrics(whole)
    fold = whole / "seed_0/held_out_drawn_s2"
    trained = {(row["dataset"], row["subject"]) for row in rows(fold / "train.csv")}
    assert trained == {("drawn", "s1"), ("drawn", "s3"), ("drawn_macro", "s1"), ("drawn_macro", "s2")}
    assert {"train/emotion_loss", "train/domain_loss", "train/domain_accuracy"} < {*rows(fold / "curves.csv")[1]}
    assert DS3DCNN.load_from_checkpoint(fold / "model.ckpt").discriminator is None
    assert not (fold / "last.ckpt").exists()


def test_a_fold_alone_equals_it_in_the_whole_run_and_the_same_command_finishes_the_rest(whole, tiny, tmp_path, mer):
    assert "PARTIAL RUN: 1 of 3" in mer("train", *tiny, f"--out={tmp_path}", "--protocol.only=[s2]")
    assert rows(tmp_path / "predictions.csv") == [
        row for row in rows(whole / "predictions.csv") if row["subject"] == "s2"
    ]
    assert not metrics(tmp_path)["complete"]
    for table in ("predictions.csv", "seed_0/held_out_drawn_s2/predictions.csv"):
        assert "PARTIAL" in mer("score", tmp_path / table)
    assert "2 waiting" in mer("status", tmp_path)
    log = (tmp_path / "seed_0/held_out_drawn_s2/log.txt").read_text()
    assert "PARTIAL" not in mer("train", *tiny, f"--out={tmp_path}")
    assert (tmp_path / "seed_0/held_out_drawn_s2/log.txt").read_text() == log
    assert metrics(tmp_path) == metrics(whole)


def test_config_yaml_repeats_the_run_and_more_seeds_join_it(whole, tmp_path, mer):
    mer("train", "--config", whole / "config.yaml", f"--out={tmp_path}", "--keep_weights=false")
    assert rows(tmp_path / "predictions.csv") == rows(whole / "predictions.csv")
    assert not list(tmp_path.rglob("*.ckpt"))
    assert "mean of 2 seeds" in mer("train", "--config", tmp_path / "config.yaml", "--repeats=2")
    table = rows(tmp_path / "predictions.csv")
    for row, alone in zip(table[:9], rows(whole / "predictions.csv"), strict=True):
        assert row.items() >= alone.items()  # so short a training can collapse, which adds a column
    assert table[0]["p_negative"] != table[9]["p_negative"]
    mer("train", "--config", whole / "config.yaml", f"--out={tmp_path}")
    assert rows(tmp_path / "predictions.csv") == table


def test_shuffled_rows_and_moved_data_are_the_same_experiment(whole, tiny, own_faces, tmp_path, mer):
    write_rows(own_faces, rows(own_faces)[::-1])
    run = shutil.copytree(whole, tmp_path / "run")
    shutil.rmtree(run / "seed_0/held_out_drawn_s3")
    mer("train", *tiny, f"--data.root={own_faces}", f"--out={run}")
    assert rows(run / "predictions.csv") == rows(whole / "predictions.csv")


def test_a_used_folder_refuses_another_experiment(whole, tiny, own_faces, refusal, tmp_path):
    command, before = ["train", *tiny, f"--out={whole}"], (whole / "config.yaml").read_text()
    assert "preprocess.magnify.alpha is 25.0, but this folder was trained with 20.0" in refusal(
        *command, "--preprocess.magnify.alpha=25"
    )
    assert "preprocess.magnify" in refusal(*command, "--preprocess.magnify=null")
    assert "source" in refusal(*command, "--source=null")
    assert "seed is 1, but" in refusal(*command, "--seed=1")
    shutil.copy(own_faces.parent / "s1/clip1/005.png", own_faces.parent / "s1/clip1/000.png")
    assert "other data" in refusal(*command, f"--data.root={own_faces}")
    assert (whole / "config.yaml").read_text() == before
    (tmp_path / "config.yaml").write_text("mine")
    assert "would be lost" in refusal(*command, f"--out={tmp_path}")


def test_a_loss_that_is_not_finite_never_becomes_a_score(tiny, tmp_path, refusal, mer):
    assert "not finite" in refusal("train", *tiny, "--model.lr=1e20", f"--out={tmp_path}")
    assert not (tmp_path / "metrics.json").exists()
    assert "1 failed" in mer("status", tmp_path)


def interrupt(monkeypatch, at, error):
    """Fails in place of the `at`th checkpoint."""
    save, count = callbacks.save, iter(range(1, 1000))

    def failing(checkpoint, path):
        if next(count) == at:
            raise error
        save(checkpoint, path)

    monkeypatch.setattr(callbacks, "save", failing)


@pytest.mark.parametrize("system", ["ds3dcnn", "adam with validation", "swarm"])
def test_resuming_within_a_fold_is_exact(system, tiny, faces, tmp_path, mer, refusal, monkeypatch):
    flags = {
        "ds3dcnn": tiny,
        "adam with validation": [*tiny, "--model.optimizer=adamw", "--model.lr=0.001", "--protocol.validation=0.5"],
        "swarm": [*SWARM, f"--data.root={faces[0]}", "--model.augment=1", "--trainer.accelerator=cpu"],
    }[system]
    command = "train", *flags, "--trainer.max_epochs=4", "--protocol.only=[s1]", "--launch.checkpoint_seconds=0"
    mer(*command, f"--out={tmp_path / 'whole'}")
    interrupt(monkeypatch, 3, OSError(errno.ENOSPC, "No space left on device"))
    assert "No space left" in refusal(*command, f"--out={tmp_path / 'cut'}")
    mer(*command, f"--out={tmp_path / 'cut'}", *["--resume"] * (system == "swarm"))  # its backbone is the tests' own
    whole, cut = (tmp_path / name / "seed_0/held_out_drawn_s1" for name in ("whole", "cut"))
    assert "resumes after epoch 2" in (cut / "log.txt").read_text()
    torch.testing.assert_close(weights(cut), weights(whole), atol=0, rtol=0)
    for ours, theirs in zip(rows(cut / "curves.csv"), rows(whole / "curves.csv"), strict=True):
        assert ours | {"seconds": 0} == theirs | {"seconds": 0}


def test_a_crash_keeps_finished_folds_and_truncated_files_are_redone(whole, tiny, tmp_path, mer, monkeypatch):
    command = "train", *tiny, f"--out={tmp_path}", "--launch.checkpoint_seconds=0"
    interrupt(monkeypatch, 6, RuntimeError("out of memory"))
    with pytest.raises(RuntimeError):
        mer(*command)
    assert metrics(tmp_path)["folds"] == {"scored": 2, "total": 3}
    assert "held_out_drawn_s3: out of memory" in mer("status", tmp_path)
    for name in ("held_out_drawn_s3/last.ckpt", "held_out_drawn_s2/predictions.csv"):
        path = tmp_path / "seed_0" / name
        path.write_bytes(path.read_bytes()[:-5])
    mer(*command)
    assert rows(tmp_path / "predictions.csv") == rows(whole / "predictions.csv")


def test_a_requeued_job_never_loads_another_folds_weights(whole, tiny, tmp_path, mer, monkeypatch):
    for name, value in {"SLURM_NTASKS": "1", "SLURM_JOB_NAME": "job", "SLURM_JOB_ID": "7"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    for folder in (tmp_path, tmp_path / "run", tmp_path / "run/seed_0"):
        folder.mkdir(exist_ok=True)
        shutil.copy(whole / "seed_0/held_out_drawn_s1/model.ckpt", folder / "hpc_ckpt_1.ckpt")
    mer("train", *tiny, "--out=run")
    assert rows(tmp_path / "run/predictions.csv") == rows(whole / "predictions.csv")


def test_skipped_clips_are_listed_and_names_stay_text(tiny, own_faces, tmp_path, mer, refusal):
    (own_faces.parent / "s1/clip1/000.png").write_bytes(b"")
    odd = {"subject": "../../é", "clip": "=1+1"}
    write_rows(own_faces, [row | odd if row["path"] == "s3/clip1" else row for row in rows(own_faces)])
    command = "train", *tiny, f"--data.root={own_faces}", f"--out={tmp_path / 'deep/run'}"
    assert "drawn/s1/clip1" in refusal(*command)
    mer(*command, "--data.skip_unusable=true")
    assert [(row["clip"], row["kind"]) for row in rows(tmp_path / "deep/run/problems.csv")] == [
        ("drawn/s1/clip1", "unusable")
    ]
    assert rows(tmp_path / "deep/run/predictions.csv")[0]["clip"] == "'=1+1"
    assert [path.name for path in (tmp_path / "deep").iterdir()] == ["run"]
    assert "drawn/../../é" in metrics(tmp_path / "deep/run")["per_subject"]


def test_a_newer_format_is_refused(whole, tmp_path, refusal):
    run = shutil.copytree(whole, tmp_path / "run")
    (run / "run.json").write_text(json.dumps(yaml.safe_load((run / "run.json").read_text()) | {"format_version": 99}))
    assert "newer mer-lightning" in refusal("status", run)


def test_a_runs_config_means_that_run_wherever_it_is_and_editing_it_relabels_nothing(whole, tmp_path, mer, refusal):
    run = shutil.copytree(whole, tmp_path / "moved")
    assert f"Run folder: {run}" in mer("train", "--config", run / "config.yaml")
    (run / "config.yaml").write_text((run / "config.yaml").read_text().replace("alpha: 20.0", "alpha: 35.0"))
    assert "alpha is 35.0, but this folder was trained with 20.0" in refusal("train", "--config", run / "config.yaml")
    assert "would be lost" in refusal("compare", run, f"--out={run / 'predictions.csv'}")
    (run / "run.json").write_text("")
    assert "damaged" in refusal("status", run)


@pytest.mark.parametrize("flag", ["precision=64", "gradient_clip_algorithm=l2", "profiler=x", "max_steps=-5"])
def test_a_bad_trainer_setting_is_refused_before_the_folder_is_made(flag, tiny, tmp_path, refusal):
    assert "trainer" in refusal("train", *tiny, f"--trainer.{flag}", f"--out={tmp_path / 'run'}")
    assert not (tmp_path / "run").exists()
