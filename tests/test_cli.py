import json
import os
import subprocess
import sys
import zipfile

import pytest

from mer_lightning.cli import main
from tests.helpers import MER, ROOT, run


def test_the_demo_from_a_built_wheel_outside_the_checkout(tmp_path):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    code = "import mer_lightning.cli as c; print(c.__file__); c.main(['demo'])"
    result = run(sys.executable, "-c", code, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")})
    assert result.stdout.startswith(str(tmp_path / "site"))
    assert "only that the pipeline works" in result.stdout
    assert json.loads((tmp_path / "runs/demo/metrics.json").read_text())["uf1"] > 0.6
    assert (tmp_path / "runs/demo/report.html").exists()


def test_a_name_that_the_locale_cannot_print_is_no_crash(tmp_path):
    (tmp_path / "v.mp4").touch()
    (tmp_path / "manifest.csv").write_text("path,subject,label\nv.mp4,1,喜び\n", encoding="utf-8")
    assert (
        "1 clips" in run(*MER, "inspect", "manifest", tmp_path, env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout
    )


def test_evaluate_asks_for_a_missing_model(capsys):
    with pytest.raises(SystemExit):
        main(["evaluate", "--data.root", "clips.csv"])
    assert "name the model first" in capsys.readouterr().err


def test_builtin_as_the_model_to_train_names_its_preset(faces, refusal):
    assert "--config finetune" in refusal("train", "--model=builtin", f"--data.root={faces[0]}")


def test_a_mistyped_flag_is_refused_before_torch_is_imported():
    words = sys.executable, "-X", "importtime", "-m", "mer_lightning", "train", "--trainer.max_epoch", "3"
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert "Did you mean trainer.max_epochs?" in done.stderr and " torch\n" not in done.stderr
