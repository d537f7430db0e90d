"""Turning the arguments of the public functions into paths and layers of settings."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mer_lightning.config.layers import Layer

if TYPE_CHECKING:
    import pandas as pd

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
