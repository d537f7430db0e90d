"""All of the data that a model and its callbacks get while it learns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from mer_lightning.clip import Clip
from mer_lightning.data.batches import Batches, TrainingBatches
from mer_lightning.data.module import ClipDataModule
from mer_lightning.errors import Leak

_REACH_THE_TEST_SIDE = "load", "store", "listings", "folds", "read", "test_dataloader", "predict_dataloader"
_FOR_LIGHTNING = (
    "teardown",
    "on_exception",
    "state_dict",
    "load_state_dict",
    "allow_zero_length_dataloader_with_multiple_devices",
)


def _refuse(what: str) -> NoReturn:
    raise Leak(
        f"The model or a callback asked for {what}, which would reach the test clips. Both get only the training side, "
        "as in data.batches(data.fold.train)."
    )


@dataclass(frozen=True)
class TrainingRows:
    name: str
    train: tuple[int, ...]
    validation: tuple[int, ...]

    @property
    def test(self) -> NoReturn:
        _refuse("data.fold.test")


class TrainingSide:
    """The served fold less its test clips. Rows are numbered as in the DataModule, whose methods these are."""

    def __init__(self, data: ClipDataModule) -> None:
        self.__data = data
        self.fold = TrainingRows(data.fold.name, data.fold.train, data.fold.validation)
        self.classes = data.classes
        self.task = data.task
        self.recipe = data.recipe
        self.batch_size = data.batch_size
        self.cache = data.cache
        self.seed = data.seed
        self.hparams: dict[str, Any] = {}  # Lightning would store them in checkpoints

    def clips(self, rows: Sequence[int]) -> list[Clip]:
        return self.__data.clips(self._allowed(rows))

    def groups(self, rows: Sequence[int]) -> list[str]:
        return self.__data.groups(self._allowed(rows))

    def batches(self, rows: Sequence[int], labelled: bool = False) -> Batches:
        return self.__data.batches(self._allowed(rows), labelled)

    def train_dataloader(self) -> TrainingBatches:
        return self.__data.train_dataloader()

    def val_dataloader(self) -> Batches | list[Batches]:
        return self.__data.val_dataloader()

    def _allowed(self, rows: Sequence[int]) -> list[int]:
        asked = [int(row) for row in rows]
        if others := set(asked) - {*self.fold.train, *self.fold.validation}:
            _refuse(f"row {min(others)}")
        return asked

    def __getattr__(self, name: str) -> Any:
        if name in _FOR_LIGHTNING:
            return getattr(self.__data, name)
        if name in _REACH_THE_TEST_SIDE:
            _refuse(f"data.{name}")
        raise AttributeError(
            f"While a model learns, it gets only the training side of the data, which has no '{name}'."
        )
