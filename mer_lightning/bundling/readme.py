"""The README of a bundle: its scores, and the commands that check and repeat them."""

import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from importlib.metadata import packages_distributions, requires, version
from pathlib import Path

from mer_lightning.bundling.anonymity import StandIns
from mer_lightning.bundling.contents import AGAIN, RUNS, Member
from mer_lightning.io import layout
from mer_lightning.io.settings_files import flatten
from mer_lightning.own_code.modules import SourceFile
from mer_lightning.own_code.script import named_from_script

_TEXT = """\
# Runs for review

These runs were made with mer-lightning. Each folder in `{runs}` has a run's settings (`config.yaml`), its predictions,
the clips of each fold, its versions and hardware (`run.json`) and any of the authors' own source (`code`). There are
no recordings and no weights. Give the commands in this folder.

## Install

You need Python 3.11 or later on Linux, and mer-lightning {version} or later. It is not on PyPI, so set the variable
`MER_LIGHTNING` of the shell to a clone of its repository, or to its wheel.

```sh
python3 -m venv .venv && source .venv/bin/activate
pip install "$MER_LIGHTNING"{packages}
```

## Check the scores

This needs no data. `compare` also writes `report.html`. Where a command has `--trust_code`, it runs the authors' code,
so read that first.

```sh
{checks}
```

Inside its run, a table is given the run's stored scores. Copy it elsewhere to have them computed from its rows alone.

## Train again

{variables}

```sh
{commands}
mer compare {runs} {again}{trust}
```

Other hardware or versions round differently, which can move a network's score.
{notes}
## Versions

{versions}
"""


def readme(members: Sequence[Member], stand_ins: StandIns) -> str:
    """Writes the text of a bundle's README. The `members` are in an order in which they can be trained."""
    scored = [one for one in members if one.results and "/" not in one.name]
    trust = " --trust_code" if any("." in one.settings["task"] for one in members) else ""
    checks = [f"mer score {shlex.quote(f'{RUNS}/{one.name}/{layout.PREDICTIONS}')}{trust}" for one in scored]
    others = [f"{name}=={version(name).partition('+')[0]}" for name in sorted(_distributions(members) - _required())]
    return _TEXT.format(
        runs=RUNS,
        again=AGAIN,
        trust=trust,
        version=version("mer-lightning"),
        packages="".join(f" {pinned}" for pinned in others),
        checks="\n".join([f"mer compare {RUNS}{trust}", *checks]),
        variables=_variables(members, stand_ins),
        commands="\n".join(_command(one, stand_ins) for one in members),
        notes="".join(f"\n{note}\n" for note in notes_on(members)),
        versions="\n".join(f"- {line}" for line in _versions(members)),
    )


def notes_on(members: Sequence[Member]) -> list[str]:
    """Returns a note on each run that cannot simply be repeated, which the author and the reviewer must both know."""
    runs_by_note: dict[str, list[str]] = {}
    for one in members:
        for note in _notes(one):
            runs_by_note.setdefault(note, []).append(one.name)
    return [f"{', '.join(names)}: {note}" for note, names in runs_by_note.items()]


def _notes(one: Member) -> Iterator[str]:
    classes = ", ".join(named_from_script(one.settings))
    if not one.code.has_classes and one.code.script:
        yield (
            f"{classes} cannot be taken out of {one.code.script}, so mer train cannot repeat the run. Run that "
            "script, which is in the run's folder code, with your own paths in it."
        )
    elif not one.code.has_classes:
        yield f"The source of {classes} is missing, since the run kept no copy. mer bundle --code adds a file."
    if one.code.settings_files:
        yield f"Its code comes with these files, which it names: {', '.join(one.code.settings_files)}."
    if one.code.edited:
        yield f"{', '.join(one.code.edited)} has been edited since it trained the run."
    if not one.run.settings["final"] and not (one.results and one.results.metrics["complete"]):
        yield "Not all folds are finished."


def _variables(members: Sequence[Member], stand_ins: StandIns) -> str:
    used = {
        word: _meaning(key, one)
        for one in members
        for word, key in stand_ins.keys.items()
        if re.search(f"'{word}'", str(one.settings))
    }
    lines = "".join(f"\n- `{word}`: {meaning}" for word, meaning in used.items())
    return f"Set these variables of the shell to your own copies:\n{lines}" if used else ""


def _meaning(key: str, one: Member) -> str:
    section, _, name = key.partition(".")
    if name != "root":
        return f"what the setting `{key}` names"
    dataset = one.settings[section]["class_path"].rpartition(".")[2]
    if dataset == "Manifest":
        return "a manifest of the clips that a fold's `train.csv` and `test.csv` list"
    return f"the root of the dataset `{dataset}`"


def _command(one: Member, stand_ins: StandIns) -> str:
    if not one.code.has_classes:
        return f"# For {one.name!r}, see below."
    paths = {key: word for key, word in flatten(one.settings).items() if isinstance(word, str)}
    flags = [f'--{key} "${word}"' for key, word in paths.items() if word in stand_ins.keys]
    config, out = shlex.quote(f"{RUNS}/{one.name}/{layout.CONFIG}"), shlex.quote(f"{AGAIN}/{one.name}")
    command = " ".join(["mer train --config", config, *flags, "--out", out, *["--trust_code"] * bool(one.code.files)])
    # The code may look for these in the current folder.
    nearby = sorted({f"{RUNS}/{one.name}/{layout.CODE}/{name.partition('/')[0]}" for name in one.code.settings_files})
    return f"cp -R {shlex.join(nearby)} .\n{command}" if nearby else command


def _versions(members: Sequence[Member]) -> list[str]:
    recorded = [one.run.record.get("versions", {}) for one in members]
    return list(dict.fromkeys(", ".join(map(" ".join, versions.items())) for versions in recorded))


def _required() -> set[str]:
    """The packages that installing ours brings along."""
    always = (line for line in requires("mer-lightning") or () if "extra ==" not in line)
    return {re.split(r"[^\w-]", line)[0] for line in always}


def _distributions(members: Sequence[Member]) -> set[str]:
    """The installed packages that the runs' settings name, or that their code imports."""
    files = {name: text for one in members for name, text in one.code.files.items() if name.endswith(".py")}
    names = [dotted for name, text in files.items() for dotted in SourceFile("", Path(name), text).imports()]
    names += re.findall(r"'(?:class_path|function)': '([^']+)'", str([one.settings for one in members]))
    packages = {name.partition(".")[0] for name in names} - {"mer_lightning", "torch", *sys.stdlib_module_names}
    installed = packages_distributions() if packages else {}
    return {name for package in packages for name in installed.get(package, ())}
