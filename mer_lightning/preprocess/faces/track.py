"""Staying with one face from frame to frame."""

from dataclasses import dataclass, replace

import numpy as np

from mer_lightning.errors import NoFace
from mer_lightning.io.pictures import is_blank
from mer_lightning.preprocess.faces.align import Registration, usual_eyes
from mer_lightning.preprocess.faces.detect import Face, find_faces
from mer_lightning.preprocess.faces.register import Match, RigidPoints, Template, WholeFace, likeness_of
from mer_lightning.video.footage import Footage

_REACH = 1.5  # eye distances; a face this near to where ours was lost is ours
_WITHIN_HEAD = 2.5  # eye distances from between the eyes
_SAME_PERSON = 0.75  # the likeness at which a face anywhere else is ours
_STEADY, _CUT = 0.9, 0.76  # likenesses of successive frames; two people reach about 0.7
_PROBES = 8
_LOOKS_BACK = 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 256  # frames


@dataclass(frozen=True)
class Finder:
    """Where the faces are in a frame. If it is `cropped`, the frame is the face. If one is `known`, no other counts.

    `whom` is the person to follow: `left`, `right`, or `X,Y` in pixels. By default it is the largest.
    """

    cropped: bool
    yunet: str | None = None
    known: Face | None = None
    whom: str | None = None

    def faces(self, frame: np.ndarray) -> list[Face]:
        if self.cropped:
            return [] if is_blank(frame) else [Face(usual_eyes(*frame.shape))]
        faces = find_faces(frame, self.yunet)
        return [replace(_nearest(faces, self.known) or self.known, count=1)] if self.known else faces

    def choose(self, faces: list[Face], width: int) -> Face | None:
        """Picks the person to follow. One face alone is passed over if it is not where that person should be."""
        if not (self.whom and faces) or self.cropped:
            return faces[0] if faces else None
        if self.whom in ("left", "right"):
            side = 1 if self.whom == "right" else -1
            face = max(faces, key=lambda face: side * face.eyes[:, 0].mean())
            is_meant = sum(one.measured for one in faces) > 1 or side * (face.eyes[:, 0].mean() - width / 2) > 0
            return face if is_meant else None
        point = np.array(self.whom.split(","), float)
        distances = [np.linalg.norm(face.eyes.mean(0) - point) / face.size for face in faces]
        return faces[np.argmin(distances)] if min(distances) < _WITHIN_HEAD else None


def _nearest(faces: list[Face], place: Face) -> Face | None:
    def distance(face: Face) -> float:
        return float(np.linalg.norm((face.eyes - place.eyes).mean(0))) / place.size

    return min((face for face in faces if distance(face) < _REACH), key=distance, default=None)


class Tracker:
    """Registers frames to a first one. `misfit` is the largest so far."""

    def __init__(self, first: np.ndarray, face: Face, finder: Finder, kind: Registration = "face") -> None:
        self._template: Template = (
            WholeFace(first, face.eyes) if kind == "face" else RigidPoints(first, face.eyes, kind)
        )
        self._face = face
        self._finder = finder
        self._pose = self._template.pose
        self._look: np.ndarray | None = None
        self._steady = False
        self._cut = False
        self.misfit = 0.0

    def follow(self, frame: np.ndarray, adjacent: bool = False) -> np.ndarray | None:
        """The (3, 3) transform from `frame` to the first, or None if the face is not where it last was.

        If the frame is `adjacent` in time to the last, a steady face that changes all at once is a cut.
        """
        return self._take(self._template.match(frame, self._pose), adjacent)

    def follow_or_find(self, frame: np.ndarray, adjacent: bool = False) -> np.ndarray | None:
        """Like `follow`, but also after a jump. None if the face is gone, or no longer like the first."""
        motion = self.follow(frame, adjacent)
        if motion is None and (face := self.find(frame)):
            return self._take(self._match_at(frame, face), adjacent)
        return motion

    @property
    def face(self) -> Face:
        """Where it was last seen."""
        return self._face.moved(np.linalg.inv(self._pose) @ self._template.pose)

    @property
    def look(self) -> np.ndarray:
        """The whole face as it was last seen, without its lighting."""
        assert isinstance(self._template, WholeFace)
        return self._template.look if self._look is None else self._look

    def find(self, frame: np.ndarray) -> Face | None:
        """The same person's face, whatever its pose."""
        faces = self._finder.faces(frame)
        return self.nearby(faces) or self.lookalike(frame, faces)

    def nearby(self, faces: list[Face]) -> Face | None:
        return _nearest(faces, self.face)

    def lookalike(self, frame: np.ndarray, faces: list[Face]) -> Face | None:
        for face in faces:
            match = self._match_at(frame, face)
            if match and match.likeness > _SAME_PERSON:
                return face
        return None

    def _match_at(self, frame: np.ndarray, face: Face) -> Match | None:
        return self._template.match(frame, self._template.pose_of(face.eyes))

    def _take(self, match: Match | None, adjacent: bool) -> np.ndarray | None:
        may_be_cut = self._cut or (adjacent and self._steady)
        if match is None:
            return None
        if match.look is not None and self._look is not None:
            continuity = likeness_of(match.look, self._look)
            self._cut = may_be_cut and continuity < _CUT
            self._steady = continuity > _STEADY
            if self._cut:
                return None
        self._look = match.look
        self._pose = match.pose
        self.misfit = max(self.misfit, match.misfit)
        return np.linalg.inv(self._template.pose) @ match.pose


def first_face(footage: Footage, start: int, end: int, finder: Finder) -> tuple[int, Face]:
    """The first position from `start` to `end` that shows the face, and the face there."""
    position, frame, face = _clear_face(footage, start, end, finder)
    if position == start:
        return position, face
    # Detection is slow and fails on a blink, so the earlier frames are compared with the clear one, by bisection.
    found = (position, face)
    absent = start - 1
    middle = start
    while found[0] - absent > 1:
        motion = Tracker(frame, face, finder).follow_or_find(earlier := footage.frame(middle))
        if motion is None or _is_fading(earlier, frame):
            absent = middle
        else:
            found = middle, face if finder.cropped else face.moved(np.linalg.inv(motion))
        middle = (absent + found[0]) // 2
    return found[0], replace(found[1], count=face.count)


def _is_fading(frame: np.ndarray, clear: np.ndarray) -> bool:
    return frame.std() < clear.std() / 4


def _clear_face(footage: Footage, start: int, end: int, finder: Finder) -> tuple[int, np.ndarray, Face]:
    """The first of a few frames in which the eyes are found, or else the first with any face."""
    guess = None
    for position, frame in footage.read(np.unique(np.linspace(start, end, _PROBES).astype(int)).tolist()):
        for face in finder.faces(frame)[:1]:
            if face.measured:
                return position, frame, face
            guess = guess or (position, frame, face)
    guess = guess or _followed_from_earlier(footage, start, finder)
    if guess is None:
        raise NoFace("no face was found in it")
    return guess


def _followed_from_earlier(footage: Footage, start: int, finder: Finder) -> tuple[int, np.ndarray, Face] | None:
    """The face at `start`, if it can be followed there from an earlier frame of the video, as the spotter does."""
    for earlier in sorted({max(start - frames, 0) for frames in _LOOKS_BACK} - {start}, reverse=True):
        last = footage.frame(earlier)
        if faces := finder.faces(last):
            face = faces[0]
            for _, frame in footage.read(list(range(earlier + 1, start + 1))):
                tracker = Tracker(last, face, finder)
                if frame.shape != last.shape or tracker.follow(frame) is None:
                    return None
                last, face = frame, tracker.face
            return start, last, face
    return None
