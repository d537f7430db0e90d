"""timm's and torchvision's networks get the size and scaling that each library gives its own weights."""

import pytest
import timm
import torch
from timm.data import create_transform, resolve_data_config
from torchvision.models import get_model, get_model_weights
from torchvision.transforms.functional import to_pil_image

import mer_lightning as mer
from mer_lightning.models import Network
from mer_lightning.models.adapters.zoo import ZooNetwork
from mer_lightning.models.checkpoint import KEY
from mer_lightning.models.loading import load_models
from mer_lightning.preprocess.recipe import Recipe

# One colour, so that the libraries' crops, which would cut into a face, change nothing.
PICTURE = (torch.tensor([40, 128, 230]) / 255).view(3, 1, 1).expand(3, 48, 40)


@pytest.fixture(autouse=True)
def without_random_weights(monkeypatch):
    """Drawing them from a truncated normal takes seconds, and no test here needs that."""
    monkeypatch.setattr(
        torch.nn.init, "trunc_normal_", lambda weight, *_, **__: torch.nn.init.normal_(weight, std=0.02)
    )


def zoo(name, **arguments):
    return ZooNetwork(name, tuple(PICTURE.shape), (0, 1), 3, **arguments)


def what_the_first_layer_gets(network, picture):
    class Reached(Exception):
        pass

    def stop(layer, given):
        raise Reached(given[0])

    next(layer for layer in network.modules() if isinstance(layer, torch.nn.Conv2d)).register_forward_pre_hook(stop)
    with pytest.raises(Reached) as reached:
        network.eval()(picture[None])
    return reached.value.args[0]


@pytest.mark.parametrize(
    "name",
    [
        *("inception_v3", "googlenet", "efficientnet_v2_l", "efficientnet_b1", "maxvit_t"),
        *("resnet18", "swin_v2_t", "vit_b_32", "squeezenet1_1"),
    ],
)
def test_torchvisions_get_what_their_weights_own_transforms_give(name, monkeypatch):
    monkeypatch.setattr(torch.nn.Module, "load_state_dict", lambda *given: None)
    weights = get_model_weights(name)["DEFAULT"]
    monkeypatch.setattr(type(weights), "get_state_dict", lambda *given, **options: {})  # nothing is downloaded
    theirs = what_the_first_layer_gets(get_model(name, weights=weights), weights.transforms()(PICTURE))
    ours = what_the_first_layer_gets(zoo(f"torchvision/{name}", pretrained=True), PICTURE)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "name",
    [
        *("resnet18.a1_in1k", "inception_v3.tf_in1k", "vit_tiny_patch16_384", "vit_tiny_patch16_224"),
        *("mobilevit_xxs", "tf_efficientnet_b2.ap_in1k", "test_resnet"),
    ],
)
def test_timms_get_what_their_own_transforms_give(name):
    network = zoo(f"timm/{name}", pretrained=True)
    transform = create_transform(**resolve_data_config(timm.get_pretrained_cfg(name).to_dict()))
    theirs = transform(to_pil_image((PICTURE * 255).round().byte()))[None]
    torch.testing.assert_close(what_the_first_layer_gets(network, PICTURE), theirs, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("name", "arguments", "size"),
    [
        ("timm/test_resnet", {}, (48, 40)),
        ("timm/test_resnet", {"pretrained": True, "size": 0}, (48, 40)),
        ("timm/test_resnet", {"pretrained": True, "size": 32}, (32, 32)),
        ("timm/test_vit", {}, (160, 160)),
        ("timm/test_vit", {"img_size": 32}, (32, 32)),
        ("timm/vit_tiny_patch16_224", {"size": 64}, (64, 64)),
        ("torchvision/maxvit_t", {}, (224, 224)),
        ("torchvision/inception_v3", {}, (299, 299)),  # it cannot take so small an input
        ("torchvision/inception_v3", {"size": 96}, (96, 96)),
        ("torchvision/vit_b_32", {"size": 64}, (64, 64)),
    ],
)
def test_a_network_trains_at_the_size_that_it_is_given_or_needs(name, arguments, size):
    network = zoo(name, **arguments)
    with torch.no_grad():
        assert network.train()(PICTURE.expand(2, -1, -1, -1)).shape == (2, 3)
    assert what_the_first_layer_gets(network, PICTURE).shape[2:] == size


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("torchvision/vit_b_32", {"size": 64, "pretrained": True}, "fit only 224x224"),
        ("torchvision/vit_b_32", {"size": 50}, "cannot be built"),
        ("timm/vit_tiny_patch16_224", {"size": 64, "img_size": 32}, "fails on its inputs"),
        ("torchvision/lraspp_mobilenet_v3_large", {"weights_backbone": None}, "no image classifier"),
        ("timm/test_resnet", {"size": -1}, "number of pixels"),
    ],
)
def test_a_size_that_cannot_work_is_refused(name, arguments, message):
    with pytest.raises(mer.BadSetting, match=message):
        Network({"class_path": name, "init_args": arguments}, recipe=Recipe("map", magnify=None).to_dict())


def test_a_checkpoint_of_format_2_keeps_its_size_scaling_and_layers(tmp_path):
    then = get_model("googlenet", num_classes=3, init_weights=False).eval()
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
    network = {"class_path": "torchvision/googlenet", "init_args": {"pretrained": True, "size": None}}
    state = {f"network.network.{name}": tensor for name, tensor in then.state_dict().items()}
    record = {"format_version": 2, "class_path": "mer_lightning.models.Network", "seen": {}, "fps": 0.0, "code": {}}
    checkpoint = {
        "hyper_parameters": {"network": network, "recipe": Recipe("map", magnify=None).to_dict()},
        "state_dict": state | {"network.mean": mean, "network.std": std},
        KEY: record,
    }
    torch.save(checkpoint, tmp_path / "model.ckpt")
    (model,) = load_models(tmp_path / "model.ckpt")
    maps = torch.rand(1, 3, 28, 28)
    torch.testing.assert_close(what_the_first_layer_gets(model.network, maps[0]), (maps - mean) / std)
