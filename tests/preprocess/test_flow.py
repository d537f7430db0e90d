import cv2
import numpy as np
import pytest
import torch

from mer_lightning.preprocess.inputs.streams import flow_stream
from mer_lightning.preprocess.motion.flow import Flow, farneback, lucas_kanade, optical_flow
from tests.helpers import shifted, texture


def batch(*images):
    return torch.from_numpy(np.stack(images))[:, None].float()


def assert_agrees_with_opencv(first, second, s):
    arguments = s.pyramid_scale, s.levels, s.window, s.iterations, s.polynomial_size, s.sigma, 0
    expected = np.stack(
        [cv2.calcOpticalFlowFarneback(a, b, None, *arguments) for a, b in zip(first, second, strict=True)]
    )
    for ours in (farneback, optical_flow):
        flow = ours(batch(*first), batch(*second), s).permute(0, 2, 3, 1).numpy()
        difference = np.linalg.norm(flow - expected, axis=-1).mean()
        assert difference < min(0.01, 0.02 * np.linalg.norm(expected, axis=-1).mean())


@pytest.mark.parametrize(
    "name",
    ["single_face.mp4", "face_noface.mov", "WolfgangLanger_Pexels.mp4", "lbbc2a.mpg", "swiz3n.mpg", "still_face.mp4"],
)
def test_farneback_agrees_with_opencv_on_real_video(real_data, name):
    video = cv2.VideoCapture(str(real_data / "videos" / name))
    frames = [cv2.cvtColor(video.read()[1], cv2.COLOR_BGR2GRAY) for _ in range(26)]
    frames = [cv2.resize(frame, (120, 144), interpolation=cv2.INTER_AREA) for frame in frames]
    assert_agrees_with_opencv(frames[0:24:4], frames[2:26:4], Flow())


@pytest.mark.parametrize("settings", [Flow(), Flow(9, 0.7, 4, 2, 7, 1.5), Flow(levels=0)])
def test_farneback_agrees_with_opencv_on_odd_sizes_and_settings(settings):
    image = texture(131, 157)
    assert_agrees_with_opencv([image], [shifted(image, 1.3, -0.6)], settings)


@pytest.mark.parametrize("size", [0.25, 0.5, 1, 2, 4])
def test_lucas_kanade_recovers_known_shifts(size):
    image, shifts = texture(127, 127), [(size, 0), (0, -size), (-0.6 * size, 0.8 * size)]
    flow = lucas_kanade(batch(*[image] * 3), batch(*(shifted(image, *shift) for shift in shifts)))
    errors = (flow - torch.tensor(shifts)[..., None, None]).norm(dim=1)[:, 10:-10, 10:-10]
    assert errors.mean((1, 2)).max() < 0.1


def test_the_flow_stream_interleaves_u_and_v():
    frames = batch(*(shifted(texture(64, 64), 0.3 * i, -0.1 * i) for i in range(10))).transpose(0, 1)[None]
    stream = flow_stream(frames, Flow())
    assert stream[0, 0, :, 16:-16, 16:-16].mean((1, 2)).tolist() == pytest.approx([0.6, -0.2] * 4, abs=0.03)


def test_the_flow_stream_adds_up_from_the_first_frame_and_loses_the_heads_motion():
    image, patch = texture(96, 96), np.s_[:36, :]
    frames = [shifted(image, 0.2 * i, 0) for i in range(7)]
    for i, frame in enumerate(frames):
        frame[patch] = shifted(image, 0.2 * i, -0.25 * i)[patch]
    frames = batch(*frames).transpose(0, 1)[None]
    for centre, head in ((False, 0.4), (True, 0)):
        stream = flow_stream(frames, Flow(from_first=True, centre=centre, average=0))[0, 0, ..., 16:-16]
        moving, still = (stream[:, rows].mean((1, 2)).tolist() for rows in (np.s_[12:22], np.s_[56:80]))
        assert moving == pytest.approx([value * i for i in (1, 2, 3) for value in (head, -0.5)], abs=0.06)
        assert still == pytest.approx([value * i for i in (1, 2, 3) for value in (head, 0)], abs=0.06)


@pytest.mark.parametrize("size", [0.25, 1, 4])
def test_lucas_kanade_recovers_known_shifts_of_a_real_face(real_data, size):
    portrait = cv2.imread(str(real_data / "portraits/001.jpg"), 0)
    image, crop = cv2.resize(portrait, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), np.s_[119:246, 104:231]
    shifts = [(size, 0), (0, -size), (-0.6 * size, 0.8 * size)]
    flow = lucas_kanade(batch(*[image[crop]] * 3), batch(*(shifted(image, *shift)[crop] for shift in shifts)))
    assert (flow - torch.tensor(shifts)[..., None, None]).norm(dim=1)[:, 10:-10, 10:-10].mean((1, 2)).max() < 0.1


@pytest.mark.parametrize("method", ["lucas_kanade", "farneback", "dis"])
@pytest.mark.parametrize("size", [(16, 16), (24, 20), (72, 60), (144, 120)])
def test_every_method_recovers_a_known_shift(method, size):
    image = texture(*size)
    flow = optical_flow(batch(image), batch(shifted(image, 0.6, -0.3)), Flow(method=method, window=7))
    assert flow.flatten(2).median(2).values[0].tolist() == pytest.approx([0.6, -0.3], abs=0.1)


def test_tvl1_is_what_opencv_gives_for_the_same_pictures_as_bytes():
    image = texture(48, 40)
    first, second = (one.round().astype(np.uint8) for one in (image, shifted(image, 1.3, -0.6)))
    flow = optical_flow(batch(first), batch(second), Flow(method="tvl1"))[0].permute(1, 2, 0).numpy()
    assert flow == pytest.approx(cv2.optflow.DualTVL1OpticalFlow_create().calc(first, second, None), abs=0.01)
    assert np.median(flow, (0, 1)) == pytest.approx([1.3, -0.6], abs=0.1)
