"""CASME II: `Cropped/sub01/EP02_01f/reg_img46.jpg` or a raw tree, with either edition of its coding sheet."""

from pathlib import Path

from mer_lightning.clip import Clip, Listing
from mer_lightning.io import folders
from mer_lightning.readers.annotations import read_coded_clips


def _is_tree(folder: Path) -> bool:
    return any(folders.subfolders(subject, r"EP\d.*") for subject in folders.subfolders(folder, r"sub\d+"))


def _is_cropped(tree: Path) -> bool:
    return any(folders.files(folder, "reg_.*") for _, folder in folders.clip_folders(tree, r"sub\d+"))


def read(root: Path) -> Listing:
    trees = folders.search(folders.folder_of(root), _is_tree)
    cropped = [tree for tree in trees if folders.says_cropped(tree) or _is_cropped(tree)]
    tree = folders.the_one(cropped or trees, root, "CASME II's folders, such as sub01/EP02_01f")
    sheet = folders.find_sheet(root, tree, r"casme(?!.*objective).*", "CASME2-coding-20140508.xlsx")
    template = Clip("casme2", None, "", None, (), fps=200, cropped=tree in cropped)
    return read_coded_clips(sheet, tree, r"sub\d+", "sub{:02}", template)
