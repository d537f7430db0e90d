"""What every public function shares: reading its arguments, and leaving the process as it was found."""

import gc
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mer_lightning import own_code
from mer_lightning.config.layers import Layer
from mer_lightning.import_paths import importing_from_here
from mer_lightning.io.opencv import require_opencv
from mer_lightning.own_code.copies import trusting
from mer_lightning.progress import showing_messages

if TYPE_CHECKING:
    import pandas as pd

is_whole_process = False  # the `mer` command sets it; a user's own process keeps its collector as it is


@contextmanager
def importing() -> Iterator[None]:
    """Keeps the garbage collector off the million objects that importing torch and Lightning makes.

    They live to the end, and searching them takes a second during the imports and another at the exit.
    """
    if not is_whole_process:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def reading(trust_code: bool = False) -> Iterator[None]:
    """Surrounds every call: it shows our messages, and lets the user's modules be imported from the current folder.

    With `trust_code`, a run's own copy of them comes first.
    """
    own_code.forget()  # in a notebook, the user's code may have changed since the last call
    try:
        with showing_messages(), importing_from_here(), trusting(trust_code):
            yield
    except ImportError as error:
        if error.name == "cv2":
            require_opencv()  # which says how to mend it
        raise


@contextmanager
def computing(trust_code: bool = False) -> Iterator[None]:
    """Surrounds a call that uses torch, and puts back the threads, random states and settings that it changes."""
    require_opencv()
    from mer_lightning.training import process

    with reading(trust_code), process.restored():
        yield


PathLike = str | os.PathLike[str]
Settings = Mapping[str, Any]
Configs = PathLike | Settings | Layer | Sequence[PathLike | Settings | Layer] | None


def as_path(path: PathLike) -> Path:
    return Path(path).expanduser()


def as_layers(
    config: Configs, settings: Settings | None, model: Any = None, out: PathLike | None = None, resume: bool = False
) -> list[Layer]:
    """Lists the layers of settings in the order in which they apply.

    The model comes before the settings, which may be its arguments.
    """
    listed = config if isinstance(config, list | tuple) else [config]
    layers = [_layer(one) for one in listed if one is not None]
    if model is not None:
        from mer_lightning.config.classes import as_setting

        setting = as_setting("model", model)
        layers.append(Layer({"model": setting}))
    layers.append(_layer(settings or {}))
    if out is not None:
        layers.append(Layer({"out": os.fspath(out)}))
    if resume:
        layers.append(Layer({"resume": True}))
    return layers


def _layer(given: Any) -> Layer:
    if isinstance(given, Layer):
        return given
    if not isinstance(given, Mapping):
        return Layer.read(given)
    values: dict[str, Any] = {}
    for key, value in given.items():
        if hasattr(value, "to_csv") and key in ("data.root", "source.root"):
            values |= {key.partition(".")[0]: "Manifest"} | values | {key: str(manifest_file(value))}
        else:
            values[key] = value
    return Layer(values)


def manifest_file(table: "pd.DataFrame") -> Path:
    """Writes a DataFrame into the cache as a manifest, so that workers and later calls can read it.

    Its relative paths start in the current folder.
    """
    from mer_lightning.io.files import default_cache, digest, write_text
    from mer_lightning.io.sheets import column_key, with_named_index

    table = with_named_index(table).copy()
    for column in table.columns:
        if column_key(str(column)) in ("path", "file", "video"):
            table[column] = table[column].map(lambda path: as_path(path).absolute(), na_action="ignore")
    text = table.to_csv(index=False)
    path = default_cache().absolute() / "manifests" / f"{digest(text)}.csv"
    write_text(path, text)
    return path
