"""The datasets of long videos as DataModules, whose rows are whole videos."""

from functools import cached_property
from pathlib import Path
from typing import ClassVar

from mer_lightning.clip import Listing
from mer_lightning.data.datasets import OwnTable
from mer_lightning.data.module import ClipDataModule
from mer_lightning.errors import require_setting
from mer_lightning.evaluation.listing import checked
from mer_lightning.preprocess.spotting.measurement import REVISION
from mer_lightning.readers import casme_squared, long_manifest, samm_long
from mer_lightning.readers.long_videos import LongVideos


class LongVideoModule(ClipDataModule):
    """A dataset for the task `spotting`. Its `classes` leave no video out, and only vouch for unusual labels."""

    reader: ClassVar[type[LongVideos]]
    revision = REVISION

    def __init_subclass__(cls) -> None:
        cls.kind = cls.reader.kind

    def make_reader(self) -> LongVideos:
        return self.reader()

    def read(self, root: Path) -> Listing:
        listings = [video.listed() for video in self.make_reader().videos(root, self.kept_classes or ())]
        # Preprocessing names the unusable videos, which stay in the data so that their events can count as missed.
        problems = [problem for one in listings for problem in one.problems if problem.kind != "unusable"]
        return Listing([clip for one in listings for clip in one.clips], problems)

    @cached_property
    def listings(self) -> tuple[Listing, Listing]:
        require_setting(
            not (self.source or self.labels or self.jitter or self.sampler),
            "Spotting takes no source, data.labels, data.jitter or data.sampler.",
        )
        return checked(self._read_all("data"), self.namesakes, self.kept_datasets), Listing()


class SAMMLong(LongVideoModule):
    """SAMM Long Videos."""

    reader = samm_long.SAMMLong


class CASMESquared(LongVideoModule):
    """The long videos of CAS(ME)²."""

    reader = casme_squared.CASMESquared


class LongManifest(OwnTable, LongVideoModule):
    """A table of your own long videos, with a row for each event. With `--task spotting`, `Manifest` means this."""

    reader = long_manifest.LongManifest

    def make_reader(self) -> LongVideos:
        reader = long_manifest.LongManifest()
        reader.only = self.only
        return reader
