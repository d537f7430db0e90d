"""Following the head by points that expressions hardly move: the eyes' corners and the nose."""

from typing import Literal

import cv2
import numpy as np

from mer_lightning.errors import UnusableClip
from mer_lightning.preprocess.align import similarity

# Left, top, right and bottom in eye distances from the point between the eyes. Brows, lids and lips stay outside.
_RIGID = ((-0.3, -0.08, 0.3, 0.3), (-0.25, 0.3, 0.25, 0.72), (-0.95, -0.03, -0.7, 0.45), (0.7, -0.03, 0.95, 0.45))
_EYE_DISTANCE = 64  # in pixels of the patch that is tracked
_PATCH = 192
_MIN_POINTS = 10
_MIN_LIKENESS = 0.6


class HeadTracker:
    """Registers frames to a first one."""

    def __init__(self, first: np.ndarray, eyes: np.ndarray, kind: Literal["homography", "similarity"]) -> None:
        self._kind = kind
        self._scale = min(1.0, 1.5 * _EYE_DISTANCE / float(np.linalg.norm(eyes[1] - eyes[0])))
        self._home = self._pose = self._pose_of(eyes)
        self._first = self._patch(self._smooth(first), self._home)
        self._mask = np.zeros((_PATCH, _PATCH), np.uint8)
        for left, top, right, bottom in (np.array(_RIGID) * _EYE_DISTANCE + _PATCH / 2).astype(int):
            self._mask[top:bottom, left:right] = 1
        self._points = cv2.goodFeaturesToTrack(self._first, 80, 0.005, 4, mask=self._mask)
        if self._points is None or len(self._points) < _MIN_POINTS:
            raise UnusableClip("its face has too little detail around the eyes and nose to be followed")

    @staticmethod
    def _pose_of(eyes: np.ndarray) -> np.ndarray:
        """From the frame to the patch."""
        level = np.array([[-0.5, 0], [0.5, 0]]) * _EYE_DISTANCE + _PATCH / 2
        return similarity(eyes, level)

    def _smooth(self, frame: np.ndarray) -> np.ndarray:
        side = int(1 / self._scale) // 2 * 2 + 1
        return cv2.blur(frame, (side, side)) if side > 1 else frame

    @staticmethod
    def _patch(frame: np.ndarray, pose: np.ndarray) -> np.ndarray:
        return cv2.warpPerspective(frame, pose, (_PATCH, _PATCH), borderMode=cv2.BORDER_REPLICATE)

    def follow(self, frame: np.ndarray, eyes: np.ndarray | None = None) -> np.ndarray | None:
        """The (3, 3) transform from `frame` to the first, or None if the face is not found.

        The search starts where the face last was, or at `eyes`.
        """
        frame, pose = self._smooth(frame), self._pose if eyes is None else self._pose_of(eyes)
        # The second pass compares patches that are already turned alike, which makes the points exact.
        for levels in (3, 0):
            patch = self._patch(frame, pose)
            found, status, _ = cv2.calcOpticalFlowPyrLK(
                self._first, patch, self._points, np.empty(0), winSize=(15, 15), maxLevel=levels
            )
            kept = status[:, 0] == 1
            if kept.sum() < _MIN_POINTS:
                return None
            if self._kind == "homography" and not levels:
                correction, _ = cv2.findHomography(found[kept], self._points[kept], cv2.RANSAC, 1.0)
            else:
                affine, _ = cv2.estimateAffinePartial2D(found[kept], self._points[kept], ransacReprojThreshold=1.5)
                correction = None if affine is None else np.vstack([affine, [0, 0, 1]])
            if correction is None:
                return None
            pose = correction @ pose
        rigid = self._mask == 1
        seen, known = self._patch(frame, pose)[rigid], self._first[rigid]
        if seen.std() < 1 or np.corrcoef(seen, known)[0, 1] < _MIN_LIKENESS:
            return None
        self._pose = pose / pose[2, 2]
        return np.linalg.inv(self._home) @ self._pose
