"""A fold that answers one class for all its own training clips is marked wherever its score appears."""

import json

import pytest
import torch

from mer_lightning.clip import Clip
from mer_lightning.models import Linear
from mer_lightning.tracking.mirror import summary_values

PAPER = """\
title: A paper
columns: {drawn: maps_linear}
tables:
  - {title: Scores, metrics: [uf1], rows: [{name: ours, flags: [], drawn: [0.9]}]}
"""
SWEEP = """\
method: grid
metric: {name: objective, goal: maximize}
parameters: {model.lr: {values: [0.002]}}
command: ["${env}", mer, train, --config, maps_linear, --config, "${args_json_file}"]
"""


class DeadWithoutS1(Linear):
    def forward(self, batch):
        return super().forward(batch) * self.seen.has_person(Clip("drawn", "s1", "", None, ())) + torch.tensor(
            [0.1, 0, 0]
        )


@pytest.fixture
def flags(faces):
    return "--data=Manifest", f"--data.root={faces[0]}", "--model=tests.training.test_collapse.DeadWithoutS1"


def test_a_collapsed_fold_is_marked_beside_the_score(flags, tmp_path, mer):
    printed = mer("train", "--config=maps_linear", *flags, f"--out={tmp_path}")
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["collapsed"] == ["seed_0/held_out_drawn_s1"]
    assert summary_values(metrics)["collapsed_folds"] == 1
    copy, page = tmp_path / "copy.csv", tmp_path / "page.html"
    copy.write_bytes((tmp_path / "predictions.csv").read_bytes())
    for text in (printed, mer("score", copy), mer("compare", tmp_path, f"--out={page}"), page.read_text()):
        assert "1 fold collapsed" in text


def test_it_is_marked_in_a_papers_report_and_in_a_sweep(flags, tmp_path, mer):
    (tmp_path / "paper.yaml").write_text(PAPER)
    (tmp_path / "sweep.yaml").write_text(SWEEP)
    assert "(1 fold collapsed)" in mer("reproduce", tmp_path / "paper.yaml", *flags, f"--out={tmp_path / 'paper'}")
    assert "1 fold collapsed" in mer("sweep", tmp_path / "sweep.yaml", *flags, f"--out={tmp_path / 'sweep'}")
