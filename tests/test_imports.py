"""A short command's time is mostly its imports, so each must leave out the slow ones that it does not need."""

import json
import sys

import numpy as np
import pytest

from mer_lightning import models
from mer_lightning.import_paths import name_of
from mer_lightning.models.baselines.shallow import RCNA
from mer_lightning.models.builtin import shipped
from mer_lightning.models.checkpoint import read_checkpoint
from mer_lightning.models.loading import load_models
from mer_lightning.preprocess.generated import generated_batch
from tests import layouts
from tests.drawn_faces import animate, draw_face, pulse
from tests.helpers import run, save_video

FOR_TRAINING = {"lightning", "torchmetrics", "torch._dynamo", "torchvision", "timm", "sklearn", "optuna", "wandb"}
FOR_SCORES_AND_FIGURES = {"pandas", "scipy", "matplotlib"}


def imported_by(*arguments):
    code = "import atexit, json, sys; atexit.register(lambda: print(json.dumps(list(sys.modules))))"
    code += "; import mer_lightning.cli as cli; cli.main()"
    return set(json.loads(run(sys.executable, "-c", code, *arguments).stdout.splitlines()[-1]))


@pytest.fixture
def smile(tmp_path):
    rng = np.random.default_rng(0)
    return save_video(tmp_path / "smile.avi", list(animate(draw_face(rng), {12: 3 * pulse(20, 10)}, rng)))


@pytest.mark.parametrize("command", [[], ["predict"], ["spot"]])
def test_help_imports_no_torch(command):
    assert not imported_by(*command, "--help") & {"torch", *FOR_TRAINING, *FOR_SCORES_AND_FIGURES}


def test_inspect_imports_no_torch(tmp_path):
    assert not imported_by("inspect", "samm", layouts.samm(tmp_path)) & {"torch", *FOR_TRAINING}


@pytest.mark.parametrize("command", ["compare", "status"])
def test_reading_a_run_imports_no_torch(command, tiny, tmp_path, mer):
    mer("train", *tiny, f"--out={tmp_path / 'run'}")
    page = [f"--out={tmp_path / 'page.html'}"] if command == "compare" else []
    assert not imported_by(command, tmp_path / "run", *page) & {"torch", *FOR_TRAINING}


@pytest.mark.parametrize("command", ["predict", "spot"])
def test_the_built_in_model_imports_no_lightning(command, smile, tmp_path):
    page = [f"--out={tmp_path / 'page.html'}"] if command == "spot" else []
    assert not imported_by(command, smile, "--cropped", *page) & {*FOR_TRAINING, *FOR_SCORES_AND_FIGURES}


def test_models_that_are_no_networks_import_no_lightning():
    code = "import sys; from mer_lightning.models import Estimator, MapSVM, Trained; print('lightning' in sys.modules)"
    assert run(sys.executable, "-c", code).stdout == "False\n"


def test_a_shipped_model_has_its_short_name_however_it_was_imported():
    assert name_of(RCNA) == "mer_lightning.models.RCNA"


def test_a_loaded_action_net_answers_like_the_one_that_trains():
    checkpoint = read_checkpoint(shipped.WEIGHTS)
    trainable = models.ActionNet(**checkpoint["hyper_parameters"]).eval()
    trainable.load_state_dict(checkpoint["state_dict"])
    (loaded,) = load_models(shipped.WEIGHTS)
    batch = generated_batch(loaded.recipe, 3, 1)
    expected, found = ({name: one.tolist() for name, one in m.predict_step(batch).items()} for m in (trainable, loaded))
    assert found == expected
