"""From runs to a paper: tables, figures, verdicts, and other people's results."""

import re
import shutil
from itertools import pairwise

import matplotlib
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, recall_score

import mer_lightning as mer
from mer_lightning.comparison.collecting import compare
from mer_lightning.report.exports import latex_text
from mer_lightning.report.figures import STYLE
from mer_lightning.report.figures import figures as planned_figures
from mer_lightning.runs.sweep_folder import write_sweep
from tests.helpers import parse, run
from tests.report.invented import CLASSES, ODD, invent_run

BEST_TRIAL = "DS3DCNN, α = 20, λ = 15"


def compiled(document):
    """Its text, page by page. Nothing may stick out of a page."""
    log = run("pdflatex", "-interaction=nonstopmode", "-halt-on-error", document.name, cwd=document.parent).stdout
    assert "Overfull" not in log and "too large" not in log
    return run("pdftotext", "-layout", document.with_suffix(".pdf"), "-").stdout.split("\f")[:-1]


def with_booktabs_alone(table, options=""):
    document = table.with_name("document.tex")
    document.write_text(
        rf"\documentclass[{options}]{{article}}\usepackage{{booktabs}}\begin{{document}}.\input{{{table.name}}}\end{{document}}"
    )
    return "".join(compiled(document))


@pytest.fixture(scope="module")
def figures(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("figures")
    mer.compare(study / "runs", figures=folder)
    return folder


def test_a_sweep_and_three_baselines_become_two_pages(figures):
    table, pictures = compiled(figures / "results.tex")
    assert re.search(r"Full +SMIC +CASME II +SAMM", table) and "λ = 15" in table and "corrected for selection" in table
    assert re.findall(r"Figure (\d)", pictures) == ["1", "2", "3"]


def test_each_figure_has_three_formats_and_its_own_names_and_marks(figures, study, tmp_path):
    for name in ("runs", "confusion", "curves_train_loss", "score_alpha", "score_lambda"):
        assert [(figures / f"{name}.{suffix}").read_bytes()[1:4] for suffix in ("pdf", "svg", "png")] == [
            b"PDF",
            b"?xm",
            b"PNG",
        ]
    shown = {path.stem: " ".join(re.findall(r">([^<>]+)</text>", path.read_text())) for path in figures.glob("*.svg")}
    assert all(words in shown["runs"] for words in ("STSTNet", "(tuned)", "leaked, not a result", "corrected"))
    assert "STSTNet" in shown["confusion"] and "share of the true class" in shown["confusion"]
    assert f"{BEST_TRIAL} (tuned)" in shown["curves_train_loss"]
    assert all(words in shown["score_lambda"] for words in ("domain weight λ", "α = 10", "(tuned)"))
    mer.compare(study / "cut", figures=tmp_path, names={"cut": "$x_1$"})
    assert all("$x_1$ (partial" in path.read_text() for path in tmp_path.glob("*.svg"))


def test_the_table_has_scikit_learns_scores_for_each_dataset_and_their_spread(study, tmp_path):
    mer.compare(study / "runs", out=[tmp_path / "t.csv", tmp_path / "t.md"])
    table = pd.read_csv(tmp_path / "t.csv").set_index("name")
    predictions = mer.Run(study / "runs" / table["run"][BEST_TRIAL]).predictions.query("dataset == 'smic'")
    for score, reference in (("uf1", f1_score), ("uar", recall_score)):
        values = [reference(own["label"], own["prediction"], average="macro") for _, own in predictions.groupby("seed")]
        assert table[f"smic/{score}"][BEST_TRIAL] == pytest.approx(np.mean(values), abs=1e-6)
        assert table[f"smic/{score}_std"][BEST_TRIAL] == pytest.approx(np.std(values, ddof=1), abs=1e-6)
    assert f"| STSTNet | **{table['uf1'].max():.3f}** |" in (tmp_path / "t.md").read_text()
    assert f"| {table['uf1'][BEST_TRIAL]:.3f} ± {table['uf1_std'][BEST_TRIAL]:.3f} |" in (tmp_path / "t.md").read_text()


def test_odd_names_many_runs_and_many_datasets_still_fit(tmp_path):
    config = parse(["--config=maps_linear"])
    datasets = "a_dataset_with_a_long_name", "footage_casme3", "4dme", "mmew", "samm", "smic"
    first = invent_run(config, tmp_path / "runs/0", 0.5, subjects=6, seeds=2, datasets=datasets)
    for number in range(1, 8):
        shutil.copytree(first.folder, tmp_path / f"runs/{number}")
    names = {"0": ODD, "1": "Müller's λ-Net ≥ Δ", "2": "[喜び] *", "3": "W" * 50}
    mer.compare(tmp_path / "runs", names=names, out=tmp_path / "table.tex")
    for options in ("", "twocolumn"):
        text = with_booktabs_alone(tmp_path / "table.tex", options)
        assert "λ-Net" in text and "U+559C" in text and "5%" in text


def test_only_trials_and_candidates_are_corrected_and_the_figure_is_in_their_row(study):
    table = mer.compare(study / "runs").set_index("name")
    assert table["corrected"].dropna().index.tolist() == [BEST_TRIAL]
    assert sorted(table.index[table["note"] == ""]) == ["Linear", "SSSNet", "STSTNet"]
    baselines = sorted(study.glob("runs/maps_*"))
    table = mer.compare(baselines[0], candidates=baselines[1:]).set_index("name")
    assert table["note"].to_dict() == {"STSTNet": "tuned", "SSSNet": "tuned", "Linear": ""}
    assert table["corrected"]["STSTNet"] <= table["uf1"]["STSTNet"] + 1e-6


def test_the_reference_is_chosen_and_more_comparisons_widen_the_intervals(study):
    def width(*runs, **choices):
        row = mer.compare(*runs, **choices).set_index("name").loc["SSSNet"]
        return row["difference_high"] - row["difference_low"]

    table = mer.compare(study / "runs", reference="Linear").set_index("name")
    assert table["difference"]["STSTNet"] == pytest.approx(table["uf1"]["STSTNet"] - table["uf1"]["Linear"])
    assert table["difference_low"]["STSTNet"] > 0 and np.isnan(table["difference"]["Linear"])
    assert width(*study.glob("runs/maps_s*")) < width(study / "runs", reference="STSTNet") < width(study / "runs")
    with pytest.raises(mer.UserError, match="one of the compared runs"):
        mer.compare(study / "runs", reference="HTNet")


def test_an_interval_stays_within_what_the_score_allows_and_says_what_would_narrow_it(study, tmp_path):
    for number, folder in enumerate(sorted(study.glob("runs/maps_*"))):
        table = pd.read_csv(folder / "predictions.csv")
        is_first = table["subject"] < "s4"
        table["prediction"] = table["prediction"].where(is_first | (number > 0), table["label"])
        table.assign(fold=np.where(is_first, "one", "two")).to_csv(tmp_path / f"{number}.csv", index=False)
    table = mer.compare(*tmp_path.glob("*.csv"))
    assert table["difference_low"].min() == -1
    assert table["difference_high"].max() <= 1
    assert any("more seeds (--repeats) would narrow" in finding for finding in table.attrs["findings"])
    assert any("allow for all 3 comparisons" in finding for finding in table.attrs["findings"])


def test_every_letter_compiles_with_no_package(tmp_path):
    letters = map(chr, [*range(0x21, 0x7F), *range(0xA1, 0x530), *range(0x2010, 0x2300)])
    text = "\n\n".join(map(latex_text, [*letters, "--repeats"]))
    (tmp_path / "all.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{text}\end{{document}}")
    printed = "".join(compiled(tmp_path / "all.tex"))
    assert all(words in printed for words in ("λ", "U+0416", "--repeats"))


def drawn(folder, name):
    with matplotlib.rc_context(STYLE):
        figure = planned_figures(compare([folder])[0])[name]()
        figure.draw_without_rendering()
    return figure


def test_a_leaked_score_is_drawn_beside_an_equal_score(tmp_path):
    invent_run(parse(["--config=maps_linear", "--leak_gauge=true"]), tmp_path, skill=1, subjects=3)
    figure = drawn(tmp_path, "runs")
    (axes,) = figure.axes
    dot, cross = (next(line for line in axes.lines if line.get_marker() == marker) for marker in "ox")
    apart = np.ptp(axes.transData.transform([dot.get_xydata()[0], cross.get_xydata()[0]]), axis=0)
    assert apart[0] == 0
    assert apart[1] * 72 / figure.dpi >= 3.5  # points, the size of a marker


def test_close_values_of_a_setting_do_not_overprint(tmp_path):
    for number, rate in enumerate((0.101, 0.102, 0.103, 0.5, 0.9)):
        invent_run(parse(["--config=maps_linear"]), tmp_path / str(number), 0.5, subjects=2, lr=rate)
    write_sweep(tmp_path)
    figure = drawn(tmp_path, "score_lr")
    boxes = [label.get_window_extent() for label in figure.axes[0].get_xticklabels()]
    assert len(boxes) == 3
    assert not any(one.overlaps(other) for one, other in pairwise(boxes))


def test_one_seed_and_one_fold_give_no_verdict(study, tmp_path, mer):
    for name, folder in zip("ab", sorted(study.glob("runs/maps_*"))[::2], strict=True):
        pd.read_csv(folder / "predictions.csv").assign(fold="test").to_csv(tmp_path / f"{name}.csv", index=False)
    assert "one seed and one fold cannot tell" in mer(
        "compare", tmp_path / "a.csv", tmp_path / "b.csv", f"--out={tmp_path / 'r.html'}"
    )


@pytest.fixture
def theirs(study):
    """One of the runs' predictions, as someone else would write them."""
    table = pd.read_csv(study / "runs/maps_sssnet-12345678/predictions.csv")
    table = table.assign(subject="sub0" + table["subject"].str[1:], clip=table["clip"].str.upper() + ".avi")
    table[["label", "prediction"]] = table[["label", "prediction"]].map(CLASSES.index)
    return table.replace({"casme2": "CASME II"}).drop(columns=["seed", "fold"]).sample(frac=1, random_state=0)


@pytest.mark.parametrize("dropped", [[], ["dataset"]])
def test_someones_predictions_are_paired_however_they_are_spelt(dropped, theirs, study, tmp_path):
    theirs.drop(columns=dropped).to_csv(tmp_path / "theirs.csv", index=False)
    table = mer.compare(study / "runs", tmp_path / "theirs.csv").set_index("name")
    assert table["group"].nunique() == 1 and table["note"]["theirs"] == "imported"
    same = ["uf1", "smic/uar", "difference_low", "difference_high"]
    assert table.loc["theirs", same].tolist() == pytest.approx(table.loc["SSSNet", same].tolist())


def test_predictions_of_other_clips_or_labels_or_with_leaks_are_not_ranked_with_ours(theirs, study, tmp_path, refusal):
    theirs[1:].to_csv(tmp_path / "fewer.csv", index=False)
    theirs.assign(label=np.roll(theirs["label"], 1)).to_csv(tmp_path / "relabelled.csv", index=False)
    theirs.assign(split="train").to_csv(tmp_path / "leaky.csv", index=False)
    table = mer.compare(study / "runs", *tmp_path.glob("*.csv"), allow_leaks=True).set_index("name")
    assert table["group"].eq(table["group"]["STSTNet"]).sum() == 7
    assert table["note"]["leaky"] == "imported, leaked" and pd.isna(table["rank"]["leaky"])
    assert "--allow_leaks" in refusal("compare", tmp_path / "leaky.csv")
    assert "left alone" in refusal("compare", tmp_path / "fewer.csv", f"--out={tmp_path / 'fewer.csv'}")


def test_quoted_rows_are_marked_and_never_ranked_tested_or_bold(study, tmp_path, refusal):
    quoted = tmp_path / "quoted.csv"
    quoted.write_text("Method;Source;UF1;CASME II UAR;SAMM UF1\nHTNet;Wang 2024;0,999;95.2%;-\n")
    row = mer.compare(study / "runs", quoted=quoted, out=tmp_path / "t.md").iloc[-1]
    assert (row["note"], row["uf1"], row["casme2/uar"]) == ("quoted from Wang 2024", 0.999, pytest.approx(0.952))
    assert row[["rank", "difference", "samm/uf1"]].isna().all()
    assert "| HTNet (quoted from Wang 2024) | 0.999 |" in (tmp_path / "t.md").read_text()
    for text, message in (
        ("method,UF1\nx,86\n", "from 0 to 1"),
        ("method,MMEW UF1\nx,0.5\n", "no score of these runs"),
    ):
        quoted.write_text(text)
        assert message in refusal("compare", study / "runs", f"--quoted={quoted}", f"--out={tmp_path / 't.md'}")
