"""The clips of an experiment, their identity, and the checks that no test subject hides among the others."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from mer_lightning.clip import Clip, Problem
from mer_lightning.errors import require
from mer_lightning.files import digest
from mer_lightning.preprocess.cache import annotations, pixel_hash
from mer_lightning.preprocess.prepare import Prepared


@dataclass(frozen=True)
class Corpus:
    """The usable clips with their inputs: the first `targets` are to be scored, the rest are the source domain."""

    clips: list[Clip]
    prepared: list[Prepared]
    targets: int
    problems: list[Problem]

    def fingerprint(self) -> str:
        """Changes with any clip's pixels, annotations or label, but not when the files move."""
        return digest(
            [
                [clip.name, clip.emotion, clip.split, sorted(clip.units or ()), annotations(clip), prepared.content]
                for clip, prepared in zip(self.clips, self.prepared, strict=True)
            ]
        )

    def refuse_copies(self) -> None:
        """The same frames under another subject's name would be trained on and tested on."""
        scored: dict[object, Clip] = {}
        for row, (clip, prepared) in enumerate(zip(self.clips, self.prepared, strict=True)):
            key = prepared.content, clip.onset, clip.offset
            twin = scored.setdefault(key, clip) if row < self.targets else scored.get(key, clip)
            require(
                clip.still or twin.group == clip.group,
                f"{clip.name} is a copy of {twin.name}, which is tested on. Remove one of them.",
            )


def refuse_overlap(targets: list[Clip], sources: list[Clip]) -> None:
    """Every subject of the data is a test subject of some fold, so none may be in the source."""
    groups, files = {clip.group for clip in targets}, {clip.files[0].resolve() for clip in targets if clip.files}
    for clip in sources:
        require(
            clip.group not in groups and not (clip.files and clip.files[0].resolve() in files),
            f"The source domain has {clip.name}, whose subject is also tested on. Use a source of other people; if "
            "two manifests only happen to share a subject's name, give each a dataset column.",
        )


def opening_hash(clip: Clip) -> str:
    if isinstance(clip.frames, np.ndarray):
        return pixel_hash(clip.frames)
    with suppress(OSError), clip.files[0].open("rb") as file:
        return pixel_hash(np.frombuffer(file.read(1 << 18), np.uint8))
    return ""


def require_labels(clips: Sequence[Clip]) -> None:
    unlabelled = [clip.name for clip in clips if clip.emotion is None]
    require(not unlabelled, f"Training needs a label for every clip, and these have none: {', '.join(unlabelled)}.")
