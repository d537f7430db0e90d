"""Expressions that anyone can see, in real videos: large, held, repeated, or made while the head moves."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

import mer_lightning as mer
from mer_lightning.api.inference import load_predictor
from mer_lightning.clip import Clip
from mer_lightning.inference.spot import judge_event, spot, unsure_at
from mer_lightning.preprocess.compute import compute_inputs
from mer_lightning.preprocess.faces import appearance, track
from mer_lightning.preprocess.faces.track import Finder
from mer_lightning.preprocess.spotting.follow import Follower
from mer_lightning.video.footage import open_footage
from mer_lightning.video.frames import frames_of
from tests.helpers import ffmpeg, rows, save_video, write_rows

REST = [*range(12), *range(12, 0, -1)]
RISE = [*range(14, 39, 2)]


@pytest.fixture(scope="module")
def builtin():
    return load_predictor("builtin", None)


@pytest.fixture
def smile(real_data, tmp_path):
    """Makes a video of these frames of a real smile, which runs from frame 15 over 38 to 71."""
    footage = open_footage(Clip("", None, "", None, real_data / "videos/single_face.mp4"))
    frames = [footage.frame(position) for position in range(72)]
    return lambda numbers: save_video(tmp_path / "smile.avi", [frames[number] for number in numbers])


def emotions(result):
    return [event["prediction"] for event in result["events"] if event["prediction"] != "none"]


def test_smiles_in_quick_succession_are_each_found(builtin, smile):
    once = [*RISE, *[38] * 6, *RISE[::-1], 14, 14, 14]
    assert emotions(spot(builtin, smile([*REST, *once * 3, *REST]))[0]) == ["positive"] * 3


def test_a_smile_that_is_held_for_longer_than_frames_are_kept_is_one_event(builtin, smile):
    result, _ = spot(builtin, smile([*REST, *RISE, *[38, 39, 40, 39] * 75]))
    (event,) = result["events"]
    assert (event["prediction"], event["onset"]) == ("positive", pytest.approx(len(REST) + 2, abs=3))
    assert not event["warning"]  # since the look is plain


def test_a_smile_that_dips_is_not_taken_for_the_resting_face(smile):
    table = mer.predict(smile([*range(45, 10, -1), *range(10, 46)]))
    assert table["prediction"].fillna("positive").item() == "positive"


def test_half_smiles_on_either_side_are_positive(builtin, real_data):
    result, _ = spot(builtin, real_data / "expressions/d19.mp4")
    for start, end in (0.05, 1), (1.25, 2.15), (5.05, 6), (6.35, 7.4):
        assert [event["prediction"] for event in result["events"] if start < event["time"] < end] == ["positive"]


def test_predict_and_spot_agree_on_a_large_picture(real_data, tmp_path):
    video = ffmpeg("-i", real_data / "videos/single_face.mp4", "-vf", "scale=1280:720", tmp_path / "large.mp4")
    columns = ["prediction", "p_positive", "units"]
    assert mer.predict(video)[columns].values.tolist() == mer.spot(video)[columns].values.tolist()


@pytest.mark.parametrize("name", ["videos/WolfgangLanger_Pexels.mp4", "expressions/d12.mp4", "expressions/d3.mp4"])
def test_one_person_who_moves_is_followed_without_a_break(name, real_data):
    follower = Follower(Finder(cropped=False))
    footage = open_footage(Clip("", None, "", None, real_data / name))
    assert {follower.follow(frame)[0].stretch for frame in frames_of(footage, False)} == {(1, False)}


def test_events_after_a_cut_to_someone_else_say_so(builtin, real_data, smile, tmp_path):
    first = open_footage(Clip("", None, "", None, real_data / "videos/still_face.mp4")).frame(0)
    later = open_footage(Clip("", None, "", None, smile(range(72))))
    height, width = later.frame(0).shape
    other = cv2.resize(first, None, fx=height / len(first), fy=height / len(first))
    other = np.pad(other, ((0, 0), ((width - other.shape[1]) // 2, (width - other.shape[1] + 1) // 2)), "edge")
    result, _ = spot(builtin, save_video(tmp_path / "cut.avi", [other] * 10 + [*map(later.frame, range(72))]))
    assert "another person" in result["events"][0]["warning"]


def test_a_note_says_what_it_means_before_it_lists_a_few_times():
    note = unsure_at([float(second) for second in range(57)])
    assert note.startswith("check that it is the same person")
    assert note.endswith("2.00 s and 54 more times")


def test_appearance_has_no_say_in_a_clip_of_half_a_second(builtin, smile):
    video = smile([14, *[38] * 28, 14])
    held = {}
    for fps in (30, 60):
        clip, _ = builtin.open(video, fps, annotation=(0, 15, 29))
        held[fps] = compute_inputs(builtin.recipe, [builtin.faces(clip)], "cpu")["held"][0]
    assert held[30].tolist() == pytest.approx([0, 1, 0], abs=0.05)
    assert not held[60].any()


def test_the_appearance_network_ignores_brightness_and_draws_no_random_numbers():
    appearance._shipped.cache_clear()
    faces = torch.rand(2, 72, 60) * 200
    state = torch.get_rng_state()
    np.testing.assert_allclose(appearance.log_odds(faces), appearance.log_odds(faces + 50), atol=1e-3)
    assert torch.equal(state, torch.get_rng_state())


def test_fine_tuning_at_a_ruinous_rate_leaves_the_training_clips_as_right_as_they_were(own_faces, tmp_path):
    clips = rows(own_faces)
    write_rows(own_faces, [clip | {"label": "none"} for clip in clips[:2]] + clips[2:])
    labels = [clip["label"] for clip in rows(own_faces)]
    settings = {"data.root": own_faces, "final": True, "trainer.max_epochs": 1, "model.lr": 30}
    tuned = mer.train("finetune", settings, out=tmp_path / "run")
    before, after = ((mer.predict(own_faces, model)["prediction"] == labels).sum() for model in ("builtin", tuned))
    assert after >= before > len(labels) / 2


def test_an_event_in_which_no_face_is_detected_is_read_by_following_the_face_from_before(builtin, smile, monkeypatch):
    clip, _ = builtin.open(smile(range(72)), annotation=(16, 38, 71))
    found = builtin.predict(clip)["probabilities"]
    before = {open_footage(clip).frame(position).tobytes() for position in range(10)}
    detect = track.find_faces
    monkeypatch.setattr(track, "find_faces", lambda frame, yunet: detect(frame) if frame.tobytes() in before else [])
    assert builtin.predict(clip)["probabilities"] == pytest.approx(found, abs=0.02)


def test_a_smile_under_a_mask_gets_no_emotion(real_data, tmp_path):
    mask = "-t", "3", "-vf", "drawbox=135:275:215:150:0x9cc3e0:fill"
    video = ffmpeg("-i", real_data / "expressions/d19.mp4", *mask, tmp_path / "mask.mp4")
    events = mer.spot(video, yunet=next(real_data.glob("yunet/*.onnx")))
    assert len(events) and set(events["prediction"].fillna("none")) == {"none"}
    assert events["warning"].str.contains("covered").all()


@pytest.mark.parametrize("face", [None, "right", "540,200"])
def test_the_user_chooses_whom_to_follow(face, real_data, tmp_path):
    both = "-i", real_data / "expressions/d18.mp4", "-i", real_data / "expressions/d19.mp4", "-t", "3.6"
    side_by_side = "[0]scale=360:360[l];[1]scale=300:300,pad=360:360:30:30[r];[l][r]hstack"
    events = mer.spot(ffmpeg(*both, "-filter_complex", side_by_side, tmp_path / "gallery.mp4"), face=face)
    smiles_on_the_right = pytest.approx([0.5, 1.7, 3.0], abs=0.3)
    assert (events["time"].tolist() == smiles_on_the_right) == bool(face)
    assert events["warning"].str.contains("several faces").all() == (face is None)


def test_a_class_must_agree_with_the_look_of_the_face(builtin, smile):
    _, scan = spot(builtin, smile([*REST, *RISE, *[38] * 15, *RISE[::-1], *REST]))
    (held,) = scan.events
    said = {"prediction": "negative", "probabilities": {"negative": 0.95}, "notes": []}
    for event in (held, replace(held, emotion=None)):  # the second is a movement within a smile
        assert judge_event(event, said, is_builtin=True)["prediction"] is None
        assert judge_event(event, said, is_builtin=False)["prediction"] == "negative"
    assert judge_event(held, said | {"notes": ["the head turns"]}, is_builtin=True)["prediction"] == "positive"


def test_neutral_speech_gets_no_emotion_from_its_lips_and_brows(real_data):
    videos = [real_data / f"javased/{name}-01_01.mp4" for name in ("01-03", "02-03", "02-04")]
    assert set(mer.spot(videos)["prediction"].fillna("none")) == {"none"}
