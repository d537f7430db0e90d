"""Reading run folders, and ranking those that can fairly be ranked together."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mer_lightning.config.defining import defining
from mer_lightning.errors import require
from mer_lightning.evaluation import bootstrap
from mer_lightning.evaluation.predictions import as_predictions, counts_by_person
from mer_lightning.evaluation.selection import Estimate, corrected_for_selection
from mer_lightning.evaluation.tasks import EMOTION, Task
from mer_lightning.io import layout
from mer_lightning.io.folders import search
from mer_lightning.runs import pooling
from mer_lightning.runs.run import Run
from mer_lightning.runs.sweep_folder import read_sweep


@dataclass
class ComparedRun:
    """One run.

    Attributes:
        data: Hashes of its data's parts.
        notes: What must be said beside its score.
        resampled: Its main score on each bootstrap sample; those of a group are paired.
        against_first: Its main score less that of its group's best.
    """

    name: str
    settings: dict[str, Any]
    sweep: dict[str, Any] | None
    data: dict[str, str]
    protocol: str
    task: Task = EMOTION
    trained_on: str = ""
    metrics: dict[str, Any] | None = None
    predictions: pd.DataFrame = field(default_factory=lambda: as_predictions([]))
    curves: list[dict[str, float]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    resampled: np.ndarray | None = None
    against_first: Estimate | None = None


@dataclass
class Group:
    """Whole runs with the same clips, labels and protocol, best first; or, if not `ranked`, all the others."""

    title: str
    entries: list[ComparedRun]
    ranked: bool
    findings: list[str] = field(default_factory=list)
    corrected: Estimate | None = None

    @property
    def is_trained_alike(self) -> bool:
        """Then the title says what on, and else each row."""
        return self.ranked and len({entry.trained_on for entry in self.entries}) == 1

    @property
    def differing(self) -> list[str]:
        """The settings with more than one value. One that only some classes have counts among those classes' runs."""
        values = defaultdict(set)
        for entry in self.entries:
            for key, value in entry.settings.items():
                values[key].add(json.dumps(value))
        turned_off = {key for key in values if any(other.rpartition(".")[0] == key for other in values)}
        return [key for key in values if len(values[key]) > 1 or (key in turned_off and values[key] == {"null"})]

    @property
    def swept(self) -> set[str]:
        """The settings that differ between the trials of one sweep."""
        trials = defaultdict(list)
        for entry in self.entries:
            if entry.sweep:
                trials[Path(entry.name).parent].append(entry)
        return {key for own in trials.values() for key in replace(self, entries=own).differing}


def compare(paths: Sequence[Path]) -> list[Group]:
    folders: dict[Path, None] = {}
    for path in paths:
        found = search(path, Run.exists)
        require(found, f"{path} is not a run folder, and holds none.")
        folders |= dict.fromkeys(folder.resolve() for folder in found)
    common = os.path.commonpath([folder.parent for folder in folders])
    comparable = defaultdict(list)
    unranked = []
    for folder in folders:
        entry = _read(Run(folder), folder.relative_to(common).as_posix())
        if entry.metrics and entry.metrics["complete"]:
            clips = frozenset(map(tuple, entry.predictions[["name", "label", "person"]].to_numpy().tolist()))
            comparable[clips, _protocol(entry), entry.task].append(entry)
        else:
            unranked.append(entry)
    groups = [_ranked(entries) for entries in sorted(comparable.values(), key=len, reverse=True)]
    for group in groups[1:]:
        group.findings.insert(0, f"Not comparable with the first group: {_difference(groups[0], group)}.")
    if unranked:
        groups.append(Group("Not ranked: partial or without a score", unranked, ranked=False))
    return groups


def _read(run: Run, name: str) -> ComparedRun:
    code = {f"code.{part}": value[:10] for part, value in run.record.get("code", {}).items()}
    data = {"opening": run.record["data_id"], **run.record.get("data", {})}
    sweep = read_sweep(run.folder.parent)
    settings = defining(run.settings) | code
    entry = ComparedRun(name, settings, sweep, data, run.protocol["title"], run.task, run.trained_on)
    if found := pooling.results(run):
        entry.metrics = found.metrics
        entry.curves = found.curves
        entry.predictions = as_predictions(found.rows, run.task)
    scored = found.metrics["folds"]["scored"] if found else 0
    if run.settings["final"]:
        entry.notes.append("final model")
    elif scored < len(run.jobs):
        failed = any((job.folder / layout.ERROR).exists() for job in run.jobs)
        entry.notes.append(f"{'failed' if failed else 'partial'}: {scored} of {len(run.jobs)} folds")
    if caveat := pooling.caveats(entry.metrics or {}):
        entry.notes.append(caveat)
    return entry


def _protocol(entry: ComparedRun) -> str:
    """Runs are ranked by their validation clips where they have an official split's, so those must be the same."""
    name = entry.protocol
    if options := {key: value for key, value in entry.settings.items() if key.startswith("protocol.options.")}:
        name += f" ({', '.join(f'{key} {value}' for key, value in options.items())})"
    if entry.metrics and "validation" in entry.metrics:
        return f"{name} with {entry.metrics['validation']['n']} validation clips"
    return name


def _other_data(entry: ComparedRun, first: ComparedRun) -> Iterator[str]:
    """Notes for a run that has the first one's clips and labels, but read something else of them."""

    def differs(part: str) -> bool:
        return part in entry.data and part in first.data and entry.data[part] != first.data[part]

    def frames_chosen_by(one: ComparedRun) -> tuple[Any, list[Any]]:
        window = [value for key, value in sorted(one.settings.items()) if key.startswith("preprocess.window.")]
        return one.settings["preprocess.inputs"], window

    if differs("marks"):
        yield "other onsets, apexes, offsets or rates than the first"
    elif differs("opening") or (differs("frames") and frames_chosen_by(entry) == frames_chosen_by(first)):
        yield "other pixels than the first"


def labels_of(entry: ComparedRun) -> dict[str, str]:
    """By clip."""
    return dict(zip(entry.predictions["name"], entry.predictions["label"], strict=True))


def _difference(one: Group, other: Group) -> str:
    first, second = (labels_of(group.entries[0]) for group in (one, other))
    if one.entries[0].task != other.entries[0].task:
        return "another task"
    if first.keys() != second.keys():
        return "other clips"
    return "other labels" if first != second else "another protocol"


def _ranked(entries: list[ComparedRun]) -> Group:
    task = entries[0].task
    entries.sort(key=lambda entry: (-task.objective(entry.metrics or {}), entry.name))
    best = entries[0]
    metrics = best.metrics or {}
    counts, sizes = counts_by_person(task, [entry.predictions for entry in entries])
    if metrics["intervals"]:
        _pair_with_the_best(entries, counts, sizes)
    is_chosen_on_test_clips = "validation" not in metrics
    for entry in entries:
        if is_chosen_on_test_clips and (entry.sweep or (entry is best and len(entries) > 1)):
            entry.notes.append("tuned")
        entry.notes += _other_data(entry, best)
    clips = f"{metrics['n']} clips"
    if metrics["per_subject"]:
        clips += f", {len(metrics['per_subject'])} subjects"
    group = Group(f"{' + '.join(metrics['per_dataset'])}: {clips}, {_protocol(best)}", entries, ranked=True)
    if group.is_trained_alike:
        group.title += f"; trained on {best.trained_on}"
    if is_chosen_on_test_clips and len(entries) > 1:
        group.corrected = corrected_for_selection(task, counts, sizes)
    group.findings = list(_findings(group))
    return group


def _pair_with_the_best(entries: list[ComparedRun], counts: list[np.ndarray], sizes: np.ndarray) -> None:
    task = entries[0].task
    draws = bootstrap.draw_subjects(task.support(counts[0][0]), sizes)
    samples = [bootstrap.resampled(task, of_run, draws)[task.main] for of_run in counts]
    scores = [(entry.metrics or {})[task.main] for entry in entries]
    for rank, entry in enumerate(entries):
        entry.resampled = samples[rank]
        if rank:
            entry.against_first = Estimate(scores[rank] - scores[0], *bootstrap.interval(samples[rank] - samples[0]))


def _findings(group: Group) -> Iterator[str]:
    best = group.entries[0].metrics or {}
    count = len(group.entries)
    task = group.entries[0].task
    main = task.titles[task.main]
    second = task.titles[task.validation_score]
    if count > 1 and "validation" in best:
        yield (
            f"Ranked by validation {second}. The best of {count} on validation has a test {second} of "
            f"{best[task.validation_score]:.3f}, which played no part in the choice."
        )
    elif count > 1:
        raw = (
            f"The best of the {count} has {best[task.main]:.3f}, which is tuned: it was picked on these same subjects."
        )
        if corrected := group.corrected:
            interval = f"95% interval {corrected.low:.3f} to {corrected.high:.3f}"
            yield f"{main} corrected for selection: {corrected.value:.3f} ({interval}). {raw}"
        else:
            yield f"{raw} There are too few subjects to correct for that."
        methods = {entry.sweep["method"] for entry in group.entries if entry.sweep}
        if corrected and "bayes" in methods:
            yield "The search was Bayesian, so even the corrected figure is somewhat optimistic."
        elif corrected and None in methods:
            yield "If the search was Bayesian, even the corrected figure is somewhat optimistic."
    floor = best["majority"]
    scores = f"{main} {floor[task.main]:.3f} and accuracy {floor['accuracy']:.3f}"
    yield f"Always answering '{floor['class']}' gives {scores}."


def as_table(groups: Sequence[Group]) -> pd.DataFrame:
    """A row a run, in numbers; docs/api.md lists the columns. `attrs["findings"]` has the sentences."""
    rows = []
    for group in groups:
        differing = group.differing
        for rank, entry in enumerate(group.entries, 1):
            row = _numbers(entry) | {"rank": rank if group.ranked else None, "group": group.title}
            row["corrected"] = group.corrected.value if group.corrected and rank == 1 else None
            rows.append(row | {key: entry.settings.get(key) for key in differing})
    table = pd.DataFrame(rows)
    scores = {name: None for group in groups for entry in group.entries for name in entry.task.titles}
    numbers = [*scores, "low", "high", "difference", "difference_low", "difference_high", "corrected"]
    table = table.astype(dict.fromkeys(numbers, float) | dict.fromkeys(("clips", "seeds", "rank"), "Int64"))
    table.attrs["findings"] = [finding for group in groups for finding in group.findings]
    return table


def _numbers(entry: ComparedRun) -> dict[str, Any]:
    metrics = entry.metrics or {}
    task = entry.task
    low, high = (metrics.get("intervals") or {}).get(task.main, (None, None))
    gap = entry.against_first
    return {
        "run": entry.name,
        **{name: metrics.get(name) for name in task.titles},
        "low": low,
        "high": high,
        "note": ", ".join(entry.notes),
        "difference": gap and gap.value,
        "difference_low": gap and gap.low,
        "difference_high": gap and gap.high,
        "trained_on": entry.trained_on,
        "clips": metrics.get("n"),
        "seeds": len(metrics.get("per_seed", ())),
    }
