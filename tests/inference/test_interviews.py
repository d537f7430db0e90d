"""Many videos in one command, their traces, and their ELAN files."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import pandas as pd
import pytest
from pympi.Elan import Eaf

import mer_lightning as api
from mer_lightning.cli import main
from mer_lightning.clip import Clip
from mer_lightning.inference import spot
from mer_lightning.inference.scan import Trace
from mer_lightning.preprocess import threads
from mer_lightning.preprocess.faces import head
from mer_lightning.preprocess.spotting.follow import Sample
from mer_lightning.video.footage import Footage
from tests.helpers import portrait, run, save_video
from tests.inference.drawn import expressing

VIDEOS = "p1/talk.avi", "p2/talk.avi"


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """Two videos of one name, with an expression each. The first ends without a face."""
    folder = tmp_path_factory.mktemp("recordings")
    save_video(folder / VIDEOS[0], [*expressing(70, [(28, 34, 42, 12)], 2), *[np.full((96, 80), 99, np.uint8)] * 10])
    save_video(folder / VIDEOS[1], expressing(70, [(32, 38, 46, 4)], 2))
    (folder / "<i>broken.mp4").write_bytes(b"no video")
    return folder


@pytest.fixture
def here(recordings, tmp_path, monkeypatch):
    shutil.copytree(recordings, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_bad_files_are_named_and_the_rest_get_a_table_and_pages(final, here, capsys, monkeypatch, mer, browse):
    alone = [mer("spot", final, video, "--cropped", "--out=alone.html").splitlines() for video in VIDEOS]
    monkeypatch.setattr(threads, "usable_cores", lambda: 2)
    with pytest.raises(SystemExit, match=r"2 of 4 videos could not be read:\n  gone.mp4: it does not exist\n  <i>"):
        main(["spot", str(final), "gone.mp4", VIDEOS[0], "<i>broken.mp4", VIDEOS[1], VIDEOS[1], "--cropped"])
    table = capsys.readouterr().out
    assert table.splitlines() == [*alone[0], *alone[1][1:]]
    rows = list(csv.DictReader(io.StringIO(table)))
    assert {row["video"] for row in rows} == set(VIDEOS)
    assert all(float(row["end"]) == pytest.approx(int(row["offset"]) / 30, abs=1e-3) for row in rows)

    page = browse(here / "index.spot.html")
    assert "<i>broken.mp4: " in page.inner_text("#failed")
    name, length, face, *_ = page.locator("#videos tbody tr").first.locator("td").all_inner_texts()
    assert (name, length) == (VIDEOS[0], "0:03") and face in ("87%", "88%")  # 70 of 80 frames
    links = [link.get_attribute("href") for link in page.locator("#videos a").all()]
    assert links == ["talk.avi.spot.html", "p2_talk.avi.spot.html"]
    assert all((here / link).is_file() for link in links)


def test_a_list_from_python_with_its_pages_in_another_folder(final, here):
    table = api.spot([*VIDEOS, "gone.mp4"], final, cropped=True, out="pages/all.html")
    assert set(table["video"]) == set(VIDEOS) and {"start", "end", "warning"} <= set(table)
    assert table.attrs["errors"] == {"gone.mp4": "it does not exist"} and table.attrs["no_face"][VIDEOS[0]]
    assert len(list(here.glob("pages/*.html"))) == 3
    with pytest.raises(api.UnusableClip, match="1 of 1 videos"):
        api.spot(["gone.mp4"], final)


def test_a_missing_first_video_is_not_taken_for_the_model(here, refusal):
    assert "2 of 2 videos" in refusal("spot", "gone.mp4", "<i>broken.mp4")


def test_traces_have_every_frame_and_the_probabilities_of_its_event(final, here, mer, refusal):
    command = "spot", final, *VIDEOS, "--cropped", "--json", "--traces=traces.csv"
    results = json.loads(mer(*command))
    saved = pd.read_csv("traces.csv")
    table = api.traces(VIDEOS, final, cropped=True)
    classes = [f"p_{name}" for name in results[0]["classes"]]
    assert list(table) == ["video", "frame", "time", "face", "motion", *classes] == list(saved)[:-1]
    pd.testing.assert_frame_equal(saved[list(table)].astype(table.dtypes), table, atol=1e-5)

    first = table[table["video"] == VIDEOS[0]]
    assert first["frame"].tolist() == list(range(80)) and first["time"].tolist()[30] == 1
    assert first["face"].tolist() == first["motion"].notna().tolist() == [True] * 70 + [False] * 10
    assert abs(first["motion"].idxmax() - 34) <= 2
    event = results[0]["events"][-1]
    inside = first["frame"].between(event["onset"], event["offset"])
    assert np.allclose(first.loc[inside, classes], list(event["probabilities"].values()))
    assert first.loc[~first["face"], classes].isna().all(axis=None)

    before = Path("traces.csv").read_bytes()
    refusal("spot", final, "gone.mp4", "<i>broken.mp4", "--traces=traces.csv")
    assert Path("traces.csv").read_bytes() == before
    assert "p1/talk.avi, which would be lost" in refusal("spot", final, VIDEOS[1], "--traces=traces.csv")
    Path("traces.csv").write_bytes(before.replace(b"talk", b"chat"))
    assert "has been edited" in refusal(*command)


@pytest.mark.parametrize(
    ("by_appearance", "expected"), [(True, [0.25] * 2 + [0.5] * 4), (False, [1] * 4 + [np.nan] * 2)]
)
def test_skipped_frames_repeat_the_last_and_only_the_built_in_model_reads_single_frames(by_appearance, expected):
    clip = Clip("", None, "", None, (), numbers=tuple(range(101, 107)))
    trace = Trace(clip, Footage(np.arange(6) / 200, None, None), ["positive", "none"], by_appearance, None)
    odds = {0: np.zeros(4), 2: np.array([-50, 0, -50, 0]), 4: np.array([0, 0, -50, -50])}
    trace.add([Sample(i, i / 200, "face", None, 1, 0, odds=values) for i, values in odds.items()])
    trace.finish([{"onset": 101, "offset": 104, "probabilities": {"positive": 1.0, "none": 0.0}}])
    columns = trace.columns()
    np.testing.assert_allclose(columns["p_positive"], expected)
    assert columns["face"].all() and columns["frame"][-1] == 106 and columns["time"][1] == 0.005


def test_roll_follows_a_turned_portrait_and_yaw_changes_its_sign_in_a_mirror(real_data, tmp_path):
    picture = cv2.resize(portrait(real_data)[0], (256, 256))
    turned = [cv2.warpAffine(picture, cv2.getRotationMatrix2D((128, 128), -i, 1), (256, 256)) for i in range(11)]
    videos = save_video(tmp_path / "a.avi", turned), save_video(tmp_path / "b.avi", [picture[:, ::-1].copy()] * 2)
    table = api.traces(videos, landmarks=real_data / "landmarker/face_landmarker.task")
    assert list(table)[-55:] == ["pitch", "yaw", "roll", *head.BLENDSHAPES]
    assert table["roll"][10] - table["roll"][0] == pytest.approx(10, abs=1.5)  # OpenCV's angles run anticlockwise
    assert table["yaw"][11] == pytest.approx(-table["yaw"][0], abs=3)


def test_pose_and_blendshapes_of_real_expressions(real_data):
    table = api.traces(real_data / "expressions/d3.mp4", landmarks=True).set_index("time")
    left_wink, right_wink, frown, surprise = (
        table.loc[start:end].mean(numeric_only=True) for start, end in ((0.25, 0.65), (1.15, 1.6), (7.7, 9), (9.5, 11))
    )
    assert left_wink["eyeBlinkLeft"] > 0.3 > left_wink["eyeBlinkRight"]
    assert right_wink["eyeBlinkRight"] > 0.3 > right_wink["eyeBlinkLeft"]
    assert frown["pitch"] < -8 and frown["yaw"] > 8  # lowered, and turned to the picture's right
    assert frown["browDownLeft"] > 0.25 > surprise["browDownLeft"] and surprise["jawOpen"] > 0.25 > frown["jawOpen"]


def test_elan_files_are_linked_are_no_truth_until_edited_and_then_are_left_alone(final, here, mer, refusal):
    command = "spot", final, *VIDEOS, "--cropped", "--elan=elan"
    Path("events.csv").write_text(mer(*command))
    mer(*command)
    assert sorted(path.name for path in here.glob("elan/*")) == ["p2_talk.eaf", "talk.eaf"]
    media = ElementTree.parse("elan/p2_talk.eaf").find("HEADER/MEDIA_DESCRIPTOR").attrib
    assert (media["RELATIVE_MEDIA_URL"], media["MEDIA_URL"]) == ("../p2/talk.avi", (here / VIDEOS[1]).as_uri())
    events = pd.read_csv("events.csv")
    eaf = Eaf("elan/talk.eaf")
    start, end, label = eaf.get_annotation_data_for_tier("expression")[0]
    assert [start / 1000, end / 1000] == pytest.approx(events.loc[0, ["start", "end"]].tolist(), abs=1e-3)
    assert label == events["prediction"][0]
    assert "is no truth" in refusal("score", "events.csv", "--truth=elan")
    assert "is no truth" in refusal("inspect", "manifest", "elan")

    eaf.remove_tier("unchecked")
    eaf.add_annotation("expression", 100, 300, "surprise")
    eaf.to_file("elan/talk.eaf")
    edited = Path("elan/talk.eaf").read_bytes()
    mer(*command)
    assert Path("elan/talk.eaf").read_bytes() == edited and len(list(here.glob("elan/*.eaf"))) == 2
    scores = api.score("events.csv", truth="elan")
    counts = events["video"].value_counts()
    assert [scores[key] for key in ("tp", "fp", "fn", "unfinished")] == [counts[VIDEOS[0]], 0, 1, 1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--traces=t.xlsx"], "must end in .csv"),
        (["--face=top"], "must be left, right"),
        (["--landmarks"], "goes with --traces"),
        (["--traces=t.csv", "--landmarker=gone.task"], "gone.task is not here"),
        (["--elan=<i>broken.mp4"], "cannot be written"),
        (["--live", "--elan=elan"], "need a file"),
    ],
)
def test_mistakes(words, message, here, refusal):
    assert message in refusal("spot", VIDEOS[0], *words)


def test_a_job_goes_on_without_repeating_a_finished_video(here, mer, monkeypatch):
    monkeypatch.setattr(threads, "usable_cores", lambda: 1)
    spotted, real = [], spot.spot

    def counted(predictor, video, *others):
        spotted.append(str(video))
        if len(spotted) == 2:
            raise KeyboardInterrupt
        return real(predictor, video, *others)

    monkeypatch.setattr(spot, "spot", counted)
    command = "spot", *VIDEOS, "--cropped", "--traces=traces.csv"
    with pytest.raises(SystemExit, match="130"):
        main(command)
    resumed = mer(*command), Path("traces.csv").read_bytes()
    assert spotted == [*VIDEOS, VIDEOS[1]]
    shutil.rmtree(".spotted")
    assert (mer(*command), Path("traces.csv").read_bytes()) == resumed

    spotted += [""] * 5
    shutil.copy(VIDEOS[0], VIDEOS[1])
    mer(*command)
    mer(*command, "--fps=60")
    assert spotted[10:] == [VIDEOS[1], *VIDEOS]


def test_odd_names_are_spotted_and_the_list_keeps_earlier_videos(here, mer):
    names = "x" * 247 + ".avi", os.fsdecode(b"caf\xe9.avi")
    for name in names:
        shutil.copy(VIDEOS[1], name)
    mer("spot", *VIDEOS, "--cropped")
    done = run(sys.executable, "-m", "mer_lightning", "spot", *names, "--cropped", "--elan=elan", "--traces=t.csv")
    table = pd.read_csv(io.StringIO(done.stdout))
    assert table["video"].nunique() == len(list(here.glob("elan/*"))) == 2
    assert "Expressions in 4 videos" in Path("index.spot.html").read_text()


def test_events_and_traces_are_not_written_to_one_file(here):
    with Path("x.csv").open("w") as file:
        command = sys.executable, "-m", "mer_lightning", "spot", VIDEOS[0], "--traces=x.csv"
        done = subprocess.run(command, stdout=file, stderr=subprocess.PIPE, text=True, check=False)
    assert done.returncode == 1 and "Use two files" in done.stderr


def test_a_table_of_videos_gives_their_subjects(here, mer):
    Path("videos.csv").write_text(f"Video;Participant\n{VIDEOS[0]};anna\n{VIDEOS[1]};\n")
    events = pd.read_csv(io.StringIO(mer("spot", "videos.csv", "--cropped", "--elan=elan"))).fillna("")
    assert dict(zip(events["video"], events["subject"], strict=True)) == {VIDEOS[0]: "anna", VIDEOS[1]: ""}
    assert Eaf("elan/talk.eaf").tiers["expression"][2]["PARTICIPANT"] == "anna"
    events.to_csv("events.csv", index=False)
    Path("truth.csv").write_text(f"video,subject,onset,offset\n{VIDEOS[0]},anna,28,42\n")
    assert api.score("events.csv", truth="truth.csv")["tp"] == 1
