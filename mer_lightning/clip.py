"""Clips, and the problems with them, as every dataset's reader returns them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from mer_lightning.errors import UserError

Split = Literal["train", "validation", "test"]


class ListedEvent(NamedTuple):
    """An event as a table lists it.

    `onset` and `offset` are frames as the table counts them, and both are inclusive. An unknown `kind` or `label` is
    empty.
    """

    onset: int
    offset: int
    kind: str = ""
    label: str = ""


@dataclass(frozen=True, eq=False)
class Clip:
    """One labelled expression: a sequence of frames, or a still. What the dataset does not say stays None.

    Attributes:
        dataset: The short name of its dataset, such as `samm`.
        subject: The name of the person shown, or None if the dataset does not say.
        id: Its own name, which is unique among its subject's clips.
        emotion: Its label, or None if it has none.
        frames: Image files in order, a video file, one grey picture (H, W) of uint8, or for the input `array` a `.npy`
            file or any array.
        numbers: Each image file's frame number, so that a gap in them counts as time.
        fps: Its frames per second.
        onset: The frame at which the expression begins, as a position in `frames` counted from 0.
        apex: The frame at which it is strongest, counted in the same way.
        offset: Its last frame, counted in the same way.
        units: The numbers of its FACS action units, or None if they are not coded.
        split: Its part of the dataset's official split.
        cropped: Whether the frames show only the face, so that detection is skipped.
        macro: Whether it is a macro-expression that ends at its peak.
        flow_map: Whether `frames` is one ready-made picture of flow and strain, and not a face.
        from_manifest: Whether it is a row of the user's own table.
        same_as: The `person` that its subject is, if that is a subject of another dataset.
        side_files: What other programs have made of it, such as its `landmarks`, by the name of a manifest's column.
        columns: The further cells of its row in a manifest, by their titles in lower case without spaces or signs.
        events: If it is a whole long video, for spotting, its true events.

    Raises:
        UserError: If the subject or the emotion is neither text nor None.

    Example:
        >>> from pathlib import Path
        >>> from mer_lightning.clip import Clip
        >>> clip = Clip("mylab", "S01", "take_3", "surprise", Path("take_3.mp4"), onset=12, apex=20, offset=31)
        >>> clip.name, clip.person
        ('mylab/S01/take_3', 'mylab/s1')
    """

    dataset: str
    subject: str | None
    id: str
    emotion: str | None
    frames: tuple[Path, ...] | Path | np.ndarray
    numbers: tuple[int, ...] | None = None
    fps: float | None = None
    onset: int | None = None
    apex: int | None = None
    offset: int | None = None
    units: frozenset[int] | None = None
    split: Split | None = None
    cropped: bool = False
    macro: bool = False
    flow_map: bool = False
    from_manifest: bool = False
    same_as: str | None = None
    side_files: Mapping[str, Path] = field(default_factory=dict)
    columns: Mapping[str, str] = field(default_factory=dict)
    events: tuple[ListedEvent, ...] | None = None

    def __post_init__(self) -> None:
        for name in ("subject", "emotion"):
            if not isinstance(value := getattr(self, name), str | None):
                raise UserError(f"The {name} of the clip {self.id} is {value!r}, but must be text or None.")

    @property
    def is_array(self) -> bool:
        """Whether the clip is a `.npy` file, or an array that is no picture."""
        if not isinstance(self.frames, np.ndarray):
            return bool(self.files) and self.files[0].suffix.lower() == ".npy"
        channels = (3,) if self.flow_map else ()
        return not (self.frames.dtype == np.uint8 and self.frames.ndim >= 2 and self.frames.shape[2:] == channels)

    @property
    def usual_input(self) -> str:
        """The input that a model gets of this clip by default: `map`, `still`, `array`, `features` or `motion`."""
        if self.events is not None:
            return "features" if "features" in self.side_files else "motion"
        if self.is_array:
            return "array"
        return "still" if self.still and not self.flow_map else "map"

    @cached_property
    def name(self) -> str:
        """The clip's full name, `dataset/subject/id`."""
        return "/".join(part for part in (self.dataset, self.subject, self.id) if part)

    @property
    def person(self) -> str | None:
        """The person shown, as `dataset/subject`, however the subject is spelt. It is None without a subject."""
        if not self.subject:
            return None
        return self.same_as or f"{self.dataset}/{spelling_key(self.subject)}"

    @property
    def group(self) -> str:
        """The group that must never be on both sides of a fold.

        It is the person or, where people are unknown, the official split.
        """
        return self.person or f"{self.dataset}/{self.split}"

    @property
    def files(self) -> tuple[Path, ...]:
        """The files that hold the clip's frames. A clip that is an array in memory has none."""
        if isinstance(self.frames, np.ndarray):
            return ()
        return self.frames if isinstance(self.frames, tuple) else (self.frames,)

    def number(self, position: int) -> int:
        """Returns a frame's number as its user counts it: from 0 in a video, and by the file's name in a folder.

        Args:
            position: The frame's position in `frames`, counted from 0.
        """
        return self.numbers[position] if self.numbers else position

    @property
    def still(self) -> bool:
        """Whether the clip has no frames to follow: it is one picture, a ready-made map, an array or a table."""
        if isinstance(self.frames, Path):
            return self.is_array or self.frames == self.side_files.get("features")
        return isinstance(self.frames, np.ndarray) or len(self.frames) == 1


@dataclass(frozen=True)
class Problem:
    """Something that a user should know about a clip, which `mer inspect` and a run's `problems.csv` list.

    Attributes:
        clip: The clip's name or, for what is `ignored`, that of the user's table.
        message: What is the matter, as the rest of a sentence.
        kind: An `unusable` clip stops a run unless the user agrees to skip it. An `excluded` one is left out by the
            rules of the dataset or the label scheme. A `repaired` one is used, changed as the message says. A
            `doubtful` one is used, though its onset, apex or offset looks wrong. What is `ignored` is a part of the
            user's table.
    """

    clip: str
    message: str
    kind: Literal["unusable", "excluded", "repaired", "doubtful", "ignored", "note"]


@dataclass(frozen=True)
class UnusedColumns(Problem):
    """The columns of a user's table that nothing reads."""

    titles: tuple[str, ...]

    @classmethod
    def of(cls, table: str, titles: Iterable[str]) -> "list[UnusedColumns]":
        """Returns one problem that names these columns, or none if there are no `titles`."""
        titles = tuple(titles)
        return [cls(table, f"these columns are not used: {', '.join(titles)}", "ignored", titles)] if titles else []


@dataclass
class Listing:
    """The clips that a dataset's reader has found, and the problems that it has met."""

    clips: list[Clip] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def spelling_key(name: str) -> str:
    """Returns a key that is equal for names that differ only in case or leading zeros, such as `S01` and `s1`."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", name.strip().casefold())
