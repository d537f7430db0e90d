"""A plain nn.Module, trained as a `Classifier`."""

import inspect
import re
from collections.abc import Callable
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor, nn

from mer_lightning import own_code
from mer_lightning.errors import BadSetting, require_setting
from mer_lightning.evaluation.tasks import Units
from mer_lightning.import_paths import locate, parameters_of, with_tuples
from mer_lightning.models.adapters import zoo
from mer_lightning.models.adapters.estimator_settings import built
from mer_lightning.models.classifier import Classifier
from mer_lightning.models.layers import keeping_modes
from mer_lightning.models.output import Output
from mer_lightning.preprocess.recipe import Tensors

SET_BY_THE_RUN = "num_classes", "n_classes", "input_shape"
UNIT_COUNT = "num_units"  # often a layer's width, so the run sets it only where it has no other value


def builder(name: str) -> Callable[..., nn.Module] | None:
    """Finds the class, or the user's own function, that makes a network.

    Nothing else is accepted, since a checkpoint could name it.
    """
    if zoo.is_name(name):
        return zoo.ZooNetwork
    found = locate(name)
    if isinstance(found, type):
        return found if issubclass(found, nn.Module) else None
    return found if inspect.isfunction(found) and own_code.is_own(found) else None


def forward_names(cls: Any, optional: bool = False) -> list[str]:
    """Returns the names of the arguments that a module's `forward` requires, and with `optional` also the others."""
    if not isinstance(cls, type):
        return []
    _, *parameters = inspect.signature(cls.forward).parameters.values()  # type: ignore[attr-defined]
    named = [one for one in parameters if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)]
    return [one.name for one in named if optional or one.default is one.empty]


class Network(Classifier):
    def __init__(self, network: dict[str, Any], **settings: Any) -> None:
        """A module whose `forward` takes the inputs and returns logits (B, classes), or an `Output` as a dictionary.

        Args:
            network: Its `class_path` and `init_args`. It also gets `num_classes`, `num_units` and `input_shape`, if it
                takes them.
        """
        super().__init__(**settings)
        self.save_hyperparameters(logger=False)
        self._name = network["class_path"]
        self._keys = self.recipe.model_keys()
        self.network = self._built(network["init_args"])
        self._refuse_hooks("training_step|configure_optimizers")
        self._arguments = forward_names(type(self.network))
        self._by_name = self._keys_by_name()
        self._try_out()

    def _built(self, arguments: dict[str, Any]) -> nn.Module:
        make = builder(self._name)
        if make is None:
            raise BadSetting(f"{self._name} is not a network that can be imported here. Is its file in this folder?")
        if make is zoo.ZooNetwork:
            return zoo.build(self._name, self.recipe, len(self.classes), **arguments)
        known = dict.fromkeys(SET_BY_THE_RUN, len(self.classes)) | {"input_shape": self.recipe.shapes()[self._keys[0]]}
        parameters = parameters_of(make)
        known = {name: value for name, value in known.items() if name in parameters}
        if UNIT_COUNT in parameters.keys() - arguments and parameters[UNIT_COUNT].default is inspect.Parameter.empty:
            known[UNIT_COUNT] = len((self.task.secondary or Units()).classes())
        network = make(**with_tuples(built(arguments), make), **known)
        require_setting(isinstance(network, nn.Module), f"{self._name} returns no nn.Module.")
        return network

    def _refuse_hooks(self, pattern: str) -> None:
        for hook in filter(re.compile(pattern).fullmatch, dir(LightningModule)):
            default = getattr(LightningModule, hook)
            require_setting(
                getattr(type(self.network), hook, default) is default,
                f"{self._name} has its own {hook}, which would never be called. Give the module that it wraps; for "
                "a loss of your own, use --model.loss, and for a hook, subclass Classifier.",
            )

    def on_fit_start(self) -> None:  # not in the constructor, since a stored model must still load
        self._refuse_hooks("on_.*|configure_.*|.*_(step|dataloader|to_device)|prepare_data")

    def _keys_by_name(self) -> list[str]:
        """Returns the batch keys that the module's `forward` names, if they cover all that it requires."""
        named = [key for key in self._keys if key in forward_names(type(self.network), optional=True)]
        if not named or not set(self._arguments) <= set(named):
            return []
        for name, part in zip(self.recipe.names, self.recipe.parts, strict=True):
            is_taken = not set(named).isdisjoint(part.model_keys(self.recipe))
            require_setting(is_taken, f"The forward of {self._name} has no argument for the input {name}.")
        return named

    def _try_out(self) -> None:
        """Runs the module on zeros, which shows a mistake before any training and gives lazy layers their sizes."""
        shapes = self.recipe.shapes()
        batch = {key: torch.zeros(2, *shape) for key, shape in shapes.items()}
        try:
            with torch.no_grad(), keeping_modes(self):
                output = self.eval().output_for(batch)
        except (RuntimeError, TypeError, ValueError, KeyError, IndexError, AssertionError) as error:
            given = ", ".join(f"{key} {('B', *shapes[key])}".replace("'", "") for key in self._keys)
            hint = ". The face at the apex is the input still, so name that argument so." * ("apex" in self._arguments)
            raise BadSetting(f"{self._name} fails on its inputs, which are {given}: {error}{hint}") from error
        self._check_output(output)

    def _check_output(self, output: Output) -> None:
        logits = output.logits
        found = tuple(logits.shape)
        require_setting(
            found == (2, len(self.classes)),
            f"{self._name} must return logits (B, {len(self.classes)}) for the classes {', '.join(self.classes)}, but "
            f"gives {found} for 2 clips. Give its constructor an argument num_classes.",
        )
        if output.features is not None:
            output.embedding(self._name)
        if self.task.secondary:
            output.secondary(self.task.secondary, self._name)
        if (logits >= 0).all() and len(self.classes) > 1 and torch.allclose(logits.sum(1), torch.ones(2)):
            raise BadSetting(f"{self._name} returns probabilities, but the loss needs logits. Remove its softmax.")

    def pretrain(self) -> None:
        if isinstance(self.network, zoo.ZooNetwork | zoo.JoinedNetworks):
            self.network.pretrain()

    def forward(self, batch: Tensors) -> Tensor | Output:
        """Calls the module with its inputs: by name where its arguments are named like them, and otherwise in order.

        A single argument `batch` gets them all as a dictionary.
        """
        if self._by_name:
            returned = self.network(**{key: batch[key] for key in self._by_name})
        elif self._arguments == ["batch"] or (len(self._arguments) == 1 and len(self._keys) > 1):
            returned = self.network({key: batch[key] for key in self.recipe.shapes()})
        else:
            returned = self.network(*(batch[key] for key in self._keys))
        output = Output.of(returned, self._name)
        if output.logits.ndim == 1:  # it has squeezed a batch of one, or its one output
            output = output._replace(logits=output.logits.view(len(batch[self._keys[0]]), -1))
        return output if any(part is not None for part in output[1:]) else output.logits

    @property
    def _network_name(self) -> str:
        return self._name
