"""The comparison page and a run's report, in Chromium."""

from itertools import combinations
from xml.etree import ElementTree

import pandas as pd
import pytest

import mer_lightning as mer
from mer_lightning.io.outputs import Output
from mer_lightning.runs.sweep_folder import write_sweep
from tests.helpers import parse
from tests.report.invented import invent_run

BEST_TRIAL = "DS3DCNN, α = 20, λ = 15"


@pytest.fixture(scope="module")
def written(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    files = [folder / f"all.{suffix}" for suffix in ("html", "csv", "md", "tex")]
    mer.compare(study / "runs", study / "cut", out=files, trials=True)
    return folder


@pytest.fixture
def page(written, browse):
    return browse(written / "all.html")


def names(page):
    return page.locator(".board").first.locator("tbody td:nth-child(4)").all_inner_texts()


def downloaded(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value.path().read_text()


def test_exports_are_the_files_whatever_the_filter(page, written):
    page.get_by_label("Filter runs").fill("tuned")
    assert len(names(page)) == 4
    for suffix in ("csv", "md", "tex"):
        text = downloaded(page, page.locator(f"[data-export='.{suffix}']"))
        again = Output(written / f"downloaded/all.{suffix}", "comparison").write(text)
        assert again.read_text() == (written / f"all.{suffix}").read_text()


def test_the_screen_and_the_exports_have_the_same_rows_and_caption(page):
    caption, _, _, _, *lines = downloaded(page, page.locator("[data-export='.md']")).split("\n\n\n")[0].split("\n")
    rows = page.locator(".standard").first.locator("tbody tr").all_inner_texts()
    written = [line.replace("*", "")[2:-2].split(" | ") for line in lines[: len(rows)]]
    assert written == [row.split("\t") for row in rows]
    assert caption == page.locator(".caption").first.inner_text()
    assert "Tuned" in caption
    assert "2 seeds" in caption
    assert "corrected for selection" in "".join(rows)


def test_downloaded_charts_carry_names_marks_and_colour_labels(page):
    page.get_by_label(f"A: {BEST_TRIAL}").check()
    page.get_by_label("B: cut").check()

    def svg(part, number=0):
        chart = page.locator(f"#{part} .js-plotly-plot").nth(number)
        chart.hover()
        return downloaded(page, chart.locator(".modebar-btn").first)

    assert all(words in svg("curves") for words in (f"{BEST_TRIAL} (tuned)", "cut (partial"))
    assert all(words in svg("confusions", 1) for words in ("cut (partial", "share of the true class"))
    assert all(words in svg("subjects") for words in ("STSTNet", "(tuned)", ">accuracy<"))
    assert "sweep (tuned)" in svg("settings")
    legend, chart = (page.locator(part).first.bounding_box() for part in ("#curves .legend", "#curves .js-plotly-plot"))
    assert legend["height"] > 30 and chart["y"] <= legend["y"] <= chart["y"] + chart["height"] - legend["height"]


def test_the_page_speaks_of_seeds(page):
    page.get_by_label(f"B: {BEST_TRIAL}").check()
    verdict = page.inner_text("#verdict")
    assert all(words in verdict for words in ("B's 2 seeds spread by ±", "A has one seed", "21 comparisons"))
    assert "2 (± 0." in page.locator(".board").first.inner_text()
    assert "commonest answer" in page.inner_text("#disagreements")
    page.get_by_label("B: Linear").check()
    assert "commonest answer" not in page.inner_text("#disagreements")


def test_the_filter_and_the_picks_survive_reloading_and_back(page, written):
    page.get_by_label("A: SSSNet").check()
    page.get_by_label("B: Linear").check()
    page.get_by_label("Filter runs").fill("maps_")
    before = page.inner_text("#pair-title"), page.inner_text("#verdict"), names(page)
    assert before[0] == "A: SSSNet, against B: Linear"
    (written / "other.html").write_text("<link rel='icon' href='data:,'>")
    for leave_and_return in (page.reload, lambda: (page.goto((written / "other.html").as_uri()), page.go_back())):
        leave_and_return()
        assert (page.inner_text("#pair-title"), page.inner_text("#verdict"), names(page)) == before
        assert page.get_by_label("A: SSSNet").is_checked() and page.get_by_label("B: Linear").is_checked()
        assert page.get_by_label("Filter runs").input_value() == "maps_"


def test_the_filter_matches_whole_values_models_and_leaks(page):
    expected = {
        "trainer.max_epochs=1": ["STSTNet"],
        "model=STSTNet": ["STSTNet"],
        "leaked": ["SSSNet"],
        "α = 20, λ = 15.0": [BEST_TRIAL],
    }
    for words, runs in expected.items():
        page.get_by_label("Filter runs").fill(words)
        assert names(page) == runs and page.locator("#nothing").is_hidden()
    assert "against STSTNet" in page.locator(".board thead").first.inner_text()
    assert "first" not in page.locator("#boards").inner_text()
    page.get_by_label("Filter runs").fill("nothing like it")
    assert "No run matches" in page.inner_text("#nothing")


def test_any_name_pasted_from_a_table_finds_its_run(page):
    titles = page.locator(".standard").first.locator("tbody tr:first-child td:first-child").all_inner_texts()
    assert f"{BEST_TRIAL} (tuned)" in titles
    for name, title in zip(names(page), titles, strict=True):
        page.get_by_label("Filter runs").fill(title)
        assert names(page) == [name]


def test_an_address_with_an_unknown_run_shows_no_other_pair(page):
    page.evaluate("location.hash = 'A=elsewhere/gone&B=cut'")
    page.wait_for_selector("#unknown")
    assert "“elsewhere/gone” as A" in page.inner_text("#unknown")
    assert page.locator("#verdict").is_hidden()
    page.get_by_label("B: Linear").check()
    assert page.locator("#verdict").is_hidden()
    page.get_by_label("A: SSSNet").check()
    assert page.locator("#unknown").is_hidden()
    assert page.inner_text("#pair-title") == "A: SSSNet, against B: Linear"


@pytest.fixture(scope="module")
def lookalikes(tmp_path_factory):
    """A page of trials whose long names differ only in the middle, and whose scores are close; and a leaked table."""
    folder = tmp_path_factory.mktemp("lookalikes")
    for number, (middle, skill) in enumerate([(0.25, 0.9), (0.75, 0.9), (0.5, 0.1)]):
        settings = {"a_long_first_setting": 1 + (number == 2), "middle": middle, "the_long_last_setting": number // 2}
        trial = invent_run(parse(["--config=maps_linear"]), folder / f"sweep/{number}", skill, **settings)
    write_sweep(folder / "sweep")
    pd.read_csv(trial.folder / "predictions.csv").assign(split="train").to_csv(folder / "leaky.csv", index=False)
    mer.compare(folder / "sweep", folder / "leaky.csv", allow_leaks=True, out=folder / "page.html")
    return folder / "page.html"


def test_runs_with_long_similar_names_are_told_apart_in_every_download(lookalikes, browse):
    page = browse(lookalikes)
    a, b = ("".join(title.split()) for title in page.inner_text("#pair-title").split(", against "))
    files = []
    for chart in page.locator(".js-plotly-plot").all():
        chart.hover()
        with page.expect_download() as download:
            chart.locator(".modebar-btn").first.click()
        files.append(download.value.suggested_filename)
        text = "".join("".join(ElementTree.parse(download.value.path()).getroot().itertext()).split())
        assert (a in text, b in text) == {1: (True, False), 2: (False, True)}.get(len(files), (True, True))
    assert len(set(files)) == len(files) > 6


def test_on_a_phone_no_chart_is_blank_and_no_text_is_covered_or_cut_off(lookalikes, browse):
    page = browse(lookalikes)
    page.set_viewport_size({"width": 390, "height": 800})
    page.reload()
    assert page.locator("#subjects .hm image").bounding_box()["width"] > 250
    for chart in page.locator(".js-plotly-plot").all():
        boxes = chart.locator(".gtitle, .modebar, .legendtext, .annotation-text, .nsewdrag").evaluate_all(
            "nodes => nodes.map((node) => ({ ...node.getBoundingClientRect().toJSON(), kind: node.classList[0] }))"
        )
        assert all(0 <= box["left"] < box["right"] <= 390 for box in boxes)
        for one, other in combinations(boxes, 2):
            if {one["kind"], other["kind"]} != {"annotation-text", "nsewdrag"}:  # those lie within the plot
                across = min(one["right"], other["right"]) - max(one["left"], other["left"])
                down = min(one["bottom"], other["bottom"]) - max(one["top"], other["top"])
                assert min(across, down) <= 0, (one, other)


def test_a_leaked_table_is_said_to_be_leaked(lookalikes, browse):
    page = browse(lookalikes)
    page.get_by_label("B: leaky").check()
    assert page.inner_text("#verdict").startswith("B is not ranked (imported, leaked)")


def test_a_score_halfway_between_two_thousandths_reads_the_same_everywhere(tmp_path, browse):
    for name, right in (("one", 1), ("two", 2)):  # of each class's 16 clips
        rows = [
            (f"s{clip % 4}", f"{label}{clip}", "ab"[clip // 8], label, label if clip < right else wrong)
            for label, wrong in (("positive", "negative"), ("negative", "positive"))
            for clip in range(16)
        ]
        table = pd.DataFrame(rows, columns=["subject", "clip", "dataset", "label", "prediction"])
        table.assign(subject=table["dataset"] + table["subject"]).to_csv(tmp_path / f"{name}.csv", index=False)
    table = mer.compare(*tmp_path.glob("*.csv"), out=[tmp_path / "page.html", tmp_path / "table.md"])
    assert table["uf1"].tolist() == [0.125, 0.0625]
    page = browse(tmp_path / "page.html")
    for text in (page.inner_text(".standard"), page.inner_text("#verdict"), (tmp_path / "table.md").read_text()):
        assert "0.062" in text
        assert "0.063" not in text


def test_sorting_keeps_the_scroll_and_the_focus(page):
    page.set_viewport_size({"width": 600, "height": 800})
    button = page.locator(".board").first.get_by_role("button", name="model.domain_weight")
    button.focus()
    scroller = page.locator(".scroll").first
    scrolled = scroller.evaluate("node => node.scrollLeft")
    page.keyboard.press("Enter")
    assert scroller.evaluate("node => node.scrollLeft") == scrolled > 0
    assert button.evaluate("node => node === document.activeElement")
    assert [name[-6:] for name in names(page)[-2:]] == ["λ = 15"] * 2


def test_only_trials_are_marked_tuned_and_the_corrected_score_has_a_row(page):
    rows = page.locator(".board").first.locator("tbody tr").all_inner_texts()
    assert [("tuned" in row) == ("DS3DCNN" in row) for row in rows] == [True] * 7
    headline = page.locator("#boards .headline").inner_text()
    corrected = headline.split("selection: ")[1][:5]
    assert BEST_TRIAL in headline and f"tuned\t{corrected}" in next(row for row in rows if BEST_TRIAL in row)


def test_a_runs_report_leads_with_its_score_its_confusion_and_its_errors(faces, tmp_path, browse):
    settings = {"data": "Manifest", "data.root": faces[0], "trainer.max_epochs": 1}
    run = mer.train("maps_ststnet", settings, out=tmp_path)
    page = browse(tmp_path / "report.html")
    assert (
        page.inner_text(".headline").startswith(f"UF1 {run.metrics['uf1']:.3f}") and not page.locator(".board").count()
    )
    assert page.locator("#confusions .js-plotly-plot").bounding_box()["y"] < 300
    wrong = run.predictions.query("label != prediction")
    confidences = sorted(wrong.filter(like="p_").max(axis=1), reverse=True)
    assert confidences and page.locator("#errors td:last-child").all_inner_texts() == [f"{p:.2f}" for p in confidences]
