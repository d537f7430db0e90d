"""A hook, size or transform that a run would ignore or misapply is honoured, or refused with advice that works."""

import os
import re

import numpy as np
import pytest
import torch
from kornia import augmentation as kornia
from lightning import LightningModule
from torch import nn
from torchvision import transforms as v1
from torchvision.transforms import v2

import mer_lightning as mer
from mer_lightning.data import ClipDataModule, Manifest
from mer_lightning.models.augmentation import Augmentations
from mer_lightning.preprocess.recipe import Recipe
from mer_lightning.training.callbacks import refuse_ignored_hooks
from tests.helpers import MER, ROOT, run, save_image, texture, weights, write_rows
from tests.models.test_methods import OwnStep, Plain, Subclass, probabilities, table, train  # noqa: F401

TRANSFERS = "on_before_batch_transfer", "transfer_batch_to_device", "on_after_batch_transfer"
LOADERS = "train_dataloader", "val_dataloader", "test_dataloader", "predict_dataloader"
OF_TESTING = "test_step", "on_test_start", "on_predict_batch_start", "on_validation_model_eval"


def with_hook(base, hook):
    """A grandchild of `base`, which inherits the hook."""
    return type("Child", (type("Own", (base,), {hook: lambda *_: None}),), {})


@pytest.mark.parametrize("hook", [*LOADERS, *TRANSFERS, *OF_TESTING, "configure_callbacks", "configure_model"])
def test_a_models_ignored_hook_is_named(hook):
    with pytest.raises(mer.BadSetting, match=f"Own has its own {hook}, but"):
        refuse_ignored_hooks(with_hook(Subclass, hook)())


@pytest.mark.parametrize("hook", [*LOADERS, *TRANSFERS, "prepare_data", "setup"])
def test_a_datasets_ignored_hook_is_named(hook):
    with pytest.raises(mer.BadSetting, match=f"Own has its own {hook}, but"):
        refuse_ignored_hooks(with_hook(Manifest, hook)())


class WithALoader(Subclass):
    def train_dataloader(self):
        return []


class WrappedWithAHook(Plain, LightningModule):
    def on_train_epoch_start(self):
        pass


class Doubling(Subclass):
    def on_after_batch_transfer(self, batch, index):
        return batch | {"array": 2 * batch["array"]}


class DoublingInForward(Subclass):
    def forward(self, batch):
        return super().forward(batch | {"array": 2 * batch["array"]})


class WithOwnValidation(Subclass):
    def validation_step(self, batch, index):
        self.log("validation/size", batch["array"].abs().mean(), batch_size=1)


class WithMoreValidation(WithOwnValidation):
    def validation_step(self, batch, index):
        super().validation_step(batch, index)
        Subclass.validation_step(self, batch, index)


class Preparing(Subclass):
    def prepare_data(self):
        self.scale = 1

    def on_train_epoch_start(self):
        assert self.scale

    def on_train_epoch_end(self):
        pass


@pytest.mark.parametrize(
    ("model", "advice", "followed", "settings"),
    [
        (WithALoader, "Set data.batch_size", Subclass, {"data.batch_size": 4}),
        (WrappedWithAHook, "subclass Classifier", Preparing, {}),
        (Doubling, "Move it to the model's forward", DoublingInForward, {}),
        (WithOwnValidation, r"Call super\(\)", WithMoreValidation, {"protocol.validation": 0.5}),
    ],
)
def test_a_run_refuses_it_and_the_advice_works(model, advice, followed, settings, train):  # noqa: F811
    with pytest.raises(mer.UserError, match=advice):
        train(model, settings)
    assert len(train(followed, settings).predictions) == 72


class OwnStepAndEnd(OwnStep):
    def on_train_epoch_end(self):
        pass


def test_an_own_end_of_an_epoch_does_not_turn_off_ours(train):  # noqa: F811
    assert train(Preparing).curves["train/loss"].tolist() == train(Subclass).curves["train/loss"].tolist()
    with pytest.raises(mer.BadSetting, match="own training_step"):
        train(OwnStepAndEnd, {"data.balance": True})


class Holding(nn.Module):
    def __init__(self, library="v2"):
        super().__init__()
        self.steps = {
            "v1": lambda: v1.Compose([v1.RandomApply([v1.RandomHorizontalFlip()])]),
            "v2": lambda: v2.Compose([v2.RandomChoice([v2.Identity(), v2.RandomVerticalFlip()])]),
            "kornia": lambda: kornia.ImageSequential(kornia.RandomHorizontalFlip()),
        }[library]()

    def forward(self, pictures):
        return self.steps(pictures)


FLIPS = [f"torchvision.transforms{api}.Random{way}Flip" for api in ("", ".v2") for way in ("Horizontal", "Vertical")]
FLIPS += [{"class_path": f"{__name__}.Holding", "init_args": {"library": one}} for one in ("v1", "v2", "kornia")]


@pytest.mark.parametrize("flip", FLIPS, ids=str)
def test_no_flip_trains_on_flow_though_its_model_loads(flip):
    Augmentations([flip], Recipe("still")).refuse_misapplied()
    on_flow = Augmentations([flip], Recipe("map"))
    with pytest.raises(mer.BadSetting, match="without reversing"):
        on_flow.refuse_misapplied()
    beside_points = Augmentations([flip], Recipe(["onset", "landmarks"]))
    with pytest.raises(mer.BadSetting, match="leave the landmarks"):
        beside_points.refuse_misapplied()


@pytest.fixture
def quick(faces):
    return {"data.root": faces[0], "protocol.only": "s1", "trainer.max_epochs": 1, "trainer.accelerator": "cpu"}


def test_a_run_refuses_a_flip_and_mirrors_instead(quick, tmp_path):
    with pytest.raises(mer.BadSetting, match=r"Use --model\.mirror true"):
        mer.train(settings=quick | {"model.augmentations": FLIPS[:1]}, model="Linear", out=tmp_path / "flip")
    mer.train(settings=quick | {"model.mirror": True}, model="Linear", out=tmp_path / "mirror")


class OnAFace(nn.Sequential):
    def __init__(self, num_classes):
        super().__init__(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(4, num_classes))


@pytest.mark.parametrize("name", ["onset", "still"])
def test_a_face_is_not_enlarged_but_a_stored_model_still_predicts(name, quick, tmp_path, monkeypatch):
    large = quick | {"preprocess.inputs": name, f"preprocess.{name}.size": [224, 224]}
    with pytest.raises(mer.BadSetting, match="only enlarge") as caught:
        mer.train(settings=large, model=OnAFace, out=tmp_path / "refused")
    setting, *size = re.search(r"Set --(\S+) '\[(\d+), (\d+)\]'", str(caught.value)).groups()
    mer.train(settings=large | {setting: list(map(int, size))}, model=OnAFace, out=tmp_path / "advised")
    with monkeypatch.context() as earlier:
        earlier.setattr(ClipDataModule, "refuse_enlarging", lambda self: None)
        stored = mer.train(settings=large, model=OnAFace, out=tmp_path / "stored")
    assert len(mer.predict(quick["data.root"].parent / "s1/clip1", stored, fps=100, cropped=True)) == 1
    mer.explain(stored, out=tmp_path / "why.html", clips=1)


def test_a_cropped_still_is_resized_from_its_own_pixels(tmp_path):
    row = {"path": save_image(tmp_path / "a.png", texture(300, 300).astype(np.uint8)), "subject": "a", "label": "x"}
    recipe = Recipe.from_dict(Recipe("still").to_dict() | {"still": {"size": [224, 224]}})
    Manifest(write_rows(tmp_path / "clips.csv", [row | {"cropped": True}]), recipe=recipe).refuse_enlarging()


def test_two_ranks_take_the_steps_of_one_process_with_a_plain_mean(table, tmp_path):  # noqa: F811
    table[:-1].to_csv(tmp_path / "clips.csv", index=False)  # so the last batch has five clips, and one copy
    flags = "--model=tests.models.test_methods.WithAMean", f"--data.root={tmp_path / 'clips.csv'}"
    flags += "--data.balance=false", "--data.batch_size=8", "--protocol.only=[s0]", "--trainer.max_epochs=3"
    flags += "--trainer.accelerator=cpu", "--launch.threads=1"
    for count in (1, 2):
        more = f"--trainer.devices={count}", f"--out={tmp_path / str(count)}"
        run(*MER, "train", *flags, *more, env=os.environ | {"PYTHONPATH": str(ROOT)})
    one, two = (weights(next(tmp_path.glob(f"{count}/seed_0/held_out*"))) for count in (1, 2))
    torch.testing.assert_close(two, one, atol=1e-6, rtol=0)
