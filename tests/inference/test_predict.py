import json
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from mer_lightning.cli import main
from mer_lightning.inference.predict import Predictor
from mer_lightning.preprocess.compute import compute_inputs
from tests import drawn_faces, layouts
from tests.helpers import parse, rows, save_image, save_video
from tests.training.test_leaks import SWARM


def smile(length, apex):
    rng = np.random.default_rng(0)
    return list(drawn_faces.animate(drawn_faces.draw_face(rng), {12: 2 * drawn_faces.pulse(length, apex)}, rng))


def test_a_final_model_has_seen_everyone_and_has_no_score(final):
    assert {row["subject"] for row in rows(final / "seed_0/final/train.csv") if row["dataset"] == "drawn"} == {
        "s1",
        "s2",
        "s3",
    }
    assert not (final / "metrics.json").exists()


@pytest.mark.parametrize("system", ["ds3dcnn", "swarm"])
def test_a_lone_checkpoint_gives_a_test_clip_the_runs_probabilities(system, tiny, faces, tmp_path, mer):
    flags = tiny if system == "ds3dcnn" else [*SWARM, f"--data.root={faces[0]}"]
    mer("train", *flags, "--trainer.accelerator=cpu", "--protocol.only=[s1]", f"--out={tmp_path / 'run'}")
    lone = shutil.copy(tmp_path / "run/seed_0/held_out_drawn_s1/model.ckpt", tmp_path / "é.ckpt")
    apex, expected = rows(faces[0])[0]["apex"], rows(tmp_path / "run/predictions.csv")[0]
    (result,) = json.loads(mer("predict", lone, faces[0].parent / "s1/clip1", "--cropped", f"--apex={apex}", "--json"))
    assert result["probabilities"] == pytest.approx(
        {name: float(expected[f"p_{name}"]) for name in result["probabilities"]}, abs=1e-4
    )
    assert ("action_units" in result) == (system == "swarm")
    assert system != "swarm" or " ".join(map(str, result["frames"])) == expected["frames"]


def test_a_training_clip_gets_the_same_tensors_through_either_path(final, tiny):
    corpus, predictor = parse(tiny).datamodule().load(), Predictor(final, device=torch.device("cpu"))
    clip, _ = predictor.open(corpus.clips[0].files[0].parent, 100, True, (None, corpus.clips[0].apex, None))
    inputs = compute_inputs(predictor.recipe, [predictor.faces(clip)], predictor.device)
    torch.testing.assert_close(
        {name: tensor[0] for name, tensor in inputs.items()}, corpus.prepared[0].load(), atol=0, rtol=0
    )


def test_a_run_is_the_mean_of_its_folds(tiny, faces, tmp_path, mer):
    mer("train", *tiny, f"--out={tmp_path}")
    results = [
        json.loads(mer("predict", model, faces[0].parent / "s1/clip1", "--cropped", "--json"))[0]["probabilities"][
            "positive"
        ]
        for model in (tmp_path, *tmp_path.glob("seed_0/*"))
    ]
    assert len(set(results)) == 4 and results[0] == pytest.approx(np.mean(results[1:]))


def test_it_finds_the_apex_and_allows_for_the_frame_rate(final, tmp_path):
    predictor = Predictor(final)
    predictor.recipe = replace(predictor.recipe, window=replace(predictor.recipe.window, span="apex"))
    for fps, length, apex in ((100, 60, 15), (200, 120, 30)):
        result = predictor.predict(
            predictor.open(save_video(tmp_path / f"{fps}.avi", smile(length, apex), fps), cropped=True)[0]
        )
        assert abs(result["apex"] - apex) / fps <= 0.03
        assert (result["frames"][-1] - result["frames"][0]) / fps == pytest.approx(0.17)


def test_bad_files_are_named_and_the_others_still_classified(final, tmp_path, capsys):
    good = save_video(tmp_path / "видео.avi", smile(30, 12))
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("not a video")
    (tmp_path / "cut.avi").write_bytes(good.read_bytes()[: good.stat().st_size // 2])
    (tmp_path / "folder").mkdir()
    save_image(tmp_path / "one.png", smile(3, 1)[0])
    bad = [str(tmp_path / name) for name in ("empty.mp4", "text.mp4", "cut.avi", "folder", "one.png", "absent.mp4")]
    with pytest.raises(SystemExit, match="6 of 7"):
        main(["predict", str(final), *bad, str(good), "--cropped", "--json"])
    output = capsys.readouterr()
    assert [result["prediction"] is not None for result in json.loads(output.out)] == [False] * 6 + [True]
    assert all(name in output.err for name in bad)


def test_a_model_of_stills_takes_pictures(tmp_path, mer):
    root = layouts.ckplus48(tmp_path / "ck")
    flags = "--data=CKPlus", f"--data.root={root}", "--data.labels=original", "--protocol.name=loso", "--model.size=107"
    flags += "--model=tests.models.small_swarm.SmallStills", "--trainer.max_epochs=1", "--protocol.only=[S010]"
    mer("train", "--config=inception_fer2013_cpu", *flags, f"--out={tmp_path / 'run'}")
    (result,) = json.loads(mer("predict", tmp_path / "run", root / "CK+48/anger/S010_001_00000005.png", "--json"))
    expected = float(rows(tmp_path / "run/predictions.csv")[0]["p_anger"])
    assert result["probabilities"]["anger"] == pytest.approx(expected, abs=1e-4)


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_checkpoint_never_unpickles_objects_or_builds_other_classes(final, tmp_path, refusal):
    checkpoint = torch.load(final / "seed_0/final/model.ckpt")
    torch.save(checkpoint | {"extra": Payload(tmp_path / "ran")}, tmp_path / "a.ckpt")
    (tmp_path / "b.ckpt").write_bytes(pickle.dumps(Payload(tmp_path / "ran"), 2))
    checkpoint["mer_lightning"]["class_path"] = "pathlib.Path"
    torch.save(checkpoint, tmp_path / "c.ckpt")
    for name, message in (("a", "holds objects"), ("b", "holds objects"), ("c", "is not a subclass of Model")):
        assert message in refusal("predict", tmp_path / f"{name}.ckpt", "x.mp4")
    assert not (tmp_path / "ran").exists()
