"""Even with --resume, no score or prediction of earlier code, data or settings passes for that of the edited ones."""

import importlib
import json
import os
import shutil
import sys
import time
from pathlib import Path

import pytest
import torch

from mer_lightning.models import Linear
from tests.helpers import rows, write_rows
from tests.own_model import MODEL, metrics

FOLD = "seed_0/held_out_drawn_s1"
EDITS = {
    "my_models.py": ('scaled(batch["map"])', 'scaled(batch["map"]) * 0'),
    "my_parts/scaling.py": ("* 1", "* 0"),
}


@pytest.fixture(autouse=True)
def resuming(project):
    project.flags.append("--resume")


@pytest.mark.parametrize("file", EDITS)
def test_an_edit_gets_a_new_default_folder_and_undoing_it_resumes_the_old_one(file, project, mer):
    mer("train", *project.flags, "--protocol.only=[s1]")
    project.edit(file, *EDITS[file])
    mer("train", *project.flags)
    mer("train", *project.flags, "--out=fresh")
    project.edit(file, *EDITS[file][::-1])
    before, after = project.default_folders()
    assert f"Run folder: {before}\n" in mer("train", *project.flags)
    assert rows(after / "predictions.csv") == rows(Path("fresh/predictions.csv")) != rows(before / "predictions.csv")
    assert f"code.{file}" in mer("compare", "runs")


@pytest.mark.parametrize("file", EDITS)
def test_a_named_folder_and_its_weights_refuse_an_edit_and_keep_the_old_code(file, project, faces, mer, refusal):
    mer("train", *project.flags, "--out=run", "--protocol.only=[s1]")
    predict = "predict", "run", faces[0].parent / "s1/clip1", "--cropped", "--json"
    before = mer(*predict)
    project.edit(file, *EDITS[file])
    assert f"{file} has been edited" in refusal("train", *project.flags, "--out=run")
    assert "was trained with other code" in refusal(*predict)
    assert "--trust_code" in refusal(*predict)
    assert mer(*predict, "--trust_code") == before


def test_comments_docstrings_layout_and_other_files_change_nothing(project, mer):
    mer("train", *project.flags, "--out=run")
    log = Path("run", FOLD, "log.txt").read_text()
    project.edit("my_models.py", '"""My model."""', '# A comment.\n\n"""Another docstring."""')
    project.edit("my_models.py", '("map",)', "(\n        'map',\n    )")
    project.edit("my_parts/scaling.py", "    return", '    """A first docstring."""\n    return')
    project.write("my_parts/unused.py", "x = 1")
    mer("train", *project.flags, "--out=run")
    assert Path("run", FOLD, "log.txt").read_text() == log


def test_a_module_edited_after_a_run_imported_it_must_be_reloaded(project, mer, refusal):
    mer("train", *project.flags, "--protocol.only=[s1]")
    Path("my_models.py").write_text(MODEL.replace(*EDITS["my_models.py"]))
    assert "edited after Python imported it" in refusal("train", *project.flags)
    importlib.reload(sys.modules["my_models"])
    assert "pooled" in mer("train", *project.flags)


def test_a_module_edited_between_its_import_and_the_first_run_must_be_reloaded(project, refusal, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    importlib.import_module("my_models")
    Path("my_models.py").write_text(MODEL.replace(*EDITS["my_models.py"]))
    os.utime("my_models.py", (time.time() + 1,) * 2)
    assert "edited after Python imported it" in refusal("train", *project.flags)


def test_a_setting_that_the_run_lacks_counts_unless_it_is_at_its_default(project, mer, refusal):
    mer("train", *project.flags, "--protocol.only=[s1]")
    (folder,) = project.default_folders()
    record = json.loads((folder / "run.json").read_text())
    del record["settings"]["model"]["init_args"]["width"], record["settings"]["protocol"]["validation"]
    (folder / "run.json").write_text(json.dumps(record))
    earlier = folder.rename(folder.with_name("maps_linear-01234567"))  # as a release without them would name it
    for flag in ("model.width", "protocol.validation"):
        value = 5 if flag == "model.width" else 0.5
        assert f"{flag} is {value}, but this folder was trained with it unset" in refusal(
            "train", *project.flags, f"--{flag}={value}", f"--out={earlier}"
        )
    assert f"Run folder: {earlier}\n" in mer("train", *project.flags)


def test_edited_labels_get_a_new_default_folder_and_are_named_in_a_used_one(project, own_faces, mer, refusal):
    command = "train", *project.flags, f"--data.root={own_faces}"
    mer(*command)
    table = rows(own_faces)
    write_rows(own_faces, [table[0] | {"label": table[1]["label"]}, *table[1:]])
    mer(*command)
    before, after = project.default_folders()
    assert metrics(before)["confusion"] != metrics(after)["confusion"]
    assert "its labels differ" in refusal(*command, f"--out={before}")


def test_a_file_that_a_setting_names_is_part_of_the_model(project, mer, refusal):
    project.edit("my_models.py", "width: int = 4", 'width: int = 4, table: str = ""')
    Path("table.txt").write_text("1")
    mer("train", *project.flags, "--model.table=table.txt", "--out=run")
    Path("table.txt").write_text("2")
    assert "table.txt in model.table has been edited" in refusal(
        "train", *project.flags, "--model.table=table.txt", "--out=run"
    )


def test_a_release_can_say_that_a_models_numbers_have_changed(project, faces, mer, refusal, monkeypatch):
    command = "train", *project.flags[:3], *project.flags[4:]
    mer(*command)
    monkeypatch.setattr(Linear, "revision", 2)
    mer(*command)
    before, _ = project.default_folders()
    assert "Linear gives other results in this release" in refusal(*command, f"--out={before}")
    assert "prediction" in mer("predict", before, faces[0].parent / "s1/clip1", "--cropped")


def test_folds_are_adopted_only_by_the_run_that_made_them(project, faces, mer, refusal):
    mer("train", *project.flags, "--out=a")
    mer("train", *project.flags, "--model.lr=0.1", "--out=b")
    Path("a/run.json").unlink()
    assert "did not make" in refusal("train", *project.flags, "--model.lr=0.1", "--out=a")
    log = Path("a", FOLD, "log.txt").read_text()
    mer("train", *project.flags, "--out=a")
    assert Path("a", FOLD, "log.txt").read_text() == log

    shutil.copy(Path("b", FOLD, "model.ckpt"), Path("a", FOLD))
    assert "different runs" in refusal("predict", "a", faces[0].parent / "s1/clip1", "--cropped")
    for other in (Path("b", FOLD), Path("a/seed_0/held_out_drawn_s2")):
        shutil.copytree(other, Path("a", FOLD), dirs_exist_ok=True)
        assert f"folds of another run: {FOLD}." in refusal("train", *project.flags, "--out=a")
    Path("a/metrics.json").unlink()
    assert "partial: 2 of 3" in mer("compare", "a")
    assert "1 foreign" in mer("status", "a")


def test_a_checkpoint_records_what_made_it_and_names_nobody(project, mer):
    mer("train", *project.flags, "--out=run")
    record = torch.load(Path("run", FOLD, "model.ckpt"))["mer_lightning"]
    assert record["made_by"]["settings"]["model.width"] == 4
    assert record["made_by"]["code"].keys() == {"my_models.py", "my_parts/scaling.py"}
    assert "s2" not in str(record) and len(record["seen"]["people"]) == 2


def test_a_sweep_refuses_edits_and_a_runs_folder_and_mends_a_lost_trial(project, own_faces, mer, refusal):
    Path("s.yaml").write_text("method: grid\nparameters: {model.lr: {values: [0.01, 0.02]}}")
    command = "sweep", "s.yaml", *project.flags, f"--data.root={own_faces}"
    printed = mer(*command, "--out=sweep")
    trial = max(Path("sweep").glob("*/"))
    assert "holds a run" in refusal(*command, f"--out={trial}")
    assert "holds a sweep" in refusal("train", *project.flags, "--out=sweep")
    shutil.rmtree(trial)
    assert mer(*command, "--out=sweep") == printed
    project.edit("my_parts/scaling.py", "* 1", "* 2")
    assert "scaling.py has been edited" in refusal(*command, "--out=sweep")
    project.edit("my_parts/scaling.py", "* 2", "* 1")
    write_rows(own_faces, [row | {"apex": 5} for row in rows(own_faces)])
    assert "its marks" in refusal(*command, "--out=sweep")


def test_runs_that_read_other_marks_or_frames_are_marked(project, own_faces, mer):
    command = "train", *project.flags, f"--data.root={own_faces}"
    table = rows(own_faces)
    mer(*command, "--out=first")
    write_rows(own_faces, [table[0] | {"apex": 5}, *table[1:]])
    mer(*command, "--out=marks")
    write_rows(own_faces, table)
    clip = own_faces.parent / table[0]["path"]
    shutil.copy(clip / "001.png", clip / f"{int(table[0]['apex']):03}.png")
    mer(*command, "--out=frames")
    assert "offsets or rates than first" in mer("compare", "first", "marks")
    assert "other pixels" in mer("compare", "first", "frames")


@pytest.mark.parametrize(
    "loading",
    [
        'scaled = importlib.import_module(f"my_parts.{NAME}").scaled',
        'scaled = runpy.run_path("my_parts/scaling.py")["scaled"]',
    ],
)
def test_a_module_that_is_loaded_by_a_computed_name_counts(loading, project, mer, refusal):
    project.edit("my_models.py", "from my_parts.scaling import scaled", loading)
    project.edit("my_models.py", "from torch", 'import importlib, runpy\nNAME = "scaling"\nfrom torch')
    mer("train", *project.flags, "--out=run")
    mer("train", *project.flags, "--out=run")  # the run's own copy of the code is no part of it
    project.edit("my_parts/scaling.py", "* 1", "* 0")
    assert "my_parts/scaling.py has been edited" in refusal("train", *project.flags, "--out=run")
