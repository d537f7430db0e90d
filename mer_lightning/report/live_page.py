"""The page of `mer spot --live --serve`. It shows a face, so only this user on this machine may see it."""

import json
import re
import secrets
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

import cv2
import numpy as np

from mer_lightning.errors import UserError
from mer_lightning.inference.predict import Predictor
from mer_lightning.labels import UNIT_NAMES
from mer_lightning.preprocess.faces.detect import Face
from mer_lightning.preprocess.spotting.follow import Sample
from mer_lightning.progress import log
from mer_lightning.report.page import render_page
from mer_lightning.video.backlog import POLL_SECONDS
from mer_lightning.video.dropped import tallied
from mer_lightning.video.frames import Frame

_MOST_EVENTS = 200  # and stretches with dropped frames
_MOST_NOTES = 3
_BETWEEN_GAPS = 1.0  # seconds; closer gaps are one stretch
_WIDTH = 640  # of the picture, at most
_WATCHED_SECONDS = 1.0  # after a request
_OUTLINE = np.array([-1.1 - 0.9j, 1.1 - 0.9j, 1.1 + 1.9j, -1.1 + 1.9j])  # in eye distances from between the eyes
# A page elsewhere can point its own name at 127.0.0.1, but its requests then carry that name.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_HEADERS = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer", "X-Frame-Options": "DENY"}


class LivePage:
    """The server of the live page.

    The spotter only leaves its latest frame here, and each client's own thread encodes and sends it.
    """

    def __init__(self, port: int, name: str, predictor: Predictor) -> None:
        self._html = render_page("live.html", name=name, model=predictor.path, most=_MOST_EVENTS, unit_names=UNIT_NAMES)
        self._token = secrets.token_urlsafe(16)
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
        try:
            self._server = _Server(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise UserError(f"Port {port} cannot be used ({error.strerror}). Give another, or none.") from error
        self._server.page = self
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}/{self._token}/"

    def __enter__(self) -> "LivePage":
        threading.Thread(target=self._server.serve_forever, args=(POLL_SECONDS,), daemon=True).start()
        log.info("Watch at %s", self.url)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception):  # Ctrl-C, and a caller who has had enough, are ordinary ends
            self._failure = str(error) or type(error).__name__
        self._has_ended = True
        if self._is_watched:  # so that it gets the last events
            self._end_is_told.wait(_WATCHED_SECONDS)
        self._server.shutdown()
        self._server.server_close()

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

    def answer(self, request: "_Handler") -> None:
        token, _, name = request.path.removeprefix("/").partition("/")
        is_invited = secrets.compare_digest(token.encode(), self._token.encode())
        if not (is_invited and _OWN_HOST.fullmatch(request.headers.get("Host", ""))):
            return request.send_error(HTTPStatus.FORBIDDEN, "Use the whole address that mer spot has printed")
        self._asked = time.monotonic()
        if name == "":
            request.send("text/html; charset=utf-8", self._html.encode(errors="replace"))
        elif name == "picture":
            request.send("image/jpeg", _as_jpeg(*self._picture) if self._picture else b"")
        elif name == "state":
            state = self._state()
            request.send("application/json", json.dumps(state).encode())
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


def _as_jpeg(colours: np.ndarray, face: Face | None) -> bytes:
    scale = min(1, _WIDTH / max(colours.shape))
    picture = cv2.cvtColor(cv2.resize(colours, None, fx=scale, fy=scale), cv2.COLOR_RGB2BGR)
    if face:
        left, right = face.eyes @ [scale, scale * 1j]
        corners = (left + right) / 2 + _OUTLINE * (right - left)
        points = np.stack([corners.real, corners.imag], 1).round().astype(np.int32)
        cv2.polylines(picture, [points], True, (255, 255, 255), 1, cv2.LINE_AA)
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()


class _Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    page: LivePage


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10  # seconds, after which a stalled client's thread ends

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        self.server.page.answer(self)

    def send(self, kind: str, body: bytes) -> None:
        self.send_response(HTTPStatus.OK)
        for name, value in (_HEADERS | {"Content-Type": kind, "Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments: Any) -> None:
        """Logs nothing, since there are twenty requests a second."""
