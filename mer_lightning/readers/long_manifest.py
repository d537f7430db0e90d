"""The reader of a table of the user's own long videos or folders of frames, with a row for each event."""

from contextlib import suppress
from pathlib import Path

from mer_lightning.clip import Clip, spelling_key
from mer_lightning.errors import UnusableClip, require
from mer_lightning.progress import log
from mer_lightning.readers.checked import flag_of
from mer_lightning.readers.events import read_events
from mer_lightning.readers.long_videos import LongVideo, LongVideos
from mer_lightning.readers.manifest import table_in
from mer_lightning.readers.marked import fps_of, implied_rates, path_from
from mer_lightning.readers.seconds import Clock, is_in_seconds


class LongManifest(LongVideos):
    kind = "manifest"
    names = "manifest"
    only: list[str] | str | None = None

    def read(self, root: Path) -> list[LongVideo]:
        table = table_in(root.parent.resolve() / root.name)  # the cache knows a video by its path
        videos: dict[Path, LongVideo] = {}
        notes: list[str] = []
        entries = read_events(table, also=("dataset", "fps", "cropped", "features"), notes=notes, only=self.only)
        if unfinished := {entry.video for entry in entries if not entry.is_finished}:
            notes.append(f"videos that nobody has finished are left out: {len(unfinished)}")
        entries = [entry for entry in entries if entry.is_finished]
        for note in notes:
            log.warning("%s: %s.", table, note)
        rates = implied_rates([entry.row for entry in entries], table, "video")
        for entry in sorted(entries, key=lambda entry: entry.video):
            row = entry.row
            path = path_from(table, entry.video)
            features = path_from(table, row["features"]) if row["features"] else None
            if path.suffix.lower() in (".csv", ".npy") or (features and not path.exists()):
                path = features = features or path
            clip = Clip(
                dataset=row["dataset"].casefold() or self.kind,
                subject=entry.subject or None,
                id=entry.video,
                emotion=None,
                frames=(),
                fps=fps_of(row) or rates.get(row["video"]),
                cropped=flag_of(row, "cropped"),
                from_manifest=True,
                side_files={"features": features} if features else {},
            )
            if path.is_dir():
                require(clip.fps, f"{row.place}: a folder of frames needs its frame rate, in a column named fps.")
            video = videos.setdefault(path.resolve(), LongVideo(clip, path))
            require(
                _facts(video.clip) == _facts(clip),
                f"{row.place}: the rows of {entry.video} differ in their subject, dataset, fps, cropped or features. "
                "A video has one of each.",
            )
            if is_in_seconds(row):
                with suppress(UnusableClip):  # which is reported when the video is opened
                    entry = entry.on(Clock.of(path, clip.fps))
            if entry.event:
                video.events.append((row, entry.event))
        return list(videos.values())


def _facts(clip: Clip) -> tuple[object, ...]:
    return clip.dataset, spelling_key(clip.subject or ""), clip.fps, clip.cropped, clip.side_files
