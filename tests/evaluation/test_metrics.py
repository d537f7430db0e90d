import json
import random
from collections import namedtuple

import numpy as np
import pytest
import torch
from sklearn import metrics as sklearn
from torchmetrics.functional.classification import multiclass_f1_score, multiclass_recall

from mer_lightning.evaluation import metrics
from mer_lightning.evaluation.metrics import as_predictions
from tests.helpers import write_rows

Prediction = namedtuple("Prediction", "seed dataset subject clip label prediction")


def score(rows):
    return metrics.score(as_predictions(row._asdict() for row in rows))


def guesses(seed, subjects=10, clips=90, name="0"):
    rng = random.Random(seed)
    labels = random.Random(0).choices("abc", [6, 2, 1], k=clips)
    return [
        Prediction(name, "d", f"s{i % subjects}", str(i), label, label if rng.random() < 0.5 else rng.choice("abc"))
        for i, label in enumerate(labels)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_scores_agree_with_scikit_learn_and_torchmetrics(seed):
    rows = guesses(seed)
    true, predicted = [row.label for row in rows], [row.prediction for row in rows]
    expected = {
        "uf1": sklearn.f1_score(true, predicted, average="macro"),
        "uar": sklearn.recall_score(true, predicted, average="macro"),
        "accuracy": sklearn.accuracy_score(true, predicted),
    }
    result = score(rows)
    assert {name: result[name] for name in expected} == pytest.approx(expected)
    codes = [torch.tensor(["abc".index(name) for name in names]) for names in (predicted, true)]
    assert result["uf1"] == pytest.approx(multiclass_f1_score(*codes, 3).item())
    assert result["uar"] == pytest.approx(multiclass_recall(*codes, 3).item())
    assert result["confusion"] == sklearn.confusion_matrix(true, predicted).tolist()


def test_the_published_ststnet_log(real_data, tmp_path, mer):
    table = []
    for words in map(str.split, (real_data / "megc2019/STSTNet_logfile.txt").read_text().splitlines()):
        if len(words) == 2:
            dataset, subject = words
        else:
            table.append(
                {"dataset": dataset, "subject": subject}
                | dict(zip(("clip", "label", "prediction"), words, strict=True))
            )
    result = json.loads(mer("score", write_rows(tmp_path / "log.csv", table), "--json"))
    assert (round(result["uf1"], 4), round(result["uar"], 4), result["n"]) == (0.7353, 0.7186, 442)


def test_shuffled_rows_give_the_same_score_and_interval():
    rows = guesses(0) + guesses(1, name="1")
    assert score(random.Random(0).sample(rows, len(rows))) == score(rows)


def test_seeds_are_scored_apart_and_averaged():
    both, each = score(guesses(0) + guesses(1, name="1")), [score(guesses(seed))["uf1"] for seed in (0, 1)]
    assert (both["uf1"], both["seed_std"]["uf1"], both["n"]) == pytest.approx((np.mean(each), np.std(each, ddof=1), 90))


def test_the_majority_floor_on_samms_counts():
    labels = ["negative"] * 92 + ["positive"] * 26 + ["surprise"] * 15
    floor = score([Prediction("", "", str(i % 28), str(i), label, label) for i, label in enumerate(labels)])["majority"]
    assert [round(floor[name], 3) for name in ("accuracy", "uar", "uf1")] == [0.692, 0.333, 0.273]


def test_pooled_accuracy_and_the_mean_over_subjects_differ():
    rows = [Prediction("", "", "s1", "0", "a", "b")] + [
        Prediction("", "", f"s{2 + i % 2}", str(i), "a", "a") for i in range(9)
    ]
    result = score(rows)
    assert (result["accuracy"], result["subject_mean_accuracy"]) == pytest.approx((0.9, 2 / 3))
    assert result["per_subject"]["s1"] == {"n": 1, "accuracy": 0}


def test_the_interval_resamples_subjects_not_clips():
    rows = [Prediction("", "", str(s), str(c), "ab"[c % 2], "ab"[(c + s) % 2]) for s in range(20) for c in range(50)]
    # Half of 20 subjects are always right: the central 95% of Binomial(20, 0.5) is 6 to 14.
    assert score(rows)["intervals"]["accuracy"] == pytest.approx([0.3, 0.7], abs=0.051)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("subject,clip,label,prediction\n1,a,x,x\n01,a,x,y\n", "row 3 repeats the clip"),
        ("subject,clip,label,prediction\n1,a,x,\n", "the prediction is empty"),
        ("subject,clip,label\n1,a,x\n", "no column prediction"),
        ("subject,clip,label,prediction\n1,a,negative,0\n1,b,positive,1\n", "Name the classes one way"),
        ("subject,clip,label,prediction,seed\n1,a,x,x,0\n1,b,y,x,0\n1,a,x,x,1\n", "differ in clips or labels"),
    ],
)
def test_a_faulty_table_is_refused(tmp_path, refusal, text, message):
    (tmp_path / "p.csv").write_text(text)
    assert message in refusal("score", tmp_path / "p.csv")
