"""Writes the motions of the MEGC2019 flow maps into whole real videos, for `benchmarks.spotting`.

Heads move, blink and speak as recorded. A motion's time is drawn without regard to what the actor does, and its size
and length are invented. `manifest.csv` lists the new videos, with a row an event, and is also their truth.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from mer_lightning.clip import Clip
from mer_lightning.drawn_faces import pulse
from mer_lightning.io import folders
from mer_lightning.io.files import derived_seed, write_csv
from mer_lightning.preprocess.faces.detect import find_face
from mer_lightning.readers import Maps
from mer_lightning.video.footage import open_footage

_COLUMNS = "path", "subject", "onset", "apex", "offset", "kind", "label", "size", "mouth", "map", "original"
_SIZES = 0.02, 0.05  # the largest displacement at the apex, in eye distances
_SECONDS = 0.27, 0.5
# For --varied. The datasets' micro-expressions last from about 0.15 s to half a second, most of them near the top.
_VARIED_SECONDS = 0.15, 0.4, 0.5  # the least, the commonest and the most
_MACRO_SECONDS, _MACRO_SIZES = (0.6, 2.0), (0.05, 0.1)
_VIDEO_KINDS = {"micro": 0.6, "macro": 0.2, "none": 0.2}
_SLOT = 1.5  # seconds of video for each motion
_MARGIN = 0.25  # seconds at each end of a slot that are left as they are
# For each dataset's crop, in the 28 pixels of a map: the distance between the eyes, and their height.
_EYES = {"samm": (13.5, 4.5), "smic": (15.5, 7.0), "casme2": (16.5, 7.0)}
_CROP_ASPECT = 1.2
_CROP_EYES = 32  # the pixels between the eyes in a `face_crop`
_SPEAKING = 0.03  # eye distances that the mouth moves against the nose


def _slots(frames: int, fps: float, rng: np.random.Generator, kind: str | None) -> Iterator[tuple[int, int, int]]:
    """An onset, apex and offset in each of the equal parts of a video. A `kind` of video is one of --varied."""
    parts = int(frames / fps / _SLOT)
    margin = round(_MARGIN * fps)
    edges = np.linspace(0, frames, {"macro": min(parts, 1), "none": 0}.get(kind, parts) + 1).astype(int)
    for start, end in pairwise(edges):
        if kind == "macro":
            length = min(round(rng.uniform(*_MACRO_SECONDS) * fps), end - start - 2 * margin)
        elif kind:
            length = round(rng.triangular(*_VARIED_SECONDS) * fps)
        else:
            length = int(rng.integers(round(_SECONDS[0] * fps), int(_SECONDS[1] * fps), endpoint=True))
        onset = int(rng.integers(start + margin, end - margin - length, endpoint=True))
        yield onset, onset + round(rng.uniform(0.35, 0.6) * (length - 1)), onset + length - 1


def _follow(greys: list[np.ndarray], yunet: str) -> np.ndarray | None:
    """(T, 2, 3) transforms from pixels to the face, or None if a frame has no face."""
    faces = [face for grey in greys if (face := find_face(grey, yunet))]
    if len(faces) < len(greys):
        return None
    return steady_transforms(np.array([face.eyes for face in faces]))


def steady_transforms(eyes: np.ndarray) -> np.ndarray:
    """(T, 2, 3) transforms from pixels to the face with these eyes (T, 2, 2). A parabola takes out their jitter."""
    steps = np.vander(np.linspace(-1, 1, len(eyes)), 3)
    steady = steps @ np.linalg.lstsq(steps, eyes.reshape(-1, 4), rcond=None)[0]
    return np.array([to_face_of(pair) for pair in steady.reshape(-1, 2, 2)])


def to_face_of(eyes: np.ndarray) -> np.ndarray:
    """The (2, 3) transform from pixels to the face, whose origin is between the eyes, and whose unit their distance."""
    left, right = eyes
    x, y = (right - left) / ((right - left) ** 2).sum()
    turn = np.array([[x, y], [-y, x]])
    return np.column_stack([turn, -turn @ (left + right) / 2])


def face_crop(grey: np.ndarray, to_face: np.ndarray, above: int, height: int) -> np.ndarray:
    """A crop of the face that is two eye distances wide and `height` pixels high, `above` of them over the eyes."""
    to_crop = to_face * _CROP_EYES + [[0, 0, _CROP_EYES], [0, 0, above]]
    return cv2.warpAffine(grey, to_crop, (2 * _CROP_EYES, height))


def _mouth_moves(greys: list[np.ndarray], to_face: np.ndarray) -> bool:
    """Whether the actor's own lips move meanwhile, as in speech."""
    first, *later = (face_crop(grey, to, above=0, height=64) for grey, to in zip(greys, to_face, strict=True))
    for crop in later:
        flow = cv2.calcOpticalFlowFarneback(
            first, crop, np.zeros((*crop.shape, 2), np.float32), 0.5, 2, 9, 3, 5, 1.1, 0
        )
        against_nose = flow[30:48, 18:46] - np.median(flow[6:22, 22:42], (0, 1))
        if np.percentile(np.linalg.norm(against_nose, axis=2), 75) > _SPEAKING * _CROP_EYES:
            return True
    return False


def read_flow(flow_map: Clip) -> np.ndarray:
    """A map's flow (28, 28, 2) to the right and down, as it is stored: from 0 to 255."""
    return np.asarray(cv2.imread(str(flow_map.files[0])), np.float32)[..., [2, 1]]


def motion_of(flow_map: Clip) -> np.ndarray:
    """(28, 28, 2) to the right and down, 1 at its largest. Its lost zero is taken to be its median."""
    flow = read_flow(flow_map)
    flow -= np.median(flow, (0, 1))
    lengths = np.linalg.norm(flow, axis=2, keepdims=True)
    return flow / np.maximum(lengths, np.percentile(lengths, 99))  # a few stray pixels must not set the size


def moved(frame: np.ndarray, to_face: np.ndarray, motion: np.ndarray, dataset: str) -> np.ndarray:
    """`motion` is in eye distances. It fades out over three pixels beyond its map."""
    across, height = _EYES[dataset]
    margin = 3
    fade = np.interp(np.arange(28 + 2 * margin), [0, margin, 27 + margin, 27 + 2 * margin], [0, 1, 1, 0])
    padded = np.pad(motion, ((margin, margin), (margin, margin), (0, 0)), "edge") * np.outer(fade, fade)[..., None]
    in_pixels = (padded @ np.linalg.inv(to_face[:, :2]).T).astype(np.float32)
    to_map = to_face * [[across], [across / _CROP_ASPECT]] + [[0, 0, 13.5 + margin], [0, 0, height + margin]]
    rows, columns = frame.shape[:2]
    shift = cv2.warpAffine(in_pixels, to_map, (columns, rows), flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)
    source = np.dstack(np.meshgrid(np.arange(columns), np.arange(rows))) - shift
    # A linear kernel would blur the frames of an event, which a spotter could notice.
    return cv2.remap(frame, source.astype(np.float32), None, cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]


def encode(path: Path, frames: list[np.ndarray], fps: float) -> None:
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", round(fps), {"preset": "veryfast", "crf": "18", "threads": "1"})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        file.mux(stream.encode())


def _write_video(
    original: Path, path: Path, flow_maps: list[Clip], yunet: str, seed: int, varied: bool
) -> list[dict[str, Any]]:
    """Its events. Nothing is written if it has no face to write them into."""
    rng = np.random.default_rng(derived_seed(seed, original.name))
    footage = open_footage(Clip("", None, original.name, None, original))
    frames = list(map(footage.colours(), range(len(footage.times))))
    kind = rng.choice(list(_VIDEO_KINDS), p=list(_VIDEO_KINDS.values())) if varied else None
    events = [{"original": original.absolute()}] if kind == "none" else []
    for onset, apex, offset in _slots(len(frames), footage.fps, rng, kind):
        flow_map, size = (
            flow_maps[rng.integers(len(flow_maps))],
            rng.uniform(*(_MACRO_SIZES if kind == "macro" else _SIZES)),
        )
        greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames[onset : offset + 1]]
        to_face = _follow(greys, yunet)
        if to_face is None:
            continue
        motion = size * motion_of(flow_map)
        for i, share in enumerate(pulse(len(greys), apex - onset)):
            frames[onset + i] = moved(frames[onset + i], to_face[i], share * motion, flow_map.dataset)
        events.append(
            {"onset": onset, "apex": apex, "offset": offset, "kind": kind or "micro", "label": flow_map.emotion}
            | {"size": round(size, 4), "mouth": "moving" if _mouth_moves(greys, to_face) else "quiet"}
            | {"map": flow_map.name, "original": original.absolute()}
        )
    if events:
        encode(path, frames, footage.fps)
    return events


def videos_by_actor(video_folders: list[Path]) -> dict[str, list[Path]]:
    """The videos of each actor, whose name is a file's up to the first `-`, as in Java-SED."""
    by_actor = defaultdict(list)
    for video in (path for folder in video_folders for path in folders.videos(folder)):
        by_actor[video.stem.partition("-")[0]].append(video)
    return by_actor


def write(
    out: Path, maps_root: Path, videos: list[Path], yunet: str, seed: int, per_actor: int, varied: bool = False
) -> None:
    out.mkdir(parents=True)
    flow_maps = Maps().read(maps_root).clips
    rows = []
    for actor, own in videos_by_actor(videos).items():
        for original in sorted(sorted(own, key=lambda video: derived_seed(seed, "choice", video.name))[:per_actor]):
            name = f"{original.stem}.mp4"
            events = _write_video(original, out / name, flow_maps, yunet, seed, varied)
            rows += [{"path": name, "subject": actor} | event for event in events]
    write_csv(out / "manifest.csv", rows, _COLUMNS)
    motions = sum("onset" in row for row in rows)
    print(f"{motions} motions in {len({row['path'] for row in rows})} videos: {out / 'manifest.csv'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.written_in", description=__doc__)
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument("--maps", type=Path, required=True, help="the folder of the MEGC2019 flow maps")
    parser.add_argument("--videos", type=Path, nargs="+", required=True, help="folders of videos, named ACTOR-*.mp4")
    parser.add_argument("--yunet", required=True, help="YuNet's ONNX file")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--per_actor", type=int, default=8, help="at most so many videos of each actor")
    parser.add_argument("--varied", action="store_true", help="spread the lengths, and add macro and empty videos")
    given = parser.parse_args()
    write(given.out, given.maps, given.videos, given.yunet, given.seed, given.per_actor, given.varied)
