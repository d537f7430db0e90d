import base64
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
import wandb
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

import mer_lightning as api
from mer_lightning.models.loading import load_models
from mer_lightning.report.explanation import explanation_page
from tests.helpers import ROOT, rows, save_image, texture, write_rows

QUICK = {"trainer.accelerator": "cpu", "trainer.max_epochs": 1}
SMALL = QUICK | {"preprocess.align.size": [32, 32], "data": "Manifest", "protocol.only": ["s1"]}
PLACES = {"bottom left": (36, 12), "top right": (12, 36)}  # row and column, of 48


def moving_skin(folder, telling, idle):
    """Clips in which two places move equally far: one up or down with the class, the other without regard to it."""
    x, y = np.meshgrid(np.arange(48, dtype=np.float32), np.arange(48, dtype=np.float32))
    table = []
    for number in range(24):
        signs = {telling: (-1, 1)[number % 2], idle: (-1, 1)[number // 2 % 2]}
        pull = sum(sign * np.exp(-((y - row) ** 2 + (x - column) ** 2) / 40) for (row, column), sign in signs.items())
        skin = texture(48, 48, 1.5, number)
        for step in range(4):
            frame = cv2.remap(skin, x, y - pull * step / 3, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
            save_image(folder / f"{number}/{step}.png", frame.round().astype(np.uint8))
        label = ("up", "down")[number % 2]
        table.append({"path": number, "subject": f"s{number // 8}", "label": label, "cropped": True, "fps": 30})
    return write_rows(folder / "manifest.csv", table)


def quarter(picture, place):
    row, column = (len(picture) // 2 * (value > 24) for value in place)
    return picture[row : row + len(picture) // 2, column : column + len(picture) // 2]


def picture(image):
    data = base64.b64decode(image.get_attribute("src").partition(",")[2])
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB).astype(float)


@pytest.mark.parametrize(
    ("model", "method", "telling", "idle"),
    [
        ("STSTNet", "integrated gradients", "bottom left", "top right"),
        (LogisticRegression(), "occlusion", "top right", "bottom left"),
    ],
)
def test_a_model_trained_on_motion_in_one_region_lights_it_up(model, method, telling, idle, tmp_path, browse):
    settings = {"data": "Manifest", "data.root": moving_skin(tmp_path, PLACES[telling], PLACES[idle])}
    settings |= {"preprocess.align.size": [48, 48], "preprocess.align.register": None, "preprocess.window.frames": 4}
    if model == "STSTNet":
        run = api.train(
            "maps_ststnet", settings | QUICK | {"trainer.max_epochs": 10, "data.batch_size": 4}, out=tmp_path / "run"
        )
    else:
        run = api.train("maps_linear", settings, model=model, out=tmp_path / "run")
    found = api.explain(run, out=tmp_path / "why.html")
    page = browse(tmp_path / "why.html")
    assert f"by {method}," in page.inner_text("main")
    assert [(mean.name, len(mean.examples)) for mean in found.classes] == [("down", 12), ("up", 12)]
    for mean, card in zip(found.classes, page.locator("#classes article").all(), strict=True):
        evidence = mean.maps["map"]
        by_quarter = evidence.reshape(2, 14, 2, 14).sum((1, 3))
        assert quarter(by_quarter, PLACES[telling]).item() > 0.6 * np.abs(by_quarter).sum()
        painted = picture(card.locator(".looked img").last)
        orange = painted[..., 0] - painted[..., 2]
        assert quarter(orange, PLACES[telling]).max() > max(180, 2 * quarter(orange, PLACES[idle]).max())


@pytest.fixture(scope="module")
def arrays(tmp_path_factory):
    """A manifest of noise, on which any model errs. Its names are markup."""
    folder = tmp_path_factory.mktemp("arrays")
    table = []
    for number in range(18):
        np.save(folder / f"{number}.npy", np.random.default_rng(number).standard_normal((3, 5)))
        label = ("<i>a</i>", "b & c", "d")[number % 3]
        row = {"path": f"{number}.npy", "subject": f"s{number // 6}", "clip": f"<img src=x>{number}", "label": label}
        table.append(row | {"units": ("1", "2+4", "1+4")[number % 3]})
    return write_rows(folder / "manifest.csv", table)


def train_on(arrays, out, **settings):
    return api.train(settings={"data.root": arrays} | settings, model=LogisticRegression(), out=out)


@pytest.fixture(scope="module")
def linear(arrays, tmp_path_factory):
    """A network of one layer, with two seeds."""
    settings = QUICK | {"data.root": arrays, "repeats": 2}
    return api.train(settings=settings, model=OneLayer, out=tmp_path_factory.mktemp("linear") / "run")


class OneLayer(torch.nn.Linear):
    def __init__(self, num_classes):
        super().__init__(15, num_classes)

    def forward(self, array):
        return super().forward(array.mul_(1).flatten(1))


class Rounding(OneLayer):
    def forward(self, array):
        return super().forward(torch.from_numpy(array.numpy().round()))


def test_a_run_without_errors_is_not_called_wrong(linear):
    found = api.explain(linear)
    assert "<h1>Why run is wrong</h1>" in explanation_page(found)
    assert "<h1>Where run looks</h1>" in explanation_page(replace(found, wrong={}, errors=[]))


def test_errors_come_most_confident_first_each_from_the_model_that_held_it_out(linear, arrays):
    table = linear.predictions.query("label != prediction")
    table = table.assign(p=[row[f"p_{row['prediction']}"] for _, row in table.iterrows()])
    expected = table.sort_values("p", ascending=False).drop_duplicates("clip")
    found = api.explain(linear)
    assert len(table) > len(expected) > 5
    assert [one.clip.id for one in found.errors] == expected["clip"].tolist()
    values = {row["clip"]: torch.tensor(np.load(arrays.parent / row["path"])).float() for row in rows(arrays)}
    usual = torch.stack(list(values.values())).mean(0)
    for one, row in zip(found.errors, expected.itertuples(), strict=True):
        (model,) = load_models(linear.folder / f"seed_{row.seed}" / row.fold)
        probabilities = model.probabilities({"array": torch.stack([values[row.clip], usual])}).detach()
        with_it, without = probabilities[:, model.classes.index(row.prediction)].logit()
        assert one.evidence.maps["array"].sum() == pytest.approx(float(with_it - without), abs=1e-3)


def test_the_page_keeps_text_as_text_and_states_its_limits(linear, tmp_path, monkeypatch, mer, browse):
    monkeypatch.chdir(tmp_path)
    wrong = linear.predictions.query("label != prediction")["clip"].nunique()
    assert f"{wrong} of 18 test clips are wrong" in mer("explain", linear.folder, "--clips=2")
    page = browse(tmp_path / "run.explain.html")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.locator("#classes h3").all_inner_texts() == ["<i>a</i>", "b & c", "d"]
    assert ["<img src=x>" in text for text in page.locator("#errors h3").all_inner_texts()] == [True, True]
    for text in (f"The first 2 of {wrong};", "Clips in the mean: 2 of 6", "of 2 seeds", "speaks against"):
        assert text in page.inner_text("main")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_network_without_gradients_is_occluded(arrays, tmp_path):
    run = api.train(settings=QUICK | {"data.root": arrays}, model=Rounding, out=tmp_path / "run")
    (error,) = api.explain(run, clips=1).errors
    assert error.evidence.method == "occlusion"
    assert error.evidence.maps["array"].any()


def test_the_page_says_when_a_model_ignores_its_input(arrays, linear, tmp_path):
    blind = api.train(settings={"data.root": arrays}, model=DummyClassifier(), out=tmp_path / "run")
    for run, is_said in ((blind, True), (linear, False)):
        api.explain(run, out=tmp_path / "why.html", clips=1)
        assert ("The map means little" in (tmp_path / "why.html").read_text()) == is_said


def test_a_units_map_speaks_for_the_wrong_answer(arrays, tmp_path):
    run = train_on(arrays, tmp_path / "run", task="units", units=[1, 2, 4])
    found = api.explain(run, out=tmp_path / "why.html")
    assert len(found.errors) == len(run.predictions.query("units != predicted_units"))
    assert [mean.name for mean in found.classes] == ["au1", "au2", "au4"]
    assert {one.case.is_denied for one in found.errors} == {True, False}
    usual = np.mean([np.load(path) for path in arrays.parent.glob("*.npy")], 0)
    for one in found.errors:
        (model,) = load_models(one.case.prediction.fold_run.folder)
        is_missed = int(one.case.about[2:]) in one.clip.units
        weights = model.estimator[model.classes.index(one.case.about)].coef_.reshape(3, 5)
        expected = weights * (np.load(one.clip.files[0]) - usual) * (-1 if is_missed else 1)
        assert one.evidence.maps["array"] == pytest.approx(expected, abs=1e-3)


def test_an_evaluation_is_explained_by_the_models_that_it_averages(linear, tmp_path):
    table = []
    for number, label in enumerate(["d", "unknown", "b & c"]):
        np.save(tmp_path / f"{number}.npy", np.random.default_rng(100 + number).standard_normal((3, 5)))
        table.append({"path": f"{number}.npy", "subject": "new", "label": label})
    run = api.evaluate(linear, {"data.root": write_rows(tmp_path / "new.csv", table)}, out=tmp_path / "run")
    found = api.explain(run, out=tmp_path / "why.html")
    assert {one.clip.id for one in found.errors} == set(run.predictions.query("label != prediction")["clip"])
    assert {mean.name: len(mean.examples) for mean in found.classes} == {"b & c": 1, "d": 1, "unknown": 0}
    assert "averages 6 models, and the maps are the mean of 3" in (tmp_path / "why.html").read_text()


@pytest.mark.parametrize(
    ("preset", "settings", "method", "sizes"),
    [
        ("demo", {"source": None, "preprocess.video_size": [8, 8]}, "integrated", {"video": (8, 8), "flow": (32, 32)}),
        ("maps_best", {}, "occlusion", {"map": (28, 28)}),
        ("lbp_top", {}, "occlusion", {"lbp_top": (8, 8)}),
        (
            "swarm_samm",
            {"model": "tests.models.small_swarm.SmallSwarm", "preprocess.window.frames": 6},
            "gradient times input",
            {"motion": (32, 32)},
        ),
        (
            "maps_linear",
            {"model": "sklearn.svm.SVC", "preprocess.inputs": ["frames", "still"], "preprocess.frames.colour": True},
            "occlusion",
            {"frames": (32, 32), "still": (48, 48)},
        ),
    ],
)
def test_each_kind_of_model_and_input_in_a_partial_run(preset, settings, method, sizes, faces, tmp_path):
    run = api.train(preset, SMALL | {"data.root": faces[0]} | settings, out=tmp_path / "run")
    found = api.explain(run, out=tmp_path / "why.html", clips=1)
    for mean in found.classes:
        assert mean.examples[0].evidence.method.startswith(method)
        assert {key: values.shape for key, values in mean.maps.items()} == sizes
        assert sum(np.abs(values).sum() for values in mean.maps.values()) == pytest.approx(1)
    for text in ("partial: it has finished 1 of its 3 folds", "mean face"):
        assert text in (tmp_path / "why.html").read_text()


def test_a_run_of_format_1_whose_data_has_moved(tmp_path, monkeypatch, mer, refusal):
    with tarfile.open(ROOT / "tests/stored/format_1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    assert "--data.root" in refusal("explain", "run")
    wrong = sum(row["label"] != row["prediction"] for row in rows(Path("run/seed_0/held_out_drawn_s1/predictions.csv")))
    assert f"{wrong} of 3 test clips are wrong" in mer("explain", "run", "--data.root=micro.csv")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("values", "its frames differ"),
        ("label", "is labelled d"),
        ("units", "its labels differ"),
        ("row", "is gone"),
        ("added row", "its clips differ"),
        ("damage", "cannot be used"),
    ],
)
def test_changed_data_is_refused(change, message, linear, arrays, tmp_path, refusal):
    copy = shutil.copytree(arrays.parent, tmp_path / "data") / "manifest.csv"
    first, *others = rows(copy)
    np.save(copy.parent / "new.npy", np.random.default_rng(99).standard_normal((3, 5)))
    tables = {
        "label": [first | {"label": "d"}, *others],
        "units": [first | {"units": "12"}, *others],
        "row": others,
        "added row": [first, *others, first | {"path": "new.npy", "clip": "new"}],
    }
    if change == "values":
        np.save(copy.parent / "0.npy", np.load(copy.parent / "0.npy")[::-1])
    elif change == "damage":
        (copy.parent / "5.npy").write_text("damaged")
    else:
        write_rows(copy, tables[change])
    said = refusal("explain", linear.folder, f"--data.root={copy}", "--out", tmp_path / "why.html")
    assert message in said
    assert "train again" in said
    assert not (tmp_path / "why.html").exists()


def test_a_change_is_refused_that_leaves_all_predictions_as_they_were(arrays, tmp_path):
    copy = shutil.copytree(arrays.parent, tmp_path / "data") / "manifest.csv"
    settings = {"data.root": copy, "protocol.only": ["s1"]}
    blind = api.train(settings=settings, model=DummyClassifier(), out=tmp_path / "run")
    np.save(copy.parent / "0.npy", -np.load(copy.parent / "0.npy"))  # a training clip, which is never explained
    with pytest.raises(api.UserError, match="its frames differ"):
        api.explain(blind, clips=1)


def test_moved_data_is_explained_as_before(linear, arrays, tmp_path):
    moved = shutil.copytree(arrays.parent, tmp_path / "data") / "manifest.csv"
    before, after = (api.explain(linear, clips=1, root=root).errors[0] for root in (None, moved))
    assert after.evidence.maps["array"] == pytest.approx(before.evidence.maps["array"])


def test_the_source_domain_is_compared_while_it_is_there(arrays, tmp_path):
    source = shutil.copytree(arrays.parent, tmp_path / "source") / "manifest.csv"
    write_rows(source, [row | {"subject": "other", "dataset": "source"} for row in rows(source)])
    for path in source.parent.glob("*.npy"):
        np.save(path, np.random.default_rng(100 + int(path.stem)).standard_normal((3, 5)))
    run = train_on(arrays, tmp_path / "run", source="Manifest", **{"source.root": source})
    assert api.explain(run, clips=1).notes == []
    write_rows(source, rows(source)[1:])
    with pytest.raises(api.UserError, match="its source clips differ"):
        api.explain(run, clips=1)
    shutil.rmtree(source.parent)
    assert "not compared" in api.explain(run, clips=1).notes[0]


def test_changed_data_is_refused_for_a_run_of_format_1(tmp_path):
    with tarfile.open(ROOT / "tests/stored/format_1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    record = tmp_path / "run/run.json"
    record.write_text(record.read_text().replace("/tmp/format_1", str(tmp_path)))
    assert any("only by its labels" in note for note in api.explain(tmp_path / "run", clips=1).notes)
    write_rows(tmp_path / "micro.csv", rows(tmp_path / "micro.csv")[::2])
    with pytest.raises(api.UserError, match="data has changed"):
        api.explain(tmp_path / "run", clips=1)


def test_changed_code_is_refused(project, mer, refusal):
    mer("train", *project.flags, "--protocol.only=[s1]", "--out=run")
    project.edit("my_parts/scaling.py", "* 1", "* 2")
    assert "trained with other code" in refusal("explain", "run")


def test_what_cannot_be_explained_says_why(arrays, linear, tmp_path, refusal):
    assert "no weights" in refusal("explain", train_on(arrays, tmp_path / "a", keep_weights=False).folder)
    assert "no test clips" in refusal("explain", train_on(arrays, tmp_path / "b", final=True).folder)
    assert "not a run folder" in refusal("explain", tmp_path)
    assert "must end in .html" in refusal("explain", linear.folder, "--out", tmp_path / "why.csv")
    assert "1 or more" in refusal("explain", linear.folder, "--clips=0")
    shutil.rmtree(tmp_path / "a/seed_0")
    assert "no finished fold" in refusal("explain", tmp_path / "a")


def test_the_pictures_reach_neither_the_report_nor_wandb(arrays, tmp_path, monkeypatch, mer, refusal):
    run = train_on(arrays, tmp_path / "run", **{"protocol.only": ["s1"]})
    assert "holds faces" in refusal("explain", run.folder, "--out", run.folder / "report.html")
    page = run.folder / "why.html"
    mer("explain", run.folder, "--out", page)
    image = page.read_bytes().partition(b"base64,")[2].partition(b'"')[0]
    assert len(image) > 500
    monkeypatch.delenv("WANDB_MODE")
    wandb.teardown()
    try:
        train_on(arrays, run.folder, **{"wandb.mode": "offline"})
    finally:
        wandb.teardown()
    written = [path for path in run.folder.rglob("*") if path.is_file()]
    assert {"report.html", ".wandb"} <= {part for path in written for part in (path.name, path.suffix)}
    for sign in (image[-100:], base64.b64decode(image)[-100:], b"why.html"):
        assert [path for path in written if path != page and sign in path.read_bytes()] == []
