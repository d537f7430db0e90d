"""The interface of a dataset for spotting, which has whole videos, each with its true events."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from mer_lightning.clip import Clip, Listing, Problem, spelling_key
from mer_lightning.errors import UnusableClip, require
from mer_lightning.io.sheets import Row
from mer_lightning.readers.annotations import add_frames
from mer_lightning.readers.dataset import odd_length, root_of, root_variable
from mer_lightning.readers.events import KINDS, ListedEvent, refuse_odd_events, refuse_repeats


@dataclass(frozen=True)
class LongVideo:
    """A whole video with its true events.

    Attributes:
        clip: Whose video it is, and how to read it.
        path: A video file or a folder of frames.
        events: Its true events, each with the row that it comes from.
        repairs: A message for each onset or offset that the reader has changed.
    """

    clip: Clip
    path: Path
    events: list[tuple[Row, ListedEvent]] = field(default_factory=list)
    repairs: list[str] = field(default_factory=list)

    def listed(self) -> Listing:
        """Lists the video as one clip with all its frames and events. A missing one is refused when it is opened."""
        clip = replace(self.clip, frames=self.path, events=tuple(sorted(event for _, event in self.events)))
        listing = Listing(problems=[Problem(clip.name, repair, "repaired") for repair in self.repairs])
        if self.path.is_dir():
            add_frames(listing, clip, self.path)
        return Listing(listing.clips or [clip], listing.problems)

    def find_problems(self) -> list[Problem]:
        """Opens the video. It is unusable if its frames are missing or do not fit its events."""
        from mer_lightning.video.footage import open_footage  # loads the decoders

        listing = self.listed()
        (clip,) = listing.clips
        if "features" in clip.side_files and clip.still:
            return listing.problems
        try:
            require(not clip.still, "it is one picture or array, and no video", UnusableClip)
            footage = open_footage(clip)
            return listing.problems + check_events(
                clip, clip.number(0), clip.number(len(footage.times) - 1), footage.fps
            )
        except UnusableClip as error:
            return [one for one in listing.problems if one.kind == "unusable"] or [
                Problem(clip.name, str(error), "unusable")
            ]


def check_events(clip: Clip, first: int, last: int, fps: float) -> list[Problem]:
    """Refuses an event that lies outside the frames from `first` to `last`, and returns doubts about the others."""
    problems = []
    for onset, offset, kind, _ in clip.events or ():
        message = f"it has an event from {onset} to {offset}, but its frames are {first} to {last}"
        require(onset <= last and first <= offset, message, UnusableClip)
        if onset < first or last < offset:
            problems.append(Problem(clip.name, f"{message}; the event counts as it is marked", "note"))
        if fps and (doubt := odd_length(offset - onset + 1, fps, is_macro=kind != "micro")):
            problems.append(Problem(clip.name, f"its event from {onset} to {offset} {doubt}", "doubtful"))
    return problems


class VideoCounts(NamedTuple):
    """A dataset's published numbers of videos, of micro-expressions and of macro-expressions."""

    videos: int
    micro: int
    macro: int


class LongVideos:
    """The reader of a dataset of long videos, with the facts that belong to it.

    Attributes:
        kind: Its short name, which also names the variable MER_<KIND>_ROOT.
        names: A pattern for what users call it, in lower case and without spaces, hyphens and underscores.
        published: Its makers' counts.
    """

    kind: ClassVar[str]
    names: ClassVar[str]
    published: ClassVar[VideoCounts | None] = None

    def read(self, root: Path) -> list[LongVideo]:
        """Lists the videos, including those without an event, and those that have events but are not on disk."""
        raise NotImplementedError

    def root(self, given: str | os.PathLike[str] | None) -> Path:
        """Returns the given root, or else the value of the dataset's environment variable, as a path that exists."""
        root = root_of(self.kind, given)
        require(root, f"Where is the {self.kind} data? Give its root, or set {root_variable(self.kind)}.")
        path = Path(str(root)).expanduser().absolute()
        require(path.exists(), f"{path} does not exist. Give the folder or file that holds the dataset.")
        return path

    def videos(self, root: Path, classes: Sequence[str] = ()) -> list[LongVideo]:
        """Reads and checks the videos, sorted by name. No label among `classes` is taken for a typing mistake."""
        videos = sorted(self.read(root), key=lambda video: video.clip.name)
        require(videos, f"{root} lists no video.")
        for video in videos:
            refuse_repeats(video.events)
        refuse_odd_events((marked for video in videos for marked in video.events), classes, "--data.classes")
        return videos

    def summary(self, root: str | os.PathLike[str] | None, classes: Sequence[str] = ()) -> dict[str, Any]:
        """Counts the videos and events and lists their problems, as `mer inspect --json` prints them."""
        videos = self.videos(self.root(root), classes)
        events = [event for video in videos for _, event in video.events]
        summary: dict[str, Any] = {
            "videos": len(videos),
            "subjects": len({spelling_key(video.clip.subject) for video in videos if video.clip.subject}),
            "without_events": sum(not video.events for video in videos),
            "events": len(events),
            **{kind: sum(event.kind == kind for event in events) for kind in KINDS},
            "classes": dict(sorted(Counter(event.label or "(no label)" for event in events).items())),
            "problems": [asdict(problem) for video in videos for problem in video.find_problems()],
        }
        if self.published:
            published = self.published._asdict()
            summary["published"] = published | {"matches": published.items() <= summary.items()}
        return summary
