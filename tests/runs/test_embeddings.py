"""A run's embeddings and its model's size, from its folds to its tables and figures."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import ortho_group
from sklearn.svm import SVC
from torch import nn

import mer_lightning as mer
from mer_lightning import models
from mer_lightning.comparison.collecting import Choices, compare
from mer_lightning.errors import BadSetting, Damaged, UserError
from mer_lightning.models.embedding import predicted_with_features
from mer_lightning.models.loading import load_models
from mer_lightning.preprocess.generated import generated_batch
from mer_lightning.preprocess.recipe import Recipe
from mer_lightning.report.embedding_figure import embedding_figure, folds_to_draw, similarities
from mer_lightning.report.text import print_comparison
from mer_lightning.runs.fold_run import FoldEmbeddings, read_embeddings

CLASSES = ["negative", "positive", "surprise"]
PARAMETERS, FLOPS = 41 * 8 + 9 * 3, 2 * (40 * 8 + 8 * 3)
VALUES = [f"feature_{place}" for place in range(8)]


class Embeds(nn.Module):
    def __init__(self, num_classes):
        super().__init__()
        self.body = nn.Linear(40, 8)
        self.head = nn.Linear(8, num_classes)

    def forward(self, array):
        features = self.body(array).tanh()
        return {"logits": self.head(features), "features": features.squeeze()}


class Transposed(Embeds):
    def forward(self, array):
        return {"logits": self.head(self.body(array)), "features": self.body(array).T}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It has 27 noisy vectors of three subjects."""
    folder = tmp_path_factory.mktemp("vectors")
    generator = np.random.default_rng(0)
    table = [{"path": f"{row}.npy", "subject": f"s{row // 9}", "label": CLASSES[row % 3]} for row in range(27)]
    for row in range(27):
        np.save(folder / f"{row}.npy", generator.normal(size=40) + 2 * np.eye(40)[row % 3])
    pd.DataFrame(table).to_csv(folder / "clips.csv", index=False)
    return folder


def train(folder, out, model=Embeds, **more):
    settings = {"data.root": str(folder / "clips.csv"), "trainer.accelerator": "cpu"}
    if isinstance(model, type):
        settings |= {"trainer.max_epochs": 2, "data.batch_size": 8, "repeats": 2}  # so a last batch has one clip
    return mer.train(settings=settings | more, model=model, out=out)


@pytest.fixture(scope="module")
def run(folder):
    return train(folder, folder / "network")


@pytest.fixture(scope="module")
def svm(folder):
    return train(folder, folder / "svm", SVC())


def by_hand(folder, fold_run, clips):
    weights = torch.load(fold_run.folder / "model.ckpt")["state_dict"]
    arrays = np.stack([np.load(folder / f"{clip.removesuffix('.npy')}.npy") for clip in clips])
    return np.tanh(arrays @ weights["network.body.weight"].numpy().T + weights["network.body.bias"].numpy())


def test_each_clip_has_the_features_of_the_model_that_tested_it(run, folder):
    table = run.embeddings
    names = ["dataset", "subject", "clip", "seed", "fold", "label"]
    assert list(table) == names + VALUES
    assert table[names].equals(run.predictions[names])
    for fold_run in run.fold_runs:
        own = table[(table["seed"] == fold_run.seed) & (table["fold"] == fold_run.fold)]
        np.testing.assert_allclose(own[VALUES], by_hand(folder, fold_run, own["clip"]), atol=1e-5)


def test_centres_are_means_of_the_folds_training_clips(run, folder):
    fold_run = run.fold_runs[0]
    clips = pd.read_csv(fold_run.folder / "train.csv", dtype=str)
    means = [by_hand(folder, fold_run, clips["clip"][clips["label"] == name]).mean(0) for name in CLASSES]
    np.testing.assert_allclose(read_embeddings(fold_run).centres, means, atol=1e-5)


def test_damaged_embeddings_are_refused_and_trained_again(run, folder, tmp_path):
    copy = mer.Run(shutil.copytree(run.folder, tmp_path / "run"))
    file = copy.fold_runs[1].folder / "embeddings.npz"
    file.write_bytes(file.read_bytes()[:-9])
    assert copy.fold_runs[1].state() == "damaged"
    with pytest.raises(Damaged, match="trains it again"):
        _ = copy.embeddings
    assert train(folder, copy.folder, resume=True).embeddings.equals(run.embeddings)


def test_deleting_the_embeddings_leaves_a_fold_finished(run, tmp_path):
    copy = mer.Run(shutil.copytree(run.folder, tmp_path / "run"))
    (copy.fold_runs[1].folder / "embeddings.npz").unlink()
    assert copy.fold_runs[1].finished
    with pytest.raises(UserError, match="has no embeddings"):
        _ = copy.embeddings


def test_a_run_without_embeddings_says_how_to_get_them(svm):
    with pytest.raises(UserError, match="'features'"):
        _ = svm.embeddings


def test_features_of_another_shape_are_refused_before_training(folder, tmp_path):
    with pytest.raises(BadSetting, match=r"must be a tensor \(B, D\)"):
        train(folder, tmp_path / "run", Transposed)


def test_a_mean_of_models_predicts_and_has_no_features(run, folder):
    assert mer.predict(folder / "0.npy", model=run)["prediction"][0] in CLASSES
    mean = models.Trained(str(run.folder)).eval()
    assert set(mean.predict_step(generated_batch(mean.recipe, 2))) == {"probabilities"}
    assert "features" in load_models(run.folder)[0].eval().predict_step(generated_batch(mean.recipe, 2))


def zoo(name, inputs="map"):
    network = {"class_path": name, "init_args": {"size": 32}}
    return models.Network(network, recipe=Recipe(inputs, magnify=None).to_dict())


@pytest.mark.parametrize(
    ("build", "width"),
    [
        (models.STSTNet, 400),
        (models.DS3DCNN, 128),
        (lambda: models.Trained("builtin"), 771),
        (lambda: models.Inception(pretrained=None, size=107), 2048),
        (lambda: zoo("timm/resnet10t"), 512),
        (lambda: zoo("torchvision/squeezenet1_1"), 512),
        (lambda: zoo("timm/resnet10t", ("map", "still")), 1024),
    ],
)
@torch.no_grad()
def test_known_networks_embed_a_clip_as_their_class_layer_gets_it(build, width):
    model = build().eval()
    assert predicted_with_features(model, generated_batch(model.recipe, 1))["features"].shape == (1, width)


@torch.no_grad()
def test_the_embedding_is_of_the_clip_and_not_of_its_mirror_image():
    model = models.STSTNet(mirror=True).eval()
    batch = generated_batch(model.recipe, 2)
    torch.testing.assert_close(model.emotions(predicted_with_features(model, batch)["features"]), model(batch))


def test_the_size_is_counted_once(run):
    assert sum("size" in fold_run.record() for fold_run in run.fold_runs) == 1


def test_every_table_has_the_size_and_none_for_an_estimator(run, svm, tmp_path):
    files = [tmp_path / f"table.{suffix}" for suffix in ("csv", "md", "tex", "html")]
    table = mer.compare(run, svm, out=files).set_index("run")[["parameters", "flops"]]
    assert table.loc["network"].tolist() == [PARAMETERS, FLOPS]
    assert table.loc["svm"].isna().all()
    csv, markdown, latex, page = (file.read_text() for file in files)
    assert f",{PARAMETERS},{FLOPS}," in csv
    assert f"| {PARAMETERS} | {FLOPS} |" in markdown
    assert f"& {PARAMETERS} & {FLOPS} " in latex
    assert f'"{PARAMETERS}"' in page


def test_the_terminal_has_the_size_beside_quoted_rows(run, tmp_path, capsys):
    (tmp_path / "quoted.csv").write_text("method,uf1\nTheirs,0.7\n")
    print_comparison(compare([run.folder], Choices(quoted=tmp_path / "quoted.csv")))
    assert len(re.findall(rf"{PARAMETERS}\W+{FLOPS}", capsys.readouterr().out)) == 2


def test_a_fold_that_lacks_a_class_does_not_give_the_size(folder, tmp_path):
    table = pd.read_csv(folder / "clips.csv").query("subject == 's0' or label != 'surprise'")
    table.assign(path=[folder / path for path in table["path"]]).to_csv(tmp_path / "clips.csv", index=False)
    assert mer.compare(train(tmp_path, tmp_path / "run", repeats=1))["parameters"][0] == PARAMETERS


def test_similarities_are_the_same_in_a_turned_shifted_and_scaled_space():
    points = np.random.default_rng(0).normal(size=(8, 6))
    moved = 3 * points @ ortho_group.rvs(6, random_state=0) + 5
    one, other = (FoldEmbeddings(space[:5], space[5:], np.array(CLASSES)) for space in (points, moved))
    np.testing.assert_allclose(similarities(one.test, one, CLASSES), similarities(other.test, other, CLASSES))


def drawn(run):
    (entry,) = compare([run.folder])[0].entries
    figure = embedding_figure(entry, folds_to_draw(entry))
    clips = [sum(len(line.get_xdata()) for line in axes.lines if line.get_marker() != "+") for axes in figure.axes]
    return clips, " ".join(figure.legends[0].get_title().get_text().split())


def test_folds_share_a_plot_only_by_their_similarities(run):
    clips, caption = drawn(run)
    assert clips == [27]
    assert "similarities to the class centres (+) of its own fold" in caption


def test_with_two_classes_each_fold_has_its_own_panel(folder, tmp_path):
    table = pd.read_csv(folder / "clips.csv").query("label != 'surprise'")
    table.assign(path=[folder / path for path in table["path"]]).to_csv(tmp_path / "clips.csv", index=False)
    clips, caption = drawn(train(tmp_path, tmp_path / "run", repeats=1))
    assert clips == [6, 6, 6]
    assert "Each panel is one fold" in caption
