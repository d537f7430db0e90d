"""Nothing about a held-out subject may reach its fold's training."""

import pytest
import torch

from mer_lightning.io.pictures import read_image
from mer_lightning.models import Linear
from tests.helpers import rows, save_image, weights, write_rows

FOLD = "seed_0/held_out_drawn_s1"
SWARM = ["--config=swarm_samm", "--data=Manifest", "--model=tests.models.small_swarm.SmallSwarm", "--model.cycles=2"]
SWARM += ["--preprocess.align.size=[48,48]", "--preprocess.align.register=null", "--trainer.max_epochs=2"]


@pytest.fixture(params=["recommended", "statistics and validation", "swarm", "nested selection"])
def train(request, tiny, own_faces, tmp_path, mer):
    flags = {
        "recommended": tiny,
        "statistics and validation": [*tiny, "--preprocess.scale=none", "--protocol.validation=0.5"],
        "swarm": [*SWARM, "--trainer.accelerator=cpu"],
        "nested selection": ["--config=maps_nested", "--data=Manifest", "--model.steps=2", "--trainer.accelerator=cpu"],
    }[request.param]

    def train(name):
        mer("train", *flags, f"--data.root={own_faces}", "--protocol.only=[s1]", f"--out={tmp_path / name}")
        return tmp_path / name / FOLD

    return train


def outputs(fold):
    names = ("p_negative", "p_positive", "p_surprise", "frames")
    return [[row.get(name) for name in names] for row in rows(fold / "predictions.csv")]


def test_its_labels_change_no_probability_and_no_chosen_frame(train, own_faces):
    before = train("before")
    other = {"label": "a class that nobody else has", "units": "27"}
    write_rows(own_faces, [row | other if row["subject"] == "s1" else row for row in rows(own_faces)])
    after = train("after")
    assert rows(after / "test.csv") != rows(before / "test.csv")
    assert outputs(after) == outputs(before)


def test_its_frames_change_no_weight_and_no_stored_statistic(train, own_faces):
    before = train("before")
    for path in own_faces.parent.glob("s1/*/*.png"):
        save_image(path, 255 - read_image(path)[::-1])
    after = train("after")
    assert outputs(after) != outputs(before)
    torch.testing.assert_close(weights(after), weights(before), atol=0, rtol=0)


def test_initial_weights_that_saw_a_test_subject_are_refused(tiny, tmp_path, mer, refusal):
    mer("train", *tiny, "--protocol.only=[s1]", f"--out={tmp_path / 'first'}")
    start = f"--model.initial_weights={tmp_path / 'first'}", f"--out={tmp_path / 'second'}"
    assert "have seen drawn/s2, drawn/s3" in refusal("train", *tiny, *start)
    mer("train", *tiny, *start, "--protocol.only=[s1]")
    assert (tmp_path / "second" / FOLD / "model.ckpt").exists()


class Greedy(Linear):
    def __init__(self, way: str = "", **settings):
        super().__init__(**settings)
        self.save_hyperparameters()

    def fit_statistics(self, data):
        ways = {
            "fold": lambda: data.batches(data.fold.train + data.fold.test),
            "rows": lambda: data.batches(range(9)),
            "clips": lambda: data.clips([0]),
            "corpus": lambda: data.load().clips,
            "loader": lambda: data.test_dataloader(),
            "trainer": lambda: self.trainer.datamodule.predict_dataloader(),
        }
        ways[self.hparams["way"]]()


@pytest.mark.parametrize("way", ["fold", "rows", "clips", "corpus", "loader", "trainer"])
def test_fit_statistics_cannot_reach_the_test_side(way, faces, tmp_path, refusal):
    flags = "--config=maps_linear", "--data=Manifest", f"--data.root={faces[0]}", f"--out={tmp_path}"
    model = "--model=tests.training.test_leaks.Greedy", f"--model.way={way}"
    assert "would reach the test clips" in refusal("train", *flags, *model)
