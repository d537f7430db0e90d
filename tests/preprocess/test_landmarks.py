"""Landmarks from other programs' files, and from the Face Landmarker, which a loopback server publishes."""

import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest
import torch

import mer_lightning as mer
from mer_lightning.data import Manifest
from mer_lightning.models import Linear
from mer_lightning.preprocess.faces import landmarker
from mer_lightning.preprocess.faces.align import Align
from mer_lightning.preprocess.faces.window import Window
from mer_lightning.preprocess.inputs.landmarks import Landmarks
from mer_lightning.preprocess.recipe import Recipe
from tests.helpers import portrait, rows, save_image, save_video, texture, write_rows

HEIGHT, WIDTH, FRAMES = 100, 130, 8
TABLE = {"landmarks": "points.csv"}
SPOTS = np.array([[40.0, 35], [88, 38], [63, 70]])


def served(folder, table, recipe, **settings):
    return Manifest(str(write_rows(folder / "m.csv", table)), recipe=recipe, **settings).load()


def recipe_of(align=None, **settings):
    return Recipe(["landmarks", "frames"], align or Align(), Window(frames=3), None, landmarks=Landmarks(**settings))


@pytest.fixture
def spots(tmp_path):
    """Three white spots that move with the picture, as a folder and a video. Gives their places (frames, 3, 2)."""
    picture = texture(HEIGHT + FRAMES, WIDTH + FRAMES).clip(0, 170).astype(np.uint8)
    for x, y in SPOTS.astype(int).tolist():
        cv2.circle(picture, (x, y), 3, 255, cv2.FILLED)
    frames = [picture[step : step + HEIGHT, step : step + WIDTH].copy() for step in range(FRAMES)]
    for number, frame in enumerate(frames):
        save_image(tmp_path / f"folder/{number}.png", frame)
    save_video(tmp_path / "video.avi", frames)
    return SPOTS - np.arange(FRAMES)[:, None, None]


def row_with(folder, points, path="folder", name="points.npy", **columns):
    np.save(folder / name, points)
    marks = {"onset": 2, "apex": 6, "offset": 6}
    return {"path": path, "subject": 1, "fps": 30, "cropped": 1, "landmarks": name} | marks | columns


@pytest.mark.parametrize("register", ["face", "similarity", None])
def test_points_land_where_their_pixels_do(register, spots, tmp_path):
    recipe = recipe_of(Align(register=register, exposure=False))
    inputs = served(tmp_path, [row_with(tmp_path, spots)], recipe).prepared[0].load()
    for frame, points in zip(inputs["frames"][0].float().numpy(), inputs["landmarks"].numpy(), strict=True):
        centres = cv2.connectedComponentsWithStats((frame > 215).astype(np.uint8))[3][1:]
        assert points[:, :2] * [120, 144] - 0.5 == pytest.approx(centres, abs=0.4)


@pytest.mark.parametrize("path", ["folder", "video.avi"])
def test_a_file_gives_the_same_however_it_is_saved(path, spots, tmp_path):
    pixels = np.dstack([spots, np.tile([0.0, 13, 26], (FRAMES, 1))])
    shares = (pixels + np.array([0.5, 0.5, 0])) / [WIDTH, HEIGHT, WIDTH]
    first, *others = (
        served(tmp_path, [row_with(tmp_path, points, path)], recipe_of()).prepared[0].load()["landmarks"]
        for points in (pixels, pixels[2:7], shares, pixels.astype(np.int16))
    )
    assert first[0, :, 2].tolist() == pytest.approx([-0.1, 0, 0.1])
    for other in others:
        torch.testing.assert_close(other, first)


@pytest.mark.parametrize("program", ["OpenFace", "py-feat"])
def test_a_table_gives_what_its_array_gives(program, spots, tmp_path):
    for number in reversed(range(FRAMES)):  # 6 to 13, which OpenFace sorts as 10, 11, 12, 13, 6 and so on
        (tmp_path / f"folder/{number}.png").rename(tmp_path / f"folder/{number + 6}.png")
    row = row_with(tmp_path, spots, onset=8, apex=12, offset=12)
    order = [4, 5, 6, 7, 0, 1, 2, 3] if program == "OpenFace" else range(FRAMES)
    own = {" success": 1} if program == "OpenFace" else {"FaceRectX": 3}
    table = [
        {"frame": frame, **own} | {f" {axis}_{i}": spots[place, i, "xy".index(axis)] for axis in "xy" for i in range(3)}
        for frame, place in enumerate(order, int(program == "OpenFace"))
    ]
    write_rows(tmp_path / "points.csv", table)
    ours, theirs = (served(tmp_path, [one], recipe_of()).prepared[0].load() for one in (row, row | TABLE))
    torch.testing.assert_close(theirs["landmarks"], ours["landmarks"])
    write_rows(tmp_path / "points.csv", [one | {" success": 0} for one in table])
    with pytest.raises(mer.UserError, match="no landmarks in frame"):
        served(tmp_path, [row | TABLE], recipe_of())


def test_every_faulty_file_is_named_at_once(spots, tmp_path):
    lost = spots.copy()
    lost[4] = 0
    faulty = {
        "has 7 frames, but its recording has 8, and 5": spots[1:],
        "has 2 points": spots[:, :2],
        "not numbers (frames, points": spots.reshape(FRAMES, -1),
        "no landmarks in frame 4": lost,
        "do not lie on its face": spots * 3,
        "does not exist": spots,
        "it has no file of landmarks": spots,
    }
    table = [row_with(tmp_path, one, name=f"{i}.npy", clip=f"c{i}") for i, one in enumerate(faulty.values())]
    table[-2]["landmarks"], table[-1]["landmarks"] = "gone.npy", ""
    with pytest.raises(mer.UserError) as refused:
        served(tmp_path, table, recipe_of())
    for number, cause in enumerate(faulty):
        assert re.search(f"c{number}: .*{re.escape(cause)}", str(refused.value))


def test_a_model_of_files_predicts_a_manifests_rows_and_asks_for_one_otherwise(own_faces, tmp_path):
    table = rows(own_faces)
    for number, row in enumerate(table):
        frames = len(list((own_faces.parent / row["path"]).iterdir()))
        row["landmarks"] = tmp_path / f"{number}.npy"
        np.save(row["landmarks"], np.random.default_rng(number).random((frames, 68, 2)))
    settings = {"data.root": write_rows(own_faces, table), "trainer.max_epochs": 1, "protocol.only": "s1"}
    run = mer.train("landmark_graph", settings, out=tmp_path / "run")
    predicted = mer.predict(own_faces, run)["p_positive"][:3]
    assert predicted.tolist() == pytest.approx(run.predictions["p_positive"].tolist(), abs=1e-4)
    with pytest.raises(mer.UserError, match="a manifest names in a column 'landmarks'"):
        mer.predict(own_faces.parent / table[0]["path"], run, fps=100, cropped=True)


def test_the_68_points_mirror_by_their_published_numbers():
    points = torch.rand(1, 1, 68, 3)
    mirrored = Landmarks().mirror({"landmarks": points})["landmarks"]
    for one, other in (
        (0, 16),
        (17, 26),
        (30, 30),
        (31, 35),
        (36, 45),
        (41, 46),
        (48, 54),
        (55, 59),
        (60, 64),
        (65, 67),
    ):
        x, y, z = points[0, 0, other].tolist()
        assert mirrored[0, 0, one].tolist() == pytest.approx([1 - x, y, z], abs=1e-6)
    torch.testing.assert_close(Landmarks().mirror({"landmarks": mirrored})["landmarks"], points)


def test_other_points_mirror_only_in_a_given_order():
    batch = {"landmarks": torch.rand(1, 1, 3, 3)}
    assert Landmarks(mirror_order=(1, 0, 2)).mirror(batch)["landmarks"][0, 0, 0, 1] == batch["landmarks"][0, 0, 1, 1]
    with pytest.raises(mer.UserError, match="mirror_order"):
        Landmarks().mirror(batch)


def test_no_augmentation_treats_them_as_a_picture_or_moves_the_face_under_them():
    recipe = Recipe(["map", "landmarks"]).to_dict()
    batch = {"map": torch.rand(8, 3, 28, 28), "landmarks": torch.rand(8, 18, 478, 3)}
    augmented = Linear(recipe=recipe, augmentations=["RandomErasing"])._augmentations.applied_to(batch)
    assert augmented["landmarks"] is batch["landmarks"]
    with pytest.raises(mer.UserError, match="leave the landmarks"):
        Linear(recipe=recipe, augmentations=["RandomPerspective"])


@pytest.fixture
def server(real_data, tmp_path, monkeypatch):
    """Publishes the landmarker to an empty cache. Gives its address, and the paths that have been asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=real_data)) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{http.server_port}"
        monkeypatch.setenv("MER_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(landmarker, "URL", f"{address}/landmarker/face_landmarker.task")
        yield address, asked
        http.shutdown()


def test_its_file_is_fetched_once_and_again_if_it_is_damaged(server):
    path = landmarker.landmarker_file()
    whole = path.read_bytes()
    landmarker.landmarker_file()
    assert len(server[1]) == 1
    path.write_bytes(whole[:1000])
    assert landmarker.landmarker_file().read_bytes() == whole


@pytest.mark.parametrize(("name", "message"), [("portraits/001.jpg", "another checksum"), ("gone", "not be fetched")])
def test_another_file_or_none_is_refused_and_not_kept(name, message, server, tmp_path, monkeypatch):
    monkeypatch.setattr(landmarker, "URL", f"{server[0]}/{name}")
    with pytest.raises(mer.UserError, match=f"{message}.*save it as"):
        landmarker.landmarker_file()
    assert not list(tmp_path.rglob("*.task*"))


def test_a_given_file_is_checked_and_nothing_is_fetched(server, real_data):
    assert Landmarks(weights=str(real_data / "landmarker/face_landmarker.task")).fitted_to([]).points == 478
    for name, message in (("portraits/001.jpg", "is not the Face Landmarker"), ("gone.task", "is not a file")):
        with pytest.raises(mer.UserError, match=message):
            Landmarks(weights=str(real_data / name)).fitted_to([])
    assert not server[1]


def of_portrait(folder, image, cropped=False):
    for number in range(2):
        save_image(folder / f"face/{number}.png", image)
    row = {"path": "face", "subject": 1, "fps": 30, "cropped": cropped}
    return served(folder, [row], recipe_of(Align(register=None))).prepared[0].load()["landmarks"]


@pytest.mark.parametrize("number", range(3))
def test_its_pupils_are_where_the_portraits_makers_marked_them(number, server, real_data, tmp_path):
    image, pupils = portrait(real_data, number)
    found = of_portrait(tmp_path / "found", image)[0, [468, 473], :2]
    folder = tmp_path / "found"
    row = row_with(folder, np.stack([pupils] * 2), "face", cropped=0, onset="", apex="", offset="")
    marked = served(folder, [row], recipe_of(Align(register=None))).prepared[0].load()["landmarks"][0, :, :2]
    assert (found - marked).norm(dim=1).max() < 0.03 * (marked[0] - marked[1]).norm()


def test_its_mirror_image_is_what_it_finds_in_the_mirrored_picture(server, real_data, tmp_path):
    image = portrait(real_data)[0][180:540, 170:470]
    points, expected = (of_portrait(tmp_path / str(step), image[:, ::step], cropped=True) for step in (1, -1))
    mirrored = Landmarks().mirror({"landmarks": points[None]})["landmarks"][0]
    assert (mirrored - expected).norm(dim=2).max() < 0.03


def test_frames_without_a_face_are_named(server, tmp_path):
    with pytest.raises(mer.UserError, match="no landmarks in frame 0"):
        of_portrait(tmp_path, texture(144, 120).astype(np.uint8), cropped=True)


def test_the_graph_network_goes_from_real_videos_to_a_prediction(server, real_data, tmp_path):
    videos = sorted((real_data / "javased").glob("0[12]-01-0[34]_01.mp4"))
    marks = {"onset": 30, "apex": 33, "offset": 34}
    table = [{"path": video, "subject": video.name[:2], "label": video.name[6:8]} | marks for video in videos]
    settings = {"data.root": write_rows(tmp_path / "m.csv", table), "data.labels": "original"}
    run = mer.train("landmark_graph", settings | {"trainer.max_epochs": 1, "protocol.only": "01"}, out=tmp_path / "run")
    predicted = mer.predict(videos[0], run, **marks)
    assert predicted["p_03"][0] == pytest.approx(run.predictions["p_03"][0], abs=1e-4)
    assert len(server[1]) == 1
