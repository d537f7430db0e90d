"""A sweep's trials, in Optuna's journal file."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage

from mer_lightning.errors import Damaged
from mer_lightning.io import layout
from mer_lightning.io.files import locked


class _Unlocked:
    """A lock that does nothing, since our own guards the journal.

    Optuna's is a file that a killed process leaves behind.
    """

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


@contextmanager
def locked_study(folder: Path) -> Iterator[optuna.Study]:
    optuna.logging.set_verbosity(logging.ERROR)
    path = folder / layout.TRIALS
    with locked(folder / layout.LOCK):
        journal = JournalFileBackend(str(path), _Unlocked())  # type: ignore[arg-type]
        _drop_torn_line(path)
        try:
            storage = JournalStorage(journal)
            study = optuna.create_study(storage=storage, study_name="sweep", direction="maximize", load_if_exists=True)
        except (ValueError, KeyError, TypeError, AssertionError) as error:
            raise Damaged(f"{path} is damaged. Delete it, and --resume finds the trials again.") from error
        yield study


def _drop_torn_line(path: Path) -> None:
    """Removes the half line that a power cut can leave, which Optuna would join to its next."""
    text = path.read_bytes()
    if not text.endswith(b"\n"):
        os.truncate(path, text.rfind(b"\n") + 1)
