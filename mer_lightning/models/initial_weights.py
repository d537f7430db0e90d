"""Starting a network from the weights of another, which may have had other classes and other layers."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from mer_lightning.errors import UserError, require
from mer_lightning.evaluation.leaks import Seen
from mer_lightning.import_paths import name_of
from mer_lightning.models.checkpoint import KEY, read_weights, seen_by, the_checkpoint_in
from mer_lightning.progress import log

if TYPE_CHECKING:
    from mer_lightning.models.classifier import Classifier

_WRAPPERS = "module", "_orig_mod"  # what DataParallel and torch.compile put into names

Parts = tuple[str, ...]


def places_for(stored: Mapping[str, Tensor], current: Mapping[str, Tensor]) -> dict[str, str]:
    """Matches stored tensors to a network's, and returns the stored name for each of ours that has a match.

    One part of the stored network, or all of it, is laid over one part of ours, so that the most layers agree in
    name and shapes. If several parts of ours fit as well, such as two streams, each gets the tensors.
    """
    current_layers = defaultdict(list)
    for layer, tensors in _layers(current).items():
        for start, end in _splits(layer):
            current_layers[end].append((start, tensors))
    fits: dict[tuple[Parts, Parts], dict[str, str]] = defaultdict(dict)
    for layer, tensors in _layers(stored).items():
        for stored_start, end in _splits(layer):
            # A layer is known by its name, and by its shapes alone only if it is all that was stored.
            for current_start, current_tensors in current_layers[end] if end or not layer else ():
                pairs = {current_tensors[kind]: name for kind, name in tensors.items() if kind in current_tensors}
                if all(current[ours].shape == stored[theirs].shape for ours, theirs in pairs.items()):
                    fits[stored_start, current_start] |= pairs
    # Biases and statistics are of the same size by chance.
    fits = {starts: pairs for starts, pairs in fits.items() if any(current[name].ndim > 1 for name in pairs)}
    ranks = {starts: (len(pairs), -len(starts[0]), -len(starts[1])) for starts, pairs in fits.items()}
    top = max(ranks.values(), default=None)
    best = [starts for starts, rank in ranks.items() if rank == top]
    sources = sorted({".".join(stored_start) for stored_start, _ in best})
    require(len(sources) <= 1, f"Its parts {' and '.join(sources)} fit equally well. Save only the one to start from.")
    return {ours: theirs for starts in best for ours, theirs in fits[starts].items()}


def _layers(tensors: Mapping[str, Tensor]) -> dict[Parts, dict[str, str]]:
    """Groups tensors' names by layer, and within a layer by kind, such as `weight` and `bias`."""
    layers: dict[Parts, dict[str, str]] = defaultdict(dict)
    for name in tensors:
        *layer, kind = name.split(".")
        layers[tuple(part for part in layer if part not in _WRAPPERS)][kind] = name
    return layers


def _splits(layer: Parts) -> Iterator[tuple[Parts, Parts]]:
    return ((layer[:depth], layer[depth:]) for depth in range(len(layer) + 1))


_MOST_NAMED = 8


@dataclass(frozen=True)
class Start:
    """What a network takes from initial weights.

    Attributes:
        weights: The tensors, by the names that they have in the network.
        report: What the user must know of them. It is empty if they are a checkpoint of ours that simply fits.
        keeps_shared_classes: Whether the class layer keeps some rows of a layer for other classes.
    """

    weights: dict[str, Tensor]
    seen: Seen
    report: str
    keeps_shared_classes: bool


def start_from(path: Path, model: "Classifier") -> Seen:
    """Loads the weights at `path`, and returns what they have seen."""
    start = start_for(the_checkpoint_in(path), model)
    model.load_state_dict(start.weights, strict=False)
    if start.report and not model.built_with:  # a run says it once for all its folds
        log.warning("Starting from %s. %s", path, start.report)
    return start.seen


def start_for(file: Path, model: "Classifier") -> Start:
    """Works out what the model takes from a checkpoint or a plain state_dict, and refuses one of which nothing fits.

    A checkpoint's class layer gives the rows of the classes that both have by name.
    """
    checkpoint = read_weights(file)
    is_ours = KEY in checkpoint
    classes, stored = model.taken_from(checkpoint) if is_ours else (model.classes, checkpoint["state_dict"])
    current = {name: value for name, value in model.state_dict().items() if torch.is_tensor(value) or is_ours}
    places = {name: name for name in stored if name in current} if is_ours else {}
    is_renamed = places.keys().isdisjoint(name for name, _ in model.named_parameters())
    if is_renamed:
        places = _found_places(file, stored, current)
    weights = {ours: stored[theirs] for ours, theirs in places.items()}
    notes = _fit_class_layers(weights, classes, model) if classes != model.classes else []

    misfits = {_layer(name) for name, value in weights.items() if _shape(value) != _shape(current[name])}
    weights = {name: value for name, value in weights.items() if _layer(name) not in misfits}
    # Other sizes in the same network are a mistake in the settings, but another network may share only some layers.
    is_mistake = misfits and _network(checkpoint) == _network_of(model)
    require(
        weights and not is_mistake,
        f"{file} holds {f'a {_network(checkpoint)}, whose weights' if is_ours else 'weights that'} do not fit this "
        f"model. Its layers are {_listed(stored)}, and the model's are {_listed(current)}.",
    )

    unused = stored.keys() - {places[name] for name in weights}
    new = [name for name, _ in model.named_parameters() if name not in weights]
    if is_renamed or unused:
        notes.insert(0, f"These layers are loaded: {_listed(weights, among=current)}.")
    if new:
        notes.append(f"These layers start anew, since it has no weights for them: {_listed(new, among=current)}.")
    if unused:
        notes.append(f"These of its layers are not used: {_listed(unused, among=stored)}.")
    has_class_layer = not weights.keys().isdisjoint(_class_tensors(model))
    if not is_ours and has_class_layer:
        notes.append(f"Its outputs are taken to be {', '.join(model.classes)}, in that order.")
    if not is_ours:
        notes.append("What it was trained on is unknown, so it cannot be checked that it has seen no test subject.")
    has_other_classes = is_ours and list(checkpoint["hyper_parameters"]["classes"]) != model.classes
    keeps_shared = has_other_classes and has_class_layer and not set(classes).isdisjoint(model.classes)
    return Start(weights, seen_by(checkpoint), " ".join(notes), keeps_shared)


def _found_places(file: Path, stored: Mapping[str, Any], current: Mapping[str, Any]) -> dict[str, str]:
    theirs, ours = ({name: one for name, one in side.items() if torch.is_tensor(one)} for side in (stored, current))
    try:
        return places_for(theirs, ours)
    except UserError as error:
        raise UserError(f"{file} cannot be loaded. {error}") from error


def _network(checkpoint: Mapping[str, Any]) -> str | None:
    """Returns the import path of a checkpoint's model, or of the plain module in it."""
    if KEY not in checkpoint:
        return None
    return _wrapped(checkpoint["hyper_parameters"]) or checkpoint[KEY]["class_path"]


def _network_of(model: "Classifier") -> str:
    return _wrapped(model.hparams) or name_of(type(model))


def _wrapped(arguments: Mapping[str, Any]) -> str | None:
    network = arguments.get("network")
    return network.get("class_path") if isinstance(network, Mapping) else None


def _shape(value: Any) -> object:
    return getattr(value, "shape", None)  # a module's extra state may be anything


def _layer(name: str) -> str:
    return name.rpartition(".")[0] or name


def _listed(names: Iterable[str], among: Collection[str] = ()) -> str:
    """Names the layers of some tensors in words.

    A part of the network `among` whose layers are all there is named as a whole.
    """
    names = set(names)
    others = {".".join(name.split(".")[:depth]) for name in set(among) - names for depth in range(name.count(".") + 1)}
    parts = set()
    for name in names:
        steps = _layer(name).split(".")
        starts = (".".join(steps[:depth]) for depth in range(1, len(steps)) if among)
        parts.add(next((start for start in starts if start not in others), _layer(name)))
    more = f" and {len(parts) - _MOST_NAMED} more" if len(parts) > _MOST_NAMED else ""
    return ", ".join(sorted(parts)[:_MOST_NAMED]) + more


def _class_tensors(model: "Classifier") -> dict[str, Tensor]:
    class_layers = model.class_layers()
    prefixes = tuple(f"{name}." for name, layer in model.named_modules() if layer in class_layers)
    return {name: tensor for name, tensor in model.state_dict().items() if name.startswith(prefixes)}


def _fit_class_layers(weights: dict[str, Tensor], classes: list[str], model: "Classifier") -> list[str]:
    """Turns the class layers in `weights` from those of `classes` into the model's. Returns what the user must know."""
    its_classes = f"Its classes are {', '.join(classes)}"
    if not model.class_layers():
        return [f"{its_classes}, and its outputs keep their order, since no layer is known to give the classes."]
    current = _class_tensors(model)
    stored = {name: weights.pop(name) for name in current if name in weights}
    if not stored or not _have_a_row_a_class(stored, len(classes), current, len(model.classes)):
        return []

    shared = [name for name in model.classes if name in classes]
    rows = [model.classes.index(name) for name in shared]
    stored_rows = [classes.index(name) for name in shared]
    for name, tensor in stored.items():
        weights[name] = current[name].clone()
        weights[name][rows] = tensor[stored_rows].to(current[name])
    new = [name for name in model.classes if name not in classes]
    return [f"{its_classes}, so the class layer starts anew for {', '.join(new)}."] if new else []


def _have_a_row_a_class(stored: Mapping[str, Tensor], then: int, current: Mapping[str, Tensor], now: int) -> bool:
    """Whether the class layers of `then` and of `now` classes differ only in their number of rows."""
    return all(
        tensor.shape == (then, *current[name].shape[1:]) and current[name].shape[:1] == (now,)
        for name, tensor in stored.items()
    )
