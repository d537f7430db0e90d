"""`--help`, `--model.help`, `--data.help` and `--print_config`, for the commands that take a run's settings."""

import sys

from jsonargparse import ArgumentParser

from mer_lightning.config import classes, schema
from mer_lightning.config.layers import Layer, from_flags, loaded
from mer_lightning.config.merge import Tree
from mer_lightning.config.model_defaults import with_model_defaults
from mer_lightning.config.presets import presets
from mer_lightning.config.resolve import resolve
from mer_lightning.errors import require
from mer_lightning.io.settings_files import to_yaml

_PURPOSES = {
    "train": "Train and score all folds of an experiment, or resume it.",
    "prepare": "Preprocess an experiment's clips into the cache, and fetch its pretrained weights.",
}
_DESCRIPTION = """\
{purpose}
--config takes a file or a preset ({presets}), and can be repeated. --data and --source name a dataset, and --model a
model: a shipped one, your own as my_file.MyNet, an estimator as sklearn.svm.SVC, or timm/NAME or torchvision/NAME.
--data.help DATASET and --model.help MODEL list their settings, and --print_config shows what a command resolves to.
"""
_DEFAULTS = "The defaults follow any --config and --model that you also give. Your own network changes the data's."


def read_settings(command: str, arguments: list[str]) -> list[Layer]:
    """Reads a command's flags as layers of settings.

    If they ask for help instead, it is printed and the process exits.
    """
    words = [part for word in arguments for part in (word.split("=", 1) if ".help=" in word else [word])]
    for place, word in enumerate(words):
        if word in ("--help", "-h"):
            description = _DESCRIPTION.format(purpose=_PURPOSES[command], presets=", ".join(presets()))
            usage = "%(prog)s [--config PRESET] [options]"
            schema.build_parser({}, prog=f"mer {command}", usage=usage, description=description).print_help()
            sys.exit(0)
        if word in ("--model.help", "--data.help", "--source.help"):
            require(words[place + 1 :], f"Name the class, as in {word} NAME.")
            _print_class_help(word[2:].removesuffix(".help"), words[place + 1], words[:place] + words[place + 2 :])
            sys.exit(0)
    layers = from_flags([word for word in words if word != "--print_config"])
    if "--print_config" in words:
        print(to_yaml(resolve(layers).settings), end="")
        sys.exit(0)
    return layers


def _print_class_help(section: str, name: str, flags: list[str]) -> None:
    """Lists a class's settings, with the values that a run with the other `flags` would give them."""
    layers = from_flags([*flags, f"--{section}={name}"])
    tree = with_model_defaults(layers) if "model" in Tree.of(layers).values else Tree.of(layers)
    values = {key: loaded(value) for key, value in tree.values[section].items()}
    class_path = values["class_path"]
    is_adapted = section == "model" and classes.kind_of(class_path) != "model"
    own = classes.constructor_parameters(class_path) if is_adapted else {}
    parser = ArgumentParser(usage=f"--{section} {name} [options]", description=_DEFAULTS, add_help=False)
    for argument, parameter in own.items():
        default = {"required": True} if parameter.default is parameter.empty else {"default": parameter.default}
        parser.add_argument(f"--model.{argument}", help="Its own argument.", **default)
    if cls := classes.schema_class(section, class_path):
        parser.add_class_arguments(cls, section, skip={*classes.SET_BY_THE_RUN[section], *own}, fail_untyped=False)
    for action in parser._actions:
        action.default = values.get(action.dest.removeprefix(f"{section}."), action.default)
    parser.print_help()
