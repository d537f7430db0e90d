"""Pretrained weights are fetched before a run, and count in its identity. A folder stands in for the hub."""

import pytest
import timm
import torch
from safetensors.torch import save_file

from tests.helpers import weights

MODEL = """
from safetensors.torch import load_file
from mer_lightning.models import Linear
from mer_lightning.models.pretrained import weights_file

class Net(Linear):
    def pretrain(self):
        self.emotions.bias.data = load_file(weights_file("some/network"))["bias"].clone()
"""


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Puts a revision into Hugging Face's cache, as a download does."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))

    def publish(repository, revision, tensors):
        folder = tmp_path / "hub" / f"models--{repository.replace('/', '--')}"
        (folder / "refs").mkdir(parents=True, exist_ok=True)
        (folder / "refs/main").write_text(revision)
        (folder / "snapshots" / revision).mkdir(parents=True)
        save_file(tensors, folder / "snapshots" / revision / "model.safetensors")
        return str(folder / "snapshots" / revision / "model.safetensors")

    return publish


@pytest.fixture
def flags(project):
    project.write("my_models.py", MODEL)
    return [*project.flags, "--protocol.only=[s1]"]


@pytest.mark.parametrize("command", ["prepare", "train"])
def test_they_are_fetched_before_any_fold(command, flags, publish, mer, monkeypatch):
    fetched = []

    def download(repository, name):
        fetched.append(repository)
        return publish(repository, "a", {"bias": torch.zeros(3)})

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setattr("mer_lightning.launch.workers.train_folds", lambda *_: None)
    mer(command, *flags)
    assert fetched == ["some/network"]


def test_without_them_no_folder_is_made(flags, publish, project, refusal):
    assert "could not be fetched" in refusal("train", *flags)
    assert not project.default_folders()


def test_another_revision_is_another_run(flags, publish, project, mer, refusal):
    flags = [*flags, "--resume"]
    publish("some/network", "a", {"bias": torch.zeros(3)})
    mer("train", *flags)
    (first,) = project.default_folders()
    publish("some/network", "b", {"bias": torch.ones(3)})
    assert "pretrained weights differ" in refusal("train", *flags, f"--out={first}")
    mer("train", *flags, "--protocol.only=[s2]")
    mer("train", *flags, "--protocol.only=[s3]")
    assert len(project.default_folders()) == 2


def test_timms_come_from_the_cache_and_count(project, publish, mer, refusal):
    network = timm.create_model("test_resnet")
    repository = network.pretrained_cfg["hf_hub_id"]
    torch.nn.init.constant_(network.conv1[0].weight, 0.125)
    publish(repository, "a", network.state_dict())
    model = "--model=timm/test_resnet", "--model.pretrained=true", "--model.size=32", "--model.lr=1e-9"
    command = "train", *project.flags, *model, "--protocol.only=[s1]", "--out=run"
    mer(*command)
    stored = weights(project.folder / "run/seed_0/held_out_drawn_s1")["network.network.conv1.0.weight"]
    assert stored.mean() == pytest.approx(0.125)
    publish(repository, "b", timm.create_model("test_resnet").state_dict())
    assert "pretrained weights differ" in refusal(*command)
