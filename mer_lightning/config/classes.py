"""The classes that settings name: which kind of model a name is, and what arguments it takes."""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any, Literal

from torch import nn

from mer_lightning.data import ClipDataModule, Pooled
from mer_lightning.errors import BadSetting, NotImportable
from mer_lightning.import_paths import explain_failed_import, locate, name_of, parameters_of, subclass_named
from mer_lightning.io.layout import BUILTIN
from mer_lightning.models import Classifier, Estimator, Model, Network
from mer_lightning.models.adapters import network, zoo
from mer_lightning.models.adapters.estimator_settings import described, is_estimator
from mer_lightning.readers import DATASETS, spotting_set

Kind = Literal["model", "network", "estimator"]

SET_BY_THE_RUN = {
    "data": {"recipe", "source"},
    "source": {
        "recipe",
        "source",
        "batch_size",
        "balance",
        "jitter",
        "skip_unusable",
        "cache",
        "resident_gb",
        "namesakes",
    },
    "model": {"classes", "recipe", "adaptation", "task_name", "secondary_classes"},
}


def kind_of(class_path: str) -> Kind:
    """Tells whether an import path names a `Model`, or a plain network or an estimator that needs an adapter."""
    found = None if zoo.is_name(class_path) else locate(class_path)
    if isinstance(found, type) and issubclass(found, Model):
        return "model"
    if is_estimator(found):
        return "estimator"
    if network.builder(class_path):
        return "network"
    if class_path == BUILTIN:
        raise BadSetting(
            "builtin is trained already. To start from it, use --config finetune; to score it, mer evaluate builtin."
        )
    if "." in class_path and found is None:
        raise NotImportable(f"{class_path} is no model that can be imported here: {explain_failed_import(class_path)}")
    raise BadSetting(
        f"{class_path} is no model that can be imported here. Name a shipped one such as STSTNet, your own as "
        "my_file.MyNet, an estimator as sklearn.svm.SVC, or timm/resnet18 or torchvision/resnet18."
    )


def schema_class(section: str, class_path: str) -> type | None:
    """The class whose signature gives the section's typed settings. An estimator has none."""
    kind = kind_of(class_path) if section == "model" else "model"
    if kind == "estimator":
        return None
    return Classifier if kind == "network" else locate(class_path)


def as_setting(section: str, value: Any) -> dict[str, Any]:
    """The `class_path` and `init_args` of a name, a class, or for a model also a function or an estimator."""
    if section != "model":
        return {"class_path": name_of(_dataset(value)), "init_args": {}}
    if isinstance(value, partial) and not value.args:
        return as_setting(section, value.func) | {"init_args": described(value.keywords)}
    if isinstance(value, nn.Module):
        raise BadSetting(
            f"Give the class {type(value).__name__}, and its arguments as model.<name>, and not an instance: each fold "
            "needs a new model, with weights that have seen nobody."
        )
    if is_estimator(type(value)):
        return described(value)
    if isinstance(value, str) and zoo.is_name(value):
        return {"class_path": zoo.usual_name(value), "init_args": {}}
    found = locate(value if "." in value else f"mer_lightning.models.{value}") if isinstance(value, str) else value
    class_path = name_of(found) if hasattr(found, "__qualname__") else str(value)
    kind_of(class_path)
    return {"class_path": class_path, "init_args": {}}


def _dataset(value: Any) -> type[ClipDataModule]:
    if isinstance(value, type):
        return subclass_named(name_of(value), ClipDataModule)
    if long_videos := spotting_set(value, None):
        value = type(long_videos).__name__
    by_kind = {kind: cls.__name__ for kind, cls in DATASETS.items()} | {Pooled.kind: Pooled.__name__}
    return subclass_named(by_kind.get(str(value), str(value)), ClipDataModule, "mer_lightning.data")


def constructor_parameters(class_path: str) -> Mapping[str, inspect.Parameter]:
    """Returns the parameters of a plain network's or an estimator's constructor that the user may set."""
    if zoo.is_name(class_path):
        parameters = inspect.signature(zoo.ZooNetwork).parameters
        return {name: parameters[name] for name in ("pretrained", "size", "frozen")}
    named = parameters_of(locate(class_path))
    if kind_of(class_path) == "estimator":
        return named
    return {name: one for name, one in named.items() if name not in network.SET_BY_THE_RUN}


def training_arguments(class_path: str) -> set[str]:
    """The settings under `model` that say how a plain network is trained. Its own arguments win a shared name."""
    return set(parameters_of(Classifier)) - SET_BY_THE_RUN["model"] - set(constructor_parameters(class_path))


def accepted_arguments(section: str, class_path: str) -> set[str]:
    """Returns the names of the arguments that this class takes over from one that an earlier layer named."""
    kind = kind_of(class_path) if section == "model" else "model"
    if kind == "model":
        return set(parameters_of(locate(class_path)))
    return training_arguments(class_path) if kind == "network" else set()


def model_class_and_arguments(setting: Mapping[str, Any]) -> tuple[type[Model], dict[str, Any]]:
    """The `Model` for the `model` of resolved settings: the class itself, or an adapter around it."""
    class_path = setting["class_path"]
    arguments = dict(setting["init_args"])
    kind = kind_of(class_path)
    if kind == "model":
        return locate(class_path), arguments
    if kind == "estimator":
        return Estimator, {"estimator": dict(setting)}
    training = {name: arguments.pop(name) for name in training_arguments(class_path) if name in arguments}
    return Network, {"network": {"class_path": class_path, "init_args": arguments}, **training}
