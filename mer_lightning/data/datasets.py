"""The shipped datasets. docs/datasets.md shows each layout."""

import os
from pathlib import Path
from typing import Any

from mer_lightning import readers
from mer_lightning.clip import Listing
from mer_lightning.data.module import ClipDataModule, root_variable
from mer_lightning.errors import UserError, require
from mer_lightning.labels import Scheme
from mer_lightning.readers import fer2013, smic


class SAMM(ClipDataModule):
    kind = "samm"


class SMIC(ClipDataModule):
    kind = "smic"

    def __init__(self, root: str | None = None, camera: smic.Camera | None = None, **settings: Any) -> None:
        """SMIC, cropped or raw.

        Args:
            root: The dataset's folder; by default the variable MER_SMIC_ROOT.
            camera: HS by default, unless `root` is another camera's folder.
        """
        super().__init__(root, **settings)
        self.camera = camera

    def read(self, root: Path) -> Listing:
        return smic.read(root, self.camera)


class CKPlus(ClipDataModule):
    kind = "ckplus"


class CASME2(ClipDataModule):
    kind = "casme2"


class MEVIEW(ClipDataModule):
    kind = "meview"


class FER2013(ClipDataModule):
    kind = "fer2013"

    def __init__(self, root: str | None = None, ferplus: str | None = None, **settings: Any) -> None:
        """FER2013 in any of its usual forms.

        Args:
            root: The CSV file or the dataset's folder; by default the variable MER_FER2013_ROOT.
            ferplus: FER+'s fer2013new.csv, to use its labels.
        """
        super().__init__(root, **settings)
        self.ferplus = ferplus

    def read(self, root: Path) -> Listing:
        return fer2013.read(root, Path(self.ferplus) if self.ferplus else None)


class Maps(ClipDataModule):
    kind = "maps"


class Manifest(ClipDataModule):
    kind = "manifest"


class Pooled(ClipDataModule):
    kind = "pooled"

    def __init__(self, roots: dict[str, str | None] | None = None, **settings: Any) -> None:
        """Several datasets as one, as in MEGC2019.

        Args:
            roots: Each dataset's root by its kind, as in --data.roots.samm PATH. Null reads MER_<KIND>_ROOT.
        """
        super().__init__(**settings)
        self.roots = roots or {}

    @property
    def scheme(self) -> Scheme:
        return self.labels or "megc2019"

    def _read_all(self, flag: str) -> Listing:
        require(self.roots and not self.root, f"Name each pooled dataset's root, as in --{flag}.roots.samm PATH.")
        pooled = Listing()
        for kind, given in sorted(self.roots.items()):
            require(kind in readers.READERS, f"{flag}.roots has '{kind}', not one of {', '.join(readers.READERS)}.")
            root = given or os.environ.get(root_variable(kind))
            if root is None:
                raise UserError(f"Where is the {kind} data? Give --{flag}.roots.{kind} or set {root_variable(kind)}.")
            listing = readers.read(readers.READERS[kind], root)
            shared = {clip.dataset for clip in pooled.clips} & {clip.dataset for clip in listing.clips}
            require(not shared, f"{flag}.roots has {', '.join(shared)} twice, so its clips would count twice.")
            pooled.clips += listing.clips
            pooled.problems += listing.problems
        return pooled
