"""The code's branches for a GPU, on the pretend accelerator: they run, agree with the CPU, and do not wait for it."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from typing import ClassVar

import pytest
from lightning import Callback

from tests import pretend_device
from tests.pretend_device import watching


@pytest.fixture(scope="module")
def on_device(private_folders):
    """Calls a function of this file in the one process that has the device."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), pretend_device.install) as pool:
        yield lambda function, *arguments: pool.submit(function, *arguments).result()


class PowerCut(Exception):
    pass


class Steps(Callback):
    """Records the work from the start of each step to that of the next, and cuts the power before the third epoch."""

    work: ClassVar[list] = []
    cuts_power = False

    def on_train_epoch_start(self, trainer, module):
        if Steps.cuts_power and trainer.current_epoch == 1:
            raise PowerCut

    def on_train_batch_start(self, trainer, module, batch, index):
        assert module.device.type == batch["label"].device.type == pretend_device.NAME
        if index:
            self._watch.__exit__(None, None, None)
        self._watch = watching()
        Steps.work.append(self._watch.__enter__())

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        if trainer.is_last_batch:
            self._watch.__exit__(None, None, None)
