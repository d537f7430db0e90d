import math

import pytest
import torch
from lightning import Trainer
from torch.nn.functional import conv3d, max_pool3d
from torch.utils.data import DataLoader

from benchmarks.literal import LiteralDS3DCNN
from mer_lightning.models import DS3DCNN
from mer_lightning.models.ds3dcnn.layers import ConvPool, FactoredSGD
from mer_lightning.models.ds3dcnn.model import Dropout
from mer_lightning.preprocess.faces.align import Align
from mer_lightning.preprocess.recipe import Recipe

SMALL = Recipe(align=Align((24, 21)), video_size=(12, 13))
QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}


def random_batch(recipe=SMALL, size=4):
    batch = {name: torch.randn(size, *shape) / 4 for name, shape in recipe.shapes().items()}
    even = torch.full((size,), 1 / size)
    return batch | {
        "label": torch.randint(3, (size,)),
        "domain": torch.arange(size) % 2.0,
        "weight": even,
        "share": even,
    }


def twins(recipe=SMALL, **settings):
    torch.manual_seed(0)
    ours = DS3DCNN(adaptation=True, dropout=0, recipe=recipe.to_dict(), **settings)
    literal = LiteralDS3DCNN(ours.hidden[0].in_features, dropout=0)
    literal.load_state_dict(dict(ours.named_parameters()))
    return ours, literal


@pytest.mark.parametrize(("adaptation", "count"), [(True, 33_325_796), (False, 16_660_963)])
def test_the_papers_parameter_counts(adaptation, count):
    with torch.device("meta"):
        assert sum(parameter.numel() for parameter in DS3DCNN(adaptation=adaptation).parameters()) == count


@pytest.mark.parametrize("input_gradient", [False, True])  # the second takes the path that GPUs take
@pytest.mark.parametrize(("taps", "stride", "shape"), [(15, 1, (18, 16, 17)), (6, 2, (16, 23, 12)), (6, 2, (23, 5, 9))])
def test_conv_pool_equals_conv3d(taps, stride, shape, input_gradient):
    torch.manual_seed(0)
    layer, clips = ConvPool(32, taps, stride), torch.randn(3, 1, *shape, requires_grad=input_gradient)
    ours, expected = layer(clips), max_pool3d(conv3d(clips, layer.weight, layer.bias, (stride, 1, 1)), 3)
    torch.testing.assert_close(ours, expected)
    inputs, direction = [*layer.parameters(), *[clips] * input_gradient], torch.randn_like(expected)
    gradients = (torch.autograd.grad(output, inputs, direction) for output in (ours, expected))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_outputs_and_gradients_equal_the_literal_model_at_the_papers_size():
    (ours, literal), batch = twins(Recipe()), random_batch(Recipe(), 2)
    torch.testing.assert_close(ours(batch), literal(batch)[0], atol=1e-5, rtol=1e-4)
    ours.terms(batch)["loss"].backward()
    literal.loss(batch).backward()
    for name, parameter in literal.named_parameters():
        assert (ours.get_parameter(name).grad - parameter.grad).norm() <= 1e-3 * parameter.grad.norm(), name


def test_the_streams_climb_the_domain_loss_that_the_discriminator_descends():
    (model, _), batch = twins(), random_batch()
    for parameter, sign in ((model.flow.weight, 1), (model.discriminator[0].weight, -1)):
        before = model.terms(batch)["domain_loss"]
        with torch.no_grad():
            parameter -= 0.5 * torch.autograd.grad(before, parameter)[0]
        assert sign * (model.terms(batch)["domain_loss"] - before) > 0


def test_the_reversal_constant_scales_only_what_reaches_the_streams():
    batch, gradients = random_batch(), []
    for reversal in (1, 0.25):
        model, _ = twins(reversal=reversal, discriminator_activation="tanh", initialisation="glorot")
        weights = model.flow.weight, model.discriminator[0].weight
        gradients.append(torch.autograd.grad(model.terms(batch)["domain_loss"], weights))
    torch.testing.assert_close(gradients[1], (gradients[0][0] / 4, gradients[0][1]))


def test_glorots_initialisation_is_that_of_keras():
    model, _ = twins(initialisation="glorot")
    assert not any(parameter.any() for name, parameter in model.named_parameters() if name.endswith("bias"))
    assert model.flow.weight.abs().max().item() == pytest.approx(math.sqrt(6 / (54 * (1 + 32))), rel=0.02)


@pytest.mark.parametrize(
    ("settings", "flags", "factored"),
    [
        ({}, {}, True),
        ({"weight_decay": 0.1, "schedule": "cosine", "ramp": True}, {"accumulate_grad_batches": 2}, True),
        ({"momentum": 0.9}, {}, False),
        ({}, {"gradient_clip_val": 0.1}, False),
        ({"optimizer": "adamw", "lr": 1e-4}, {}, False),
        pytest.param({}, {"accelerator": "cuda"}, True, marks=pytest.mark.gpu),
    ],
)
def test_weights_after_several_steps_equal_the_literal_models(settings, flags, factored, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    (ours, literal), batches = twins(**settings), [random_batch() for _ in range(6)]
    trainer = Trainer(max_epochs=1, devices=1, **{"accelerator": "cpu"} | flags, **QUIET)
    trainer.fit(ours, DataLoader(batches, batch_size=None))
    assert isinstance(trainer.optimizers[0], FactoredSGD) == factored

    if settings.get("optimizer"):
        optimizer = torch.optim.Adam(literal.parameters(), 1e-4)
    else:
        options = {name: settings.get(name, 0) for name in ("momentum", "weight_decay")}
        optimizer = torch.optim.SGD(literal.parameters(), 0.01, **options)
    together = flags.get("accumulate_grad_batches", 1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 6 // together)
    for start in range(0, 6, together):
        optimizer.zero_grad()
        weight = 15 * (2 / (1 + math.exp(-10 * start / 6)) - 1) if settings.get("ramp") else 15
        (sum(literal.loss(batch, weight) for batch in batches[start : start + together]) / together).backward()
        torch.nn.utils.clip_grad_norm_(literal.parameters(), flags.get("gradient_clip_val", math.inf))
        optimizer.step()
        if "schedule" in settings:
            schedule.step()
    torch.testing.assert_close(dict(ours.named_parameters()), dict(literal.named_parameters()), atol=2e-5, rtol=1e-4)
    ours.terms(batches[0])["loss"].backward()
    assert ours.hidden[0].weight.grad is not None  # it is an ordinary module again


def test_dropout_drops_half_independently_and_doubles_the_rest():
    torch.manual_seed(0)
    kept = Dropout(0.5)(torch.ones(20_001, 8))
    assert kept.unique().tolist() == [0, 2]
    torch.testing.assert_close(kept.mean(0), torch.ones(8), atol=0.03, rtol=0)
    torch.testing.assert_close(kept.T.corrcoef(), torch.eye(8), atol=0.03, rtol=0)


def test_a_step_stays_on_its_device():
    model = DS3DCNN(adaptation=True, mirror=True, recipe=SMALL.to_dict()).to("meta")
    optimizer = FactoredSGD(model.parameters(), [model.hidden[0], model.discriminator[0]], 0.01, 0)
    terms = model.terms({name: tensor.to("meta") for name, tensor in random_batch().items()})
    terms["loss"].backward()
    optimizer.step()
    assert all(term.is_meta for term in terms.values())
