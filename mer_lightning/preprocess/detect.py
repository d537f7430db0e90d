"""Finding the eyes of the largest face, with Haar cascades or YuNet."""

import threading
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from mer_lightning.errors import UserError

_SEARCH_SIDES = (240, 640)  # the small picture is quick and finds any face that fills a fifth of it
_FACE_SIDE = 160
_EYES_IN_BOX = np.array([[0.31, 0.39], [0.69, 0.39]])
_local = threading.local()  # OpenCV's detectors keep state between calls


@dataclass(frozen=True)
class Face:
    """`eyes` is (2, 2): x and y in pixels of the left and right eye as seen. Unless `measured`, they are guessed
    from the face's box. `count` is the number of faces in the picture."""

    eyes: np.ndarray
    measured: bool
    count: int


def find_face(frame: np.ndarray, yunet: str | None = None) -> Face | None:
    """`frame` is (H, W) uint8; `yunet` names that detector's ONNX file."""
    return _with_yunet(frame, yunet) if yunet else _with_haar(frame)


def _shrink(frame: np.ndarray, scale: float) -> np.ndarray:
    return cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)


def _cascade(name: str) -> "cv2.CascadeClassifier":
    if not hasattr(_local, name):
        path = Path(cv2.__file__).parent / "data" / f"haarcascade_{name}.xml"
        if not path.exists():
            raise UserError(
                "This OpenCV has no Haar cascades. Install opencv-contrib-python-headless in place of other OpenCV "
                "packages, or give --preprocess.align.yunet."
            )
        setattr(_local, name, cv2.CascadeClassifier(str(path)))
    return getattr(_local, name)


def _with_haar(frame: np.ndarray) -> Face | None:
    guess = None
    for side in _SEARCH_SIDES:
        scale = min(1, side / min(frame.shape))
        small = _shrink(frame, scale)
        boxes = _cascade("frontalface_alt2").detectMultiScale(small, 1.15, 4, minSize=(40, 40))
        if len(boxes):
            x, y, width, _ = max(np.asarray(boxes).tolist(), key=lambda box: (box[2], box)) / np.float64(scale)
            box = _shrink(frame[int(y) : int(y + width), int(x) : int(x + width)], _FACE_SIDE / width)
            eyes = _eyes_in(box)
            if eyes is not None:
                return Face((eyes * width / _FACE_SIDE) + [int(x), int(y)] - 0.5, True, len(boxes))
            guess = guess or Face(_EYES_IN_BOX * width + [x, y], False, len(boxes))
        if scale == 1:
            break
    return guess


def _eyes_in(face: np.ndarray) -> np.ndarray | None:
    """Searches each upper half of the face's box, and takes the find nearest to where an eye belongs."""
    top, bottom, half, eyes = _FACE_SIDE // 6, _FACE_SIDE * 3 // 5, _FACE_SIDE // 2, []
    for left, expected in zip((0, half), _EYES_IN_BOX * _FACE_SIDE, strict=True):
        boxes = np.asarray(_cascade("eye").detectMultiScale(face[top:bottom, left : left + half], 1.1, 3))
        if not len(boxes):
            return None
        centres = boxes[:, :2] + boxes[:, 2:] / 2 + [left, top]
        distances = np.linalg.norm(centres - expected, axis=1)
        if distances.min() > 0.14 * _FACE_SIDE:
            return None
        eyes.append(centres[distances.argmin()])
    return np.array(eyes)


def _with_yunet(frame: np.ndarray, weights: str) -> Face | None:
    scale = min(1, 640 / max(frame.shape))
    small = cv2.cvtColor(_shrink(frame, scale), cv2.COLOR_GRAY2BGR)
    small = cv2.copyMakeBorder(small, 0, -small.shape[0] % 32, 0, -small.shape[1] % 32, cv2.BORDER_CONSTANT)
    try:
        if weights not in vars(_local):
            vars(_local)[weights] = cv2.FaceDetectorYN.create(weights, "", (320, 320), 0.7)
        detector = vars(_local)[weights]
        detector.setInputSize(small.shape[1::-1])
        _, faces = detector.detect(small)
    except cv2.error as error:
        raise UserError(f"{weights} is not a YuNet model in ONNX format. Check preprocess.align.yunet.") from error
    if faces is None:
        return None
    largest = max(faces, key=lambda face: face[2] * face[3])
    return Face(largest[4:8].reshape(2, 2).astype(float) / scale, True, len(faces))
