"""A dataset's usable clips with their inputs, and where those are held during training."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import torch
from torch import Tensor

from mer_lightning.clip import Clip, Listing, Problem
from mer_lightning.errors import UserError, require_setting
from mer_lightning.evaluation import leaks
from mer_lightning.io.files import digest, file_hash
from mer_lightning.preprocess.cache import Cache, annotations
from mer_lightning.preprocess.compute import as_served
from mer_lightning.preprocess.long_video import Video, prepare_videos
from mer_lightning.preprocess.prepare import Prepared, hash_frames, prepare, with_variants
from mer_lightning.preprocess.recipe import Tensors
from mer_lightning.video.frame_hashes import UsedFrames, pixel_hash


@dataclass(frozen=True)
class Corpus:
    """The usable clips with their inputs. The first `n_target_clips` are scored; the rest are the source domain."""

    clips: list[Clip]
    prepared: list[Prepared]
    n_target_clips: int
    problems: list[Problem]
    cache: Cache
    namesakes: leaks.Namesakes | None = None
    _videos: dict[int, Video] = field(default_factory=dict)

    def video(self, row: int) -> Video:
        """Returns the inputs of a long video."""
        if row not in self._videos:
            self._videos[row] = Video.of(self.prepared[row].load(), self.cache.recipe)
        return self._videos[row]

    @property
    def target_clips(self) -> list[Clip]:
        return self.clips[: self.n_target_clips]

    @property
    def source_clips(self) -> list[Clip]:
        return self.clips[self.n_target_clips :]

    def fingerprint(self) -> str:
        """Returns a hash that changes with any clip's pixels, annotations, label or person, but not when files move."""
        described = [
            [
                clip.name,
                clip.emotion,
                clip.split,
                sorted(clip.units or ()),
                annotations(clip),
                prepared.content,
                *self._further_files(clip, prepared),
                *(clip.events or ()),
            ]
            for clip, prepared in zip(self.clips, self.prepared, strict=True)
        ]
        return digest([*described, *([clip.name, clip.same_as] for clip in self.clips if clip.same_as)])

    def _further_files(self, clip: Clip, prepared: Prepared) -> list[str]:
        """The hashes of the side files that its inputs read, and of the frames that its jittered variants show."""
        side_files = self.cache.recipe.side_files_of(clip).values()
        return [*(file_hash(path).hex() for path in side_files), *(one.content for one in prepared.variants)]

    def aspects(self) -> dict[str, str]:
        """A hash of each part of the data, so that a difference can be named."""
        clips = self.target_clips
        further = list(map(self._further_files, clips, self.prepared))
        source = Corpus(self.source_clips, self.prepared[self.n_target_clips :], 0, [], self.cache)
        return {
            "clips": digest([[clip.name, clip.same_as, clip.split] for clip in clips]),
            "labels": digest([[clip.emotion, sorted(clip.units or ()), *(clip.events or ())] for clip in clips]),
            "marks": digest([annotations(clip) for clip in clips]),
            "frames": digest([prepared.content for prepared in self.prepared[: self.n_target_clips]]),
            "source clips": source.fingerprint(),
        } | ({"side files or jittered frames": digest(further)} if any(further) else {})

    def applied_alpha(self) -> dict[str, dict[str, float]]:
        """Returns the α that each clip was magnified with, by `data` or `source` and then by the clip's name.

        It is empty without magnification.
        """
        alphas: dict[str, dict[str, float]] = {}
        for row, (clip, prepared) in enumerate(zip(self.clips, self.prepared, strict=True)):
            if prepared.alpha is not None:
                domain = "data" if row < self.n_target_clips else "source"
                alphas.setdefault(domain, {})[clip.name] = float(f"{prepared.alpha:.4g}")
        return alphas

    def all_hashes(self, rows: Sequence[int]) -> list[list[int]]:
        """Returns the hashes of all the frames of each clip, and not only of its window.

        The first call decodes them.
        """
        moving = [row for row in rows if not (self.clips[row].still or self.prepared[row].is_whole)]
        decoded = dict(zip(moving, hash_frames([self.clips[row] for row in moving], self.cache), strict=True))
        return [decoded.get(row, self.prepared[row].used.hashes) for row in rows]

    def seen_in(self, rows: Sequence[int], whole: bool) -> leaks.Seen:
        """Returns the people and frames that training on these rows shows a model.

        The frames are those of their windows or, with `whole`, all.
        """
        hashes = self.all_hashes(rows) if whole else [self.prepared[row].shown for row in rows]
        return leaks.Seen.of((self.clips[row] for row in rows), (frame for of_clip in hashes for frame in of_clip))

    def refuse_seen(self, seen: leaks.Seen, rows: Sequence[int]) -> None:
        """Refuses weights that have seen the person or a frame of any of these rows."""
        tested = [self.clips[row] for row in rows]
        seen.refuse_people(tested)
        if seen.frames:
            hashes = self.all_hashes(rows)
            shared = seen.frames & {frame for of_clip in hashes for frame in of_clip}
            evidence = shared - _coincidences(self.prepared, shared, self.cache)
            replace(seen, frames=evidence).refuse_frames(tested, hashes)
        seen.refuse_namesakes(tested, self.namesakes)  # last, since equal frames leave nothing to ask


def load_corpus(
    target: Listing,
    source: Listing,
    cache: Cache,
    device: torch.device,
    skip_unusable: bool,
    namesakes: leaks.Namesakes | None,
    jitter: int,
) -> Corpus:
    """Loads the clips, and preprocesses on `device` what the cache lacks.

    It stops on unusable clips, naming them all.
    """
    clips = target.clips + source.clips
    require_setting(
        not (jitter and all(clip.still for clip in clips)),
        "data.jitter moves onsets and apexes, which pictures, ready-made maps and arrays do not have. Leave it out.",
    )
    problems = [*target.problems, *source.problems]
    if cache.recipe.is_timed:
        results = prepare_videos(clips, cache, problems)
    else:
        results = prepare(clips, cache.recipe, cache.folder, device)
    usable = {row: result for row, result in enumerate(results) if isinstance(result, Prepared)}
    used = _telling_frames(usable, cache)
    repeated = leaks.repeated_clips(clips, used)
    rows = [row for row in usable if row not in repeated]
    problems += repeated.values()
    problems += [result for result in results if isinstance(result, Problem)]
    problems += [Problem(clips[row].name, note, "repaired") for row in rows for note in usable[row].notes]
    unusable = [f"\n  {problem.clip}: {problem.message}" for problem in problems if problem.kind == "unusable"]
    n_target_clips = sum(row < len(target.clips) for row in rows)
    if unusable and not (skip_unusable and n_target_clips):
        way = "count their events as missed" if cache.recipe.is_timed else "leave them out"
        raise UserError(
            f"{len(unusable)} of the clips cannot be used:{''.join(unusable)}\n"
            f"Repair them, or {way} with --data.skip_unusable true."
        )
    corpus = Corpus(
        [clips[row] for row in rows], [usable[row] for row in rows], n_target_clips, problems, cache, namesakes
    )
    contents = [usable[row].content for row in rows]
    leaks.refuse_copies(corpus.clips, [used[row] for row in rows], contents, n_target_clips, corpus.all_hashes)
    return replace(corpus, prepared=with_variants(corpus.clips, corpus.prepared, jitter, cache, device))


def _telling_frames(usable: dict[int, Prepared], cache: Cache) -> dict[int, UsedFrames]:
    """Returns the frames that each row's clip uses, less any array that several clips may honestly share."""
    counts = Counter(frame for prepared in usable.values() for frame in prepared.used.hashes)
    honest = _coincidences(usable.values(), {frame for frame, count in counts.items() if count > 1}, cache)
    return {row: one.used if honest.isdisjoint(one.used.hashes) else UsedFrames([], []) for row, one in usable.items()}


def _coincidences(prepared: Iterable[Prepared], repeated: Collection[int], cache: Cache) -> set[int]:
    """Returns the `repeated` hashes that are no evidence of a copy. That of a picture always is evidence."""
    if cache.recipe.names != ["array"]:
        return set()
    return leaks.coincidences({one.used.hashes[0]: partial(_array_of, one) for one in prepared}, repeated)


def _array_of(prepared: Prepared) -> np.ndarray:
    return prepared.load()["array"].numpy()


def opening_hash(clip: Clip) -> str:
    """Returns a hash of the start of a clip's first file. It is empty if that cannot be read."""
    if isinstance(clip.frames, np.ndarray):
        return pixel_hash(clip.frames)
    with suppress(OSError), clip.files[0].open("rb") as file:
        return pixel_hash(np.frombuffer(file.read(1 << 18), np.uint8))
    return ""


_JITTER_STREAM = 1  # so that its random numbers are not those that shuffle the epoch


class Store:
    """The holder of all clips' inputs.

    They lie on the device if they fit in half its free memory, and are else streamed from the cache.
    """

    def __init__(self, prepared: Sequence[Prepared], device: torch.device, limit_gb: float | None = None) -> None:
        self.device = device
        self._prepared = list(prepared)
        self._choices = []  # for each row, its own place and those of its jittered variants
        for row, one in enumerate(prepared):
            self._choices.append([row, *range(len(self._prepared), len(self._prepared) + len(one.variants))])
            self._prepared += one.variants
        prepared = self._prepared
        first = prepared[0].load() if prepared else {}
        free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available
        limit = free / 2 if limit_gb is None else limit_gb * 1e9
        self._held: Tensors | None = None
        if len(prepared) * sum(tensor.nbytes for tensor in first.values()) <= limit:
            self._held = {
                name: tensor.new_empty(len(prepared), *tensor.shape, device=device) for name, tensor in first.items()
            }
            for row, one in enumerate(prepared):
                for name, tensor in one.load().items():
                    self._held[name][row] = tensor

    def jittered(self, rows: list[int], seed: int, epoch: int) -> list[int]:
        """Returns the places to `take` for these rows in one epoch of training: each clip's own, or a variant's."""
        if len(self._prepared) == len(self._choices):
            return rows
        draws = np.random.default_rng([seed, epoch, _JITTER_STREAM]).random(len(self._choices))
        return [self._choices[row][int(draws[row] * len(self._choices[row]))] for row in rows]

    def take(self, places: list[int], on_the_device: Tensor) -> Tensors:
        """Returns the inputs at these places, which are given twice so that nothing waits.

        A clip's own place is its row.
        """
        if self._held is None:
            return as_served(self._streamed([self._prepared[place] for place in places]))
        return as_served({name: tensor.index_select(0, on_the_device) for name, tensor in self._held.items()})

    def files(self, places: list[int]) -> list[Path | None]:
        """Returns the cache's file that holds the inputs at each of these places."""
        return [self._prepared[place].file for place in places]

    def _streamed(self, clips: Sequence[Prepared]) -> Tensors:
        loaded = [clip.load() for clip in clips]
        stacked = {name: torch.stack([one[name] for one in loaded]) for name in loaded[0]}
        if self.device.type == "cuda":  # a large copy from ordinary memory waits for the device all the same
            stacked = {name: tensor.pin_memory() for name, tensor in stacked.items()}
        return {name: tensor.to(self.device, non_blocking=True) for name, tensor in stacked.items()}
