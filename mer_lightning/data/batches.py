"""Batches cut from tensors that are already on the device, in place of a DataLoader's workers and copies."""

import math
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mer_lightning.data.batch import Batch, Targets
from mer_lightning.data.corpus import Corpus, Store
from mer_lightning.errors import require, require_setting
from mer_lightning.evaluation.tasks import Task
from mer_lightning.import_paths import locate, parameters_of
from mer_lightning.preprocess.recipe import Tensors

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


def require_shared(batch_size: int, ranks: int) -> None:
    """Refuses a batch size that the ranks cannot share equally."""
    require(
        batch_size % ranks == 0,
        f"data.batch_size is {batch_size} over all ranks, which {ranks} ranks cannot share equally. "
        f"Use a multiple of {ranks}.",
    )


def labels_of(corpus: Corpus, rows: list[int], task: Task, classes: list[str]) -> Tensor:
    """The task's targets for these rows, all of which have a label."""
    return torch.from_numpy(task.targets([str(task.label(corpus.clips[row])) for row in rows], classes))


@dataclass
class Batches:
    """An iterable of batches of these `rows` in order, with any `labels`. Every rank sees each clip once."""

    store: Store
    corpus: Corpus
    rows: list[int]
    batch_size: int
    labels: Tensor | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return math.ceil(len(self.rows) / self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        columns = {"row": torch.tensor(self.rows)} | ({} if self.labels is None else {"label": self.labels})
        yield from self._cut(self.rows, columns, self.batch_size)

    def _cut(
        self, places: list[int], columns: Tensors, size: int, targets_of: Callable[..., Targets] | None = None
    ) -> Iterator[Batch]:
        """Yields batches of the inputs at these `places` in the store, each with its part of the `columns`."""
        # One transfer an epoch keeps the host out of the steps.
        numbers = {name: columns[name].tolist() for name in ("row", "draw") if name in columns}
        columns = {name: column.to(self.store.device) for name, column in columns.items()}
        on_the_device = torch.tensor(places).to(self.store.device)
        for start in range(0, len(places), size):
            part = slice(start, start + size)
            inputs = self.store.take(places[part], on_the_device[part])
            tensors = inputs | {name: column[part] for name, column in columns.items()}
            batch = Batch(tensors, targets_of and partial(_part_of, targets_of, part))
            for name, values in numbers.items():
                batch.note(name, values[part])
            for key in inputs:
                batch.note(key, self.store.files(places[part]))
            yield batch


def _part_of(targets_of: Callable[..., Targets], part: slice, task: Task, balance: bool) -> Targets:
    return targets_of(task, balance).at(part)


@dataclass
class TrainingBatches(Batches):
    """An iterable of training batches, which gives one rank its part of each shuffled global batch.

    A `weight` sums to the number of ranks over the global batch, so that `(weight * losses).sum()`, averaged over ranks
    as DDP does, is the global batch's weighted mean. Copies that fill up the last batch weigh nothing.
    """

    task: Task
    classes: list[str]
    balance: bool
    seed: int
    epoch: Callable[[], int]
    rank: int
    ranks: int
    sampler: str | None = None
    _tables: dict[tuple[Task, bool], Targets] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return math.ceil(self._count / self.batch_size)

    @cached_property
    def _count(self) -> int:
        """The clips of an epoch."""
        return len(self._draw_order(0))

    @cached_property
    def _subjects(self) -> Tensor:
        return torch.from_numpy(np.unique([self.corpus.clips[row].group for row in self.rows], return_inverse=True)[1])

    def _draw_order(self, epoch: int) -> np.ndarray:
        if not self.sampler:
            return np.random.default_rng([self.seed, epoch]).permutation(len(self.rows))
        labels = self._table(self.task, False).label.numpy().copy()
        return draw_order(self.sampler, labels, self._subjects.numpy().copy(), self.batch_size, [self.seed, epoch])

    def __iter__(self) -> Iterator[Batch]:
        order = torch.from_numpy(self._draw_order(self.epoch()))
        require(len(order) == self._count, f"{self.sampler} must give the same number of clips in every epoch.")
        order = torch.cat([order, order[-1:].expand(-self._count % self.ranks)])
        of_rank = order[self.rank :: self.ranks]

        @cache
        def targets_of(task: Task, balance: bool) -> Targets:
            table = self._table(task, balance and self.balance)
            tensors = table.at(of_rank)._replace(weight=self._normalised(table.weight[order]))
            return Targets(*(tensor if tensor is None else tensor.to(self.store.device) for tensor in tensors))  # type: ignore[arg-type]

        rows = torch.tensor(self.rows)[of_rank]
        columns = {"row": rows, "draw": of_rank, "domain": (rows >= self.corpus.n_target_clips).float()}
        columns["subject"] = self._subjects[of_rank]
        columns["share"] = self._normalised(torch.ones(len(order)))
        columns |= {name: value for name, value in targets_of(self.task, True)._asdict().items() if value is not None}
        if self.task.secondary:
            targets_of(self.task.secondary, True)  # now, so that no step waits for the transfer
        places = self.store.jittered(rows.tolist(), self.seed, self.epoch())
        yield from self._cut(places, columns, self.batch_size // self.ranks, targets_of)

    def _normalised(self, weights: Tensor) -> Tensor:
        """This rank's part of the weights of an epoch's clips, which are in their shuffled order."""
        places = torch.arange(len(weights))
        weights = weights * (places < self._count)
        batch = places // self.batch_size
        totals = torch.zeros(len(self)).index_add_(0, batch, weights).clamp(min=1e-12)
        return (weights * self.ranks / totals[batch])[self.rank :: self.ranks]

    def _table(self, task: Task, balance: bool) -> Targets:
        """The targets of all the training clips. Those without a label for this task have zeros, and weigh nothing."""
        if (task, balance) not in self._tables:
            classes = self.classes if task == self.task else task.classes()
            known = [place for place, row in enumerate(self.rows) if task.label(self.corpus.clips[row]) is not None]
            rows = [self.rows[place] for place in known]
            labels = labels_of(self.corpus, rows, task, classes)
            domains = [int(row >= self.corpus.n_target_clips) for row in rows]
            of_clips, of_outputs = task.weights(labels.numpy(), domains, balance and bool(rows))

            def spread(values: Tensor) -> Tensor:
                everyone = values.new_zeros(len(self.rows), *values.shape[1:])
                everyone[known] = values
                return everyone

            label_weight = None if of_outputs is None else spread(torch.from_numpy(of_outputs).float())
            self._tables[task, balance] = Targets(
                spread(labels), spread(torch.from_numpy(of_clips).float()), label_weight
            )
        return self._tables[task, balance]
