"""What a network takes over from initial weights of other classes, and what it says of the rest."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import mer_lightning as mer
from mer_lightning.models import ActionNet
from tests.helpers import rows, weights, write_rows

STILL = {"final": True, "trainer.max_epochs": 1, "model.lr": 1e-9}
FOUR = ["p_negative", "p_none", "p_positive", "p_surprise"]


@pytest.fixture
def no_memory(monkeypatch):
    """Keeps a fine-tuned model from remembering its errors, which would hide the weights that it started from."""
    monkeypatch.setattr(ActionNet, "_remember_errors", lambda self, data: None)


def relabelled(manifest, *labels):
    return write_rows(manifest, [row | {"label": labels[n % len(labels)]} for n, row in enumerate(rows(manifest))])


def predicted(manifest, model):
    return mer.predict([manifest.parent / row["path"] for row in rows(manifest)], model, cropped=True, fps=100)


def saved(run):
    return weights(next(run.folder.glob("seed_*/*")))


@pytest.mark.parametrize("freeze", [True, False])
def test_with_its_four_classes_builtin_is_the_start_and_so_is_a_model_tuned_from_it(
    freeze, own_faces, tmp_path, no_memory
):
    relabelled(own_faces, "negative", "none", "positive", "surprise")
    expected = predicted(own_faces, "builtin")[FOUR].to_numpy()
    start = "builtin"
    for name in ("first", "second"):
        settings = {"data.root": own_faces, "model.initial_weights": start, "model.freeze": freeze}
        start = mer.train("finetune", STILL | settings, out=tmp_path / name).folder
        assert predicted(own_faces, start)[FOUR].to_numpy() == pytest.approx(expected, abs=1e-5)


def test_beside_classes_of_the_users_none_starts_as_builtins(own_faces, tmp_path, capfd, no_memory):
    run = mer.train("finetune", STILL | {"data.root": relabelled(own_faces, "none", "wink", "positive")}, out=tmp_path)
    assert "starts anew for wink." in capfd.readouterr().err
    expected = predicted(own_faces, "builtin")["p_none"].to_numpy()
    assert predicted(own_faces, run)["p_none"].to_numpy() == pytest.approx(expected, abs=1e-5)


def test_a_model_tuned_with_none_is_exported(own_faces, tmp_path):
    pytest.importorskip("onnxruntime")
    run = mer.train("finetune", STILL | {"data.root": relabelled(own_faces, "none", "positive")}, out=tmp_path / "run")
    mer.export(run, out=tmp_path / "model.onnx")  # it refuses a graph that predicts otherwise
    assert (tmp_path / "model.onnx").exists()


@pytest.mark.parametrize("is_apart", [True, False])
def test_the_loss_is_that_of_the_probabilities_that_are_predicted(is_apart):
    torch.manual_seed(0)
    model = ActionNet(classes=["negative", "none", "positive"]).eval()
    stored = {name: tensor for name, tensor in model.state_dict().items() if name != "none_is_apart"}
    model.load_state_dict(stored | ({"none_is_apart": torch.tensor(True)} if is_apart else {}))
    batch = {key: torch.rand(2, *shape) for key, shape in model.recipe.shapes().items()}
    logits = model.emotions(model.features(batch))
    none = logits[:, 1].sigmoid() if is_apart else logits.softmax(1)[:, 1]
    probabilities = model.predict_step(batch)["probabilities"]
    torch.testing.assert_close(probabilities[:, 1], none)
    torch.testing.assert_close(model(batch).softmax(1), probabilities)


class Plain(nn.Module):
    def __init__(self, num_classes, extra=False):
        super().__init__()
        self.body = nn.Linear(10, 6)
        self.extra = nn.Linear(6, 6) if extra else nn.Identity()
        self.head = nn.Linear(6, num_classes)

    def forward(self, array):
        return self.head(self.extra(self.body(array)))


class WithoutClassLayer(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(10, 3))

    def forward(self, array):
        return array @ self.weight


@pytest.fixture
def train(tmp_path):
    """Trains on noise with the labels that `classes` spells, each time of other subjects."""
    rng = np.random.default_rng(0)

    def train(model, classes, **settings):
        table = pd.DataFrame({"path": [tmp_path / f"{classes}{n}.npy" for n in range(12)]})
        table["label"] = [classes[n % len(classes)] for n in range(12)]
        table["subject"] = [f"{classes}{n // 6}" for n in range(12)]
        for path in table["path"]:
            np.save(path, rng.normal(size=10))
        settings = {f"model.{name}": value for name, value in settings.items()}
        settings |= {"data.root": table, "seed": len(classes)}
        return mer.train(None, STILL | settings, model=model, out=tmp_path / classes)

    return train


def test_the_rows_of_shared_classes_are_kept_by_name_and_the_others_are_named(train, capfd):
    first = train(Plain, "bcd")
    second = train(Plain, "acdz", initial_weights=first.folder)
    assert "starts anew for a, z." in capfd.readouterr().err
    for name in ("network.head.weight", "network.head.bias"):
        torch.testing.assert_close(saved(second)[name][1:3], saved(first)[name][1:])
        assert not torch.allclose(saved(second)[name][0], saved(first)[name][0])


def test_nothing_is_said_where_nothing_starts_anew(train, capfd):
    train(Plain, "cd", initial_weights=train(Plain, "bcd").folder)
    assert "Starting from" not in capfd.readouterr().err


def test_a_layer_that_the_initial_weights_lack_is_named(train, capfd):
    train(Plain, "cd", initial_weights=train(Plain, "bcd").folder, extra=True)
    assert "no weights for them: network.extra." in capfd.readouterr().err


def test_it_is_said_when_outputs_pass_to_other_classes(train, capfd):
    train(WithoutClassLayer, "xyz", initial_weights=train(WithoutClassLayer, "bcd").folder)
    assert "no layer is known to give the classes" in capfd.readouterr().err
