"""Plain networks, estimators, optimisers, augmentations and callbacks, against references outside the package."""

import errno
import io
import zipfile
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import torch
from lightning import Callback, LightningModule
from scipy.stats import loguniform
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneGroupOut, RandomizedSearchCV, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler
from sklearn.svm import SVC, SVR
from torch import nn

import mer_lightning as mer
from mer_lightning import own_code
from mer_lightning.models.augmentation import Augmentations
from mer_lightning.preprocess.recipe import Recipe
from tests.helpers import weights
from tests.training.test_train import interrupt

CLASSES = np.array(["negative", "positive", "surprise"])


@pytest.fixture(scope="module")
def features(tmp_path_factory):
    """A manifest as a DataFrame, and its arrays (48, 2, 4, 4)."""
    folder, rng = tmp_path_factory.mktemp("features"), np.random.default_rng(0)
    labels = rng.choice(3, 48, p=[0.5, 0.3, 0.2])
    arrays = (rng.normal(size=(48, 2, 4, 4)) + 0.7 * (labels[:, None, None, None] == np.arange(4))).astype(np.float32)
    table = pd.DataFrame({"path": [folder / f"{i:02}.npy" for i in range(48)], "label": CLASSES[labels]})
    table["subject"] = [f"{i // 12:03}" for i in range(48)]
    for path, array in zip(table["path"], arrays, strict=True):
        np.save(path, array)
    return table, arrays


@pytest.fixture
def train(features, tmp_path):
    def train(model, settings=(), name="run"):
        shared = {"data.root": features[0], "trainer.max_epochs": 4}
        return mer.train(None, shared | dict(settings), model=model, out=tmp_path / name)

    return train


@pytest.mark.parametrize(
    "estimator",
    [
        SVC(),
        SVC(C=0.3, class_weight={0: 1, 1: 2, 2: 5}),
        make_pipeline(StandardScaler(), PCA(5), LogisticRegression()),
        make_pipeline(MinMaxScaler((-1, 1)), FunctionTransformer(np.tanh), SelectKBest(k=8), KNeighborsClassifier(3)),
        RandomForestClassifier(5, random_state=0),
        HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=2),
        MLPClassifier((4, 4), max_iter=5, random_state=0),
        VotingClassifier([("svm", SVC()), ("near", KNeighborsClassifier(3))]),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_an_estimator_predicts_what_scikit_learn_does(estimator, features, train):
    table, arrays = features
    labels = np.searchsorted(CLASSES, table["label"])
    expected = cross_val_predict(
        estimator, arrays.reshape(48, -1), labels, groups=table["subject"], cv=LeaveOneGroupOut()
    )
    run = train(estimator)
    assert run.predictions["prediction"].tolist() == CLASSES[expected].tolist()
    stored = mer.predict(table["path"][:12], run.folder / "seed_0/held_out_manifest_000")
    assert stored["prediction"].tolist() == CLASSES[expected[:12]].tolist()


def test_a_fitted_estimator_brings_nothing_that_it_learned(features, train):
    table, arrays = features
    fitted = KNeighborsClassifier(1).fit(arrays.reshape(48, -1), table["label"])
    assert train(fitted).metrics["accuracy"] == train(clone(fitted), name="fresh").metrics["accuracy"] < 0.9


def test_a_search_is_given_the_training_subjects_as_groups(train):
    assert train(GridSearchCV(SVC(), {"C": [0.1, 1]}, cv=GroupKFold(3))).metrics["complete"]
    search = RandomizedSearchCV(SVC(), {"C": loguniform(0.1, 10)}, n_iter=2, cv=GroupKFold(3))
    assert train(make_pipeline(StandardScaler(), search), name="inside").metrics["complete"]


def test_class_weights_go_by_the_label_also_where_it_is_a_number(features, train):
    numbered = features[0].assign(label=np.searchsorted(CLASSES, features[0]["label"]) + 1)
    run = train(SVC(C=0.001, class_weight={3: 1000}), {"data.root": numbered})
    assert set(run.predictions["prediction"]) == {"3"}


@pytest.mark.parametrize("name", ["subprocess.Popen", "psutil.Popen", "psutil.process_iter"])
def test_a_stored_estimator_is_no_pickle_and_names_nothing_that_runs(name, train, features, tmp_path):
    path = train(SVC()).folder / "seed_0/held_out_manifest_000/model.ckpt"
    checkpoint = torch.load(path, weights_only=True)
    assert "schema.json" in zipfile.ZipFile(io.BytesIO(checkpoint["state_dict"]["_extra_state"].numpy())).namelist()
    command = {"class_path": name, "init_args": {"args": ["touch", str(tmp_path / "ran")]}}
    for class_path, argument in (("Estimator", "estimator"), ("Network", "network")):
        checkpoint["mer_lightning"]["class_path"] = f"mer_lightning.models.{class_path}"
        recipe = checkpoint["hyper_parameters"]["recipe"]
        checkpoint["mer_lightning"]["code"] = own_code.named(name).hashes
        torch.save(checkpoint | {"hyper_parameters": {argument: command, "recipe": recipe}}, tmp_path / "odd.ckpt")
        with pytest.raises(mer.BadSetting, match=f"{name} is no"):
            mer.predict(features[0]["path"][0], tmp_path / "odd.ckpt")
    assert not (tmp_path / "ran").exists()


class Net(nn.Module):
    def __init__(self, num_classes, input_shape, width=4, dropout=0.0):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(input_shape[0], width, 4), nn.Flatten(), nn.BatchNorm1d(width))
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(width, num_classes))

    def forward(self, x):
        return self.head(self.layers(x))


SHARED = nn.Sequential(nn.Flatten(), nn.Linear(32, 3))


class Lit(LightningModule):
    def training_step(self, batch):
        pass


def make_net(num_classes, width=3):
    return Net(num_classes, (2,), width)


@pytest.mark.parametrize(("model", "width"), [(Net, 4), (make_net, 3), (partial(Net, width=7), 7)])
def test_a_class_a_function_or_a_partial_is_a_model(model, width, train):
    assert len(weights(train(model).folder / "seed_0/held_out_manifest_000")["network.layers.0.weight"]) == width


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (Net(3, (2,)), {}, "not an instance"),
        (lambda: SHARED, {}, "from fold to fold"),
        (lambda num_classes: nn.Sequential(SHARED, nn.Linear(3, 3)), {}, "from fold to fold"),
        (Lit, {}, "its own training_step"),
        (lambda: nn.Sequential(nn.Flatten(), nn.Linear(32, 3), nn.Softmax(1)), {}, "Remove its softmax"),
        (SVC(class_weight={"fear": 2}), {}, "class_weight has fear"),
        (Net, {"model.widht": 3}, "no argument 'widht'"),
        (lambda: nn.Sequential(nn.Flatten(), nn.Linear(32, 5)), {}, r"must return logits \(B, 3\)"),
        (lambda: nn.Linear(7, 3), {}, r"fails on its inputs, which are array \(B, 2, 4, 4\)"),
        (Net, {"model.mirror": True}, "no mirror image"),
        (SVR(), {}, "no classifier"),
        (SVC(), {"model.lr": 0.1}, "no argument 'lr'"),
        (SVC(), {"model.C": -1}, "'C' parameter"),
        (SVC(), {"data.balance": True}, "class_weight"),
        (FunctionTransformer(lambda x: x), {}, "cannot be stored"),
        ("timm/no_such_net", {}, "cannot be built"),
        ("my_missing.Net", {}, "no model that can be imported"),
        (Net, {"model.optimizer": "Adamm"}, "no Optimizer named Adamm"),
        (Net, {"model.schedule": "StepLR"}, "step_size"),
        (Net, {"model.augmentations": ["RandomMixUpV2"]}, "labels"),
        (Net, {"model.augmentations": [{"class_path": "CenterCrop", "init_args": {"size": 2}}]}, "keep the inputs'"),
        (Net, {"trainer.callbacks": ["ModelCheckpoint"]}, "its own checkpoints"),
        (Net, {"trainer.callbacks": ["StochasticWeightAveraging"]}, "resumed fold would differ"),
    ],
)
def test_a_mistake_is_named(model, settings, message, train):
    with pytest.raises(mer.UserError, match=message):
        train(model, settings)


def test_a_networks_and_an_estimators_arguments_are_swept(features, tmp_path):
    settings = {"data.root": features[0], "trainer.max_epochs": 1}
    for name, model, key in (
        ("net", Net, "model.width"),
        ("svm", make_pipeline(PCA(4), SVC()), "model.pca__n_components"),
    ):
        trials = mer.sweep({key: [2, 8]}, settings, model=model, out=tmp_path / name)
        assert sorted(trials[key]) == [2, 8] and trials["uf1"].nunique() == 2
    assert len(mer.sweep({"model": [SVC(C=3), RandomForestClassifier, Net]}, settings, out=tmp_path / "all")) == 3


class Wider(Net):
    def __init__(self, activation=nn.ReLU, **others):
        super().__init__(**others)
        self.activation = activation()

    def forward(self, array, extra=None):
        return self.head(self.activation(self.layers(array))).squeeze()


def test_a_subclass_with_a_class_as_its_argument(train, features):
    usual, other = train(Wider, {"model.width": 6}), train(Wider, {"model.width": 6, "model.activation": nn.Tanh}, "b")
    assert not usual.predictions.equals(other.predictions)
    predicted = mer.predict(features[0]["path"][0], other.folder / "seed_0/held_out_manifest_000")
    assert predicted["p_positive"][0] == pytest.approx(other.predictions["p_positive"][0], abs=1e-6)


class MaybeFace(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.LazyLinear(3)

    def forward(self, map, onset=None):
        return self.head(torch.cat([one.flatten(1) for one in (map, onset) if one is not None], 1))


class WithItsOwnPreprocessing(MaybeFace):
    inputs = ("map", "onset")
    default_preprocess: ClassVar = {"map.size": [10, 10], "onset": {"size": [8, 8]}}


def test_a_models_preprocessing_wins_over_a_presets_inputs_and_gives_way_to_the_user(faces, tmp_path):
    settings = {"data": "Manifest", "data.root": faces[0], "preprocess.onset.size": [4, 4], "trainer.max_epochs": 1}
    run = mer.train("maps_linear", settings, model=WithItsOwnPreprocessing, out=tmp_path)
    assert weights(run.folder / "seed_0/held_out_drawn_s1")["network.head.weight"].shape[1] == 3 * 10 * 10 + 4 * 4


def test_no_input_that_is_asked_for_is_dropped(faces, train):
    run = train(MaybeFace, {"data.root": faces[0], "preprocess.inputs": ["map", "onset"]})
    assert weights(run.folder / "seed_0/held_out_drawn_s1")["network.head.weight"].shape[1] == 3 * 28 * 28 + 48 * 48
    with pytest.raises(mer.BadSetting, match="no argument for the input still"):
        train(MaybeFace, {"data.root": faces[0], "preprocess.inputs": ["map", "still"]}, "other")


def spec(class_path, **arguments):
    return {"class_path": class_path, "init_args": arguments}


def test_a_named_optimiser_and_scheduler_are_the_ones_that_run(train):
    settings = {"model.optimizer": torch.optim.RMSprop, "model.optimizer.alpha": 0.5, "model.lr": 0.1}
    run = train(Net, settings | {"model.schedule": spec("StepLR", step_size=2, gamma=0.5)})
    assert run.curves["lr"].tolist() == pytest.approx([0.1, 0.1, 0.05, 0.05])
    assert run.settings["model"]["init_args"]["optimizer"] == spec("torch.optim.RMSprop", alpha=0.5)
    other = train(Net, settings | {"model.schedule": spec("StepLR", step_size=2), "model.optimizer.alpha": 0.9}, "b")
    assert other.curves["train/loss"][1] != run.curves["train/loss"][1]


class Counting(Callback):
    """It halves the weights in its third epoch, and has no state_dict."""

    def __init__(self):
        self.epochs = 0

    def on_train_epoch_start(self, trainer, model):
        self.epochs += 1
        if self.epochs == 3:
            model.network.head[1].weight.data /= 2


@pytest.mark.parametrize(
    "settings",
    [
        {"model.optimizer": "Adam", "model.schedule": "OneCycleLR"},
        {"model.schedule": spec("MultiStepLR", milestones=[2, 3])},
        {"model.schedule": spec("ReduceLROnPlateau", patience=0, threshold=0.9), "protocol.validation": 0.3},
        {"model.augmentations": [spec("RandomAffine", degrees=20), spec("RandomGaussianNoise", std=0.1)]},
        {"trainer.callbacks": [spec("EarlyStopping", monitor="train/loss", min_delta=9.0, patience=3)]},
        {"trainer.callbacks": [Counting]},
    ],
    ids=lambda settings: str(list(settings.values())[-1])[:40],
)
def test_a_fold_resumes_exactly_with_any_of_them(settings, train, monkeypatch):
    settings = settings | {"protocol.only": "000", "launch.checkpoint_seconds": 0, "trainer.max_epochs": 6}
    whole, plain = train(Net, settings, "whole"), train(Net, {"protocol.only": "000", "trainer.max_epochs": 6}, "plain")
    assert not whole.predictions.equals(plain.predictions)
    interrupt(monkeypatch, 1 if "Counting" in str(settings) else 3, OSError(errno.ENOSPC, "No space"))
    with pytest.raises(OSError, match="No space"):
        train(Net, settings, "cut")
    cut = train(Net, settings | {"resume": True}, "cut")
    pd.testing.assert_frame_equal(cut.predictions, whole.predictions)
    assert cut.curves["lr"].tolist() == whole.curves["lr"].tolist()


class Peeking(Callback):
    def setup(self, trainer, model, stage):
        trainer.datamodule.test_dataloader()


class Testing(Callback):
    __test__ = False

    def on_test_end(self, trainer, model):
        pass


@pytest.mark.parametrize("callback", [Peeking, Testing, spec("EarlyStopping", monitor="test/uf1")])
def test_no_callback_sees_the_test_side(callback, train):
    with pytest.raises(mer.Leak, match="test clips"):
        train(Net, {"trainer.callbacks": [callback]})


def test_a_clips_inputs_and_frames_are_augmented_alike_and_flow_is_not_flipped():
    recipe = Recipe.from_dict(Recipe(["frames", "onset"]).to_dict() | {"onset": {"size": [144, 120]}})
    face = torch.rand(4, 1, 144, 120) * 255
    batch = {"frames": face[:, :, None].expand(-1, -1, 18, -1, -1), "onset": face}
    augmented = Augmentations([spec("RandomAffine", degrees=30, p=1.0)], recipe).applied_to(batch)
    assert (augmented["onset"] - face).abs().mean() > 10
    torch.testing.assert_close(augmented["frames"][:, :, 7], augmented["onset"])
    with pytest.raises(mer.BadSetting, match="without reversing"):
        Augmentations(["RandomHorizontalFlip"], Recipe("map"))


def test_pretrained_weights_are_the_librarys_and_prediction_needs_no_download(features, train, monkeypatch):
    import timm

    create = timm.create_model

    def with_known_weights(name, pretrained, **arguments):
        network = create(name, False, **arguments)
        if pretrained:
            nn.init.constant_(network.layer1[0].conv1.weight, 0.125)
        return network

    monkeypatch.setattr(timm, "create_model", with_known_weights)
    settings = {"model.pretrained": True, "model.size": 32, "model.lr": 1e-9, "protocol.only": "000"}
    run = train("timm/test_resnet", settings)
    stored = weights(run.folder / "seed_0/held_out_manifest_000")["network.network.layer1.0.conv1.weight"]
    assert stored.mean() == pytest.approx(0.125)
    monkeypatch.setattr(
        timm, "create_model", lambda name, pretrained, **given: not pretrained and create(name, **given)
    )
    assert len(mer.predict(features[0]["path"][0], run)) == 1
