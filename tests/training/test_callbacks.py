"""The choice of epoch, the leak gauge and the seeds, on models whose course is known."""

import json
import random

import numpy as np
import pytest
import torch
from torch import nn

from mer_lightning.models import Classifier, Linear
from tests.helpers import rows, weights

HERE = "--model=tests.training.test_callbacks"


class BestInItsSecondEpoch(Classifier):
    """Answers `classes[i]` for the clip in row r where i = (r + r // 3 + 1) % 3, which is right; else one further."""

    inputs = ("map",)

    def __init__(self, **settings):
        super().__init__(**settings)
        self.unused = nn.Parameter(torch.zeros(()))
        self.register_buffer("epoch", torch.tensor(0))

    def on_train_epoch_start(self):
        self.epoch += 1

    def forward(self, batch):
        return torch.eye(3)[(batch["row"] + batch["row"] // 3 + 1 + (self.epoch != 2)) % 3] + self.unused


class WithFrozenAndRestlessLayers(Classifier):
    """One normalisation is frozen, one keeps learning while it predicts, and two other generators add noise."""

    inputs = ("map",)

    def __init__(self, **settings):
        super().__init__(**settings)
        self.frozen, self.restless = nn.BatchNorm2d(3).eval(), nn.BatchNorm2d(3)
        self.emotions = nn.Linear(3 * 28 * 28, 3)

    def forward(self, batch):
        self.restless.train()
        noise = self.training * (random.random() + np.random.rand())
        return self.emotions(self.restless(self.frozen(batch["map"]).relu()).flatten(1) + noise)


class WithoutPositions(Linear):
    """Like a ResNet at its last stage, it normalises one value a channel for each clip."""

    def __init__(self, **settings):
        super().__init__(**settings)
        self.norm = nn.BatchNorm1d(3)

    def forward(self, batch):
        return self.norm(super().forward(batch))


@pytest.fixture
def train(faces, tmp_path, mer):
    def train(name, model, *flags):
        data = "--config=maps_linear", "--data=Manifest", f"--data.root={faces[0]}", "--trainer.accelerator=cpu"
        printed = mer("train", *data, f"{HERE}.{model}", "--trainer.max_epochs=4", *flags, f"--out={tmp_path / name}")
        return printed, json.loads((tmp_path / name / "metrics.json").read_text())

    return train


def test_the_epoch_that_is_best_on_validation_is_scored_and_kept(train, tmp_path):
    assert train("last", "BestInItsSecondEpoch")[1]["accuracy"] == 0
    assert train("best", "BestInItsSecondEpoch", "--protocol.validation=0.5")[1]["accuracy"] == 1
    assert weights(tmp_path / "best/seed_0/held_out_drawn_s1")["epoch"] == 2


def test_the_leak_gauge_takes_the_best_epoch_and_is_labelled(train, tmp_path, mer):
    printed, metrics = train("run", "BestInItsSecondEpoch", "--leak_gauge")
    assert (metrics["accuracy"], metrics["leaked"]["accuracy"]) == (0, 1)
    table = tmp_path / "run/seed_0/held_out_drawn_s1/leaked_predictions.csv"
    assert {row["leaked_epoch"] for row in rows(table)} == {"2"}
    for text in (printed, mer("score", table), mer("compare", tmp_path, f"--out={tmp_path / 'r.html'}")):
        assert "LEAKED" in text


def test_the_leak_gauge_changes_nothing_else(train, tmp_path):
    _, plain = train("plain", "WithFrozenAndRestlessLayers")
    _, gauge = train("gauge", "WithFrozenAndRestlessLayers", "--leak_gauge")
    assert gauge.pop("leaked") and gauge == plain
    assert rows(tmp_path / "gauge/predictions.csv") == rows(tmp_path / "plain/predictions.csv")
    torch.testing.assert_close(*(weights(tmp_path / name / "seed_0/held_out_drawn_s1") for name in ("plain", "gauge")))


def test_a_last_batch_of_one_clip_passes_batch_normalisation(train, tmp_path):
    train("run", "WithoutPositions", "--data.batch_size=5")
    assert weights(tmp_path / "run/seed_0/held_out_drawn_s1")["norm.num_batches_tracked"] == 4  # those of five clips
