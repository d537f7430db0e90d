"""From checkpoints to models, which must run the code that they were trained with."""

import re
import shlex
from pathlib import Path
from typing import Any

from mer_lightning import own_code
from mer_lightning.errors import UserError, require
from mer_lightning.io import layout
from mer_lightning.models.checkpoint import KEY, checkpoints_in, code_hashes, made_by, read_checkpoint
from mer_lightning.models.model import Model
from mer_lightning.names import locate, subclass_named


def load_models(path: Path) -> list[Model]:
    """One checkpoint's model, or all those of a run."""
    models = []
    runs = set()
    folds = set()
    for file in checkpoints_in(path):
        checkpoint = read_checkpoint(file)
        models.append(_model(file, checkpoint))
        runs.add(made_by(checkpoint).get("run"))
        folds.add(made_by(checkpoint).get("fold", file))
    require(len(runs - {None}) <= 1, f"The models in {path} come from different runs. Name one {layout.WEIGHTS}.")
    require(len(folds) == len(models), f"{path} holds the model of one fold twice. Remove the copy.")
    require(all(one.recipe == models[0].recipe for one in models), f"The models in {path} differ in preprocessing.")
    return models


def _model(path: Path, checkpoint: dict[str, Any]) -> Model:
    record = checkpoint[KEY]
    arguments = checkpoint["hyper_parameters"]
    for name in re.findall(r"'(__main__\.[^']+)'", str([record["class_path"], arguments])):
        require(
            locate(name),
            f"{path} needs {name.removeprefix('__main__.')}, which the script or notebook that trained it defines. "
            "Predict from there, or move that class to a file of its own and train again.",
        )
    cls = subclass_named(record["class_path"], Model)
    if "code" in record:  # format 1 recorded none
        _refuse_other_code(path, record["code"], code_hashes(cls, arguments))
    else:
        require(not own_code.named_in(arguments).hashes, f"{path} names code of yours, but records none.")
    model = cls(**arguments)
    try:
        model.load_state_dict(checkpoint["state_dict"])
    except RuntimeError as error:
        raise UserError(f"The weights in {path} do not fit {record['class_path']}, whose code has changed.") from error
    model.on_load_checkpoint(checkpoint)
    return model.eval()


def _refuse_other_code(path: Path, stored: dict[str, str], now: dict[str, str]) -> None:
    """A shipped model's revision may differ, since every release must predict alike from stored weights."""
    changes = own_code.changes(own_code.without_revisions(stored), own_code.without_revisions(now))
    way = "Restore that code, or train again."
    for run in path.absolute().parents[2:3]:
        if (run / layout.CODE).is_dir():
            way = f"Train again, or use the run's copy of its code: PYTHONPATH={shlex.quote(str(run / layout.CODE))}"
    require(not changes, f"{path} was trained with other code: {'; '.join(changes)}. {way}")
