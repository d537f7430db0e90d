"""Reading run folders, and ranking those that can fairly be ranked together."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mer_lightning.config.defining import defining
from mer_lightning.errors import require
from mer_lightning.evaluation import bootstrap
from mer_lightning.evaluation.predictions import Prediction, classes_of, confusions, from_rows
from mer_lightning.evaluation.selection import Estimate, corrected_for_selection
from mer_lightning.io.folders import search
from mer_lightning.runs import pooling
from mer_lightning.runs.run import Run
from mer_lightning.runs.sweep_folder import read_sweep


@dataclass
class Entry:
    """One run. `data` has hashes of its data's parts. `resampled` is its UF1 on each bootstrap sample, and
    those of a group are paired."""

    name: str
    settings: dict[str, Any]
    sweep: dict[str, Any] | None
    data: dict[str, str]
    metrics: dict[str, Any] | None = None
    predictions: list[Prediction] = field(default_factory=list)
    curves: list[dict[str, float]] = field(default_factory=list)
    marks: list[str] = field(default_factory=list)
    resampled: np.ndarray | None = None
    against_first: Estimate | None = None


@dataclass
class Group:
    """Whole runs with the same clips, labels and protocol, best first; or, if not `ranked`, all the others."""

    title: str
    entries: list[Entry]
    ranked: bool
    findings: list[str] = field(default_factory=list)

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
    comparable, unranked = defaultdict(list), []
    for folder in folders:
        entry = _read(Run(folder), folder.relative_to(common).as_posix())
        if entry.metrics and entry.metrics["complete"]:
            clips = frozenset((row.name, row.label, row.person) for row in entry.predictions)
            comparable[clips, _protocol(entry)].append(entry)
        else:
            unranked.append(entry)
    groups = [_ranked(entries) for entries in sorted(comparable.values(), key=len, reverse=True)]
    for group in groups[1:]:
        group.findings.insert(0, f"Not comparable with the first group: {_difference(groups[0], group)}.")
    return groups + [Group("Not ranked: partial or without a score", unranked, ranked=False)] * bool(unranked)


def _read(run: Run, name: str) -> Entry:
    code = {f"code.{part}": value[:10] for part, value in run.record.get("code", {}).items()}
    data = {"opening": run.record["data_id"], **run.record.get("data", {})}
    entry = Entry(name, defining(run.settings) | code, read_sweep(run.folder.parent), data)
    if found := pooling.results(run):
        entry.metrics = found.metrics
        entry.curves = found.curves
        entry.predictions = from_rows(found.rows)
    scored = found.metrics["folds"]["scored"] if found else 0
    if run.settings["final"]:
        entry.marks.append("final model")
    elif scored < len(run.jobs):
        failed = any((job.folder / "error.txt").exists() for job in run.jobs)
        entry.marks.append(f"{'failed' if failed else 'partial'}: {scored} of {len(run.jobs)} folds")
    if caveat := pooling.caveats(entry.metrics or {}):
        entry.marks.append(caveat)
    return entry


def _protocol(entry: Entry) -> str:
    """Runs are ranked by their validation clips where they have an official split's, so those must be the same."""
    names = {"loso": "leave one subject out", "kfold": f"{entry.settings['protocol.k']} subject folds"}
    name = names.get(entry.settings["protocol.name"], "official split")
    if entry.metrics and "validation" in entry.metrics:
        return f"{name} with {entry.metrics['validation']['n']} validation clips"
    return name


def _other_data(entry: Entry, first: Entry) -> Iterator[str]:
    """Marks for a run that has the first one's clips and labels, but read something else of them."""

    def differs(part: str) -> bool:
        return part in entry.data and part in first.data and entry.data[part] != first.data[part]

    def frames_chosen_by(one: Entry) -> tuple[bool, list[Any]]:
        window = [value for key, value in sorted(one.settings.items()) if key.startswith("preprocess.window.")]
        return one.settings["preprocess.inputs"] == "still", window

    if differs("marks"):
        yield "other onsets, apexes, offsets or rates than the first"
    elif differs("opening") or (differs("frames") and frames_chosen_by(entry) == frames_chosen_by(first)):
        yield "other pixels than the first"


def _difference(one: Group, other: Group) -> str:
    first, second = ({row.name: row.label for row in group.entries[0].predictions} for group in (one, other))
    if first.keys() != second.keys():
        return "other clips"
    return "other labels" if first != second else "another protocol"


def _ranked(entries: list[Entry]) -> Group:
    entries.sort(key=lambda entry: (-pooling.objective(entry.metrics or {}), entry.name))
    best, metrics = entries[0], entries[0].metrics or {}
    classes = classes_of([row for entry in entries for row in entry.predictions])
    counts, sizes = confusions([entry.predictions for entry in entries], classes)
    if metrics["intervals"]:
        draws = bootstrap.draw_subjects(counts[0][0].sum(-1), sizes)
        for entry, own in zip(entries, counts, strict=True):
            entry.resampled = bootstrap.resampled(own, draws)["uf1"]
            if entry is not best and entry.metrics and best.resampled is not None:
                interval = bootstrap.interval(entry.resampled - best.resampled)
                entry.against_first = Estimate(entry.metrics["uf1"] - metrics["uf1"], *interval)
    for entry in entries:
        if "validation" not in metrics and (entry.sweep or (entry is best and len(entries) > 1)):
            entry.marks.append("tuned")
        entry.marks += _other_data(entry, best)
    people = f", {len(metrics['per_subject'])} subjects" * bool(metrics["per_subject"])
    title = f"{' + '.join(metrics['per_dataset'])}: {metrics['n']} clips{people}, {_protocol(best)}"
    return Group(title, entries, ranked=True, findings=list(_findings(entries, counts, sizes)))


def _findings(entries: list[Entry], counts: list[np.ndarray], sizes: np.ndarray) -> Iterator[str]:
    best, count = entries[0].metrics or {}, len(entries)
    if count > 1 and "validation" in best:
        yield (
            f"Ranked by validation accuracy. The best of {count} on validation has a test accuracy of "
            f"{best['accuracy']:.3f}, which played no part in the choice."
        )
    elif count > 1:
        raw = f"The best of the {count} has {best['uf1']:.3f}, which is tuned: it was picked on these same subjects."
        if corrected := corrected_for_selection(counts, sizes):
            interval = f"95% interval {corrected.low:.3f} to {corrected.high:.3f}"
            yield f"UF1 corrected for selection: {corrected.value:.3f} ({interval}). {raw}"
        else:
            yield f"{raw} There are too few subjects to correct for that."
        methods = {entry.sweep["method"] for entry in entries if entry.sweep}
        if corrected and methods & {"bayes", None}:
            search_was = "The search was Bayesian" if "bayes" in methods else "If the search was Bayesian"
            yield f"{search_was}, {'so ' * ('bayes' in methods)}even the corrected figure is somewhat optimistic."
    floor = best["majority"]
    yield f"Always answering '{floor['class']}' gives UF1 {floor['uf1']:.3f} and accuracy {floor['accuracy']:.3f}."
