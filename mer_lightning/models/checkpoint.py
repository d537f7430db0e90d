"""Reading checkpoints. They hold only tensors and plain data, and nothing in them is ever unpickled as an object."""

import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from mer_lightning.errors import UserError, require
from mer_lightning.evaluation.leaks import Seen
from mer_lightning.io.files import require_format

FORMAT_VERSION = 2
KEY = "mer_lightning"  # what we add to Lightning's own keys
FILE_NAME = "model.ckpt"


def read_checkpoint(path: Path) -> dict[str, Any]:
    require(path.is_file(), f"{path} does not exist. Give a run folder or one of its {FILE_NAME} files.")
    try:
        with zipfile.ZipFile(path) as archive:  # torch.load does not look at the archive's checksums
            if damaged := archive.testzip():
                raise zipfile.BadZipFile(damaged)
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged file can fail in the archive, in the unpickler or in a tensor
        raise UserError(f"{path} is damaged, or holds objects other than tensors and plain data.") from error
    require(isinstance(checkpoint, dict) and KEY in checkpoint, f"{path} is not a checkpoint of mer-lightning.")
    require_format(path, checkpoint[KEY], FORMAT_VERSION)
    checkpoint[KEY]["class_path"] = public_name(checkpoint[KEY]["class_path"])
    return checkpoint


def public_name(class_path: str) -> str:
    """A shipped model's name without the module that defines it, which format 1 stored and which may move."""
    return re.sub(r"^mer_lightning\.models\.[a-z0-9_.]+\.(?=[A-Z])", "mer_lightning.models.", class_path)


def checkpoints_in(path: Path) -> list[Path]:
    """`path` itself, or the finished models of a run, seed or fold folder."""
    if not path.is_dir():
        return [path]
    found = [file for depth in ("", "*/", "seed_*/*/") for file in sorted(path.glob(depth + FILE_NAME))]
    found = [file for file in found if file.with_name("predictions.csv").exists()]
    require(found, f"{path} holds no finished model. Was it trained with --keep_weights false?")
    return found


def the_checkpoint_in(path: Path) -> Path:
    found = checkpoints_in(path)
    require(len(found) == 1, f"{path} holds {len(found)} models. Name one of them, such as {found[0]}.")
    return found[0]


def start_from(path: Path, model: torch.nn.Module, classes: list[str]) -> Seen:
    """Loads the weights at `path`, less the emotion heads if its classes differ. Returns what they have seen."""
    file = the_checkpoint_in(path)
    checkpoint, own = read_checkpoint(file), model.state_dict()
    same_classes = list(checkpoint["hyper_parameters"]["classes"]) == classes
    weights = {
        name: tensor
        for name, tensor in checkpoint["state_dict"].items()
        if name in own and (same_classes or not name.endswith(("emotions.weight", "emotions.bias")))
    }
    fits = weights and all(tensor.shape == own[name].shape for name, tensor in weights.items())
    require(fits, f"{file} holds a {checkpoint[KEY]['class_path']}, whose weights do not fit this model.")
    model.load_state_dict(weights, strict=False)
    return seen_by(checkpoint)


def made_by(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    """The run and fold that trained it, with their settings, data and code. Empty for format 1 or a plain Trainer."""
    return checkpoint[KEY].get("made_by", {})


def seen_by(checkpoint: Mapping[str, Any]) -> Seen:
    record = checkpoint[KEY]
    if record["format_version"] == 1:
        return Seen.of_groups(record["trained_on"])
    return Seen(**{name: frozenset(hashes.tolist()) for name, hashes in record["seen"].items()})


def as_tensors(seen: Seen) -> dict[str, torch.Tensor]:
    """What `seen_by` reads."""
    return {name: torch.tensor(sorted(hashes), dtype=torch.int64) for name, hashes in vars(seen).items()}
