"""Every shipped model and every input goes through training, mirroring, saving and prediction alike."""

import numpy as np
import pytest
import torch
from torch import nn

import mer_lightning as mer
from mer_lightning import models
from mer_lightning.config.layers import Layer
from mer_lightning.config.resolve import resolve
from mer_lightning.data import Manifest
from mer_lightning.io.pictures import read_image
from mer_lightning.preprocess.recipe import INPUTS
from tests.helpers import rows, save_image, write_rows


class Flat(nn.Module):
    def __init__(self, num_classes):
        super().__init__()
        self.head = nn.LazyLinear(num_classes)

    def forward(self, batch):
        return self.head(torch.cat([values.flatten(1) for values in batch.values()], 1) / 255)


SMALL = {"preprocess.align.size": [32, 32], "preprocess.video_size": [8, 8], "trainer.max_epochs": 1}
INCEPTION = {"model.pretrained": None, "model.size": 107}
MODELS = {
    "ActionNet": {},
    "AppearanceNet": {},
    "DS3DCNN": {},
    "Linear": {"preprocess.map.size": [12, 10]},
    "STSTNet": {"preprocess.map.size": [40, 32]},
    "OFFApexNet": {"preprocess.map.size": [40, 32]},
    "SSSNet": {},
    "RCNA": {"model.width": 4},
    "ResNet18": {"model.pretrained": None},
    "HTNet": {"model.width": 8, "model.depths": [1, 1, 2], "preprocess.map.size": [20, 24]},
    "MapSVM": {"model.noise": [1], "model.steps": 2},
    "Inception": INCEPTION,
    "SwarmInception": INCEPTION | {"model.cycles": 1, "preprocess.window.frames": 6},
    "LandmarkGraph": {"preprocess.window.frames": 3},
    "timm/test_resnet": {"preprocess.inputs": "still", "preprocess.still.colour": True},
    "torchvision/resnet18": {"data.batch_size": 5},  # its last batch has one clip
    "sklearn.svm.SVC": {"preprocess.inputs": ["map", "onset"]},
}
RECIPES = {name: {"preprocess.inputs": name} for name, cls in INPUTS.items() if not cls.is_timed} | {
    "landmarks": {"preprocess.inputs": "landmarks", "preprocess.window.frames": 3},
    "a map in pixels": {"preprocess.inputs": "map", "preprocess.map": {"scale": "pixels", "size": [16, 16]}},
    "colour frames": {"preprocess.inputs": "frames", "preprocess.frames.colour": True},
    "several": {"preprocess.inputs": ["map", "onset", "still"], "preprocess.onset.colour": True},
}


def distance(one, other):
    """Away from the borders, where Farneback is lopsided, and so apart from each channel's scale."""
    inner = (values[..., 3:-3, 3:-3].flatten(2) for values in (one, other))
    first, second = ((values - values.mean(2, True)) / values.std(2, keepdim=True) for values in inner)
    return (first - second).abs().mean()


def test_no_shipped_model_is_left_out():
    adapters_and_bases = {"Model", "Classifier", "Network", "Estimator", "Trained"}
    spotters = {"Spotter", "Rules", "SOFTNet", "TCN"}  # which training/test_spotters.py has
    assert set(models.__all__) - adapters_and_bases - spotters <= set(MODELS)


@pytest.fixture
def arrays(faces, tmp_path):
    table = rows(faces[0])
    for number, row in enumerate(table):
        np.save(tmp_path / f"{number}.npy", np.random.default_rng(number).normal(size=(2, 5, 3)))
        row |= {"path": f"{number}.npy", "apex": ""}
    return write_rows(tmp_path / "arrays.csv", table)


def assert_it_predicts_what_it_scored(model, settings, manifest, out):
    run = mer.train(None, SMALL | settings | {"data.root": manifest, "protocol.only": "s1"}, model=model, out=out)
    scored, row = run.predictions.iloc[0], rows(manifest)[0]
    apex = int(row["apex"]) if row["apex"] else None
    (predicted,) = mer.predict(manifest.parent / row["path"], run, fps=100, cropped=True, apex=apex).to_dict("records")
    assert predicted["prediction"] == scored["prediction"]
    for name in ("p_negative", "p_positive", "p_surprise"):
        assert predicted[name] == pytest.approx(scored[name], abs=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_a_model(name, faces, tmp_path):
    mirror = {} if name in ("MapSVM", "sklearn.svm.SVC") else {"model.mirror": True}
    assert_it_predicts_what_it_scored(name, MODELS[name] | mirror, faces[0], tmp_path)


@pytest.mark.parametrize("name", RECIPES)
def test_an_input(name, faces, arrays, tmp_path):
    manifest = arrays if name == "array" else faces[0]
    assert_it_predicts_what_it_scored(
        Flat, RECIPES[name] | {"model.mirror": name != "array"}, manifest, tmp_path / "run"
    )


@pytest.mark.parametrize("name", [name for name in RECIPES if name not in ("array", "landmarks")])
def test_an_input_is_float32_in_its_range_and_mirrors_as_the_clip_does(name, faces, tmp_path):
    row = rows(faces[1])[0]
    for frame in (faces[1].parent / row["path"]).iterdir():
        save_image(tmp_path / "as_is" / frame.name, read_image(frame))
        save_image(tmp_path / "mirrored" / frame.name, read_image(frame)[:, ::-1])
    table = [row | {"path": path, "subject": path} for path in ("as_is", "mirrored")]
    settings = RECIPES[name] | {"model": "sklearn.svm.SVC", "preprocess.align.register": None}
    recipe = resolve([Layer(settings)]).recipe
    data = Manifest(str(write_rows(tmp_path / "m.csv", table)), recipe=recipe)
    (batch,), (of_mirrored_clip,) = data.batches([0]), data.batches([1])
    mirrored = recipe.mirrored(batch)
    assert list(mirrored) == recipe.model_keys()
    for part in recipe.parts:
        for key in part.model_keys(recipe):
            values, expected = batch[key], of_mirrored_clip[key]
            assert values.dtype == torch.float32 and values.shape[1:] == recipe.shapes()[key]
            assert not part.value_range or part.value_range[0] <= values.min() < values.max() <= part.value_range[1]
            assert distance(mirrored[key], expected) < 0.1 * distance(values, expected)
