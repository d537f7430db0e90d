"""What the host knows of a batch's tensors, so that a step need not wait for the device to tell it.

The knowledge belongs to the very tensor that was served. A tensor made from it, or changed in place, has none.
"""

from pathlib import Path
from typing import Any

from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

_known = WeakIdKeyDictionary()


def note_values(column: Tensor, values: list[int]) -> None:
    _known[column] = _changes(column), {"values": values}


def note_files(inputs: Tensor, files: list[Path | None]) -> None:
    _known[inputs] = _changes(inputs), {"files": files}


def values_of(column: Tensor) -> list[int]:
    """`column.tolist()`."""
    return _facts(column).get("values") or column.tolist()


def files_of(inputs: Tensor) -> list[Path | None]:
    """The cache's file, if any, that holds each clip of `inputs`. Its name changes whenever its content would."""
    return _facts(inputs).get("files") or [None] * len(inputs)


def _facts(tensor: Tensor) -> dict[str, Any]:
    changes, facts = _known.get(tensor, (None, {}))
    return facts if changes == _changes(tensor) else {}


def _changes(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version
