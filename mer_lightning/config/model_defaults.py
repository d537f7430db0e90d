"""The settings that a model brings with it, so that it needs no preset."""

from collections.abc import Sequence
from typing import Any

from mer_lightning.config.classes import kind_of
from mer_lightning.config.layers import PRESETS, Layer, loaded, presets
from mer_lightning.config.merge import Tree
from mer_lightning.data import LongManifest, Manifest
from mer_lightning.data.datasets import LongVideoModule
from mer_lightning.errors import require_setting
from mer_lightning.evaluation.tasks import Spotting, task_class
from mer_lightning.import_paths import locate, name_of, parameters_of
from mer_lightning.io import layout
from mer_lightning.models import ActionNet, Classifier, Network, Spotter, Trained
from mer_lightning.models.adapters import network, zoo
from mer_lightning.own_code.modules import is_shipped
from mer_lightning.preprocess.recipe import INPUTS, input_class, input_names
from mer_lightning.readers import list_clips
from mer_lightning.readers.dataset import root_of

# Plain SGD on batches of 8, which are the paper's, would train few networks.
_FOR_A_PLAIN_NETWORK = {
    "model.optimizer": "adamw",
    "model.lr": 0.001,
    "model.schedule": "cosine",
    "data.batch_size": 32,
    "data.balance": True,
}
_SPOTTERS_VALIDATION = 0.25  # the share of the training subjects on which the epoch and the threshold are chosen


def with_model_defaults(layers: Sequence[Layer]) -> Tree:
    """The merged layers, on top of what suits the model. The data is a manifest, unless they say otherwise."""
    layers = [Layer({"data": "Manifest"}), *layers]
    layers = add_long_videos(layers)
    tree = Tree.of(layers)
    if _fine_tunes_builtin(tree):
        layers.insert(0, Layer.read(PRESETS / "finetune.yaml"))
        tree = Tree.of(layers)
    class_path = (tree.values.get("model") or {}).get("class_path", "")
    require_setting(class_path, f"Say what to train, with --model, or --config and one of {', '.join(presets())}.")
    kind = kind_of(class_path)
    below, above = _preprocessing(tree, class_path)
    has_preset = any(layer.preset and "model" in layer.values for layer in layers)
    if not has_preset and (kind == "network" or is_plain_classifier(class_path)):
        below |= _training(tree, locate(class_path) if kind == "model" else Classifier)
    if tree.values.get("task") == Spotting.name and (
        kind == "network" or (kind == "model" and issubclass(locate(class_path), Classifier))
    ):
        below["protocol.validation"] = _SPOTTERS_VALIDATION
    if loaded(tree.values["data"].get("sampler")):
        is_network = kind == "network" or (kind == "model" and issubclass(locate(class_path), Classifier))
        require_setting(is_network, f"data.sampler orders a network's batches, but {class_path} is fitted at once.")
        below.pop("data.balance", None)  # the sampler decides how often a class is seen
    if kind == "estimator":
        require_setting(
            not (tree.is_users("data.balance") and loaded(tree.values["data"]["balance"])),
            "data.balance weighs a network's loss. Give an estimator class_weight='balanced'.",
        )
        above["data.balance"] = False
    return Tree.of([Layer(below), *layers, Layer(above)]) if below or above else tree


def add_long_videos(layers: list[Layer]) -> list[Layer]:
    """Lets a dataset of long videos imply the task spotting, and that task make a manifest one of long videos."""
    values = Tree.of(layers).values
    data = locate((values.get("data") or {}).get("class_path", name_of(Manifest)))
    if issubclass(data, LongVideoModule):
        return [Layer({"task": Spotting.name}), *layers]
    if data is Manifest and values.get("task") in (Spotting.name, "spot"):
        return [*layers, Layer({"data": LongManifest, "task": Spotting.name})]
    return layers


def is_plain_classifier(class_path: str) -> bool:
    """Whether a model is the user's direct subclass of `Classifier`. One of a shipped model is trained like that."""
    bases = getattr(locate(class_path), "__mro__", ()) if "/" not in class_path else ()
    return len(bases) > 0 and next((base for base in bases if is_shipped(base.__module__)), None) in (
        Classifier,
        Network,
        Spotter,
    )


def _training(tree: Tree, cls: type[Classifier]) -> dict[str, Any]:
    """The usual training of the user's networks, less whatever the class, the task or the user decides otherwise."""
    ours, its = parameters_of(Classifier), parameters_of(cls)
    decided = {f"model.{name}" for name in ours if its.get(name) != ours[name]}
    if "momentum" in tree.values["model"] and cls is not Classifier and "optimizer" not in tree.values["model"]:
        decided |= {"model.optimizer", "model.lr"}  # momentum means SGD
    if cls.training_step is not Classifier.training_step:
        decided.add("data.balance")
    if not task_class(tree.values.get("task") or "emotion")().can_balance:
        decided.add("data.balance")
    return {key: value for key, value in _FOR_A_PLAIN_NETWORK.items() if key not in decided}


def _fine_tunes_builtin(tree: Tree) -> bool:
    """Whether the run starts from the built-in weights, which fit only their own network and so bring that along."""
    model = tree.values.get("model") or {}
    if model.get("initial_weights") != layout.BUILTIN:
        return False
    name = model.get("class_path", name_of(ActionNet))
    cls = locate(name)
    require_setting(
        isinstance(cls, type) and issubclass(cls, ActionNet | Trained),
        f"The built-in weights fit ActionNet, not {name}. Use --model ActionNet, or leave out --config and --model.",
    )
    return issubclass(cls, ActionNet)


def _preprocessing(tree: Tree, class_path: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the model's preprocessing, as settings to go below the layers and settings to go above them.

    A model's own inputs win over a preset's.
    """
    cls = locate(class_path)
    given = loaded(tree.values.get("preprocess", {}).get("inputs"))
    given = input_names(given) if given else []
    needed = _declared_inputs(cls, class_path)
    is_adapted = kind_of(class_path) != "model"
    keeps_given = given and (set(needed) <= set(given) or tree.is_users("preprocess.inputs"))
    if keeps_given and not (is_adapted and tree.is_users("preprocess.inputs")):
        return {}, {}
    names = given if keeps_given else needed or [_usual_input(tree)]
    defaults = {key: value for name in names for key, value in input_class(name).preprocess.items()}
    has_preset = any(layer.preset for layer in tree.origins.values())
    if has_preset and names != ["still"]:
        defaults = {}
    defaults |= getattr(cls, "default_preprocess", {})
    below = {f"preprocess.{key}": value for key, value in defaults.items()}
    return below, {"preprocess.inputs": names[0] if len(names) == 1 else names}


def _declared_inputs(cls: Any, class_path: str) -> list[str]:
    """Returns the inputs that a model names in its `inputs` or, as a plain network, in the arguments of `forward`."""
    if declared := getattr(cls, "inputs", None):
        return input_names(declared)
    if zoo.takes_video(class_path):
        return ["frames"]
    arguments = network.forward_names(cls) if kind_of(class_path) == "network" else []
    if arguments and set(arguments) <= {"flow", "video"} and "video" in arguments:
        return ["streams"]
    return arguments if set(arguments) <= set(INPUTS) else []


def _usual_input(tree: Tree) -> str:
    """Returns the input that suits the data, going by its first clip."""
    arguments = dict(tree.values["data"])
    cls = locate(arguments["class_path"])
    root = None if isinstance(arguments.get("root"), list) else root_of(cls.kind, arguments.get("root"))
    if root is None:
        return "motion" if issubclass(cls, LongVideoModule) else "map"
    return (
        list_clips(cls(classes=loaded(arguments.get("classes"))) if issubclass(cls, LongVideoModule) else cls(), root)
        .clips[0]
        .usual_input
    )
