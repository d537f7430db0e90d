"""The built-in model, on faces and motion that its generator did not make."""

import json
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from sklearn.metrics import f1_score

import mer_lightning as mer
from benchmarks.calibration import calibration_error
from mer_lightning.models import Trained
from mer_lightning.models.builtin import shipped
from mer_lightning.models.builtin.actions import Corrections
from mer_lightning.preprocess.faces.window import Window, choose_frames
from tests import drawn_faces
from tests.helpers import ROOT, ffmpeg, rows, run, save_video, write_rows

EMOTIONS = ["negative", "positive", "surprise"]
BLINKS = (19, 22, 27), (52, 57, 66), (76, 79, 84)  # in Java-SED's 05-01-01_01


def acted(real_data, path, place, direction, sides=(-1, 1), size=0.04):
    """A real portrait, whose skin moves there and back around `place`, on these sides of the picture."""
    row = rows(real_data / "portraits/eyes.csv")[1]
    face = cv2.imread(str(real_data / "portraits" / row["file"]), cv2.IMREAD_GRAYSCALE)[:672, :672]
    left, right = np.array([[row["left_x"], row["left_y"]], [row["right_x"], row["right_y"]]], float)
    distance = np.linalg.norm(right - left)
    pixels = np.dstack(np.meshgrid(np.arange(672), np.arange(672)))
    field = 0
    for side in sides:
        away = (pixels - (left + right) / 2) / distance - np.multiply(place, [side, 1])
        field = field + np.exp(-(away**2).sum(-1) / 0.09)[..., None] * np.multiply(direction, [side, 1])
    sources = ((pixels - share * size * distance * field).astype(np.float32) for share in drawn_faces.pulse(11, 5))
    return save_video(path, [cv2.remap(face, source, None, cv2.INTER_CUBIC) for source in sources])


def test_its_weights_are_small_and_have_seen_no_one():
    assert sum(file.stat().st_size for file in Path(mer.__file__).parent.rglob("*.safetensors")) < 8_000_000
    assert not any(vars(Trained("builtin").seen).values())


def test_it_tells_the_three_classes_on_a_real_face(real_data, tmp_path, mer):
    files = [
        acted(real_data, tmp_path / "frown.avi", (0.3, -0.3), (-0.7, 0.7)),
        acted(real_data, tmp_path / "smile.avi", (0.5, 1.05), (0.7, -0.7)),
        acted(real_data, tmp_path / "brows.avi", (0.5, -0.35), (0, -1)),
    ]
    results = json.loads(mer("predict", *files, "--json"))
    assert [result["prediction"] for result in results] == EMOTIONS
    for result, unit in zip(results, ("4", "12", "2"), strict=True):
        assert unit in result["units"].split("+")
        assert list(result["probabilities"]) == [*EMOTIONS, "none"]
        assert sum(result["probabilities"].values()) == pytest.approx(1)


@pytest.mark.parametrize(("in_the_picture", "own", "other"), [(1, "left", "right"), (-1, "right", "left")])
def test_a_side_is_the_persons_own(in_the_picture, own, other, real_data, tmp_path):
    video = acted(real_data, tmp_path / "smirk.avi", (0.5, 1.05), (0.7, -0.7), sides=[in_the_picture])
    (row,) = mer.predict(video).to_dict("records")
    assert f"{own[0].upper()}12" in row["units"].split("+")
    assert row[f"p_au12_{other}"] < 0.2 < 0.5 < row[f"p_au12_{own}"] == row["p_au12"]


def test_a_real_smile_is_positive_and_real_speech_and_stillness_are_no_emotion(real_data):
    names = "single_face.mp4", "lbbc2a.mpg", "lrwp9a.mpg", "swiz3n.mpg", "still_face.mp4"
    table = mer.predict([real_data / "videos" / name for name in names])
    assert table["prediction"][0] == "positive" and "12" in table["units"][0].split("+")
    assert not table["prediction"][1:].isin(EMOTIONS).any() and "error" not in table


def test_a_smile_that_is_held_to_the_end_is_positive(real_data, tmp_path):
    held = "trim=end_frame=42,tpad=stop_mode=clone:stop_duration=1"
    ffmpeg("-i", real_data / "videos/single_face.mp4", "-vf", held, tmp_path / "held.mp4")
    assert mer.predict(tmp_path / "held.mp4")["prediction"].item() == "positive"


def test_real_blinks_are_none(real_data):
    video = real_data / "javased/05-01-01_01.mp4"
    for onset, apex, offset in BLINKS:
        assert mer.predict(video, onset=onset, apex=apex, offset=offset)["prediction"].item() == "none"


def test_scored_on_three_classes_none_counts_as_its_likeliest(real_data, tmp_path):
    scored = mer.evaluate("builtin", {"data": "Maps", "data.root": real_data / "megc2019"}, out=tmp_path)
    table = scored.predictions
    probabilities = table[[f"p_{name}" for name in EMOTIONS]].to_numpy()
    assert "p_none" not in table and scored.metrics["trained_on"] == "generated motion and FER2013"
    assert scored.metrics["uf1"] == pytest.approx(f1_score(table["label"], table["prediction"], average="macro"))
    assert scored.metrics["uf1"] > 0.7
    assert calibration_error(probabilities.max(1), (table["label"] == table["prediction"]).to_numpy()) < 0.1
    first = table.iloc[0]
    predicted = mer.predict(next(real_data.glob(f"megc2019/*/{first['subject']}_{first['clip']} .png"))).iloc[0]
    among_three = predicted[[f"p_{name}" for name in EMOTIONS]].to_numpy(float) / (1 - predicted["p_none"])
    assert among_three == pytest.approx(probabilities[0], abs=1e-5)


def with_blinks(manifest, real_data, label):
    """The drawn expressions, and real blinks that have this label."""
    video = real_data / "javased/05-01-01_01.mp4"
    blink = {"path": video, "subject": "real", "label": label, "cropped": "false", "fps": "", "units": ""}
    blinks = [
        blink | {"clip": marks[0]} | dict(zip(("onset", "apex", "offset"), marks, strict=True)) for marks in BLINKS
    ]
    return write_rows(manifest, [*rows(manifest), *blinks])


def test_scored_on_data_that_has_such_a_class_it_answers_none(own_faces, real_data, tmp_path):
    scored = mer.evaluate("builtin", {"data.root": with_blinks(own_faces, real_data, "none")}, out=tmp_path / "run")
    table = scored.predictions
    assert table.query("label == 'none'")["prediction"].tolist() == ["none"] * 3
    assert table.filter(regex="^p_").sum(axis=1).tolist() == pytest.approx([1] * len(table))
    (explained,) = (one for one in mer.explain(scored, clips=1).classes if one.name == "none")
    assert explained.examples[0].evidence.size > 0


def test_none_takes_no_clip_from_a_fine_tuned_class_that_is_no_expression(own_faces, real_data, tmp_path):
    settings = {"data.root": with_blinks(own_faces, real_data, "neutral"), "final": True, "trainer.max_epochs": 40}
    tuned = mer.train("finetune", settings, out=tmp_path / "run")
    onset, apex, offset = BLINKS[0]
    table = mer.predict(real_data / "javased/05-01-01_01.mp4", tuned, onset=onset, apex=apex, offset=offset)
    assert table["prediction"].item() == "neutral" and "p_none" not in table and "p_au12_left" in table


def test_emotions_are_not_scored_against_their_groups(own_faces, tmp_path, refusal):
    emotions = {"negative": "disgust", "positive": "happiness", "surprise": "surprise"}
    write_rows(own_faces, [row | {"label": emotions[row["label"]]} for row in rows(own_faces)])
    assert "--data.labels megc2019" in refusal("evaluate", "builtin", f"--data.root={own_faces}")
    grouped = mer.evaluate("builtin", {"data.root": own_faces, "data.labels": "megc2019"}, out=tmp_path / "grouped")
    assert grouped.metrics["classes"] == EMOTIONS
    tuned = mer.train("finetune", {"data.root": own_faces, "final": True, "trainer.max_epochs": 1}, out=tmp_path / "a")
    flags = f"--data.root={own_faces}", "--data.labels=megc2019"
    assert "Give both the same" in refusal("evaluate", tuned.folder, *flags)


def test_it_is_scored_on_action_units(faces, tmp_path):
    scored = mer.evaluate("builtin", {"data.root": faces[0], "task": "units", "units": [2, 12]}, out=tmp_path)
    assert scored.metrics["f1"] > 0.8


@pytest.mark.parametrize("freeze", [True, False])
def test_it_is_fine_tuned_and_keeps_none_and_its_units_only_while_they_hold(freeze, faces, tmp_path, mer):
    flags = f"--data.root={faces[0]}", f"--model.freeze={freeze}", "--trainer.max_epochs=2", "--final"
    mer("train", "--model.initial_weights=builtin", *flags, f"--out={tmp_path}")
    clip = faces[0].parent / "s1/clip1"
    before, after = (
        json.loads(mer("predict", model, clip, "--cropped", "--fps=30", "--json"))[0] for model in ("builtin", tmp_path)
    )
    assert after["prediction"] == before["prediction"] == rows(faces[0])[0]["label"]
    assert after["probabilities"][after["prediction"]] != before["probabilities"][after["prediction"]]
    assert after.get("action_units") == (pytest.approx(before["action_units"]) if freeze else None)
    assert after["probabilities"].get("none") == (pytest.approx(before["probabilities"]["none"]) if freeze else None)


def test_fine_tuned_on_magnified_motion_it_gives_no_units(faces, tmp_path):
    settings = {"data.root": faces[0], "preprocess.magnify": {"alpha": 10}, "trainer.max_epochs": 1, "final": True}
    table = mer.predict(faces[0].parent / "s1/clip1", mer.train("finetune", settings, out=tmp_path), cropped=True)
    assert "p_positive" in table and not {"p_none", "units"} & set(table)


def test_its_weights_are_refused_for_another_network(faces, refusal):
    flags = "--model=STSTNet", "--model.initial_weights=builtin", f"--data.root={faces[0]}"
    assert "fit ActionNet" in refusal("train", *flags)


def test_a_mistaken_model_never_gives_way_to_the_built_in_one(faces, tiny, tmp_path, monkeypatch, mer, refusal):
    monkeypatch.chdir(tmp_path)
    clip = faces[0].parent / "s1/clip1"
    (tmp_path / "empty").mkdir()
    (tmp_path / "cut.ckpt").write_text("damaged")
    assert "does not exist" in refusal("predict", "runs/typo", clip)
    assert "holds no finished model" in refusal("predict", "empty", clip)
    assert "is damaged" in refusal("predict", "cut.ckpt", clip)
    assert "Name the videos" in refusal("predict", "builtin")
    mer("train", *tiny, "--final", "--out=builtin")
    assert "also a run here" in refusal("predict", "builtin", clip)
    shutil.move("builtin/seed_0/final/model.ckpt", "no suffix")
    assert "p_none" not in mer("predict", "no suffix", "--cropped", clip)
    assert mer("predict", clip, "--cropped", clip).count("clip1") == 2


def test_one_command_makes_weights_like_the_shipped_ones(tmp_path):
    made = tmp_path / "weights.safetensors"
    run(sys.executable, "-m", "benchmarks.weights.builtin", "--clips=180", "--steps=2", f"--out={made}", cwd=ROOT)
    ours, new = load_file(shipped.WEIGHTS), load_file(made)
    assert {name: (one.shape, one.dtype) for name, one in new.items() if one.numel()} == {
        name: (one.shape, one.dtype) for name, one in ours.items()
    }
    assert all(torch.isfinite(tensor).all() for tensor in new.values())


def test_a_window_rises_and_falls_around_the_apex():
    window = Window("rise_and_fall", 7)
    assert choose_frames(window, np.arange(19) / 30, 3, 6) == [3, 4, 5, 6, 10, 14, 18]
    assert choose_frames(window, np.arange(7) / 30, 0, 6) == [0, 2, 4, 6, 6, 6, 6]


def test_fine_tuning_learns_a_correction_and_keeps_the_classes_that_its_clips_lack(own_faces, tmp_path):
    clips = rows(own_faces)
    kept = [row for row in clips if row["label"] != "surprise"]
    kept[0] |= {"label": "none"}
    everything = write_rows(own_faces.with_name("all.csv"), clips)
    tuned = mer.train("finetune", {"data.root": write_rows(own_faces, kept), "final": True}, out=tmp_path / "run")
    assert mer.predict(own_faces, tuned)["prediction"].tolist() == [row["label"] for row in kept]
    before, after = (mer.predict(everything, model)["prediction"] == "surprise" for model in ("builtin", tuned))
    assert before.any() and (after == before).all()


def test_a_correction_that_cannot_be_told_from_another_clip_is_counted_and_not_learnt():
    corrections = Corrections()
    features = torch.tensor([[1.0, 0, 0], [1, 0.001, 0], [0, 1, 0]])
    assert corrections.remember(features, torch.eye(2)[[0, 1, 1]], torch.tensor([False, True, True])) == 1
    outputs = corrections(features, {"probabilities": torch.eye(2)[[0, 0, 0]], "none": torch.zeros(3)})
    assert outputs["probabilities"].argmax(1).tolist() == [0, 0, 1]
