"""The DataModule that every dataset shares."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import torch
from lightning import LightningDataModule

from mer_lightning.clip import Clip, Listing, Problem
from mer_lightning.data.batch import Batch
from mer_lightning.data.batches import BY_CLASSES, Batches, labels_of
from mer_lightning.data.corpus import Corpus, Store, load_corpus, opening_hash
from mer_lightning.data.training_side import TrainingRows, TrainingSide, training_batches
from mer_lightning.errors import BadSetting, UserError, require, require_setting
from mer_lightning.evaluation import leaks
from mer_lightning.evaluation.folds import Fold, Protocol, make_folds, select
from mer_lightning.evaluation.listing import checked
from mer_lightning.evaluation.tasks import EMOTION, Task
from mer_lightning.io.files import default_cache, digest
from mer_lightning.labels import KNOWN, NO_EXPRESSION, Scheme, fixed_classes, with_neutral_frames
from mer_lightning.preprocess.cache import REVISION, Cache
from mer_lightning.preprocess.inputs.faces import Still
from mer_lightning.preprocess.recipe import INPUTS, Recipe
from mer_lightning.readers import subsets
from mer_lightning.readers.dataset import Dataset, list_clips, root_of, root_variable


class ClipDataModule(Dataset, LightningDataModule):
    """A dataset as a DataModule: it reads the clips, preprocesses them through the cache, and serves any fold.

    A subclass sets `kind` and overrides `read`; `Dataset` has the other facts that it may state. Methods name clips by
    their rows, which are positions among the usable clips, with those of the source domain last.

    Example:
        >>> from mer_lightning.data import Manifest
        >>> from mer_lightning.preprocess.recipe import Recipe
        >>> data = Manifest("clips.csv", recipe=Recipe(inputs="map"))
        >>> data.hold_out("s1")
        >>> {clip.subject for clip in data.clips(data.fold.test)}
        {'s1'}
        >>> batch = next(iter(data.train_dataloader()))
        >>> batch["map"].shape[1:]
        torch.Size([3, 28, 28])
    """

    revision: ClassVar[int] = REVISION  # the preprocessing's, which thus enters each run's identity

    def __init__(
        self,
        root: str | None = None,
        labels: Scheme | None = None,
        batch_size: int = 8,
        balance: bool = False,
        skip_unusable: bool = False,
        cache: str | None = None,
        resident_gb: float | None = None,
        recipe: Recipe | None = None,
        source: "ClipDataModule | None" = None,
        classes: list[str] | None = None,
        datasets: list[str] | None = None,
        namesakes: leaks.Namesakes | None = None,
        jitter: int = 0,
        sampler: str | None = None,
    ) -> None:
        """Takes the dataset's settings. No file is read until it is needed.

        Args:
            root: The dataset's folder or file; by default the variable MER_<KIND>_ROOT.
            labels: The classes: MEGC2019's three, the seven basic emotions, the usual five of CASME II or SAMM, or
                the dataset's own labels. Each dataset has its default.
            batch_size: Clips in a step, over all ranks together.
            balance: Weigh each class equally in the loss, going by the training clips.
            skip_unusable: Leave out, and list, clips that are missing, unreadable or faceless, instead of stopping.
            cache: The cache's folder; by default the variable MER_CACHE, or ~/.cache/mer-lightning.
            resident_gb: Inputs above this size stream from the cache; by default half the device's free memory.
            recipe: The preprocessing.
            source: A dataset that is trained on as the source domain, and never tested on.
            classes: Keep only these of the original labels or, if `labels` is given, of its classes.
            datasets: Keep only these datasets of the maps, a pool or a manifest.
            namesakes: Whether subjects of one name in two datasets are the `same` person or `different` people, also
                in the source domain and the initial weights. `same_in_manifest` makes them one person within a
                manifest only. By default a run stops and asks where that is unclear.
            jitter: In training, move each clip's onset and apex at random by up to this many frames.
            sampler: `classes` gives each batch equally many clips of each class, which replaces `balance`. Or the
                import path of a class or function that takes any of labels, subjects and batch_size, and gives the
                clips' places, singly or in batches.

        Raises:
            BadSetting: If `batch_size`, `jitter` or `namesakes` has a value that is not allowed.
        """
        super().__init__()
        require_setting(batch_size > 0, f"data.batch_size is {batch_size}, but must be positive.")
        require_setting(jitter >= 0, f"data.jitter is {jitter}, but must be 0 or more frames.")
        leaks.check_answer(namesakes)
        self.root = root_of(self.kind, root)
        self.labels = labels
        self.kept_classes = classes
        self.kept_datasets = datasets
        self.namesakes = namesakes
        self.batch_size = batch_size
        self.balance = balance and sampler != BY_CLASSES
        self.sampler = sampler
        self.jitter = jitter
        self.skip_unusable = skip_unusable
        self.cache = Path(cache).expanduser() if cache else default_cache()
        self.resident_gb = resident_gb
        self.source = source
        self.task: Task = EMOTION
        self.known_classes: Sequence[str] = ()  # those of the model that is fine-tuned
        self._recipe = recipe or Recipe()
        self._corpus: Corpus | None = None
        self._store: Store | None = None
        self._fold: Fold | None = None
        self.seed = 0

    def _read_all(self, flag: str) -> Listing:
        if self.root is None:
            without = ", or train without a source domain (--source null)" if flag == "source" else ""
            raise BadSetting(
                f"Where is the {self.kind} data? Give --{flag}.root or set {root_variable(self.kind)}{without}."
            )
        return list_clips(self, self.root)

    @cached_property
    def recipe(self) -> Recipe:
        """The preprocessing, with what only the data can say, such as the shape of its arrays."""
        target, source = self.listings
        return self._recipe.fitted_to(target.clips + source.clips)

    @property
    def scheme(self) -> Scheme:
        """The label scheme that groups the dataset's emotions into classes."""
        return self.task.scheme(self, self.labels, self.kept_classes)

    @property
    def fixed_classes(self) -> tuple[str, ...]:
        """The classes that the task or the settings decide, in sorted order. It is empty if the training clips do."""
        if of_the_task := self.task.classes(()):
            return tuple(of_the_task)
        if self.kept_classes:
            return tuple(sorted({clip.emotion for clip in self.listings[0].clips if clip.emotion}))
        return fixed_classes(self.scheme)

    @cached_property
    def listings(self) -> tuple[Listing, Listing]:
        """The clips to score and the source domain's, labelled with classes. No pixel of a clip is read yet."""
        target = self._labelled(self, self._kept(self, "data"), self.scheme, "data")
        require(target.clips, f"None of the clips is in a {self.scheme} class. Try --data.labels original.")
        target = self.task.labelled(target, "data")
        if self.source is None:
            return target, Listing()
        if self.task.uses_emotions:
            source = self._source_with_classes_of(target, self.source)
        else:
            scheme = self.task.scheme(self.source, self.source.labels, self.source.kept_classes)
            source = self._labelled(self.source, self._kept(self.source, "source"), scheme, "source")
        source = self.task.labelled(source, "source")
        return target, replace(source, clips=leaks.source_of_other_people(target.clips, source.clips, self.namesakes))

    def _source_with_classes_of(self, target: Listing, module: "ClipDataModule") -> Listing:
        listed = self._source_listing(module, {clip.emotion for clip in target.clips})
        classes = (not self.kept_classes and fixed_classes(self.scheme)) or {clip.emotion for clip in target.clips}
        source = Listing([clip for clip in listed.clips if clip.emotion in classes], listed.problems)
        source.problems += [
            Problem(clip.name, f"'{clip.emotion}' is not a class of the data", "excluded")
            for clip in listed.clips
            if clip.emotion not in classes
        ]
        require(
            len({clip.emotion for clip in source.clips}) > 1,
            "The source shares fewer than two classes with the data. Give both the same with --data.labels.",
        )
        return source

    def _source_listing(self, source: "ClipDataModule", classes: set[str | None]) -> Listing:
        """Returns the source domain's clips, labelled with the data's scheme.

        Where that has no fixed classes, it takes whichever scheme gives more of the data's `classes`.
        """
        listing = self._kept(source, "source")
        if source.labels or fixed_classes(self.scheme):
            return self._labelled(source, listing, source.labels or self.scheme, "source")
        candidates = [self._labelled(source, listing, one, "source") for one in (source.default_labels, "original")]
        return max(candidates, key=lambda one: sum(clip.emotion in classes for clip in one.clips))

    def _kept(self, dataset: "ClipDataModule", flag: str) -> Listing:
        """The clips that the settings keep of this dataset or of its source, with the original labels."""
        listing = checked(dataset._read_all(flag), dataset.namesakes or self.namesakes, dataset.kept_datasets, flag)
        self.task.check_emotions(listing, dataset.kept_classes, flag)
        return listing if dataset.labels else subsets.of_classes(listing, dataset.kept_classes, "original", flag)

    def _labelled(self, dataset: "ClipDataModule", listing: Listing, scheme: Scheme, flag: str) -> Listing:
        listing = subsets.labelled(dataset, listing, scheme)
        if "neutral" in fixed_classes(scheme) and not self._recipe.needs_window:
            listing = with_neutral_frames(listing)
        return subsets.of_classes(listing, dataset.kept_classes, scheme, flag) if dataset.labels else listing

    def load(self, device: torch.device | None = None) -> Corpus:
        """Reads the clips and preprocesses whatever the cache lacks. Later calls return the same at once.

        Args:
            device: Where to preprocess; by default on the CPU.

        Returns:
            The usable clips with their inputs, and the problems that were met.

        Raises:
            UserError: If clips cannot be used and `skip_unusable` is off. It names them all.
            Leak: If a clip that is tested on is a copy of another person's.
        """
        if self._corpus is None:
            cache = Cache(self.cache, self.recipe)
            device = device or torch.device("cpu")
            self._corpus = load_corpus(*self.listings, cache, device, self.skip_unusable, self.namesakes, self.jitter)
        return self._corpus

    def require_inputs_of(self, recipe: Recipe) -> None:
        """Refuses to serve a model that was trained on inputs made in another way.

        Args:
            recipe: The model's preprocessing.

        Raises:
            UserError: If it differs from this data's in a setting that is used.
        """
        ours = self.recipe.used_settings()
        theirs = recipe.used_settings()
        differences = sorted(key for key in ours | theirs if ours.get(key) != theirs.get(key) and key != "align.yunet")
        if all(clip.still and clip.cropped for clip in self.load().clips):  # no step of the recipe touches them
            differences = [key for key in differences if key.partition(".")[0] in ("inputs", *INPUTS)]
        require(
            not differences,
            f"The model was trained with other preprocessing than this data has: {', '.join(differences)}. "
            "Give the DataModule recipe=model.recipe.",
        )

    def data_id(self) -> str:
        """Returns a hash of the start of each clip, which tells apart copies of a dataset whose pixels differ.

        It does not depend on the recipe.
        """
        return digest([[clip.name, opening_hash(clip)] for clip in self.listings[0].clips])

    def folds(self, protocol: Protocol | None = None, final: bool = False) -> list[Fold]:
        """Splits the clips into folds.

        Args:
            protocol: How to split them; by default each subject is left out in turn.
            final: Whether to make only the one fold that trains a model for prediction, and tests on nobody.

        Returns:
            The folds, without the source domain.

        Raises:
            Leak: If the protocol puts a person on both sides of a fold.
        """
        corpus = self.load()
        return make_folds(corpus.target_clips, protocol or Protocol(), final)

    def unlearnable(self, folds: Sequence[Fold]) -> list[str]:
        """Returns the classes that one of these folds tests on without a training clip of them."""
        corpus = self.load()
        in_source = self.classes_in(corpus.source_clips) if self.fixed_classes else set(self.known_classes)
        found = set()
        for fold in folds:
            found |= self.classes_in(self.clips(fold.test)) - self.classes_in(self.clips(fold.train)) - in_source
        return sorted(found)

    def classes_in(self, clips: Sequence[Clip]) -> set[str]:
        """Returns the classes that these clips are examples of."""
        labels = {self.task.label(clip) for clip in clips}
        return {name for label in labels if label for name in self.task.classes_in(label)}

    def require_labels(self, clips: Sequence[Clip]) -> None:
        """Raises a `UserError` that names the clips that have no label for the task, if there are any."""
        unlabelled = ", ".join(clip.name for clip in clips if self.task.label(clip) is None)
        require(not unlabelled, f"Training needs a label for every clip, and these have none: {unlabelled}.")

    def refuse_enlarging(self) -> None:
        """Refuses a chosen size of `onset` or `still` that the aligned face would only be stretched to."""
        aligned = self.recipe.align.size
        are_aligned = not all(clip.still and clip.cropped for listing in self.listings for clip in listing.clips)
        for name in sorted({"onset", "still"} & set(self.recipe.names)):
            size = getattr(self.recipe, name).size
            factor = max(size[0] / aligned[0], size[1] / aligned[1])
            if are_aligned and factor > 1 and tuple(size) != Still.size:
                enough = [min(round(side * factor), 512) for side in aligned]
                raise BadSetting(f"{name}.size would only enlarge the face. Set --preprocess.align.size '{enough}'.")

    def clips(self, rows: Sequence[int]) -> list[Clip]:
        """Returns the clips in these rows."""
        clips = self.load().clips
        return [clips[row] for row in rows]

    def groups(self, rows: Sequence[int]) -> list[str]:
        """Returns the `Clip.group` of the clip in each of these rows, which is its person."""
        return [clip.group for clip in self.clips(rows)]

    def store(self, device: torch.device | None = None) -> Store:
        """Returns the store that holds all clips' inputs on the device, where they stay from fold to fold."""
        if device is None and self.trainer:
            device = self.trainer.strategy.root_device
        if device is None:
            device = self._store.device if self._store else torch.device("cpu")
        if self._store is None or self._store.device != device:
            prepared = [] if self.recipe.is_timed else self.load(device).prepared  # `windows` cuts up long videos
            self._store = Store(prepared, device, self.resident_gb)
        return self._store

    def for_fold(self, fold: Fold, seed: int = 0, store: Store | None = None) -> TrainingSide:
        """Returns the data that a model may learn from in one fold.

        Args:
            fold: One of `folds`.
            seed: The run's seed, on which the order of the batches depends.
            store: Where the inputs are held; by default in this DataModule's own `store`.

        Returns:
            The fold's training and validation clips, with the source domain added.

        Raises:
            Leak: If a person is on both sides of the fold.
        """
        if fold.train:  # a stored model is still evaluated as it was trained
            self.refuse_enlarging()
        fold = self._with_source(fold)
        rows = TrainingRows(fold.name, fold.train, fold.validation)
        settings = self.task, self.recipe, self.batch_size, self.balance, self.cache, seed
        sources = self.load(), store or self.store(), fold.test
        return TrainingSide(rows, self.classes_of(fold), *settings, *sources, self.sampler)

    def _with_source(self, fold: Fold) -> Fold:
        """The checked fold, with those clips of the source domain added to its training clips that have its classes."""
        corpus = self.load()
        self.require_labels(corpus.clips)
        trained = self.clips(fold.train + fold.validation) + corpus.source_clips
        leaks.refuse_leaky_fold(fold.name, trained, self.clips(fold.test))
        classes = set(self.classes_of(fold))
        in_source = range(corpus.n_target_clips, len(corpus.clips))
        source = [row for row in in_source if self.classes_in([corpus.clips[row]]) <= classes]
        return replace(fold, train=tuple(dict.fromkeys((*fold.train, *source))))

    def classes_of(self, fold: Fold) -> list[str]:
        """Returns the classes of a fold's model.

        Original labels come from the training side, so that no test label can shape the model.
        """
        return self.choose_classes(self.clips(fold.train + fold.validation))

    def choose_classes(self, clips: Sequence[Clip]) -> list[str]:
        """Returns the classes of a model that learns from these clips.

        A fine-tuned model keeps its own too, unless the labels name the emotions in another way.
        """
        if self.fixed_classes:
            return list(self.fixed_classes)
        classes = self.classes_in(clips)
        new = classes - {*self.known_classes, NO_EXPRESSION}
        is_alike = new != classes and not new & KNOWN
        return sorted(classes | set(self.known_classes if is_alike else ()))

    def batches(self, rows: Sequence[int], labelled: bool = False) -> Batches:
        """Returns batches of some clips, in order.

        Args:
            rows: The clips' rows.
            labelled: Whether the batches have `label`, which numbers the `classes` of the fold that is served.
        """
        labels = labels_of(self.load(), list(rows), self.task, self.classes) if labelled else None
        return Batches(self.store(), self.load(), list(rows), self.batch_size, labels=labels)

    # For a plain Trainer, which takes one fold at a time.

    def hold_out(self, subject: str, seed: int = 0) -> None:
        """Serves the fold that tests on one subject and trains on the others, for a plain Trainer.

        Args:
            subject: The subject's name, such as `s1` or `smic/s1`.
            seed: The seed on which the order of the batches depends.

        Raises:
            UserError: If no subject has this name, or several have.
        """
        self.serve(select(self.folds(), self.load().clips, [subject])[0], seed)

    def serve(self, fold: Fold, seed: int = 0) -> None:
        """Serves this fold from now on, with the source domain added to its training clips.

        Args:
            fold: One of `folds`, or a fold of your own.
            seed: The seed on which the order of the batches depends.

        Raises:
            Leak: If a person is on both sides of the fold.
        """
        self._fold = self._with_source(fold)
        self.seed = seed

    @property
    def fold(self) -> Fold:
        """The fold that is served. It raises a `UserError` until `hold_out` or `serve` has chosen one."""
        if self._fold is None:
            raise UserError("No fold is chosen. Call hold_out(subject) or serve(fold) on the DataModule first.")
        return self._fold

    @property
    def classes(self) -> list[str]:
        """The classes of the fold that is served, in the order of a model's outputs."""
        return self.classes_of(self.fold)

    def training_side(self) -> TrainingSide:
        """Returns the training side of the fold that is served."""
        return self.for_fold(self.fold, self.seed)

    def setup(self, stage: str) -> None:
        self.store()

    def train_dataloader(self) -> Iterable[Batch]:
        return training_batches(self.training_side(), self.trainer)

    def val_dataloader(self) -> Iterable[Any]:
        return self.training_side().val_dataloader()

    def test_dataloader(self) -> Batches:
        return self.batches(self.fold.test, labelled=True)

    def predict_dataloader(self) -> Batches:
        return self.batches(self.fold.test)
