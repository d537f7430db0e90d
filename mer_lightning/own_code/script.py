"""The training script, which a run keeps a copy of if its settings name a class or function that is defined there."""

import ast
import linecache
import re
import symtable
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mer_lightning.import_paths import give, locate, take_back
from mer_lightning.own_code.modules import SourceFile, with_imports

_IMPORTS = ast.Import, ast.ImportFrom
_DEFINITIONS = ast.ClassDef, ast.FunctionDef, ast.Assign, ast.AnnAssign, ast.Try
_DRIVES = re.compile(r"parse_(known_)?args\(|\bsys\.argv\b|\bmer(_lightning)?\.(train|sweep|evaluate)\(")


@dataclass(frozen=True, eq=False)
class _Statement:
    """A statement at the top of the script, with the global names that it reads, binds, and changes in place."""

    node: ast.stmt
    reads: set[str]
    binds: set[str]
    changes: set[str]


def definitions_in(script: bytes, names: Iterable[str]) -> str | None:
    """Returns the source of a module with these classes or functions of the script, and with all that they read.

    It is None unless each of those is set in one place, since a value that a loop or a flag sets may have been any.
    """
    statements = [_statement(node) for node in _top_level(ast.parse(script))]
    waiting = set(names)
    if not waiting <= {name for statement in statements for name in statement.binds}:
        return None
    kept = {statement for statement in statements if _is_always_needed(statement.node)}
    found = set()
    while waiting:
        found.add(name := waiting.pop())
        setters = [statement for statement in statements if name in statement.binds]
        if not all(isinstance(statement.node, _IMPORTS) for statement in setters):
            is_changed = any(name in statement.changes for statement in statements)
            if is_changed or len(setters) > 1 or not isinstance(setters[0].node, _DEFINITIONS):
                return None
        kept.update(setters)
        waiting |= {read for statement in setters for read in statement.reads} - found
    source = ast.unparse(ast.Module([statement.node for statement in statements if statement in kept], []))
    return None if _DRIVES.search(source) else source + "\n"


def _top_level(tree: ast.Module) -> Iterator[ast.stmt]:
    for node in tree.body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
            yield from node.body
        else:
            yield node


def _is_always_needed(node: ast.stmt) -> bool:
    return isinstance(node, ast.ImportFrom) and (node.module == "__future__" or node.names[0].name == "*")


def _statement(node: ast.stmt) -> _Statement:
    symbols = list(_globals_in(symtable.symtable(ast.unparse(node), "script", "exec")))
    reads = {symbol.get_name() for symbol in symbols if symbol.is_referenced()}
    binds = {symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()}
    return _Statement(node, reads, binds, reads & set(_changed_in_place(node)))


def _globals_in(table: symtable.SymbolTable) -> Iterator[symtable.Symbol]:
    yield from (symbol for symbol in table.get_symbols() if symbol.is_global())
    for child in table.get_children():
        yield from _globals_in(child)


def _changed_in_place(statement: ast.stmt) -> Iterator[str]:
    """Yields the variables that a statement changes in place, such as `x` in `x.width = 8` or `x.update(...)`."""
    for node in ast.walk(statement):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            target = node.value.func
        elif isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            target = node
        else:
            continue
        if root := re.match(r"(\w+)[.\[]", ast.unparse(target)):
            yield root[1]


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
