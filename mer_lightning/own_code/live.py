"""The code that this process really runs: classes of a notebook or script, and modules edited since their import."""

import ast
import dis
import hashlib
import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from importlib.machinery import SourceFileLoader
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import psutil

from mer_lightning.own_code.modules import SourceFile, has_file, is_local

_PLAIN = str, bytes, int, float, complex, PurePath, range, type(None)
_SET_BY_PYTHON = "__doc__", "__module__", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl"
_CLOCK_SLACK = 2.0  # seconds by which a process's start is uncertain

# By module: the spec under which it was imported, which a reload replaces, and its hash when first read.
_first_read: dict[str, tuple[object, str]] = {}


def describe(cls: type) -> tuple[object, set[str]]:
    """A class and all the globals that it reaches, as plain data; and the modules that it uses."""
    describer = _Describer(cls)
    return describer.describe(cls), describer.modules


class _Describer:
    def __init__(self, root: type) -> None:
        self.root = root
        self.modules: set[str] = set()
        self._open: list[int] = []

    def describe(self, value: Any) -> object:
        if isinstance(value, _PLAIN):
            return repr(value)
        if id(value) in self._open:
            return "itself"
        self._open.append(id(value))
        described = self._definition(value) if isinstance(value, type | FunctionType) else self._object(value)
        self._open.pop()
        return described

    def _definition(self, value: type | FunctionType) -> object:
        module = value.__globals__.get("__name__", "") if isinstance(value, FunctionType) else value.__module__
        # What a function defines depends on that call's variables, which no file holds.
        is_nested = "<locals>" in value.__qualname__ and is_local(module)
        if has_file(module):
            self.modules.add(module)
        if not (value is self.root or is_nested or module in ("__main__", self.root.__module__)):
            return [module, value.__qualname__, self.describe(getattr(value, "__wrapped__", None))]
        if isinstance(value, type):
            own = {name: item for name, item in vars(value).items() if name not in _SET_BY_PYTHON}
            return [self.describe(value.__bases__), self.describe(own)]
        steps = list(instructions(value.__code__))
        self.modules |= {argument for name, argument in steps if name == "IMPORT_NAME"}
        names = [argument for name, argument in steps if name in ("LOAD_GLOBAL", "LOAD_NAME")]
        used = {name: value.__globals__[name] for name in names if name in value.__globals__}
        enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
        return [steps, self.describe([value.__defaults__, value.__kwdefaults__, used, enclosed])]

    def _object(self, value: Any) -> object:
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return value.__name__
        if isinstance(value, Mapping):
            return [[self.describe(key), self.describe(item)] for key, item in value.items()]
        if isinstance(value, list | tuple):
            return [self.describe(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(repr(self.describe(item)) for item in value)
        if isinstance(value, partial):
            return self.describe([value.func, value.args, value.keywords])
        if isinstance(value, property):
            return self.describe(value.fget)
        if hasattr(value, "__array__"):
            array = value.detach().cpu().double().numpy() if hasattr(value, "detach") else value.__array__()
            data = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
            return [array.shape, hashlib.sha256(data).hexdigest()]
        if hasattr(value, "__func__"):  # a static, class or bound method
            return self.describe([value.__func__, getattr(value, "__self__", None)])
        if inspect.isbuiltin(value):
            return value.__qualname__
        # Other objects of libraries, such as loggers and locks, change as they are used.
        if is_local(type(value).__module__) or callable(value) or type(value).__name__.endswith("Namespace"):
            return self.describe([type(value), getattr(value, "__dict__", None)])
        return [type(value).__qualname__, self.describe(getattr(value, "func", None))]


def instructions(code: CodeType) -> Iterator[tuple[str, str]]:
    """What a function does, without its docstring and line numbers."""
    yield "ARGUMENTS", " ".join(code.co_varnames)
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            yield from instructions(step.argval)
        elif isinstance(step.argval, frozenset):
            yield step.opname, str(sorted(map(repr, step.argval)))
        elif step.opname == "KW_NAMES":  # dis does not look these up
            yield step.opname, repr(code.co_consts[step.arg or 0])
        elif step.opname != "NOP":
            yield step.opname, str(step.argval) if step.opcode in dis.hasname else repr(step.argval)


def patched_constants(module: ModuleType, file: SourceFile) -> dict[str, str]:
    """The file's `CONSTANTS` that have another value now, as after `my_models.WIDTH = 32` in a notebook."""
    written = {}
    for node in file.tree.body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            name = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            with suppress(ValueError, TypeError):  # it is computed
                written[name] = ast.literal_eval(node.value)
    values = {name: value for name, value in vars(module).items() if name in written and name.isupper()}
    return {name: repr(value) for name, value in values.items() if isinstance(value, _PLAIN) and value != written[name]}


def is_stale(module: ModuleType, file: SourceFile) -> bool:
    """Whether the file was edited after Python imported it."""
    spec, first_hash = _first_read.get(file.module, (None, ""))
    if first_hash and spec is module.__spec__:
        return first_hash != file.hash
    is_recent = file.path.stat().st_mtime > psutil.Process().create_time() - _CLOCK_SLACK
    if is_recent and type(module.__loader__) is SourceFileLoader and _has_other_functions(module, file):
        return True
    _first_read[file.module] = module.__spec__, file.hash
    return False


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
    loaded = [inspect.unwrap(member).__code__ for member in members if _is_python_function(member)]
    return any(
        list(instructions(code)) not in written[code.co_qualname]
        for code in loaded
        if code.co_filename == module.__file__ and code.co_qualname in written
    )


def _is_python_function(value: object) -> bool:
    return isinstance(value, FunctionType) and isinstance(inspect.unwrap(value), FunctionType)
