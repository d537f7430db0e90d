"""Each shipped dataset as a DataModule. Its facts are in `readers`, and docs/datasets.md shows its layout."""

from typing import Any

from mer_lightning.data.module import ClipDataModule
from mer_lightning.readers import casme2, casme3, ckplus, fer2013, four_dme, manifest, maps, meview, mmew, samm, smic


class SAMM(samm.SAMM, ClipDataModule):
    """SAMM's micro-expressions."""


class SMIC(smic.SMIC, ClipDataModule):
    def __init__(self, root: str | None = None, camera: smic.Camera | None = None, **settings: Any) -> None:
        """SMIC, cropped or raw.

        Args:
            root: The dataset's folder; by default the variable MER_SMIC_ROOT.
            camera: HS by default, unless `root` is another camera's folder.
        """
        super().__init__(root, **settings)
        self.camera = camera


class CKPlus(ckplus.CKPlus, ClipDataModule):
    """CK+, as sequences or as the stills known as CK+48."""


class CASME2(casme2.CASME2, ClipDataModule):
    """CASME II, cropped or raw."""


class CASME3(casme3.CASME3, ClipDataModule):
    """The micro-expressions of CAS(ME)³ part A, as whole videos or cut clips."""


class MMEW(mmew.MMEW, ClipDataModule):
    """MMEW's micro-expressions."""


class FourDME(four_dme.FourDME, ClipDataModule):
    """4DME's grey videos of micro-expressions."""


class MEVIEW(meview.MEVIEW, ClipDataModule):
    """MEVIEW's cuts."""


class FER2013(fer2013.FER2013, ClipDataModule):
    def __init__(self, root: str | None = None, ferplus: str | None = None, **settings: Any) -> None:
        """FER2013 in any of its usual forms.

        Args:
            root: The CSV file or the dataset's folder; by default the variable MER_FER2013_ROOT.
            ferplus: FER+'s fer2013new.csv, to use its labels.
        """
        super().__init__(root, **settings)
        self.ferplus = ferplus


class Maps(maps.Maps, ClipDataModule):
    """The MEGC2019 flow maps of Liong et al."""


class Manifest(manifest.Manifest, ClipDataModule):
    """A table of your own videos, frame folders, pictures or arrays."""
