"""The code in the README, the manual and the notebook runs as it is written."""

import json
import re
import runpy
import shlex
import shutil
import sys
from contextlib import nullcontext

import nbformat
import pytest
from nbclient import NotebookClient

from benchmarks.reference import make_pages
from tests.helpers import ROOT, program, rows, run, write_rows

OWN_METHOD = ROOT / "examples/own_method.py"


@pytest.fixture
def here(faces, tmp_path, monkeypatch):
    """The current folder of a reader, with `clips.csv` and the folders `clips/`."""
    table = [row | {"path": f"clips/{row['subject']}/{row['label']}_{i}"} for i, row in enumerate(rows(faces[0]))]
    for row, original in zip(table, rows(faces[0]), strict=True):
        shutil.copytree(faces[0].parent / original["path"], tmp_path / row["path"])
    write_rows(tmp_path / "clips.csv", [row | {"valence": number % 3} for number, row in enumerate(table)])
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    for name in [name for name in sys.modules if name.startswith("my_")]:
        del sys.modules[name]


def write_files(page):
    for name, code in re.findall(r"```python\n# (\S+)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        with open(name, "w") as file:  # noqa: PTH123
            file.write(code)


def test_the_extending_page(here, monkeypatch, mer):
    write_files("docs/extending.md")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL)
    for command in "".join(blocks).replace("\\\n", "").splitlines():
        assert "clips" in mer(*shlex.split(command)[1:])
    sizes = {path.parent.name: len(rows(path)) for path in here.glob("runs/*/predictions.csv")}
    assert sizes.pop("holdout") == 3
    assert set(sizes.values()) == {9}
    held_out = next(row for row in rows(here / "runs/mine/predictions.csv") if row["clip"] == "positive_0")
    command = "predict", f"runs/mine/seed_0/{held_out['fold']}", "clips/s1/positive_0", "--cropped", "--json"
    (predicted,) = json.loads(mer(*command, f"--apex={len(list(here.glob('clips/s1/positive_0/*'))) // 2}"))
    for name, probability in predicted["probabilities"].items():
        assert probability == pytest.approx(float(held_out[f"p_{name}"]), abs=1e-6)
    monkeypatch.syspath_prepend(here)
    assert "test/uf1" in runpy.run_path("plain.py")["trainer"].callback_metrics


def test_the_recipes(here, mer):
    write_files("docs/recipes.md")
    for command in re.findall(r"^mer (.*)", (ROOT / "docs/recipes.md").read_text(), re.MULTILINE):
        mer(*shlex.split(command), "--trainer.max_epochs=3")
    tables = {path.read_text() for path in here.glob("runs/*/predictions.csv")}
    assert len(tables) == 6


def test_the_tutorial_to_a_table(tmp_path, monkeypatch, mer):
    monkeypatch.chdir(tmp_path)
    write_files("docs/tutorial-table.md")
    runpy.run_path("draw.py")
    page = (ROOT / "docs/tutorial-table.md").read_text().replace("\\\n", "")
    for command in re.findall(r"^mer (?!.*/data/SAMM)(.*)", page, re.MULTILINE):
        mer(*shlex.split(command))
    del sys.modules["my_net"]
    scores = dict(re.findall(r"^(STSTNet|Ours) & \D*([\d.]+)", (tmp_path / "table.tex").read_text(), re.MULTILINE))
    assert {name: float(uf1) for name, uf1 in scores.items()} == pytest.approx({"STSTNet": 0.94, "Ours": 0.94}, abs=0.1)


def test_the_tutorial_on_spotters(tmp_path, monkeypatch, mer):
    monkeypatch.chdir(tmp_path)
    write_files("docs/tutorial-spotter.md")
    runpy.run_path("draw.py")
    for command in re.findall(r"^mer (.*)", (ROOT / "docs/tutorial-spotter.md").read_text().replace("\\\n", ""), re.M):
        mer(*shlex.split(command))
    del sys.modules["my_spotter"]
    scores = dict(re.findall(r"^(\w+) & \D*([\d.]+)", (tmp_path / "table.tex").read_text(), re.MULTILINE))
    assert scores.keys() >= {"Rules", "SOFTNet", "TCN", "Ours"}
    assert min(float(scores[name]) for name in ("SOFTNet", "TCN", "Ours")) > 0.3
    assert json.loads((tmp_path / "runs/mine/metrics.json").read_text())["videos"] == 20


def test_the_api_page(here):
    write_files("docs/api.md")
    names = runpy.run_path("api_example.py")
    assert names["run"].metrics["n"] == 9
    assert sorted(names["trials"]["model.svc__C"]) == [0.1, 10]


def test_the_notebook_in_a_real_kernel(tmp_path):
    notebook = nbformat.read(ROOT / "examples/own_model.ipynb", 4)
    again = (
        'same = {"data.root": manifest, "model.lr": 0.01}\n'
        "assert mer.train(settings=same, model=TwoStream, out=network.folder, resume=True).metrics == network.metrics"
    )
    notebook.cells += [nbformat.v4.new_code_cell(code) for code in (again, 'assert network.metrics["uf1"] > 0.6')]
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    shown = json.dumps(notebook.cells[4].outputs)
    assert "<progress" in shown and "Folds 5/5" in shown


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    """The folder of tables and figures that examples/own_method.py writes. Only its last line needs pdflatex."""
    ending = nullcontext() if shutil.which("pdflatex") else pytest.raises(FileNotFoundError, match="pdflatex")
    folder = tmp_path_factory.mktemp("own_method")
    with pytest.MonkeyPatch.context() as patch, ending:
        patch.chdir(folder)
        patch.setattr(sys, "argv", [str(OWN_METHOD), "--folds=2", "--epochs=1"])
        runpy.run_path(str(OWN_METHOD), run_name="__main__")
    return folder / "runs/own_method/paper"


def test_the_method_takes_under_60_lines():
    assert len(OWN_METHOD.read_text().splitlines()) < 60


def test_the_method_is_ablated_part_by_part(paper):
    text = re.sub(r" \(\d folds? collapsed\)", "", (paper / "ablation.md").read_text())  # as some do in one epoch
    caption, _, *lines = text.splitlines()
    header, _, *table = ([cell.strip() for cell in line.split("|")[1:5]] for line in lines if line.startswith("|"))
    assert "Means over 3 seeds" in caption
    assert header == ["method", "focal loss", "onset", "action units"]
    assert table == [
        ["full method", "✓", "✓", "✓"],
        ["without focal loss", "", "✓", "✓"],
        ["without onset", "✓", "", "✓"],
        ["without action units", "✓", "✓", ""],
    ]


def test_a_run_without_units_has_no_empty_row_among_their_scores(paper):
    assert not re.search(r"^without[^&\n]*(& +)+\\\\$", (paper / "results_table.tex").read_text(), re.MULTILINE)


def test_the_methods_pdf(paper):
    program("pdflatex")
    text = " ".join(run("pdftotext", "-layout", paper / "results.pdf", "-").stdout.split())
    assert text.startswith("Results")
    assert "Table 1: Ablation" in text
    assert re.search(r"full method (\(.*?\) )?\S \S \S [01]\.\d{3}", text)
    assert "FLOPs" in text
    assert re.search(r"full method( \([^)]*\))?, seed 0", text)  # the embeddings' title
    assert "95% interval over subjects" not in text  # two subjects give none
    assert "Overfull" not in (paper / "results.log").read_text(errors="replace")


def test_links_outside_the_manual_lead_somewhere():
    """`make docs` checks those in docs/."""
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md"]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], anchor


def test_the_page_on_two_stages(here):
    write_files("docs/two-stages.md")
    assert runpy.run_path("two_stages.py")["second"].trained_on == "drawn, from weights trained on drawn"


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="argparse words its help differently in each Python")
def test_the_reference_is_current():
    for path, text in make_pages().items():
        assert path.read_text() == text, "run python -m benchmarks.reference"
