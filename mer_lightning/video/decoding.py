"""Decoding a video file into frames as a player shows them, with their times."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, dropwhile
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.sidedata.sidedata import SideDataContainer
from av.video import VideoFrame, VideoStream
from av.video.reformatter import VideoReformatter

from mer_lightning.errors import UnusableClip
from mer_lightning.io.files import stamp
from mer_lightning.io.pictures import check_size

_Numbered = Iterator[tuple[int, VideoFrame]]

# A playlist may not name a URL, and FFmpeg fills in the stamps that MPEG-1 and AVI leave out.
OPTIONS = {"protocol_whitelist": "file", "fflags": "+genpts"}
_UNKNOWN_LENGTH = 1 << 30  # the frames that FFmpeg states for an AVI which it writes into a pipe


class CutShort(UnusableClip):
    """A video ends before its header says that it does."""


@dataclass(frozen=True)
class _Index:
    """The times and keyframes of a video file, as its packets give them without being decoded.

    Attributes:
        times: Each frame's time, in seconds from the first.
        stamps: Each frame's presentation stamp; None if the file leaves some out, as a raw stream does.
        keyframes: The positions at which decoding can start.
        rate: The frame rate that the file states.
    """

    times: np.ndarray
    stamps: np.ndarray | None
    keyframes: np.ndarray
    rate: float

    def keyframe_before(self, position: int) -> int:
        return int(self.keyframes[np.searchsorted(self.keyframes, max(position, 0), "right") - 1])


class Video:
    """A video file whose frames can be read in any order.

    Frames are counted from 0 in the order shown, and `times` (T,) are in seconds from the first.
    """

    def __init__(self, path: Path, colour: bool = False) -> None:
        if not path.is_file():
            raise UnusableClip(f"{path} does not exist")
        self._path = path
        self._index = _index(path, stamp(path))
        self._colour = colour
        self.times = self._index.times
        self.rate = self._index.rate
        self._cursor: Generator[np.ndarray, int, None] | None = None
        self._position = 0

    def frame(self, position: int) -> np.ndarray:
        """Returns a frame, upright and with square pixels, as (H, W) uint8 or (H, W, 3) in RGB.

        Going forwards is quickest.
        """
        cursor, self._cursor = self._cursor, None  # one that raises is spent
        if cursor is None or position < self._position:
            cursor = _frames_on_demand(self._path, self._index, position, self._colour)
            image = next(cursor)
        else:
            image = cursor.send(position)
        self._cursor = cursor
        self._position = position
        return image


def _frames_on_demand(path: Path, index: _Index, position: int, colour: bool) -> Generator[np.ndarray, int, None]:
    """Yields the frame at `position`, and then that at each position sent, which may not fall."""
    with _opened(path) as (container, stream):
        # In an .mpg, small frames share a packet and its one stamp, and a seek makes up other stamps for the rest.
        may_seek = container.format.name != "mpeg"
        frames = _from_the_start(container, stream, index, position)
        reached = -1
        converter = VideoReformatter()  # setting one up for each frame takes longer than converting it
        while True:
            if may_seek and index.keyframe_before(position) > reached + 1:
                frames = _after_seeking(path, container, stream, index, position)
            try:
                while reached < position:
                    reached, frame = next(frames)
            except StopIteration:
                raise UnusableClip(f"{path} is damaged: frame {position} cannot be decoded") from None
            if frame.is_corrupt:
                raise UnusableClip(f"{path} is damaged in frame {position}")
            position = yield as_shown(frame, stream.sample_aspect_ratio, converter, colour)


def _from_the_start(container: InputContainer, stream: VideoStream, index: _Index, wanted: int) -> _Numbered:
    """Decodes a container that has just been opened. Packets before the keyframe of `wanted` are only read."""
    packets = demuxed(container, stream)
    if index.stamps is None:
        return enumerate(frame for packet in packets for frame in stream.decode(packet))
    if keyframe := index.keyframe_before(wanted):
        start = index.stamps[keyframe]
        packets = dropwhile(lambda packet: not (packet.is_keyframe and (packet.pts or 0) >= start), packets)
    return _numbered(packets, stream, index, wanted)


def _numbered(packets: Iterator[av.Packet], stream: VideoStream, index: _Index, wanted: int) -> _Numbered:
    """Decodes packets into frames, numbered by their stamps.

    Before `wanted`, only the frames that others need are decoded.
    """
    assert index.stamps is not None
    for packet in packets:
        early = packet.pts is not None and packet.pts < index.stamps[wanted]
        stream.codec_context.skip_frame = "NONREF" if early else "DEFAULT"
        for frame in stream.decode(packet):
            if frame.pts is not None and frame.pts >= index.stamps[0]:
                yield int(np.searchsorted(index.stamps, frame.pts)), frame


def _after_seeking(path: Path, container: InputContainer, stream: VideoStream, index: _Index, wanted: int) -> _Numbered:
    """Seeks to the keyframe before `wanted`, and decodes from there.

    A container without an index seeks roughly, so if it lands too late, this aims further back.
    """
    assert index.stamps is not None
    keyframe = index.keyframe_before(wanted)
    for target in (keyframe, index.keyframe_before(keyframe - 1)):
        container.seek(int(index.stamps[target]), stream=stream)
        frames = _numbered(demuxed(container, stream), stream, index, wanted)
        first = next((one for one in frames if one[1].key_frame), None)
        if first and first[0] <= keyframe:
            yield from chain([first], frames)
            return
    with _opened(path) as (container, stream):
        yield from _from_the_start(container, stream, index, wanted)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    try:
        # An absolute path cannot be taken for a URL.
        with av.open(str(path.absolute()), options=OPTIONS) as container:
            yield container, picture_of(container, path, most_threads=8)
    except av.FFmpegError as error:
        raise UnusableClip(f"{path} is empty, damaged or not a video ({error.strerror})") from error


def picture_of(container: InputContainer, name: object, most_threads: int) -> VideoStream:
    """Returns a container's main video stream, ready to be decoded."""
    stream = container.streams.best("video")
    if not isinstance(stream, VideoStream) or stream.codec_context is None:
        raise UnusableClip(f"{name} holds no video that can be decoded")
    decoder = stream.codec_context
    check_size(name, decoder.height, decoder.width)
    decoder.thread_type = "AUTO"
    decoder.thread_count = min(cv2.getNumThreads(), most_threads)
    return stream


def demuxed(container: InputContainer, *streams: VideoStream) -> Iterator[av.Packet]:
    """Yields a container's packets, up to the first of the empty ones that flush a decoder.

    PyAV fails on the later ones, at random, if a stream has appeared since the container was opened, as in FLV.
    """
    for packet in container.demux(*streams):
        is_last = not packet.size and packet.pts is None and packet.dts is None and packet.pos is None
        yield packet
        if is_last:
            return


def stated_rate(stream: VideoStream) -> float:
    """Returns the frame rate to which a stream's stamps keep, if they keep to any."""
    return float(stream.guessed_rate or stream.average_rate or 25)


def stated_timing(path: Path) -> tuple[float, int]:
    """Returns a video file's frame rate and its number of frames, from its header alone.

    The number is 0 if the header has none.
    """
    with _opened(path) as (container, stream):
        rate = stated_rate(stream)
        seconds = float(stream.duration * (stream.time_base or 0)) if stream.duration else 0
        return rate, round(rate * (seconds or (container.duration or 0) / av.time_base))


def has_false_stamps(container: InputContainer, stream: VideoStream) -> bool:
    """Whether a stream's stamps are out of order.

    AVI has no presentation stamps, and FFmpeg cannot make them up for the reordered frames of H.264 and HEVC.
    """
    is_reordered = stream.codec_context.has_b_frames and stream.codec_context.name in ("h264", "hevc")
    return is_reordered and container.format.name == "avi"


def as_shown(frame: VideoFrame, aspect: av.AVRational | None, converter: VideoReformatter, colour: bool) -> np.ndarray:
    """Converts a decoded frame to the picture that a player shows, as (H, W) uint8 or (H, W, 3) in RGB.

    `aspect` is a pixel's width over its height.
    """
    # By way of colour, since FFmpeg's own grey is not the same as that of the frame saved as a picture.
    pixels = converter.reformat(frame, format="bgr24", threads=1).to_ndarray()
    image = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if colour else cv2.COLOR_BGR2GRAY)
    width = round(frame.width * (aspect or 1))
    if width != frame.width:
        check_size("its picture", frame.height, width)
        image = cv2.resize(image, (width, frame.height), interpolation=cv2.INTER_CUBIC)
    return np.ascontiguousarray(_turned_and_mirrored(image, frame))


def _turned_and_mirrored(image: np.ndarray, frame: VideoFrame) -> np.ndarray:
    """The image as the frame's display matrix places it, to the nearest quarter turn."""
    # `frame.side_data` would tie the frame into a cycle, and its pixels would wait for the garbage collector.
    matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    if matrix is None:
        return image
    (x_to_x, x_to_y), (y_to_x, y_to_y) = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]
    if abs(x_to_y) > abs(x_to_x):
        image, across, down = image.swapaxes(0, 1), y_to_x, x_to_y
    else:
        across, down = x_to_x, y_to_y
    return image[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]


@lru_cache(maxsize=64)
def _index(path: Path, version: object) -> _Index:
    """Reads a video's index, which all its clips share. `version` tells a file from an earlier one of the same name."""
    with _opened(path) as (container, stream):
        stamps = list[Any]()
        keyframes = list[Any]()
        end = 0.0
        broken = False
        for packet in demuxed(container):
            if not packet.size:
                continue
            end = max(end, end_of(packet))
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
        end = max(end, 0 if timed else len(stamps) / rate)
        if broken or ends_early(container, stream, end):
            raise CutShort(f"{path} is cut short: it breaks off at {end:.1f} s")
        if not timed or has_false_stamps(container, stream):
            return _Index(np.arange(len(stamps)) / rate, None, np.zeros(1, int), rate)
        shown = np.sort(stamps)
        shown = shown[shown >= keyframes[0]]
        starts = np.union1d([0], np.searchsorted(shown, keyframes))
        return _Index((shown - shown[0]) * float(stream.time_base or 1), shown, starts, stated_rate(stream))


def end_of(packet: av.Packet) -> float:
    """The time at which a packet of picture or sound ends, in seconds."""
    start = packet.dts if packet.pts is None else packet.pts
    return float(((start or 0) + (packet.duration or 0)) * packet.time_base)


def ends_early(container: InputContainer, stream: VideoStream, end: float) -> bool:
    """Whether a video whose last packet ends at `end` seconds is shorter than its header says."""
    stated = (container.duration or 0) / av.time_base
    if container.format.name == "avi":  # FFmpeg shortens its duration to what the file still holds
        stated = 0 if stream.frames == _UNKNOWN_LENGTH else stream.frames * float(stream.time_base or 0)
    # Some containers only estimate their duration, so it must be missed by a margin.
    margin = 0.1 + 0.1 * (end - (container.start_time or 0) / av.time_base)
    return end < stated - margin
