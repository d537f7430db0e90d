"""MkDocs hooks, which fill the reference from the code and bring linked files of the repository into the site.

A page asks for generated text with a comment such as `<!-- generated: commands -->`, which plain Markdown hides.
"""

import argparse
import html
import inspect
import io
import json
import os
import re
from contextlib import redirect_stdout, suppress
from dataclasses import is_dataclass
from itertools import groupby, takewhile
from pathlib import Path
from typing import get_args
from unittest.mock import patch

import griffe
from jsonargparse import ArgumentParser
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File

import mer_lightning as mer
from mer_lightning import cli, data, models
from mer_lightning.config import layers, resolve
from mer_lightning.import_paths import locate

ROOT = Path(__file__).parents[1]
_LINK_OUT_OF_DOCS = re.compile(r"\]\(\.\./([^)#]+?)/?(?:#[^)]*)?\)")
_GENERATED = re.compile(r"<!-- generated: (\w+) -->")
_SETTING_COLUMNS = "setting", "default", "meaning"
# By the paths from which users import them.
_EXTENDED = (
    "mer_lightning.models.Model",
    "mer_lightning.models.Classifier",
    "mer_lightning.preprocess.inputs.Input",
    "mer_lightning.evaluation.splitters.Splitter",
    "mer_lightning.evaluation.tasks.Task",
    "mer_lightning.readers.Dataset",
    "mer_lightning.clip.Clip",
    "mer_lightning.data.TrainingSide",
    "mer_lightning.data.Batch",
)


class ExampleAsCode(griffe.Extension):
    """Has a docstring's `Example` shown as code, which mkdocstrings does only under the title `Examples`."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = obj.docstring.value.replace("\nExample:\n", "\nExamples:\n")


def on_files(files, config):
    """Adds a page for each file or folder outside docs/ to which the manual links."""
    pages = [file.content_string for file in files.documentation_pages()]
    for target in sorted({target for page in pages for target in _LINK_OUT_OF_DOCS.findall(page)}):
        path = ROOT / target
        if not path.exists():
            raise PluginError(f"The manual links to {target}, which does not exist.")
        content = path.read_bytes() if path.suffix == ".ipynb" else _listing(path)
        files.append(File.generated(config, _place_in_site(target), content=content))
    return files


def on_page_markdown(markdown, page, **_):
    if page.file.generated_by:
        return markdown
    markdown = _LINK_OUT_OF_DOCS.sub(lambda link: f"]({_place_in_site(link[1])})", markdown)
    return _GENERATED.sub(lambda comment: "\n\n".join(_SECTIONS[comment[1]]()), markdown)


def _place_in_site(target):
    """A notebook is offered as it is, and any other file is shown on a page."""
    name = target.lstrip(".")  # MkDocs leaves out hidden files
    return f"repository/{name}" if name.endswith(".ipynb") else f"repository/{name}.md"


def _listing(path):
    parts = [f"# {path.relative_to(ROOT)}"]
    for file in sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]:
        if path.is_dir():
            parts.append(f"## {file.name}")
        parts.append(f"````{file.suffix.lstrip('.')}\n{file.read_text(encoding='utf-8')}\n````")
    return "\n\n".join(parts)


def _public(is_wanted):
    return {f"mer.{name}": getattr(mer, name) for name in mer.__all__ if is_wanted(getattr(mer, name))}


def _is_error(found):
    return inspect.isclass(found) and issubclass(found, Exception)


def _source(found):
    return f"{found.__module__}.{found.__qualname__}"


def _documented(objects):
    """Has mkdocstrings describe each object, under the name that users write."""
    for name, found in objects.items():
        members = f"\n      members: [{', '.join(found.for_authors)}]" if hasattr(found, "for_authors") else ""
        options = f"      heading: {name}\n      toc_label: {name.rpartition('.')[2]}{members}"
        yield f"::: {_source(found)}\n    options:\n{options}"


def _functions():
    return _documented(_public(inspect.isfunction))


def _results():
    """The public classes, and the package's other classes that a public function returns."""
    classes = _public(lambda found: inspect.isclass(found) and not _is_error(found))
    package = griffe.load("mer_lightning", search_paths=[ROOT])
    for function in _public(inspect.isfunction).values():
        returns = package.modules_collection[_source(function)].returns
        names = [] if isinstance(returns, str) else returns.iterate(flat=True)
        paths = [name.canonical_path for name in names if isinstance(name, griffe.ExprName)]
        for found in [locate(path) for path in paths if path.startswith("mer_lightning.")]:
            if inspect.isclass(found) and found not in classes.values():
                classes[found.__name__] = found
    return _documented(classes)


def _extended():
    return _documented({path: locate(path) for path in _EXTENDED})


def _errors():
    yield _table(["error", "meaning"], [(f"`{name}`", _text(cls.__doc__)) for name, cls in _public(_is_error).items()])


def _commands():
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
    for section, actions in groupby(_options(resolve.build_parser({})), _section):
        yield f"### {section}"
        yield _table(_SETTING_COLUMNS, _rows(actions))


def _section(action):
    return action.dest.partition(".")[0] if "." in action.dest else "The run"


def _models():
    return _classes("model", models, models.Model, models.Classifier)


def _datasets():
    return _classes("data", data, data.ClipDataModule, data.ClipDataModule)


def _classes(section, package, base, parent):
    """The settings of `parent`, and then of each subclass of `base` those that it adds or changes."""
    shared = _class_rows(section, parent)
    yield _table(_SETTING_COLUMNS, shared)
    for name in sorted(package.__all__):
        cls = getattr(package, name)
        if not inspect.isclass(cls) or not issubclass(cls, base) or cls in (base, parent):
            continue
        yield f"### {name}"
        yield _text(inspect.getdoc(cls).partition("\n\n")[0])
        rows = _class_rows(section, cls)
        if own := [row for row in rows if row not in shared]:
            yield _table(_SETTING_COLUMNS, own)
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


def _table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


_SECTIONS = {
    "functions": _functions,
    "results": _results,
    "extended": _extended,
    "errors": _errors,
    "commands": _commands,
    "settings": _settings,
    "models": _models,
    "datasets": _datasets,
    "presets": _presets,
}
