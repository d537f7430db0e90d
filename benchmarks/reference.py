"""Writes the manual's three reference pages from the code."""

import argparse
import html
import inspect
import io
import json
import os
import re
import textwrap
from contextlib import redirect_stdout, suppress
from dataclasses import is_dataclass
from functools import cached_property
from itertools import groupby, takewhile
from pathlib import Path
from typing import get_args
from unittest.mock import patch

from jsonargparse import ArgumentParser

import mer_lightning as mer
from mer_lightning import cli, data, models
from mer_lightning.config import layers, resolve
from mer_lightning.import_paths import locate

ROOT = Path(__file__).parents[1]
_RETURNED = (
    "mer_lightning.explaining.explanation.Explanation",
    "mer_lightning.exporting.writing.Exported",
    "mer_lightning.papers.reproduction.Reproduction",
)
# By the paths from which users import them.
_EXTENDED = (
    "mer_lightning.models.Model",
    "mer_lightning.models.Classifier",
    "mer_lightning.models.Spotter",
    "mer_lightning.preprocess.inputs.Input",
    "mer_lightning.evaluation.splitters.Splitter",
    "mer_lightning.evaluation.tasks.Task",
    "mer_lightning.readers.Dataset",
    "mer_lightning.clip.Clip",
    "mer_lightning.data.TrainingSide",
    "mer_lightning.data.Batch",
)


def make_pages():
    """The text of each page, by its path."""
    pages = {"api-reference": _api(), "commands": _commands(), "settings": _settings()}
    notice = "<!-- Written by `python -m benchmarks.reference`. Change the code, and not this page. -->"
    return {
        ROOT / f"docs/{name}.md": "\n\n".join(filter(None, [*parts, notice])) + "\n" for name, parts in pages.items()
    }


def _public(is_wanted):
    return {f"mer.{name}": getattr(mer, name) for name in mer.__all__ if is_wanted(getattr(mer, name))}


def _is_error(found):
    return inspect.isclass(found) and issubclass(found, Exception)


def _api():
    yield "# API reference"
    yield "[Python API](api.md) shows how these are used."
    sections = {
        "Functions": _public(inspect.isfunction),
        "Results": _public(lambda found: inspect.isclass(found) and not _is_error(found))
        | {path.rpartition(".")[2]: locate(path) for path in _RETURNED},
        "Errors": _public(_is_error),
        "Classes to extend": {path: locate(path) for path in _EXTENDED},
    }
    for title, objects in sections.items():
        yield f"## {title}"
        for name, found in objects.items():
            yield f"### {name}"
            yield from _describe(name, found)
            if inspect.isclass(found):
                yield from _members(found)


def _members(cls):
    for name in getattr(cls, "for_authors", vars(cls)):
        member = inspect.getattr_static(cls, name, None)
        member = getattr(member, "__func__", member)
        is_code = inspect.isfunction(member) or isinstance(member, property | cached_property)
        if is_code and member.__doc__ and not name.startswith("_"):
            yield f"#### {cls.__name__}.{name}"
            yield from _describe(name, member)


def _describe(name, found):
    """The signature of a function, and then its docstring with each section under a title."""
    if inspect.isfunction(found):
        parameters = [one.replace(annotation=one.empty) for one in inspect.signature(found).parameters.values()]
        yield f"`{name}{inspect.Signature(parameters)}`"
    opening, *sections = re.split(r"^(\w+):\n", inspect.getdoc(found) or "", flags=re.MULTILINE)
    yield from map(_text, opening.split("\n\n"))
    for title, text in zip(sections[::2], map(textwrap.dedent, sections[1::2]), strict=True):
        if title == "Example":
            yield f"```pycon\n{text.strip()}\n```"
        elif title in ("Args", "Attributes", "Raises"):
            entries = (entry.partition(": ") for entry in re.split(r"\n(?=\S)", text.strip()))
            yield f"**{title}**"
            yield "\n".join(f"- `{key}`: {_text(meaning)}" for key, _, meaning in entries)
        else:
            yield f"**{title}:** {_text(text)}"


def _commands():
    yield "# Commands"
    yield "This page has what `mer COMMAND --help` prints."
    for command, summary in cli.COMMANDS.items():
        yield f"## mer {command}"
        yield f"{summary[0].upper()}{summary[1:]}."
        with redirect_stdout(io.StringIO()) as printed, patch.dict(os.environ, COLUMNS="90"), suppress(SystemExit):
            cli.main([command, "--help"])
        text = printed.getvalue()
        if "--keep_weights" in text:  # all the settings, which have their own page
            yield "```text\n" + "\n\n".join(text.split("\n\n")[:2]) + "\n```"
            yield "Its options are the [settings](settings.md)."
        else:
            yield f"```text\n{text}```"


def _settings():
    yield "# Settings"
    yield (
        "Each setting is listed with its default, which a preset or a model can change. It has the same name "
        "as a flag, in a YAML file and in Python. [Configuration](configuration.md) says how these combine."
    )
    yield "## General settings"
    for section, actions in groupby(_options(resolve.build_parser({})), _section):
        yield f"### {section}"
        yield _list(_rows(actions))
    yield "## Models"
    yield "Networks share the first list. A network of your own takes the settings of `Network`, and its own arguments."
    yield from _classes("model", models, models.Model, models.Classifier)
    yield "## Datasets"
    yield "Datasets share the first list. A source domain takes the same settings, under `--source`."
    yield from _classes("data", data, data.ClipDataModule, data.ClipDataModule)
    yield "## Presets"
    yield from _presets()


def _section(action):
    return action.dest.partition(".")[0] if "." in action.dest else "The run"


def _classes(section, package, base, parent):
    """The settings of `parent`, and then of each subclass of `base` those that it adds or changes."""
    shared = _class_rows(section, parent)
    yield _list(shared)
    for name in sorted(package.__all__):
        cls = getattr(package, name)
        if not inspect.isclass(cls) or not issubclass(cls, base) or cls in (base, parent):
            continue
        yield f"### {name}"
        yield _text(inspect.getdoc(cls).partition("\n\n")[0])
        rows = _class_rows(section, cls)
        if own := [row for row in rows if row not in shared]:
            yield _list(own)
        if lacking := sorted({row[0] for row in shared} - {row[0] for row in rows}):
            yield f"It does not take {', '.join(lacking)}."


def _class_rows(section, cls):
    parser = ArgumentParser()
    resolve.add_class(parser, section, cls)
    return list(_rows(_options(parser)))


def _options(parser):
    """The parser's settings, without those that only print help or load a whole section from a file."""
    actions = [action for action in parser._actions if not action.dest.endswith("help")]
    return [action for action in actions if action.default is not argparse.SUPPRESS]


def _rows(actions):
    """A row for each setting. An optional section, such as `preprocess.magnify`, also has one for each field."""
    for action in actions:
        kinds = get_args(getattr(action, "_typehint", None))
        section = next(filter(is_dataclass, kinds), None)
        if section is None:
            yield f"`--{action.dest}`", f"`{json.dumps(action.default, default=str)}`", _text(action.help)
            continue
        yield f"`--{action.dest}`", "on" if action.default else "`null`", "`null` turns the settings under it off."
        parser = ArgumentParser()
        parser.add_class_arguments(section, action.dest)
        yield from _rows(_options(parser))


def _presets():
    for name in layers.presets():
        lines = layers.config_file(name).read_text(encoding="utf-8").splitlines()
        comment = list(takewhile(lambda line: line.startswith("#"), lines))
        yield f"### {name}"
        yield _text(" ".join(line.lstrip("# ") for line in comment))
        yield "```yaml\n" + "\n".join(lines[len(comment) :]) + "\n```"


def _text(words):
    """Help as one line of Markdown, in which angle brackets outside code stay text."""
    parts = " ".join((words or "").replace("``", "`").replace("%%", "%").split()).split("`")
    return "`".join(part if number % 2 else html.escape(part, quote=False) for number, part in enumerate(parts))


def _list(rows):
    return "\n".join(f"- {name} ({default}). {meaning}".rstrip() for name, default, meaning in rows)


if __name__ == "__main__":
    for path, text in make_pages().items():
        path.write_text(text, encoding="utf-8")
