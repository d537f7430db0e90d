import pytest
import torch
from sklearn.kernel_ridge import KernelRidge

from mer_lightning.models import MapRidge
from mer_lightning.models.ridge import held_out_fit


def test_held_out_predictions_equal_refits_by_scikit_learn():
    torch.manual_seed(0)
    features, targets, weights = torch.randn(12, 5).double(), torch.randn(12, 3).double(), torch.rand(12).double() + 0.5
    groups = torch.randperm(12).split([1, 4, 7])
    _, held_out = held_out_fit(features @ features.T, targets, 2 / weights, groups)
    for group in groups:
        rest = [i for i in range(12) if i not in group]
        refit = KernelRidge(alpha=2).fit(features[rest].numpy(), targets[rest].numpy(), weights[rest].numpy())
        assert held_out[group].numpy() == pytest.approx(refit.predict(features[group].numpy()))


def test_a_map_and_its_mirror_image_have_the_same_features():
    model, batch = MapRidge(), {"map": torch.rand(2, 3, 28, 28)}
    for candidate in model.candidates:
        torch.testing.assert_close(
            candidate.features(model.mirrored(batch)["map"]), candidate.features(batch["map"]), atol=1e-4, rtol=0
        )
