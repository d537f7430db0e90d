"""The page of `mer spot --live --serve`."""

import threading
import time
from collections import Counter, deque
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

import cv2
import numpy as np

from mer_lightning.inference.predict import Predictor
from mer_lightning.labels import UNIT_NAMES
from mer_lightning.preprocess.faces.detect import Face
from mer_lightning.preprocess.spotting.follow import Sample
from mer_lightning.progress import log
from mer_lightning.report.page import render_page
from mer_lightning.report.serving import Request, Server
from mer_lightning.video.frames import Frame, tallied

_MOST_EVENTS = 200  # and stretches with dropped frames
_MOST_NOTES = 3
_BETWEEN_GAPS = 1.0  # seconds; closer gaps are one stretch
_WIDTH = 640  # of the picture, at most
_WATCHED_SECONDS = 1.0  # after a request
_OUTLINE = np.array([-1.1 - 0.9j, 1.1 - 0.9j, 1.1 + 1.9j, -1.1 + 1.9j])  # in eye distances from between the eyes


class LivePage:
    """The server of the live page.

    The spotter only leaves its latest frame here, and each client's own thread encodes and sends it.
    """

    def __init__(self, port: int, name: str, predictor: Predictor) -> None:
        self._html = render_page("live.html", name=name, model=predictor.path, most=_MOST_EVENTS, unit_names=UNIT_NAMES)
        self._events: deque[dict[str, Any]] = deque(maxlen=_MOST_EVENTS)
        self._count = 0
        self._sample: Sample | None = None
        self._picture: tuple[np.ndarray, Face | None] | None = None
        self._asked = -np.inf
        self._notes: deque[str] = deque(maxlen=_MOST_NOTES)
        self._dropped: Counter[str] = Counter()  # frames, by the reason
        self._gaps: deque[tuple[float, float]] = deque(maxlen=_MOST_EVENTS)  # seconds
        self._frame_came = time.monotonic()
        self._awaits_frame = False
        self._failure: str | None = None
        self._has_ended = False
        self._end_is_told = threading.Event()
        self._server = Server(port, self._answer)
        self.url = self._server.url

    def __enter__(self) -> "LivePage":
        self._server.start()
        log.info("Watch at %s", self.url)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception):  # Ctrl-C, and a caller who has had enough, are ordinary ends
            self._failure = str(error) or type(error).__name__
        self._has_ended = True
        if self._is_watched:  # so that it gets the last events
            self._end_is_told.wait(_WATCHED_SECONDS)
        self._server.close()

    @property
    def _is_watched(self) -> bool:
        return time.monotonic() - self._asked < _WATCHED_SECONDS

    def follow(self, frames: Iterator[Frame]) -> Iterator[Frame]:
        """Passes the frames on, and keeps account of when they come and of those that are missing."""
        position, seconds = -1, 0.0
        while True:
            self._awaits_frame = True
            with tallied(self._dropped):
                frame = next(frames, None)
            self._awaits_frame = False
            if frame is None:
                return
            self._frame_came = time.monotonic()
            if frame.position > position + 1:
                self._add_gap(seconds, frame.time)
            position, seconds = frame.position, frame.time
            yield frame

    def _add_gap(self, start: float, end: float) -> None:
        if self._gaps and start - self._gaps[-1][1] < _BETWEEN_GAPS:
            self._gaps[-1] = self._gaps[-1][0], end
        else:
            self._gaps.append((start, end))

    def note(self, text: str) -> None:
        self._notes.append(text)

    def show(self, frame: Frame, sample: Sample) -> None:
        self._sample = sample
        if self._is_watched or self._picture is None:
            self._picture = frame.colours(), sample.face

    def add(self, event: dict[str, Any]) -> None:
        self._count += 1
        shown = {name: event.get(name) for name in ("start", "time", "end", "kind", "prediction", "units", "warning")}
        chance = (event["probabilities"] or {}).get(event["prediction"])
        self._events.append(shown | {"number": self._count, "probability": chance})

    def _answer(self, request: Request, name: str) -> None:
        self._asked = time.monotonic()
        if name == "":
            request.send_page(self._html)
        elif name == "picture":
            request.send_picture(_outline_face(*self._picture) if self._picture else None)
        elif name == "state":
            state = self._state()
            request.send_json(state)
            if state["ended"]:
                self._end_is_told.set()
        else:
            request.send_error(HTTPStatus.NOT_FOUND)

    def _state(self) -> dict[str, Any]:
        sample = self._sample
        return {
            "ended": self._has_ended,  # read first, so that the state that says so lacks nothing
            "failure": self._failure,
            "events": list(self._events),
            "time": sample and sample.time,
            "face": bool(sample and sample.face),
            "silence": time.monotonic() - self._frame_came,
            "awaitsFrame": self._awaits_frame,
            "dropped": dict(self._dropped),
            "gaps": list(self._gaps),
            "notes": list(self._notes),
        }


def _outline_face(colours: np.ndarray, face: Face | None) -> np.ndarray:
    scale = min(1, _WIDTH / max(colours.shape))
    picture = cv2.resize(colours, None, fx=scale, fy=scale)
    if face:
        left, right = face.eyes @ [scale, scale * 1j]
        corners = (left + right) / 2 + _OUTLINE * (right - left)
        points = np.stack([corners.real, corners.imag], 1).round().astype(np.int32)
        cv2.polylines(picture, [points], True, (255, 255, 255), 1, cv2.LINE_AA)
    return picture
