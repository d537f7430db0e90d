"""A video file -> grey frames as a player shows them, and their times."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video import VideoFrame, VideoStream

from mer_lightning.errors import UnusableClip
from mer_lightning.files import stamp
from mer_lightning.pictures import check_size

# A playlist may not name a URL, and FFmpeg fills in the stamps that MPEG-1 and AVI leave out.
_OPTIONS = {"protocol_whitelist": "file", "fflags": "+genpts"}


@dataclass(frozen=True)
class _Index:
    """What a file's packets tell, without decoding them.

    Attributes:
        times: Each frame's, in seconds from the first.
        stamps: Each frame's presentation stamp; None if the file leaves some out, as a raw stream does.
        keyframes: The positions at which decoding can start.
    """

    times: np.ndarray
    stamps: np.ndarray | None
    keyframes: np.ndarray


class Video:
    """Frames are counted from 0 in the order shown, and `times` (T,) are in seconds from the first."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise UnusableClip(f"{path} does not exist")
        self.path, self._index = path, _index(path, stamp(path))
        self.times = self._index.times

    def read(self, positions: Sequence[int]) -> Iterator[np.ndarray]:
        """The frames at `positions`, which rise strictly: each (H, W) uint8, upright and with square pixels."""
        with _opened(self.path) as (container, stream):
            frames, reached = self._numbered(container, stream), -1
            for position in positions:
                if (keyframe := self._keyframe_before(position)) > reached + 1:
                    frames = self._from_keyframe(container, stream, keyframe)
                try:
                    while reached < position:
                        reached, frame = next(frames)
                except StopIteration:
                    raise UnusableClip(f"{self.path} is damaged: frame {position} cannot be decoded") from None
                yield _as_shown(frame, stream)

    def _keyframe_before(self, position: int) -> int:
        keyframes = self._index.keyframes
        return int(keyframes[np.searchsorted(keyframes, position, "right") - 1])

    def _numbered(self, container: InputContainer, stream: VideoStream) -> Iterator[tuple[int, VideoFrame]]:
        stamps = self._index.stamps
        for count, frame in enumerate(container.decode(stream)):
            if frame.is_corrupt:
                raise UnusableClip(f"{self.path} has a damaged frame")
            if stamps is None:
                yield count, frame
            elif frame.pts is not None and frame.pts >= stamps[0]:
                yield int(np.searchsorted(stamps, frame.pts)), frame

    def _from_keyframe(
        self, container: InputContainer, stream: VideoStream, keyframe: int
    ) -> Iterator[tuple[int, VideoFrame]]:
        """A container without an index seeks roughly, so where it lands too late this aims further back."""
        assert self._index.stamps is not None
        for target in (keyframe, self._keyframe_before(keyframe - 1)):
            container.seek(int(self._index.stamps[target]), stream=stream)
            frames = self._numbered(container, stream)
            position, frame = next(((at, frame) for at, frame in frames if frame.key_frame), (len(self.times), None))
            if frame is not None and position <= keyframe:
                yield position, frame
                yield from frames
                return
        with _opened(self.path) as afresh:
            yield from self._numbered(*afresh)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    try:
        # An absolute path cannot be taken for a URL.
        with av.open(str(path.absolute()), options=_OPTIONS, metadata_errors="ignore") as container:
            stream = container.streams.best("video")
            if not isinstance(stream, VideoStream) or stream.codec_context is None:
                raise UnusableClip(f"{path} holds no video that can be decoded")
            check_size(path, stream.height, stream.width)
            stream.thread_type, stream.thread_count = "AUTO", min(cv2.getNumThreads(), 8)
            yield container, stream
    except av.FFmpegError as error:
        raise UnusableClip(f"{path} is empty, damaged or not a video ({error.strerror})") from error


def _as_shown(frame: VideoFrame, stream: VideoStream) -> np.ndarray:
    # By way of colour, since FFmpeg's own grey is not the same as that of the frame saved as a picture.
    image = cv2.cvtColor(frame.to_ndarray(format="bgr24"), cv2.COLOR_BGR2GRAY)
    width = round(frame.width * (stream.sample_aspect_ratio or 1))
    if width != frame.width:
        check_size("its picture", frame.height, width)
        image = cv2.resize(image, (width, frame.height), interpolation=cv2.INTER_CUBIC)
    return np.ascontiguousarray(np.rot90(image, round(frame.rotation / 90)))


@lru_cache(maxsize=64)
def _index(path: Path, version: object) -> _Index:
    """The clips of one video share it. `version` tells a file from an earlier one of the same name."""
    with _opened(path) as (container, stream):
        stamps, keyframes, end, broken = list[Any](), list[Any](), 0.0, False
        for packet in container.demux():
            if not packet.size:
                continue
            start = packet.dts if packet.pts is None else packet.pts
            end = max(end, float(((start or 0) + (packet.duration or 0)) * packet.time_base))
            if packet.stream is stream:
                broken = packet.is_corrupt
                if packet.is_keyframe:
                    keyframes.append(packet.pts)
                # What precedes the first keyframe cannot be decoded, and a trimmed file hides what it has cut.
                if keyframes and not packet.is_discard:
                    stamps.append(packet.pts)
        if not stamps:
            raise UnusableClip(f"{path} is empty, damaged or not a video")
        rate = float(stream.average_rate or stream.guessed_rate or 25)
        timed = None not in stamps + keyframes and len(set(stamps)) == len(stamps)
        _require_whole(path, container, stream, max(end, 0 if timed else len(stamps) / rate), broken)
        # AVI has no presentation stamps, and FFmpeg cannot make them up for these codecs' reordered frames.
        reordered = stream.codec_context.has_b_frames and stream.codec_context.name in ("h264", "hevc")
        if not timed or (reordered and container.format.name == "avi"):
            return _Index(np.arange(len(stamps)) / rate, None, np.zeros(1, int))
        shown = np.sort(stamps)
        shown = shown[shown >= keyframes[0]]
        starts = np.union1d([0], np.searchsorted(shown, keyframes))
        return _Index((shown - shown[0]) * float(stream.time_base or 1), shown, starts)


def _require_whole(path: Path, container: InputContainer, stream: VideoStream, end: float, broken: bool) -> None:
    """`end` is when the last packet of picture or sound ends, in seconds, and `broken` whether the last frame is."""
    stated = (container.duration or 0) / av.time_base
    if container.format.name == "avi":  # FFmpeg shortens its duration to what the file still holds
        stated = stream.frames * float(stream.time_base or 0)
    # Some containers only estimate their duration, so it must be missed by a margin.
    margin = 0.1 + 0.1 * (end - (container.start_time or 0) / av.time_base)
    if broken or end < stated - margin:
        raise UnusableClip(f"{path} is cut short: it breaks off at {end:.1f} s")
