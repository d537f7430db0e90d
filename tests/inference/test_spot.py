import csv
import json
import shutil

import cv2
import numpy as np
import pytest

import mer_lightning as api
from mer_lightning.clip import Clip
from mer_lightning.inference import scan
from mer_lightning.preprocess.faces.track import Finder
from mer_lightning.video.footage import open_footage
from tests import drawn_faces
from tests.helpers import save_video, write_rows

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
    assert [row["kind"] for row in table] == ["micro", "micro", "macro"]


def test_the_built_in_model_is_the_default_and_its_table_can_be_scored(long_video, tmp_path, mer):
    table = mer("spot", "--cropped", long_video, f"--out={tmp_path / 'p.html'}")
    released = "onset,apex,offset,time,prediction,p_negative,p_positive,p_surprise,p_none"
    assert table.startswith(f"{released},kind,units,video,start,end,warning\n")
    (tmp_path / "events.csv").write_text(table)
    rows = [{"video": long_video.name, "onset": start, "offset": end, "kind": "micro"} for start, _, end, _ in EVENTS]
    truth = write_rows(tmp_path / "truth.csv", rows[:2])
    scores = json.loads(mer("score", tmp_path / "events.csv", f"--truth={truth}", "--json"))
    frame = api.spot(long_video, cropped=True)
    assert scores["tp"] == api.score(frame, truth=truth)["tp"] == (frame["prediction"][:2] != "none").sum()


def test_its_page_shows_them_though_no_browser_plays_the_video(final, long_video, tmp_path, mer, browse):
    shutil.copy(long_video, tmp_path)  # the page also looks beside itself, and a miss would count as an error
    result = json.loads(mer("spot", final, long_video, "--cropped", "--json", f"--out={tmp_path / 'p.html'}"))
    page = browse(tmp_path / "p.html")
    assert "<b>.avi" in page.inner_text("h1") and f"{final} (DS3DCNN)" in page.inner_text("#about")
    assert page.locator("#events .answer").all_inner_texts() == [event["prediction"] for event in result["events"]]
    assert page.locator(".mark").count() == 3 and page.locator(".no-face").count() == 1
    assert "cannot play it" in page.inner_text("#no-video") and page.is_visible("#apex img")


def test_a_page_that_cannot_be_written_is_refused_before_the_video_is_read(final, tmp_path, refusal):
    (tmp_path / "p.html").mkdir()
    assert "cannot be written" in refusal("spot", final, tmp_path / "absent.mp4", f"--out={tmp_path / 'p.html'}")


def test_the_curve_is_the_same_in_chunks_and_stays_bounded(long_video, monkeypatch):
    footage = open_footage(Clip("", None, "", None, long_video))
    whole = scan.scan(footage, Finder(cropped=True))
    monkeypatch.setattr(scan, "_CURVE_CHUNK", 4)
    chunked = scan.scan(footage, Finder(cropped=True))
    assert len(whole.motion) == 301 and chunked.motion == whole.motion
    monkeypatch.setattr(scan, "_MOST_POINTS", 20)
    chunked.add_motion([(11.0, 0.0)])
    assert len(chunked.motion) <= 40


def test_real_footage(final, real_data, tmp_path, mer):
    smile, nobody = (
        json.loads(mer("spot", final, real_data / "videos" / name, "--json", f"--out={tmp_path / 'p.html'}"))
        for name in ("single_face.mp4", "no_face.mp4")
    )
    (event,) = smile["events"]
    assert event["onset"] < 20 and event["offset"] > 65
    assert (nobody["events"], nobody["notes"]) == ([], ["no face was found in it"])


@pytest.mark.parametrize(("model", "name"), [("sklearn.svm.SVC", "SVC"), ("nets.Net", "nets.Net")])
def test_the_page_names_what_an_adapter_wraps(model, name, project, faces, tmp_path, mer):
    (tmp_path / "nets.py").write_text(
        "from torch import nn\n"
        "def Net(num_classes): return nn.Sequential(nn.Flatten(), nn.Linear(3 * 28 * 28, num_classes))\n"
    )
    data = "--data=Manifest", f"--data.root={faces[0]}", "--preprocess.inputs=map"
    epochs = ["--trainer.max_epochs=1"] if model == "nets.Net" else []
    mer("train", f"--model={model}", *data, *epochs, "--final", "--out=run")
    mer("spot", "run", save_video(tmp_path / "a.avi", [np.zeros((32, 32), np.uint8)] * 3))
    assert f"<b>run</b> ({name})" in (tmp_path / "a.avi.spot.html").read_text()
