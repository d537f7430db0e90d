"""What the image and its Compose services must give a run."""

import re

import yaml

from tests.helpers import ROOT


def test_compose_passes_the_server_and_every_root_that_a_shipped_sweep_needs():
    needed = {name for path in ROOT.glob("sweeps/*.yaml") for name in re.findall(r"MER_\w+_ROOT", path.read_text())}
    for service in yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"].values():
        assert needed | {"WANDB_BASE_URL"} <= service["environment"].keys()


def test_the_image_does_not_let_torch_ask_for_a_compiler():
    assert "TORCH_DISABLE_NATIVE_JIT=1" in (ROOT / "docker/Dockerfile").read_text()
