"""`mer inspect`: count a dataset's clips and list its problems, before any training."""

import argparse
import textwrap
from collections import defaultdict
from pathlib import Path
from typing import Any, get_args

from mer_lightning import api
from mer_lightning.config.layers import from_flags, load_names
from mer_lightning.evaluation.leaks import Namesakes
from mer_lightning.evaluation.tasks import task_of_settings
from mer_lightning.labels import Scheme
from mer_lightning.readers import DATASETS, SPOTTING_SETS
from mer_lightning.report.text import print_json, print_table

_NOTES_SHOWN = 10
_MOST_REPEATS = 5


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="mer inspect", description="Count a dataset's clips and list its problems.")
    kinds = ", ".join(dict.fromkeys([*DATASETS, *SPOTTING_SETS]))
    parser.add_argument("kind", help=f"{kinds}, or your own dataset as my_data.MyLab")
    parser.add_argument("path", type=Path, help="the dataset's folder, sheet or manifest")
    parser.add_argument(
        "--labels", "--data.labels", choices=get_args(Scheme), help="the scheme that maps labels to classes"
    )
    parser.add_argument(
        "--classes", "--data.classes", type=names, help="keep only these labels, as [happiness, surprise]"
    )
    parser.add_argument("--datasets", "--data.datasets", type=names, help="keep only these datasets, as [samm, smic]")
    parser.add_argument(
        "--task",
        help="count the clips as this task uses them: units counts action units, and spotting reads a manifest of "
        "long videos and their events",
    )
    add_namesakes(parser)
    add_only(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument(
        "--preview", type=Path, metavar="FILE.html", help="write a page that shows what the model gets of each clip"
    )
    parser.add_argument("--config", help="the preset or file whose preprocessing is previewed; or give --model")
    given, options = parser.parse_known_args(arguments)
    if others := [
        word for word in options if word.startswith("-") and not word.startswith(("--preprocess.", "--model"))
    ]:
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    if options and not given.preview:
        parser.error(f"{' '.join(options)} applies only with --preview")

    config = [given.config, *from_flags(options)] if given.config else from_flags(options)
    summary = api.inspect(
        given.kind,
        given.path,
        labels=given.labels,
        classes=given.classes,
        datasets=given.datasets,
        namesakes=given.namesakes,
        only=given.only,
        preview=given.preview,
        config=config,
        task=given.task,
    )
    if given.json:
        print_json(summary)
    elif "videos" in summary:
        _print_long_videos(summary)
    else:
        _print_summary(summary)


def add_only(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--only",
        "--data.only",
        action="append",
        metavar="COLUMN=VALUE",
        help="use only such rows, as of a category or an observation of BORIS, or a tier of ELAN; may be repeated",
    )


def names(text: str) -> Any:
    """Reads a flag's list of names, of which a single one needs no brackets."""
    given = load_names(text)
    return [given] if isinstance(given, str) else given


def add_namesakes(parser: argparse.ArgumentParser) -> None:
    """Adds `mer train`'s flag that says whether subjects of one name are one person."""
    parser.add_argument(
        "--data.namesakes",
        "--namesakes",
        dest="namesakes",
        choices=get_args(Namesakes),
        help="whether subjects of one name in two datasets are the same person or different people",
    )


def _counts(summary: dict[str, Any]) -> str:
    return f"{summary['clips']} clips" + (f" of {summary['subjects']} subjects" if summary["subjects"] else "")


def _print_summary(summary: dict[str, Any]) -> None:
    labels = task_of_settings({"task": summary.get("task")}).labels_in_words(summary["labels"])
    print(f"{_counts(summary)}, with {labels}; {summary['cropped']} are already cropped.")
    if published := summary.get("published"):
        print(f"That {'matches' if published['matches'] else 'DIFFERS from'} the published {_counts(published)}.")
    _print_check(summary.get("published_classes"), "classes")
    _print_check(summary.get("published_units"), "action units")
    if splits := summary.get("splits"):
        print("Splits:", ", ".join(f"{name} {count}" for name, count in splits.items()))
    print()
    print_table(["class", "clips"], [*summary["classes"].items(), *summary.get("secondary_classes", {}).items()])
    _print_problems(summary["problems"])
    if not summary["problems"]:
        print("\nNo problems in the listing. mer prepare also decodes the frames and looks for the faces.")


def _print_check(check: dict[str, Any] | None, what: str) -> None:
    if not check:
        return
    found, published = check["found"], check["published"]
    if differing := [f"{name} has {found[name]}, not {n}" for name, n in published.items() if found[name] != n]:
        print(f"The clips of these {what} DIFFER from the published counts: {'; '.join(differing)}.")
    else:
        print(f"The clips of all {len(published)} {what} match the published counts.")


def _print_long_videos(summary: dict[str, Any]) -> None:
    print(
        "{videos} videos of {subjects} subjects, {without_events} of them without an event; {events} events, "
        "{micro} marked micro and {macro} macro.".format(**summary)
    )
    if published := summary.get("published"):
        counts = "{videos} videos, with {micro} micro and {macro} macro events".format(**published)
        print(f"That {'matches' if published['matches'] else 'DIFFERS from'} the published {counts}.")
    print()
    print_table(["label", "events"], summary["classes"].items())
    _print_problems(summary["problems"])


def _print_problems(problems: list[dict[str, str]]) -> None:
    titles = {
        "note": "Notes",
        "ignored": "Ignored",
        "excluded": "Left out",
        "repaired": "Repaired",
        "doubtful": "Doubtful, but used",
        "unusable": "Unusable, which stops a run",
    }
    for kind, title in titles.items():
        if of_kind := [problem for problem in problems if problem["kind"] == kind]:
            lines = _lines(of_kind)
            cut = kind == "note" and len(lines) > _NOTES_SHOWN
            print(f"\n{title} ({len(of_kind)}):")
            print("\n".join([*lines[:_NOTES_SHOWN], "  ... --json lists them all"] if cut else lines))


def _lines(problems: list[dict[str, str]]) -> list[str]:
    """Makes a line of each problem. A message that many clips share stands once, above their names."""
    by_message = defaultdict(list)
    for problem in problems:
        by_message[problem["message"]].append(problem["clip"])
    lines = []
    for message, clips in by_message.items():
        if len(clips) <= _MOST_REPEATS:
            lines += [f"  {clip}: {message}" for clip in clips]
        else:
            listed = textwrap.fill(", ".join(clips), 116, break_long_words=False, break_on_hyphens=False)
            lines.append(f"  Each of these {len(clips)}: {message}\n{textwrap.indent(listed, '    ')}")
    return lines
