"""The weights that were validated are those that are tested and saved, whatever callbacks and hooks there are."""

import errno
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import torch
from lightning import Callback

import mer_lightning as mer
from mer_lightning.training import callbacks
from tests.helpers import weights
from tests.models.test_methods import Subclass, table  # noqa: F401

DECAY = 0.8
EMA = {"class_path": "EMAWeightAveraging", "init_args": {"decay": DECAY}}
EPOCHS = 6
VALIDATED = {"protocol.validation": 0.5}
COLUMNS = ["p_negative", "p_positive", "p_surprise"]


class Recorded(Subclass):
    """Lists its weights after every step. Its epoch 3 is the best, and it has buffers that have no mean."""

    steps: ClassVar[list] = []

    def __init__(self, **settings):
        super().__init__(**settings)
        self.register_buffer("places", torch.arange(500))
        self.register_buffer("is_on", torch.tensor(True))

    def on_train_start(self):
        self.steps.clear()

    def on_train_batch_end(self, *_):
        layer = torch.cat([self.layer.weight, self.layer.bias[:, None]], 1)
        self.steps.append((self.current_epoch + 1, layer.detach().double().numpy()))

    def on_validation_epoch_end(self):
        self.log("validation/uf1", float(self.current_epoch + 1 == 3))


def by_hand(epoch, kind):
    """The weights and biases (3, 13) after an epoch."""
    steps = [layer for at, layer in Recorded.steps if at <= epoch]
    if kind == "WeightAveraging":
        return np.mean(steps, 0)
    average = steps[0]
    for layer in steps[1:]:
        average = DECAY * average + (1 - DECAY) * layer
    return average if kind == EMA else steps[-1]


@pytest.fixture
def train(table, tmp_path):  # noqa: F811
    def train(model, named, settings=None, out="run"):
        shared = {"data.root": table, "protocol.only": "s0", "trainer.max_epochs": EPOCHS, "trainer.accelerator": "cpu"}
        shared |= {"model.lr": 0.05, "data.batch_size": 8, "trainer.callbacks": named}
        run = mer.train(settings=shared | (settings or {}), model=model, out=tmp_path / out, resume=True)
        (fold,) = run.folder.glob("seed_0/held_out*")
        return fold

    return train


@pytest.fixture
def assert_made_by(table):  # noqa: F811
    def check(path, layer):
        rows = pd.read_csv(path)
        numbers = [int(str(clip).removesuffix(".npy").rpartition("/")[2]) for clip in rows["clip"]]
        vectors = np.array([[*np.load(table["path"][number]), 1] for number in numbers])
        np.testing.assert_allclose(rows[COLUMNS], torch.tensor(vectors @ layer.T).softmax(1), atol=1e-5)

    return check


@pytest.mark.parametrize("kind", [EMA, "WeightAveraging"], ids=["ema", "mean"])
@pytest.mark.parametrize(("settings", "epoch"), [({}, EPOCHS), (VALIDATED, 3)])
def test_the_average_is_validated_tested_saved_and_gauged(kind, settings, epoch, train, assert_made_by):
    fold = train(Recorded, [kind], settings | {"leak_gauge": True})
    expected = by_hand(epoch, kind)
    assert np.abs(expected - by_hand(epoch, None)).max() > 0.001
    np.testing.assert_allclose(weights(fold)["layer.weight"], expected[:, :-1], atol=1e-5)
    assert_made_by(fold / "predictions.csv", expected)
    if settings:
        assert_made_by(fold / "validation_predictions.csv", expected)
    leaked = fold / "leaked_predictions.csv"
    assert_made_by(leaked, by_hand(pd.read_csv(leaked)["leaked_epoch"][0], kind))
    assert "changed" not in (fold / "log.txt").read_text()


@pytest.mark.parametrize("decay", [0.9, 0.95, 0.99, 0.999])
def test_an_average_leaves_indices_alone(decay, train):
    fold = train(Recorded, [EMA | {"init_args": {"decay": decay}}], {"trainer.max_epochs": 1})
    assert weights(fold)["places"].tolist() == list(range(500))


@pytest.mark.parametrize("failing_epoch", [3, 5])
@pytest.mark.parametrize(("settings", "epoch"), [({}, EPOCHS), (VALIDATED, 3)])
def test_a_resumed_fold_keeps_its_average(failing_epoch, settings, epoch, train, assert_made_by, monkeypatch):
    train(Recorded, [EMA], settings, "whole")
    expected = by_hand(epoch, EMA)
    save = callbacks.save
    resumed = []

    def failing(checkpoint, path):
        if checkpoint.get("epoch") == failing_epoch - 1 and not resumed:
            resumed.append(True)
            raise OSError(errno.ENOSPC, "No space")
        save(checkpoint, path)

    monkeypatch.setattr(callbacks, "save", failing)
    settings = settings | {"launch.checkpoint_seconds": 0}
    with pytest.raises(OSError, match="No space"):
        train(Recorded, [EMA], settings)
    fold = train(Recorded, [EMA], settings)
    assert Recorded.steps[0][0] == failing_epoch
    assert_made_by(fold / "predictions.csv", expected)


class Halving(Callback):
    def on_train_end(self, trainer, model):
        for weight in model.parameters():
            weight.data /= 2


class HalvingItself(Recorded):
    def on_train_end(self):
        Halving().on_train_end(self.trainer, self)


@pytest.mark.parametrize(
    ("model", "named"), [(Recorded, [Halving]), (Recorded, [EMA, Halving]), (HalvingItself, []), (HalvingItself, [EMA])]
)
def test_a_last_hook_builds_on_the_best_epoch_and_is_reported(model, named, train, assert_made_by):
    fold = train(model, named, VALIDATED)
    for name in ("predictions.csv", "validation_predictions.csv"):
        assert_made_by(fold / name, by_hand(3, EMA if EMA in named else None) / 2)
    assert "changed the best epoch's weights" in (fold / "log.txt").read_text()


def test_an_average_that_never_begins_or_has_a_rival_is_refused(train):
    with pytest.raises(mer.UserError, match="Start it earlier"):
        train(Recorded, [EMA | {"init_args": {"update_starting_at_step": 1000}}], out="late")
    with pytest.raises(mer.BadSetting, match="Keep one"):
        train(Recorded, [EMA, "WeightAveraging"], out="two")
    train(Recorded, [EMA | {"init_args": {"update_starting_at_step": 10}}])


def test_the_built_in_model_is_fine_tuned_with_an_average(faces, tmp_path):
    settings = {"data.root": faces[0], "protocol.only": "s1", "trainer.max_epochs": 2, "trainer.accelerator": "cpu"}
    run = mer.train("finetune", settings | VALIDATED | {"trainer.callbacks": [EMA]}, out=tmp_path)
    assert len(run.predictions) == 3
