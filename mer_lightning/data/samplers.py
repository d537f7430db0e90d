"""The order in which an epoch serves the training clips: shuffled, with balanced classes, or by the user's sampler."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from mer_lightning.errors import require_setting
from mer_lightning.import_paths import locate, parameters_of

BY_CLASSES = "classes"


def draw_order(sampler: str, labels: np.ndarray, subjects: np.ndarray, batch_size: int, seed: list[int]) -> np.ndarray:
    """Returns one epoch's places among the training clips, batch after batch. It depends only on its arguments."""
    generator = np.random.default_rng(seed)
    if sampler == BY_CLASSES:
        return _balance_classes(labels, batch_size, generator)
    make = locate(sampler)
    require_setting(
        callable(make), f"data.sampler is {sampler}, but must be classes, or a class or function to import."
    )
    known = {"labels": labels, "subjects": subjects, "batch_size": batch_size, "data_source": range(len(labels))}
    unknown = [name for name, one in parameters_of(make).items() if name not in known and one.default is one.empty]
    require_setting(not unknown, f"{sampler} needs {', '.join(unknown)}, but a sampler gets only {', '.join(known)}.")
    with _seeded(int(generator.integers(2**32))):
        drawn: list[Any] = list(make(**{name: value for name, value in known.items() if name in parameters_of(make)}))
    require_setting(drawn, f"{sampler} gives no clip.")
    if np.ndim(drawn[0]):
        sizes = [len(batch) for batch in drawn]
        fits = set(sizes[:-1]) <= {batch_size} and sizes[-1] <= batch_size
        require_setting(fits, f"{sampler} gives batches of {sizes[0]} clips, but data.batch_size is {batch_size}.")
    order = np.hstack(drawn).astype(int)
    is_inside = 0 <= order.min() <= order.max() < len(labels)
    require_setting(is_inside, f"{sampler} must give places among its labels, from 0 to {len(labels) - 1}.")
    return order


def _balance_classes(labels: np.ndarray, batch_size: int, generator: np.random.Generator) -> np.ndarray:
    """Takes the classes in turn, and repeats a clip only when all of its class have been served."""
    is_one_class_each = labels.ndim == 1 and labels.dtype.kind == "i"
    require_setting(is_one_class_each, "data.sampler classes needs a task with one class for each clip.")
    members = [np.flatnonzero(labels == label) for label in generator.permutation(np.unique(labels))]
    count = -(-len(labels) // batch_size) * batch_size
    streams = [np.hstack([generator.permutation(one) for _ in range(count // len(one) + 1)])[:count] for one in members]
    batches = np.stack(streams, 1).ravel()[:count].reshape(-1, batch_size)
    # Ranks take every n-th clip, so sorted batches give each of them every class.
    return np.take_along_axis(batches, labels[batches].argsort(1, kind="stable"), 1).ravel()


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seeds the global generators, so that all ranks and a resumed run draw alike, and then puts them back."""
    of_python, of_numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            random.seed(seed)
            np.random.seed(seed)
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)
