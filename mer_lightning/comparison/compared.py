"""The runs of a comparison, their groups, the settings in which they differ, and their titles."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from mer_lightning.evaluation.metrics import as_predictions
from mer_lightning.evaluation.selection import Estimate, Margins
from mer_lightning.evaluation.tasks import EMOTION, Table, Task
from mer_lightning.runs.size import Size
from mer_lightning.runs.sweep_folder import varied

CLASSES = "data", "source", "model"
FEW_SETTINGS = 6  # two kinds of model differ in dozens, which no table has room for
_TITLES = {"preprocess.magnify.alpha": "magnification α", "model.domain_weight": "domain weight λ"}
_DEFAULT_FOLDER = re.compile(r".*-[0-9a-f]{8}(-[0-9a-f]{6})?")
_MOST_IN_A_TITLE = 3


@dataclass(eq=False)
class ComparedRun:
    """One run, or someone's table of predictions.

    Attributes:
        name: Its path, from the folder that all share.
        other_seeds: The folders of runs that differ from it only in their seed, and that it includes.
        title: What tables and figures call it.
        sweep: The `sweep.json` of a trial.
        data: Hashes of its data's parts.
        whole_task: Its `task` together with any secondary one.
        notes: What must be said beside its score.
        against_reference: Its main score less that of its group's reference.
        corrected: If it is the best of a sweep or of the candidates, its main score corrected for having been picked.
    """

    path: Path
    name: str
    title: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    sweep: dict[str, Any] | None = None
    data: dict[str, str] = field(default_factory=dict)
    protocol: str = "protocol not stated"
    whole_task: Task = EMOTION
    trained_on: str = "data not stated"
    metrics: dict[str, Any] | None = None
    predictions: pd.DataFrame = field(default_factory=lambda: as_predictions([]))
    curves: list[dict[str, float]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_users_code: bool = False
    is_candidate: bool = False
    is_nested: bool = False
    against_reference: Estimate | None = None
    corrected: Estimate | None = None
    other_seeds: list[Path] = field(default_factory=list)

    @property
    def task(self) -> Task:
        """The task by which the run is ranked."""
        return self.whole_task.primary

    @property
    def known_metrics(self) -> dict[str, Any]:
        """The metrics of a run that is known to have a score."""
        assert self.metrics
        return self.metrics

    @property
    def tables(self) -> list[Table]:
        """The run's tables of details, such as its confusion matrix."""
        return self.whole_task.tables(self.metrics) if self.metrics else []

    @property
    def size(self) -> Size:
        """The model's parameters and FLOPs."""
        metrics = self.metrics or {}
        return Size(metrics.get("parameters"), metrics.get("flops"))

    @property
    def seeds(self) -> int:
        """The number of seeds that have a score."""
        return len(self.metrics["per_seed"]) if self.metrics else 0

    @property
    def is_whole(self) -> bool:
        """Whether the run has a score that can be ranked."""
        return bool(self.metrics and self.metrics["complete"] and "leaked" not in self.notes)

    def mark_as_tuned(self) -> None:
        """Adds the note `tuned`, once."""
        if not self.is_tuned:
            self.notes.append("tuned")

    @property
    def is_tuned(self) -> bool:
        """Whether the run's settings were picked on the subjects that it is scored on, by a sweep, the user or us."""
        return "tuned" in self.notes

    @property
    def marked_title(self) -> str:
        """The run's title, with its notes in brackets."""
        return f"{self.title} ({', '.join(self.notes)})" if self.notes else self.title

    @property
    def labels(self) -> dict[str, str]:
        """Each clip's label, by the clip's name."""
        return dict(zip(self.predictions["name"], self.predictions["label"], strict=True))

    def setting_text(self, key: str) -> str:
        """A setting's value as tables show it: `on` for a section, and empty if the run lacks it."""
        if key not in self.settings:
            return "on" if any(other.startswith(f"{key}.") for other in self.settings) else ""
        value = self.settings[key]
        if self.is_nested and value is None:
            return ""
        if isinstance(value, str):
            return value.rpartition(".")[2] if key in CLASSES and "/" not in value else value
        return f"{value:.4g}" if isinstance(value, float) else json.dumps(value)


@dataclass(frozen=True)
class Quoted:
    """A row of someone's paper. `scores` are by (dataset or unit, score); the composite's dataset is empty."""

    title: str
    source: str
    scores: dict[tuple[str, str], float]


@dataclass(eq=False)
class Part:
    """A column of an ablation.

    Attributes:
        key: Its setting or, for an element of a list, such as `preprocess.inputs=onset`.
        cells: Whether each run has it or, if it comes in several forms, the run's value in words.
        brings: The settings that merely follow from it, and so have no column.
    """

    key: str
    name: str
    cells: dict[ComparedRun, bool | str]
    brings: list[str] = field(default_factory=list)

    @property
    def setting(self) -> str:
        """The setting that the part belongs to."""
        return self.key.partition("=")[0]


@dataclass
class Ablation:
    """Runs with and without some `parts`. The reference is first, and then come those with the fewest changes."""

    parts: list[Part]
    entries: list[ComparedRun]
    warnings: list[str]

    @property
    def reference(self) -> ComparedRun:
        """The run from which the others' differences are taken."""
        return self.entries[0]


@dataclass
class Group:
    """Whole runs with the same clips, labels and protocol, best first; or, if not `ranked`, all the others.

    Attributes:
        margins: Half the width of each pair's interval; None with too few subjects.
        comparisons: How many those intervals allow for.
        background: The findings that explain the method, which the terminal leaves to the page.
    """

    title: str
    entries: list[ComparedRun]
    ranked: bool
    findings: list[str] = field(default_factory=list)
    background: list[str] = field(default_factory=list)
    reference: ComparedRun | None = None
    margins: Margins | None = None
    comparisons: int = 1
    quoted: list[Quoted] = field(default_factory=list)
    ablation: Ablation | None = None
    shows_trials: bool = False

    @property
    def for_paper(self) -> list[ComparedRun]:
        """The rows of a paper's table, in which a sweep is its nested run, or else its best trial."""
        if self.shows_trials or self.ablation:
            return self.entries
        nested = {entry.path.parent for entry in self.entries if entry.is_nested}
        hidden = [one for trials in sweeps(self.entries) for one in trials[trials[0].path.parent not in nested :]]
        return [entry for entry in self.entries if entry not in hidden]

    @property
    def is_trained_alike(self) -> bool:
        """Whether all the runs were trained on the same data, which the group's title then names."""
        return self.ranked and len({entry.trained_on for entry in self.entries if entry.settings}) == 1

    @property
    def score_titles(self) -> dict[str, str]:
        """The titles of the scores that any of the group's runs shows, by name."""
        return {name: title for entry in self.entries for name, title in entry.whole_task.shown_titles.items()}

    @property
    def shares_secondary(self) -> bool:
        """Whether the runs that have a secondary task score it on the same classes and labels."""
        kinds = {
            (task, frozenset(zip(entry.predictions["name"], entry.predictions[task.columns[0]], strict=True)))
            for entry in self.entries
            if entry.metrics and (task := entry.whole_task.secondary)
        }
        return len(kinds) <= 1

    @property
    def differing(self) -> list[str]:
        """The settings in which the group's runs differ."""
        return differing(self.entries)

    @property
    def swept(self) -> set[str]:
        """The settings that any of the group's sweeps varies."""
        return {key for trials in sweeps(self.entries) for key in swept(trials)}

    @property
    def axes(self) -> list[str]:
        """The settings to plot the score against: those that were swept, or else the few that differ."""
        return sorted(self.swept) or (self.differing if len(self.differing) <= FEW_SETTINGS else [])

    def differs_from(self, other: "Group") -> str:
        """Why two ranked groups cannot be compared, such as `other clips`."""
        first, second = (group.entries[0] for group in (self, other))
        if first.task != second.task:
            return "another task"
        if first.labels.keys() != second.labels.keys():
            return "other clips"
        return "other labels" if first.labels != second.labels else "another protocol"


def differing(entries: Sequence[ComparedRun]) -> list[str]:
    """The settings with more than one value. One that only some classes have counts among those classes' runs."""
    values = defaultdict(set)
    for entry in entries:
        for key, value in () if entry.is_nested else entry.settings.items():
            values[key].add(json.dumps(value))
    turned_off = {key for key in values if any(other.rpartition(".")[0] == key for other in values)}
    return [key for key in values if len(values[key]) > 1 or (key in turned_off and values[key] == {"null"})]


def sweeps(entries: Sequence[ComparedRun]) -> list[list[ComparedRun]]:
    """The trials of each sweep among the entries, in their order."""
    trials = defaultdict(list)
    for entry in entries:
        if entry.sweep:
            trials[entry.path.parent].append(entry)
    return list(trials.values())


def swept(trials: Sequence[ComparedRun]) -> list[str]:
    """The settings that a sweep's file varies or, since an agent's trials never see it, those that differ."""
    return [key for key in varied(trials[0].sweep) if any(trial.setting_text(key) for trial in trials)] or differing(
        trials
    )


def give_titles(entries: Sequence[ComparedRun], in_ablation: Mapping[ComparedRun, str]) -> None:
    """Gives a title to each run that has none.

    A trial's is its swept settings, a default folder's its model, and any other's its name. A run that is
    `in_ablation` gets its title from there.
    """
    by_model = defaultdict(list)
    for entry in entries:
        if not entry.sweep:
            by_model[entry.setting_text("model")].append(entry)
    differences = {model: differing(runs) for model, runs in by_model.items()}
    proposed = {entry: _plain_title(entry, differences.get(entry.setting_text("model"), [])) for entry in entries}
    for trials in sweeps(entries):
        keys = swept(trials)
        where = f"{trials[0].path.parent.name}: " if len(sweeps(entries)) > 1 else ""
        if "model" not in keys and not where and len({entry.setting_text("model") for entry in entries}) > 1:
            where = f"{trials[0].setting_text('model')}, "
        if keys:
            proposed |= {trial: where + settings_in_words(trial, keys) for trial in trials}
    proposed |= in_ablation
    counts = Counter(entry.title or proposed[entry] for entry in entries)
    for entry in entries:
        entry.title = entry.title or (proposed[entry] if counts[proposed[entry]] == 1 else entry.name)


def _plain_title(entry: ComparedRun, keys: Sequence[str]) -> str:
    """The title of a run that is no trial. `keys` are the settings that differ between the runs of its model."""
    if not entry.settings:
        return PurePosixPath(entry.name).stem
    if entry.is_nested:
        return entry.path.name if entry.name == entry.path.name else f"{entry.path.parent.name}, nested"
    if not _DEFAULT_FOLDER.fullmatch(entry.path.name) or len(keys) > _MOST_IN_A_TITLE:
        return entry.path.name
    model = entry.setting_text("model")
    return f"{model}, {settings_in_words(entry, keys)}" if keys else model


def setting_title(key: str) -> str:
    """A setting's name on an axis, such as `domain weight λ`."""
    return _TITLES.get(key, key)


def settings_in_words(entry: ComparedRun, keys: Sequence[str]) -> str:
    """A run's values of these settings, such as `α = 10, λ = 15`."""

    def one(key: str) -> str:
        """One setting and its value."""
        text = entry.setting_text(key)
        symbol = re.split("[ .]", setting_title(key))[-1]
        if sum(other.endswith(f".{symbol}") for other in keys) > 1:
            symbol = ".".join(key.split(".")[-2:])
        return text if key == "model" else f"{symbol} = {text}"

    return ", ".join(one(key) for key in keys if entry.setting_text(key))
