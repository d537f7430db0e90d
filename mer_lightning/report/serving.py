"""The server of pages that show faces, which only this user on this machine may see."""

import json
import re
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

import cv2
import numpy as np

from mer_lightning.errors import UserError, require_setting

_POLL_SECONDS = 0.05
# A page elsewhere can point its own name at 127.0.0.1, but its requests then carry that name.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_HEADERS = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer", "X-Frame-Options": "DENY"}


class Server(ThreadingTCPServer):
    """A server on the loopback, behind a random key.

    Args:
        port: Its port, or 0 for any free one.
        answer: Is called with each request that has the key, and the rest of its path.
    """

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, port: int, answer: Callable[["Request", str], None]) -> None:
        require_setting(0 <= port < 1 << 16, f"The port is {port}, but must be from 0 to 65535.")
        try:
            super().__init__(("127.0.0.1", port), Request)
        except OSError as error:
            raise UserError(f"Port {port} cannot be used ({error.strerror}). Give another, or none.") from error
        self.answer = answer
        self.key = secrets.token_urlsafe(16)
        self.url = f"http://127.0.0.1:{self.server_address[1]}/{self.key}/"

    def start(self) -> None:
        threading.Thread(target=self.serve_forever, args=(_POLL_SECONDS,), daemon=True).start()

    def close(self) -> None:
        """Stops serving."""
        self.shutdown()
        self.server_close()

    def __exit__(self, *error: object) -> None:
        self.close()


class Request(BaseHTTPRequestHandler):
    server: Server
    timeout = 10  # seconds, after which a stalled client's thread ends

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        key, _, name = self.path.removeprefix("/").partition("/")
        is_invited = secrets.compare_digest(key.encode(), self.server.key.encode())
        if is_invited and _OWN_HOST.fullmatch(self.headers.get("Host", "")):
            self.server.answer(self, name)
        else:
            self.send_error(HTTPStatus.FORBIDDEN, "Use the whole address that mer has printed")

    def do_POST(self) -> None:
        self.do_GET()

    def send_page(self, html: str) -> None:
        self._send("text/html; charset=utf-8", html.encode(errors="replace"))

    def send_json(self, value: Any) -> None:
        self._send("application/json", json.dumps(value).encode())

    def send_picture(self, colours: np.ndarray | None) -> None:
        """Sends a picture (H, W, 3) in RGB, or an empty one."""
        body = b"" if colours is None else cv2.imencode(".jpg", colours[..., ::-1])[1].tobytes()
        self._send("image/jpeg", body)

    def _send(self, kind: str, body: bytes) -> None:
        self.send_response(HTTPStatus.OK)
        for name, value in (_HEADERS | {"Content-Type": kind, "Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments: Any) -> None:
        """Logs nothing, since there are twenty requests a second."""
