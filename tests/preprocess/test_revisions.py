"""The cache and unfinished runs are reused only by the same revision of the code, so other outputs need a new one.

If a change moves these outputs on purpose, raise the revision that the failure names, and store the new outputs in
revisions.json under the name that it gives.
"""

import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from mer_lightning import own_code
from mer_lightning.clip import Clip
from mer_lightning.data import ClipDataModule
from mer_lightning.models import MapSVM
from mer_lightning.models.map_svm import features
from mer_lightning.models.map_svm.features import generate
from mer_lightning.preprocess import cache
from mer_lightning.preprocess.faces.align import Align, usual_eyes
from mer_lightning.preprocess.faces.apex import peak
from mer_lightning.preprocess.faces.detect import Face
from mer_lightning.preprocess.faces.extract import extract_faces
from mer_lightning.preprocess.faces.window import Window
from mer_lightning.preprocess.generated import generated_faces
from mer_lightning.preprocess.inputs.landmarks import Landmarks
from mer_lightning.preprocess.motion.flow import Flow, optical_flow
from mer_lightning.preprocess.motion.magnify import Magnify, magnify
from mer_lightning.preprocess.recipe import INPUTS, Recipe
from tests.drawn_faces import animate, draw_face, pulse

STORED = json.loads(Path(__file__).with_name("revisions.json").read_text())
TOLERANCE = 0.01  # as a share of an output's size; another processor rounds differently
SMALL = {"align": Align((48, 40)), "window": Window(frames=10)}
FRAMES = 12


def sketch(values):
    """Eight random projections, which together move by about the share by which the values do."""
    flat = np.asarray(values, np.float64).ravel()
    return np.random.RandomState(0).standard_normal((8, flat.size)) @ flat / np.sqrt(flat.size)


def assert_as_stored(
    stage, outputs, owner="REVISION in preprocess/cache.py", revision=cache.REVISION, tolerance=TOLERANCE
):
    name = f"{stage}, revision {revision}"
    now = np.array([sketch(one) for one in outputs])
    to_store = json.dumps({name: [[float(f"{value:.5g}") for value in row] for row in now]})
    assert name in STORED, f"Store {to_store}"
    stored = np.array(STORED[name])
    is_close = stored.shape == now.shape and all(
        np.linalg.norm(one - other) <= tolerance * np.linalg.norm(other) for one, other in zip(now, stored, strict=True)
    )
    assert is_close, f"The stage {stage} gives other outputs. Raise {owner}."


@pytest.fixture(scope="module")
def frames():
    rng = np.random.default_rng(0)
    return np.stack(list(animate(draw_face(rng), {12: 3 * pulse(FRAMES, 7)}, rng)))


@pytest.fixture
def clip(frames, tmp_path):
    files = tuple(tmp_path / f"{number}.png" for number in range(FRAMES))
    for file, frame in zip(files, frames, strict=True):
        cv2.imwrite(str(file), frame)
    return Clip("drawn", "s", "c", None, files, fps=30, cropped=True)


@pytest.mark.parametrize("register", ["face", "similarity", "homography", None])
def test_aligned_faces(register, clip, frames):
    """The eyes are levelled from a tilt, and the change from the first frame shows the registration."""
    eyes = Face(usual_eyes(*frames.shape[1:]) + np.array([[0, 1], [0, -1]]))
    align = Align((48, 40), register=register)
    faces = extract_faces(replace(clip, cropped=False), align, Window(frames=4), eyes, colour=True)
    grey = faces.frames.float()
    assert_as_stored(f"faces by {register}", [grey, grey - grey[0], faces.colours.float(), faces.times])


def test_the_spotted_apex(frames):
    assert_as_stored("apex", [[peak(torch.from_numpy(frames).float())]])


@pytest.mark.parametrize("bounded", [True, False])
def test_magnification(bounded, frames):
    video = torch.from_numpy(frames).float()[None, None]
    magnified = magnify(video, torch.arange(FRAMES)[None] / 30, Magnify(bounded=bounded))
    assert_as_stored("bounded magnification" if bounded else "magnification", [magnified - video])


@pytest.mark.parametrize("method", ["farneback", "lucas_kanade", "dis", "tvl1"])
def test_flow(method, frames):
    onset, apex = torch.from_numpy(frames[[0, 7]]).float()[:, None, None]
    tolerance = 0.05 if method == "tvl1" else TOLERANCE  # its iterations magnify the rounding
    assert_as_stored(f"flow by {method}", [optical_flow(onset, apex, Flow(method=method))], tolerance=tolerance)


@pytest.mark.parametrize("name", [name for name, cls in INPUTS.items() if name != "array" and not cls.is_timed])
def test_inputs(name, clip, tmp_path):
    recipe = Recipe(name, landmarks=Landmarks("files", 5), **SMALL)
    (part,) = recipe.parts
    np.save(tmp_path / "points.npy", np.random.RandomState(0).uniform(15, 30, (FRAMES, 5, 3)))
    faces = replace(
        generated_faces(part, recipe, 1),
        transforms=torch.eye(3).expand(1, 10, 3, 3),
        sizes=torch.tensor([48, 40]).expand(1, 10, 2),
        clips=[replace(clip, side_files={"landmarks": tmp_path / "points.npy"})],
    )
    computed = part.compute(faces, recipe)
    owner = f"{type(part).__name__}.revision or, if the flow has changed, REVISION in preprocess/cache.py"
    assert_as_stored(f"input {name}", computed.values(), owner, f"{cache.REVISION}.{part.revision}")


def test_the_maps_and_the_network_of_pre_training():
    torch.manual_seed(0)
    maps, _, strengths = generate(4, noise=1)
    with torch.no_grad():
        outputs = [maps - 0.5, strengths, *features.MotionNet()(maps)]
    owner = "REVISION in models/map_svm/features.py, and MapSVM.revision"
    assert_as_stored("pre-training", outputs, owner, f"{features.REVISION}.{MapSVM.revision}")


def test_a_new_revision_of_the_preprocessing_has_other_cache_entries(clip, tmp_path, monkeypatch):
    def entries():
        places = cache.Cache(tmp_path, Recipe("map"))
        return {places.faces_entry(clip, "window"), places.inputs_entry(clip)}

    assert ClipDataModule.revision == cache.REVISION
    before = entries()
    monkeypatch.setattr(cache, "REVISION", cache.REVISION + 1)
    assert before.isdisjoint(entries())


def test_a_new_revision_of_an_input_has_other_cache_entries_and_refuses_a_stored_run(
    clip, tiny, tmp_path, monkeypatch, mer, refusal, request
):
    request.addfinalizer(own_code.forget)
    command = "train", *tiny, "--protocol.only=[s1]", f"--out={tmp_path / 'run'}"
    mer(*command)
    before = cache.Cache(tmp_path, Recipe()).inputs_entry(clip)
    monkeypatch.setattr(INPUTS["streams"], "revision", 2, raising=False)
    assert "Streams gives other results" in refusal(*command)
    assert cache.Cache(tmp_path, Recipe()).inputs_entry(clip) != before
