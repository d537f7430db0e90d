"""The two-stage cache on disk: aligned faces, then model inputs. Deleting it loses nothing but time."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
from safetensors import SafetensorError, safe_open

from mer_lightning.clip import Clip
from mer_lightning.files import digest, replacing, stamp
from mer_lightning.preprocess.recipe import Recipe, Tensors

# Raise one whenever a change to the code changes what that stage computes.
FACES_VERSION = 2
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
    """Tensors, and plain facts about them, in one safetensors file, whose header gives away a truncated copy."""

    path: Path

    def facts(self) -> dict[str, Any] | None:
        """None if the entry is missing or damaged."""
        try:
            with safe_open(self.path, "pt") as file:
                return json.loads(file.metadata()["facts"])
        except (OSError, SafetensorError):
            return None

    def load(self) -> Tensors:
        return safetensors.torch.load_file(self.path)

    def save(self, tensors: Tensors, facts: dict[str, Any]) -> None:
        data = safetensors.torch.save({k: v.contiguous() for k, v in tensors.items()}, {"facts": json.dumps(facts)})
        with replacing(self.path, durable=False) as partial:
            partial.write_bytes(data)


class Cache:
    def __init__(self, folder: Path, recipe: Recipe) -> None:
        self.folder = folder
        align = asdict(recipe.align) | {"yunet": hashlib.sha256(recipe.align.weights()).hexdigest()}
        self._faces = digest([FACES_VERSION, align, recipe.inputs != "still" and asdict(recipe.window)])
        self._inputs = digest([FACES_VERSION, INPUTS_VERSION, recipe.to_dict() | {"align": align}])

    def entries(self, clip: Clip) -> tuple[Entry, Entry]:
        """Where the clip's aligned faces and its model inputs belong."""
        pixels = pixel_hash(clip.frames) if isinstance(clip.frames, np.ndarray) else list(map(_stamp, clip.files))
        name = f"{digest([pixels, annotations(clip)])}.safetensors"
        return Entry(self.folder / "faces" / self._faces / name), Entry(self.folder / "inputs" / self._inputs / name)

    def lock_path(self) -> Path:
        """Recipes that share their faces share a lock, so that a sweep's trials decode each clip once."""
        self.folder.mkdir(parents=True, exist_ok=True)
        return self.folder / f"{self._faces}.lock"
