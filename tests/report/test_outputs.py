"""We replace only what we wrote, and two results never share a file."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from PIL import Image

import mer_lightning as api
from mer_lightning import progress
from mer_lightning.errors import UserError
from mer_lightning.io.outputs import DefaultPage, Output
from tests.helpers import parse, run, save_video, texture
from tests.report.invented import invent_run

TEXTS = {".html": b"<p>a</p>", ".md": b"# a\n", ".tex": b"a\n", ".csv": b'a,b\n1,"x\ny"\n2,z\n', ".onnx": b"\x08\x09"}
SUFFIXES = [*TEXTS, ".pdf", ".svg", ".png"]
THEIRS = "my thesis\n"


def content(suffix):
    if suffix in TEXTS:
        return TEXTS[suffix]
    figure, file = Figure((1, 1)), io.BytesIO()
    figure.text(0.2, 0.5, "shown")
    figure.savefig(file, format=suffix[1:])
    return file.getvalue()


def theirs(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(THEIRS)
    return path


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    config = parse(["--config=maps_linear"])
    for name in ("best", "lr0.004", "lr0.001", "a/net", "b/net", "c/Net"):
        invent_run(config, folder / name, 1 if name == "best" else 0.3, subjects=3)
    return folder


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_our_file_is_renewed_in_a_copy_of_its_folder_which_holds_nothing_else(suffix):
    Output(Path(f"one/a{suffix}"), "figures").write(content(suffix))
    shutil.copytree("one", "two", copy_function=shutil.copyfile)
    Output(Path(f"two/a{suffix}"), "figures").write(content(suffix))
    assert names(Path("two")) == [f"a{suffix}"]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("edit", [lambda text: b"x" + text[1:], lambda text: text + b"x"])
def test_our_file_is_theirs_once_it_is_edited(suffix, edit):
    output = Output(Path(f"a{suffix}"), "figures")
    edited = edit(output.write(content(suffix)).read_bytes())
    output.path.write_bytes(edited)
    with pytest.raises(UserError, match=f"a{suffix} has been edited"):
        output.write(content(suffix))
    assert output.path.read_bytes() == edited


def test_line_ends_that_git_has_converted_are_no_edit():
    output = Output(Path("a.tex"), "figures")
    output.path.write_bytes(output.write("a\nb\n").read_bytes().replace(b"\n", b"\r\n"))
    assert output.write("new\n").read_text().startswith("new")


def test_a_link_stays_a_link_and_protects_its_target():
    Path("table.tex").symlink_to(theirs(Path("paper/thesis.tex")))
    with pytest.raises(UserError, match="left alone"):
        Output(Path("table.tex"), "comparison").check()
    Path("paper/thesis.tex").unlink()
    for text in ("first\n", "second\n"):
        Output(Path("table.tex"), "comparison").write(text)
    assert Path("paper/thesis.tex").read_text().startswith("second")


def test_a_sealed_picture_is_the_same_picture():
    path = Output(Path("a.png"), "figures").write(content(".png"))
    Image.open(path).verify()
    assert np.array_equal(Image.open(path), Image.open(io.BytesIO(content(".png"))))


def test_a_sealed_pdf_is_read_without_complaint():
    read = run("pdftotext", Output(Path("a.pdf"), "figures").write(content(".pdf")), "-")
    assert (read.stdout.strip(), read.stderr) == ("shown", "")


def test_a_sealed_csv_has_the_same_cells_and_one_more_column():
    table = pd.read_csv(Output(Path("a.csv"), "comparison").write(content(".csv")))
    assert table.drop(columns="written_by").equals(pd.read_csv(io.BytesIO(content(".csv"))))


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("report.html", "compare absent"),
        ("thesis.tex", "compare absent --out thesis.tex"),
        ("clips.csv", "compare absent --out clips.csv"),
        ("model.onnx", "export absent"),
        ("why.html", "explain absent --out why.html"),
        ("page.html", "spot absent.mp4 --out page.html"),
        ("page.html", "inspect manifest {faces} --preview page.html"),
        ("mine/report.html", "sweep maps_svm --out mine"),
        ("mine/sweep.json", "sweep maps_svm --out mine"),
        ("mine/trials.log", "sweep maps_svm --out mine"),
        ("mine/report.md", "reproduce megc2019 --out mine"),
        ("mine/answers.csv", "reproduce megc2019 --out mine"),
        ("mine/report.html", "reproduce megc2019 --out mine"),
    ],
)
def test_a_file_of_the_users_stops_a_command_before_its_work(file, command, faces, refusal):
    theirs(Path(file))
    assert f"{file} is not a file that" in refusal(*(word.format(faces=faces[0]) for word in command.split()))
    assert Path(file).read_text() == THEIRS


def test_figures_name_all_the_files_in_their_way_and_write_none(runs, refusal):
    files = [theirs(Path("paper", name)) for name in ("confusion.pdf", "results.tex")]
    message = refusal("compare", runs / "best", "--figures=paper")
    assert all(str(file) in message for file in files)
    assert sorted(path for path in Path().rglob("*") if path.is_file()) == files


def test_a_table_and_the_figures_do_not_share_a_file(runs, refusal):
    assert "Two results" in refusal("compare", runs / "best", "--figures=paper", "--out=paper/results.tex")


@pytest.mark.parametrize("name", ["report.html", "predictions.csv", "seed_0/held_out_s0/train.csv"])
def test_a_comparison_takes_no_name_of_a_runs_own_files(name, runs, refusal):
    assert "would be lost" in refusal("compare", runs, f"--out={runs / 'best' / name}")


def test_one_commands_page_is_not_replaced_by_anothers(runs, refusal):
    Output(Path("page.html"), "spot").write("<p>events</p>")
    assert "written by mer spot" in refusal("compare", runs, "--out=page.html")


def test_each_run_has_its_own_figure_and_only_those_of_runs_that_are_gone_are_removed(runs):
    paper = Path("paper")
    api.compare(runs, figures=paper)
    assert len({path.name.casefold() for path in paper.glob("confusion*.svg")}) == 6
    edited, copied = sorted(paper.glob("confusion_lr*.svg"))
    edited.write_text(edited.read_text().replace("predicted", "answered"))
    kept = [edited, Path(shutil.copy(copied, paper / "figure_2.svg")), theirs(paper / "confusion_mine.pdf")]
    api.compare(runs / "best", figures=paper)
    api.compare(runs / "best", figures="fresh")
    assert names(paper) == sorted([*names(Path("fresh")), *(path.name for path in kept)])


def test_videos_of_one_name_keep_a_page_each_also_when_the_project_has_moved(tmp_path, monkeypatch, mer):
    for person in ("p1", "p2"):
        save_video(Path(f"project/{person}/interview.avi"), [texture(96, 80).astype(np.uint8)] * 12)
    for folder, people in (("project", ("p1", "p2")), ("moved", ("p2", "p1"))):
        monkeypatch.chdir((tmp_path / "project").rename(tmp_path / folder))
        for person in people:
            mer("spot", f"{person}/interview.avi", "--cropped")
        pages = {path.name: "p2/interview.avi" in path.read_text() for path in Path().glob("*.html")}
        assert pages == {"interview.avi.spot.html": False, "p2_interview.avi.spot.html": True}


def test_default_names_differ_in_more_than_case_and_step_aside_for_the_users_files(capsys):
    progress.show_messages()
    theirs(Path("run.explain.html"))
    sources = "a/run", "x/a/run", "y/a/run", "a/Run"
    pages = [DefaultPage.about(Path(source), "explain").write(source) for source in sources * 2]
    assert pages[:4] == pages[4:]
    assert len({name.casefold() for name in names(Path())}) == 5
    assert Path("run.explain.html").read_text() == THEIRS
    said = " ".join(capsys.readouterr().err.split())
    assert f"run.explain.html is taken by another file, so this one is saved as {pages[0]}." in said


def unsealed_page():
    """The comparison page of release 0.1.0, with its scripts emptied."""
    return (Path(__file__).with_name("unsealed_page.html")).read_text()


def test_a_page_from_before_the_seals_is_renewed(runs, mer):
    Path("report.html").write_text(unsealed_page().replace("<script>", "<script>const DATA = {};"))
    mer("compare", runs / "best")
    assert '"name":"best"' in Path("report.html").read_text()


def test_a_page_from_before_the_seals_is_theirs_once_it_is_edited(runs, refusal):
    Path("report.html").write_text(unsealed_page().replace("Comparison of runs", "Chapter 4"))
    assert "left alone" in refusal("compare", runs / "best")
