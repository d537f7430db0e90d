"""How a model fares from the darkest portraits to the lightest: `python -m benchmarks.skin_tones MODEL PORTRAITS MAPS`.

Each portrait becomes a video with the same real motions written in, so that only the face differs. `eyes.csv` has each
one's file and pupils. Tone is the lightness L* of the cheeks in the photograph. Intervals resample portraits.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.written_in import encode, motion_of, moved, to_face_of
from mer_lightning.api.inference import load_predictor
from mer_lightning.clip import Clip
from mer_lightning.drawn_faces import pulse
from mer_lightning.evaluation.bootstrap import interval
from mer_lightning.evaluation.event_matching import match
from mer_lightning.inference.predict import Predictor
from mer_lightning.inference.scan import Trace
from mer_lightning.inference.spot import spot
from mer_lightning.io.files import read_csv
from mer_lightning.io.pictures import read_image
from mer_lightning.labels import MEGC2019, NO_EXPRESSION
from mer_lightning.preprocess.faces.detect import find_face
from mer_lightning.readers import Maps
from mer_lightning.report.text import print_table

_EACH_CLASS = 5
_LENGTH, _PAUSE = 12, 12  # frames, at 30 fps
_MICRO = 0.03 * pulse(_LENGTH, _LENGTH // 2)  # in eye distances
_HELD = 0.15 * np.insert(pulse(_LENGTH + 1, _LENGTH // 2), _LENGTH // 2, np.ones(18))
_CLASSES = *MEGC2019, NO_EXPRESSION
_SHARES = "spotted", "right class", "large: found and named", "neutral looks emotional"
_SCALE = 0.5  # which leaves about 55 pixels between the eyes, as in a webcam's picture
_NOISE = 1.5  # grey levels
_GROUPS = {"darkest tenth": (0, 0.1)} | {f"quarter {i + 1}": (i / 4, (i + 1) / 4) for i in range(4)}

Spans = list[tuple[int, int]]


def _lightness(picture: np.ndarray, to_face: np.ndarray) -> float:
    cheeks = cv2.transform(np.array([[[-0.55, 0.5], [0.55, 0.5]]]), cv2.invertAffineTransform(to_face))[0]
    lightness = cv2.cvtColor(picture.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)[..., 0]
    return float(np.mean([lightness[y - 5 : y + 6, x - 5 : x + 6] for x, y in cheeks.astype(int)]))


def _film(path: Path, picture: np.ndarray, to_face: np.ndarray, motions: list[Clip], sizes: np.ndarray) -> Spans:
    """Writes a video in which each motion takes these sizes, frame by frame. Returns their onsets and offsets."""
    rng = np.random.default_rng(0)
    frames = [picture] * _PAUSE
    spans = []
    for one in motions:
        spans.append((len(frames), len(frames) + len(sizes) - 1))
        at_size = {size: moved(picture, to_face, size * motion_of(one), one.dataset) for size in set(sizes)}
        frames += [at_size[size] for size in sizes]
        frames += [picture] * _PAUSE
    noisy = (frame + _NOISE * rng.standard_normal((*frame.shape[:2], 1), np.float32) for frame in frames)
    encode(path, [frame.round().clip(0, 255).astype(np.uint8) for frame in noisy], 30)
    return spans


def _measure(predictor: Predictor, file: Path, eyes: np.ndarray, motions: list[Clip], video: Path) -> list[float]:
    """A portrait's lightness, whether its eyes are found, and its share in each of the `_SHARES`."""
    picture = cv2.resize(read_image(file, colour=True), None, fx=_SCALE, fy=_SCALE, interpolation=cv2.INTER_AREA)
    picture = picture[: len(picture) // 2 * 2, : picture.shape[1] // 2 * 2]  # H.264 needs even sides
    to_face = to_face_of(eyes * _SCALE)
    face = find_face(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY))
    spans = _film(video, picture, to_face, motions, _MICRO)
    spotted = [(event["onset"], event["offset"]) for event in spot(predictor, video)[0]["events"]]
    right = 0
    for (onset, offset), one in zip(spans, motions, strict=True):
        result = predictor.predict_file(video, None, False, (onset, onset + _LENGTH // 2, offset))
        right += bool(result["probabilities"]) and max(MEGC2019, key=result["probabilities"].get) == one.emotion
    found = len(match(spans, spotted))
    shares = found / len(spans), right / len(spans), *_by_appearance(predictor, picture, to_face, motions, video)
    return [_lightness(picture, to_face), bool(face and face.measured), *shares]


def _by_appearance(
    predictor: Predictor, picture: np.ndarray, to_face: np.ndarray, motions: list[Clip], video: Path
) -> tuple[float, bool]:
    """The share of large, held motions that are found and named, and whether the neutral face looks like an emotion."""
    motions = motions[::_EACH_CLASS]
    spans = _film(video, picture, to_face, motions, _HELD)
    result, scan = spot(
        predictor, video, new_trace=partial(Trace, classes=_CLASSES, by_appearance=True, landmarker=None)
    )
    named = [
        any(onset <= event["apex"] <= offset and event["prediction"] == one.emotion for event in result["events"])
        for (onset, offset), one in zip(spans, motions, strict=True)
    ]
    at_rest = {name: scan.trace.columns()[f"p_{name}"][0] for name in _CLASSES}
    return float(np.mean(named)), max(at_rest, key=at_rest.get) != NO_EXPRESSION


def _row(title: str, portraits: np.ndarray) -> list[str]:
    resampled = np.random.default_rng(0).choice(portraits, (2000, len(portraits))).mean(1)
    columns = range(2, portraits.shape[1])
    shares = ["{:.2f} [{:.2f}, {:.2f}]".format(portraits[:, i].mean(), *interval(resampled[:, i])) for i in columns]
    lightness, eyes = portraits[:, :2].T
    return [title, f"{lightness.min():.0f} to {lightness.max():.0f}", f"{eyes.sum():.0f} of {len(eyes)}", *shares]


def main(model: Path, portraits: Path, maps_root: Path) -> None:
    predictor = load_predictor(model, None)
    clips = Maps().read(maps_root).clips
    shuffled = [clips[i] for i in np.random.default_rng(0).permutation(len(clips))]
    motions = [one for name in MEGC2019 for one in [one for one in shuffled if one.emotion == name][:_EACH_CLASS]]
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for row in read_csv(portraits / "eyes.csv"):
            name, *pupils = row.values()
            eyes = np.array(pupils, float).reshape(2, 2)
            results.append(_measure(predictor, portraits / name, eyes, motions, Path(folder, f"{name}.mp4")))
    table = np.array(sorted(results))
    groups = {name: table[round(low * len(table)) : round(high * len(table))] for name, (low, high) in _GROUPS.items()}
    print_table(["", "L*", "eyes found", *_SHARES], (_row(*group) for group in groups.items()))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
