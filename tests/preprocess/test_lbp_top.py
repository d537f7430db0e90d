import itertools

import numpy as np
import pytest
import torch

import mer_lightning as mer
from mer_lightning.errors import BadSetting
from mer_lightning.preprocess.inputs import FaceBatch
from mer_lightning.preprocess.inputs.lbp_top import LBPTOP
from mer_lightning.preprocess.recipe import Recipe


def computed(part, videos):
    return part.compute(FaceBatch(torch.tensor(videos.copy()).float()[:, None], None, None), Recipe())


def literal(video, radius):
    """Of 8x11 pixels in 3x3 blocks, each of which has 2x3 of the inner ones."""
    counts = np.zeros((3, 3, 3, 16))
    for t, y, x in itertools.product(range(radius, len(video) - radius), range(1, 7), range(1, 10)):
        left, right = video[t, y, x - 1], video[t, y, x + 1]
        above, below = video[t, y - 1, x], video[t, y + 1, x]
        earlier, later = video[t - radius, y, x], video[t + radius, y, x]
        planes = (right, above, left, below), (right, earlier, left, later), (below, earlier, above, later)
        for plane, neighbours in enumerate(planes):
            code = sum(2**bit for bit, neighbour in enumerate(neighbours) if neighbour >= video[t, y, x])
            counts[plane, (y - 1) // 2, (x - 1) // 3, code] += 1
    return (counts / counts.sum(3, keepdims=True)).reshape(3, 9, 16)


@pytest.mark.parametrize("radius", [1, 4])
def test_the_histograms_and_their_mirror_image_are_those_counted_pixel_by_pixel(radius):
    videos = np.random.default_rng(0).integers(250, 256, (2, 10, 8, 11))  # few values, so that many are equal
    part = LBPTOP(blocks=3, time_radius=radius)
    batch = computed(part, videos)
    np.testing.assert_allclose(batch["lbp_top"], [literal(video, radius) for video in videos], atol=1e-6)
    mirrored = [literal(video[..., ::-1], radius) for video in videos]
    np.testing.assert_allclose(part.mirror(batch)["lbp_top"], mirrored, atol=1e-6)


def test_the_preset_computes_each_clip_once_for_all_folds_and_runs(faces, tmp_path, monkeypatch):
    counts, compute = [], LBPTOP.compute
    monkeypatch.setattr(LBPTOP, "compute", lambda *given: counts.append(len(given[1].frames)) or compute(*given))
    settings = {"data": "Manifest", "data.root": faces[0], "data.cache": str(tmp_path / "cache")}
    runs = [mer.train("lbp_top", settings | {"model.C": cost}, out=tmp_path / str(cost)) for cost in (1000, 10)]
    assert sum(counts) == runs[0].metrics["n"] == runs[1].metrics["n"] == 9


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"preprocess.window.frames": 8}, "at least 9, not 8"),
        ({"preprocess.lbp_top.blocks": 500}, "too many"),
        ({"preprocess.lbp_top.time_radius": 0}, "must be positive"),
    ],
)
def test_settings_that_leave_a_block_empty_are_refused(settings, message, faces, tmp_path):
    with pytest.raises(BadSetting, match=message):
        mer.train("lbp_top", {"data": "Manifest", "data.root": faces[0]} | settings, out=tmp_path / "run")
