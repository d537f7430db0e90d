"""The reader of a manifest, which is a table of the user's own videos, folders of frames, pictures or arrays."""

import os
import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from mer_lightning.clip import Clip, Listing, Problem, UnusedColumns, spelling_key
from mer_lightning.errors import UnusableClip, require
from mer_lightning.io import folders
from mer_lightning.io.sheets import SUFFIXES, Row
from mer_lightning.labels import Scheme, emotion_name
from mer_lightning.readers.annotations import add_frames, add_video
from mer_lightning.readers.checked import PREDICTED_UNITS, Only, flag_of, group_rows, is_checked, units_are_predicted
from mer_lightning.readers.dataset import Dataset
from mer_lightning.readers.elan import eaf_files
from mer_lightning.readers.marked import fps_of, implied_rates, is_corrected, other_columns, path_from, read_marked
from mer_lightning.readers.seconds import Clock, has_seconds, is_in_seconds, refuse_contradictions
from mer_lightning.readers.units import UnknownUnits, with_units

_OPTIONAL = ("label", "clip", "dataset", "fps", "onset", "apex", "offset", "units", "cropped", "macro", "flow_map")
ALIASES = {name: name for name in _OPTIONAL} | {
    "file": "path",
    "flowmap": "flow_map",
    "video": "path",
    "emotion": "label",
    "actionunits": "units",
    "codedunits": "units",
    "framerate": "fps",
    **dict.fromkeys(("landmark", "landmarks", "landmarkfile", "landmarksfile"), "landmarks"),
    **{mark + unit: mark for mark in ("onset", "apex", "offset") for unit in ("frame", "frames", "f")},
}


class Manifest(Dataset):
    kind = "manifest"
    only: list[str] | str | None = None

    def read(self, root: Path) -> Listing:
        root = table_in(root)
        listing = Listing()
        rows = _rows_to_use(root, listing, Only(self.only))
        known = known_columns(rows)
        listing.problems += UnusedColumns.of(root.name, other_columns(rows, known, meant_for=_OPTIONAL))
        has_true_units = not units_are_predicted(rows)
        if not has_true_units:
            listing.problems.append(UnknownUnits(root.name, PREDICTED_UNITS, "ignored", f"{root}: {PREDICTED_UNITS}."))
        paths = [path_from(root, row.text("path")) for row in rows]
        rates = implied_rates(rows, root, "path")
        for row, path, name in zip(rows, paths, _clip_names(rows, paths), strict=True):
            onset, apex, offset = annotation_of(row)
            require(
                offset is None or (onset or 0) <= offset,
                f"{row.place}: onset and offset must be in that order, not {onset} and {offset}.",
            )
            clip = Clip(
                dataset=_person(row)[0],
                subject=_subject(row) or None,
                id=name,
                emotion=emotion_name(row["label"]) or None,
                frames=(),
                fps=fps_of(row) or rates.get(row["path"]),
                cropped=flag_of(row, "cropped"),
                macro=flag_of(row, "macro"),
                flow_map=flag_of(row, "flow_map"),
                from_manifest=True,
                columns={column: row[column] for column in row.titles if column not in known},
                side_files=side_files_of(row, root),
            )
            require(
                not clip.flow_map or path.suffix.lower() in folders.IMAGE_SUFFIXES,
                f"{row.place}: flow_map marks a picture as a ready-made map, but {path.name} is no picture.",
            )
            if has_true_units:
                clip = with_units(listing, clip, row)
            if path.is_dir():
                require(clip.fps, f"{row.place}: a folder of frames needs its frame rate, in a column named fps.")
                add_frames(listing, clip, path, onset, "" if apex is None else str(apex), offset)
            elif not path.exists():
                hint = "; write paths relative to the manifest" if re.match(r"[A-Za-z]:|\\\\", row["path"]) else ""
                listing.problems.append(Problem(clip.name, f"{path} does not exist{hint}", "unusable"))
            elif path.suffix.lower() in (*folders.IMAGE_SUFFIXES, ".npy"):
                listing.clips.append(replace(clip, frames=(path,), cropped=clip.cropped or clip.flow_map))
            elif path.suffix.lower() in (".npz", ".pt", ".pth", ".pkl", ".mat"):
                listing.problems.append(Problem(clip.name, f"{path} is not read; save each array as .npy", "unusable"))
            else:
                add_video(listing, clip, path, onset, apex, offset)
        return listing

    def left_out(self, clip: Clip, scheme: Scheme) -> str | None:
        return self._rules_of(clip).left_out(clip, scheme)

    def five_classes(self, clip: Clip) -> tuple[str, ...]:
        """Returns the five classes of the clip's dataset.

        A row that has only its MEGC2019 class has lost the label that they need.
        """
        return () if clip.emotion in ("negative", "positive") else self._rules_of(clip).five_classes(clip)

    def _rules_of(self, clip: Clip) -> Dataset:
        """Returns the reader whose rules apply to a clip, since rows of a shipped dataset follow that dataset's."""
        from mer_lightning.readers import DATASETS  # which lists this class too

        return Dataset() if clip.dataset == self.kind else DATASETS.get(clip.dataset, Dataset)()


def name_subjects_by_video(listing: Listing) -> Listing:
    """Names the subject of each clip that has none after its video, with the folders that tell the videos apart."""
    unnamed = [clip for clip in listing.clips if not clip.subject]
    videos = {clip: clip.files[0].parent if len(clip.files) > 1 else clip.files[0] for clip in unnamed}
    shared = os.path.commonpath([video.parent for video in videos.values()] or [Path()])
    named = {clip: replace(clip, subject="_".join(video.relative_to(shared).parts)) for clip, video in videos.items()}
    return replace(listing, clips=[named.get(clip, clip) for clip in listing.clips])


def table_in(root: Path) -> Path:
    """Finds the table at `root`, which is the file, a folder with one named `manifest`, or a folder of ELAN's files."""
    if not root.is_dir():
        return root
    tables = [path for path in folders.files(root, r"manifest\..*") if path.suffix.lower() in SUFFIXES]
    return root if eaf_files(root) and not tables else folders.the_one(tables, root, "a manifest.csv")


def _rows_to_use(table: Path, listing: Listing, only: Only) -> list[Row]:
    """Reads the table's rows in frames, without those that nobody has checked or that have no event.

    What is left out is added to the `listing`.
    """
    notes: list[str] = []
    rows = read_marked(table, ("path", "subject"), ALIASES, notes, only)
    if unchecked := sum(not is_checked(row) for row in rows):
        require(
            unchecked < len(rows),
            f"{table} has no event that a person has checked, so it holds a model's predictions, and is no truth. "
            "Confirm or correct them with mer check or in ELAN first.",
        )
        notes.append(f"{unchecked} of its {len(rows)} rows are left out, since no person has checked them")
    rows = [row for row in rows if is_checked(row) and not lists_no_event(row)]
    if any(row["subject"] and not row["finished"] for row in rows):  # else each video has one subject, or none yet
        for row in rows:
            row.text("subject")
    for video, its_rows in group_rows([row for row in rows if has_seconds(row)], "path").items():
        refuse_contradictions(its_rows, path_from(table, video))
    usable = []
    for row in rows:
        try:
            usable.append(in_frames(row, path_from(table, row.text("path")), fps_of(row)))
        except UnusableClip as error:
            listing.problems.append(Problem(row.place, str(error), "unusable"))
    listing.problems += [Problem(table.name, note, "ignored") for note in notes]
    return usable


def lists_no_event(row: Row) -> bool:
    """Whether a row of a table of events only says that its video was looked at."""
    return ("start" in row.titles or bool(row["finished"])) and not any(
        row[name] for name in ("start", "end", "onset", "offset", "label")
    )


def in_frames(row: Row, path: Path, fps: float | None) -> Row:
    """Gives a row in seconds its onset and offset. It raises `UnusableClip` if that needs a video that is missing."""
    if not is_in_seconds(row):
        return row
    onset, offset = Clock.of(path, fps).frames(row)
    return replace(row, cells=row.cells | {"onset": str(onset), "offset": str(offset)})


def known_columns(rows: list[Row]) -> tuple[str, ...]:
    return "path", "subject", *(["kind"] if is_corrected(rows) else []), *_OPTIONAL, *_side_columns(rows)


def annotation_of(row: Row) -> tuple[int | None, int | None, int | None]:
    """The row's onset, apex and offset."""
    onset, apex, offset = (row.integer(mark) if row[mark] else None for mark in ("onset", "apex", "offset"))
    return onset, apex, offset


def side_files_of(row: Row, table: Path) -> dict[str, Path]:
    return {side: path_from(table, row[column]) for column, side in _side_columns([row]).items() if row[column]}


def _side_columns(rows: list[Row]) -> dict[str, str]:
    """The columns that name side files, each with the name by which an input asks for it: `landmarks`, `depth_file`."""
    titles = rows[0].titles if rows else {}
    names = {column: re.sub(r"\W+", "_", title.strip().casefold()) for column, title in titles.items()}
    return {column: name for column, name in names.items() if name.endswith("_file")} | {"landmarks": "landmarks"}


def _clip_names(rows: list[Row], paths: list[Path]) -> list[str]:
    """Names each clip that its row does not name.

    The name is the file's, with any onset, and the offset too if events share an onset. The folders come before it that
    tell it from a subject's other clips of that name.
    """
    names = []
    namesakes = defaultdict(set)
    onsets = Counter((row["path"], row["onset"]) for row in rows)
    for row, path in zip(rows, paths, strict=True):
        stem = path.name if path.is_dir() else path.stem
        marks = ("onset", "offset") if onsets[row["path"], row["onset"]] > 1 else ("onset",)
        names.append(row["clip"] or "_".join([stem, *(str(row.integer(mark)) for mark in marks if row[mark])]))
        if not row["clip"]:
            namesakes[_person(row), names[-1]].add(path.parent)
    shared = {key: os.path.commonpath(parents) for key, parents in namesakes.items()}
    return [
        row["clip"] or "_".join([*path.parent.relative_to(shared[_person(row), name]).parts, name])
        for row, path, name in zip(rows, paths, names, strict=True)
    ]


def _subject(row: Row) -> str:
    row.refuse_missing_value("subject")
    return re.sub(r"^(\d+)\.0$", r"\1", " ".join(row["subject"].split()))


def _person(row: Row) -> tuple[str, str]:
    return row["dataset"].casefold() or "manifest", spelling_key(_subject(row))
