"""Turning layers of settings into a Config with its folder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mer_lightning.config.config import Config
from mer_lightning.config.layers import Layer
from mer_lightning.config.resolve import resolve
from mer_lightning.own_code.copies import use_copy
from mer_lightning.runs.default_folder import folder_for, runs_named
from mer_lightning.runs.run import Run


def configure(layers: Sequence[Layer], parent: Path | None = None) -> Config:
    """Resolves layers of settings, of which the later ones win, into a Config whose `out` is always set.

    By default it is a folder in `parent` that is named by the settings. Without a parent, that is in runs/, unless a
    run's own config.yaml was given, which means that run.
    """
    runs = runs_named(layers)
    outs = [Path(layer.values["out"]).expanduser() for layer in layers if layer.values.get("out")]
    for run in filter(Run.exists, [*runs[:1], *outs[-1:]]):
        use_copy(run)
    config = resolve(layers)
    if config["out"]:
        return config
    if runs and parent is None:
        return config.changed(out=str(runs[0].absolute()))
    folder = folder_for(config.settings, parent or Path("runs"), _name(layers))
    return replace(config.changed(out=str(folder.absolute())), may_move=parent is None)


def _name(layers: Sequence[Layer]) -> str:
    """Names a default folder after the last preset of an experiment, or else after the first file."""
    files = [layer.file for layer in layers if layer.file]
    presets = [layer.file for layer in layers if layer.file and layer.preset and "model" in layer.values]
    if presets or files:
        return (presets[-1] if presets else files[0]).stem
    return "run"
