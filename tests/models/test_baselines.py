import json

import cv2
import numpy as np
import pytest

from tests.helpers import save_image


@pytest.mark.parametrize("preset", ["maps_ststnet", "maps_linear", "maps_best"])
def test_each_map_preset_learns_where_the_motion_is(preset, tmp_path, mer, refusal):
    rng, listed = np.random.default_rng(0), []
    for i in range(36):
        subject, label, image = f"s{i // 9 + 1:02}", i % 3, rng.integers(90, 140, (28, 28, 3), np.uint8)
        cv2.circle(image, (14, 5 + 9 * label), 4, (200, 255, 128), -1)
        last = save_image(tmp_path / "norm_u_v_os" / f"{subject}_c{i} .png", image)
        listed.append(f"smic,{subject},c{i},{label}")
    (tmp_path / "combined_3class_gt.csv").write_text("\n".join(listed))
    run = tmp_path / "run"
    mer(
        "train",
        f"--config={preset}",
        f"--data.root={tmp_path}",
        "--data.batch_size=8",
        *["--model.steps=5"] * (preset == "maps_best"),
        "--protocol.only=[s4]",
        f"--out={run}",
    )
    assert json.loads((run / "metrics.json").read_text())["uf1"] == 1
    assert json.loads(mer("predict", run, last, "--json"))[0]["prediction"] == "surprise"
    assert "could not be classified" in refusal("predict", run, tmp_path / "norm_u_v_os")
