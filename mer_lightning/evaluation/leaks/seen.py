"""What a model's weights have learned from. A checkpoint stores it, so it holds hashes and no name or picture."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mer_lightning.clip import Clip
from mer_lightning.errors import Leak, require
from mer_lightning.evaluation.leaks.names import UNNAMED, Name, Namesakes, ask, keys_of, namesake_keys, person_key
from mer_lightning.evaluation.leaks.people import names_in, names_of, require_subjects
from mer_lightning.io.files import digest

_MOST_NAMED = 5
_SPLITS = "train", "validation", "test", "None"


@dataclass(frozen=True)
class Seen:
    """The people and frames that a model has learned from, as hashes.

    Attributes:
        people: The hashes of people, or of an official split where they are unknown.
        frames: The hashes of frames.
        datasets: The datasets that it was trained on, as far as its checkpoint's caption names them. Some hash a
            numbered subject only together with the dataset, so a namesake is found there only by these.
    """

    people: frozenset[int] = frozenset()
    frames: frozenset[int] = frozenset()
    datasets: frozenset[str] = frozenset()

    @classmethod
    def of(cls, clips: Iterable[Clip], frames: Iterable[int]) -> "Seen":
        return cls(_hashed({key for clip in clips for key in _keys(clip)}), frozenset(frames))

    @classmethod
    def of_groups(cls, groups: Iterable[str]) -> "Seen":
        """Makes the record from values of `Clip.group`."""
        keys = set()
        for dataset, subject in (group.split("/", 1) for group in groups):
            keys |= {person_key(dataset, subject)} if subject in _SPLITS else keys_of(dataset, subject)
        return cls(_hashed(keys))

    def __or__(self, other: "Seen") -> "Seen":
        return Seen(self.people | other.people, self.frames | other.frames, self.datasets | other.datasets)

    def has_person(self, clip: Clip) -> bool:
        """Whether the model has surely seen the clip's person.

        Any manifest may have a subject 1, so that needs a dataset.
        """
        if not clip.subject:
            return self._has(_keys(clip))
        return self._has(person_key(*name) for name in names_of(clip) if name[0] != UNNAMED)

    def refuse_people(self, tested: Sequence[Clip]) -> None:
        if UNNAMED in self.datasets:
            require_subjects(tested)
        one_each = {(clip.dataset, clip.subject, clip.split): clip for clip in tested}.values()
        _refuse({f"{clip.dataset}/{clip.subject or clip.split}" for clip in one_each if self.has_person(clip)}, "")

    def refuse_namesakes(self, tested: Sequence[Clip], namesakes: Namesakes | None) -> None:
        """Refuses test subjects with the name of someone that the model has seen, unless they are other people."""
        if not self.people or namesakes not in (None, "same"):
            return
        found = {"/".join(name) for name in names_in(tested) if self._has_namesake(name)}
        if found and namesakes is None:
            ask(f"These weights have seen subjects with the names of {_listed(found)}. Are they the same people?")
        _refuse(found, "")

    def _has_namesake(self, name: Name) -> bool:
        return self._has(namesake_keys(*name, self.datasets))

    def refuse_frames(self, tested: Sequence[Clip], hashes: Iterable[list[int]]) -> None:
        """Refuses test clips with a frame that the model has seen. `hashes` are those of each clip's frames."""
        seen = [clip for clip, of_clip in zip(tested, hashes, strict=True) if not self.frames.isdisjoint(of_clip)]
        _refuse({clip.name for clip in seen if not self._is_official_repeat(clip)}, "frames of ")

    def _is_official_repeat(self, clip: Clip) -> bool:
        """Whether a test picture may repeat a training one, as in FER2013, which is scored with and without those."""
        return clip.still and not clip.subject and self._has([person_key(clip.dataset, "train")])

    def _has(self, keys: Iterable[str]) -> bool:
        return not self.people.isdisjoint(_hashed(keys))


def _keys(clip: Clip) -> set[str]:
    keys = {key for name in names_of(clip) for key in keys_of(*name)}
    return keys or {person_key(clip.dataset, str(clip.split))}


def _hashed(keys: Iterable[str]) -> frozenset[int]:
    return frozenset(int(digest(key)[:15], 16) for key in keys)


def _listed(names: set[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(sorted(names)[:_MOST_NAMED]) + more


def _refuse(names: set[str], what: str) -> None:
    require(
        not names,
        f"These weights have seen {what}{_listed(names)}, held out for testing here. Start from weights that were "
        "trained on other people.",
        Leak,
    )
