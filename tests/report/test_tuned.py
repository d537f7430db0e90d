"""Our settings and weights are marked as tuned wherever their score on the data that tuned them appears."""

import json

import pandas as pd
import pytest

import mer_lightning as api
from benchmarks.generated_maps import write_maps
from mer_lightning.io.files import checksums
from mer_lightning.runs.tuned import why_tuned
from mer_lightning.tracking.mirror import summary_values
from tests.helpers import ROOT, parse, rows, write_rows
from tests.report.invented import invent_run

CHALLENGE = pd.read_csv(ROOT / "docs/data/megc2019.csv", dtype=str).iloc[:, :4].assign(name=range(442))
UNNAMED = CHALLENGE.assign(dataset="manifest")
FILES = UNNAMED.assign(clip=UNNAMED["subject"] + "_" + UNNAMED["clip"] + " ")
GRID = [f"{subject:03}_{trial}_{take}" for subject in range(1, 41) for trial in range(1, 6) for take in (1, 2)]


def invented(folder, *flags, skill=0.9, datasets=("samm", "smic")):
    return invent_run(parse(flags), folder, skill, subjects=4, datasets=datasets)


@pytest.fixture(scope="module")
def best(tmp_path_factory):
    return invented(tmp_path_factory.mktemp("runs") / "best", "--config=maps_best", skill=1)


@pytest.mark.parametrize(
    ("flags", "is_tuned"),
    [
        ("--config=maps_best", True),
        ("--config=maps_nested", True),
        ("--config=maps_linear --model=MapSVM", True),
        ("--config=ds3dcnn_samm", True),
        ("--config=ds3dcnn_smic", True),
        ("--config=ds3dcnn_megc2019", True),
        ("--config=paper/ds3dcnn_samm", False),
        ("--config=maps_ststnet", False),
    ],
)
def test_the_settings_decide_and_not_the_presets_name(flags, is_tuned, tmp_path):
    assert bool(invented(tmp_path, *flags.split()).metrics["tuned"]) == is_tuned


@pytest.mark.parametrize(
    ("clips", "is_tuned"),
    [
        pytest.param(CHALLENGE[:20].assign(dataset="CASME II", clip="a"), True, id="by the dataset"),
        *(pytest.param(FILES[start : start + 30], True, id="by the files' names") for start in (0, 200, 400)),
        pytest.param(UNNAMED.assign(clip="a"), True, id="by the classes' sizes"),
        pytest.param(UNNAMED[:400].assign(clip=GRID), False, id="another lab with names like SAMM's"),
        pytest.param(UNNAMED[:400].assign(dataset="casme3", clip="a"), False, id="another dataset"),
    ],
)
def test_the_data_is_recognised_in_a_manifest(clips, is_tuned, best):
    assert bool(why_tuned(best, clips)) == is_tuned


def test_a_run_that_was_stored_without_the_mark_has_it(tmp_path):
    run = invented(tmp_path, "--config=maps_best")
    (tmp_path / "metrics.json").write_text(json.dumps({k: v for k, v in run.metrics.items() if k != "tuned"}))
    (tmp_path / "run.json").write_text(json.dumps(run.record | {"checksums": checksums(tmp_path, ["metrics.json"])}))
    for fold in tmp_path.glob("seed_0/*/predictions.csv"):
        fold.unlink()
    assert "MapSVM" in run.metrics["tuned"]


def test_status_score_and_wandb_say_it(best, mer):
    assert "MapSVM's design and defaults were tuned" in mer("status", best.folder)
    assert "pooled (tuned)" in mer("score", best.folder / "predictions.csv")
    assert summary_values(best.metrics)["tuned"] is True


def test_a_comparison_marks_it_once_and_sets_the_best_of_the_others_in_bold(best, tmp_path):
    other = invented(tmp_path / "other", "--config=maps_linear", skill=0.5)
    api.compare(best, other, candidates=[best], out=tmp_path / "t.md", figures=tmp_path)
    assert "| best (tuned) | 1.000 |" in (tmp_path / "t.md").read_text()
    assert f"| other | **{other.metrics['uf1']:.3f}** |" in (tmp_path / "t.md").read_text()
    assert "best (tuned)" in (tmp_path / "confusion.svg").read_text()


def test_weights_pass_the_mark_on_but_only_on_that_data(tmp_path, mer):
    own = write_maps(tmp_path / "own", clips=12, subjects=3)
    samm = write_maps(tmp_path / "samm", clips=15, subjects=3, noise=2)
    write_rows(samm, [row | {"dataset": "samm", "subject": f"{i % 3 + 6:03}"} for i, row in enumerate(rows(samm))])
    flags = f"--data.root={own}", "--data=Manifest", "--final", "--trainer.max_epochs=1"
    mer("train", "--model.initial_weights=builtin", *flags, f"--out={tmp_path / 'adapted'}")
    mer("train", "--config=maps_best", *flags, f"--out={tmp_path / 'svm'}")
    for number, model in enumerate(("builtin", tmp_path / "adapted", tmp_path / "svm")):
        assert "pooled (tuned)" in mer("evaluate", model, f"--data.root={samm}", f"--out={tmp_path / str(number)}")
    assert "(tuned)" in (tmp_path / "0/report.html").read_text()
    assert api.evaluate("builtin", {"data.root": own}, out=tmp_path / "elsewhere").metrics["tuned"] is None
