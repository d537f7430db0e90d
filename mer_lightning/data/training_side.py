"""All of a fold's data that a model and its callbacks get while it learns."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from lightning import LightningDataModule

from mer_lightning.clip import Clip
from mer_lightning.data.batch import Batch
from mer_lightning.data.batches import Batches, TrainingBatches, labels_of, require_shared
from mer_lightning.data.corpus import Corpus, Store
from mer_lightning.data.windows import Marked, TrainingWindows, mark_events
from mer_lightning.errors import Leak
from mer_lightning.evaluation.leaks import Seen
from mer_lightning.evaluation.tasks import Task
from mer_lightning.io.files import derived_seed
from mer_lightning.preprocess.long_video import Video
from mer_lightning.preprocess.recipe import Recipe

_REACH_THE_TEST_SIDE = "load", "store", "listings", "folds", "read", "test_dataloader", "predict_dataloader"


def _refuse(what: str) -> NoReturn:
    raise Leak(
        f"The model or a callback asked for {what}, which would reach the test clips. Both get only the training side, "
        "as in data.batches(data.fold.train)."
    )


@dataclass(frozen=True)
class TrainingRows:
    """A fold without its test clips. Its training clips include the source domain."""

    name: str
    train: tuple[int, ...]
    validation: tuple[int, ...]

    @property
    def test(self) -> NoReturn:
        _refuse("data.fold.test")


@dataclass(frozen=True, eq=False)
class TrainingSide:
    """One fold's training and validation clips, which are all that a model gets while it learns.

    It never changes, so those of several folds can be used at once. Asking it for a test clip raises `Leak`.

    Attributes:
        fold: The rows of its `train` and `validation` clips. Rows number all the data's clips.
        classes: The names of the model's outputs.
        task: What the run predicts.
        recipe: The preprocessing that made the inputs.
        batch_size: The clips in a step, over all ranks together.
        balance: Whether each class weighs equally in the loss.
        cache: The cache's folder.
        seed: The run's seed.
        sampler: What orders the training clips, if they are not simply shuffled.

    Example:
        >>> import torch
        >>> from mer_lightning.data import Manifest
        >>> from mer_lightning.preprocess.recipe import Recipe
        >>> data = Manifest("clips.csv", recipe=Recipe(inputs="map"))
        >>> side = data.for_fold(data.folds()[0])
        >>> maps = torch.cat([batch["map"] for batch in side.batches(side.fold.train)])
        >>> len(maps) == len(side.fold.train)
        True
    """

    fold: TrainingRows
    classes: list[str]
    task: Task
    recipe: Recipe
    batch_size: int
    balance: bool
    cache: Path
    seed: int
    _corpus: Corpus = field(repr=False)
    _store: Store = field(repr=False)
    _test: tuple[int, ...] = field(repr=False)
    sampler: str | None = None

    def clips(self, rows: Sequence[int]) -> list[Clip]:
        """Returns the clips in these rows.

        Raises:
            Leak: If a row is not of the training side.
        """
        return [self._corpus.clips[row] for row in self._allowed(rows)]

    def groups(self, rows: Sequence[int]) -> list[str]:
        """Returns the `Clip.group` of the clip in each of these rows, which is its person.

        Raises:
            Leak: If a row is not of the training side.
        """
        return [clip.group for clip in self.clips(rows)]

    def batches(self, rows: Sequence[int], labelled: bool = False) -> Batches:
        """Returns batches of some clips, in order.

        Args:
            rows: The clips' rows, such as `fold.train`.
            labelled: Whether the batches have `label`.

        Raises:
            Leak: If a row is not of the training side.
        """
        rows = self._allowed(rows)
        labels = labels_of(self._corpus, rows, self.task, self.classes) if labelled else None
        return Batches(self._store, self._corpus, rows, self.batch_size, labels=labels)

    def videos(self, rows: Sequence[int]) -> list[tuple[Video, list[Marked]]]:
        """Returns the long videos in these rows, each with its true events, for the task `spotting`.

        Raises:
            Leak: If a row is not of the training side.
        """
        videos = map(self._corpus.video, rows)
        return [(video, mark_events(clip, video)) for clip, video in zip(self.clips(rows), videos, strict=True)]

    def train_dataloader(self, epoch: Callable[[], int] = int, rank: int = 0, ranks: int = 1) -> Iterable[Batch]:
        """Returns shuffled batches of the training clips, with their labels and weights.

        Args:
            epoch: A function that returns the current epoch. The order depends on it, the seed and the fold.
            rank: This process's rank under DDP, whose part of each batch is returned.
            ranks: The number of ranks.

        Raises:
            UserError: If the ranks cannot share `batch_size` equally.
        """
        require_shared(self.batch_size, ranks)
        clips = self._store, self._corpus, list(self.fold.train), self.batch_size
        seed = derived_seed(self.seed, self.fold.name)
        if self.recipe.is_timed:
            sizes = self.recipe.timeline.window, self.batch_size
            return TrainingWindows(self.videos(self.fold.train), self.classes, *sizes, seed, epoch, rank, ranks)
        return TrainingBatches(*clips, self.task, self.classes, self.balance, seed, epoch, rank, ranks, self.sampler)

    def val_dataloader(self) -> Iterable[Any]:
        """Returns labelled batches of the validation clips, or an empty list if the fold has none."""
        if self.recipe.is_timed:  # a spotter reads all its `videos` in one step
            return range(1)
        return self.batches(self.fold.validation, labelled=True) if self.fold.validation else []

    def refuse_seen(self, seen: Seen) -> None:
        """Raises `Leak` for weights that have seen a person or a frame of the fold's test clips."""
        self._corpus.refuse_seen(seen, self._test)

    def seen(self) -> Seen:
        """Returns the people and frames that a model will have seen once it has learned from these clips."""
        # Other runs start from a final model, so for that one it is worth decoding the frames outside the windows.
        return self._corpus.seen_in(self.fold.train + self.fold.validation, whole=not self._test)

    def scored_rows(self) -> list[int]:
        """Returns the rows of the training clips that are not of the source domain."""
        return [row for row in self.fold.train if row < self._corpus.n_target_clips]

    def fps(self) -> float | None:
        """Returns the median frame rate of the `scored_rows`.

        It is 0 for stills, maps and arrays, and None without a clip.
        """
        rates = [self._corpus.prepared[row].fps for row in self.scored_rows()]
        return statistics.median(rates) if rates else None

    def _allowed(self, rows: Sequence[int]) -> list[int]:
        asked = [int(row) for row in rows]
        if others := set(asked) - {*self.fold.train, *self.fold.validation}:
            _refuse(f"row {min(others)}")
        return asked

    def __getattr__(self, name: str) -> NoReturn:
        if name in _REACH_THE_TEST_SIDE:
            _refuse(f"data.{name}")
        raise AttributeError(
            f"While a model learns, it gets only the training side of the data, which has no '{name}'."
        )


def training_batches(side: TrainingSide, trainer: Any) -> Iterable[Batch]:
    """The batches for a Trainer's rank and current epoch. Without a Trainer they are those of the first."""
    if trainer is None:
        return side.train_dataloader()
    return side.train_dataloader(lambda: trainer.current_epoch, trainer.global_rank, trainer.world_size)


class FoldModule(LightningDataModule):
    """A `TrainingSide` as a Trainer takes it. A callback finds the side's attributes on `trainer.datamodule`."""

    def __init__(self, side: TrainingSide) -> None:
        super().__init__()
        self.side = side

    def train_dataloader(self) -> Iterable[Batch]:
        return training_batches(self.side, self.trainer)

    def val_dataloader(self) -> Iterable[Any]:
        return self.side.val_dataloader()

    def test_dataloader(self) -> NoReturn:
        _refuse("data.test_dataloader")

    def predict_dataloader(self) -> NoReturn:
        _refuse("data.predict_dataloader")

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("side"), name)
