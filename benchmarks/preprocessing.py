"""`mer prepare` against a per-clip loop of OpenCV and NumPy on all cores. Imports are not timed on either side."""

import contextlib
import io
import multiprocessing
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import torch

from mer_lightning.cli import prepare
from mer_lightning.clip import Clip
from mer_lightning.config.layers import from_flags
from mer_lightning.config.resolve import resolve
from mer_lightning.drawn_faces import animate, draw_face, pulse
from mer_lightning.io.footage import open_clip
from mer_lightning.preprocess.faces.align import levelling
from mer_lightning.preprocess.faces.detect import find_face
from mer_lightning.preprocess.faces.window import choose_frames
from mer_lightning.preprocess.inputs import FaceBatch
from mer_lightning.preprocess.inputs.streams import Streams
from mer_lightning.preprocess.motion.magnify import Magnify
from mer_lightning.preprocess.motion.magnify import magnify as our_magnify
from mer_lightning.preprocess.recipe import Recipe
from mer_lightning.training import process
from mer_lightning.training.ranks import cores


def magnify_and_flow(frames: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    magnified, fast, slow = [], None, None
    for frame, step in zip(frames.astype(np.float32), np.diff(times, prepend=times[0]), strict=True):
        gaussian = [frame]
        for _ in range(3):
            gaussian.append(cv2.pyrDown(gaussian[-1]))
        bands = [gaussian[level] - cv2.pyrUp(gaussian[level + 1]) for level in (1, 2)]
        fast, slow = (
            [
                old + float(1 - np.exp(-2 * np.pi * hz * step)) * (new - old)
                for old, new in zip(state or bands, bands, strict=True)
            ]
            for state, hz in ((fast, 8), (slow, 0.8))
        )
        change = cv2.pyrUp(fast[0] - slow[0] + cv2.pyrUp(fast[1] - slow[1]))
        magnified.append(np.clip(frame + 20 * change, 0, 255))
    pairs = zip(magnified[:-2:2], magnified[2::2], strict=True)
    flow = np.stack([cv2.calcOpticalFlowFarneback(*pair, None, 0.5, 3, 15, 3, 5, 1.2, 0) for pair in pairs])
    return np.stack([cv2.resize(frame, (64, 64), interpolation=cv2.INTER_AREA) for frame in magnified]), flow


def _registered(first: np.ndarray, frame: np.ndarray) -> np.ndarray:
    stop = cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 50, 1e-4
    _, matrix = cv2.findTransformECC(first, frame, np.eye(2, 3, dtype=np.float32), cv2.MOTION_AFFINE, stop)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(frame, matrix, frame.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _one_clip(clip: Clip, target: Path, every_frame: bool) -> None:
    recipe, times = Recipe(), open_clip(clip).times
    chosen = choose_frames(recipe.window, times, 0, clip.apex, clip.macro)
    read = {i: cv2.imread(str(clip.files[i]), 0) for i in (range(len(times)) if every_frame else set(chosen))}
    if clip.cropped:
        frames = [cv2.resize(read[i], (120, 144), interpolation=cv2.INTER_AREA) for i in chosen]
    else:
        face = find_face(read[0])
        assert face, clip.name
        matrix = levelling(face.eyes, read[0].shape, recipe.align)[:2]
        frames = [cv2.warpAffine(read[i], matrix, (120, 144)) for i in chosen]
    video, flow = magnify_and_flow(np.stack([_registered(frames[0], frame) for frame in frames]), times[chosen])
    video -= video[0]
    np.savez(target, video=video / video.std() / 4, flow=flow / flow.std() / 4)


def _pool() -> "multiprocessing.pool.Pool":
    return multiprocessing.get_context("fork").Pool(cores(), cv2.setNumThreads, (1,))


def baseline_seconds(flags: list[str], folder: Path, every_frame: bool) -> float:
    data = resolve(from_flags(flags)).datamodule()
    started = time.perf_counter()
    clips = [clip for listing in data.listings for clip in listing.clips]
    with _pool() as pool:
        pool.starmap(_one_clip, [(clip, folder / f"{i}.npz", every_frame) for i, clip in enumerate(clips)], 1)
    return time.perf_counter() - started


def our_seconds(flags: list[str]) -> tuple[float, int]:
    """Also the peak memory in bytes."""
    started = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        prepare.main(flags)
    return time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def _window() -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    frames = animate(draw_face(rng), {12: pulse(18, 17)}, rng)
    return np.stack([cv2.resize(frame, (120, 144)) for frame in frames]), np.arange(18) / 100


def baseline_clips_per_second(count: int = 128) -> float:
    with _pool() as pool:
        started = time.perf_counter()
        pool.starmap(magnify_and_flow, [_window()] * count, 1)
        return count / (time.perf_counter() - started)


def our_clips_per_second(device: str, count: int = 128) -> float:
    """On a GPU in batches, transfers included; on a CPU a clip a thread, as `mer prepare` does."""
    process.configure(1 if device == "cpu" else None)
    size = 1 if device == "cpu" else 32
    frames, times = (torch.from_numpy(array).float() for array in _window())
    frames, times = frames.repeat(size, 1, 1, 1, 1), times.repeat(size, 1)

    def batch(_: int) -> None:
        faces = FaceBatch(our_magnify(frames.to(device), times.to(device), Magnify()), times, times)
        Streams().compute(faces, Recipe())["flow"].cpu()

    batch(0)
    with ThreadPoolExecutor(cores() if device == "cpu" else 1) as pool:
        started = time.perf_counter()
        list(pool.map(batch, range(count // size)))
        return count / (time.perf_counter() - started)
