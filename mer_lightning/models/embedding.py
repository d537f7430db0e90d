"""A model's embedding of a clip: the `features` that it returns, or else the input of a known network's class layer."""

from contextlib import ExitStack

from torch import Tensor, nn

from mer_lightning.models.adapters import zoo
from mer_lightning.models.adapters.network import Network
from mer_lightning.models.baselines.shallow import Linear
from mer_lightning.models.builtin.actions import Actions
from mer_lightning.models.classifier import Classifier
from mer_lightning.models.model import Model
from mer_lightning.models.trained import Trained
from mer_lightning.own_code.modules import is_shipped
from mer_lightning.preprocess.recipe import Tensors

_MOST_VALUES = 4096  # VGG's. A wider input of a class layer is a flattened picture, which would bloat the run.


def predicted_with_features(model: Model, batch: Tensors) -> Tensors:
    """Returns a model's predictions for a batch, with `features` (B, D) of the unmirrored clips if it has any."""
    inputs: list[Tensor] = []

    def keep(layer: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        inputs.append(arguments[0].mean((2, 3)) if isinstance(layer, nn.Conv2d) else arguments[0])

    with ExitStack() as hooks:
        for layer in _class_layers(model):
            hooks.enter_context(layer.register_forward_pre_hook(keep))
        predicted = model.predict_step(batch)
    if not inputs or inputs[0].ndim != 2 or inputs[0].shape[1] > _MOST_VALUES:
        return predicted
    return {"features": inputs[0].float()} | predicted


def _class_layers(model: Model) -> list[nn.Module]:
    """Returns the class layers of a shipped or a library's network.

    In the user's own, any layer might be the one that counts, so there are none.
    """
    if isinstance(model, Trained):
        return _class_layers(model.members[0]) if len(model.members) == 1 else []
    if isinstance(model, Network):
        is_known = isinstance(model.network, zoo.ZooNetwork | zoo.JoinedNetworks)
        return list(model.network.class_layers().values()) if is_known else []  # type: ignore[operator]
    if isinstance(model, Actions):
        return [model.emotions]
    if isinstance(model, Linear):  # its class layer reads the map itself
        return []
    return model.class_layers() if isinstance(model, Classifier) and is_shipped(type(model).forward.__module__) else []
