"""Live sources: a pipe, or a camera."""

import heapq
import math
import os
import select
import stat
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import BinaryIO

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video import VideoFrame
from av.video.reformatter import VideoReformatter

from mer_lightning.errors import UnusableClip, require
from mer_lightning.io.pictures import check_size
from mer_lightning.progress import log
from mer_lightning.video.backlog import POLL_SECONDS, Arrival, Backlog, DropDecision, Session
from mer_lightning.video.decoding import (
    OPTIONS,
    as_shown,
    demuxed,
    end_of,
    ends_early,
    has_false_stamps,
    picture_of,
    stated_rate,
)
from mer_lightning.video.frames import DAMAGED, TOO_SLOW, DropCounter, Frame, on_the_beat

_PROBED_MICROSECONDS = 500_000  # FFmpeg would wait for five seconds of the stream
_MOST_THREADS = 4  # each holds a frame back
_TRANSPORT_PACKETS = 188, 192  # bytes
_MOST_REORDERING = 2.0  # seconds
_SILENT_POLLS = round(5 / POLL_SECONDS)
_HEADER_BYTES = 1024
# How Matroska and FLV say that their size was not known when they began. Any duration is then only a guess.
_UNKNOWN_SIZES = bytes.fromhex("18538067 01ffffffffffffff"), b"filesize" + bytes(9)


def stream_frames(
    path: Path | None, fps: float | None, session: Session, copy: BinaryIO | None
) -> Generator[Frame, None, None]:
    """Yields the frames of a named pipe or a file or, without a `path`, of standard input.

    Every byte that is read also goes to the file `copy`. If the stream breaks off, that is raised after its last whole
    frame.
    """
    name = str(path or "standard input")
    with ExitStack() as stack:
        descriptor = _descriptor(path)
        stack.callback(os.close, descriptor)
        require(not os.isatty(descriptor), f"{name} is a terminal. Pipe a video into it.")
        source = _Bytes(descriptor, name, session, copy)
        try:
            decoder = _Decoder(stack.enter_context(_opened(source, fps)), source, fps, session)
        except UnusableClip:
            if session.stop.is_set():
                return
            raise
        yield from decoder.frames(stack.enter_context(Backlog(decoder.arrivals(), session, source.seekable())))


def _descriptor(path: Path | None) -> int:
    if path and path.is_file():
        with path.open("rb") as file:
            return os.dup(file.fileno())
    require(
        hasattr(os, "O_NONBLOCK"),
        "A pipe cannot be read on Windows. Name a video file or a camera's number, or run mer under WSL.",
    )
    # Opening a named pipe would block until something writes to it.
    return os.open(path, os.O_RDONLY | os.O_NONBLOCK) if path else os.dup(0)


class _Bytes:
    """A source of bytes for PyAV, which hands on whatever has come, and ends when the session stops."""

    def __init__(self, descriptor: int, name: str, session: Session, copy: BinaryIO | None) -> None:
        self._descriptor = descriptor
        self._is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
        self.title = name
        self.count = 0  # of the bytes read
        self.header = b""
        self._session = session
        self._copy = copy

    def read(self, most: int) -> bytes:
        polls = 0
        while not self._session.stop.is_set():
            if self._is_file or select.select([self._descriptor], [], [], POLL_SECONDS)[0]:
                data = os.read(self._descriptor, most)
                self.count += len(data)
                self.header += data[: _HEADER_BYTES - len(self.header)]
                if self._copy:
                    self._copy.write(data)
                return data
            polls += 1
            if polls == _SILENT_POLLS:
                log.warning("Nothing has come from %s for 5 s. Still waiting; Ctrl-C stops.", self.title)
        return b""

    def seekable(self) -> bool:
        return self._is_file and not self._copy

    def seek(self, offset: int, whence: int) -> int:
        return os.lseek(self._descriptor, offset, whence)

    def tell(self) -> int:
        return self.seek(0, os.SEEK_CUR)


@contextmanager
def _opened(source: _Bytes, fps: float | None) -> Iterator[InputContainer]:
    options = OPTIONS | {"analyzeduration": str(_PROBED_MICROSECONDS)} | ({"framerate": str(fps)} if fps else {})
    try:
        container = av.open(source, "r", container_options=options)
    except av.FFmpegError as error:
        raise UnusableClip(f"{source.title} is empty, damaged or not a video ({error.strerror})") from error
    with container:
        yield container


class _Decoder:
    """The decoder of a stream. `arrivals` runs on the reading thread, and `frames` on the caller's."""

    def __init__(self, container: InputContainer, source: _Bytes, fps: float | None, session: Session) -> None:
        name = source.title
        self._source = source
        self._container = container
        self._stream = picture_of(container, name, _MOST_THREADS)
        self._name = name
        self._fps = fps
        self._session = session
        self._rate = stated_rate(self._stream)
        self._tick = float(self._stream.time_base or 1)  # seconds
        self._aspect = self._stream.sample_aspect_ratio
        self._has_true_stamps = not has_false_stamps(container, self._stream)
        self._converter = VideoReformatter()
        self._awaited: list[tuple[int, DropDecision]] = []  # a heap of the stamps of frames that are not decoded yet
        self._first_stamp: int | None = None
        self._count = 0
        self._time = 0.0
        self._end = 0.0  # of the picture or the sound, on the stream's own clock
        self._is_whole = True
        self._dropped = DropCounter(TOO_SLOW, session.clock)
        self._damaged = DropCounter(DAMAGED, session.clock)
        if not fps and container.format.name.endswith(("mjpeg", "_pipe", "image2pipe", "mpjpeg")):
            log.warning("%s states no frame rate, so it is taken to be %.4g fps; --fps sets it.", name, self._rate)

    def arrivals(self) -> Iterator[Arrival[av.Packet]]:
        """Yields the packets from the first keyframe on, with stamps that are never missing and never start again."""
        step = max(1, round(1 / self._rate / self._tick))
        first = None
        highest = -math.inf
        shift = 0
        for packet in demuxed(self._container):
            if not packet.size:
                continue
            self._end = max(self._end, end_of(packet))
            if packet.stream is not self._stream or (first is None and not packet.is_keyframe):
                continue
            following = 0 if first is None else int(highest) + step
            if packet.pts is None:
                self._has_true_stamps &= first is not None
                packet.pts = following - shift
            # As where two streams are joined. Only other frames than keyframes come out of order, and never by much.
            if (highest - packet.pts - shift) * self._tick >= (0 if packet.is_keyframe else _MOST_REORDERING):
                shift = following - packet.pts
            packet.pts += shift
            first = packet.pts if first is None else first
            highest = max(highest, packet.pts)
            if packet.pts >= first:
                is_key = packet.is_keyframe and self._has_true_stamps  # only stamps tell what a jump has left out
                yield Arrival((highest - first) * self._tick, packet.size, is_key, packet)

    def frames(self, backlog: Backlog[av.Packet]) -> Iterator[Frame]:
        packet = None
        try:
            for arrival, decision in backlog:
                packet = arrival.content
                if not packet.is_discard:
                    heapq.heappush(self._awaited, (packet.pts or 0, decision))
                if decision != "skip":
                    yield from self._decoded(packet)
            is_cut = packet is not None and (self._ends_in_a_part(packet) or self._ends_early())
        except av.FFmpegError:
            is_cut = self._container.format.name != "mpjpeg"  # which ends by announcing another picture
        yield from self._decoded(None)
        while self._awaited and self._awaited[0][1] == "skip":
            self._advance()
            self._dropped.add()
        self._dropped.report()
        if not self._session.stop.is_set():
            self._damaged.report()
            self._require_whole(is_cut)

    def _ends_in_a_part(self, last: av.Packet) -> bool:
        """Whether the stream ends within a packet, which FFmpeg passes over in some formats."""
        if last.pos is None:
            return last.is_corrupt
        rest = self._source.count - last.pos
        if self._container.format.name == "mpegts":
            return all(rest % size for size in _TRANSPORT_PACKETS)
        if self._container.format.name == "yuv4mpegpipe":
            return rest > last.size
        return last.is_corrupt

    def _ends_early(self) -> bool:
        was_finished = not any(mark in self._source.header for mark in _UNKNOWN_SIZES)
        return was_finished and ends_early(self._container, self._stream, self._end)

    def _require_whole(self, is_cut: bool) -> None:
        if not self._count and "mp4" in self._container.format.name:
            raise UnusableClip(
                f"{self._name} is an MP4 that cannot be read in one pass. Name the file itself, or pipe it through "
                "ffmpeg -i FILE -c copy -f matroska -"
            )
        if not self._count:
            raise UnusableClip(f"{self._name} is empty, damaged or not a video")
        if is_cut or self._awaited or not self._is_whole:
            raise UnusableClip(f"{self._name} breaks off at {self._time:.1f} s")

    def _decoded(self, packet: av.Packet | None) -> Iterator[Frame]:
        try:
            pictures = self._stream.codec_context.decode(packet)
        except av.FFmpegError:
            return  # its stamp is left over, which counts it as lost
        for picture in pictures:
            while self._has_true_stamps and self._awaited and self._awaited[0][0] < (picture.pts or 0):
                (self._damaged if self._advance() == "use" else self._dropped).add()
            if not self._awaited:
                continue
            decision = self._advance()
            self._is_whole = not picture.is_corrupt
            if decision != "use":
                self._dropped.add()
            elif not picture.is_corrupt:
                yield self._frame(picture)
            elif not self._session.stop.is_set():  # which may cut a frame in two
                self._damaged.add()

    def _advance(self) -> DropDecision:
        stamp, decision = heapq.heappop(self._awaited)
        if self._first_stamp is None:
            self._first_stamp = stamp
        stated = on_the_beat((stamp - self._first_stamp) * self._tick, self._rate)
        self._time = self._count / self._fps if self._fps else max(stated, self._time)
        self._count += 1
        return decision

    def _frame(self, picture: VideoFrame) -> Frame:
        check_size(self._name, picture.height, picture.width)
        shown = partial(as_shown, picture, self._aspect, self._converter)
        return Frame(self._count - 1, self._time, cache(partial(shown, False)), cache(partial(shown, True)))


# Reading a camera's frames. OpenCV does it, since PyAV's wheels are built without cameras.

_MILLISECOND = Fraction(1, 1000)


def camera_frames(
    camera: int | str, fps: float | None, session: Session, copy: BinaryIO | None
) -> Generator[Frame, None, None]:
    """Yields a camera's frames, timed as they come.

    `camera` is a number or a device's path, and `fps` the rate to ask it for. The frames also go to the file `copy`, as
    H.264 in Matroska.
    """
    with ExitStack() as stack:
        capture = cv2.VideoCapture(camera)
        stack.callback(capture.release)
        require(
            capture.isOpened(),
            f"Camera {camera} cannot be opened. Check that it is plugged in, that no other program is using it, and "
            "that you may use it.",
        )
        if fps:
            capture.set(cv2.CAP_PROP_FPS, fps)
        record = stack.enter_context(_recording(copy)) if copy else None
        backlog = stack.enter_context(Backlog(_arrivals(capture, camera, session, record), session))
        dropped = DropCounter(TOO_SLOW, session.clock)
        stack.callback(dropped.report)
        for position, (arrival, decision) in enumerate(backlog):
            if decision == "use":
                converted = cache(partial(cv2.cvtColor, arrival.content))
                grey, colours = (partial(converted, code) for code in (cv2.COLOR_BGR2GRAY, cv2.COLOR_BGR2RGB))
                yield Frame(position, arrival.time, grey, colours)
            else:
                dropped.add()


def _arrivals(
    capture: cv2.VideoCapture, camera: int | str, session: Session, record: Callable[[Arrival], None] | None
) -> Iterator[Arrival[np.ndarray]]:
    """Yields the camera's pictures, (H, W, 3) in BGR, until the session stops."""
    first = 0.0
    milliseconds = -1
    for position in count():
        if session.stop.is_set():
            return
        has_come, picture = capture.read()
        if not has_come:
            raise UnusableClip(f"camera {camera} gives no more pictures after {position}")
        now = session.clock()
        first = first if position else now
        milliseconds = max(milliseconds + 1, round(1000 * (now - first)))
        arrival = Arrival(milliseconds / 1000, picture.nbytes, True, picture)
        if record:
            record(arrival)
        yield arrival


@contextmanager
def _recording(file: BinaryIO) -> Iterator[Callable[[Arrival], None]]:
    with av.open(file, "w", "matroska") as container:
        stream = container.add_stream("libx264", options={"preset": "ultrafast", "tune": "zerolatency", "crf": "16"})
        stream.codec_context.time_base = _MILLISECOND

        def record(arrival: Arrival) -> None:
            frame = av.VideoFrame.from_ndarray(arrival.content, "bgr24")
            frame.pts = round(arrival.time / _MILLISECOND)
            frame.time_base = _MILLISECOND
            if not frame.pts:
                stream.codec_context.width = frame.width // 2 * 2
                stream.codec_context.height = frame.height // 2 * 2
            container.mux(stream.encode(frame))  # with no latency, the encoder holds nothing back

        yield record
