"""Reading checkpoints. They hold only tensors and plain data, and nothing in them is ever unpickled as an object."""

import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from mer_lightning.errors import UserError, require
from mer_lightning.evaluation.leaks import Seen
from mer_lightning.evaluation.trained_on import datasets_in
from mer_lightning.io import layout
from mer_lightning.io.files import require_format
from mer_lightning.models.builtin import shipped
from mer_lightning.upgrade import FORMAT_VERSION, upgrade_checkpoint

KEY = "mer_lightning"  # what we add to Lightning's own keys
_USUAL_KEYS = "state_dict", "model_state_dict", "model", "net"  # under which other programs keep the weights
_MAY_BE_OLD = ".pt", ".pth", ".bin", ".tar"  # before version 1.6, torch wrote no zip files
_HOW_TO_SAVE = "To start from another program's model, save it with torch.save(model.state_dict(), FILE)."


def read_checkpoint(path: Path) -> dict[str, Any]:
    stored = _read(path)
    require(isinstance(stored, dict) and KEY in stored, f"{path} is not a checkpoint of mer-lightning.")
    return _upgraded(path, stored)


def read_weights(path: Path) -> dict[str, Any]:
    """Reads initial weights: a checkpoint of ours, or another program's file, of which it keeps only a `state_dict`."""
    stored = _read(path)
    if isinstance(stored, dict) and KEY in stored:
        return _upgraded(path, stored)
    require(isinstance(stored, Mapping), f"{path} holds no weights. {_HOW_TO_SAVE}")
    tensors = next((stored[key] for key in _USUAL_KEYS if isinstance(stored.get(key), Mapping)), stored)
    state = dict(_tensors_in(tensors))
    require(state, f"{path} holds no weights. {_HOW_TO_SAVE}")
    return {"state_dict": state}


def _read(path: Path) -> Any:
    if path == shipped.WEIGHTS:
        return shipped.read()
    require(
        path.is_file(),
        f"{path} does not exist. Give a run folder, one of its {layout.WEIGHTS} files, or {layout.BUILTIN}.",
    )
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        if path.suffix not in _MAY_BE_OLD or zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:  # torch.load does not look at the archive's checksums
                if damaged := archive.testzip():
                    raise zipfile.BadZipFile(damaged)
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged file can fail in the archive, in the unpickler or in a tensor
        way = "" if path.name in (layout.WEIGHTS, layout.RESUME) else f" {_HOW_TO_SAVE}"
        raise UserError(f"{path} is damaged, or holds objects other than tensors and plain data.{way}") from error


def _upgraded(path: Path, checkpoint: dict[str, Any]) -> dict[str, Any]:
    require_format(path, checkpoint[KEY], FORMAT_VERSION)
    return dict(upgrade_checkpoint(checkpoint, KEY, run_around(path) / layout.CODE))


def run_around(checkpoint: Path) -> Path:
    """Returns the run folder that a checkpoint lies in, if it has not been moved."""
    return checkpoint.absolute().parent.parent.parent


def _tensors_in(stored: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    """Yields nested tensors with dotted names, so that {"encoder": ..., "decoder": ...} reads like one network."""
    for name, value in stored.items():
        if isinstance(value, Mapping):
            yield from _tensors_in(value, f"{prefix}{name}.")
        elif torch.is_tensor(value):
            yield f"{prefix}{name}", value


def checkpoints_in(path: Path) -> list[Path]:
    """Lists the checkpoints that a path names.

    They are the file itself, the finished models of a run, seed or fold folder, or for `builtin` the shipped weights.
    """
    if str(path) == layout.BUILTIN:
        require(
            not (path / layout.RUN).exists() or not any(path.rglob(layout.WEIGHTS)),
            f"{path} is the built-in model's name, but also a run here. Rename that run, or give its full path.",
        )
        return [shipped.WEIGHTS]
    if not path.is_dir():
        return [path]
    found = [file for depth in ("", "*/", layout.FOLD_FOLDERS) for file in sorted(path.glob(depth + layout.WEIGHTS))]
    found = [file for file in found if file.with_name(layout.PREDICTIONS).exists()]
    require(found, f"{path} holds no finished model. Was it trained with --keep_weights false?")
    return found


def the_checkpoint_in(path: Path) -> Path:
    found = checkpoints_in(path)
    require(len(found) == 1, f"{path} holds {len(found)} models. Name one of them, such as {found[0]}.")
    return found[0]


def made_by(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the run and fold that trained a checkpoint, with their settings, data and code.

    It is empty if no run has recorded them, as under a plain Trainer.
    """
    return checkpoint[KEY].get("made_by", {})


def trained_on(checkpoint: Mapping[str, Any]) -> str:
    """Returns a checkpoint's training data, in the words of a caption."""
    if KEY not in checkpoint:
        return "unknown data"
    return made_by(checkpoint).get("trained_on", "data that its checkpoint does not name")


def seen_by(checkpoint: Mapping[str, Any]) -> Seen:
    """Returns the people and frames that a checkpoint has learned from. Another program's weights give none."""
    if KEY not in checkpoint:
        return Seen()
    record = upgrade_checkpoint(checkpoint, KEY)[KEY]  # Lightning reads the file itself
    hashes = {name: frozenset(stored.tolist()) for name, stored in record["seen"].items()}
    return Seen(**hashes, datasets=datasets_in(trained_on(checkpoint)) if hashes else frozenset())


def as_tensors(seen: Seen) -> dict[str, torch.Tensor]:
    """Returns the seen people and frames as the tensors that a checkpoint stores and `seen_by` reads."""
    return {name: torch.tensor(sorted(getattr(seen, name)), dtype=torch.int64) for name in ("people", "frames")}
