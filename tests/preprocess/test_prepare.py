import os
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
import torch

from mer_lightning import readers
from mer_lightning.clip import Clip, Problem
from mer_lightning.preprocess import cache as module
from mer_lightning.preprocess.compute import inputs_with_alphas
from mer_lightning.preprocess.faces.align import Align
from mer_lightning.preprocess.faces.window import Window
from mer_lightning.preprocess.motion.flow import lucas_kanade
from mer_lightning.preprocess.motion.magnify import Magnify
from mer_lightning.preprocess.prepare import prepare
from mer_lightning.preprocess.recipe import Recipe
from mer_lightning.preprocess.threads import limited_to
from tests.helpers import model_inputs, run, save_image, save_video, shifted, texture, write_rows

RECIPE = Recipe(align=Align((48, 40)), video_size=(16, 16))
CPU = torch.device("cpu")
RECIPES = [Recipe(), Recipe(scale="none"), Recipe("map"), Recipe("frames"), Recipe("still", magnify=None)]


@pytest.fixture
def clips(own_faces):
    return readers.list_clips(readers.Manifest(), own_faces).clips[:3]


@pytest.fixture
def decoded(monkeypatch):
    names, extract = [], module.faces_of
    monkeypatch.setattr(module, "faces_of", lambda clip, *rest: names.append(clip.name) or extract(clip, *rest))
    return names


def flows(clips, recipe, folder):
    return torch.stack([one.load()["flow"] for one in prepare(clips, recipe, folder, CPU)])


def test_changing_alpha_decodes_nothing_again(clips, tmp_path, decoded):
    before = flows(clips, RECIPE, tmp_path)
    other = replace(RECIPE, magnify=Magnify(alpha=5))
    after = flows(clips, other, tmp_path)
    assert len(decoded) == 3
    assert not torch.allclose(before, after)
    assert torch.equal(after, flows(clips, other, tmp_path / "cold"))


def test_changed_frames_annotations_and_settings_are_never_served_stale(clips, tmp_path, decoded):
    flows(clips, RECIPE, tmp_path)
    decoded.clear()
    frame = clips[0].frames[0]
    dates = frame.stat().st_atime_ns, frame.stat().st_mtime_ns
    frame.write_bytes(frame.read_bytes())
    os.utime(frame, ns=dates)
    flows([clips[0], replace(clips[1], apex=3), replace(clips[2], emotion="other")], RECIPE, tmp_path)
    assert sorted(decoded) == [clips[0].name, clips[1].name]
    flows(clips, replace(RECIPE, window=Window("first")), tmp_path)
    assert len(decoded) == 5


def test_truncated_entries_are_rebuilt(clips, tmp_path):
    expected = flows(clips, RECIPE, tmp_path)
    for i, path in enumerate(sorted(tmp_path.rglob("*.safetensors"))):
        path.write_bytes(path.read_bytes()[: (0, 20, -1)[i % 3]])
    assert torch.equal(flows(clips, RECIPE, tmp_path), expected)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp"])
def test_a_truncated_frame_makes_only_its_clip_unusable(clips, tmp_path, suffix):
    path = save_image(tmp_path / f"0{suffix}", texture(96, 80).clip(0, 255).astype(np.uint8))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    results = prepare([replace(clips[0], frames=(path, *clips[0].frames[1:])), clips[1]], RECIPE, tmp_path, CPU)
    assert [isinstance(result, Problem) for result in results] == [True, False]
    assert str(path) in results[0].message


def test_a_video_gives_the_same_inputs_as_its_frames(clips, tmp_path):
    from mer_lightning.io.pictures import read_image

    video = save_video(tmp_path / "vidéo 視.avi", map(read_image, clips[0].frames), fps=100)
    from_frames, from_video = flows(
        [clips[0], replace(clips[0], frames=video, numbers=None, fps=None)], RECIPE, tmp_path
    )
    torch.testing.assert_close(from_frames, from_video)


def clip_of(shifts):
    frames = torch.tensor(np.stack([shifted(texture(144, 120), dx, 0) for dx in shifts]))[None, None]
    return frames, torch.arange(len(shifts))[None] / 100, torch.arange(len(shifts))[None]


@pytest.mark.parametrize("recipe", RECIPES)
def test_inputs_have_the_stated_shapes_and_stay_on_their_device(recipe):
    inputs = model_inputs(recipe, *(tensor.to("meta") for tensor in clip_of(np.zeros(18))))
    assert {name: tensor.shape[1:] for name, tensor in inputs.items()} == recipe.shapes()
    assert all(tensor.is_meta for tensor in inputs.values())


def test_lucas_kanade_stays_on_its_device():
    assert lucas_kanade(*torch.empty(2, 3, 1, 127, 127, device="meta")).is_meta


def test_equal_frames_give_zeros_not_nan():
    for tensor in model_inputs(Recipe(), *clip_of(np.zeros(18))).values():
        assert tensor.abs().max() == 0


def test_the_clips_of_one_batch_for_a_gpu_are_decoded_side_by_side(clips, tmp_path, monkeypatch):
    together, extract = threading.Barrier(len(clips), timeout=60), module.faces_of

    def meeting(*arguments):
        together.wait()
        return extract(*arguments)

    monkeypatch.setattr(module, "faces_of", meeting)
    monkeypatch.setattr(
        "mer_lightning.preprocess.prepare.inputs_with_alphas",
        lambda recipe, faces, _: inputs_with_alphas(recipe, faces, CPU),
    )
    with limited_to(len(clips)):
        prepared = prepare(clips, RECIPE, tmp_path, torch.device("meta"))
    monkeypatch.undo()
    batched = torch.stack([one.load()["flow"] for one in prepared])
    torch.testing.assert_close(batched, flows(clips, RECIPE, tmp_path / "one by one"), atol=1e-3, rtol=1e-2)


@pytest.mark.gpu
@pytest.mark.parametrize("recipe", RECIPES)
def test_a_gpu_prepares_what_the_cpu_does(real_data, tmp_path, recipe):
    manifest = write_rows(tmp_path / "m.csv", [{"path": real_data / "videos/single_face.mp4", "subject": 1}])
    clips = readers.list_clips(readers.Manifest(), manifest).clips
    cpu, gpu = (prepare(clips, recipe, tmp_path / name, torch.device(name))[0].load() for name in ("cpu", "cuda"))
    for name in cpu:
        assert (cpu[name].float() - gpu[name].float()).abs().mean() <= 0.02 * cpu[name].float().abs().mean()


def test_all_unusable_clips_are_named_at_once_with_the_way_out(real_data, tmp_path, mer, refusal):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "cut.mov").write_bytes((real_data / "videos/face_noface.mov").read_bytes()[:300_000])
    paths = [real_data / "videos/single_face.mp4", real_data / "videos/no_face.mp4", "empty.mp4", "cut.mov", "gone.mp4"]
    manifest = write_rows(tmp_path / "m.csv", [{"path": path, "subject": i} for i, path in enumerate(paths)])
    command = "prepare", "--config=ds3dcnn_smic", "--data=Manifest", f"--data.root={manifest}", "--source=null"
    message = refusal(*command)
    assert "no_face: no face was found" in message
    assert all(name in message for name in ("empty.mp4", "cut.mov", "gone.mp4", "--data.skip_unusable"))
    assert "single_face" not in message
    assert mer(*command, "--data.skip_unusable=true").startswith("1 clips are ready")


def test_a_movement_that_returns_is_seen_from_onset_to_apex(tmp_path):
    image = texture(144, 120)
    moves = [shifted(image, dx, 0).clip(0, 255).astype(np.uint8) for dx in (0, 0.5, 1, 0.5, 0)]
    paths = tuple(save_image(tmp_path / f"{i}.png", frame) for i, frame in enumerate(moves))
    clip = Clip("d", "s", "c", None, paths, fps=100, apex=2, cropped=True)
    (flow,) = flows([clip], Recipe(align=Align(register=None), magnify=None, scale="none"), tmp_path)
    assert flow[0, 0::2].sum(0).median() == pytest.approx(1, abs=0.05)


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
def test_a_long_clip_of_large_frames_is_aligned_and_magnified_in_bounded_memory(tmp_path):
    image = texture(1080, 1920).clip(0, 255).astype(np.uint8)
    save_image(tmp_path / "frame.bmp", image)
    script = f"""
import pathlib, numpy, torch
from mer_lightning.clip import Clip
from mer_lightning.preprocess.faces.detect import Face
from mer_lightning.preprocess.faces.extract import extract_faces
from mer_lightning.preprocess.compute import compute_inputs
from mer_lightning.preprocess.recipe import Recipe, Window

def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])

clip = Clip("d", "s", "c", None, (pathlib.Path({str(tmp_path / "frame.bmp")!r}),) * 200, fps=200)
recipe, cpu, before = Recipe(window=Window("whole", 200)), torch.device("cpu"), peak()
faces = extract_faces(clip, recipe.align, recipe.window, Face(numpy.array([[800.0, 400], [1100, 400]])))
compute_inputs(recipe, [{{"window": faces}}], cpu)
print(len(faces.positions.unique()), peak() - before)
"""
    frames, kilobytes = map(int, run(sys.executable, "-c", script).stdout.split())
    assert frames == 200 and kilobytes < 400_000  # the frames alone are 415 MB
