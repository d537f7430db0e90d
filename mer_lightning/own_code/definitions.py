"""Taking the classes out of a training script, so that they can be imported without running its experiment."""

import ast
import re
import symtable
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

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
