"""Another OpenCV wheel over ours gives the command that mends it."""

import json
import os
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

import mer_lightning as api
from mer_lightning.cli import main
from mer_lightning.io.opencv import require_opencv
from tests import layouts
from tests.helpers import run

OTHERS = {
    "4.14.0, which is too old": SimpleNamespace(__version__="4.14.0", optflow=None),
    "5.0.0, which is too old": SimpleNamespace(__version__="5.0.0"),
    "lacks the contrib modules": SimpleNamespace(__version__="5.1.0"),
    "has no attribute": SimpleNamespace(),  # the folder that is left when one of two wheels is uninstalled
    "cannot be loaded": None,
}


@pytest.mark.parametrize("fault", OTHERS)
def test_doctor_and_the_api_name_the_fault(fault, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "cv2", OTHERS[fault])
    with pytest.raises(SystemExit, match="failed: OpenCV"):
        main(["doctor", "--json"])
    (check,) = json.loads(capsys.readouterr().out)["checks"]
    assert fault in check["detail"]
    with pytest.raises(api.UserError, match=fault):
        api.export("builtin", "never.onnx")


def test_the_command_reinstalls_the_wheel_that_we_depend_on(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(api.UserError) as raised:
        require_opencv()
    python, *options, wheel = shlex.split(str(raised.value).splitlines()[-1])
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    assert python == sys.executable and "--force-reinstall" in options and wheel in project["dependencies"]


def test_only_the_commands_that_need_it_are_refused(tmp_path):
    (tmp_path / "cv2.py").write_text("raise ImportError('libGL.so.1 is missing', name='cv2')")
    command = sys.executable, "-m", "mer_lightning"
    broken = os.environ | {"PYTHONPATH": str(tmp_path)}
    assert "4 clips" in run(*command, "inspect", "samm", layouts.samm(tmp_path), env=broken).stdout
    refused = subprocess.run([*command, "predict", __file__], env=broken, capture_output=True, text=True)
    assert refused.stderr.startswith("mer predict: OpenCV cannot be loaded (libGL") and refused.returncode == 1
