"""The readers of SAMM and of SAMM Long Videos."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mer_lightning.clip import Clip, Listing, spelling_key
from mer_lightning.errors import require
from mer_lightning.io import folders
from mer_lightning.io.sheets import SUFFIXES, Row, grids, rows_by_position, whole_number
from mer_lightning.labels import Scheme, emotion_name
from mer_lightning.readers.coding_sheet import add_as_marked, coded_rows, read_coded_clips
from mer_lightning.readers.dataset import Counts, Dataset
from mer_lightning.readers.events import frame_of, marked_event
from mer_lightning.readers.long_videos import LongVideo, LongVideos, VideoCounts
from mer_lightning.readers.units import SettledUnits, UnreadableUnits, cd6me_counts, read_units

_FIVE_CLASSES = {"anger": 57, "contempt": 12, "happiness": 26, "other": 26, "surprise": 15}
_PUBLISHED = {
    "megc2019": Counts(133, 28, {"negative": 92, "positive": 26, "surprise": 15}),
    "five_class": Counts(136, classes=_FIVE_CLASSES),
    "original": Counts(159, 29, _FIVE_CLASSES | {"disgust": 9, "fear": 8, "sadness": 6}),
}
_ALTERNATIVES = re.compile(r"\w+(?:\s+or\s+\w+)+", re.IGNORECASE)


class SAMM(Dataset):
    kind = "samm"
    default_labels = "megc2019"
    other_names = "samm(lv|long|longvideos?|micro|macro)?"
    published_units = cd6me_counts(6, 18, 23, 10, 3, 46, 5, 6, 28, 13, 4, 6)

    def read(self, root: Path) -> Listing:
        trees = folders.search(folders.folder_of(root), _is_tree)
        uncropped = [tree for tree in trees if not folders.says_cropped(tree)]
        tree = folders.the_one(uncropped or trees, root, "SAMM's folders, such as 006/006_1_2")
        sheet = folders.find_sheet(root, tree, r"samm(?!.*long).*", "SAMM_Micro_FACS_Codes_v2.xlsx")
        template = Clip("samm", None, "", None, (), fps=200, cropped=folders.says_cropped(tree))
        return read_coded_clips(sheet, tree, r"\d+", "{:03}", template, _add)

    def published(self, scheme: Scheme, clips: Sequence[Clip]) -> Counts | None:
        return _PUBLISHED.get(scheme)

    def five_classes(self, clip: Clip) -> tuple[str, ...]:
        return tuple(_FIVE_CLASSES)


def _is_tree(folder: Path) -> bool:
    return any(folders.subfolders(subject, r"\d+_\d+_\d+") for subject in folders.subfolders(folder, r"\d+"))


def _add(listing: Listing, clip: Clip, folder: Path, row: Row) -> None:
    chosen = _ALTERNATIVES.sub(_as_cd6me_chose, row["units"])
    with suppress(UnreadableUnits):  # which is listed already
        if (units := read_units(chosen)) and units != clip.units:
            message = f"its units '{row['units']}' count as '{chosen}' where units are scored, as in CD6ME"
            others = [problem for problem in listing.problems if problem.clip != clip.name]  # not "none for certain"
            listing.problems = [*others, SettledUnits(clip.name, message, "repaired", tuple(sorted(units)))]
    add_as_marked(listing, clip, folder, row)


def _as_cd6me_chose(alternatives: re.Match[str]) -> str:
    """Picks one of a cell's alternative units, as the benchmark CD6ME did.

    The sheet has five such cells, of which three become unit 14 and two unit 12.
    """
    by_number = {re.sub(r"\D", "", word): word for word in alternatives[0].split()}
    return by_number.get("14") or by_number.get("12") or alternatives[0]


_VIDEO = r"\d+_\d+"
_EVENT = _VIDEO + "(_.*)?"
_FRACTION = r"(?![0-9]{1,3}[.,][0-9]{3}$)[0-9]{1,9}[.,][0-9]+"  # not 1,234, which could be thousands
# The titles differ between copies, and so loaders go by position.
_COLUMNS = "subject", "filename", "inducement", "onset", "apex", "offset", "duration", "kind"


class SAMMLong(LongVideos):
    kind = "samm_long"
    names = "samm(lv|long|longvideos?)"
    published = VideoCounts(videos=147, micro=159, macro=343)

    def read(self, root: Path) -> list[LongVideo]:
        trees = folders.search(folders.folder_of(root), lambda folder: folders.subfolders(folder, _VIDEO))
        uncropped = [tree for tree in trees if not folders.says_cropped(tree)]
        tree = folders.the_one(uncropped or trees, root, "the folders of SAMM Long Videos, such as 006_1")
        sheet = folders.find_sheet(root, tree, r"samm.*long.*", "SAMM_LongVideos_V3_Release.xlsx")

        def video(name: str, folder: Path) -> LongVideo:
            subject = f"{int(name.partition('_')[0]):03}"
            return LongVideo(Clip(self.kind, subject, name, None, (), fps=200, cropped=not uncropped), folder)

        videos = {spelling_key(folder.name): video(folder.name, folder) for folder in folders.subfolders(tree, _VIDEO)}
        emotions = _emotions(sheet)
        rows = next(filter(None, (rows_by_position(sheet, grid, _COLUMNS, _EVENT) for grid in grids(sheet))), [])
        require(rows, f"{sheet} has no row with a name such as 006_1_2 in its second column.")
        for written in rows:
            row, repairs = _rounded(written)
            row.text("kind")
            event = marked_event(row, frame_of(row, "onset"), frame_of(row, "offset"), "")
            if event.kind == "micro":
                event = event._replace(label=emotions.get(spelling_key(row["filename"]), ""))
            name = "_".join(row["filename"].split("_")[:2])
            its_video = videos.setdefault(spelling_key(name), video(name, tree / name))
            its_video.events.append((row, event))
            its_video.repairs.extend(repairs)
        return list(videos.values())


def _rounded(row: Row) -> tuple[Row, list[str]]:
    """Rounds a row's fractions of frames, as the workbook shows them and the challenge uses them.

    Returns the row, and a message if it changed.
    """
    rounded = {
        mark: str(int(float(row[mark].replace(",", ".")) + 0.5))
        for mark in ("onset", "offset")
        if re.fullmatch(_FRACTION, row[mark]) and whole_number(row[mark]) is None
    }
    changes = " and ".join(f"the {mark} {row[mark]} to {frame}" for mark, frame in rounded.items())
    return replace(row, cells=row.cells | rounded), [f"{row['filename']}: rounded {changes}"] if rounded else []


def _emotions(sheet: Path) -> dict[str, str]:
    """Reads the micro-expressions' emotions from SAMM's own sheet, if that lies beside this one, which has none."""
    found = [
        path for path in folders.files(sheet.parent, r"samm(?!.*long).*micro.*") if path.suffix.lower() in SUFFIXES
    ]
    if not found:
        return {}
    rows = coded_rows(folders.the_one(found, sheet.parent, "SAMM's sheet of micro-expressions"))
    return {spelling_key(row["filename"]): emotion_name(row["emotion"]) for row in rows}
