"""Resolving layers of settings into all the settings of a run, checked and with absolute paths."""

import inspect
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import ArgumentError, ArgumentParser
from lightning import Callback, Trainer
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from mer_lightning.config import classes
from mer_lightning.config.classes import SET_BY_THE_RUN
from mer_lightning.config.config import Config
from mer_lightning.config.defining import matches
from mer_lightning.config.execution import Launch, Tracking
from mer_lightning.config.layers import LISTS_OF_NAMES, ImportPath, Layer, Word, loaded
from mer_lightning.config.merge import CLASS_SECTIONS, TEXT
from mer_lightning.config.model_defaults import with_model_defaults
from mer_lightning.config.spelling import SECTIONS, TRAINER_FLAGS
from mer_lightning.errors import BadSetting, require_setting
from mer_lightning.evaluation.folds import Protocol
from mer_lightning.import_paths import class_and_arguments, locate, name_of, parameters_of
from mer_lightning.io import layout
from mer_lightning.io.settings_files import load_value
from mer_lightning.models import Classifier, optimisation
from mer_lightning.models.adapters import estimator_storage, zoo
from mer_lightning.models.adapters.estimator_settings import built, described
from mer_lightning.models.adapters.network import UNIT_COUNT
from mer_lightning.models.losses import LOSSES
from mer_lightning.preprocess.recipe import Recipe
from mer_lightning.readers import dataset_class
from mer_lightning.readers.dataset import root_of
from mer_lightning.readers.units import chosen_units

# Checking settings and filling in their defaults. Constructor signatures are the schema.

# What jsonargparse says of every optional section, around the line that names the mistake.
_ABOUT_UNIONS = re.compile(r"Union subtypes$|^Subtypes: |^Errors:$|'NoneType'>$|^Given value type: |NestedArg")


def build_parser(classes: Mapping[str, type], **options: Any) -> ArgumentParser:
    """Builds the parser of all settings.

    `classes` are those of `data`, `source` and `model`, as far as there are any.
    """
    parser = ArgumentParser(exit_on_error=False, **options)
    parser.add_argument("--out", type=str | None, help="The run folder; by default one in runs/ named by the settings.")
    resume = "Reuse the stored folds of your own code, because it is the same experiment. Shipped models need no flag."
    parser.add_argument("--resume", type=bool, default=False, help=resume)
    parser.add_argument("--seed", type=int, default=0, help="The first seed.")
    parser.add_argument("--repeats", type=int, default=1, help="How many seeds to run.")
    parser.add_argument("--final", type=bool, default=False, help="Fit one model on all subjects, and score nothing.")
    parser.add_argument("--keep_weights", type=bool, default=True, help="Keep each finished fold's model.")
    leak = "Also show the invalid score that each fold's best epoch on its test clips would claim."
    parser.add_argument("--leak_gauge", type=bool, default=False, help=leak)
    parser.add_argument(
        "--task", type=str, default="emotion", help="emotion, units, emotion+units, spotting, or a Task's import path."
    )
    parser.add_argument("--units", type=list[int] | None, help="The action units to score; by default CD6ME's twelve.")
    parser.add_argument("--recogniser", type=str | None, help="A run, or builtin, that names a spotter's events.")
    for section in ("data", "source"):
        add_class(parser, section, classes.get(section))
    parser.add_class_arguments(Recipe, "preprocess")
    add_class(parser, "model", classes.get("model"))
    parser.add_class_arguments(Protocol, "protocol")
    parser.add_class_arguments(Trainer, "trainer", skip={*inspect.signature(Trainer).parameters} - {*TRAINER_FLAGS})
    for action in parser._actions:  # Lightning's own help describes other defaults and devices than ours
        if action.dest.startswith("trainer."):
            action.help = TRAINER_FLAGS.get(action.dest.removeprefix("trainer."), action.help)
    callbacks = "Lightning callbacks, each a name or a class_path with init_args."
    parser.add_argument("--trainer.callbacks", type=list | None, help=callbacks)
    # Lightning's defaults would start DDP on any machine with two GPUs, and train for 1000 epochs.
    parser.set_defaults({"trainer.devices": None, "trainer.max_epochs": 20})
    parser.add_class_arguments(Launch, "launch")
    parser.add_class_arguments(Tracking, "wandb")
    return parser


def add_class(parser: ArgumentParser, section: str, cls: type | None) -> None:
    if cls is not None:
        parser.add_class_arguments(cls, section, skip=set(SET_BY_THE_RUN[section]), fail_untyped=False)


def with_defaults(values: dict[str, Any], classes: Mapping[str, type]) -> dict[str, Any]:
    """Checks the `values`, and returns every setting in its own type as plain data."""
    parser = build_parser(classes)
    try:
        # jsonargparse leaves nulls out by default, and `magnify: null` would then come back as the default.
        return yaml.safe_load(parser.dump(parser.parse_object(values), skip_unset=False))
    except ArgumentError as error:
        lines = [line.strip(" -") for line in str(error).splitlines()]
        cause = " ".join(line for line in lines if line and not _ABOUT_UNIONS.search(line))
        helps = "mer train --help, --model.help MODEL, --data.help DATASET"
        raise BadSetting(f"{cause}\nSee {helps}, and docs/configuration.md.") from error


# Settings that name classes, each with their base and the package in which a bare name is looked for.
_NAMING = {
    "model.optimizer": (Optimizer, "torch.optim"),
    "model.schedule": (LRScheduler, "torch.optim.lr_scheduler"),
    "model.augmentations": (nn.Module, "kornia.augmentation"),
    "trainer.callbacks": (Callback, "lightning.pytorch.callbacks"),
}
_FREE_FORM = "preprocess.options", "protocol.options"


def resolve(layers: Sequence[Layer]) -> Config:
    """Merges and checks layers of settings, and fills in the defaults. `out` is None unless a layer names one."""
    values = with_model_defaults(layers).values
    class_paths = {
        name: values[name].pop("class_path", None) for name in CLASS_SECTIONS if values.get(name) is not None
    }
    for section, class_path in class_paths.items():
        require_setting(class_path, f"{section} names no class. Choose one, as in --source CKPlus or --model STSTNet.")
    values = {name: value for name, value in values.items() if not (name == "source" and value is None)}
    arguments = _take_own_arguments(values, class_paths["model"])
    schema = {section: cls for section, name in class_paths.items() if (cls := classes.schema_class(section, name))}
    for section, name in (key.split(".") for key in LISTS_OF_NAMES):
        if isinstance(one := values.get(section, {}).get(name), str):
            values[section][name] = [one]
    if isinstance(roots := values["data"].get("root"), list) and roots:
        require_setting("roots" in parameters_of(schema["data"]), "Only --data Maps takes a list of folders.")
        values["data"] |= {"root": roots[0], "roots": {str(number): one for number, one in enumerate(roots[1:], 2)}}
    if values.get("units") is not None:
        values["units"] = _unit_numbers(values["units"])
    # jsonargparse would read a path such as `CK+: all` as YAML, and build the classes that settings name.
    kept = dict(_take_unparsed(values, issubclass(schema.get("model", object), Classifier)))
    if _has_our_loss(schema.get("model")) and "loss" in values["model"]:
        kept["model", "loss"] = _loss(_loaded(values["model"].pop("loss")))
    settings = with_defaults({name: _as_text(value) for name, value in values.items() if value != {}}, schema)
    for (*sections, name), value in kept.items():
        reduce(dict.__getitem__, sections, settings)[name] = value
    for section, class_path in class_paths.items():
        settings[section] = {"class_path": class_path, "init_args": settings.get(section) or {}}
    settings["model"]["init_args"] |= arguments
    for section in class_paths.keys() - {"model"}:
        _find_roots(settings[section])
    config = Config({name: settings.get(name) for name in SECTIONS}, resume=settings["resume"]).checked()
    if config["keep_weights"] and classes.kind_of(class_paths["model"]) == "estimator":
        estimator_storage.dumps(built(config["model"]))  # what fitting adds to it is tried in the first fold
    return config


def _unit_numbers(given: Any) -> list[int] | None:
    """The setting `units` as numbers. A list of them keeps its order, by which stored runs are named."""
    units = loaded(given)
    if units is None or (isinstance(units, list) and all(isinstance(unit, int) for unit in units)):
        return units
    return chosen_units(units if isinstance(units, list) else given)


def _has_our_loss(cls: type | None) -> bool:
    """Whether a class takes `Classifier`'s argument `loss`. A subclass may have one of its own by that name."""
    return parameters_of(cls).get("loss") == parameters_of(Classifier)["loss"]


def _loss(value: Any) -> Any:
    """Returns the setting `model.loss` as it is stored.

    One of our losses without arguments keeps its name, and any other gets its `class_path` and `init_args`.
    """
    if value is None or value in LOSSES:
        return value
    named = value if isinstance(value, dict) else {"class_path": value}
    require_setting("class_path" in named, "model.loss has arguments, but no name. Give that first, as in focal.")
    return {"class_path": str(named["class_path"]), "init_args": described(named.get("init_args") or {}, "model.loss")}


def _take_own_arguments(values: dict[str, Any], class_path: str) -> dict[str, Any]:
    """Takes a plain network's or an estimator's arguments out of the `values`, and returns them with their defaults.

    They need have no type annotations.
    """
    kind = classes.kind_of(class_path)
    if kind == "model":
        return {}
    training = classes.training_arguments(class_path) if kind == "network" else set()
    given = {name: values["model"].pop(name) for name in list(values["model"]) if name not in training}
    parameters = classes.constructor_parameters(class_path)
    for name in given:
        is_known = name in parameters or _takes_any_argument(class_path) or (kind == "estimator" and "__" in name)
        require_setting(is_known, f"{class_path} has no argument '{name}'. It has: {', '.join(parameters) or 'none'}.")
    arguments = {name: _loaded(value, parameters.get(name)) for name, value in given.items()}
    if kind == "estimator":
        arguments |= {name: {"function": str(value)} for name, value in given.items() if _names_a_class(name, value)}
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in arguments:
            require_setting(kind == "network" and name == UNIT_COUNT, f"{class_path} needs model.{name}.")
        elif name not in arguments:
            with suppress(TypeError, ValueError):  # a default that is no plain data stays the class's own affair
                arguments[name] = json.loads(json.dumps(parameter.default, allow_nan=False))
    return {name: arguments[name] for name in [*parameters, *arguments] if name in arguments}


def _names_a_class(argument: str, value: Any) -> bool:
    """Whether an estimator's argument is an import path, where no default tells: skorch's `module`, or a part's."""
    if isinstance(value, ImportPath):
        return True
    return isinstance(value, str) and (argument.rpartition("__")[2] == "module" or value.startswith("torch."))


def _takes_any_argument(class_path: str) -> bool:
    if zoo.is_name(class_path):
        return True
    return any(one.kind is one.VAR_KEYWORD for one in inspect.signature(locate(class_path)).parameters.values())


def _loaded(value: Any, parameter: inspect.Parameter | None = None) -> Any:
    """Returns a value in which each flag's text is read as the number, list or null that it stands for."""
    if isinstance(value, dict):
        return {name: _loaded(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_loaded(item) for item in value]
    if parameter and isinstance(value, str) and (isinstance(value, ImportPath) or _is_definition(parameter.default)):
        return {"function": str(value)}
    if isinstance(value, ImportPath):
        return str(value)
    if isinstance(value, Word):
        value = str(value) if parameter and parameter.annotation in (str, "str") else load_value(value)
    if parameter and isinstance(parameter.default, float) and type(value) is int and parameter.annotation is float:
        return float(value)
    return value


def _is_definition(default: Any) -> bool:
    return default is not inspect.Parameter.empty and (isinstance(default, type) or inspect.isfunction(default))


def _as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _as_text(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_as_text(item) for item in value]
    return str(value) if isinstance(value, str) else value


def _take_unparsed(values: dict[str, Any], is_network: bool, *path: str) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Takes out the paths and the settings that name classes, and yields them in their final form."""
    for name in list(values):
        key = ".".join((*path, name))
        if key in ("data.roots", "source.roots"):
            roots = values.pop(name)
            yield (*path, name), roots and {kind: _path(f"{key}.{kind}", root) for kind, root in roots.items()}
        elif matches(key, TEXT):
            yield (*path, name), _path(key, values.pop(name))
        elif key in _FREE_FORM:
            yield (*path, name), _loaded(values.pop(name))
        elif key in _NAMING and (is_network or not key.startswith("model.")):
            yield (*path, name), _named(key, _loaded(values.pop(name)))
        elif isinstance(values[name], dict):
            yield from _take_unparsed(values[name], is_network, *path, name)


def _path(key: str, value: Any) -> str | None:
    if value is None or (isinstance(value, Word) and value in ("", "null")):
        return None
    require_setting(isinstance(value, str), f"The path in {key} reads as {value}. Start it with ./")
    if key in ("model.initial_weights", "recogniser") and value == layout.BUILTIN:
        return layout.BUILTIN
    return str(Path(value).expanduser().absolute()) if value else None


def _named(key: str, value: Any) -> Any:
    """Returns a setting with each class that it names by its full path and its arguments. Our own short names stay."""
    if key in ("model.optimizer", "model.schedule"):
        if value in (*optimisation.OPTIMIZERS, *optimisation.SCHEDULES):
            return value
        return _full(key, value)
    if not value:
        return None
    return [_full(key, item) for item in (value if isinstance(value, list) else [value])]


def _full(key: str, setting: Any) -> dict[str, Any]:
    try:
        cls, arguments = class_and_arguments(setting, *_NAMING[key])
    except BadSetting as error:
        raise BadSetting(f"{key}: {error}") from error
    return {"class_path": name_of(cls), "init_args": described(arguments, key)}


def _find_roots(setting: dict[str, Any]) -> None:
    """Makes a dataset's roots absolute. One that is not given comes from its dataset's variable."""
    arguments = setting["init_args"]
    kind = getattr(locate(setting["class_path"]), "kind", None)
    require_setting(kind, f"{setting['class_path']} names no dataset. Give it a kind, or choose one as in --data SAMM.")
    if "root" in arguments:
        arguments["root"] = _path("root", root_of(str(kind), arguments["root"]))
    for name, root in (arguments.get("roots") or {}).items():
        arguments["roots"][name] = _path("root", root or root_of(dataset_class(name).kind, None))
