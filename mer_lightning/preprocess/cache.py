"""The two-stage cache on disk: aligned faces, then model inputs. Deleting it loses nothing but time."""

import hashlib
import json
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
from mer_lightning.io.frame_hashes import pixel_hash
from mer_lightning.own_code import code_of
from mer_lightning.preprocess.compute import stages
from mer_lightning.preprocess.recipe import Recipe, Tensors

# Raise one whenever a change to the code changes what that stage computes.
FACES_VERSION = 5
INPUTS_VERSION = 2


def _stamp(path: Path) -> Any:
    try:
        return str(path), *stamp(path)
    except OSError:
        return str(path)  # decoding will name the fault


def annotations(clip: Clip) -> list[Any]:
    """All that preprocessing reads of a clip besides its pixels."""
    return [clip.numbers, clip.fps, clip.onset, clip.apex, clip.offset, clip.cropped, clip.macro]


@dataclass(frozen=True)
class Entry:
    """Tensors, and a header of plain data, in one safetensors file with a checksum of both."""

    path: Path

    def header(self) -> dict[str, Any] | None:
        """None if the entry is missing or damaged, as a power cut can leave it."""
        try:
            with safe_open(self.path, "np") as file:
                metadata = file.metadata() or {}
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dictionary)
        except (OSError, SafetensorError):
            return None
        header = metadata.get("header", "")
        return json.loads(header) if metadata.get("checksum") == _checksum(arrays, header) else None

    def load(self) -> Tensors:
        return safetensors.torch.load_file(self.path)

    def save(self, tensors: Tensors, header: dict[str, Any]) -> None:
        arrays = {name: tensor.contiguous().numpy() for name, tensor in tensors.items()}
        text = json.dumps(header)
        data = safetensors.numpy.save(arrays, {"header": text, "checksum": _checksum(arrays, text)})
        with replacing(self.path, durable=False) as partial:
            partial.write_bytes(data)


def _checksum(arrays: dict[str, np.ndarray], header: str) -> str:
    checksum = xxhash.xxh3_64(header.encode())
    for name, array in sorted(arrays.items()):
        checksum.update(f"{name} {array.dtype} {array.shape}".encode())
        checksum.update(array.reshape(-1).data)
    return checksum.hexdigest()


def _file_name(clip: Clip) -> str:
    pixels = pixel_hash(clip.frames) if isinstance(clip.frames, np.ndarray) else list(map(_stamp, clip.files))
    return f"{digest([pixels, annotations(clip)])}.safetensors"


class Cache:
    def __init__(self, folder: Path, recipe: Recipe) -> None:
        self.folder = folder
        self.recipe = recipe
        align = asdict(recipe.align) | {"yunet": hashlib.sha256(recipe.align.weights()).hexdigest()}
        window = asdict(recipe.window)
        self._faces = {
            windowed: digest([FACES_VERSION, align, windowed and window, colour])
            for windowed, colour in stages(recipe).items()
        }
        code = [[part.version, code_of(type(part)).hashes] for part in recipe.parts]
        settings = recipe.used_settings() | {"align.yunet": None}
        self._inputs = digest([INPUTS_VERSION, list(self._faces.values()), settings, code])

    def faces_entry(self, clip: Clip, windowed: bool) -> Entry:
        """Where the aligned faces of the clip's window belong, or the one at its apex."""
        return Entry(self.folder / "faces" / self._faces[windowed] / _file_name(clip))

    def inputs_entry(self, clip: Clip) -> Entry:
        return Entry(self.folder / "inputs" / self._inputs / _file_name(clip))

    def hashes_entry(self, clip: Clip) -> Entry:
        """Where the hashes of all the clip's frames belong, whatever the recipe."""
        return Entry(self.folder / "hashes" / str(FACES_VERSION) / _file_name(clip))

    def lock_path(self) -> Path:
        """Recipes that share their faces share a lock, so that a sweep's trials decode each clip once."""
        self.folder.mkdir(parents=True, exist_ok=True)
        return self.folder / f"{next(iter(self._faces.values()))}.lock"
