"""The two-stage cache on disk: aligned faces, then model inputs. Deleting it loses nothing but time."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch
import xxhash
from safetensors import SafetensorError, safe_open

from mer_lightning.clip import Clip
from mer_lightning.io.files import digest, replacing, stamp
from mer_lightning.preprocess.recipe import Recipe, Tensors

# Raise one whenever a change to the code changes what that stage computes.
FACES_VERSION = 4
INPUTS_VERSION = 2


def default_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("MER_CACHE") or home / "mer-lightning")


def _stamp(path: Path) -> Any:
    try:
        return str(path), *stamp(path)
    except OSError:
        return str(path)  # decoding will name the fault


def annotations(clip: Clip) -> list[Any]:
    """All that preprocessing reads of a clip besides its pixels."""
    return [clip.numbers, clip.fps, clip.onset, clip.apex, clip.offset, clip.cropped, clip.macro]


def pixel_hash(pixels: np.ndarray) -> str:
    return hashlib.blake2b(pixels.tobytes(), digest_size=16).hexdigest()


@dataclass(frozen=True)
class Entry:
    """Tensors, and plain facts about them, in one safetensors file with a checksum of both."""

    path: Path

    def facts(self) -> dict[str, Any] | None:
        """None if the entry is missing or damaged, as a power cut can leave it."""
        try:
            with safe_open(self.path, "np") as file:
                header = file.metadata() or {}
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dictionary)
        except (OSError, SafetensorError):
            return None
        facts = header.get("facts", "")
        return json.loads(facts) if header.get("checksum") == _checksum(arrays, facts) else None

    def load(self) -> Tensors:
        return safetensors.torch.load_file(self.path)

    def save(self, tensors: Tensors, facts: dict[str, Any]) -> None:
        arrays = {name: tensor.contiguous().numpy() for name, tensor in tensors.items()}
        text = json.dumps(facts)
        data = safetensors.numpy.save(arrays, {"facts": text, "checksum": _checksum(arrays, text)})
        with replacing(self.path, durable=False) as partial:
            partial.write_bytes(data)


def _checksum(arrays: dict[str, np.ndarray], facts: str) -> str:
    checksum = xxhash.xxh3_64(facts.encode())
    for name, array in sorted(arrays.items()):
        checksum.update(f"{name} {array.dtype} {array.shape}".encode())
        checksum.update(array.data)
    return checksum.hexdigest()


def _file_name(clip: Clip) -> str:
    pixels = pixel_hash(clip.frames) if isinstance(clip.frames, np.ndarray) else list(map(_stamp, clip.files))
    return f"{digest([pixels, annotations(clip)])}.safetensors"


class Cache:
    def __init__(self, folder: Path, recipe: Recipe) -> None:
        self.folder = folder
        self.recipe = recipe
        align = asdict(recipe.align) | {"yunet": hashlib.sha256(recipe.align.weights()).hexdigest()}
        self._faces = digest([FACES_VERSION, align, recipe.inputs != "still" and asdict(recipe.window)])
        self._inputs = digest([FACES_VERSION, INPUTS_VERSION, recipe.to_dict() | {"align": align}])

    def entries(self, clip: Clip) -> tuple[Entry, Entry]:
        """Where the clip's aligned faces and its model inputs belong."""
        name = _file_name(clip)
        return Entry(self.folder / "faces" / self._faces / name), Entry(self.folder / "inputs" / self._inputs / name)

    def hashes_entry(self, clip: Clip) -> Entry:
        """Where the hashes of all the clip's frames belong, whatever the recipe."""
        return Entry(self.folder / "hashes" / str(FACES_VERSION) / _file_name(clip))

    def lock_path(self) -> Path:
        """Recipes that share their faces share a lock, so that a sweep's trials decode each clip once."""
        self.folder.mkdir(parents=True, exist_ok=True)
        return self.folder / f"{self._faces}.lock"
