"""Live spotting: opening a camera, a pipe or a file, and saying on standard error what happens in it."""

import math
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from mer_lightning.clip import Clip
from mer_lightning.errors import require
from mer_lightning.inference.predict import Predictor
from mer_lightning.inference.spot import NO_FACE, OTHER_FACES, open_video, require_reads_video, unsure_at
from mer_lightning.io.outputs import new_recording
from mer_lightning.preprocess.spotting.follow import Sample
from mer_lightning.progress import log
from mer_lightning.video.backlog import POLL_SECONDS, Session
from mer_lightning.video.decoding import CutShort
from mer_lightning.video.footage import open_footage
from mer_lightning.video.frames import Frame, frames_of
from mer_lightning.video.stream import camera_frames, stream_frames

_NOTABLE_ABSENCE = 1.0  # seconds without the face
_BETWEEN_DOUBTS = 10.0  # seconds; a head that turns is lost and found again and again


@dataclass(frozen=True)
class Source:
    """An open source of frames. Its `video` says how they are numbered, and whether they are cropped."""

    name: str
    video: Clip
    frames: Iterator[Frame]
    is_file: bool = False


@contextmanager
def opened(
    predictor: Predictor, given: str, cropped: bool, fps: float | None, session: Session, record: Path | None
) -> Iterator[Source]:
    """Opens a source for live spotting.

    `given` is `-`, a camera's number or device, or the path of a named pipe, a file or a folder of frames.
    """
    require(
        not predictor.recipe.is_timed,
        "A trained spotter looks at what follows an event, so it cannot run live. Record the video, and spot that.",
    )
    require("://" not in given, f"{given} is a network address. Let ffmpeg fetch it, and pipe that in.")
    path = Path(given).expanduser()
    camera = _camera(given, path)
    if given != "-" and camera is None:
        require(path.exists(), f"{given} does not exist.")
        if path.is_file() or path.is_dir():
            require(not record, f"{given} is recorded already. Leave out --record.")
            yield _stored(predictor, path, cropped, fps, session)
            return
    require_reads_video(predictor)
    video = Clip("", None, given, None, Path("stream"), cropped=cropped)
    predictor.recipe.check(video)
    with new_recording(record) as copy:
        if camera is None:
            name = "standard input" if given == "-" else given
            frames = stream_frames(None if given == "-" else path, fps, session, copy)
        else:
            name = f"camera {camera}"
            frames = camera_frames(camera, fps, session, copy)
        with closing(frames):
            yield Source(name, video, frames)


def _camera(given: str, path: Path) -> int | str | None:
    if re.fullmatch(r"[0-9]{1,3}", given):
        return int(given)
    device = os.path.realpath(path)  # /dev/v4l/by-id has links to them
    return device if re.fullmatch(r"/dev/video\d+", device) else None


def _stored(predictor: Predictor, path: Path, cropped: bool, fps: float | None, session: Session) -> Source:
    video, notes = open_video(predictor, path, cropped, fps)
    for note in notes:
        log.warning("%s: %s.", path, note)

    def frames() -> Iterator[Frame]:
        try:
            footage = open_footage(video)
        except CutShort:
            yield from stream_frames(path, fps, session, None)  # as far as it goes
            raise
        for frame in frames_of(footage, are_stored=path.is_dir()):
            if session.stop.is_set():
                return
            yield frame

    return Source(str(path), video, frames(), is_file=True)


def at_their_own_speed(frames: Iterator[Frame], session: Session) -> Iterator[Frame]:
    """Slows a file's frames to the speed at which they were taken, so that it can be watched."""
    started = session.clock()
    for frame in frames:
        while (early := started + frame.time - session.clock()) > 0 and not session.stop.is_set():
            time.sleep(min(early, POLL_SECONDS))
        yield frame


class Commentary:
    """The messages of live spotting, which say when the face comes and goes, and what a file's notes would."""

    def __init__(self, note: Callable[[str], None]) -> None:
        self._note = note
        self._last: Sample | None = None
        self._seen: float | None = None  # when the face last was
        self._doubted = -math.inf
        self._is_missed = False
        self._has_seen_others = False

    def watch(self, sample: Sample) -> None:
        self._last = sample
        if sample.others and not self._has_seen_others:
            self._has_seen_others = True
            self._note(OTHER_FACES)
        if sample.stranger and sample.time - self._doubted >= _BETWEEN_DOUBTS:
            self._doubted = sample.time
            self._note(unsure_at([sample.time]))
        if sample.face:
            if self._seen is None or self._is_missed:
                log.info("Following a face from %.2f s.", sample.time)
            self._seen = sample.time
            self._is_missed = False
        elif not self._is_missed and sample.time - (self._seen or 0) >= _NOTABLE_ABSENCE:
            self._is_missed = True
            log.warning("No face since %.2f s.", self._seen or 0)

    def conclude(self, events: int) -> None:
        if self._last is None:
            return
        if self._seen is None:
            self._note(NO_FACE)
        log.info("Ended at %.1f s, with %d event%s.", self._last.time, events, "" if events == 1 else "s")
