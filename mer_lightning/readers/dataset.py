"""The interface of a dataset, apart from its preprocessing and batches."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, NamedTuple

from mer_lightning.clip import Clip, Listing, Problem
from mer_lightning.errors import UnusableClip, UserError, require
from mer_lightning.labels import Scheme

# In seconds. Micro-expressions are defined as lasting up to 0.5, and others up to 4, but real sheets stretch both.
_LONGEST_MICRO = 5
_LONGEST_MACRO = 30
_FEWEST_FRAMES = 3  # an onset, an apex and an offset


def doubts_about(clip: Clip) -> Iterator[Problem]:
    if clip.still or clip.events is not None:
        return
    if clip.apex == (clip.onset or 0):
        yield Problem(clip.name, "its apex is its onset, so the middle frame is taken to end its rise", "doubtful")
    frames, fps = _length(clip)
    is_a_pair = clip.from_manifest and len(clip.files) == 2  # a user's folder with just the onset and the apex
    if frames > 0 and fps and not is_a_pair and (doubt := odd_length(frames, fps, clip.macro)):
        yield Problem(clip.name, f"it {doubt}; check its onset, offset and frame rate", "doubtful")


def odd_length(frames: int, fps: float, is_macro: bool) -> str | None:
    """Describes a length that no single expression has, as in `lasts 115.2 s`; None for any other."""
    if frames < _FEWEST_FRAMES:
        return f"has only {frames} {'frame' if frames == 1 else 'frames'}"
    if frames / fps > (_LONGEST_MACRO if is_macro else _LONGEST_MICRO):
        return f"lasts {frames / fps:.1f} s, which is long for a {'macro' if is_macro else 'micro'}-expression"
    return None


def _length(clip: Clip) -> tuple[int, float | None]:
    """A clip's number of frames and their rate, as far as they can be told without decoding."""
    if not isinstance(clip.frames, Path):
        marked = (clip.numbers or range(len(clip.files)))[clip.onset : None if clip.offset is None else clip.offset + 1]
        return marked[-1] - marked[0] + 1 if marked else 0, clip.fps
    rate, frames = 0.0, 0
    if clip.offset is None or not clip.fps:
        from mer_lightning.video.decoding import stated_timing  # loads the decoders

        with suppress(UnusableClip):  # decoding will name the fault
            rate, frames = stated_timing(clip.frames)
    end = frames if clip.offset is None else clip.offset + 1
    return end - (clip.onset or 0), clip.fps or rate


class Counts(NamedTuple):
    """The numbers that a dataset's makers have published, which `mer inspect` compares with what it finds.

    Attributes:
        clips: The number of clips.
        subjects: The number of subjects, if it is published.
        classes: The number of clips in each class, if those are published.
    """

    clips: int
    subjects: int | None = None
    classes: Mapping[str, int] | None = None


class Dataset:
    """A dataset's reader, with the facts that belong to it. A subclass sets `kind` and overrides `read`.

    To train on a dataset of your own, subclass `ClipDataModule`, which is a `Dataset` with preprocessing and batches.

    Attributes:
        kind: Its short name, which also names the variable `MER_<KIND>_ROOT`.
        title: What papers call it, if that is not the name of its class.
        default_labels: The label scheme that applies unless the user names one.
        other_names: A regular expression for the names of its other editions that have the same numbered subjects, in
            lower case and without punctuation.
        published_units: How many of all its clips have each action unit, by the unit's number.

    Example:
        >>> import mer_lightning as mer
        >>> from mer_lightning.clip import Clip, Listing
        >>> from mer_lightning.readers import Dataset
        >>> class MyLab(Dataset):
        ...     kind = "mylab"
        ...
        ...     def read(self, root):  # root/<subject>/<emotion>.mp4
        ...         listing = Listing()
        ...         for video in root.glob("*/*.mp4"):
        ...             names = {"dataset": self.kind, "subject": video.parent.name, "id": video.stem}
        ...             listing.clips.append(Clip(**names, emotion=video.stem, frames=video))
        ...         return listing
        >>> mer.inspect(MyLab, "lab")["classes"]
        {'happiness': 2, 'surprise': 2}
    """

    kind: ClassVar[str]
    title: ClassVar[str | None] = None
    default_labels: ClassVar[Scheme] = "original"
    other_names: ClassVar[str | None] = None
    published_units: ClassVar[Mapping[int, int] | None] = None

    def read(self, root: Path) -> Listing:
        """Lists the dataset's clips, without decoding their frames.

        Args:
            root: The folder or file that the user named. It exists, and its path is absolute.

        Returns:
            The clips with the dataset's own labels, and a `Problem` for each one that is left out.

        Raises:
            UserError: If `root` does not hold this dataset.
        """
        raise NotImplementedError(f"{type(self).__name__} must define read(root).")

    def published(self, scheme: Scheme, clips: Sequence[Clip]) -> Counts | None:
        """Gives the counts that the dataset's makers have published.

        Args:
            scheme: The label scheme in use.
            clips: The clips that were found, which may show which edition this is.

        Returns:
            The counts, or None if there are none for this scheme.
        """
        return None

    def left_out(self, clip: Clip, scheme: Scheme) -> str | None:
        """Says why a label scheme leaves out a clip, although it has a class for the clip's label.

        Args:
            clip: The clip, with its original label.
            scheme: The label scheme in use.

        Returns:
            The reason, or None if the clip is kept.
        """
        return None

    def five_classes(self, clip: Clip) -> tuple[str, ...]:
        """Names the original labels that the label scheme `five_class` keeps.

        Args:
            clip: The clip, which tells a reader of several datasets which one is meant.

        Returns:
            The five labels, or none if the field uses no such five for this dataset.
        """
        return ()


def root_variable(kind: str) -> str:
    return f"MER_{kind.upper()}_ROOT"


def root_of(kind: str, given: str | os.PathLike[str] | None) -> str | None:
    """Returns the root that is given, or else the value of the dataset's environment variable."""
    return os.fspath(given) if given else os.environ.get(root_variable(kind))


def list_clips(dataset: Dataset, root: str | Path) -> Listing:
    """Reads a dataset's clips in order, and adds a `Problem` for each onset, apex or offset that looks wrong.

    A root without clips is refused.
    """
    path = Path(root).expanduser().absolute()
    require(path.exists(), f"{path} does not exist. Give the folder or file that holds the dataset.")
    listing = dataset.read(path)
    if not listing.clips:
        reasons = "".join(f"\n  {problem.clip}: {problem.message}" for problem in listing.problems[:10])
        raise UserError(f"No usable clip was found in {path}.{reasons}")
    listing.problems += [doubt for clip in listing.clips for doubt in doubts_about(clip)]
    listing.clips.sort(key=lambda clip: clip.name)
    listing.problems.sort(key=lambda problem: problem.clip)
    return listing
