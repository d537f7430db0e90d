"""Loading models from checkpoints, and checking that they run the code that they were trained with."""

import re
from pathlib import Path
from typing import Any

from mer_lightning import own_code
from mer_lightning.errors import NotImportable, require
from mer_lightning.import_paths import explain_failed_import, locate, subclass_named
from mer_lightning.io import layout
from mer_lightning.models import probe
from mer_lightning.models.builtin import actions
from mer_lightning.models.checkpoint import KEY, checkpoints_in, made_by, read_checkpoint, run_around
from mer_lightning.models.model import Model
from mer_lightning.own_code.copies import trusted_run, use_copy
from mer_lightning.preprocess.recipe import input_names
from mer_lightning.progress import log

_PROBED = 3  # of a run's models, which all run the same code
_WITHOUT_LIGHTNING = {"mer_lightning.models.ActionNet": actions.ActionNet}


def load_models(path: Path) -> list[Model]:
    """Loads one checkpoint's model, or all those of a run, ready to predict."""
    models: list[Model] = []
    runs = set()
    folds = set()
    for file in checkpoints_in(path):
        checkpoint = read_checkpoint(file)
        models.append(_model(file, checkpoint, is_probed=len(models) < _PROBED))
        runs.add(made_by(checkpoint).get("run"))
        folds.add(made_by(checkpoint).get("fold", file))
    require(len(runs - {None}) <= 1, f"The models in {path} come from different runs. Name one {layout.WEIGHTS}.")
    require(len(folds) == len(models), f"{path} holds the model of one fold twice. Remove the copy.")
    require(all(one.recipe == models[0].recipe for one in models), f"The models in {path} differ in preprocessing.")
    return models


def _model(path: Path, checkpoint: dict[str, Any], is_probed: bool) -> Model:
    record = checkpoint[KEY]
    arguments = checkpoint["hyper_parameters"]
    use_copy(run_around(path))
    _require_code(path, record["class_path"], arguments)
    cls = _WITHOUT_LIGHTNING.get(record["class_path"]) or subclass_named(record["class_path"], Model)
    # A shipped model's revision may differ, since every release must predict alike from stored weights.
    hashes = map(own_code.without_revisions, (record["code"], probe.source_hashes(cls, arguments)))
    _refuse_other_code(path, own_code.changes(*hashes))
    if is_probed and record.get("unchecked"):
        log.warning("%s does not show changes to %s.", path, " and ".join(record["unchecked"]))
    model = cls(**arguments)
    model.built_with = arguments
    try:
        model.load_state_dict(checkpoint["state_dict"])
    except RuntimeError:
        _refuse_other_code(path, ["its weights do not fit the layers that are built now"])
    Model.on_load_checkpoint(model, checkpoint)  # a subclass's own hook may not call it
    model.on_load_checkpoint(checkpoint)
    if is_probed and (differing := probe.differing(model, record.get("probe", {}))):
        cause = (
            f"on a generated input it now gives other {differing[0]}. The code has been edited, or it reads a value, "
            "file, variable or package that has changed, or it keeps what it learns outside its weights and buffers"
        )
        _refuse_other_code(path, [cause])
    return model.eval()


def _require_code(path: Path, class_path: str, arguments: dict[str, Any]) -> None:
    """Refuses a checkpoint whose classes cannot be imported here, and says where they are."""
    named = re.findall(r"'(?:class_path|function)': '([^'/]+)'", str(arguments))
    inputs = input_names((arguments.get("recipe") or {}).get("inputs", ()))
    for name in (class_path, *named, *inputs):
        if "." in name and name not in _WITHOUT_LIGHTNING and not locate(name):
            raise NotImportable(f"{path} needs {name}, which cannot be imported here: {explain_failed_import(name)}")


def _refuse_other_code(path: Path, changes: list[str]) -> None:
    way = "Put that back, or train again."
    if (run_around(path) / layout.CODE).is_dir() and not trusted_run():
        way += " If it is one of your files that has changed, --trust_code uses the run's copy of them."
    require(not changes, f"{path} was trained with other code: {'; '.join(changes)}. {way}")
