"""Upgrading what earlier releases stored, as it is read. No other module knows how the formats differ.

Every format opens, scores and predicts. Only the current one is trained further.
"""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mer_lightning.errors import UserError
from mer_lightning.io import layout
from mer_lightning.io.files import checksums, read_csv, read_json
from mer_lightning.own_code import without_revisions
from mer_lightning.own_code.modules import SourceFile

FORMAT_VERSION = 3  # of run folders, sweep folders and checkpoints

# Settings that an earlier format lacks, at the values that compute what it did.
_ADDED_STEPS: dict[str, dict[str, Any]] = {
    "align": {"exposure": False},
    "window": {"spotter": "furthest"},
    "magnify": {"bounded": False, "bound": 0.125},
    "flow": {"method": "farneback", "average": 0.0},
}
_LBP_TOP = {"blocks": 5, "time_radius": 4, "radius": 1, "neighbours": 4, "uniform": False}
_WITH_AUXILIARY_HEADS = "torchvision/inception_v3", "torchvision/googlenet"
# MapSVM was a network in format 1. None of these settings changed a class that it gave.
_DROPPED_BY_MAP_SVM = (
    *("optimizer", "lr", "momentum", "weight_decay", "schedule"),
    *("label_smoothing", "mirror", "initial_weights"),
)


def is_current(record: Mapping[str, Any]) -> bool:
    """Whether a run or sweep was begun in the current format."""
    return record["format_version"] == FORMAT_VERSION


def upgrade_run(record: dict[str, Any]) -> dict[str, Any]:
    """Returns a `run.json` with today's entries. Its `format_version` stays that in which the run began."""
    settings = _upgrade_settings(record["settings"], record["format_version"])
    code = record.get("code", {})
    added = {"identity": record["id"], "is_users_code": "probe" in record or bool(without_revisions(code))}
    if "/" in settings["model"]["class_path"]:  # only some backbones recorded it
        code = {"ZooNetwork": "revision 2"} | code
    if record["format_version"] == 1:
        added |= {"checksums": {}, **_describe_run(settings)}
    return added | record | {"settings": settings, "code": code}


def _describe_run(settings: Mapping[str, Any]) -> dict[str, Any]:
    from mer_lightning.evaluation.folds import Protocol

    splitter = Protocol(**settings["protocol"]).splitter()
    data, source = (settings[name] and settings[name]["class_path"].rpartition(".")[2] for name in ("data", "source"))
    return {
        "protocol": {"title": splitter.title, "has_own_validation": splitter.has_own_validation},
        "trained_on": f"{data}, with {source} as the source domain" if source else data,
    }


def upgrade_config(path: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """Returns the settings that were read from a file. A run's own `config.yaml` then repeats what that run did."""
    if path.name == layout.CONFIG:
        with suppress(OSError, UserError, KeyError):  # it is in no run, or has been cut down
            return _upgrade_settings(settings, read_json(path.with_name(layout.RUN))["format_version"])
    return settings


def _upgrade_settings(settings: dict[str, Any], version: int) -> dict[str, Any]:
    if version >= FORMAT_VERSION:
        return settings
    model, data = settings["model"], settings["data"]
    model = model | {"init_args": _drop_arguments(model["class_path"], model["init_args"])}
    if data["class_path"].startswith("mer_lightning."):  # users were not asked yet, and this rule held
        data = data | {"init_args": {"namesakes": "same_in_manifest"} | data["init_args"]}
    changed = {"model": model, "data": data, "preprocess": upgrade_recipe(settings["preprocess"])}
    return {"task": "emotion", "units": None} | settings | changed


def _drop_arguments(class_path: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    dropped = _DROPPED_BY_MAP_SVM if class_path == "mer_lightning.models.MapSVM" else ()
    return {name: value for name, value in arguments.items() if name not in dropped}


def upgrade_recipe(recipe: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a stored recipe with the settings that it lacks. It has no version, since Lightning passes it alone."""
    inputs = recipe["inputs"] if isinstance(recipe["inputs"], list | tuple) else [recipe["inputs"]]
    upgraded = {name: value for name, value in recipe.items() if name != "lbp_top"}
    upgraded |= {step: values | recipe[step] for step, values in _ADDED_STEPS.items() if recipe[step]}
    if "lbp_top" in inputs:
        upgraded["lbp_top"] = _LBP_TOP | recipe.get("lbp_top", {})
    if "onset" in inputs and "still" in inputs:
        upgraded["still"] = {"paired": False} | recipe.get("still", {})
    if any("." in str(name) for name in inputs):  # what the user's inputs fitted to the data was dropped
        upgraded.setdefault("fitted", True)
    return upgraded


def upgrade_fold(record: dict[str, Any], folder: Path, identity: str, run_format: int) -> dict[str, Any]:
    """Returns a `fold.json` with the `identity` of its place and, if its tables are whole, with their checksums."""
    if run_format > 1 or "identity" in record:
        return record
    tables = layout.CLIPS["test"], layout.PREDICTIONS, layout.CURVES
    with suppress(OSError, UserError):
        tested, predicted, curves = (read_csv(folder / name) for name in tables)
        if len(predicted) == len(tested) and len(curves) >= record["epoch"]:
            record = record | {"checksums": checksums(folder, tables)}
    return record | {"identity": identity}


def upgrade_checkpoint(checkpoint: Mapping[str, Any], key: str, copies: Path = Path()) -> Mapping[str, Any]:
    """Returns a checkpoint in the current format. Our record is at `key`, and its run's code in the folder `copies`."""
    record = dict(checkpoint[key])
    arguments = dict(checkpoint["hyper_parameters"])
    if record["format_version"] == 1:
        if record["class_path"].startswith("mer_lightning.models."):  # it named the module that defined the class
            record["class_path"] = f"mer_lightning.models.{record['class_path'].rpartition('.')[2]}"
        arguments = _drop_arguments(record["class_path"], arguments)
        record |= {"code": {}, "seen": _hash_groups(record["trained_on"])}
    if record["format_version"] == 2:
        record |= _keep_comparable_code(record["code"], copies)
        network = arguments.get("network")
        if isinstance(network, Mapping) and "/" in network.get("class_path", ""):  # its scaling is among its weights
            kept = {"aux_logits": True} if network["class_path"] in _WITH_AUXILIARY_HEADS else {}
            init_args = kept | network["init_args"] | {"size": network["init_args"].get("size") or 0}
            arguments["network"] = {**network, "init_args": init_args}
    return {**checkpoint, key: record | {"format_version": FORMAT_VERSION}, "hyper_parameters": arguments}


def _hash_groups(groups: list[str]) -> dict[str, Any]:
    import numpy as np

    from mer_lightning.evaluation.leaks import Seen

    return {"people": np.array(list(Seen.of_groups(groups).people))}


def _keep_comparable_code(stored: Mapping[str, str], copies: Path) -> dict[str, Any]:
    """Returns the hashes of format 2 that can still be compared, as `code`, and names the rest as `unchecked`.

    It hashed the bytecode of a notebook's class, and added to a file's hash any values that were set in it from
    outside. The run's copy has that file's own text.
    """
    unchecked = [name for name in stored if name.startswith(("class ", "function "))]
    hashes = {name: value for name, value in stored.items() if name not in unchecked}
    for name in (name for name in hashes if name.endswith(".py") and (copies / name).is_file()):
        hashes[name] = SourceFile("", copies / name, (copies / name).read_bytes()).hash
        if hashes[name] != stored[name]:
            unchecked.append(f"the values that were set in {name}")
    return {"code": hashes, "unchecked": unchecked}
