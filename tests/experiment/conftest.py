import sys

import pytest

from tests.experiment.own_model import Project, forget_imports


@pytest.fixture
def project(faces, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # Python misses an edit within the second of the last one
    yield Project(tmp_path, faces[0])
    forget_imports()
