import json
import shutil

import cv2
import numpy as np
import pytest

import mer_lightning as api
from mer_lightning.preprocess import long_video
from tests import drawn_faces, layouts
from tests.helpers import rows, save_image, save_video, write_rows

ONSET, OFFSET = 30, 42


def face(seed, unit=None):
    """75 frames, in which the `unit` moves once."""
    rng = np.random.default_rng(seed)
    pulse = np.pad(drawn_faces.pulse(OFFSET - ONSET + 1, 6), (ONSET, 74 - OFFSET))
    return list(drawn_faces.animate(drawn_faces.draw_face(rng), {unit or 12: pulse * (2 if unit else 0)}, rng))


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    save_video(folder / "anna.avi", face(11, 12))
    save_video(folder / "cy.avi", face(13))
    for number, frame in enumerate(face(12, 4), 101):
        save_image(folder / f"bo/{number}.png", frame)
    shared = {"cropped": "true", "kind": "micro"}
    table = [
        {"path": "anna.avi", "subject": "anna", "onset": ONSET, "offset": OFFSET, "label": "happiness", **shared},
        {"path": "bo", "subject": "bo", "fps": 30, "onset": 131, "offset": 143, "label": "others", **shared},
        {"path": "cy.avi", "subject": "cy", **shared},
    ]
    return write_rows(folder / "manifest.csv", table)


@pytest.fixture
def manifest(footage, tmp_path):
    return shutil.copytree(footage.parent, tmp_path / "data") / footage.name


@pytest.fixture
def command(final, manifest, tmp_path):
    return "evaluate", final, "--task=spotting", f"--data.root={manifest}", f"--out={tmp_path / 'out'}"


@pytest.fixture
def scanned(monkeypatch, tmp_path):
    """The names of the videos that this process scans. Ctrl-C comes at each name in `stop_at`."""

    class Scanned(list):
        stop_at = ()

    names = Scanned()
    measure = long_video._measure

    def recorded(cache, clip):
        if clip.id in names.stop_at:
            raise KeyboardInterrupt
        names.append(clip.id)
        return measure(cache, clip)

    monkeypatch.setattr(long_video, "_measure", recorded)
    monkeypatch.setattr(long_video, "usable_cores", lambda: 1)
    monkeypatch.setenv("MER_CACHE", str(tmp_path / "cache"))
    return names


def test_workers_find_what_spot_finds_and_score_reproduces_the_metrics(final, manifest, tmp_path, mer):
    run = api.evaluate(final, {"task": "spotting", "data.root": manifest, "launch.workers": 2}, out=tmp_path / "out")
    assert (run.metrics["tp"], run.metrics["fn"], run.metrics["videos"]) == (2, 0, 3)
    alone = api.spot(manifest.parent / "bo", final, fps=30, cropped=True)
    columns = ["onset", "offset", "prediction"]
    assert run.events.query("video == 'bo'")[columns].values.tolist() == alone[columns].values.tolist()
    events = run.folder / "events.csv"
    scores = json.loads(mer("score", events, "--truth", run.folder / "truth.csv", "--json"))
    assert [scores[name] for name in ("f1", "strs", "classes")] == [
        run.metrics["f1"],
        run.metrics["strs"],
        ["positive"],
    ]
    assert api.score(events, truth=manifest)["f1"] == run.metrics["f1"]
    assert api.SpottingRun(run).events.equals(run.events)
    assert "micro F1" in mer("compare", run.folder, f"--out={tmp_path / 'page.html'}")


def test_it_resumes_by_the_video_and_only_for_the_same_model_and_data(
    command, manifest, scanned, tiny, tmp_path, mer, refusal
):
    scanned.stop_at = ["cy.avi"]
    with pytest.raises(SystemExit, match="130"):
        mer(*command)
    scanned.stop_at = []
    assert mer(*command) == mer(*command)
    assert scanned == ["anna.avi", "bo", "cy.avi"]
    before = {path: path.read_bytes() for path in (tmp_path / "out").rglob("*.*")}
    mer("train", *tiny, "--final", "--seed=1", f"--out={tmp_path / 'other'}")
    assert "weights differ" in refusal("evaluate", tmp_path / "other", *command[2:])
    assert "--out" in refusal("train", *tiny, command[-1])
    table = rows(manifest)
    write_rows(manifest, [table[0] | {"offset": 50}, *table[1:]])
    assert "other data" in refusal(*command)
    write_rows(manifest, table)
    save_video(manifest.parent / "cy.avi", face(14))
    assert "other data" in refusal(*command)
    assert before == {path: path.read_bytes() for path in before}


def test_an_unusable_video_stops_the_score_or_counts_as_missed(command, manifest, scanned, tmp_path, mer, refusal):
    frame = manifest.parent / "bo/137.png"
    picture = frame.read_bytes()
    frame.write_bytes(picture[:40])
    assert "manifest/bo/bo" in refusal(*command)
    assert not (tmp_path / "out/metrics.json").exists()
    mer(*command, "--data.skip_unusable=true")
    run = api.Run(tmp_path / "out")
    assert (run.metrics["tp"], run.metrics["fn"]) == (1, 1) and "manifest/bo/bo" in (
        run.folder / "problems.csv"
    ).read_text()
    frame.write_bytes(picture)
    mer(*command, f"--out={tmp_path / 'mended'}")
    assert api.Run(tmp_path / "mended").metrics["tp"] == 2 and scanned.count("anna.avi") == 1


def test_a_video_that_nobody_has_finished_is_left_out(command, manifest, tmp_path, mer):
    anna, bo, _ = rows(manifest)
    write_rows(manifest, [anna | {"checked": "true"}, bo | {"checked": "false"}])
    mer(*command)
    scores = api.score(tmp_path / "out/events.csv", truth=tmp_path / "out/truth.csv")
    assert (scores["tp"] + scores["fn"], scores["videos"]) == (1, 1)


def test_a_users_files_and_wrong_settings(command, manifest, tmp_path, refusal):
    write_rows(tmp_path / "out/truth.csv", [{"mine": 1}])
    assert "truth.csv" in refusal(*command)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["truth.csv"]
    shutil.rmtree(tmp_path / "out")
    assert "protocol.name" in refusal(*command, "--protocol.name=kfold")
    shutil.copy(manifest.parent / "cy.avi", manifest.parent / "di.avi")
    write_rows(manifest, [*rows(manifest), {"path": "di.avi", "subject": "di", "cropped": "true"}])
    assert "is a copy of" in refusal(*command)


def test_frames_that_the_model_has_seen_are_refused(command, manifest, faces, refusal):
    trained_on = min((faces[0].parent / rows(faces[0])[0]["path"]).iterdir())
    save_image(manifest.parent / "bo/110.png", cv2.imread(str(trained_on), 0))
    assert "seen frames of manifest/bo" in refusal(*command)


def test_samm_long_videos_has_samms_people(tiny, own_faces, tmp_path, mer, refusal):
    table = [row | {"dataset": "samm", "subject": int(row["subject"][1:]) + 5} for row in rows(own_faces)]
    mer("train", *tiny, f"--data.root={write_rows(own_faces, table)}", "--final", f"--out={tmp_path / 'model'}")
    message = refusal("evaluate", tmp_path / "model", "--data=SAMMLong", f"--data.root={layouts.samm_long(tmp_path)}")
    assert "seen samm_long/006," in message


def test_named_classes_are_no_slips_there_or_in_the_folders_truth(command, manifest, tmp_path, mer, refusal):
    anna, bo, _ = rows(manifest)
    write_rows(manifest, [anna | {"label": "non-micro"}, bo | {"label": "non micro"}])
    assert "--data.classes" in refusal(*command)
    mer(*command, "--data.classes=[non-micro, non micro]")
    assert {row["label"] for row in rows(tmp_path / "out/truth.csv")} == {"non-micro", "non micro"}


def test_namesakes_among_the_videos_are_asked_about(command, manifest, tmp_path, mer, refusal):
    write_rows(manifest, [row | {"dataset": row["subject"], "subject": "p"} for row in rows(manifest)])
    inspect = "inspect", "manifest", manifest, "--task=spotting"
    assert "Are anna/p and bo/p one person or two?" in refusal(*command)
    assert "one person or two?" in refusal(*inspect)
    for answer, count in (("different", 3), ("same", 1)):
        assert f"of {count} subjects" in mer(*inspect, f"--data.namesakes={answer}")
        mer(*command, f"--data.namesakes={answer}", f"--out={tmp_path / answer}")
        assert api.score(tmp_path / answer / "events.csv", truth=tmp_path / answer / "truth.csv")["subjects"] == count


def test_a_namesake_of_someone_that_the_model_has_seen_is_asked_about(command, manifest, tmp_path, mer, refusal):
    write_rows(manifest, [row | {"subject": "s1"} for row in rows(manifest)])
    assert "Are they the same people?" in refusal(*command)
    assert "have seen manifest/s1," in refusal(*command, "--data.namesakes=same")
    mer(*command, "--data.namesakes=different")
