import cv2
import numpy as np
import pytest
import torch
from kornia.geometry.transform import warp_perspective

from mer_lightning.clip import Clip
from mer_lightning.errors import UnusableClip
from mer_lightning.preprocess.faces.align import Align, fineness_for, levelling, stretch, usual_eyes, warp
from mer_lightning.preprocess.faces.detect import find_face
from mer_lightning.preprocess.faces.extract import extract_faces
from mer_lightning.preprocess.faces.track import Finder, first_face
from mer_lightning.preprocess.faces.window import Window
from mer_lightning.preprocess.motion.flow import lucas_kanade
from mer_lightning.video.footage import open_clip
from tests.helpers import portrait, save_image, texture


def placed(image, eyes, degrees=0.0, scale=1.0, shift=(0, 0), size=(960, 650)):
    matrix = cv2.getRotationMatrix2D(tuple(eyes.mean(0)), degrees, scale)
    matrix[:, 2] += shift
    moved = cv2.warpAffine(image, matrix, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return moved, eyes @ matrix[:, :2].T + matrix[:, 2]


def faces_of(tmp_path, frames, align, **fields):
    paths = tuple(save_image(tmp_path / f"{i}.png", frame) for i, frame in enumerate(frames))
    return extract_faces(Clip("d", "s", "c", None, paths, fps=30, **fields), align, Window("whole", len(paths)))


@pytest.mark.parametrize("yunet", [False, True])
@pytest.mark.parametrize(
    ("number", "degrees", "scale", "shift"), [(0, 0, 1.4, (150, 0)), (5, 10, 1, (0, 0)), (9, -8, 0.45, (530, -200))]
)
def test_the_makers_pupil_marks_land_where_eyes_belong(real_data, yunet, number, degrees, scale, shift):
    frame, eyes = placed(*portrait(real_data, number), degrees, scale, shift)
    face = find_face(frame, str(real_data / "yunet/yunet_n_dynamic.onnx") if yunet else None)
    matrix = levelling(face.eyes, frame.shape, Align())
    assert np.abs(eyes @ matrix[:2, :2].T + matrix[:2, 2] - usual_eyes(144, 120)).max() < 7.5  # 1/8 of their distance


def test_warp_agrees_with_opencv():
    image = texture(300, 400, sigma=6).clip(0, 255).astype(np.uint8)
    for crop in (True, False):
        matrix = levelling(np.array([[130.0, 100], [260, 115]]), image.shape, Align(crop=crop))
        expected = cv2.warpPerspective(image, matrix, (120, 144), borderMode=cv2.BORDER_REPLICATE)
        assert np.abs(warp(image, matrix, (144, 120), fineness_for(matrix)).numpy() - expected).mean() < 1


def test_without_registration_a_clip_gets_one_transform_so_its_motion_survives(real_data, tmp_path):
    image, eyes = portrait(real_data)
    frames = faces_of(
        tmp_path, [placed(image, eyes, shift=(dx, 0))[0] for dx in (0, 0, 3)], Align(register=None)
    ).frames.float()
    assert torch.equal(frames[0], frames[1])
    moved = lucas_kanade(frames[:1, None], frames[2:, None])[0, 0].median()
    assert moved == pytest.approx(3 * 0.42 * 144 / np.linalg.norm(eyes[1] - eyes[0]), rel=0.1)


def test_the_largest_of_several_faces_is_taken_and_reported(real_data, tmp_path):
    large, eyes = portrait(real_data)
    frame = np.hstack([placed(*portrait(real_data, 3), scale=0.7, size=(675, 675))[0], large])
    assert np.abs(find_face(frame).eyes - eyes - [675, 0]).max() < 15
    assert faces_of(tmp_path, [frame] * 2, Align()).notes == ["it shows 2 faces, and the largest is used"]


@pytest.mark.parametrize("register", [None, "face", "homography"])
def test_a_clip_with_no_face_is_unusable(tmp_path, register):
    with pytest.raises(UnusableClip, match="no face"):
        faces_of(tmp_path, [np.full((200, 200), 90, np.uint8)] * 3, Align(register=register))


@pytest.mark.parametrize("kind", ["face", "homography", "similarity"])
def test_registration_removes_head_motion_keeps_a_brow_raise_and_drops_faceless_frames(real_data, tmp_path, kind):
    image, eyes = portrait(real_data)
    distance, (cx, cy) = np.linalg.norm(eyes[1] - eyes[0]), eyes.mean(0)
    x, y = np.meshgrid(np.arange(675, dtype=np.float32), np.arange(675, dtype=np.float32))
    lift = 3 * np.exp(-(((y - cy) / distance + 0.4) ** 4) / 0.25**4) * (abs(x - cx) < distance)
    raised = cv2.remap(image, x, (y + lift).astype(np.float32), cv2.INTER_CUBIC)
    blank = np.full((650, 960), 128, np.uint8)
    frames = [
        blank,
        placed(image, eyes)[0],
        placed(image, eyes, 4, 1, (9, -6))[0],
        blank,
        placed(raised, eyes, 4, 1, (9, -6))[0],
    ]
    faces = faces_of(tmp_path, frames, Align((127, 127), register=kind))
    assert faces.positions.tolist() == [1, 2, 4, 4, 4]
    assert "starts at frame 1" in faces.notes[0] and "1 of the 4 frames" in faces.notes[1]
    head, brows = lucas_kanade(faces.frames[[0, 0], None].float(), faces.frames[1:3, None].float())
    assert head[:, 15:110, 25:102].norm(dim=0).mean() < 0.15
    assert brows[1, 14:22, 30:97].mean() == pytest.approx(-3 * 0.42 * 127 / distance, rel=0.25)
    assert brows[:, 85:110, 40:87].norm(dim=0).mean() < 0.4


def test_crops_may_differ_in_size_and_depth(tmp_path):
    image = texture(60, 50, sigma=5).clip(0, 255).astype(np.uint8)
    frames = [
        image,
        cv2.resize(image, (55, 66)),
        image.astype(np.uint16) * 257,
        cv2.cvtColor(image, cv2.COLOR_GRAY2BGRA),
    ]
    faces = faces_of(tmp_path, frames, Align((48, 40), exposure=False), cropped=True).frames.float()
    assert (faces - faces[0]).abs().mean((1, 2)).max() < 1


@pytest.mark.parametrize(("cropped", "register"), [(False, None), (False, "face"), (True, None), (True, "face")])
def test_frames_with_no_face_never_enter_a_window(real_data, tmp_path, cropped, register):
    image, _ = portrait(real_data)
    frames = [image * 0, image * 0, image, image, image * 0, image]
    faces = faces_of(tmp_path, frames, Align(register=register), cropped=cropped)
    assert set(faces.positions.tolist()) == {2, 3, 5} and len(faces.notes) == 2
    with pytest.raises(UnusableClip, match="first shows in frame 2"):
        faces_of(tmp_path, frames, Align(register=register), cropped=cropped, apex=2)


def test_neither_sensor_noise_nor_exposure_becomes_motion(real_data, tmp_path):
    (image, eyes), rng = portrait(real_data), np.random.default_rng(0)
    image = placed(image, eyes, scale=0.5)[0]
    frames = [(image * gain + rng.normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8) for gain in (0.6, 0.6, 0.9)]

    def motion(align):
        faces = faces_of(tmp_path, frames, align).frames.float()[:, None]
        return lucas_kanade(faces[[0, 0]], faces[1:]).norm(dim=1).median(1).values.median(1).values

    noise, exposure = motion(Align())
    assert noise < 1.2 * motion(Align(register=None))[0] and exposure < 1.2 * noise
    assert motion(Align(exposure=False))[1] > 10 * noise


def narrowed(image, eyes, share):
    x = eyes[:, 0].mean()
    matrix = np.array([[share, 0, x * (1 - share)], [0, 1, 0]])
    return cv2.warpAffine(image, matrix, image.shape[::-1], borderMode=cv2.BORDER_REPLICATE)


def test_a_head_that_turns_too_far_is_listed(real_data, tmp_path):
    image, eyes = portrait(real_data)
    for least, listed in ((0.95, False), (0.72, True)):
        frames = [narrowed(image, eyes, share) for share in np.linspace(1, least, 6)]
        assert any("head turns" in note for note in faces_of(tmp_path, frames, Align()).notes) == listed


def test_a_head_that_is_turned_aside_keeps_its_mouth_in_the_crop_and_is_listed(real_data, tmp_path):
    (image, eyes), yunet = portrait(real_data), str(real_data / "yunet/yunet_n_dynamic.onnx")
    frame, distance = narrowed(image, eyes, 0.5), np.linalg.norm(eyes[1] - eyes[0])
    matrix = levelling(find_face(frame, yunet).eyes, frame.shape, Align())
    x, y = eyes.mean(0)
    assert (matrix @ [x, y + 1.4 * distance, 1])[1] < 144  # well below the lower lip
    assert "turned far to one side" in faces_of(tmp_path, [frame] * 2, Align(yunet=yunet)).notes[0]


@pytest.mark.parametrize(("brightness", "degrees"), [(0.15, 0), (0.35, 0), (1, 25), (1, -40)])
def test_haar_finds_the_eyes_of_the_darkest_portraits_in_dim_light_and_tilted(real_data, brightness, degrees):
    darkest = sorted((portrait(real_data, i) for i in range(82)), key=lambda one: one[0][300:400, 290:380].mean())
    for image, eyes in darkest[:8]:
        frame, eyes = placed(image, eyes, degrees, 0.5, (-160, -160), (360, 360))
        face = find_face((frame * brightness).astype(np.uint8))
        assert face.measured and np.abs(face.eyes - eyes).max() < 0.2 * face.size


def test_a_clip_that_opens_with_shut_eyes_is_cropped_by_a_later_frame(real_data):
    clip = Clip("", None, "", None, sorted((real_data / "javased").glob("*.mp4"))[61])
    footage = open_clip(clip)
    start, face = first_face(footage, 0, len(footage.times) - 1, Finder(cropped=False))
    reference = find_face(footage.frame(start), str(real_data / "yunet/yunet_n_dynamic.onnx"))
    assert face.measured and face.size == pytest.approx(reference.size, rel=0.15)


@pytest.mark.parametrize(("shown", "used"), [((1, 1, 0, 1, 1), 3), ((0, 1, 0, 0, 0), 1)])
def test_a_still_comes_from_a_frame_that_shows_the_face(real_data, tmp_path, shown, used):
    paths = tuple(save_image(tmp_path / f"{i}.png", portrait(real_data)[0] * on) for i, on in enumerate(shown))
    faces = extract_faces(Clip("d", "s", "c", None, paths, fps=30), Align(), None)
    assert faces.positions.tolist() == [used] and f"frame {used} is used" in faces.notes[0]
    with pytest.raises(UnusableClip, match="no face"):
        extract_faces(Clip("d", "s", "c", None, paths, fps=30, apex=2), Align(), None)


@pytest.mark.parametrize("zoom", [1.3, 0.5, 0.3])
def test_a_warp_is_kornias_to_a_hundredth_of_a_grey_level(zoom):
    """OpenCV 4 rounds each sample's place to a 32nd of a pixel, which is as much as a faint motion."""
    frame = texture(200, 180, 1.0).astype(np.uint8)
    matrix = np.array([[zoom, 0.05, -20.3], [-0.05, zoom, 3.1], [1e-4, 0, 1]])  # part of it lies outside the frame
    fineness = fineness_for(matrix)
    assert fineness == round(1 / zoom)
    fine = 48 * fineness, 40 * fineness
    to_samples = torch.tensor(stretch((48, 40), fine) @ matrix)[None]
    samples = warp_perspective(torch.tensor(frame).double()[None, None], to_samples, fine, padding_mode="border")
    expected = torch.nn.functional.avg_pool2d(samples, fineness)[0, 0]
    assert (warp(frame, matrix, (48, 40), fineness) - expected).abs().max() < 0.01
