"""A researcher's own loss, heads and task get the run's balancing, masks and mirroring."""

import shutil
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score, mean_absolute_error
from sklearn.svm import SVC
from torch import nn
from torch.nn.functional import cross_entropy
from torchvision.ops import sigmoid_focal_loss

import mer_lightning as mer
from mer_lightning.data import Batch
from mer_lightning.evaluation.tasks import EMOTION, Table, Task, Units
from mer_lightning.models import Classifier
from mer_lightning.models.losses import loss_named, resampled
from mer_lightning.report.run_report import write_report
from mer_lightning.tracking.mirror import summary_tables, summary_values

CLASSES = ["negative", "negative", "negative", "negative", "positive", "surprise"]
UNITS = {"negative": "4", "positive": "12", "surprise": "1+2"}
JOINT = {"task": "emotion+units", "units": [1, 4, 12]}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """72 noisy vectors of four subjects. Most are negative, and every fifth has no coded units."""
    folder = tmp_path_factory.mktemp("vectors")
    generator = np.random.default_rng(0)
    rows = []
    for row in range(72):
        label = CLASSES[row % 6]
        vector = generator.normal(size=12) + 3 * np.eye(12)[sorted(UNITS).index(label)]
        np.save(folder / f"{row}.npy", vector)
        cells = {"label": label, "units": UNITS[label] if row % 5 else "", "valence": round(vector[5] - 2, 3)}
        rows.append({"path": str(folder / f"{row}.npy"), "subject": f"s{row // 18}", **cells})
    return pd.DataFrame(rows)


@pytest.fixture
def train(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def train(model, settings=None, data=table):
        shared = {"data.root": data, "protocol.name": "kfold", "protocol.k": 2, "trainer.max_epochs": 4}
        return mer.train(settings=shared | {"trainer.accelerator": "cpu"} | (settings or {}), model=model)

    return train


def probabilities(run):
    return run.predictions[["p_negative", "p_positive", "p_surprise"]].to_numpy()


class Plain(nn.Module):
    def __init__(self, num_classes):
        super().__init__()
        self.layer = nn.Linear(12, num_classes)

    def forward(self, array):
        return self.layer(array)


class Subclass(Classifier):
    inputs = ("array",)

    def __init__(self, **settings):
        super().__init__(**settings)
        self.layer = nn.Linear(12, len(self.classes))

    def forward(self, batch):
        return self.layer(batch["array"])


class WithAMean(Subclass):
    def terms(self, batch):
        return {"loss": cross_entropy(self(batch), batch["label"])}


class WithEachClip(Subclass):
    def terms(self, batch):
        return {"loss": cross_entropy(self(batch), batch["label"], reduction="none")}


class TwoHeads(nn.Module):
    def __init__(self, num_classes, num_units, penalty=0.0):
        super().__init__()
        self.emotions = nn.Linear(12, num_classes)
        self.units = nn.Linear(12, num_units)
        self.penalty = penalty

    def forward(self, array):
        penalty = self.penalty * self.emotions.weight.square().sum()
        return {"logits": self.emotions(array), "units": self.units(array), "features": array, "loss": penalty}


def each_clip(logits, labels, scale=1.0):
    return scale * cross_entropy(logits, labels, reduction="none")


def a_mean(logits, labels):
    return cross_entropy(logits, labels)


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (Subclass, {}),
        (WithEachClip, {}),
        (Plain, {"model.loss": each_clip}),
        (Plain, {"model.loss": "torch.nn.CrossEntropyLoss"}),
        (Plain, {"model.loss": "focal", "model.loss.gamma": 0}),
    ],
)
def test_the_same_layers_and_loss_train_alike_however_they_are_given(model, settings, train):
    np.testing.assert_allclose(probabilities(train(model, settings)), probabilities(train(Plain)), atol=1e-6)


def test_the_focal_loss_is_torchvisions_and_the_papers():
    logits, labels = torch.randn(50, 3, generator=torch.Generator().manual_seed(0)) * 3, torch.arange(50) % 3
    right = logits.softmax(1)[range(50), labels]
    torch.testing.assert_close(loss_named("focal", EMOTION, 0)(logits, labels), -((1 - right) ** 2) * right.log())
    has = torch.eye(3)[labels]
    torch.testing.assert_close(loss_named("focal", Units(), 0)(logits, has), sigmoid_focal_loss(logits, has, alpha=-1))


@pytest.mark.parametrize(("model", "settings"), [(WithAMean, {}), (Plain, {"model.loss": each_clip})])
def test_balancing_reaches_a_loss_that_knows_nothing_of_it(model, settings, table, train):
    blind = table.assign(label=np.roll(table["label"], 1)[np.random.default_rng(0).permutation(72)])
    settings = settings | {"model.lr": 0.05, "trainer.max_epochs": 15}
    shares = [
        probabilities(train(model, settings | {"data.balance": balance}, blind))[:, 0].mean()
        for balance in (False, True)
    ]
    assert shares[1] < shares[0] - 0.08


def test_resampling_draws_each_clip_as_often_as_its_weight_says():
    torch.manual_seed(0)
    batch = Batch({"weight": torch.tensor([0.1, 0.6, 0.3, 0]), "row": torch.arange(4)})
    drawn = torch.cat([resampled(batch)["row"] for _ in range(500)])
    torch.testing.assert_close(drawn.bincount(minlength=4) / 2000, batch["weight"], atol=0.02, rtol=0)


class Watching(Classifier):
    inputs = ("map",)
    maps: ClassVar[list] = []

    def __init__(self, **settings):
        super().__init__(**settings)
        self.logits = nn.Parameter(torch.zeros(len(self.classes)))

    def forward(self, batch):
        return self.logits.expand(len(batch["map"]), -1)

    def terms(self, batch):
        self.maps += [
            (row, one.sum(1)[0, 0].item()) for row, one in zip(batch["row"].tolist(), batch["map"], strict=True)
        ]
        return {"loss": cross_entropy(self(batch), batch["label"])}


@pytest.mark.parametrize("mirror", [False, True])
def test_mirroring_reaches_terms_that_know_nothing_of_it(mirror, faces, train):
    Watching.maps.clear()
    train(Watching, {"model.mirror": mirror, "launch.workers": 1}, str(faces[0]))
    assert (len(set(Watching.maps)) > len({row for row, _ in Watching.maps})) == mirror


def test_emotions_and_units_are_scored_together_and_uncoded_clips_count_for_the_emotion(table, train):
    run = train(TwoHeads, JOINT | {"model.lr": 0.1})
    rows = run.predictions
    coded = rows[rows["units"] != ""]
    true, predicted = (
        [[unit in cell.split("+") for unit in ("1", "4", "12")] for cell in coded[column]]
        for column in ("units", "predicted_units")
    )
    assert (run.metrics["n"], run.metrics["n_units"]) == (72, (table["units"] != "").sum())
    assert run.metrics["uf1"] == pytest.approx(f1_score(rows["label"], rows["prediction"], average="macro"))
    assert run.metrics["f1"] == pytest.approx(f1_score(true, predicted, average="macro"))
    assert run.metrics["f1"] > 0.7
    answer = mer.predict(table["path"][4], run).iloc[0]
    assert (answer["prediction"], answer["units"]) == ("positive", "12")


def test_uncoded_clips_teach_the_units_nothing(table, train):
    """Nine in ten positive clips are not coded, and would teach that the unit 12 is absent."""
    is_hidden = (table["label"] == "positive") & (table.index % 36 != 4)
    settings = JOINT | {"model.lr": 0.1, "trainer.max_epochs": 10, "data.balance": False}
    rows = train(TwoHeads, settings, table.assign(units=table["units"].mask(is_hidden, "")))
    alone = train(TwoHeads, settings, table.assign(units=table["units"].mask(is_hidden, "0")))
    chances = [run.predictions.query("label == 'positive'")["p_au12"].mean() for run in (rows, alone)]
    assert chances[0] > 1.5 * chances[1]


def test_a_model_of_both_is_evaluated_on_either_or_both(table, train):
    run = train(TwoHeads, JOINT | {"model.lr": 0.1, "final": True}, table[:36])
    others = {"data.root": table[36:]}
    both = mer.evaluate(run, others | {"task": "emotion+units"}).metrics
    assert mer.evaluate(run, others).metrics["uf1"] == both["uf1"]
    assert mer.evaluate(run, others | {"task": "units"}).metrics["f1"] == both["f1"]


def test_the_head_can_be_left_out_and_the_returned_loss_is_added(train):
    free, held = (train(TwoHeads, {"model.lr": 0.1, "model.penalty": penalty}) for penalty in (0.0, 10.0))
    assert "f1" not in free.metrics
    assert probabilities(held).std() < probabilities(free).std() / 2


class Wide(Plain):
    def __init__(self, num_classes, num_units=5):
        super().__init__(num_classes)
        assert num_units == 5


def test_an_argument_num_units_that_has_a_value_stays_the_users(train):
    assert train(Wide).settings["model"]["init_args"]["num_units"] == 5


class ReadsUnits(Subclass):
    def terms(self, batch):
        return {"loss": (self(batch) - batch["units"]).square().mean()}


class OwnStep(Subclass):
    def training_step(self, batch, index):
        return cross_entropy(self(batch), batch["label"])


class Misspelt(Plain):
    def forward(self, array):
        return {"logits": self.layer(array), "unit": array}


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (Plain, {"model.loss": a_mean}, "Return one for each clip"),
        (Plain, {"model.loss": "focul"}, "must be cross_entropy or focal"),
        (Plain, {"model.loss": "focal", "model.loss.gama": 1}, "wrong arguments"),
        (Plain, {"model.loss": each_clip, "model.label_smoothing": 0.1}, "has no effect"),
        (Plain, {"model.units_weight": 2}, "needs --task emotion"),
        (Plain, JOINT, "Return them from forward"),
        (Misspelt, {}, "returns logits, unit"),
        (WithAMean, {"model.loss": "focal"}, "model.loss has no effect"),
        (WithAMean, JOINT, "do not learn the units"),
        (ReadsUnits, {}, "A batch has no 'units'"),
        (OwnStep, {"data.balance": True}, "own training_step"),
        (SVC(), JOINT, "learns one task"),
    ],
)
def test_what_would_have_no_effect_is_refused(model, settings, message, train):
    with pytest.raises(mer.UserError, match=message):
        train(model, settings)


def test_units_that_nobody_coded_are_not_trained_on(table, train):
    with pytest.raises(mer.UserError, match="no clip of the data has any"):
        train(TwoHeads, JOINT, table.drop(columns="units"))


class Valence(Task):
    columns = "valence", "predicted_valence"
    titles: ClassVar = {"mae": "MAE"}
    main = "mae"
    lower_is_better = ("mae",)

    def losses(self, logits, targets):
        return (logits - targets).abs()

    def sums(self, true, predicted):
        return np.hstack([abs(true - predicted), np.ones_like(true)])

    def scores(self, counts):
        return {"mae": counts[..., 0] / counts[..., 1]}


def test_a_regression_task_trains_scores_and_predicts(table, train):
    data = table.drop(columns=["label", "units"])
    settings = {"task": Valence, "model.lr": 0.2, "trainer.max_epochs": 20, "protocol.validation": 0.5}
    settings["data.batch_size"] = 3
    network, ridge = train(Plain, settings, data), train(Ridge(0.01), {"task": Valence}, data)
    for run in (network, ridge):
        true, predicted = (run.predictions[column].astype(float) for column in Valence.columns)
        assert run.metrics["mae"] == pytest.approx(mean_absolute_error(true, predicted), abs=1e-5)
        assert run.problems.empty
    assert ridge.metrics["mae"] < 0.01 < network.metrics["mae"] < network.metrics["majority"]["mae"]
    assert float(mer.predict(table["path"][0], ridge)["prediction"][0]) == pytest.approx(table["valence"][0], abs=0.01)


class ValenceBySign(Valence):
    """With a table of its own: the error on pleasant and on unpleasant clips."""

    def sums(self, true, predicted):
        both = super().sums(true, predicted)
        return np.hstack([both, both * (true > -2), both * (true <= -2)])

    def details(self, counts, classes):
        return {"by_sign": (counts[:, 2::2] / counts[:, 3::2]).mean(0).tolist()}

    def table(self, details, classes):
        values = [[value] for value in details["by_sign"]]
        return Table("sides", "Error by side", "side", ["High", "Low"], {"mae": "MAE"}, values)


def test_a_regression_task_is_swept_scored_compared_and_shown(table, tmp_path, browse):
    data = table.drop(columns=["label", "units"]).assign(valence=lambda rows: (rows["valence"] + 2) * 10 - 2)
    settings = {"data.root": data, "task": ValenceBySign, "protocol.name": "kfold", "protocol.k": 4}
    trials = mer.sweep({"model.alpha": [1000, 1, 30]}, settings, model=Ridge(), out=tmp_path / "sweep")
    assert trials["model.alpha"].tolist() == [1, 30, 1000]
    assert trials["mae"].is_monotonic_increasing
    assert trials["mae"][0] <= trials["corrected"][0] < trials["mae"][1]

    best, _, worst = (mer.Run(tmp_path / "sweep" / name) for name in trials["run"])
    rows = pd.read_csv(best.folder / "predictions.csv")
    high = rows[rows["valence"] > -2]
    assert trials["high/mae"][0] == pytest.approx(
        mean_absolute_error(high["valence"], high["predicted_valence"]), abs=1e-5
    )
    assert mer.score(best.folder / "predictions.csv") == best.metrics
    assert mer.score(rows, task=ValenceBySign)["mae"] == best.metrics["mae"]
    assert mer.inspect("manifest", data, task=ValenceBySign)["classes"] == {"valence": 72}
    assert summary_values(best.metrics)["objective"] == -best.metrics["mae"]
    assert summary_tables(best.metrics).keys() == {"subjects", "sides"}

    rows.drop(columns="tuned").to_csv(tmp_path / "theirs.csv", index=False)
    shutil.copytree(worst, tmp_path / "ours")
    files = [tmp_path / "page.html", tmp_path / "table.md"]
    compared = mer.compare(tmp_path / "ours", tmp_path / "theirs.csv", out=files, figures=tmp_path / "paper")
    assert compared["name"].tolist() == ["theirs", "ours"]
    assert f"**{best.metrics['mae']:.3f}**" in files[1].read_text()
    assert (tmp_path / "paper/sides.pdf").exists()
    page = browse(files[0])
    assert page.inner_text("#verdict").startswith("A is better than B")
    assert "worse (+" in page.inner_text(".board")
    assert page.locator(".standard strong").first.inner_text() == f"{best.metrics['mae']:.3f}"
    assert "Error by side" in page.inner_text("#confusions")
    write_report(worst)
    assert "Errors: 72 of 72" in browse(worst.folder / "report.html").inner_text("#errors")
    assert "MAE against model.alpha" in browse(tmp_path / "sweep/report.html").inner_text("#settings")


def test_units_are_shown_beside_the_emotions_and_ablated(table, train, tmp_path):
    plain, joint = train(TwoHeads), train(TwoHeads, JOINT | {"leak_gauge": True})
    metrics = joint.metrics
    rows = mer.compare(plain, joint, ablation=True).set_index("name")
    assert rows["action units"].to_dict() == {"full method": True, "without action units": False}
    assert rows["group"].nunique() == 1
    assert rows.loc["full method", ["f1", "au4/f1", "leaked/f1"]].tolist() == pytest.approx(
        [metrics["f1"], metrics["per_unit"]["4"]["f1"], metrics["leaked"]["f1"]]
    )
    assert summary_values(metrics)["f1"] == metrics["f1"]
    assert summary_tables(metrics).keys() == {"subjects", "confusion", "units"}
    assert "unit F1" in (joint.folder / "report.html").read_text()
    own = joint.folder / "predictions.csv"
    assert mer.score(own) == metrics
    assert mer.score(own, task="units")["f1"] == metrics["f1"]
    assert mer.score(shutil.copy(own, tmp_path / "copy.csv"))["per_unit"] == metrics["per_unit"]
    bare = joint.predictions[["subject", "clip", "label", "prediction", "units", "predicted_units"]]
    assert mer.score(bare, task="emotion+units", units=[1, 4, 12])["f1"] == metrics["f1"]
    assert mer.inspect("manifest", table, task="emotion+units")["secondary_classes"]["(not coded)"] == 15


def test_a_changed_label_of_a_users_task_is_other_data(table, train):
    run = train(Ridge(), {"task": Valence})
    with pytest.raises(mer.OtherRun, match="task's labels"):
        train(
            Ridge(),
            {"task": Valence, "out": str(Path(run)), "resume": True},
            table.assign(valence=table["valence"] + 1),
        )
