import csv
import json

import cv2
import numpy as np
import pytest

from mer_lightning import drawn_faces
from mer_lightning.clip import Clip
from mer_lightning.inference import scan
from mer_lightning.io.footage import open_footage
from mer_lightning.preprocess.faces.track import Finder
from tests.helpers import save_video

EVENTS = [(40, 45, 53, 4), (118, 124, 131, 12), (200, 220, 245, 1)]  # onset, apex, offset, action unit


@pytest.fixture(scope="module")
def long_video(tmp_path_factory):
    """Three expressions on a head that sways, and a last second with no face."""
    rng, length = np.random.default_rng(1), 300
    units = {
        unit: np.pad(drawn_faces.pulse(end - start + 1, apex - start), (start, length - end - 1)) * 1.5
        for start, apex, end, unit in EVENTS
    }
    frames = []
    for i, frame in enumerate(drawn_faces.animate(drawn_faces.draw_face(rng), units, rng)):
        sway = cv2.getRotationMatrix2D((40, 60), 2.5 * np.sin(i / 15), 1)
        frames.append(cv2.warpAffine(frame, sway, (80, 96), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE))
    return save_video(tmp_path_factory.mktemp("long") / "<b>.avi", frames + [np.full((96, 80), 99, np.uint8)] * 30)


def overlap(event, start, end):
    shared = min(event["offset"], end) - max(event["onset"], start) + 1
    return shared / (max(event["offset"], end) - min(event["onset"], start) + 1)


def test_it_finds_and_classifies_the_expressions_of_a_moving_head(final, long_video, tmp_path, mer):
    command = "spot", final, long_video, "--cropped", f"--out={tmp_path / 'p.html'}"
    result = json.loads(mer(*command, "--json"))
    for event, (start, apex, end, _) in zip(result["events"], EVENTS, strict=True):
        assert overlap(event, start, end) > 0.6 and abs(event["apex"] - apex) <= 3
        assert event["time"] == pytest.approx(event["apex"] / 30, abs=1e-3)
    assert [(stretch["first"], stretch["last"]) for stretch in result["no_face"]] == [(300, 329)]
    marks = [f"--{name}={result['events'][1][name]}" for name in ("onset", "apex", "offset")]
    (alone,) = json.loads(mer("predict", final, long_video, "--cropped", "--json", *marks))
    assert alone["probabilities"] == pytest.approx(result["events"][1]["probabilities"])
    table = list(csv.DictReader(mer(*command).splitlines()))
    assert [int(row["apex"]) for row in table] == [event["apex"] for event in result["events"]]


def test_it_plots_them(final, long_video, tmp_path, mer, browse):
    mer("spot", final, long_video, "--cropped", f"--out={tmp_path / 'p.html'}")
    page = browse(tmp_path / "p.html")
    assert page.locator(".js-plotly-plot").count() == 2 and "<b>.avi" in page.locator("h1").inner_text()


def test_chunks_neither_lose_nor_repeat_an_event_and_the_curve_stays_bounded(long_video, monkeypatch):
    monkeypatch.setattr(scan, "_CHUNK_SECONDS", 124 / 30 / 2)  # a boundary falls on an apex
    monkeypatch.setattr(scan, "_MOST_POINTS", 20)
    found = scan.scan(open_footage(Clip("", None, "", None, long_video)), Finder(cropped=True))
    for event, (start, _, end, _) in zip(found.events, EVENTS, strict=True):
        assert overlap({"onset": event.onset.position, "offset": event.offset.position}, start, end) > 0.6
    assert len(found.motion) <= 40


def test_real_footage(final, real_data, tmp_path, mer):
    smile, nobody = (
        json.loads(mer("spot", final, real_data / "videos" / name, "--json", f"--out={tmp_path / 'p.html'}"))
        for name in ("single_face.mp4", "no_face.mp4")
    )
    assert any(event["onset"] < 30 < event["offset"] for event in smile["events"])
    assert (nobody["events"], nobody["notes"]) == ([], ["no face was found in it"])
