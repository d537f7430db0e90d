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

from mer_lightning import own_code
from mer_lightning.clip import Clip
from mer_lightning.io.files import digest, file_hash, replacing, stamp
from mer_lightning.preprocess.compute import ClipFaces, FaceKind, face_kinds, faces_of
from mer_lightning.preprocess.faces.extract import Faces
from mer_lightning.preprocess.faces.window import Jittered
from mer_lightning.preprocess.recipe import Recipe, Tensors
from mer_lightning.preprocess.spotting import scanner
from mer_lightning.video.frame_hashes import UsedFrames, pixel_hash

REVISION = 1  # of what all inputs share: the aligned faces, magnification and flow. Each input has its own too.
_FORMAT_VERSION = 8  # of the entries; raise it when they store other fields or hashes, while results stay the same


def _stamp(path: Path) -> Any:
    try:
        return str(path), *stamp(path)
    except OSError:
        return str(path)  # decoding will name the fault


def annotations(clip: Clip) -> list[Any]:
    """Returns all that preprocessing reads of a clip besides its pixels."""
    return [clip.numbers, clip.fps, clip.onset, clip.apex, clip.offset, clip.cropped, clip.macro]


@dataclass(frozen=True)
class CacheEntry:
    """Tensors, and a header of plain data, in one safetensors file with a checksum of both."""

    path: Path

    def header(self) -> dict[str, Any] | None:
        """Reads the entry's header; None if the entry is missing or damaged, as a power cut can leave it."""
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


def _file_name(clip: Clip, *others: Any) -> str:
    """Names a clip's entry by its pixels, its annotations and the `others` on which the entry depends."""
    pixels = pixel_hash(clip.frames) if isinstance(clip.frames, np.ndarray) else list(map(_stamp, clip.files))
    shifts = clip.shifts if isinstance(clip, Jittered) else ()
    return f"{digest([_FORMAT_VERSION, REVISION, pixels, annotations(clip), *shifts, *others])}.safetensors"


class Cache:
    """The cache's entries for one recipe.

    A `variant` sets apart inputs that the same source has computed differently.
    """

    def __init__(self, folder: Path, recipe: Recipe, variant: str = "") -> None:
        self.folder = folder
        self.recipe = recipe
        align = asdict(recipe.align) | {"yunet": hashlib.sha256(recipe.align.weights()).hexdigest()}
        window = asdict(recipe.window)
        self._faces = {
            kind: digest([align, kind, (kind == "window" or recipe.has_pair) and window, colour])
            for kind, colour in face_kinds(recipe).items()
        }
        self._measured = digest([align["yunet"], recipe.timeline.rate, scanner.REVISION])
        code: list[Any] = [own_code.code_of(type(part)).hashes for part in recipe.parts]  # with any revision
        code += filter(None, (own_code.files_named_in(recipe.options, "preprocess.options").hashes, variant))
        settings = recipe.used_settings() | {"align.yunet": None}
        self._inputs = digest([list(self._faces.values()), settings, code])

    def faces_entry(self, clip: Clip, kind: FaceKind) -> CacheEntry:
        """Returns the entry for the aligned faces of a clip's window, or for the one at its apex."""
        return CacheEntry(self.folder / "faces" / self._faces[kind] / _file_name(clip))

    def inputs_entry(self, clip: Clip) -> CacheEntry:
        side_files = [[name, _stamp(path)] for name, path in self.recipe.side_files_of(clip).items()]
        return CacheEntry(self.folder / "inputs" / self._inputs / _file_name(clip, *side_files))

    def measurement_entry(self, clip: Clip) -> CacheEntry:
        """Returns the entry for a long video, from which all inputs of a spotter are derived."""
        return CacheEntry(self.folder / "videos" / self._measured / _file_name(clip))

    def witness_entry(self) -> CacheEntry:
        """Returns the entry for the probe that tells which code filled this variant."""
        return CacheEntry(self.folder / "inputs" / self._inputs / "witness.safetensors")

    def hashes_entry(self, clip: Clip) -> CacheEntry:
        """Returns the entry for the hashes of all a clip's frames, which no recipe changes."""
        return CacheEntry(self.folder / "hashes" / _file_name(clip))

    def lock_path(self) -> Path:
        """Returns the lock for filling the cache.

        Recipes that share their faces share it, so that a sweep's trials decode each clip once.
        """
        self.folder.mkdir(parents=True, exist_ok=True)
        return self.folder / f"{next(iter(self._faces.values()))}.lock"


def cached_faces(clip: Clip, cache: Cache) -> tuple[ClipFaces, dict[str, Any]]:
    """Returns a clip's aligned faces through the cache, and the header that `Prepared.cached` reads."""
    faces, headers = {}, []
    for kind in face_kinds(cache.recipe):
        entry = cache.faces_entry(clip, kind)
        if header := entry.header():
            used = UsedFrames(**header["used"])
            faces[kind] = Faces(**entry.load(), clip=clip, fps=header["fps"], notes=header["notes"], used=used)
        else:
            made = faces[kind] = faces_of(clip, cache.recipe, kind)
            header = {"content": _content(clip, made), "fps": made.fps, "notes": made.notes, "used": vars(made.used)}
            entry.save(made.tensors(), header)
        headers.append(header)
    first, *others = headers
    for other in others:
        first["content"] += other["content"]
        first["notes"] = list(dict.fromkeys(first["notes"] + other["notes"]))
        first["used"]["hashes"] = first["used"]["hashes"] + other["used"]["hashes"]
    return faces, first


def _content(clip: Clip, faces: Faces) -> str:
    if isinstance(clip.frames, np.ndarray):
        return pixel_hash(clip.frames)
    files = clip.files
    if isinstance(clip.frames, tuple):
        files = tuple(clip.frames[position] for position in faces.positions.unique().tolist())
    return hashlib.sha256(b"".join(map(file_hash, files))).hexdigest()[:32]
