"""The pages of `mer check`: the list of a study's videos, and each video with its frames and its edits."""

import json
import re
import threading
from collections.abc import Callable
from functools import lru_cache
from http import HTTPStatus
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mer_lightning.checking.table import Table, Work, count_open
from mer_lightning.clip import Clip
from mer_lightning.errors import UserError, require
from mer_lightning.io.folders import numbered_frames
from mer_lightning.labels import UNIT_NAMES
from mer_lightning.report.page import render_page
from mer_lightning.report.serving import Request
from mer_lightning.report.spot_list import SpottedVideo, list_page, read_pages
from mer_lightning.video.footage import open_footage

_ADDRESS = re.compile(r"(v[0-9a-f]+)/(?:(state)|(frame|face)/([0-9]{1,9}))?")
_MOST_PIXELS = 960  # on a frame's longer side
_FACE, _BETWEEN_EYES, _EYE_DISTANCE = (240, 288), (120, 92), 84  # pixels
_MOST_BYTES = 100_000  # of an edit
_OPEN_VIDEOS = 4


class Study:
    """The videos that were spotted into a folder, and the answers to their pages' requests."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._decoding = threading.Lock()
        self._open = lru_cache(_OPEN_VIDEOS)(_open_video)
        self.table = self._read()

    def _read(self) -> Table:
        return Table(self._folder, read_pages(self._folder))

    def answer(self, request: Request, name: str) -> None:
        try:
            self._answer(request, name)
        except (UserError, OSError) as error:
            request.send_error(HTTPStatus.CONFLICT, explain=str(error))

    def _answer(self, request: Request, name: str) -> None:
        if not name:
            self.table = self._read()  # since videos may have been spotted meanwhile
            return request.send_page(list_page(list(map(self._summarise, self.table.videos)), table=self.table.path))
        found = _ADDRESS.fullmatch(name)
        video = found and next((one for one in self.table.videos if one.address == found[1]), None)
        if not (found and video):
            return request.send_error(HTTPStatus.NOT_FOUND)
        if found[2]:
            return request.send_json(self._edit(video, request))
        if found[3]:
            return request.send_picture(self._read_picture(video, found[3], int(found[4])))
        return request.send_page(
            render_page("spot.html", data=video.data, name=video.name, unit_names=UNIT_NAMES, is_served=True)
        )

    def _summarise(self, video: SpottedVideo) -> dict[str, Any]:
        try:
            work, problems = self.table.read(video), []
        except UserError as error:
            work, problems = Work(video), [str(error)]
        if not video.path:
            problems.append("the video is not found; put it back, or spot it again where it is now")
        events = [event for event in work.events() if not event["deleted"]]
        checked = sum(event["checked"] for event in events)
        progress = "finished" if work.finished else f"{checked} of {checked + count_open(events)} checked"
        own = {"link": f"{video.address}/", "subject": work.subject, "progress": progress}
        return video.summarise(events) | own | {"notes": problems + video.data["notes"]}

    def _edit(self, video: SpottedVideo, request: Request) -> dict[str, Any]:
        """Makes the request's edit, if it has one. Returns what is then stored, with any `error`."""
        state: dict[str, Any] = {}
        try:
            if request.command == "POST":
                length = int(request.headers.get("Content-Length", 0))
                require(0 < length <= _MOST_BYTES, "The edit is too long.")
                self.table.edit(video, json.loads(request.rfile.read(length)))
        except (UserError, OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            state["error"] = str(error)
        try:
            work = self.table.read(video)
        except (UserError, OSError) as error:
            return {"error": str(error)}
        index = self.table.videos.index(video) if video in self.table.videos else 0
        later = (*self.table.videos[index + 1 :], *self.table.videos[:index])
        following = next((f"../{one.address}/" for one in later if not self.table.is_finished(one)), "../")
        return state | {"events": work.events(), "subject": work.subject, "finished": work.finished, "next": following}

    def _read_picture(self, video: SpottedVideo, kind: str, position: int) -> np.ndarray:
        require(video.path and position < len(video.times), "There is no such frame.")
        with self._decoding:
            frame = self._open(video.path)(position)
        if kind == "face":
            frame = _cut_face(frame, video, position)
        scale = min(1, _MOST_PIXELS / max(frame.shape))
        return cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def _open_video(path: Path) -> Callable[[int], np.ndarray]:
    """Returns a function that reads the frame at a position, as (H, W, 3) in RGB."""
    files = tuple(numbered_frames(path).values()) if path.is_dir() else path
    return open_footage(Clip("", None, path.name, None, files, fps=1)).colours()


def _cut_face(frame: np.ndarray, video: SpottedVideo, position: int) -> np.ndarray:
    """Cuts out the face where it was seen nearest to this frame. A page without such places shows the whole frame."""
    places = video.data.get("faces") or []
    if not places:
        return frame
    _, x, y, size = min(places, key=lambda place: abs(place[0] - position))
    scale = _EYE_DISTANCE / size
    crop = np.array([[scale, 0, _BETWEEN_EYES[0] - scale * x], [0, scale, _BETWEEN_EYES[1] - scale * y]])
    return cv2.warpAffine(frame, crop, _FACE, borderMode=cv2.BORDER_REPLICATE)
