"""Work that release 7b3ba32 stored keeps the people that it had. make_namesakes.py wrote the archive."""

import json
import tarfile
from pathlib import Path

import pytest

import mer_lightning as api
from tests.stored.make_namesakes import COMMANDS


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("namesakes.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["sessions", "published", "evaluation"])
def test_a_run_is_scored_and_repeated(name, mer):
    then = json.loads(Path(name, "metrics.json").read_text())
    assert api.score(Path(name, "predictions.csv"))["per_subject"] == then["per_subject"]
    root = next(word for word in COMMANDS[name] if word.startswith("--data.root"))
    weights = ["--model.initial_weights=final"] * (name == "evaluation")
    mer("train", f"--config={name}/config.yaml", root, *weights, "--protocol.only=null", "--out=again")
    assert len(api.Run("again").metrics["per_subject"]) == 3


def test_a_run_is_explained_with_the_people_that_it_had(mer):
    mer("explain", "published", "--data.root=published.csv", "--out=why.html")
    assert Path("why.html").exists()


def test_a_new_folder_does_not_inherit_the_answer(refusal):
    assert "one person or two?" in refusal(*COMMANDS["sessions"], "--out=new")


def test_a_checkpoint_is_asked_about_namesakes_in_another_dataset(mer, refusal):
    assert "Are they the same people?" in refusal(*COMMANDS["evaluation"], "--out=new")
    assert "pooled" in mer("evaluate", "final", "--data.root=strangers.csv")
