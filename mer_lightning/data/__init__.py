"""LightningDataModules: the one `ClipDataModule`, and a subclass a dataset that names its reader."""

from mer_lightning.data.batch import Batch
from mer_lightning.data.datasets import (
    CASME2,
    CASME3,
    FER2013,
    MEVIEW,
    MMEW,
    SAMM,
    SMIC,
    CASMESquared,
    CKPlus,
    FourDME,
    LongManifest,
    Manifest,
    Maps,
    Pooled,
    SAMMLong,
)
from mer_lightning.data.module import ClipDataModule
from mer_lightning.data.training_side import TrainingSide

__all__ = [
    "CASME2",
    "CASME3",
    "FER2013",
    "MEVIEW",
    "MMEW",
    "SAMM",
    "SMIC",
    "Batch",
    "CASMESquared",
    "CKPlus",
    "ClipDataModule",
    "FourDME",
    "LongManifest",
    "Manifest",
    "Maps",
    "Pooled",
    "SAMMLong",
    "TrainingSide",
]
