"""Reading runs and tables of predictions, joining their seeds, and grouping those that can be ranked together."""

import json
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from mer_lightning.comparison.ablation import ablation_of, changes_in_words
from mer_lightning.comparison.compared import Ablation, ComparedRun, Group, give_titles
from mer_lightning.comparison.outside import adopt_clips, read_predictions, read_quoted
from mer_lightning.comparison.ranking import ranked
from mer_lightning.config.defining import defining
from mer_lightning.errors import NotImportable, require
from mer_lightning.evaluation.leaks import Namesakes
from mer_lightning.evaluation.metrics import as_predictions
from mer_lightning.evaluation.tasks import Task
from mer_lightning.io import layout
from mer_lightning.io.folders import search
from mer_lightning.progress import log
from mer_lightning.runs import pooling
from mer_lightning.runs.nested import write_nested
from mer_lightning.runs.run import Run, refuse_spotting
from mer_lightning.runs.sweep_folder import NESTED, is_sweep, read_sweep, varied
from mer_lightning.runs.tuned import AS_A_TRIAL

_NOT_IMPORTED = "stored scores; --trust_code runs its task to rank it"


@dataclass(frozen=True)
class Choices:
    """What the user says of the runs; `mer.compare` describes each. A run is given by its path or its name."""

    names: Mapping[str, str] = field(default_factory=dict)
    reference: str | None = None
    candidates: Sequence[Path] = ()
    quoted: Path | None = None
    allow_leaks: bool = False
    namesakes: Namesakes | None = None
    ablation: Mapping[str, str] | None = None  # the names of its parts; None for no ablation
    trials: bool = False


def compare(paths: Sequence[Path], choices: Choices | None = None) -> list[Group]:
    """The runs and tables at these paths, ranked in groups. The last group holds any that cannot be ranked."""
    choices = choices or Choices()
    return _grouped(_with_seeds_joined(_entries(paths, choices), all_runs=choices.ablation is not None), choices)


def alone(run: Run, found: pooling.Results) -> Group:
    """The group of one run, whose results have been read already."""
    folder = run.folder.resolve()  # a link to a trial has no sweep beside it
    (group,) = _grouped([_entry(Run(folder), folder.name, found)], Choices())
    return group


def _grouped(entries: list[ComparedRun], choices: Choices) -> list[Group]:
    """The entries with their titles, in ranked groups, of which the largest or the ablation's is the first."""
    for given, title in choices.names.items():
        _the_one(given, entries).title = title
    named = {entry: entry.title for entry in entries}
    _give_titles(named, {})
    whole = [entry for entry in entries if entry.is_whole]
    reference = _the_one(choices.reference, entries) if choices.reference else None
    require(reference is None or reference in whole, "The reference is partial, leaked or without a score.")
    kinds = sorted(_alike(whole), key=len, reverse=True)
    ablation = None
    if choices.ablation is not None:
        kinds.sort(key=lambda alike: reference not in alike)
        ablation = _ablation(kinds[0] if kinds else [], entries, reference, choices.ablation)
        reference = ablation.reference
        _give_titles(named, {entry: changes_in_words(ablation, entry) for entry in ablation.entries})
    groups = [ranked(alike, _protocol(alike[0]), reference) for alike in kinds]
    for group in groups:
        group.shows_trials = choices.trials
    if ablation:
        groups[0].ablation = ablation
    for group in groups[1:]:
        group.findings.insert(0, f"Not comparable with the first group: {group.differs_from(groups[0])}.")
    if choices.quoted:
        require(groups, "Quoted rows go beside whole runs, and there is none.")
        first = groups[0].entries[0]
        groups[0].quoted = read_quoted(choices.quoted, first.task, list(first.known_metrics["per_dataset"]))
    if others := [entry for entry in entries if entry not in whole]:
        groups.append(Group("Not ranked: partial, leaked or without a score", others, ranked=False))
    return groups


def _give_titles(named: Mapping[ComparedRun, str], in_ablation: Mapping[ComparedRun, str]) -> None:
    """Gives each run a title of its own. `named` has every entry, with the user's name for it or none."""
    for entry, title in named.items():
        entry.title = title
    give_titles(list(named), in_ablation)
    require(len({entry.title for entry in named}) == len(named), "Two runs have the same name. Give each its own.")


def _ablation(
    alike: Sequence[ComparedRun],
    everyone: Sequence[ComparedRun],
    reference: ComparedRun | None,
    names: Mapping[str, str],
) -> Ablation:
    """The ablation of the runs that are `alike`, with a warning that names any other run."""
    runs = [entry for entry in alike if entry.settings and not entry.is_nested]
    require(reference is None or reference in runs, "The reference of an ablation must be a run, and not a table.")
    ablation = ablation_of(runs, reference, names)
    if others := [entry.name for entry in everyone if entry.settings and not entry.is_nested and entry not in runs]:
        ablation.warnings.append(f"Left out as partial or not comparable: {', '.join(others)}.")
    return ablation


def _entries(paths: Sequence[Path], choices: Choices) -> list[ComparedRun]:
    """An entry for each run or table at these paths, and for each candidate."""
    candidates = [found for path in choices.candidates for found in _found_in(path)]
    found = list(dict.fromkeys([*(found for path in paths for found in _found_in(path)), *candidates]))
    common = os.path.commonpath([path.parent for path in found])
    names = {path: path.relative_to(common).as_posix() for path in found}
    entries = {path: _read(Run(path), names[path]) for path in found if not path.is_file()}
    tasks = [entry.whole_task for entry in entries.values() if _NOT_IMPORTED not in entry.notes]
    for path in filter(Path.is_file, found):
        entries[path] = read_predictions(path, names[path], choices.allow_leaks, choices.namesakes, tasks)
    for path in candidates:
        entries[path].is_candidate = True
    return [entries[path] for path in found]


def _found_in(path: Path) -> list[Path]:
    """The run folders at or below a path, or the table that it names. A run's own predictions stand for the run."""
    if path.is_file():
        return [
            path.resolve().parent if path.name == layout.PREDICTIONS and Run.exists(path.parent) else path.resolve()
        ]
    refuse_spotting(path)
    for sweep in search(path, is_sweep):
        try:
            write_nested(sweep)
        except (OSError, NotImportable) as error:
            log.warning("The nested run of %s could not be renewed: %s", sweep, error)
    found = search(path, Run.exists)
    require(found, f"{path} is not a run folder, and holds none.")
    return [folder.resolve() for folder in found]


def _the_one(given: str, entries: Sequence[ComparedRun]) -> ComparedRun:
    path = Path(given).expanduser().resolve()
    found = [entry for entry in entries if path in (entry.path, *entry.other_seeds)]
    found = found or [entry for entry in entries if given in (entry.name, entry.title, entry.path.name)]
    known = ", ".join(entry.title or entry.name for entry in entries[:20])
    require(len(found) == 1, f"'{given}' must be the path or the name of one of the compared runs: {known}.")
    return found[0]


def _alike(entries: Sequence[ComparedRun]) -> list[list[ComparedRun]]:
    """The entries in lists that share clips, labels, protocol and task.

    A table joins the runs that have its clips: if several lists do, one with as many folds as it has.
    """
    by_kind = defaultdict(list)
    for entry in entries:
        if entry.settings:
            clips = frozenset(map(tuple, entry.predictions[["name", "label", "person"]].to_numpy().tolist()))
            by_kind[clips, _protocol(entry), entry.task].append(entry)
    groups = list(by_kind.values())
    for table in (entry for entry in entries if not entry.settings):
        folds = table.predictions["fold"].nunique()
        nearest = sorted(groups, key=lambda alike: abs(alike[0].predictions["fold"].nunique() - folds))
        # Runs with validation clips of their own are ranked by those, which a table lacks.
        fitting = (alike for alike in nearest if "validation" not in (alike[0].metrics or {}))
        if joined := next((alike for alike in fitting if adopt_clips(table, alike[0])), None):
            joined.append(table)
        else:
            groups.append([table])
    return groups


def _read(run: Run, name: str) -> ComparedRun:
    """The entry of a run folder. Without its task's code, it has only the scores that the run has stored."""
    try:
        _ = run.task
    except NotImportable:
        entry = ComparedRun(run.folder, name, notes=[_NOT_IMPORTED], trained_on=run.trained_on)
        if metrics := pooling.stored_metrics(run):
            entry.metrics = metrics | {"complete": False}
            entry.whole_task = _stored_task([score for score in metrics["majority"] if score not in ("class", "n")])
            entry.notes += filter(None, pooling.caveats(metrics).split("; "))
        return entry
    return _entry(run, name, pooling.results(run))


def _stored_task(scores: list[str]) -> Task:
    """A task that only names some scores."""
    names = {"name": "stored", "columns": ("label", "prediction"), "main": scores[0], "__module__": __name__}
    return type("Stored", (Task,), names | {"titles": {score: score for score in scores}})()


def _entry(run: Run, name: str, found: pooling.Results | None) -> ComparedRun:
    code = {f"code.{part}": value[:10] for part, value in run.record.get("code", {}).items()}
    data = {"opening": run.record["data_id"], **run.record.get("data", {})}
    entry = ComparedRun(run.folder, name, settings=defining(run.settings) | code, data=data, whole_task=run.task)
    entry.is_nested = NESTED in run.record
    entry.sweep = None if entry.is_nested else read_sweep(run.folder.parent)
    if entry.is_nested:  # its folds have settings of their own
        swept = run.record["swept"]
        entry.settings = {key: None if key in swept else value for key, value in entry.settings.items()}
    entry.is_users_code = run.record["is_users_code"]
    entry.protocol = run.protocol["title"]
    entry.trained_on = run.trained_on
    if found:
        entry.metrics = found.metrics
        entry.curves = found.curves
        entry.predictions = as_predictions(found.rows, run.task)
    scored = found.metrics["folds"]["scored"] if found else 0
    if run.settings["final"]:
        entry.notes.append("final model")
    elif scored < len(run.fold_runs):
        failed = any((fold_run.folder / layout.ERROR).exists() for fold_run in run.fold_runs)
        entry.notes.append(f"{'failed' if failed else 'partial'}: {scored} of {len(run.fold_runs)} folds")
    if caveat := pooling.caveats(entry.metrics or {}):
        entry.notes += caveat.split("; ")
    return entry


def _protocol(entry: ComparedRun) -> str:
    """A run's protocol in words, with the number of any validation clips, since those rank the runs."""
    name = entry.protocol
    if options := {key: value for key, value in entry.settings.items() if key.startswith("protocol.options.")}:
        name += f" ({', '.join(f'{key} {value}' for key, value in options.items())})"
    if entry.metrics and "validation" in entry.metrics:
        return f"{name} with {entry.metrics['validation']['n']} validation clips"
    return name


def _with_seeds_joined(entries: Sequence[ComparedRun], all_runs: bool) -> list[ComparedRun]:
    """The entries, with runs that differ only in their seed as one: a seed is averaged over, and never chosen.

    This joins the trials of each sweep, and the candidates; with `all_runs`, any other runs too. Separate runs of the
    user's code stay apart, since nobody has said that they are one experiment.
    """
    alike = defaultdict(list)
    for entry in entries:
        if entry.settings and (entry.sweep or ((entry.is_candidate or all_runs) and not entry.is_users_code)):
            others = {key: value for key, value in entry.settings.items() if key != "seed"}
            sweep = entry.path.parent if entry.sweep else None
            alike[sweep, entry.is_candidate, json.dumps([others, entry.data], sort_keys=True)].append(entry)
    result = list(entries)
    for runs in alike.values():
        whole = sorted((entry for entry in runs if entry.is_whole), key=lambda entry: entry.settings["seed"])
        if len({entry.settings["seed"] for entry in whole}) < 2:
            continue
        joined = _joined(whole, is_picked=not _are_a_sweep_of_seeds(runs))
        result = [joined if entry is whole[0] else entry for entry in result if entry not in whole[1:]]
    return result


def _joined(entries: Sequence[ComparedRun], is_picked: bool) -> ComparedRun:
    """One entry with all the seeds of these runs. Unless a sweep `is_picked` from, it counts as no trial."""
    first, *others = entries
    found = pooling.of_seeds([Run(entry.path) for entry in entries])
    if not is_picked and found.metrics["tuned"] == AS_A_TRIAL:
        found.metrics["tuned"] = None
    return replace(
        first,
        sweep=first.sweep if is_picked else None,
        settings={key: value for key, value in first.settings.items() if key != "seed"},
        metrics=found.metrics,
        predictions=as_predictions(found.rows, first.whole_task),
        curves=found.curves,
        notes=list(filter(None, pooling.caveats(found.metrics).split("; "))),
        other_seeds=[entry.path for entry in others],
    )


def _are_a_sweep_of_seeds(entries: Sequence[ComparedRun]) -> bool:
    """Whether these are all the trials of a sweep that varies nothing else."""
    first = entries[0]
    if not first.sweep or set(varied(first.sweep)) - {"seed"}:
        return False
    return set(filter(Run.exists, first.path.parent.iterdir())) <= {entry.path for entry in entries}
