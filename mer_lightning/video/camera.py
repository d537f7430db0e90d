"""Reading a camera's frames. OpenCV does it, since PyAV's wheels are built without cameras."""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from functools import cache, partial
from itertools import count
from typing import BinaryIO

import av
import cv2
import numpy as np

from mer_lightning.errors import UnusableClip, require
from mer_lightning.video.backlog import Arrival, Backlog, Session
from mer_lightning.video.dropped import TOO_SLOW, DropCounter
from mer_lightning.video.frames import Frame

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
