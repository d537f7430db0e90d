"""A second stage starts from a plain state_dict, or fold by fold from a first one, and never from a leak."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import mer_lightning as mer
from mer_lightning.models import Classifier
from mer_lightning.models.initial_weights import places_for
from tests.helpers import weights, write_rows

STILL = {"model.lr": 1e-9}


def encoder():
    return nn.Sequential(nn.Linear(10, 6), nn.ReLU(), nn.Linear(6, 4))


class Autoencoder(Classifier):
    inputs = ("array",)

    def __init__(self, **settings):
        super().__init__(**settings)
        self.encoder = encoder()
        self.head = nn.Linear(4, 10)

    def forward(self, batch):
        return self.encoder(batch["array"])[:, : len(self.classes)]

    def terms(self, batch):
        return {"loss": (self.head(self.encoder(batch["array"])) - batch["array"]).square().mean()}


class Recogniser(nn.Module):
    def __init__(self, num_classes):
        super().__init__()
        self.encoder = encoder()
        self.head = nn.Linear(4, num_classes)

    def forward(self, array):
        return self.head(self.encoder(array))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vectors")
    generator = np.random.default_rng(0)
    for row in range(18):
        np.save(folder / f"{row}.npy", generator.normal(size=10))
    table = [{"path": f"{row}.npy", "subject": f"s{row % 3}", "label": "ab"[row % 2]} for row in range(18)]
    return {"data.root": write_rows(folder / "clips.csv", table), "trainer.max_epochs": 1, "launch.workers": 1}


@pytest.fixture(scope="module")
def first(data, tmp_path_factory):
    return mer.train(None, data | {"repeats": 2}, model=Autoencoder, out=tmp_path_factory.mktemp("first")).folder


@pytest.fixture
def second(data, tmp_path):
    def second(start, **settings):
        settings = data | STILL | {"model.initial_weights": start} | settings
        return mer.train(None, settings, model=Recogniser, out=tmp_path / "second", resume=True)

    return second


def test_each_fold_starts_from_that_of_its_subjects_and_seed_and_says_so_once(first, second, capfd):
    run = second(first, repeats=2)
    said = capfd.readouterr().err
    starts = {fold_run.name: weights(first / fold_run.name)["encoder.0.weight"] for fold_run in run.fold_runs}
    assert len({float(start.sum()) for start in starts.values()}) == 6
    for fold_run in run.fold_runs:
        torch.testing.assert_close(weights(fold_run.folder)["network.encoder.0.weight"], starts[fold_run.name])
    assert said.count("Starting from") == 1
    assert "loaded: network.encoder. These layers start anew, since it has no weights for them: network.head." in said
    assert "not used: head." in said


def test_all_seeds_may_start_from_one_and_a_run_may_grow(first, second):
    second(first / "seed_1", seed=5, **{"protocol.only": ["s2"]})
    run = second(first / "seed_1", seed=5, repeats=2, **{"protocol.only": ["s2"]})
    start = weights(first / "seed_1/held_out_manifest_s2")["encoder.0.weight"]
    torch.testing.assert_close(weights(run.folder / "seed_6/held_out_manifest_s2")["network.encoder.0.weight"], start)
    with pytest.raises(mer.OtherRun, match="weights differ"):
        second(first / "seed_0", seed=5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"repeats": 3}, "has no seed 2"),
        ({"protocol.name": "kfold", "protocol.k": 2}, "No finished fold of .* has held out the same subjects"),
        ({"final": True}, "both with --final"),
    ],
)
def test_a_fold_without_a_match_is_refused_before_any_training(settings, message, first, second, tmp_path):
    with pytest.raises(mer.UserError, match=message):
        second(first, **settings)
    assert not (tmp_path / "second").exists()


def test_a_fold_of_the_same_name_that_has_seen_the_clips_is_refused(first, data, second, tmp_path):
    folder = data["data.root"].parent
    table = [{"path": folder / f"{n}.npy", "subject": f"s{(n + 1) % 3}", "label": "ab"[n % 2]} for n in range(18)]
    with pytest.raises(mer.Leak, match="have seen"):
        second(first, **{"data.root": write_rows(tmp_path / "renamed.csv", table)})
    assert not (tmp_path / "second").exists()


def test_a_fold_without_weights_is_named(first, second, tmp_path):
    copy = shutil.copytree(first, tmp_path / "copy")
    (copy / "seed_0/held_out_manifest_s2/model.ckpt").unlink()
    with pytest.raises(mer.UserError, match="held_out_manifest_s2 is unfinished, or has no weights"):
        second(copy)


def test_a_bundle_trains_the_stages_in_order(first, second, tmp_path):
    run = second(first, **{"protocol.only": ["s0"]})
    shutil.unpack_archive(mer.bundle(run, first, out=tmp_path / "a.zip"), tmp_path / "desk")
    text = (tmp_path / "desk/README.md").read_text()
    assert text.index(f"--out again/{first.name}") < text.index("--out again/second")
    assert f"initial_weights: again/{first.name}\n" in (tmp_path / "desk/runs/second/config.yaml").read_text()


SAVED = {
    "bare.pt": torch.save,
    "old.pth": lambda state, path: torch.save(state, path, _use_new_zipfile_serialization=False),
    "tensors.safetensors": save_file,
    "parallel.pth": lambda state, path: torch.save(
        {"epoch": 3, "model": {f"module.encoder_q.{name}": tensor for name, tensor in state.items()}}, path
    ),
    "parts.pt": lambda state, path: torch.save({"backbone": state, "decoder": nn.Linear(4, 10).state_dict()}, path),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_plain_backbone_is_loaded_and_what_it_has_seen_is_called_unknown(name, second, tmp_path, capfd):
    state = encoder().state_dict()
    SAVED[name](state, tmp_path / name)
    run = second(tmp_path / name, final=True)
    trained = weights(run.fold_runs[0].folder)
    torch.testing.assert_close({key: trained[f"network.encoder.{key}"] for key in state}, dict(state))
    assert run.trained_on == "manifest, from weights trained on unknown data"
    assert "cannot be checked" in capfd.readouterr().err


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_file_is_never_unpickled(second, tmp_path):
    torch.save({"state_dict": encoder().state_dict(), "args": Trap(tmp_path / "ran")}, tmp_path / "a.pt")
    with pytest.raises(mer.UserError, match=r"torch\.save\(model\.state_dict"):
        second(tmp_path / "a.pt")
    assert not (tmp_path / "ran").exists()


def test_weights_of_which_nothing_fits_are_refused(second, tmp_path):
    torch.save(
        {"head.weight": torch.ones(2, 9), "head.bias": torch.ones(2), "x.weight": torch.ones(6, 10)}, tmp_path / "a.pt"
    )
    with pytest.raises(mer.UserError, match=r"do not fit this model\. Its layers are head, x"):
        second(tmp_path / "a.pt")


def test_two_streams_both_get_a_backbone_and_two_candidates_are_refused():
    pair = nn.ModuleDict({"student": encoder(), "teacher": encoder()}).state_dict()
    assert places_for(encoder().state_dict(), pair).keys() == pair.keys()
    assert places_for(pair, pair) == {name: name for name in pair}
    with pytest.raises(mer.UserError, match="student and teacher fit equally well"):
        places_for(pair, encoder().state_dict())
