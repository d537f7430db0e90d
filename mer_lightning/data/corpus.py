"""The clips of an experiment with their inputs, free of copies."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch

from mer_lightning.clip import Clip, Listing, Problem
from mer_lightning.errors import UserError
from mer_lightning.evaluation import leaks
from mer_lightning.io.files import digest
from mer_lightning.io.frame_hashes import pixel_hash
from mer_lightning.preprocess.cache import Cache, annotations
from mer_lightning.preprocess.prepare import Prepared, hash_frames, prepare


@dataclass(frozen=True)
class Corpus:
    """The usable clips with their inputs: the first `targets` are to be scored, the rest are the source domain."""

    clips: list[Clip]
    prepared: list[Prepared]
    targets: int
    problems: list[Problem]
    cache: Cache

    def fingerprint(self) -> str:
        """Changes with any clip's pixels, annotations, label or person, but not when the files move."""
        described = [
            [clip.name, clip.emotion, clip.split, sorted(clip.units or ()), annotations(clip), prepared.content]
            for clip, prepared in zip(self.clips, self.prepared, strict=True)
        ]
        return digest([*described, *([clip.name, clip.same_as] for clip in self.clips if clip.same_as)])

    def aspects(self) -> dict[str, str]:
        """A hash of each part of the data, so that a difference can be named."""
        clips = self.clips[: self.targets]
        source = Corpus(self.clips[self.targets :], self.prepared[self.targets :], 0, [], self.cache)
        return {
            "clips": digest([[clip.name, clip.same_as, clip.split] for clip in clips]),
            "labels": digest([[clip.emotion, sorted(clip.units or ())] for clip in clips]),
            "marks": digest([annotations(clip) for clip in clips]),
            "frames": digest([prepared.content for prepared in self.prepared[: self.targets]]),
            "source clips": source.fingerprint(),
        }

    def all_hashes(self, rows: Sequence[int]) -> list[list[int]]:
        """Those of all the frames of each clip, and not only of its window. The first call decodes them."""
        moving = [row for row in rows if not self.clips[row].still]
        decoded = dict(zip(moving, hash_frames([self.clips[row] for row in moving], self.cache), strict=True))
        return [decoded.get(row, self.prepared[row].used.hashes) for row in rows]

    def seen_in(self, rows: Sequence[int], whole: bool) -> leaks.Seen:
        """What training on these rows shows a model: their windows or, with `whole`, all their frames."""
        hashes = self.all_hashes(rows) if whole else [self.prepared[row].used.hashes for row in rows]
        return leaks.Seen.of((self.clips[row] for row in rows), (frame for own in hashes for frame in own))

    def refuse_seen(self, seen: leaks.Seen, rows: Sequence[int]) -> None:
        """Refuses weights that have seen the person or a frame of any of these rows."""
        tested = [self.clips[row] for row in rows]
        seen.refuse_people(tested)
        if seen.frames:
            seen.refuse_frames(tested, self.all_hashes(rows))


def load_corpus(target: Listing, source: Listing, cache: Cache, device: torch.device, skip_unusable: bool) -> Corpus:
    """Preprocesses on `device` whatever the cache lacks. Stops on unusable clips, naming them all."""
    clips = target.clips + source.clips
    results = prepare(clips, cache.recipe, cache.folder, device)
    usable = {row: result for row, result in enumerate(results) if isinstance(result, Prepared)}
    repeated = leaks.repeated_clips(clips, {row: prepared.used for row, prepared in usable.items()})
    rows = [row for row in usable if row not in repeated]
    problems = [*target.problems, *source.problems, *repeated.values()]
    problems += [result for result in results if isinstance(result, Problem)]
    problems += [Problem(clips[row].name, note, "repaired") for row in rows for note in usable[row].notes]
    unusable = [f"\n  {problem.clip}: {problem.message}" for problem in problems if problem.kind == "unusable"]
    targets = sum(row < len(target.clips) for row in rows)
    if unusable and not (skip_unusable and targets):
        raise UserError(
            f"{len(unusable)} of the clips cannot be used:{''.join(unusable)}\n"
            "Repair them, or leave them out with --data.skip_unusable true."
        )
    corpus = Corpus([clips[row] for row in rows], [usable[row] for row in rows], targets, problems, cache)
    used = [usable[row].used for row in rows]
    contents = [usable[row].content for row in rows]
    leaks.refuse_copies(corpus.clips, used, contents, targets, corpus.all_hashes)
    return corpus


def opening_hash(clip: Clip) -> str:
    if isinstance(clip.frames, np.ndarray):
        return pixel_hash(clip.frames)
    with suppress(OSError), clip.files[0].open("rb") as file:
        return pixel_hash(np.frombuffer(file.read(1 << 18), np.uint8))
    return ""
