"""Turning many clips into model inputs, through the cache."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from filelock import FileLock

from mer_lightning.clip import Clip, Problem
from mer_lightning.errors import UnusableClip
from mer_lightning.io.files import claim, file_hash
from mer_lightning.io.frame_hashes import UsedFrames, all_hashes, of_picture
from mer_lightning.io.pictures import read_image
from mer_lightning.preprocess.cache import Cache, Entry, pixel_hash
from mer_lightning.preprocess.faces.align import resize
from mer_lightning.preprocess.faces.extract import Faces, extract_faces
from mer_lightning.preprocess.recipe import MAP_SIZE, STILL_SIZE, Recipe, Tensors, model_inputs
from mer_lightning.progress import bar, log

_GPU_BATCH = 32


@dataclass(frozen=True)
class Prepared:
    """A clip's inputs, in the cache or in memory. `content` is a hash of its source, wherever that is stored."""

    inputs: Entry | Tensors
    content: str
    used: UsedFrames
    fps: float = 0.0
    notes: list[str] = field(default_factory=list)

    @classmethod
    def cached(cls, entry: Entry, facts: dict[str, Any]) -> "Prepared":
        return cls(entry, facts["content"], UsedFrames(**facts["used"]), facts["fps"], facts["notes"])

    def load(self) -> Tensors:
        return self.inputs.load() if isinstance(self.inputs, Entry) else self.inputs


def prepare(clips: Sequence[Clip], recipe: Recipe, folder: Path, device: torch.device) -> list[Prepared | Problem]:
    """One result a clip, in order. Only what the cache lacks is computed."""
    for clip in clips:
        recipe.check(clip)
    cache, results = Cache(folder, recipe), dict[int, Prepared | Problem]()
    entries = {i: cache.entries(clip) for i, clip in enumerate(clips) if not (clip.still and clip.cropped)}

    def missing() -> list[int]:
        for i, (_, inputs) in entries.items():
            if i not in results and (facts := inputs.facts()):
                results[i] = Prepared.cached(inputs, facts)
        return [i for i in entries if i not in results]

    if missing():
        with claim(cache.lock_path()) as free:
            if not free:
                log.info("Waiting for another process that is filling the cache.")
        with FileLock(cache.lock_path()):
            todo = missing()  # another job may have filled them in meanwhile
            with bar("Preprocessing", len(todo)) as advance:
                made = _fill([(clips[i], *entries[i]) for i in todo], recipe, device)
                for i, result in zip(todo, made, strict=True):
                    results[i] = result
                    advance()
    return [results[i] if i in entries else _or_problem(ready_made, clip) for i, clip in enumerate(clips)]


def _or_problem(work: Callable[..., Any], clip: Clip, *arguments: Any) -> Any:
    try:
        return work(clip, *arguments)
    except UnusableClip as error:
        return Problem(clip.name, str(error), "unusable")


def ready_made(clip: Clip) -> Prepared:
    """Flow maps and cropped stills are model inputs already, and are quicker to read than a cache."""
    pixels = clip.frames if isinstance(clip.frames, np.ndarray) else read_image(clip.files[0], colour=clip.flow_map)
    image, size = torch.from_numpy(np.atleast_3d(pixels)).permute(2, 0, 1), MAP_SIZE if clip.flow_map else STILL_SIZE
    if image.shape[1:] != size:
        image = resize(image, size).round().byte()
    inputs = {"map": image / 255} if clip.flow_map else {"still": image}
    return Prepared(inputs, pixel_hash(pixels), of_picture(pixels))


def hash_frames(clips: Sequence[Clip], cache: Cache) -> list[list[int]]:
    """The hashes of all the frames of each clip, through the cache."""

    def cached(clip: Clip) -> list[int]:
        entry = cache.hashes_entry(clip)
        facts = entry.facts()
        if facts is None:
            facts = {"hashes": all_hashes(clip)}
            entry.save({}, facts)
        return facts["hashes"]

    with _one_thread_each() as threads, ThreadPoolExecutor(threads) as pool:
        return list(pool.map(cached, clips))


def compute_inputs(recipe: Recipe, faces: Sequence[Faces], device: torch.device) -> Tensors:
    """The second stage for a batch of clips, with the result on the CPU."""
    frames, times, positions = (
        torch.stack([getattr(one, name) for one in faces]).to(device) for name in ("frames", "times", "positions")
    )
    return {
        name: batch.cpu() for name, batch in model_inputs(recipe, frames[:, None].float(), times, positions).items()
    }


def cached_faces(clip: Clip, entry: Entry, recipe: Recipe, device: torch.device) -> tuple[Faces, dict[str, Any]]:
    """The first stage's result, and the facts that `Prepared` keeps."""
    if facts := entry.facts():
        return Faces(**entry.load(), fps=facts["fps"], notes=facts["notes"], used=UsedFrames(**facts["used"])), facts
    faces = extract_faces(clip, recipe.align, None if recipe.inputs == "still" else recipe.window, device)
    facts = {"content": _content(clip, faces), "fps": faces.fps, "notes": faces.notes, "used": vars(faces.used)}
    entry.save({"frames": faces.frames, "times": faces.times, "positions": faces.positions}, facts)
    return faces, facts


def _content(clip: Clip, faces: Faces) -> str:
    if isinstance(clip.frames, np.ndarray):
        return pixel_hash(clip.frames)
    used = [clip.frames[i] for i in faces.positions.unique().tolist()] if isinstance(clip.frames, tuple) else clip.files
    return hashlib.sha256(b"".join(map(file_hash, used))).hexdigest()[:32]


def _fill(work: list[tuple[Clip, Entry, Entry]], recipe: Recipe, device: torch.device) -> Iterator[Prepared | Problem]:
    """Threads each take a batch through both stages, so that one decodes while another computes.

    On a CPU a batch is one clip, which fits the processor's cache, and whose result then depends on no other clip.
    """

    def run(batch: list[tuple[Clip, Entry, Entry]]) -> list[Prepared | Problem]:
        results = [_or_problem(cached_faces, clip, entry, recipe, device) for clip, entry, _ in batch]
        if usable := [i for i, result in enumerate(results) if not isinstance(result, Problem)]:
            inputs = compute_inputs(recipe, [results[i][0] for i in usable], device)
            for row, i in enumerate(usable):
                entry, facts = batch[i][2], results[i][1]
                entry.save({name: tensor[row] for name, tensor in inputs.items()}, facts)
                results[i] = Prepared.cached(entry, facts)
        return results

    with _one_thread_each() as threads, ThreadPoolExecutor(threads) as pool:
        size = 1 if device.type == "cpu" else max(1, min(_GPU_BATCH, 128 // threads))
        running: deque[Future[list[Prepared | Problem]]] = deque()
        for start in range(0, len(work), size):
            running.append(pool.submit(run, work[start : start + size]))
            if len(running) > 2 * threads:
                yield from running.popleft().result()
        for future in running:
            yield from future.result()


@contextmanager
def _one_thread_each() -> Iterator[int]:
    """Yields torch's number of threads, and meanwhile keeps torch and OpenCV from splitting small work further."""
    threads, opencv = torch.get_num_threads(), cv2.getNumThreads()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    try:
        yield threads
    finally:
        torch.set_num_threads(threads)
        cv2.setNumThreads(opencv)
