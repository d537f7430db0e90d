"""Turning many clips into model inputs, through the cache."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mer_lightning.clip import Clip, Problem
from mer_lightning.errors import UnusableClip
from mer_lightning.io.files import locked, try_lock
from mer_lightning.preprocess.cache import Cache, CacheEntry, cached_faces
from mer_lightning.preprocess.compute import inputs_with_alphas, ready_made
from mer_lightning.preprocess.faces.window import variants_of
from mer_lightning.preprocess.own_inputs import checked_cache
from mer_lightning.preprocess.recipe import Recipe, Tensors
from mer_lightning.preprocess.threads import one_thread_each, without_tf32
from mer_lightning.progress import bar, log
from mer_lightning.video.frame_hashes import UsedFrames, all_hashes

_GPU_BATCH = 32


@dataclass(frozen=True)
class Prepared:
    """A clip whose inputs are ready.

    Attributes:
        load: Gives its tensors, from the cache or from memory.
        content: A hash of its source, wherever that is stored.
        fps: 0 for a still, a ready-made map or an array.
        notes: What had to be guessed, moved or dropped.
        file: Its file in the cache, if it has one.
        alpha: The applied α, if it was magnified.
        variants: The same clip with its onset and apex jittered, for training.
        is_whole: Whether `used` has all its frames that can be hashed.
    """

    load: Callable[[], Tensors]
    content: str
    used: UsedFrames
    fps: float = 0.0
    notes: list[str] = field(default_factory=list)
    file: Path | None = None
    alpha: float | None = None
    variants: tuple["Prepared", ...] = ()
    is_whole: bool = False

    @property
    def shown(self) -> list[int]:
        """The hashes of the frames that training on it can show a model."""
        return [frame for one in (self, *self.variants) for frame in one.used.hashes]

    @classmethod
    def cached(cls, entry: CacheEntry, header: dict[str, Any]) -> "Prepared":
        used = UsedFrames(**header["used"])
        return cls(entry.load, header["content"], used, header["fps"], header["notes"], entry.path, header.get("alpha"))


def prepare(clips: Sequence[Clip], recipe: Recipe, folder: Path, device: torch.device) -> list[Prepared | Problem]:
    """Returns each clip's prepared inputs or its problem, in order. Only what the cache lacks is computed."""
    for clip in clips:
        recipe.check(clip)
    cache = checked_cache(clips, Cache(folder, recipe))
    results = [_or_problem(_ready_made, clip, recipe) for clip in clips]
    entries = {row: cache.inputs_entry(clip) for row, clip in enumerate(clips) if results[row] is None}

    def missing() -> list[int]:
        for row, entry in entries.items():
            if results[row] is None and (header := entry.header()):
                results[row] = Prepared.cached(entry, header)
        return [row for row in entries if results[row] is None]

    if missing():
        with try_lock(cache.lock_path()) as is_free:
            if not is_free:
                log.info("Waiting for another process that is filling the cache.")
        with locked(cache.lock_path()):
            todo = missing()  # another job may have filled them in meanwhile
            with bar("Preprocessing", len(todo)) as advance:
                made = _fill([(clips[row], entries[row]) for row in todo], cache, device)
                for row, result in zip(todo, made, strict=True):
                    results[row] = result
                    advance()
    return results


def with_variants(
    clips: Sequence[Clip], prepared: Sequence[Prepared], most_frames: int, cache: Cache, device: torch.device
) -> list[Prepared]:
    """The prepared clips, each with those of its jittered variants that can be used."""
    variants = [variants_of(clip, most_frames) for clip in clips]
    results = iter(prepare([one for of_clip in variants for one in of_clip], cache.recipe, cache.folder, device))
    return [
        replace(one, variants=tuple(result for result in islice(results, len(of_clip)) if isinstance(result, Prepared)))
        for one, of_clip in zip(prepared, variants, strict=True)
    ]


def _or_problem(work: Callable[..., Any], clip: Clip, *arguments: Any) -> Any:
    try:
        return work(clip, *arguments)
    except UnusableClip as error:
        return Problem(clip.name, str(error), "unusable")


def _ready_made(clip: Clip, recipe: Recipe) -> Prepared | None:
    ready = ready_made(clip, recipe)
    return Prepared(ready.load, ready.content, ready.used) if ready else None


def hash_frames(clips: Sequence[Clip], cache: Cache) -> list[list[int]]:
    """The hashes of all the frames of each clip, through the cache."""

    def cached(clip: Clip) -> list[int]:
        entry = cache.hashes_entry(clip)
        header = entry.header()
        if header is None:
            header = {"hashes": all_hashes(clip)}
            entry.save({}, header)
        return header["hashes"]

    with one_thread_each() as threads, ThreadPoolExecutor(threads) as pool:
        return list(pool.map(cached, clips))


def _fill(work: list[tuple[Clip, CacheEntry]], cache: Cache, device: torch.device) -> Iterator[Prepared | Problem]:
    """Fills the cache in threads, each taking a batch through both stages, so that one decodes while another computes.

    On a CPU a batch is one clip, which fits the processor's cache, and whose result then depends on no other clip.
    A GPU's batches are few, so their clips are decoded by threads of their own, which keep all the cores busy.
    """
    with (
        without_tf32(),
        one_thread_each() as threads,
        ThreadPoolExecutor(threads) as decoders,
        ThreadPoolExecutor(threads) as pool,
    ):
        each = map if device.type == "cpu" else decoders.map
        size = 1 if device.type == "cpu" else max(1, min(_GPU_BATCH, 128 // threads))
        running: deque[Future[list[Prepared | Problem]]] = deque()
        for start in range(0, len(work), size):
            running.append(pool.submit(_fill_batch, work[start : start + size], cache, device, each))
            if len(running) > 2 * threads:
                yield from running.popleft().result()
        for future in running:
            yield from future.result()


def _fill_batch(
    batch: list[tuple[Clip, CacheEntry]], cache: Cache, device: torch.device, each: Callable[..., Iterator[Any]] = map
) -> list[Prepared | Problem]:
    results = list(each(lambda clip: _or_problem(cached_faces, clip, cache), [clip for clip, _ in batch]))
    usable = [row for row, result in enumerate(results) if not isinstance(result, Problem)]
    if not usable:
        return results
    try:
        inputs, alphas = inputs_with_alphas(cache.recipe, [results[row][0] for row in usable], device)
    except UnusableClip as error:
        if len(batch) > 1:  # one by one, to find which it is
            return [result for one in batch for result in _fill_batch([one], cache, device)]
        return [Problem(batch[0][0].name, str(error), "unusable")]
    applied = [None] * len(usable) if alphas is None else alphas.tolist()
    for place, row in enumerate(usable):
        clip, entry = batch[row]
        header = results[row][1] | {"alpha": applied[place]}
        tensors = {key: tensor[place] for key, tensor in inputs.items()}
        if faulty := [key for key, tensor in tensors.items() if not np.isfinite(tensor.numpy()).all()]:
            results[row] = Problem(clip.name, f"its input '{faulty[0]}' has NaN or infinite values", "unusable")
        else:
            entry.save(tensors, header)
            results[row] = Prepared.cached(entry, header)
    return results
