"""After an edit, no score or prediction of the earlier code, data or settings passes for the new one's."""

import importlib
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
import torch

from mer_lightning import own_code
from mer_lightning.models import Linear
from tests.helpers import MER, rows, run, write_rows
from tests.own_model import MODEL, SCALING, metrics

FOLD = "seed_0/held_out_drawn_s1"
EDITS = {
    "my_models.py": ('scaled(batch["map"])', 'scaled(batch["map"]) * 0'),
    "my_parts/scaling.py": ("* 1", "* 0"),
}


@pytest.mark.parametrize("file", EDITS)
def test_an_edit_gets_a_new_default_folder_and_undoing_it_gets_the_old_one(file, project, mer):
    mer("train", *project.flags)
    project.edit(file, *EDITS[file])
    mer("train", *project.flags)
    mer("train", *project.flags, "--out=fresh")
    before, after = project.default_folders()
    assert rows(after / "predictions.csv") == rows(Path("fresh/predictions.csv")) != rows(before / "predictions.csv")
    assert f"Run folder: {after}\n" in mer("train", *project.flags)
    project.edit(file, *EDITS[file][::-1])
    assert f"Run folder: {before}\n" in mer("train", *project.flags)
    assert f"code.{file}" in mer("compare", "runs")


@pytest.mark.parametrize("file", EDITS)
def test_a_named_folder_and_its_weights_refuse_an_edit_and_keep_the_old_code(file, project, faces, mer, refusal):
    mer("train", *project.flags, "--out=run", "--protocol.only=[s1]")
    predict = "predict", "run", faces[0].parent / "s1/clip1", "--cropped", "--json"
    before = mer(*predict)
    project.edit(file, *EDITS[file])
    assert f"{file} has been edited" in refusal("train", *project.flags, "--out=run")
    assert f"{file} has been edited" in refusal(*predict)
    if file == "my_models.py":
        assert "PYTHONPATH=" in refusal(*predict)
        assert run(*MER, *predict, env=os.environ | {"PYTHONPATH": "run/code"}).stdout == before


def test_comments_docstrings_layout_and_other_files_change_nothing(project, mer):
    mer("train", *project.flags, "--out=run")
    log = Path("run", FOLD, "log.txt").read_text()
    project.edit("my_models.py", '"""My model."""', '# A comment.\n\n"""Another docstring."""')
    project.edit("my_models.py", '("map",)', "(\n        'map',\n    )")
    project.edit("my_parts/scaling.py", "    return", '    """A first docstring."""\n    return')
    project.write("my_parts/unused.py", "x = 1")
    mer("train", *project.flags, "--out=run")
    assert Path("run", FOLD, "log.txt").read_text() == log


def test_a_module_edited_or_patched_after_its_import_is_not_taken_for_its_file(project, mer, refusal):
    project.edit("my_parts/scaling.py", SCALING, "SCALE = 1\n" + SCALING.replace("* 1", "* SCALE"))
    module = importlib.import_module("my_models")
    Path("my_models.py").write_text(MODEL.replace(*EDITS["my_models.py"]))
    assert "edited after Python imported it" in refusal("train", *project.flags)
    importlib.reload(module)
    mer("train", *project.flags, "--out=run")
    sys.modules["my_parts.scaling"].SCALE = 2
    assert "scaling.py has been edited" in refusal("train", *project.flags, "--out=run")


def test_a_class_of_a_notebook_is_known_by_what_it_reaches(project):
    cell = MODEL.replace("        from my_parts.scaling import scaled\n", "")
    edits = [
        cell + SCALING.replace("* 1", "* SCALE") + "SCALE = 1",
        cell.replace("batch):", "batch):\n        'A docstring.'  # and a comment") + "unrelated = 5",
        "SCALE = 2",
        "SCALE = 1",
        "def scaled(maps): return maps * SCALE",
        cell.replace("width: int = 4", "width: int = 5"),
    ]
    flags = [flag.replace("my_models", "__main__") for flag in project.flags]
    script = f"from mer_lightning.cli import main\nfor cell in {edits!r}:\n exec(cell)\n main({['train', *flags]!r})"
    printed = run(sys.executable, "-c", script).stdout
    folders = [line for line in printed.splitlines() if line.startswith("Run folder")]
    assert [folders.index(folder) for folder in folders] == [0, 0, 2, 0, 4, 5]


def test_a_setting_that_the_run_lacks_counts_unless_it_is_at_its_default(project, mer, refusal):
    mer("train", *project.flags)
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
    assert record["code"].keys() == {"my_models.py", "my_parts/scaling.py"}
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
    assert "other onsets, apexes" in mer("compare", "first", "marks")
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


def code_now(cls):
    own_code.forget()
    return own_code.code_of(cls)


def test_values_set_from_outside_count_and_a_modules_own_records_do_not(project):
    counting = "        global calls\n        calls += 1\n        return"
    project.edit("my_models.py", "        return", counting)
    project.edit(
        "my_models.py", "class Net(Classifier):", "calls = 0\noptions = {'a': 1}\nclass Net(Classifier):\n    s = 1"
    )
    module = importlib.import_module("my_models")
    hashes = [code_now(module.Net).hashes]
    for change in ("module.calls = 5", "module.options['a'] = 2", "module.Net.s = 2"):
        exec(change)
        hashes.append(code_now(module.Net).hashes)
    assert [hashes.index(one) for one in hashes] == [0, 0, 2, 3]


def test_reloading_a_helper_leaves_its_importer_stale_and_an_edited_attribute_is_seen_at_once(project):
    project.edit(
        "my_models.py", "class Net(Classifier):", "from my_parts.size import S\nclass Net(Classifier):\n    s = 1"
    )
    project.write("my_parts/size.py", "S = 1")
    module = importlib.import_module("my_models")
    Path("my_models.py").write_text(Path("my_models.py").read_text().replace("s = 1", "s = 2"))
    assert [path.name for path in code_now(module.Net).stale] == ["my_models.py"]
    assert not code_now(importlib.reload(module).Net).stale
    Path("my_parts/size.py").write_text("S = 2")
    assert [path.name for path in code_now(module.Net).stale] == ["size.py"]
    importlib.reload(sys.modules["my_parts.size"])
    assert [path.name for path in code_now(module.Net).stale] == ["my_models.py"]
    assert not code_now(importlib.reload(module).Net).stale


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("slice(0, 2)", "slice(0, 26)"),
        ("torch.float32", "torch.int32"),
        ("torch.distributions.Normal(0.0, 1.0)", "torch.distributions.Normal(0.0, 5.0)"),
        ("torch.eye(2).to_sparse()", "torch.ones(2, 2).to_sparse()"),
        ("torch.nn.LeakyReLU(0.1)", "torch.nn.LeakyReLU(0.2)"),
        ("Slots(1)", "Slots(2)"),
        ("logging.getLogger('a')", "logging.getLogger('b')"),
    ],
)
def test_a_notebooks_class_changes_with_any_value_that_it_reads(first, second):
    cells = "import dataclasses, logging, torch\n@dataclasses.dataclass(slots=True)\nclass Slots:\n    a: int\n"
    cells += "losses = []\nclass Net:\n    def forward(self):\n        losses.append(VALUE)\n"
    notebook, hashes = {"__name__": "__main__"}, []
    for value in (first, first, second):
        exec(f"{cells}VALUE = {value}\n" + "Net().forward()\n" * len(hashes), notebook)
        hashes.append(code_now(notebook["Net"]).hashes)
    assert hashes[0] == hashes[1] != hashes[2]
