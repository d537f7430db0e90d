"""A class of a notebook or script, which has no file of its own: its bytecode, and all the values that it reaches."""

import dis
import hashlib
import inspect
import os
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

from mer_lightning.own_code.modules import has_file, is_local, is_main

PLAIN = str, bytes, int, float, complex, PurePath, range, type(None)
GROWING = "append", "extend", "add", "update", "setdefault"  # methods by which code keeps a record as it runs
_SET_BY_PYTHON = "__doc__", "__module__", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl"


def describe(cls: Any) -> tuple[object, set[str]]:
    """The class as plain data, and the modules that it uses."""
    describer = _Describer(cls)
    return describer.describe(cls), describer.modules


class _Describer:
    def __init__(self, root: Any) -> None:
        self.root = root
        self.modules: set[str] = set()
        self._met: dict[int, tuple[int, object]] = {}  # holding each object keeps its id from being used again

    def describe(self, value: Any) -> object:
        if isinstance(value, PLAIN):
            return repr(value)
        if isinstance(value, tuple):
            return [self.describe(item) for item in value]
        if id(value) in self._met:
            return self._met[id(value)][0]
        self._met[id(value)] = len(self._met), value
        return self._definition(value) if isinstance(value, type | FunctionType) else self._object(value)

    def _definition(self, value: type | FunctionType) -> object:
        module = value.__globals__.get("__name__", "") if isinstance(value, FunctionType) else value.__module__
        # What a function defines depends on that call's variables, which no file holds.
        is_nested = "<locals>" in value.__qualname__ and is_local(module)
        if has_file(module):
            self.modules.add(module)
        if not (value is self.root or is_nested or is_main(module) or module == self.root.__module__):
            return [module, value.__qualname__, self.describe(getattr(value, "__wrapped__", None))]
        if isinstance(value, type):
            own = {name: item for name, item in vars(value).items() if name not in _SET_BY_PYTHON}
            return [self.describe(value.__bases__), self.describe(own)]
        steps = list(instructions(value.__code__))
        self.modules |= {argument for name, argument in steps if name == "IMPORT_NAME"}
        enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
        return [steps, self.describe([value.__defaults__, value.__kwdefaults__, _globals_read(value, steps), enclosed])]

    def _object(self, value: Any) -> object:
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return value.__name__
        if isinstance(value, Mapping):
            return [[self.describe(key), self.describe(item)] for key, item in value.items()]
        if isinstance(value, list):
            return [self.describe(item) for item in value]
        if isinstance(value, set | frozenset):
            return [self.describe(item) for item in sorted(value, key=repr)]
        if isinstance(value, property):
            return self.describe(value.fget)
        if hasattr(value, "detach") and hasattr(value, "to_dense"):
            return [str(value.dtype), self.describe(value.detach().to_dense().cpu().double().numpy())]
        if hasattr(value, "tobytes") and not value.dtype.hasobject:
            return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        if hasattr(value, "__func__"):  # a static, class or bound method
            return self.describe([value.__func__, getattr(value, "__self__", None)])
        if inspect.isbuiltin(value) or inspect.isdatadescriptor(value) or inspect.ismethoddescriptor(value):
            return [getattr(value, "__name__", ""), self.describe(getattr(value, "func", None))]
        return self._state(value)

    def _state(self, value: Any) -> object:
        """What pickle would store. An object that hides its state is equal only to itself, in this process."""
        try:
            parts = value.__reduce_ex__(4)
            if isinstance(parts, str):
                return [parts, self.describe(getattr(value, "__wrapped__", None))]
            return self.describe([list(part) if isinstance(part, Iterator) else part for part in parts])
        except Exception:  # each library refuses in its own way
            return [type(value).__qualname__, os.getpid(), id(value)]


def _globals_read(function: FunctionType, steps: list[tuple[str, str]]) -> dict[str, object]:
    """Those that it writes, such as a counter or a list of losses, are its record and not its definition."""
    names = [argument for name, argument in steps if name in ("LOAD_GLOBAL", "LOAD_NAME")]
    written = {argument for name, argument in steps if name == "STORE_GLOBAL"}
    written |= {one[1] for one, following in pairwise(steps) if one[0] == "LOAD_GLOBAL" and following[1] in GROWING}
    if "globals" in names or "eval" in names:
        defined = function.__globals__.items()
        names += [name for name, item in defined if isinstance(item, type | FunctionType) and is_main(item.__module__)]
    return {name: function.__globals__[name] for name in names if name in function.__globals__ and name not in written}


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
