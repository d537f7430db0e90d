"""Decoding, against the ffmpeg program's own reading of the same files."""

import os
import threading
from contextlib import suppress
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from mer_lightning.clip import Clip
from mer_lightning.errors import UnusableClip
from mer_lightning.io import files, pictures
from mer_lightning.video import decoding, footage
from mer_lightning.video.backlog import Session
from mer_lightning.video.decoding import Video
from mer_lightning.video.footage import open_clip
from mer_lightning.video.stream import stream_frames
from tests.helpers import ffmpeg, save_image, save_video, texture

PATTERN = "-f", "lavfi", "-i", "testsrc2=size=96x64:rate=25:duration=4", "-pix_fmt", "yuv420p", "-g", "20"
FORMATS = {
    "h264.mp4": ("-c:v", "libx264"),
    "open_groups.mkv": ("-c:v", "libx264", "-x264-params", "open-gop=1"),
    "xvid.avi": ("-c:v", "mpeg4", "-bf", "2"),
    "h264.avi": ("-c:v", "libx264"),
    "mpeg1.mpg": ("-c:v", "mpeg1video", "-bf", "2"),
    "camcorder.mts": ("-c:v", "libx264", "-flags", "+ildct+ilme"),
    "vp8.webm": ("-c:v", "libvpx"),
    "raw.h264": ("-c:v", "libx264"),
}


def clip_of(path, **marks):
    return Clip("", None, "", None, path, **marks)


def as_ffmpeg_shows(path):
    raw = ffmpeg("-i", path, "-fps_mode", "passthrough", "-f", "rawvideo", "-pix_fmt", "gray", path.with_suffix(".y"))
    return np.fromfile(raw, np.uint8).reshape(-1, 64, 96).astype(int)


def through_a_pipe(data):
    """The frames of a video's bytes."""
    read, write = os.pipe()

    def send():
        with suppress(BrokenPipeError), os.fdopen(write, "wb") as pipe:
            pipe.write(data)

    threading.Thread(target=send, daemon=True).start()
    with os.fdopen(read):
        return list(stream_frames(Path(f"/dev/fd/{read}"), None, Session(0, lambda: 0), None))


def assert_shows(video, positions, expected):
    """Each frame is nearer to the expected one than to any other."""
    for position in positions:
        assert np.abs(expected - video.frame(position)).mean((1, 2)).argmin() == position


@pytest.mark.parametrize("name", FORMATS)
def test_seeking_gives_the_frame_that_decoding_in_order_gives(name, tmp_path):
    path = ffmpeg(*PATTERN, *FORMATS[name], tmp_path / name)
    video, expected = Video(path), as_ffmpeg_shows(path)
    assert video.times == pytest.approx(np.arange(100) / 25)
    for positions in ([99], [0, 39], [19, 20, 21, 60, 98], [41], range(100)):
        assert_shows(video, positions, expected)


def test_so_does_an_mpg_whose_small_frames_share_packets(tmp_path):
    small = "-f", "lavfi", "-i", "testsrc=size=32x32:rate=25:duration=6", "-threads", "1", "-pix_fmt", "yuv420p"
    path = ffmpeg(*small, "-c:v", "mpeg2video", "-bf", "2", "-g", "15", "-q:v", "31", tmp_path / "a.mpg")
    with av.open(path) as container:
        expected = [cv2.cvtColor(f.to_ndarray(format="bgr24"), cv2.COLOR_BGR2GRAY) for f in container.decode(video=0)]
    jumping = Video(path)
    for position in range(1, 150, 4):
        assert np.array_equal(Video(path).frame(position), expected[position])
    for position in (3, 50, 125, 149, 121):
        assert np.array_equal(jumping.frame(position), expected[position])


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("trimmed.mp4", ("-ss", "1.3"), ("-t", "1")),
        ("longer_sound.mkv", ("-f", "lavfi", "-i", "sine=duration=9"), ("-c:a", "aac")),
        ("late_start.mkv", (), ("-output_ts_offset", "60")),
    ],
)
def test_a_whole_file_is_not_taken_for_one_that_is_cut_short(name, before, after, tmp_path):
    whole = ffmpeg(*PATTERN, "-c:v", "libx264", "-bf", "0", tmp_path / "whole.mp4")
    path = ffmpeg(*before, "-i", whole, "-c:v", "copy", *after, tmp_path / name)
    video, expected = Video(path), as_ffmpeg_shows(path)
    assert video.times == pytest.approx(np.arange(len(expected)) / 25)
    assert_shows(video, range(len(expected)), expected)
    if name.endswith(".mkv"):
        assert len(through_a_pipe(path.read_bytes())) == len(expected)


@pytest.mark.parametrize("container", ["avi", "matroska", "flv", "nut", "mpegts"])
def test_nor_is_what_ffmpeg_writes_into_a_pipe_with_a_guessed_duration(container, tmp_path):
    path = ffmpeg(*PATTERN, "-t", "60", "-seekable", "0", "-f", container, tmp_path / "piped")
    assert len(through_a_pipe(path.read_bytes())) == 100


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", ("-movflags", "faststart")),
        ("a.avi", ()),
        ("a.flv", ()),
        ("a.mkv", ()),
        ("b.mkv", ("-output_ts_offset", "60")),
    ],
)
def test_a_truncated_file_is_refused_and_so_are_its_bytes_in_a_pipe(name, options, tmp_path):
    path = ffmpeg(*PATTERN, *options, tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(UnusableClip, match="cut short"):
        Video(path)
    with pytest.raises(UnusableClip, match="breaks off"):
        through_a_pipe(path.read_bytes())


def test_sound_alone_is_refused(tmp_path):
    with pytest.raises(UnusableClip, match="holds no video"):
        Video(ffmpeg("-f", "lavfi", "-i", "sine=duration=1", tmp_path / "a.mp4"))


def test_a_phones_rotation_flag_and_variable_frame_rate(tmp_path):
    frames = [texture(96, 80, seed=seed).astype(np.uint8) for seed in range(20)]
    sideways = save_video(tmp_path / "a.avi", (np.rot90(frame, -1).copy() for frame in frames), fps=50)
    uneven = "-vf", r"select=lt(n\,10)+not(mod(n\,3))", "-fps_mode", "vfr", "-crf", "5", "-pix_fmt", "yuv420p"
    ffmpeg("-i", sideways, *uneven, tmp_path / "b.mp4")
    ffmpeg("-i", tmp_path / "b.mp4", "-c", "copy", "-metadata:s:v", "rotate=90", tmp_path / "phone.mp4")
    opened = open_clip(clip_of(tmp_path / "phone.mp4"))
    assert opened.times == pytest.approx(np.array([*range(10), 12, 15, 18]) / 50)
    assert np.abs(opened.frame(11).astype(int) - frames[15]).mean() < 3


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_each_display_matrix_is_applied_as_ffmpeg_does(degrees, is_mirrored, tmp_path):
    stored = np.dstack([texture(48, 64, sigma=4, seed=seed) for seed in range(3)]).clip(0, 255).astype(np.uint8)
    with av.open(path := tmp_path / "phone.mp4", "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("libx264", 25, width=64, height=48)
        stream.set_display_rotation(degrees, hflip=is_mirrored)
        for frame in [*(av.VideoFrame.from_ndarray(stored, "rgb24") for _ in range(3)), None]:
            container.mux(stream.encode(frame))
    expected = pictures.read_image(ffmpeg("-i", path, "-frames:v", "1", tmp_path / "shown.png"), colour=True)
    for shown in (Video(path, colour=True).frame(0), through_a_pipe(path.read_bytes())[0].colours()):
        assert shown.shape == expected.shape
        assert np.abs(shown.astype(int) - expected).mean() < 2


def test_a_title_that_is_not_utf_8_does_no_harm(tmp_path):
    plain = save_video(tmp_path / "plain.avi", [texture(48, 64).astype(np.uint8)] * 3)
    titled = ffmpeg("-i", plain, "-c", "copy", "-metadata", "title=caf\udce9", tmp_path / "titled.avi")
    assert b"caf\xe9" in titled.read_bytes()
    assert np.array_equal(Video(titled).frame(2), Video(plain).frame(2))
    assert len(through_a_pipe(titled.read_bytes())) == 3


def test_pixels_that_are_not_square_are_made_so(tmp_path):
    image = texture(96, 160, sigma=4).astype(np.uint8)
    path = ffmpeg("-i", save_video(tmp_path / "a.avi", [image] * 2), "-vf", "scale=80:96,setsar=2", tmp_path / "a.mp4")
    assert np.abs(open_clip(clip_of(path)).frame(0).astype(int) - image).mean() < 3


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_frames_of_more_than_eight_bits_keep_their_levels(bits, tmp_path):
    image = texture(40, 40).clip(0, 255).astype(np.uint8)
    images = [image // 8, image, image]  # the dark one must not be scaled apart from the others
    paths = tuple(save_image(tmp_path / f"{i}.tif", one.astype(np.uint16) << bits - 8) for i, one in enumerate(images))
    assert np.array_equal(list(map(open_clip(clip_of(paths, fps=30)).frame, range(3))), images)
    assert np.array_equal(pictures.read_image(paths[1]), image)


def test_a_late_clip_decodes_no_more_than_an_early_one_and_clips_share_the_files_index(tmp_path, monkeypatch):
    path, decoded, numbered = ffmpeg(*PATTERN, "-bf", "0", tmp_path / "a.mp4"), [], decoding._numbered
    monkeypatch.setattr(decoding, "_numbered", lambda *given: (decoded.append(f[0]) or f for f in numbered(*given)))
    list(map(Video(path).frame, [83, 83, 85]))
    assert decoded == [80, 81, 82, 83, 84, 85]
    content = files.file_hash(path)
    with monkeypatch.context() as closed:
        closed.delattr(av, "open")
        closed.delattr(files.hashlib, "file_digest")
        assert len(open_clip(clip_of(path, onset=90, offset=95)).times) == 96
        assert files.file_hash(path) == content
    ffmpeg(*PATTERN, "-t", "1", path)
    assert len(Video(path).times) == 25 and files.file_hash(path) != content


def test_input_past_the_limits_is_refused(tmp_path, monkeypatch):
    (tmp_path / "huge.pgm").write_bytes(b"P5 30000 30000 255\n")
    with pytest.raises(UnusableClip, match="larger than"):
        pictures.read_image(tmp_path / "huge.pgm")
    cv2.imwrite(str(tmp_path / "float.tif"), texture(8, 8))
    with pytest.raises(UnusableClip, match="8 or 16 bits"):
        pictures.read_image(tmp_path / "float.tif")
    path = save_video(tmp_path / "a.avi", [texture(96, 80).astype(np.uint8)] * 12)
    monkeypatch.setattr(footage, "MAX_FRAMES", 10)
    with pytest.raises(UnusableClip, match="limit of 10 frames"):
        open_clip(clip_of(path))
    assert len(open_clip(clip_of(path, onset=3, offset=11)).times) == 12
    monkeypatch.setattr(pictures, "MAX_PIXELS", 1000)
    with pytest.raises(UnusableClip, match="80x96"):
        open_clip(clip_of(path, offset=5)).frame(0)
