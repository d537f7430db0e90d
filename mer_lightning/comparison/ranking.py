"""Ranking runs on the same clips: their paired differences, and the best of a sweep corrected for being picked."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mer_lightning.comparison.compared import ComparedRun, Group, sweeps
from mer_lightning.evaluation import selection
from mer_lightning.evaluation.metrics import counts_by_fold, counts_by_person
from mer_lightning.evaluation.selection import Estimate, corrected_for_selection
from mer_lightning.readers import dataset_title
from mer_lightning.runs.sweep_folder import read_sweep, scored_trials


def ranked(entries: list[ComparedRun], protocol: str, reference: ComparedRun | None) -> Group:
    """The group of these whole runs, which share their clips. The best is the reference, unless that is one of them."""
    task = entries[0].task
    entries.sort(key=lambda entry: (-task.objective(entry.known_metrics), entry.name))
    best = entries[0].known_metrics
    group = Group("", entries, ranked=True, reference=reference if reference in entries else entries[0])
    # Without a reference that was named beforehand, any pair could have been the one to be looked at.
    group.comparisons = max(1, len(entries) - 1 if reference in entries else len(entries) * (len(entries) - 1) // 2)
    group.title = _title(group, protocol)
    for entry in entries:
        entry.notes += _other_data(entry, next((one for one in entries if one.settings), entry))
    if len(entries) > 1:
        counts, sizes = counts_by_person(task, [entry.predictions for entry in entries])
        if best["intervals"]:
            _pair(group, counts, sizes)
        group.findings += _on_selection(group, dict(zip(entries, counts, strict=True)), sizes)
        group.background += _on_verdicts(group)
        group.findings += group.background
    group.findings += dict.fromkeys(filter(None, (entry.known_metrics.get("tuned") for entry in entries)))
    if any(entry.other_seeds for entry in entries):
        group.findings.append("Runs that differ only in their seed are one row, with the mean of their scores.")
    if not group.shares_secondary:
        group.findings.append(
            "The runs' secondary tasks differ in classes or labels, so those scores are not comparable."
        )
    floor = best["majority"]
    names = dict.fromkeys((task.main, task.subject_score))
    scores = " and ".join(f"{task.titles[name]} {floor[name]:.3f}" for name in names)
    group.findings.append(f"Always answering '{floor['class']}' gives {scores}.")
    return group


def _title(group: Group, protocol: str) -> str:
    metrics = group.entries[0].known_metrics
    title = f"{metrics['n']} {group.entries[0].task.rows_in_words}"
    if metrics["per_dataset"]:
        title = f"{_with_titles(' + '.join(metrics['per_dataset']))}: {title}"
    if metrics["per_subject"]:
        title += f", {len(metrics['per_subject'])} subjects"
    title += f", {protocol}"
    if group.is_trained_alike:
        title += f"; trained on {_with_titles(next(entry.trained_on for entry in group.entries if entry.settings))}"
    return title


def _with_titles(text: str) -> str:
    return re.sub(r"[^\s,]+", lambda word: dataset_title(word[0]), text)


def _other_data(entry: ComparedRun, first: ComparedRun) -> Iterator[str]:
    """Notes for a run that has the first one's clips and labels, but read something else of them."""

    def differs(part: str) -> bool:
        """Whether the two runs have different hashes for this part of the data."""
        return part in entry.data and part in first.data and entry.data[part] != first.data[part]

    def frames_chosen_by(one: ComparedRun) -> tuple[Any, list[Any]]:
        """The settings that decide which frames a run reads."""
        window = [value for key, value in sorted(one.settings.items()) if key.startswith("preprocess.window.")]
        return one.settings["preprocess.inputs"], window

    if differs("clips"):  # it was trained on other ones, which every other hash covers too
        return
    if differs("marks"):
        yield f"other onsets, apexes, offsets or rates than {first.title}"
    elif differs("opening") or (differs("frames") and frames_chosen_by(entry) == frames_chosen_by(first)):
        yield f"other pixels than {first.title}"


def _pair(group: Group, counts: list[np.ndarray], sizes: np.ndarray) -> None:
    """Gives the group its margins, and each run its difference from the reference."""
    entries = group.entries
    task = entries[0].task
    assert group.reference
    ours = next((entry for entry in entries if entry.settings), entries[0])  # someone's table need not name any folds
    by_fold = counts_by_fold(task, [entry.predictions for entry in entries], ours.predictions)
    group.margins = selection.margins(task, counts, sizes, by_fold, group.comparisons)
    for place, entry in enumerate(entries):
        if entry is not group.reference:
            entry.against_reference = difference(group, place, entries.index(group.reference))


def difference(group: Group, one: int, other: int) -> Estimate:
    """The main score of the run at one place less that at another, with an interval within what the score allows."""
    assert group.margins
    task = group.entries[0].task
    gap = group.entries[one].known_metrics[task.main] - group.entries[other].known_metrics[task.main]
    margin = max(float(part[one, other]) for part in group.margins)
    most = task.limits[1] - task.limits[0] if math.isfinite(margin) else math.inf
    return Estimate(gap, max(gap - margin, -most), min(gap + margin, most))


def what_would_narrow(group: Group, one: int, other: int) -> str:
    """What would narrow the interval of the runs at these two places, as a clause."""
    assert group.margins
    if group.margins.training[one, other] > group.margins.subjects[one, other]:
        return "more seeds (--repeats) would narrow the interval, since the luck of training sets its width"
    return "more subjects would narrow the interval most, and more seeds (--repeats) a little"


def on_many_comparisons(group: Group) -> str:
    """Two sentences on what the group's intervals allow for; nothing for a single pair."""
    if group.comparisons == 1:
        return ""
    assert group.reference
    if group.comparisons < len(group.entries):
        return (
            f"Among many comparisons some would look clear by luck, so the intervals allow for the {group.comparisons} "
            f"comparisons with {group.reference.title}. They do not allow for trying other pairs."
        )
    return (
        f"Among many pairs some would look clear by luck, so the intervals allow for all {group.comparisons} "
        "comparisons. They are narrower with fewer runs, or with a --reference chosen before the scores were seen."
    )


def _on_selection(group: Group, counts: dict[ComparedRun, np.ndarray], sizes: np.ndarray) -> Iterator[str]:
    """Sentences on picking the best. This also marks trials and candidates as tuned, and corrects their best."""
    task = group.entries[0].task
    best = group.entries[0].known_metrics
    if "validation" in best:
        second = task.titles[task.validation_score]
        yield (
            f"Ranked by validation {second}. The best of {len(counts)} on validation has a test {second} of "
            f"{best[task.validation_score]:.3f}, which played no part in the choice."
        )
        return
    for entry in (entry for entry in group.entries if entry.is_nested):
        text = f"In {entry.title}, each fold took the trial that was best on its own validation subjects."
        is_known = (read_sweep(entry.path.parent) or {}).get("method")
        yield text if is_known else f"{text} If the agents' search was Bayesian, even that score is optimistic."
    candidates = [entry for entry in group.entries if entry.is_candidate]
    others = [entry for entry in group.entries if not entry.is_candidate]
    for rivals in filter(None, (candidates, *sweeps(others))):
        for entry in rivals:
            entry.mark_as_tuned()
        if len(rivals) == 1:
            continue
        if left_out := _count_other_trials(rivals):
            yield (
                f"The best score is tuned, and cannot be corrected for that without all its sweep's trials. Left out "
                f"here, or scored on other clips: {left_out}. Compare the whole sweep folder."
            )
            continue
        rivals[0].corrected = corrected_for_selection(task, [counts[entry] for entry in rivals], sizes)
        yield from _on_the_best(rivals)


def _count_other_trials(rivals: Sequence[ComparedRun]) -> int:
    """Counts the trials that the rivals' sweeps have scored, and that are not among them."""
    folders = {entry.path.parent for entry in rivals if entry.sweep}
    scored = {folder / name for folder in folders for name in scored_trials(folder)}
    return len(scored - {path for entry in rivals for path in (entry.path, *entry.other_seeds)})


def _on_the_best(rivals: Sequence[ComparedRun]) -> Iterator[str]:
    """Sentences on the raw and the corrected score of the best of some trials or candidates."""
    best = rivals[0]
    main = best.task.titles[best.task.main]
    kind = "candidates" if best.is_candidate else "trials"
    raw = (
        f"The best of the {len(rivals)} {kind}, {best.title}, has {best.known_metrics[best.task.main]:.3f}, which is "
        "tuned: it was picked on these same subjects."
    )
    if not best.corrected:
        yield f"{raw} There are too few subjects to correct for that."
        return
    interval = f"95% interval {best.corrected.low:.3f} to {best.corrected.high:.3f}"
    yield f"{main} corrected for selection: {best.corrected.value:.3f} ({interval}). {raw}"
    methods = {entry.sweep["method"] for entry in rivals if entry.sweep}
    if "bayes" in methods:
        yield "The search was Bayesian, so even the corrected figure is somewhat optimistic."
    elif None in methods:
        yield "If the search was Bayesian, or agents ran trials elsewhere, even the corrected figure is optimistic."


def _on_verdicts(group: Group) -> Iterator[str]:
    """Sentences on how the verdicts were reached, and on what would settle the first unclear one."""
    if group.margins is None:
        return
    assert group.reference
    text = "Paired intervals allow for the luck of subjects and of training."
    if alone := sum(entry.seeds == 1 for entry in group.entries):
        text += (
            f" Runs with only one seed: {alone} of {len(group.entries)}."
            " For those, the luck of training is estimated from the folds."
        )
    yield f"{text} {on_many_comparisons(group)}".strip()
    gaps = {place: gap for place, entry in enumerate(group.entries) if (gap := entry.against_reference)}
    if unclear := [place for place, gap in gaps.items() if not gap.excludes_zero]:
        advice = what_would_narrow(group, unclear[0], group.entries.index(group.reference))
        yield (
            "No clear difference does not mean that two runs are equally good. "
            f"For {group.entries[unclear[0]].title}, {advice}."
        )
