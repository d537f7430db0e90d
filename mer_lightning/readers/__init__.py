"""The readers of datasets, which need no torch. A dataset's file has its layout, labels, counts and left-out clips."""

import re
from collections.abc import Collection

from mer_lightning.errors import BadSetting, require_setting
from mer_lightning.import_paths import locate
from mer_lightning.readers.casme2 import CASME2
from mer_lightning.readers.casme3 import CASME3
from mer_lightning.readers.casme_squared import CASMESquared
from mer_lightning.readers.ckplus import CKPlus
from mer_lightning.readers.dataset import Counts, Dataset, list_clips
from mer_lightning.readers.fer2013 import FER2013
from mer_lightning.readers.four_dme import FourDME
from mer_lightning.readers.long_manifest import LongManifest
from mer_lightning.readers.long_videos import LongVideos
from mer_lightning.readers.manifest import Manifest
from mer_lightning.readers.maps import Maps
from mer_lightning.readers.meview import MEVIEW
from mer_lightning.readers.mmew import MMEW
from mer_lightning.readers.samm import SAMM, SAMMLong
from mer_lightning.readers.smic import SMIC

__all__ = ["DATASETS", "Counts", "Dataset", "dataset_class", "dataset_title", "in_the_usual_order", "list_clips"]

DATASETS: dict[str, type[Dataset]] = {
    dataset.kind: dataset
    for dataset in (SAMM, SMIC, CKPlus, CASME2, CASME3, MMEW, FourDME, MEVIEW, FER2013, Maps, Manifest)
}
SPOTTING_SETS = {dataset.kind: dataset for dataset in (SAMMLong, CASMESquared, LongManifest)}
_FIRST_IN_TABLES = [dataset.kind for dataset in (SMIC, CASME2, SAMM)]  # as MEGC2019 prints them


def in_the_usual_order(names: Collection[str]) -> list[str]:
    """Sorts datasets' names as MEGC2019 prints them, with any others after those."""
    return [*(name for name in _FIRST_IN_TABLES if name in names), *sorted(set(names) - set(_FIRST_IN_TABLES))]


def dataset_title(name: str) -> str:
    """Returns a dataset's name as papers print it."""
    return (DATASETS[name].title or DATASETS[name].__name__) if name in DATASETS else name


def dataset_class(name: str) -> type[Dataset]:
    """Finds a shipped dataset by its kind, or the user's own by its import path."""
    found = DATASETS.get(name.lower()) or ("." in name and locate(name))
    if not (isinstance(found, type) and issubclass(found, Dataset)):
        raise BadSetting(f"'{name}' is no dataset. Name one of {', '.join(DATASETS)}, or your own, as my_data.MyLab.")
    return found


def spotting_set(name: object, task: object) -> LongVideos | None:
    """Returns the reader of long videos that `name` stands for, or None if clips are meant.

    A manifest holds long videos only if the `task` is spotting.
    """
    plain = re.sub(r"[ _-]", "", str(name).casefold())
    found = next((dataset for dataset in SPOTTING_SETS.values() if re.fullmatch(dataset.names, plain)), None)
    if task != "spotting" and found in (None, LongManifest):
        return None
    require_setting(task in (None, "spotting"), f"{name} holds long videos, which serve only the task spotting.")
    require_setting(found, f"'{name}' is no dataset of long videos. Name one of {', '.join(SPOTTING_SETS)}.")
    return found() if found else None
