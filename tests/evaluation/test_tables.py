"""Nothing in a user's table is ignored or invented in silence."""

import json
import random
import sys
import unicodedata

import openpyxl
import pytest
from sklearn.metrics import f1_score

from mer_lightning.errors import UserError
from mer_lightning.evaluation import metrics as scoring
from mer_lightning.readers.label_checks import refuse_odd_labels
from tests.evaluation.test_metrics import guesses, score
from tests.helpers import MER, rows, run, write_rows
from tests.own_model import metrics

CLASSES = ["negative", "positive", "surprise"]
TRAIN = "train", "--config=maps_linear", "--data=Manifest", "--trainer.max_epochs=1"


def table(**columns):
    """Sixty predictions of six subjects. Each further column is a function of the row's number."""
    return [
        {"subject": f"s{i // 10}", "clip": i, "label": CLASSES[i % 3], "prediction": CLASSES[(i + (i % 4 == 0)) % 3]}
        | {name: value(i) for name, value in columns.items()}
        for i in range(60)
    ]


@pytest.mark.parametrize("label", ["suprise", "Negtaive", "neg", "sur prise", "nan", "N/A", "-1", "?", "None", "TBD"])
@pytest.mark.parametrize("column", ["label", "prediction"])
def test_a_missing_or_misspelt_class_is_not_scored(label, column, tmp_path, refusal):
    faulty = table()
    faulty[7][column] = label
    assert f"row 9: the {column} '{label.lower()}' is a" in refusal("score", write_rows(tmp_path / "t.csv", faulty))


@pytest.mark.parametrize("labels", [("suprise", "surprise"), ("nan", "surprise"), ("1.0", "1")])
def test_nor_trained_on(labels, own_faces, refusal):
    write_rows(own_faces, [row | {"label": labels[i > 0]} if i < 5 else row for i, row in enumerate(rows(own_faces))])
    for command in ((*TRAIN, f"--data.root={own_faces}"), ("inspect", "manifest", own_faces)):
        assert f"drawn/s1/clip1: the label '{labels[0]}' is a" in refusal(*command)


@pytest.mark.parametrize(
    "classes",
    [
        "micro,macro,none",
        "-1,0,1",
        "au12,au14,au1",
        "class a,class b,type i,type ii",
        "pleasant,unpleasant,micro,non-micro",
        "content,contempt,repression,tense,pain",
        "positive surprise,negative surprise,surprise",
        "a+,a-,a",
        "-2,-1,0,1,2",
        "micro-expression,macro-expression,lip tightener,lid tightener",
        "symmetric,asymmetric,depression,repression",
        "1234567,1234568",
    ],
)
def test_classes_that_only_look_alike_are_kept(classes):
    labels = [(label, "row") for label in classes.split(",") * 20]
    refuse_odd_labels(labels)
    with pytest.raises(UserError):
        refuse_odd_labels([*labels, ("nan", "row")])


def test_a_class_of_one_subject_is_named_beside_the_score(own_faces, tmp_path, mer):
    lonely = table()
    lonely[7]["label"] = "fear"
    result = json.loads(mer("score", write_rows(tmp_path / "t.csv", lonely), "--json"))
    true, predicted = ([row[name] for row in lonely if row["label"] != "fear"] for name in ("label", "prediction"))
    assert result["unlearnable"] == ["fear"]
    assert result["without_unlearnable"]["uf1"] == pytest.approx(f1_score(true, predicted, average="macro"))
    write_rows(own_faces, [row | {"label": "fear"} if i == 0 else row for i, row in enumerate(rows(own_faces))])
    command = *TRAIN, f"--data.root={own_faces}", f"--out={tmp_path / 'run'}"
    mer(*command, "--protocol.only=[s2,s3]")
    assert metrics(tmp_path / "run")["unlearnable"] == []
    for printed in (mer(*command), mer("compare", tmp_path / "run", f"--out={tmp_path / 't.md'}")):
        assert "'fear' cannot be learned" in printed


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"split": lambda i: "train" if i % 5 else "test"}, "marks 48 rows as training"),
        ({"Set": lambda i: "Training"}, "marks 60 rows as training"),
        ({"phase": lambda i: "val" if i < 9 else "test"}, "mixes validation rows"),
        ({"is_train": lambda i: i < 9}, "as training data"),
        ({"group": lambda i: "train" if i < 9 else "test"}, "marks 9 rows as training"),
        ({"held_out": lambda i: i > 9}, "marks 10 rows as training"),
        ({"Resample": lambda i: f"Fold{i % 5}"}, "s0 is in several folds"),
        ({"outer_fold": lambda i: i % 5}, "s0 is in several folds"),
        ({"fold": lambda i: i % 5}, "s0 is in several folds"),
        ({"split": lambda i: i % 5}, "s0 is in several folds"),
    ],
)
def test_a_leaky_table_is_scored_only_on_request_and_then_labelled(columns, message, tmp_path, mer, refusal):
    path = write_rows(tmp_path / "t.csv", table(**columns))
    assert message in refusal("score", path)
    assert "pooled (LEAKED)" in mer("score", path, "--allow_leaks")
    assert message in json.loads(mer("score", path, "--allow_leaks", "--json"))["warning"]


def test_an_honest_table_is_not_labelled_and_its_unused_columns_are_listed(tmp_path):
    honest = table(split=lambda i: "test", fold=lambda i: i // 20, p_negative=lambda i: 0.5, Weight=lambda i: 2)
    printed = run(*MER, "score", write_rows(tmp_path / "t.csv", honest), "--allow_leaks")
    assert "LEAKED" not in printed.stdout and "not used: Weight." in printed.stderr


@pytest.mark.parametrize("column", ["subject", "dataset", "fold"])
def test_a_value_only_on_its_first_row_is_refused(column, tmp_path, refusal):
    path = write_rows(tmp_path / "t.csv", table(**{column: lambda i: "" if i % 10 else f"x{i}"}))
    assert f"row 3: the {column} is empty" in refusal("score", path)


def test_rows_on_a_second_worksheet_are_not_dropped(tmp_path, refusal):
    book = openpyxl.Workbook()
    for sheet, own in ((book.active, table()[:30]), (book.create_sheet(), table()[30:])):
        for row in (own[0].keys(), *(row.values() for row in own)):
            sheet.append(list(row))
    book.save(tmp_path / "t.xlsx")
    assert "on 2 worksheets" in refusal("score", tmp_path / "t.xlsx")


@pytest.mark.parametrize(
    ("title", "meant"),
    [
        ("start", "onset"),
        ("Peak", "apex"),
        ("endFrame", "offset"),
        ("ofset", "offset"),
        ("onset (s)", "onset"),
        ("frames_per_second", "fps"),
    ],
)
def test_a_column_that_looks_like_a_mark_is_refused(title, meant, tmp_path, refusal):
    path = write_rows(tmp_path / "m.csv", [{"path": "v.mp4", "subject": 1, title: 5}])
    assert f"column '{title}', which would be ignored. If it is the {meant}," in refusal("inspect", "manifest", path)


def test_marks_in_frames_are_read_and_other_columns_listed(own_faces, tmp_path, mer):
    others = {"first name": "Anna", "onset time": 0.02, "peak_intensity": 3, "days_to_exam": 30, "empty": ""}
    write_rows(own_faces, [row | {"Onset (frames)": 2} | others for row in rows(own_faces)])
    listed = "these columns are not used: first name, onset time, peak_intensity, days_to_exam"
    assert f"{listed}\n" in mer("inspect", "manifest", own_faces)
    assert listed in run(*MER, *TRAIN, f"--data.root={own_faces}", f"--out={tmp_path / 'run'}").stderr
    assert rows(tmp_path / "run/predictions.csv")[0]["clip"] == "clip1_2"


def test_merging_people_with_equal_outcomes_changes_no_score(monkeypatch):
    many = guesses(0, subjects=900, clips=1500) + guesses(1, subjects=900, clips=1500, name="1")
    apart = score(many)
    monkeypatch.setattr(scoring, "_MOST_PLACES", 10)
    merged = score(many)
    for name, interval in merged.pop("intervals").items():
        assert interval == pytest.approx(apart["intervals"][name], abs=0.003)
    assert merged == {name: apart[name] for name in merged}


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
def test_a_hundred_thousand_stills_are_scored_in_under_a_gigabyte(tmp_path):
    rng = random.Random(0)
    stills = [
        {"subject": "", "clip": i, "label": rng.randrange(7), "prediction": rng.randrange(7)} for i in range(10**5)
    ]
    code = "import mer_lightning.cli as c; c.main(); print(open('/proc/self/status').read())"
    status = run(sys.executable, "-c", code, "score", write_rows(tmp_path / "t.csv", stills)).stdout
    assert int(status.split("VmHWM:")[1].split()[0]) < 1_000_000


def test_a_class_in_two_unicode_forms_is_one_class(tmp_path, mer):
    mixed = [row | {"label": "gêne", "prediction": unicodedata.normalize("NFD", "gêne")} for row in table()]
    assert json.loads(mer("score", write_rows(tmp_path / "t.csv", mixed), "--json"))["accuracy"] == 1


@pytest.mark.parametrize("answer", [lambda code: code + 1, lambda code: f"LABEL_{code}"])
def test_classes_that_are_named_another_way_in_the_predictions_are_refused(answer, tmp_path, refusal):
    path = write_rows(tmp_path / "t.csv", table(label=lambda i: i % 3, prediction=lambda i: answer(i % 3)))
    assert "Name the classes one way" in refusal("score", path)
