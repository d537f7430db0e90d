"""The warm-up, the samplers and the subject in a batch."""

import math
from collections import Counter

import pytest
import torch
from lightning import Callback, Trainer

import mer_lightning as mer
from mer_lightning.data import Manifest
from mer_lightning.models import Linear
from mer_lightning.models.output import Output
from mer_lightning.preprocess.recipe import Recipe
from tests.helpers import rows, write_rows

STEP = {"class_path": "StepLR", "init_args": {"step_size": 1, "gamma": 0.5}}


def at_random(labels, batch_size):
    return torch.randint(len(labels), (5, batch_size)).tolist()


def too_small(labels):
    return [[0], [1]]


@pytest.fixture
def data(own_faces):
    """Three subjects with one positive clip each, and two others."""
    write_rows(own_faces, [row | {"label": row["label"].replace("surprise", "negative")} for row in rows(own_faces)])

    def data(**settings):
        module = Manifest(str(own_faces), recipe=Recipe(inputs="map", magnify=None), **settings)
        module.hold_out("s1")
        return module

    return data


@pytest.mark.parametrize(
    ("schedule", "after"),
    [
        ("constant", [1] * 9),
        ("cosine", [(1 + math.cos(math.pi * step / 9)) / 2 for step in range(9)]),
        (STEP, [1] * 3 + [0.5] * 3 + [0.25] * 3),
        ("ReduceLROnPlateau", [1] * 9),
    ],
)
@pytest.mark.parametrize("stop", [None, 1, 2])
def test_the_rate_rises_before_any_schedule_also_after_a_resume(schedule, after, stop, data, tmp_path):
    module, rates = data(batch_size=2), []

    class Watch(Callback):
        def on_train_batch_start(self, trainer, *others):
            rates.append(trainer.optimizers[0].param_groups[0]["lr"] / 0.01)

        def on_train_epoch_end(self, trainer, model):
            trainer.should_stop = trainer.current_epoch + 1 == stop

    def fit(**options):
        quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
        trainer = Trainer(max_epochs=4, callbacks=Watch(), accelerator="cpu", **quiet)
        model = Linear(classes=module.classes, recipe=module.recipe.to_dict(), lr=0.01, warmup=0.25, schedule=schedule)
        trainer.fit(model, module, **options)
        trainer.save_checkpoint(tmp_path / "last.ckpt")

    fit()
    if stop:
        fit(ckpt_path=tmp_path / "last.ckpt")
    assert rates == pytest.approx([1 / 3, 2 / 3, 1, *after])


def test_batches_have_equally_many_of_each_class_and_each_clips_subject(data):
    side = data(batch_size=4, sampler="classes", balance=True).training_side()
    for rank, ranks in ((0, 1), (0, 2), (1, 2)):
        for batch in side.train_dataloader(lambda: 3, rank, ranks):
            assert Counter(batch["label"].tolist()) == {0: 2 / ranks, 1: 2 / ranks}
            assert batch["weight"].tolist() == [ranks / 4] * (4 // ranks)
            assert [f"s{number + 2}" for number in batch["subject"]] == [
                one.subject for one in side.clips(batch["row"])
            ]


def test_a_users_sampler_draws_alike_on_all_ranks_and_anew_each_epoch(data):
    side = data(batch_size=4, sampler=f"{__name__}.at_random").training_side()

    def drawn(epoch, rank=0, ranks=1):
        torch.seed()
        batches = side.train_dataloader(lambda: epoch, rank, ranks)
        assert len(batches) == 5
        return torch.cat([batch["row"] for batch in batches]).tolist()

    assert drawn(0) == drawn(0) != drawn(1)
    assert [drawn(0, rank, 2) for rank in (0, 1)] == [drawn(0)[::2], drawn(0)[1::2]]
    with pytest.raises(mer.BadSetting, match="gives batches of 1 clips"):
        list(data(sampler=f"{__name__}.too_small").train_dataloader())


def test_a_sampler_is_refused_for_a_model_without_batches(faces, refusal):
    assert "fitted at once" in refusal(
        "train", f"--data.root={faces[0]}", "--model=sklearn.svm.SVC", "--data.sampler=classes"
    )


def test_parts_of_a_networks_loss_are_logged_but_a_mistyped_key_is_refused():
    returned = {"logits": torch.zeros(2, 3), "loss": torch.ones(()), "contrast": torch.ones(2)}
    assert Output.of(returned, "Net").logged.keys() == {"contrast"}
    with pytest.raises(mer.BadSetting, match="must return"):
        Output.of(returned | {"feature": torch.ones(2, 4)}, "Net")


def test_a_video_network_of_torchvision_trains_and_predicts(faces, tmp_path):
    settings = {
        "data.root": faces[0],
        "trainer.max_epochs": 1,
        "protocol.only": ["s1"],
        "preprocess.align.size": [32, 32],
    }
    run = mer.train(settings=settings, model="torchvision/r3d_18", out=tmp_path)
    assert run.settings["preprocess"]["inputs"] == "frames" and len(run.predictions) == 3
    assert len(mer.predict(faces[0].parent / "s1/clip1", run, cropped=True, fps=100)) == 1
