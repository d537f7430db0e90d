"""The README's commands work for a newcomer, who gets the wheel and the newest versions that it allows."""

import csv
import io
import json
import os
import re
import shlex
import shutil
import sys

import pytest

from tests.helpers import ROOT, run

pytestmark = pytest.mark.skipif("MER_TEST_INSTALL" not in os.environ, reason="MER_TEST_INSTALL is not set")

# As pyproject.toml's `filterwarnings`, for every process of the new environment.
DEPRECATIONS_FAIL = "import warnings; " + "; ".join(
    f"warnings.filterwarnings('error', category={name}, module='mer_lightning')"
    for name in ("DeprecationWarning", "PendingDeprecationWarning", "FutureWarning")
)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The folder of programs of a new environment. Only torch is pinned there, since another one is 3 GB to fetch."""
    folder = tmp_path_factory.mktemp("newcomer")
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT)
    run(sys.executable, "-m", "venv", folder / "venv")
    pinned = re.findall(r"^torch(?:vision)?==.*", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    run(folder / "venv/bin/pip", "install", "--no-compile", *folder.glob("*.whl"), *pinned, timeout=1800)
    (packages,) = folder.glob("venv/lib/*/site-packages")
    (packages / "deprecations.pth").write_text(DEPRECATIONS_FAIL)
    yield folder / "venv/bin"
    shutil.rmtree(folder)


def test_the_readmes_commands_on_a_real_video_and_real_maps(installed, real_data, own_faces):
    here = own_faces.parent
    own_faces.rename(here / "clips.csv")
    shutil.copy(real_data / "videos/single_face.mp4", here / "interview.mp4")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def mer(*words):
        return run(installed / "mer", *words, cwd=here, env=environment).stdout

    first_screen = re.search(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    commands = [shlex.split(line, comments=True)[1:] for line in first_screen.splitlines() if line.startswith("mer ")]
    printed = {words[0]: mer(*words) for words in commands}
    assert [event["prediction"] for event in csv.DictReader(io.StringIO(printed["spot"]))] == ["positive"]
    assert "pooled" in printed["train"]

    mer("train", "--config=maps_best", f"--data.root={real_data}/megc2019", "--wandb.mode=offline", "--out=best")
    assert json.loads((here / "best/metrics.json").read_text())["uf1"] == pytest.approx(0.759, abs=0.01)
    assert list(here.glob("best/wandb/offline-run-*"))

    checks = json.loads(mer("doctor", "--json"))["checks"]
    assert {check["name"]: check["status"] for check in checks}["video"] == "ok"
