"""The training script, which a run keeps a copy of if its settings name a class or function that is defined there."""

import linecache
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mer_lightning.import_paths import give, locate, take_back
from mer_lightning.own_code.definitions import definitions_in
from mer_lightning.own_code.modules import SourceFile, with_imports

MAIN = "__main__."

# By definition. A script is read once, since people edit one while it works through its runs.
_scripts: dict[Any, SourceFile | None] = {}


def named_from_script(settings: Mapping[str, Any]) -> list[str]:
    """The classes and functions of a script or notebook that the settings name, such as `Net`."""
    return sorted(set(re.findall(rf"'{re.escape(MAIN)}([\w.]+)'", str(settings))))


def script_of(settings: Mapping[str, Any]) -> SourceFile | None:
    """The script that defines something that the settings name. A notebook has none."""
    for name in named_from_script(settings):
        definition = locate(MAIN + name)
        if definition not in _scripts:
            _scripts[definition] = _read_running_script()
        return _scripts[definition]
    return None


def script_files(settings: Mapping[str, Any]) -> dict[str, SourceFile]:
    """Returns the script and the local modules that it imports, by their paths below the import root."""
    script = script_of(settings)
    return with_imports(set(script.imports()), installed="") | {script.name: script} if script else {}


def _read_running_script() -> SourceFile | None:
    main = sys.modules["__main__"]
    path = Path(getattr(main, "__file__", ""))
    if path.suffix != ".py" or not path.is_file():
        return None
    module = main.__spec__.name if main.__spec__ else "__main__"  # `python -m` runs it as part of its package
    return SourceFile(module, path, path.read_bytes())


@contextmanager
def definitions_of_script(copies: Path, record: Mapping[str, Any]) -> Iterator[None]:
    """Lets `locate` find the classes in a run's copy of its script, without running that script's experiment."""
    names = named_from_script(record["settings"])
    path = copies / record.get("script", "")
    source = definitions_in(path.read_bytes(), names) if path.is_file() else None
    if source is None:
        yield
        return
    module = record["script"].removesuffix(".py").replace("/", ".")
    place = f"<definitions of {path}>"
    linecache.cache[place] = len(source), None, source.splitlines(True), place  # a class is known by its source
    defined = {"__name__": "__main__", "__file__": str(path), "__package__": module.rpartition(".")[0]}
    exec(compile(source, place, "exec"), defined)
    for name in names:
        give(MAIN + name, defined[name])
        _scripts[defined[name]] = SourceFile(module, path, path.read_bytes())
    try:
        yield
    finally:
        for name in names:
            take_back(MAIN + name)
