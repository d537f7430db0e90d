"""The examples in the docstrings of the classes that users extend or hold are true."""

import doctest
import shutil
from importlib import import_module

import pytest

MODULES = [
    *("clip", "errors", "evaluation.splitters", "evaluation.tasks.base", "runs.run"),
    *("data.batch", "data.datasets", "data.module", "data.training_side"),
    *("models.classifier", "models.model", "models.output", "preprocess.inputs.base", "preprocess.recipe"),
]


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_give_what_they_show(name, faces, tmp_path, monkeypatch, mer):
    monkeypatch.chdir(shutil.copytree(faces[0].parent, tmp_path / "project"))
    shutil.copy("manifest.csv", "clips.csv")
    if name == "runs.run":
        mer("train", "--model=sklearn.svm.SVC", "--data.root=clips.csv", "--launch.workers=1", "--out=runs/a")
    module = import_module(f"mer_lightning.{name}")
    failed, attempted = doctest.testmod(module, globs={"__name__": "example"}, verbose=False)
    assert attempted > 0
    assert failed == 0
