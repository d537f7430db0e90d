"""Each shipped dataset as a DataModule. Its facts are in `readers`, and docs/datasets.md shows its layout."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

from mer_lightning.clip import Clip, Listing
from mer_lightning.data.module import ClipDataModule
from mer_lightning.errors import BadSetting, require, require_setting
from mer_lightning.evaluation.listing import checked
from mer_lightning.labels import Scheme
from mer_lightning.preprocess.spotting.scanner import REVISION
from mer_lightning.readers import (
    Dataset,
    casme2,
    casme3,
    casme_squared,
    ckplus,
    dataset_class,
    fer2013,
    four_dme,
    list_clips,
    long_manifest,
    manifest,
    maps,
    meview,
    mmew,
    samm,
    smic,
)
from mer_lightning.readers.dataset import root_of, root_variable
from mer_lightning.readers.long_videos import LongVideos
from mer_lightning.readers.manifest import name_subjects_by_video


class SAMM(samm.SAMM, ClipDataModule):
    """SAMM's micro-expressions.

    It takes the arguments of `ClipDataModule`.

    Example:
        >>> from mer_lightning.data import SAMM
        >>> data = SAMM("datasets/SAMM", labels="five_class")
    """


class SMIC(smic.SMIC, ClipDataModule):
    """SMIC's micro-expressions, cropped or raw.

    Example:
        >>> from mer_lightning.data import SMIC
        >>> data = SMIC("datasets/SMIC", camera="NIR")
    """

    def __init__(self, root: str | None = None, camera: smic.Camera | None = None, **settings: Any) -> None:
        """Takes the camera, and the arguments of `ClipDataModule`.

        Args:
            root: The dataset's folder; by default the variable MER_SMIC_ROOT.
            camera: HS by default, unless `root` is another camera's folder.
        """
        super().__init__(root, **settings)
        self.camera = camera


class CKPlus(ckplus.CKPlus, ClipDataModule):
    """CK+, as sequences or as the stills known as CK+48.

    Example:
        >>> from mer_lightning.data import SAMM, CKPlus
        >>> data = SAMM("datasets/SAMM", source=CKPlus("datasets/CK+"))
    """


class CASME2(casme2.CASME2, ClipDataModule):
    """CASME II's micro-expressions, cropped or raw."""


class CASME3(casme3.CASME3, ClipDataModule):
    """The micro-expressions of CAS(ME)³ part A, as whole videos or cut clips."""


class MMEW(mmew.MMEW, ClipDataModule):
    """MMEW's micro-expressions."""


class FourDME(four_dme.FourDME, ClipDataModule):
    """4DME's grey videos of micro-expressions."""


class MEVIEW(meview.MEVIEW, ClipDataModule):
    """MEVIEW's micro-expressions, as its cut videos."""


class FER2013(fer2013.FER2013, ClipDataModule):
    """FER2013's stills, in any of their usual forms."""

    def __init__(self, root: str | None = None, ferplus: str | None = None, **settings: Any) -> None:
        """Takes FER+'s labels, and the arguments of `ClipDataModule`.

        Args:
            root: The CSV file or the dataset's folder; by default the variable MER_FER2013_ROOT.
            ferplus: FER+'s fer2013new.csv, to use its labels.
        """
        super().__init__(root, **settings)
        self.ferplus = ferplus


class Maps(maps.Maps, ClipDataModule):
    """The MEGC2019 flow maps of Liong et al., or several sets of maps of the same clips in that layout."""

    def __init__(
        self, root: str | list[str] | None = None, *arguments: Any, roots: dict[str, str] | None = None, **settings: Any
    ) -> None:
        """Takes the folders, and the arguments of `ClipDataModule`.

        Args:
            root: The maps' folder, or a list of folders that hold other maps of the same clips.
            roots: The folders after the first, by their numbers, as a run stores such a list.
        """
        first, *others = root if isinstance(root, list) else [root]
        super().__init__(first, *arguments, **settings)
        self._others = [*others, *(roots or {}).values()]

    def read(self, root: Path) -> Listing:
        listing = super().read(root)
        for number, folder in enumerate(self._others, 2):
            others = {(clip.name, clip.emotion): clip for clip in list_clips(maps.Maps(), str(folder)).clips}
            for place, clip in enumerate(listing.clips):
                require((clip.name, clip.emotion) in others, f"{folder} lacks {clip.name}, or gives it another label.")
                other = {f"{maps.OTHER_MAP}{number}": others[clip.name, clip.emotion].files[0]}
                listing.clips[place] = replace(clip, side_files={**clip.side_files, **other})
        return listing


class OwnTable(ClipDataModule):
    """What the DataModules of a user's own table share."""

    def __init__(
        self,
        root: str | None = None,
        *arguments: Any,
        only: list[str] | str | None = None,
        subjects: Literal["videos"] | None = None,
        **settings: Any,
    ) -> None:
        """Takes what only the user knows about the table, and the arguments of `ClipDataModule`.

        Args:
            root: The table, or a folder of ELAN's files; by default the variable MER_MANIFEST_ROOT.
            only: Which rows count, such as category=Affect or tier=smiles; or a list of such choices.
            subjects: `videos` says that each video without a subject shows a person who is in no other.
        """
        super().__init__(root, *arguments, **settings)
        self.only = only
        self.subjects = subjects

    def _read_all(self, flag: str) -> Listing:
        listing = super()._read_all(flag)
        return name_subjects_by_video(listing) if self.subjects == "videos" else listing


class Manifest(manifest.Manifest, OwnTable):
    """A table of your own videos, frame folders, pictures or arrays.

    It takes `only`, `subjects` and the arguments of `ClipDataModule`. Its `root` is the table.

    Example:
        >>> from mer_lightning.data import Manifest
        >>> listing, _ = Manifest("clips.csv").listings
        >>> subjects = {clip.subject for clip in listing.clips}
    """


class Pooled(ClipDataModule):
    """Several datasets as one, as in MEGC2019.

    Example:
        >>> from mer_lightning.data import Pooled
        >>> data = Pooled({"samm": "datasets/SAMM", "smic": "datasets/SMIC", "casme2": "datasets/CASME2"})
    """

    kind = "pooled"
    default_labels = "megc2019"

    def __init__(self, roots: dict[str, str | None] | None = None, **settings: Any) -> None:
        """Takes the datasets' roots, and the arguments of `ClipDataModule` other than `root`.

        Args:
            roots: Each dataset's root by its kind or import path, as in --data.roots.samm PATH or
                --data.roots.my_data.MyLab PATH. Null reads MER_<KIND>_ROOT.
        """
        super().__init__(**settings)
        self.roots = roots or {}
        self._readers: dict[str, Dataset] = {}  # by `Clip.dataset`

    def left_out(self, clip: Clip, scheme: Scheme) -> str | None:
        return self._readers[clip.dataset].left_out(clip, scheme)

    def five_classes(self, clip: Clip) -> tuple[str, ...]:
        return self._readers[clip.dataset].five_classes(clip)

    def _read_all(self, flag: str) -> Listing:
        require(self.roots and not self.root, f"Name each pooled dataset's root, as in --{flag}.roots.samm PATH.")
        pooled = Listing()
        for name, given in sorted(self.roots.items()):
            dataset = dataset_class(name)()
            root = root_of(dataset.kind, given)
            if root is None:
                raise BadSetting(
                    f"Where is the {name} data? Give --{flag}.roots.{name} or set {root_variable(dataset.kind)}."
                )
            listing = list_clips(dataset, root)
            names = {clip.dataset for clip in listing.clips}
            shared = names & {clip.dataset for clip in pooled.clips}
            require(not shared, f"{flag}.roots has {', '.join(shared)} twice, so its clips would count twice.")
            self._readers |= dict.fromkeys(names, dataset)
            pooled.clips += listing.clips
            pooled.problems += listing.problems
        return pooled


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

    reader = samm.SAMMLong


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
