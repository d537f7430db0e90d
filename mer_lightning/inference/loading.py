"""From checkpoints to models, which must run the code that they were trained with."""

import pydoc
import shlex
from pathlib import Path
from typing import Any

from mer_lightning import own_code
from mer_lightning.config.config import instantiate
from mer_lightning.errors import UserError, require
from mer_lightning.models import Classifier
from mer_lightning.models.checkpoint import KEY, checkpoints_in, made_by, read_checkpoint
from mer_lightning.runs.run import CODE_FOLDER


def load_models(path: Path) -> list[Classifier]:
    """One checkpoint's model, or all those of a run."""
    models, runs, folds = [], set(), set()
    for file in checkpoints_in(path):
        checkpoint = read_checkpoint(file)
        models.append(_model(file, checkpoint))
        runs.add(made_by(checkpoint).get("run"))
        folds.add(made_by(checkpoint).get("fold", file))
    require(len(runs - {None}) <= 1, f"The models in {path} come from different runs. Name one {file.name}.")
    require(len(folds) == len(models), f"{path} holds the model of one fold twice. Remove the copy.")
    return models


def _model(path: Path, checkpoint: dict[str, Any]) -> Classifier:
    record = checkpoint[KEY]
    cls = pydoc.locate(record["class_path"])
    if isinstance(cls, type) and issubclass(cls, Classifier) and "code" in record:  # format 1 recorded none
        _refuse_other_code(path, record["code"], own_code.code_of(cls).hashes)
    model = instantiate({"class_path": record["class_path"]}, Classifier, **checkpoint["hyper_parameters"])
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
        if (run / CODE_FOLDER).is_dir():
            way = f"Train again, or use the run's copy of its code: PYTHONPATH={shlex.quote(str(run / CODE_FOLDER))}"
    require(not changes, f"{path} was trained with other code: {'; '.join(changes)}. {way}")
