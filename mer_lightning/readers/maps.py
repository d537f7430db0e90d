"""The MEGC2019 flow maps of Liong et al.: `norm_u_v_os/`, flat or per subject, with `combined_3class_gt.csv`."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from mer_lightning.clip import Clip, Listing, Problem, spelling_key
from mer_lightning.errors import UserError, require
from mer_lightning.io import folders
from mer_lightning.io.sheets import Row, grids
from mer_lightning.labels import MEGC2019, Scheme
from mer_lightning.readers.dataset import Counts, Dataset

OTHER_MAP = "map "  # with a number, the name of a clip's side file in another set of maps
_SPELLING = {"samm": "{:03}", "smic": "s{}", "casme2": "sub{:02}"}  # as each dataset's own reader spells subjects


class Maps(Dataset):
    kind = "maps"
    default_labels = "megc2019"

    def read(self, root: Path) -> Listing:
        found = folders.search(folders.folder_of(root), lambda folder: "norm_u_v_os" in folder.name.casefold())
        tree = folders.the_one(found, root, "a folder of flow maps named norm_u_v_os")
        listing = Listing()
        maps = _maps(tree)
        for row in _rows(folders.find_sheet(root, tree, r"combined.*", "combined_3class_gt.csv")):
            dataset = row.text("dataset").casefold()
            label = row.integer("label")
            require(dataset in _SPELLING, f"{row.place}: the dataset '{dataset}' is not one of {', '.join(_SPELLING)}.")
            require(label < len(MEGC2019), f"{row.place}: the label is {label}, but must be 0, 1 or 2.")
            subject = _SPELLING[dataset].format(row.subject_number())
            paths = maps.get(spelling_key(f"{subject}_{row.text('clip')}"), [])
            clip = Clip(dataset, subject, row["clip"], MEGC2019[label], tuple(paths), cropped=True, flow_map=True)
            if len(paths) == 1:
                listing.clips.append(clip)
            else:
                listing.problems.append(
                    Problem(clip.name, f"{tree} holds {len(paths)} maps of it, not one", "unusable")
                )
        return listing

    def published(self, scheme: Scheme, clips: Sequence[Clip]) -> Counts | None:
        return None if scheme == "basic" else Counts(442, 68, {"negative": 250, "positive": 109, "surprise": 83})


def _rows(sheet: Path) -> list[Row]:
    for grid in grids(sheet):
        filled = [(line, cells) for line, cells in enumerate(grid, 1) if any(cells)]
        starts = [i for i, (_, cells) in enumerate(filled) if len(cells) >= 4 and cells[0].casefold() in _SPELLING]
        if starts:
            return [
                Row(dict(zip(("dataset", "subject", "clip", "label"), cells, strict=False)), f"{sheet}, row {line}")
                for line, cells in filled[starts[0] :]
            ]
    raise UserError(f"{sheet} must have rows of dataset, subject, clip and label, such as 'samm,6,006_1_2,0'.")


def _maps(tree: Path) -> dict[str, list[Path]]:
    """Finds the maps' files, by `subject_clip`.

    A subject's `u_train` folder holds copies of the other subjects' maps, and is not read.
    """
    found = defaultdict(list)
    for path in folders.images(tree):
        found[spelling_key(path.stem)].append(path)
    for subject in folders.subfolders(tree):
        held_out = [label for test in folders.subfolders(subject, "u_test") for label in folders.subfolders(test)]
        for path in (path for folder in (subject, *held_out) for path in folders.images(folder)):
            for key in {spelling_key(path.stem), spelling_key(f"{subject.name}_{path.stem}")}:
                found[key].append(path)
    return found
