"""A sweep folder: run folders, one a trial, beside a `sweep.json`."""

from pathlib import Path
from typing import Any

from mer_lightning.io import layout
from mer_lightning.io.files import read_json, require_format, write_json
from mer_lightning.upgrade import FORMAT_VERSION

NESTED = "nested"  # the run that takes each fold from a trial, and its entry in run.json that says from which


def is_sweep(folder: Path) -> bool:
    return (folder / layout.SWEEP).is_file()


def read_sweep(folder: Path) -> dict[str, Any] | None:
    if not is_sweep(folder):
        return None
    record = read_json(folder / layout.SWEEP)
    require_format(folder / layout.SWEEP, record, FORMAT_VERSION, ["method"])
    return record


def write_sweep(folder: Path, **record: Any) -> None:
    """Writes `sweep.json`. Its `method` is None for a W&B agent's sweep, whose file the trials never see."""
    write_json(folder / layout.SWEEP, {"format_version": FORMAT_VERSION, "method": None, **record})


def note_scored_trial(trial: Path) -> None:
    """Records that a trial has a score, which still counts if its folder is moved. The caller holds the lock."""
    record = read_json(trial.parent / layout.SWEEP)
    write_json(trial.parent / layout.SWEEP, record | {"scored": sorted({*record.get("scored", ()), trial.name})})


def scored_trials(folder: Path) -> set[str]:
    """Names the folders of all the trials that a sweep has scored, whether or not it still holds them."""
    here = {path.parent.name for path in folder.glob(f"*/{layout.METRICS}") if read_json(path)["complete"]}
    return (here - {NESTED}).union((read_sweep(folder) or {}).get("scored", ()))


def varied(sweep: dict[str, Any] | None) -> list[str]:
    """The settings that have several values in a `sweep.json`."""
    parameters = (sweep or {}).get("parameters") or {}
    return [key for key, spec in parameters.items() if "min" in spec or len(spec.get("values", ())) > 1]
