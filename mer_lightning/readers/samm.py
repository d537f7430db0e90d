"""SAMM: `SAMM/006/006_1_2/006_05562.jpg`, with its FACS sheet inside or beside it."""

from collections.abc import Sequence
from pathlib import Path

from mer_lightning.clip import Clip, Listing
from mer_lightning.io import folders
from mer_lightning.labels import Scheme
from mer_lightning.readers.coding_sheet import read_coded_clips
from mer_lightning.readers.dataset import Counts, Dataset


class SAMM(Dataset):
    kind = "samm"
    default_labels = "megc2019"
    other_names = "samm(lv|long|longvideos?|micro|macro)?"

    def read(self, root: Path) -> Listing:
        return read(root)

    def published(self, scheme: Scheme, clips: Sequence[Clip]) -> Counts | None:
        return {"megc2019": Counts(133, 28), "five_class": Counts(136), "original": Counts(159, 29)}.get(scheme)

    def five_classes(self, clip: Clip) -> tuple[str, ...]:
        return "anger", "contempt", "happiness", "other", "surprise"


def _is_tree(folder: Path) -> bool:
    return any(folders.subfolders(subject, r"\d+_\d+_\d+") for subject in folders.subfolders(folder, r"\d+"))


def read(root: Path) -> Listing:
    trees = folders.search(folders.folder_of(root), _is_tree)
    uncropped = [tree for tree in trees if not folders.says_cropped(tree)]
    tree = folders.the_one(uncropped or trees, root, "SAMM's folders, such as 006/006_1_2")
    sheet = folders.find_sheet(root, tree, r"samm(?!.*long).*", "SAMM_Micro_FACS_Codes_v2.xlsx")
    template = Clip("samm", None, "", None, (), fps=200, cropped=folders.says_cropped(tree))
    return read_coded_clips(sheet, tree, r"\d+", "{:03}", template)
