"""Classes and functions by their import paths, which is how settings and checkpoints name them."""

import inspect
import pydoc
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mer_lightning.errors import BadSetting, NotImportable

# What was handed over as an object and cannot be imported, such as a class that a function defines.
_given: dict[str, Any] = {}


def name_of(definition: Any) -> str:
    """The shortest name under which `locate` finds this very class or function, at least in this process."""
    module = definition.__module__.replace("__mp_main__", "__main__")  # a worker's name for its parent's script
    own_name = definition.__qualname__.replace(".<locals>", "").replace("<lambda>", "lambda")
    parts = module.split(".")
    packages = (".".join(parts[:depth]) for depth in range(1, len(parts)))
    exporting = (name for name in packages if _exported(name, own_name) is definition)
    name = f"{next(exporting, module)}.{own_name}"
    if _given.get(name) is not definition:
        take_back(name)
    if locate(name) is not definition:
        _given[name] = definition
    return name


def _exported(package: str, name: str) -> Any:
    """Returns what a package offers under this name. Only ours are asked for names not yet imported."""
    module = sys.modules.get(package)
    if package.startswith("mer_lightning."):
        return getattr(module, name, None)
    return getattr(module, "__dict__", {}).get(name)


def locate(name: str) -> Any:
    """Returns the class or function at an import path, or None. An error in the user's own file is raised as it is."""
    if name in _given:
        return _given[name]
    try:
        return pydoc.locate(name)
    except pydoc.ErrorDuringImport as error:
        if isinstance(error.value, SystemExit):
            raise BadSetting(
                f"{error.filename} ends the program when it is imported. If it reads the command line, which is "
                'ours here, do that under if __name__ == "__main__", or with parse_known_args.'
            ) from None
        raise error.value from None  # type: ignore[misc]


def is_only_here(name: str) -> bool:
    """Whether the name is of something in a script, a notebook or a function, which no import gives."""
    return name in _given or name.startswith("__main__.")


def give(name: str, definition: Any) -> None:
    """Lets `locate` find what another process has sent, or what a run's script defines."""
    _given[name] = definition


def take_back(name: str) -> None:
    _given.pop(name, None)


def is_importable(name: str) -> bool:
    """Whether another process could find the class or function of this name too."""
    in_a_notebook = name.startswith("__main__.") and not hasattr(sys.modules["__main__"], "__file__")
    return name not in _given and not in_a_notebook


def subclass_named(name: str, base: type, *packages: str) -> Any:
    """Returns the subclass of `base` at an import path, or with this bare name in one of the `packages`."""
    for path in [name] if "." in name else [f"{package}.{name}" for package in packages]:
        found = locate(path)
        if isinstance(found, type) and issubclass(found, base):
            return found
        if found is not None:
            raise BadSetting(f"{name} is not a subclass of {base.__name__}.")
    if "." not in name:
        raise BadSetting(f"There is no {base.__name__} named {name}. Give one of your own as my_file.{name}.")
    raise NotImportable(f"The {base.__name__} {name} cannot be imported here: {explain_failed_import(name)}")


def explain_failed_import(name: str) -> str:
    """Says why `locate` finds nothing at an import path, and what to do."""
    module, _, own_name = name.rpartition(".")
    cause = f"no file for {module} is in the current folder, on PYTHONPATH or installed."
    if module == "__main__":
        cause = f"a script or notebook defined {own_name}, and it is not the one that runs now."
    elif locate(module):
        cause = f"{module} has no {own_name}."
    return f"{cause} To use the copy that a run keeps of its code, add --trust_code."


def class_and_arguments(setting: Any, base: type, *packages: str) -> tuple[Any, dict[str, Any]]:
    """Returns the class and the arguments that a setting names.

    The setting is a name, or a dictionary with its `class_path` and any `init_args`.
    """
    if isinstance(setting, str):
        setting = {"class_path": setting}
    if not isinstance(setting, Mapping) or set(setting) - {"init_args"} != {"class_path"}:
        raise BadSetting(f"{setting!r} must be the name of a {base.__name__}, or have its class_path and init_args.")
    cls = subclass_named(setting["class_path"], base, *packages)
    return cls, with_tuples(setting.get("init_args") or {}, cls)


def parameters_of(cls: Any) -> dict[str, inspect.Parameter]:
    """Returns the named parameters of a function or a class.

    A class has those of its constructor, and those of the bases that it passes `**settings` on to.
    """
    if inspect.isfunction(cls):
        parameters = list(inspect.signature(cls).parameters.values())
        return {one.name: one for one in parameters if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)}
    found: dict[str, inspect.Parameter] = {}
    for base in getattr(cls, "__mro__", ()):
        if "__init__" not in vars(base):
            continue
        _, *parameters = inspect.signature(base.__init__).parameters.values()
        named = [one for one in parameters if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)]
        found = {one.name: one for one in named} | found
        if not any(one.kind is one.VAR_KEYWORD for one in parameters):
            break
    return found


def with_tuples(arguments: Mapping[str, Any], definition: Any) -> dict[str, Any]:
    """Turns lists back into tuples, which YAML lacks, where a parameter's default or annotation is a tuple."""
    tuples = {
        name
        for name, parameter in inspect.signature(definition).parameters.items()
        if isinstance(parameter.default, tuple) or "tuple" in str(parameter.annotation).lower()
    }
    return {
        name: tuple(value) if name in tuples and isinstance(value, list) else value for name, value in arguments.items()
    }


@contextmanager
def importing_from_here() -> Iterator[None]:
    """Lets the block import from the current folder, which comes last so that it hides no installed package."""
    here = str(Path.cwd())
    is_added = here not in sys.path
    if is_added:
        sys.path.append(here)
    try:
        yield
    finally:
        if is_added and here in sys.path:
            sys.path.remove(here)
