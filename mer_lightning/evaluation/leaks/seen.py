"""What a model's weights have learned from. A checkpoint stores it, so it holds hashes and no name or picture."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mer_lightning.clip import Clip
from mer_lightning.errors import Leak, require
from mer_lightning.evaluation.leaks.people import person_key, person_keys
from mer_lightning.io.files import digest

_MOST_NAMED = 5


@dataclass(frozen=True)
class Seen:
    """Hashes of people, or of an official split where they are unknown, and of frames."""

    people: frozenset[int] = frozenset()
    frames: frozenset[int] = frozenset()

    @classmethod
    def of(cls, clips: Iterable[Clip], frames: Iterable[int]) -> "Seen":
        return cls(_hashed({key for clip in clips for key in _keys(clip)}), frozenset(frames))

    @classmethod
    def of_groups(cls, groups: Iterable[str]) -> "Seen":
        """From values of `Clip.group`, which are all that a checkpoint of format 1 holds."""
        return cls(_hashed({person_key(*group.split("/", 1)) for group in groups}))

    def __or__(self, other: "Seen") -> "Seen":
        return Seen(self.people | other.people, self.frames | other.frames)

    def has_person(self, clip: Clip) -> bool:
        return not self.people.isdisjoint(_hashed(_keys(clip)))

    def refuse_people(self, tested: Sequence[Clip]) -> None:
        one_each = {(clip.dataset, clip.subject, clip.split): clip for clip in tested}.values()
        _refuse({f"{clip.dataset}/{clip.subject or clip.split}" for clip in one_each if self.has_person(clip)}, "")

    def refuse_frames(self, tested: Sequence[Clip], hashes: Iterable[list[int]]) -> None:
        """`hashes` are those of each clip's frames."""
        seen = [clip for clip, own in zip(tested, hashes, strict=True) if not self.frames.isdisjoint(own)]
        _refuse({clip.name for clip in seen if not self._is_official_repeat(clip)}, "frames of ")

    def _is_official_repeat(self, clip: Clip) -> bool:
        """FER2013's test set repeats some of its training pictures, and is scored both with and without them."""
        return clip.still and not clip.subject and _hashed([person_key(clip.dataset, "train")]) <= self.people


def _keys(clip: Clip) -> set[str]:
    return person_keys(clip) or {person_key(clip.dataset, str(clip.split))}


def _hashed(keys: Iterable[str]) -> frozenset[int]:
    return frozenset(int(digest(key)[:15], 16) for key in keys)


def _refuse(names: set[str], what: str) -> None:
    listed = ", ".join(sorted(names)[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        listed += f" and {len(names) - _MOST_NAMED} more"
    require(
        not names,
        f"These weights have seen {what}{listed}, held out for testing here. Start from weights that were trained on "
        "other people.",
        Leak,
    )
