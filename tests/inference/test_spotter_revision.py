"""A folder of spotted videos is resumed only by the same revision of the spotter, so other events need a new one.

If a change moves these events on purpose, raise `REVISION` in preprocess/spotting/scanner.py, and list them here.
"""

import pytest

import mer_lightning as api
from mer_lightning.preprocess.spotting.scanner import REVISION
from tests.helpers import save_video
from tests.inference.drawn import expressing

# By revision: each event's onset, apex, offset, kind and strength.
DRAWN = {2: [(20, 25, 32, "micro", 0.0237), (57, 72, 92, "macro", 0.0184), (120, 123, 128, "micro", 0.0147)]}
REAL = {2: [(16, 41, 71, "macro", 0.2427)]}


def assert_same_events(found, stored):
    assert found[["onset", "apex", "offset", "kind"]].values.tolist() == [list(event[:-1]) for event in stored]
    assert found["strength"].tolist() == pytest.approx([event[-1] for event in stored], rel=0.02)


def test_this_revision_finds_its_stored_events_on_a_drawn_face(tmp_path):
    frames = expressing(150, [(20, 25, 32, 12), (55, 72, 95, 1), (120, 123, 128, 4)])
    assert_same_events(api.spot(save_video(tmp_path / "drawn.avi", frames), cropped=True), DRAWN[REVISION])


def test_this_revision_finds_its_stored_events_on_a_real_face_that_it_must_follow(real_data):
    assert_same_events(api.spot(real_data / "videos/single_face.mp4"), REAL[REVISION])
