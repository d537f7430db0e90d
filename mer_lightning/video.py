"""Image files, a video file or a row of pixels -> grey frames and their times."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from mer_lightning.clip import Clip
from mer_lightning.errors import UnusableClip

MAX_PIXELS = 8192 * 4320
MAX_FRAMES = 20_000

# OpenCV reads these once. Its own complaints would repeat ours without naming the clip.
os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
os.environ.setdefault("OPENCV_IO_MAX_IMAGE_PIXELS", str(MAX_PIXELS))

import cv2  # noqa: E402


def read_image(file: Path | bytes, colour: bool = False) -> np.ndarray:
    """(H, W) grey, or (H, W, 3) RGB, as uint8."""
    name = file if isinstance(file, Path) else "the embedded image"
    try:
        data = np.frombuffer(file.read_bytes() if isinstance(file, Path) else file, np.uint8)
        image = cv2.imdecode(data, cv2.IMREAD_COLOR_RGB if colour else cv2.IMREAD_GRAYSCALE)
    except OSError as error:
        raise UnusableClip(f"{name} cannot be read: {error.strerror}") from error
    except cv2.error:
        image = None
    if image is None:
        raise UnusableClip(f"{name} is damaged, not a picture, or larger than {MAX_PIXELS:,} pixels")
    _check_size(name, *image.shape[:2])
    return image


def _check_size(name: object, height: float, width: float) -> None:
    if height * width > MAX_PIXELS:
        raise UnusableClip(f"{name} is {width:.0f}x{height:.0f}, more than the limit of {MAX_PIXELS:,} pixels")


class Video:
    """A video file, read in order, because seeking is not exact when the frame rate varies."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise UnusableClip(f"{path} does not exist")
        # An absolute path cannot be taken for a URL.
        self._capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
        if not self._capture.isOpened():
            raise UnusableClip(f"{path} is empty, damaged or not a video")
        _check_size(path, self._capture.get(cv2.CAP_PROP_FRAME_HEIGHT), self._capture.get(cv2.CAP_PROP_FRAME_WIDTH))
        self.fps = self._capture.get(cv2.CAP_PROP_FPS)
        self.stated_length = int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT))

    def times(self) -> Iterator[float]:
        """Steps through the frames, yielding the time of each in seconds."""
        count, time = 0, -np.inf
        while self._capture.grab():
            stamp = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            time = stamp if stamp > time else time + 1 / self.fps  # MPEG-1 leaves some frames unstamped
            count += 1
            yield time
        # The stated length can be an estimate from the duration, so it must be missed by a margin, in both measures.
        if count == 0 or max(count, time * self.fps) < 0.9 * self.stated_length - 3:
            raise UnusableClip(f"{self.path} is cut short: {count} of its {self.stated_length} frames can be read")

    def frame(self) -> np.ndarray:
        """The frame that `times` has reached: (H, W) uint8, upright."""
        decoded, image = self._capture.retrieve()
        if not decoded:
            raise UnusableClip(f"{self.path} has a damaged frame")
        return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def frame_times(clip: Clip) -> np.ndarray:
    """Seconds since the first frame, for every frame up to the clip's offset."""
    if clip.still:
        return np.zeros(1)
    if isinstance(clip.frames, Path):
        times = _video_times(clip, clip.frames)
    elif clip.fps is None:
        raise UnusableClip("its frame rate is unknown")
    else:
        times = np.array(clip.numbers or range(len(clip.frames))) / clip.fps
    for name, position in (("onset", clip.onset), ("apex", clip.apex), ("offset", clip.offset)):
        if position is not None and position >= len(times):
            raise UnusableClip(f"its {name} is frame {position}, but its frames are 0 to {len(times) - 1}")
    times = times[: None if clip.offset is None else clip.offset + 1]
    _check_length(len(times) - (clip.onset or 0))
    return times - times[0]


def _check_length(length: int) -> None:
    if length > MAX_FRAMES:
        raise UnusableClip(f"it is longer than the limit of {MAX_FRAMES:,} frames; give its onset and offset")


def _video_times(clip: Clip, path: Path) -> np.ndarray:
    video, times = Video(path), []
    _check_length((video.stated_length if clip.offset is None else clip.offset + 1) - (clip.onset or 0))
    for position, time in enumerate(video.times()):
        times.append(time)
        if position == clip.offset or position - (clip.onset or 0) > MAX_FRAMES:
            break
    # A stated rate wins, since high-speed footage is often stored to play in slow motion.
    return np.arange(len(times)) / clip.fps if clip.fps else np.array(times)


def read_frames(clip: Clip, positions: Sequence[int]) -> Iterator[np.ndarray]:
    """The frames at `positions`, which rise strictly: each (H, W) uint8."""
    if isinstance(clip.frames, np.ndarray):
        yield clip.frames
    elif isinstance(clip.frames, tuple):
        yield from (read_image(clip.frames[position]) for position in positions)
    else:
        video, wanted = Video(clip.frames), set(positions)
        for position, _ in zip(range(positions[-1] + 1), video.times(), strict=False):
            if position in wanted:
                yield video.frame()
