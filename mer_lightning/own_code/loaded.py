"""Where a module that Python has loaded differs from its file, as happens in a notebook."""

import ast
import inspect
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType, ModuleType

import psutil

from mer_lightning.own_code.live import GROWING, PLAIN, instructions
from mer_lightning.own_code.modules import SourceFile

_FUNCTIONS = FunctionType, staticmethod, classmethod
_CLOCK_SLACK = 2.0  # seconds by which a process's start is uncertain

# By module: the spec under which it was imported, which a reload replaces; its file then; and whether that was loaded.
_last_read: dict[str, tuple[object, SourceFile, bool]] = {}


def changed_values(module: ModuleType, file: SourceFile) -> dict[str, str]:
    """The literals of the file and of its classes that have another value now, as after `my_models.WIDTH = 32`."""
    own_state = _reassigned(file)
    scopes: list[tuple[object, list[ast.stmt]]] = [(module, file.tree.body)]
    scopes += [(vars(module).get(node.name), node.body) for node in file.tree.body if isinstance(node, ast.ClassDef)]
    changed = {}
    for scope, body in scopes:
        for name, written in _literals(body):
            value = getattr(scope, "__dict__", {}).get(name, written)
            is_comparable = isinstance(value, (*PLAIN, list, tuple, dict))
            if is_comparable and (scope is module, name) not in own_state and repr(value) != repr(written):
                changed[f"{getattr(scope, '__name__', '')}.{name}"] = repr(value)
    return changed


def _literals(body: list[ast.stmt]) -> Iterator[tuple[str, object]]:
    """Those that are assigned once. An empty container is there to be filled."""
    assigned = Counter(_stored_names(body))
    for node in body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            name = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            with suppress(ValueError, TypeError):  # it is computed
                if assigned[name] == 1 and (value := ast.literal_eval(node.value)) not in ([], {}):
                    yield name, value


def _stored_names(body: list[ast.stmt]) -> Iterator[str]:
    for statement in body:
        if not isinstance(statement, ast.FunctionDef | ast.ClassDef):
            names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
            yield from (node.id for node in names if isinstance(node.ctx, ast.Store))


def _reassigned(file: SourceFile) -> set[tuple[bool, str]]:
    """What the file's own code changes as it runs: (True, a global's name) or (False, an attribute's)."""
    found = set()
    for node in ast.walk(file.tree):
        if isinstance(node, ast.Global):
            found |= {(True, name) for name in node.names}
        elif isinstance(node, ast.Attribute | ast.Subscript):
            is_store = isinstance(node.ctx, ast.Store)
            if is_store and isinstance(node, ast.Attribute):
                found.add((False, node.attr))
            elif is_store or getattr(node, "attr", "") in GROWING:
                found.add((isinstance(node.value, ast.Name), ast.unparse(node.value).rpartition(".")[2]))
    return found


def is_stale(module: ModuleType, file: SourceFile) -> bool:
    """Whether Python runs an earlier version of the file, or of something that it imports by name."""
    spec, earlier, was_loaded = _last_read.get(file.module, (None, None, False))
    if earlier and earlier.hash == file.hash:
        is_loaded = was_loaded or spec is not module.__spec__
    elif earlier and spec is module.__spec__:  # IPython's autoreload replaces the bodies of functions in place
        is_loaded = was_loaded and earlier.outline == file.outline and not _has_other_functions(module, file)
    elif _is_newer_than_this_process(file) and type(module.__loader__) is SourceFileLoader:
        is_loaded = not (_has_other_functions(module, file) or changed_values(module, file))
    else:
        is_loaded = True
    if is_loaded or not (earlier and spec is module.__spec__ and was_loaded):
        _last_read[file.module] = module.__spec__, file, is_loaded
    return not is_loaded or _has_earlier_imports(module, file)


def note_unloaded(file: SourceFile) -> None:
    """Whenever Python comes to import it, that will be from this text."""
    _last_read[file.module] = None, file, True


def _is_newer_than_this_process(file: SourceFile) -> bool:
    return file.path.stat().st_mtime > psutil.Process().create_time() - _CLOCK_SLACK


def _has_other_functions(module: ModuleType, file: SourceFile) -> bool:
    """Whether a loaded function differs from all that the file now defines under its name."""
    written: dict[str, list[object]] = {}
    waiting = [compile(file.text, file.path, "exec", dont_inherit=True)]
    while waiting:
        code = waiting.pop()
        written.setdefault(code.co_qualname, []).append(list(instructions(code)))
        waiting += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    members = list(vars(module).values())
    members += [item for member in members if isinstance(member, type) for item in vars(member).values()]
    functions = [inspect.unwrap(member) for member in members if type(member) in _FUNCTIONS]
    loaded = [function.__code__ for function in functions if isinstance(function, FunctionType)]
    return any(
        list(instructions(code)) not in written[code.co_qualname]
        for code in loaded
        if code.co_filename == module.__file__ and code.co_qualname in written
    )


def _has_earlier_imports(module: ModuleType, file: SourceFile) -> bool:
    """After `from settings import SCALE`, reloading `settings` leaves this module with the earlier value."""
    rebound = {*_stored_names(file.tree.body), *(getattr(node, "name", "") for node in file.tree.body)}
    rebound |= {name for _, name in _reassigned(file)}
    for node in file.tree.body:
        if not isinstance(node, ast.ImportFrom) or (origin := file.origin_of(node)) not in _last_read:
            continue
        theirs = vars(sys.modules.get(origin, module))
        own_state = _reassigned(_last_read[origin][1])
        for alias in node.names:
            name = alias.asname or alias.name
            if name not in rebound and (True, alias.name) not in own_state and alias.name in theirs:
                ours = vars(module).get(name, theirs[alias.name])
                if _differ(ours, theirs[alias.name]):
                    return True
    return False


def _differ(one: object, other: object) -> bool:
    return one is not other and (isinstance(one, type) or repr(one) != repr(other))
