"""LightningDataModules: the one `ClipDataModule`, and a subclass a dataset that names its reader."""

from mer_lightning.data.datasets import CASME2, FER2013, MEVIEW, SAMM, SMIC, CKPlus, Manifest, Maps
from mer_lightning.data.module import ClipDataModule
from mer_lightning.data.pooled import Pooled
from mer_lightning.data.training_side import TrainingSide

__all__ = [
    "CASME2",
    "FER2013",
    "MEVIEW",
    "SAMM",
    "SMIC",
    "CKPlus",
    "ClipDataModule",
    "Manifest",
    "Maps",
    "Pooled",
    "TrainingSide",
]
