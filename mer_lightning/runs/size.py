"""The size of a run's model, which one of its folds has counted, and how tables print it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mer_lightning.runs.run import Run

EXPLANATION = (
    "Parameters and FLOPs are of predicting one clip or window, without preprocessing or mirroring; "
    "a multiply-add is two FLOPs."
)
_TITLES = {"parameters": "Params", "flops": "FLOPs"}
_UNITS = {"G": 10**9, "M": 10**6, "k": 10**3}


class Size(NamedTuple):
    """A model's counts, each None if it is not known. They are of a model with this many `classes`."""

    parameters: int | None = None
    flops: int | None = None
    classes: int = 0


def size_of(run: Run) -> Size:
    """Returns the size of a run's model.

    A fold that lacks a class has a smaller one, so that of most classes counts.
    """
    size = Size()
    for fold_run in run.fold_runs:
        record = fold_run.record()
        if "size" in record and record.get("identity") == fold_run.identity:
            size = max(size, Size(**record["size"]), key=lambda one: one.classes)
        if size.classes >= len(run.record["classes"]):
            break
    return size


def size_columns(sizes: Sequence[Size]) -> dict[str, list[str]]:
    """A table's columns by title, such as `Params (M)`, each in one unit. One that would be empty is left out."""
    columns = {}
    for name, title in _TITLES.items():
        counts = [getattr(size, name) for size in sizes]
        if largest := max(filter(None, counts), default=0):
            unit = next((unit for unit in _UNITS if largest >= _UNITS[unit]), "")
            cells = [_three_digits(count / _UNITS.get(unit, 1)) if count else "" for count in counts]
            columns[f"{title} ({unit})" if unit else title] = cells
    return columns


def _three_digits(value: float) -> str:
    return np.format_float_positional(value, precision=3, fractional=False, trim="-")
