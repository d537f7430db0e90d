"""An ablation: the parts in which runs differ, which run has which, and the run that is the full method."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

from mer_lightning.comparison.compared import Ablation, ComparedRun, Part
from mer_lightning.config.defining import differing, matches
from mer_lightning.errors import require
from mer_lightning.runs.run import Run

# The settings that bring others along, each with those that can be a mere consequence of it.
_BRINGS = {
    "task": ("model.*unit*",),
    "preprocess.inputs": ("preprocess.*", "model.*channels", "model.*inputs"),
    "source": ("model.domain_*",),
    "model": (
        *("model.optimizer", "model.lr", "model.schedule", "model.momentum", "model.weight_decay"),
        *("data.batch_size", "data.balance", "trainer.*", "preprocess.*"),
    ),
}
_PLAIN = {"model.loss": "cross_entropy", "model.schedule": "constant"}  # values that amount to no part
_NAMES = {
    "source": "source domain",
    "data.balance": "balancing",
    "model.mirror": "mirroring",
    "model.lr": "learning rate",
    "preprocess.magnify": "magnification",
    "preprocess.magnify.alpha": "magnification α",
    "trainer.max_epochs": "epochs",
}
_ABSENT = object()  # the value of a setting whose section or class the run lacks


def ablation_of(entries: Sequence[ComparedRun], reference: ComparedRun | None, names: Mapping[str, str]) -> Ablation:
    """The ablation of runs on the same clips.

    Args:
        reference: The full method. By default it is the run that the others differ least from, and in a tie the one
            with the most parts. The scores play no part in that.
        names: The user's own for some parts, by a part's key or its usual name.
    """
    require(len(entries) > 1, "An ablation needs two or more whole runs on the same clips, labels and protocol.")
    parts = _without_followers([part for key in _differing_keys(entries) for part in _parts_of(key, entries)])
    require(parts, "These runs have the same settings, so there is nothing to ablate. Leave out --ablation.")
    parts = _named(parts, names)

    def distance(one: ComparedRun, other: ComparedRun) -> int:
        """The number of parts in which two runs differ."""
        return sum(part.cells[one] != part.cells[other] for part in parts)

    def ticks(entry: ComparedRun) -> int:
        """The number of parts that a run has."""
        return sum(bool(part.cells[entry]) for part in parts)

    full = reference or min(entries, key=lambda one: (sum(distance(one, it) for it in entries), -ticks(one), one.name))

    def place(entry: ComparedRun) -> tuple[Any, ...]:
        """A run's place in the table: the reference, and then by the number of changes."""
        is_kept = [part.cells[entry] == part.cells[full] for part in parts]
        return entry is not full, distance(entry, full), is_kept, entry.name

    return Ablation(parts, sorted(entries, key=place), _on_code(entries))


def changes_in_words(ablation: Ablation, entry: ComparedRun) -> str:
    """How a run differs from the reference, such as `without focal loss`."""
    changed = [part for part in ablation.parts if part.cells[entry] != part.cells[ablation.reference]]
    if not changed:
        return "full method" if all(part.cells[entry] for part in ablation.parts) else "reference"
    lacks = [part.name for part in changed if not part.cells[entry]]
    has = [
        f"{part.name}{'' if (cell := part.cells[entry]) is True else f' {cell}'}"
        for part in changed
        if part.cells[entry]
    ]
    return "; ".join(f"{word} {', '.join(names)}" for word, names in (("without", lacks), ("with", has)) if names)


def _on_code(entries: Sequence[ComparedRun]) -> list[str]:
    """A warning if the runs had different versions of the same code, which no tick shows."""
    versions = {(key, value) for entry in entries for key, value in entry.settings.items() if key.startswith("code.")}
    edited = [key.removeprefix("code.") for key, count in Counter(key for key, _ in versions).items() if count > 1]
    return [f"The runs also differ in their code: {', '.join(sorted(edited))}."] if edited else []


def _differing_keys(entries: Sequence[ComparedRun]) -> list[str]:
    """The settings in which some two runs differ, but for those inside a class or section that only one has."""
    stored = [Run(entry.path).settings for entry in entries]
    keys = {difference.key for pair in combinations(stored, 2) for difference in differing(*pair)}
    return sorted(keys - {"seed", "leak_gauge"})  # which are no parts of a method


def _value(entry: ComparedRun, key: str, entries: Sequence[ComparedRun]) -> Any:
    """A run's setting, with True for a section that is on, and None for a value that is left to its default."""
    secondary = entry.whole_task.secondary
    value = entry.settings.get(key)
    if key == "task":
        return secondary.name if secondary else "none"
    if key == "units":
        return secondary.settings()[key] if secondary else _ABSENT
    if key == "model.units_weight":
        return (1.0 if value is None else value) if secondary else _ABSENT
    if key == "preprocess.inputs" and isinstance(value, str):
        return [value]
    if key in _PLAIN and key in entry.settings and value in (None, _PLAIN[key]):
        return "none"
    if key in entry.settings:
        return value
    if entry.setting_text(key):
        return True
    sections = [key.rsplit(".", depth)[0] for depth in range(1, key.count(".") + 1)]
    having = [[other.setting_text(name) for name in sections] for other in entries if other.setting_text(key)]
    return None if [entry.setting_text(name) for name in sections] in having else _ABSENT


def _parts_of(key: str, entries: Sequence[ComparedRun]) -> list[Part]:
    """A part for each element of a list that some run lacks, or else one for the whole setting."""
    values = {entry: value for entry in entries if (value := _value(entry, key, entries)) is not _ABSENT}
    if len(set(map(json.dumps, values.values()))) < 2:
        return []
    blank: dict[ComparedRun, bool | str] = dict.fromkeys(entries, False)
    if elements := _element_parts(key, values):
        return [replace(part, cells=blank | part.cells) for part in elements]
    has_zero = 0 in values.values()  # then None stands for a default that is not 0
    on = {
        entry: _text(value)
        for entry, value in values.items()
        if value not in (0, "", "none", []) and (value is not None or has_zero)
    }
    name = _NAMES.get(key) or _words(key.partition(".")[2] or key).removeprefix("use ")
    if len(set(on.values())) > 1:
        return [Part(key, name, blank | on)]
    if not on:
        return []
    entry = next(iter(on))
    if not has_zero and type(values[entry]) in (int, float):  # the others have a default, which need not be 0
        name += f" {on[entry]}"
    return [Part(key, _name_of_tick(key, name, entry, values[entry]), blank | dict.fromkeys(on, True))]


def _element_parts(key: str, values: Mapping[ComparedRun, Any]) -> list[Part]:
    """A part for each element of a list of names or classes. A list of numbers, such as a size, gives none."""
    lists = {entry: value or [] for entry, value in values.items()}
    if not all(isinstance(own, list) and all(isinstance(one, str | dict) for one in own) for own in lists.values()):
        return []
    elements = {json.dumps(one, sort_keys=True): one for own in lists.values() for one in own}
    names = {text: _text(one) for text, one in elements.items()}
    return [
        Part(f"{key}={names[text]}", _words(names[text]), {entry: one in own for entry, own in lists.items()})
        for text, one in elements.items()
        if not all(one in own for own in lists.values())
    ]


def _name_of_tick(key: str, name: str, entry: ComparedRun, value: Any) -> str:
    """The title of a column of ticks, with the value if that is a word: `focal loss`, `cosine schedule`."""
    if key == "task" and entry.whole_task.secondary:
        return entry.whole_task.secondary.title_as_part
    if not isinstance(value, str) or value == "given" or key in _NAMES:
        return name
    words = _words(_text(value))
    return words if name in words.casefold() else f"{words} {name}"


def _text(value: Any) -> str:
    """A setting's value as short text, without the modules of a class."""
    if isinstance(value, dict) and "class_path" in value:
        arguments = (f"{name} {_text(one)}" for name, one in (value.get("init_args") or {}).items())
        return " ".join([_text(value["class_path"]), *arguments])
    if isinstance(value, str):
        return value.rpartition(".")[2] if all(map(str.isidentifier, value.split("."))) else value
    if value is None:
        return "default"
    return f"{value:g}" if isinstance(value, int | float) and not isinstance(value, bool) else json.dumps(value)


def _words(text: str) -> str:
    return text.replace("_", " ") if " " in text else text.replace("_", " ").replace(".", " ")


def _without_followers(parts: Sequence[Part]) -> list[Part]:
    """The parts, less any that changes exactly where another does that brings it along. That one then `brings` it."""
    kept = list(parts)
    for setting, patterns in _BRINGS.items():
        for leader in [part for part in kept if part.setting == setting]:
            followers = [
                part
                for part in kept
                if part.setting not in _BRINGS and matches(part.setting, patterns) and _split(part) == _split(leader)
            ]
            leader.brings += [part.setting for part in followers]
            kept = [part for part in kept if part not in followers]
    return kept


def _split(part: Part) -> set[frozenset[ComparedRun]]:
    """The runs, in sets that have the same cell."""
    return {frozenset(entry for entry, own in part.cells.items() if own == cell) for cell in part.cells.values()}


def _named(parts: Sequence[Part], names: Mapping[str, str]) -> list[Part]:
    """The parts with the user's `names`. Two with the same usual name are called by their keys."""
    counts = Counter(part.name for part in parts)
    named = [part if counts[part.name] == 1 else replace(part, name=part.key) for part in parts]
    known = ", ".join(f"{part.key} ({part.name})" for part in named)
    for given, name in names.items():
        found = [part for part in named if given in (part.key, part.setting, part.name)]
        require(len(found) == 1, f"'{given}' must name one part of the ablation. The parts are {known}.")
        found[0].name = name
    require(len({part.name for part in named}) == len(named), "Two parts have the same name. Give each its own.")
    return named
