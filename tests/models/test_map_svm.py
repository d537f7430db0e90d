import numpy as np
import pytest
import torch
from sklearn.svm import SVC

from mer_lightning.data import Manifest
from mer_lightning.labels import MEGC2019
from mer_lightning.models import MapSVM
from mer_lightning.models.map_svm.features import (
    ACTIONS,
    SHIPPED,
    MotionNet,
    _known,
    file_name,
    generate,
    pretrained_weights,
    remembered,
    symmetric,
)
from mer_lightning.models.map_svm.model import NOISE, STEPS, fit_one_vs_one, held_out_margins, worst_margins
from mer_lightning.preprocess.motion.flow import centred
from mer_lightning.preprocess.recipe import Recipe


@pytest.fixture
def points():
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 60, p=[0.6, 0.25, 0.15])
    features = rng.normal(size=(60, 5)) + np.eye(5)[labels]
    return features, features @ features.T, labels


def test_the_pairs_equal_scikit_learns_multiclass_machine(points):
    features, kernel, labels = points
    weights, biases = fit_one_vs_one(kernel, labels, 3, 0.5)
    margins = np.tensordot(kernel, weights, 1) + biases
    reference = SVC(C=0.5, kernel="linear", class_weight="balanced", decision_function_shape="ovo").fit(
        features, labels
    )
    assert margins[:, [0, 0, 1], [1, 2, 2]] == pytest.approx(reference.decision_function(features), abs=0.01)
    clear = (margins > 0.01).sum(2).max(1) == 2
    assert clear.sum() > 50
    assert (worst_margins(torch.from_numpy(margins)).argmax(1).numpy() == reference.predict(features))[clear].all()


def test_a_class_with_no_clip_is_never_predicted(points):
    _, kernel, labels = points
    weights, biases = fit_one_vs_one(kernel, np.where(labels == 1, 2, labels), 3, 1)
    scores = worst_margins(torch.from_numpy(np.tensordot(kernel, weights, 1) + biases))
    assert set(scores.argmax(1).tolist()) == {0, 2}


def test_a_subjects_labels_do_not_reach_its_held_out_margins(points):
    _, kernel, labels = points
    groups, own = [f"s{i // 10}" for i in range(60)], np.arange(60) < 10
    before, after = (
        held_out_margins(kernel, y, 3, 1, groups) for y in (labels, np.where(own, (labels + 1) % 3, labels))
    )
    assert np.array_equal(before[own], after[own]) and not np.allclose(before[~own], after[~own])


def test_generated_expressions_move_as_their_classes_should():
    torch.manual_seed(0)
    maps, labels, strengths = generate(900, noise=1)
    assert maps.amin((2, 3)).eq(0).all() and maps.amax((2, 3)).eq(1).all()
    assert labels.bincount().min() > 250 and strengths.shape == (900, len(ACTIONS))
    negative, positive, surprise = (centred(maps)[labels == MEGC2019.index(name)].mean(0) for name in MEGC2019)
    assert surprise[1, :3, 4:24].mean() < -0.1 < 0.03 < negative[1, :3, 8:20].mean()  # brows up, and down
    assert positive[0, 17:23, 4:9].mean() < -0.1 < 0.1 < positive[0, 17:23, 19:24].mean()  # mouth corners outwards
    assert positive[1, 17:23, 4:9].mean() < -0.1  # and up


def test_pretraining_is_cached_by_seed_and_leaves_the_random_state_alone(tmp_path):
    def weights(seed):
        state = torch.get_rng_state()
        result = pretrained_weights(tmp_path, 1, 2, seed)["hidden.0.weight"]
        assert torch.equal(state, torch.get_rng_state())
        return result

    first = weights(0).clone()
    (file,) = tmp_path.glob("networks/*.safetensors")
    written = file.stat().st_mtime_ns
    assert torch.equal(weights(0), first) and file.stat().st_mtime_ns == written
    file.write_bytes(file.read_bytes()[:100])
    assert torch.equal(weights(0), first) and not torch.equal(weights(1), first)


def test_the_stored_weights_are_the_machine_on_the_features_of_a_map_or_its_mirror_image(faces):
    data = Manifest(str(faces[0]), batch_size=16, recipe=Recipe(inputs="map", magnify=None))
    data.hold_out("s1")
    model = MapSVM(noise=[1], steps=2, share=[0.5], cost=[1], classes=data.classes)
    model.begin(data.training_side())
    model.fit(data.training_side())
    (train,), (test,) = (list(data.batches(rows, labelled=True)) for rows in (data.fold.train, data.fold.test))
    scales = [
        (share / b.var(0, correction=0).sum()).sqrt()
        for share, b in zip((0.5, 0.25, 0.25), model.features(train["map"]), strict=True)
    ]
    fitted, tested = (
        torch.cat([block * scale for block, scale in zip(model.features(batch["map"]), scales, strict=True)], 1)
        for batch in (train, test)
    )
    reference = SVC(kernel="linear", class_weight="balanced", decision_function_shape="ovo").fit(fitted, train["label"])
    first_class = reference.decision_function(tested)[:, :2].min(1)
    with torch.no_grad():
        assert model.scores(test["map"])[:, 0].numpy() == pytest.approx(first_class, abs=0.01)
        torch.testing.assert_close(model.predict(model.recipe.mirrored(test)), model.predict(test), atol=0.01, rtol=0)


def test_the_default_networks_ship_and_know_generated_motion(tmp_path):
    assert {path.name for path in SHIPPED.iterdir()} == {file_name(noise, STEPS, 0) for noise in NOISE}
    torch.manual_seed(0)
    maps, labels, _ = generate(300, noise=1)
    for noise in NOISE:
        network = MotionNet().eval()
        network.load_state_dict(pretrained_weights(tmp_path, noise, STEPS, 0))
        with torch.no_grad():
            hidden = network(maps)[1]
        assert SVC().fit(hidden[:30], labels[:30]).score(hidden[30:], labels[30:]) > 0.75
    assert not list(tmp_path.iterdir())


def test_remembered_features_are_those_of_this_network_whatever_came_before():
    maps = torch.rand(40, 3, 28, 28)
    one, other = (MotionNet().eval().requires_grad_(False) for _ in range(2))
    at_once = remembered(one, maps)
    torch.testing.assert_close(at_once, symmetric(one, maps))
    torch.testing.assert_close(remembered(other, maps), symmetric(other, maps))
    _known.cache_clear()
    remembered(one, maps[[37, 5, 20]])
    assert all(map(torch.equal, remembered(one, maps), at_once))
