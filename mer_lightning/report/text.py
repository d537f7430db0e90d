"""Printing results on standard output."""

import json
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

from mer_lightning.evaluation.tasks import task_of

if TYPE_CHECKING:
    from mer_lightning.comparison.compared import Group


_WIDTH = 120  # columns


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], width: int = 1000) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in header:
        table.add_column(title, overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    Console(
        markup=False, highlight=False, emoji=False, force_jupyter=False, width=None if sys.stdout.isatty() else width
    ).print(table)


def print_metrics(metrics: dict[str, Any]) -> None:
    if "warning" in metrics:
        print(metrics["warning"])
    if metrics.get("complete") is False:
        print("PARTIAL RUN: {scored} of {total} folds. This is not the protocol's score.".format(**metrics["folds"]))
    if metrics["collapsed"]:
        print(f"COLLAPSED to one class, even on the training clips: {', '.join(metrics['collapsed'])}.")
    if metrics["unlearnable"]:
        classes = ", ".join(metrics["unlearnable"])
        print(f"NOT LEARNABLE, since the model that is tested on it was trained without the class: {classes}.")
    if metrics.get("tuned"):
        print(f"TUNED: {metrics['tuned']}")
    print_table(*score_rows(metrics))
    if "trained_on" in metrics:
        print(f"Trained on {metrics['trained_on']}.")
    if "tp" in metrics:
        print("Hits: {tp}. False alarms: {fp}. Misses: {fn}.".format(**metrics), *metrics["notes"])
    task = task_of(metrics)
    if task.secondary:
        clips = metrics.get(f"n_{task.secondary.name}", 0)
        print(f"The {task.secondary.title_as_secondary} is of the {clips} clips that are labelled for it.")
    for table in task.tables(metrics):
        print()
        print_table(*table.as_text())


def score_rows(metrics: dict[str, Any]) -> tuple[list[str], list[list[object]]]:
    """Returns the header of a table of scores, and a row for the pooled score and each of its parts."""
    from mer_lightning.runs.pooling import caveats  # loads pandas, which `mer inspect` can do without

    task = task_of(metrics)
    titles = {name: title for name, title in task.shown_titles.items() if name in metrics}

    def row(title: str, scores: dict[str, Any]) -> list[object]:
        return [title, *(f"{scores[name]:.4f}" if name in scores else "" for name in titles), scores.get("n", "")]

    partial = metrics.get("complete") is False
    seeds = len(metrics["per_seed"])
    title = "pooled" if seeds == 1 else f"pooled, mean of {seeds} seeds"
    for mark in ("LEAKED" if "warning" in metrics else "", "partial" if partial else "", caveats(metrics)):
        if mark:
            title += f" ({mark})"
    rows = [row(title, metrics)]
    if intervals := metrics["intervals"]:
        unit = "subjects" if metrics["per_subject"] else "images"
        rows.append([f"  95% interval over {unit}", *(_span(intervals.get(name)) for name in titles), ""])
    if metrics["seed_std"]:
        rows.append(row("  standard deviation over seeds", metrics["seed_std"]))
    answers = [metrics["majority"][key] for key in ("class", "secondary_class") if key in metrics["majority"]]
    rows.append(row("always " + " and ".join(f"'{answer}'" for answer in answers), metrics["majority"]))
    if metrics["per_subject"]:
        rows.append(row("mean over subjects", {task.subject_score: metrics[task.subject_mean]}))
    if len(metrics["per_dataset"]) > 1:
        rows += [row(f"{name} (of the pooled run)", scores) for name, scores in metrics["per_dataset"].items()]
    extras = {
        "without_unlearnable": "without the classes that cannot be learned",
        "without_duplicates": "without duplicates of training images",
        "validation": "validation (chose the epoch)",
        "test_with_validation": "test and validation (includes the selection set)",
        "rules": "the rules, which learn nothing",
        "leaked": f"LEAKED, not a result: {task.leak_in_words}",
    }
    rows += [row(title, metrics[key]) for key, title in extras.items() if key in metrics]
    return ["", *titles.values(), task.rows_in_words], rows


def _span(ends: Sequence[float] | None) -> str:
    if not ends:
        return ""
    return (" to " if ends[0] < 0 else "-").join(f"{end:.3f}" for end in ends)


def print_spotting(metrics: dict[str, Any]) -> None:
    titles = {"precision": "precision", "recall": "recall", "f1": "F1"}
    if "strs" in metrics:
        titles |= {"recognition": "recognition", "strs": "STRS"}
    unit = "subjects" if metrics["subjects"] else "videos"
    which = "finished videos only" if "unfinished" in metrics else "all events"
    rows = []
    for title, scores in {which: metrics, **metrics.get("per_kind", {})}.items():
        rows.append(
            [
                title,
                scores["tp"],
                scores["fp"],
                scores["fn"],
                *(f"{scores[n]:.4f}" if n in scores else "" for n in titles),
            ]
        )
        if intervals := scores["intervals"]:
            ranges = ("{:.3f}-{:.3f}".format(*intervals[n]) if n in scores else "" for n in titles)
            rows.append([f"  95% interval over {unit}", "", "", "", *ranges])
    print_table(["", "hits", "false alarms", "misses", *titles.values()], rows)
    print(f"\nVideos: {metrics['videos']}." + (f" Subjects: {metrics['subjects']}." if metrics["subjects"] else ""))


def print_comparison(groups: "Sequence[Group]") -> None:
    from mer_lightning.report.ablation_table import ablation_table
    from mer_lightning.report.tables import leaderboard, says_more_than_the_leaderboard, standard_table

    for group in groups:
        findings = [finding for finding in group.findings if finding not in group.background]
        print("\n".join([*(textwrap.fill(text, _WIDTH) for text in (group.title, *findings)), ""]))
        header, rows = leaderboard(group)
        shown, rows = _narrow(header, rows)
        print_table(shown, rows, width=_WIDTH)
        if hidden := [key for key in group.differing if key in header and key not in shown]:
            print(textwrap.fill(f"The page also shows how they differ in {', '.join(hidden)}.", _WIDTH))
        print()
        table = standard_table(group)
        if says_more_than_the_leaderboard(table, group):
            rows = [[row.title, *(cell.text for cell in row.cells)] for rows in table.methods for row in rows]
            print_table(["", *(column.title.replace(" ", "\n", 1) for column in table.columns)], rows, _WIDTH)
            print()
    for ablation in (ablation_table(group) for group in groups if group.ablation):
        print(f"{textwrap.fill(ablation.caption, _WIDTH)}\n")
        print_table(ablation.header, ablation.rows, _WIDTH)
        print()


def _narrow(header: list[str], rows: list[list[str]]) -> tuple[list[str], list[list[str]]]:
    """Leaves out a leaderboard's last columns, which the page has, until it fits. The verdict always stays."""
    header = [title.replace("against ", "against\n", 1) for title in header]
    widths = [
        max(len(line) for cell in column for line in cell.split("\n")) + 3 for column in zip(header, *rows, strict=True)
    ]
    needed = ("rank", "run", "note", "corrected", "95% interval", "against", "validation", "LEAKED")
    main = next((place for place, title in enumerate(header) if not title.startswith(needed)), 0)
    kept = list(range(len(header)))
    for place in reversed(range(main + 1, len(header))):
        if sum(widths[one] for one in kept) > _WIDTH + 3 and not header[place].startswith(needed):
            kept.remove(place)
    return [header[place] for place in kept], [[row[place] for place in kept] for row in rows]
