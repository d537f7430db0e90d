"""CAS(ME)³ part A: whole videos, `spNO.1/a/color/355.jpg`, or cut clips, `frame/spNO.1_a_355/355.jpg`."""

import re
from collections.abc import Sequence
from pathlib import Path

from mer_lightning.clip import Clip, Listing, Problem, spelling_key
from mer_lightning.errors import UserError
from mer_lightning.io import folders
from mer_lightning.io.sheets import Row, whole_number
from mer_lightning.labels import Scheme
from mer_lightning.readers.annotations import add_frames
from mer_lightning.readers.coding_sheet import Event, add_as_marked, coded, coded_rows, joined
from mer_lightning.readers.dataset import Counts, Dataset

_SUBJECT = r"spNO\.?(\d+)"
_CUT = _SUBJECT + r"_.+_\d+"  # with the video and the onset
_ANNOTATION = ".*annotation.*"
# Beside it lie the sheets of the macro-expressions (MaE) and of the other parts, and older ones as .xls.
_SHEET = r"cas\W*me\W*3(?!.*(mae|part.?[bc]|\.xls$)).*\.\w+"


class CASME3(Dataset):
    kind = "casme3"
    title = "CAS(ME)³"
    other_names = "casme3(a|parta)?"

    def read(self, root: Path) -> Listing:
        return read(root)

    def published(self, scheme: Scheme, clips: Sequence[Clip]) -> Counts | None:
        return {"megc2019": Counts(699), "original": Counts(860, 94)}.get(scheme)


def _has_videos(folder: Path) -> bool:
    return any(folders.subfolders(video, "color") for _, video in folders.clip_folders(folder, _SUBJECT))


def _has_cuts(folder: Path) -> bool:
    """The depth maps and the macro-expressions are cut and named alike."""
    is_other = folder.name.casefold() == "depth" or "_mae_" in f"{folder.parent.name}/{folder.name}".casefold()
    return not is_other and bool(folders.subfolders(folder, _CUT))


def _tree(root: Path) -> Path:
    """Of whole videos and cut clips, the videos."""
    start = folders.folder_of(root)
    if root.is_file() and re.fullmatch(_ANNOTATION, start.name, re.IGNORECASE):
        start = start.parent
    trees = folders.search(start, lambda folder: _has_videos(folder) or _has_cuts(folder))
    whole = [tree for tree in trees if _has_videos(tree)]
    return folders.the_one(whole or trees, root, "CAS(ME)3's folders, such as spNO.1/a/color or frame/spNO.1_a_355")


def _sheet(root: Path, tree: Path) -> Path:
    """The download has it in a folder of its own, beside that of the data."""
    above = [folder for folder in tree.parents if folder.is_relative_to(root.parent)]
    own = (one for folder in above for one in folders.subfolders(folder, _ANNOTATION) if folders.files(one, _SHEET))
    return folders.find_sheet(root, next(own, tree), _SHEET, "cas(me)3_part_A_ME_label_JpgIndex_v2.xlsx")


def _subject_number(row: Row) -> int:
    match = re.fullmatch(_SUBJECT, row.text("subject"), re.IGNORECASE)
    number = int(match[1]) if match else whole_number(row["subject"])
    if number is None:
        raise UserError(f"{row.place}: the subject is '{row['subject']}', not a name such as spNO.206.")
    return number


def _add(listing: Listing, clip: Clip, folder: Path, row: Row) -> None:
    onset = row.integer("onset")
    apex = whole_number(row["apex"]) or 0
    if row.integer("offset") < onset < apex:  # a few rows have an offset of 0
        message = f"its offset {row['offset']} is before its onset {onset}; it ends at its apex"
        listing.problems.append(Problem(clip.name, message, "repaired"))
        add_frames(listing, clip, folder, onset, row["apex"], apex)
    else:
        add_as_marked(listing, clip, folder, row)


def read(root: Path) -> Listing:
    """A video has several events, so a clip is named by its video and its onset."""
    tree = _tree(root)
    sheet = _sheet(root, tree)
    videos = {
        key: colour
        for key, video in folders.clip_folders(tree, _SUBJECT)
        for colour in folders.subfolders(video, "color")
    }
    cuts = {spelling_key(folder.name): folder for folder in folders.subfolders(tree, _CUT)}
    template = Clip("casme3", None, "", None, (), fps=30, cropped=folders.says_cropped(tree))
    events = []
    for row in coded_rows(sheet, {"au": "units"}):
        number = _subject_number(row)
        video = row.text("filename").casefold()
        clip = coded(template, row, f"spNO.{number}", f"{video}_{row.integer('onset')}")
        folder = videos.get((number, spelling_key(video))) or cuts.get(spelling_key(f"{clip.subject}_{clip.id}"))
        events.append(Event(row, clip, folder))
    names = {folder: f"casme3/{folder.name.replace('_', '/', 1)}" for folder in cuts.values()}
    return joined(events, names, sheet, tree, _add)
