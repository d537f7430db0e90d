"""A small dataset of faces that code draws, so that the whole pipeline can run without a real one."""

from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np
import torch

from mer_lightning.io.files import write_csv
from mer_lightning.labels import ACTION_UNITS
from mer_lightning.synthetic.expressions import SKIN
from mer_lightning.synthetic.portrait import Portrait

_EXPRESSIONS = {
    "negative": ((4,), (4, 9), (4, 15), (15,)),
    "positive": ((12,), (6, 12)),
    "surprise": ((1, 2), (1, 2, 26)),
}
_MICRO_SIZES, _MACRO_SIZES = (0.02, 0.04), (0.06, 0.1)  # in eye distances
_DRIFT = 0.0005  # the head's step from frame to frame, in eye distances
_NOISE = 1  # grey levels


def pulse(length: int, apex: int) -> np.ndarray:
    """A course (length,) that rises smoothly from 0 to 1 at the apex, and falls back."""
    return np.sin(np.interp(np.arange(length), [0, apex, max(length - 1, apex + 1)], [0, np.pi / 2, np.pi])) ** 2


def film(
    portrait: Portrait, units: tuple[int, ...], sizes: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Grey frames of a face that shows these action units, with a sensor's noise and a head that drifts.

    `sizes` (T,) says how far the skin has moved in each frame, in eye distances.
    """
    strengths = torch.tensor([[[float(unit in units)] * 2 for unit in ACTION_UNITS]])
    columns, rows = (torch.from_numpy(places).view(1, 1, -1) for places in (portrait.x, portrait.y))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**32)))
        skin = SKIN.motion(strengths, columns, rows)[0].numpy()
    drift = rng.normal(0, _DRIFT, (len(sizes), 2, 1, 1)).cumsum(0).astype(np.float32)
    for size, shift in zip(sizes.tolist(), drift, strict=True):
        picture = portrait.picture(size * skin, np.broadcast_to(shift, skin.shape), closed=0, gaze=np.zeros(2), gape=0)
        yield (picture + _NOISE * rng.standard_normal(picture.shape, np.float32)).round().clip(0, 255).astype(np.uint8)


def write_dataset(folder: str | Path, subjects: int, clips: int, macro: bool = False, seed: int = 0) -> Path:
    """Writes clips of drawn faces that show negative, positive and surprised expressions, and their manifest.

    Args:
        folder: Where the clips go, each as a folder of PNG frames. If it has a manifest already, nothing is written.
        subjects: The number of faces.
        clips: The number of clips of each face.
        macro: Whether to write macro-expressions at 30 fps that end at their apex, or micro-expressions at 100 fps.
        seed: Another seed gives other faces.

    Returns:
        The path of the manifest.

    Raises:
        OSError: If the folder cannot be written.

    Example:
        >>> manifest = write_dataset("runs/faces", subjects=5, clips=6)
        >>> run = mer.train(settings={"data.root": manifest}, model="STSTNet")
    """
    folder = Path(folder)
    manifest = folder / "manifest.csv"  # it is written last, so that an interrupted call starts again
    if manifest.exists():
        return manifest
    rng = np.random.default_rng([seed, macro])
    rows = []
    for subject in range(1, subjects + 1):
        portrait = Portrait(rng)
        for number in range(clips):
            label = list(_EXPRESSIONS)[(subject + number) % len(_EXPRESSIONS)]
            units = _EXPRESSIONS[label][rng.integers(len(_EXPRESSIONS[label]))]
            length = int(rng.integers(12, 20) if macro else rng.integers(22, 36))
            apex = length - 1 if macro else int(length * rng.uniform(0.35, 0.6))
            size = rng.uniform(*(_MACRO_SIZES if macro else _MICRO_SIZES))
            path = Path(f"s{subject}", f"clip{number + 1}")
            (folder / path).mkdir(parents=True, exist_ok=True)
            for i, frame in enumerate(film(portrait, units, size * pulse(length, apex), rng)):
                (folder / path / f"{i:03}.png").write_bytes(cv2.imencode(".png", frame)[1].tobytes())
            rows.append(
                {"path": path.as_posix(), "dataset": "drawn_macro" if macro else "drawn", "subject": f"s{subject}"}
                | {"label": label, "fps": 30 if macro else 100, "apex": apex, "units": "+".join(map(str, units))}
                | {"cropped": True, "macro": macro}
            )
    write_csv(manifest, rows)
    return manifest


def write_videos(folder: str | Path, subjects: int, videos: int, seed: int = 0) -> Path:
    """Writes long videos of drawn faces, and returns the path of their manifest, which has a row for each event.

    Each video has eight seconds at 30 fps. Each subject's first has no event, and the others three micro-expressions.
    """
    folder = Path(folder)
    folder.mkdir(parents=True)
    rng = np.random.default_rng(seed)
    rows = []
    for subject in range(1, subjects + 1):
        portrait = Portrait(rng)
        for number in range(videos):
            video = {"video": f"s{subject}_{number + 1}.avi", "subject": f"s{subject}", "cropped": True}
            label = list(_EXPRESSIONS)[(subject + number) % len(_EXPRESSIONS)]
            sizes = np.zeros(240)
            for onset in rng.integers(10, 55, 3) + np.array([0, 80, 160]) if number else ():
                length = int(rng.integers(8, 16))
                sizes[onset : onset + length] = rng.uniform(*_MICRO_SIZES) * pulse(length, length // 2)
                rows.append(video | {"onset": onset, "offset": onset + length - 1, "kind": "micro", "label": label})
            rows += [] if number else [video | dict.fromkeys(("onset", "offset", "kind", "label"))]
            _save_video(folder / str(video["video"]), list(film(portrait, _EXPRESSIONS[label][0], sizes, rng)))
    write_csv(folder / "manifest.csv", rows)
    return folder / "manifest.csv"


def _save_video(path: Path, frames: list[np.ndarray]) -> None:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", rate=30)
        stream.cctx.height, stream.cctx.width = frames[0].shape
        stream.cctx.pix_fmt = "gray"
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
        container.mux(stream.encode())
