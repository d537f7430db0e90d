"""The user's source files: finding them through their imports, and hashing what they do."""

import ast
import importlib.util
import inspect
import os
import sys
import sysconfig
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.machinery import SourceFileLoader
from pathlib import Path
from tokenize import TokenError
from types import FunctionType, ModuleType
from typing import Any

import psutil

from mer_lightning.errors import UserError
from mer_lightning.io import layout
from mer_lightning.io.files import digest

_INSTALLED = {"site-packages", "dist-packages"}
_LOADERS = {"import_module", "__import__", "spec_from_file_location", "run_path", "run_module", "locate"}
_NOT_SOURCE = {*_INSTALLED, "pyvenv.cfg", "conda-meta", layout.RUN, "wandb-metadata.json"}
_DEEPEST = 4  # folders below an import root, which may also hold a dataset


@dataclass(frozen=True)
class SourceFile:
    module: str
    path: Path
    text: bytes

    @cached_property
    def tree(self) -> ast.Module:
        try:
            return ast.parse(self.text, self.path)
        except (SyntaxError, ValueError) as error:
            raise UserError(f"{self.path} is not valid Python: {error}.") from error

    @property
    def name(self) -> str:
        """The file's path below the import root, such as `lab/models.py`."""
        depth = self.module.count(".") + 1 + (self.path.name == "__init__.py")
        return "/".join(self.path.parts[-depth:])

    @cached_property
    def hash(self) -> str:
        return digest(_described(self.tree))

    def origin_of(self, node: ast.ImportFrom) -> str:
        package = self.module if self.path.name == "__init__.py" else self.module.rpartition(".")[0]
        try:
            return importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        except ImportError:  # a relative import outside a package
            return ""

    def imports(self) -> Iterator[str]:
        """Yields the full names of all that the file imports, also inside functions."""
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{self.origin_of(node)}.{alias.name}" for alias in node.names)

    def imports_dynamically(self) -> bool:
        """Whether the file may load code that `imports` cannot name."""
        functions = [node for node in ast.walk(self.tree) if isinstance(node, ast.FunctionDef)]
        changes_path = any(call.startswith("sys.path.") for function in functions for call in _calls(function))
        return changes_path or any(call.rpartition(".")[2] in _LOADERS for call in _calls(self.tree))

    def neighbours(self) -> Iterator["SourceFile"]:
        """Yields all the source files below this one's import root, but for those of environments and runs."""
        root = self.path.parents[self.name.count("/")]
        for folder, subfolders, names in os.walk(root):
            below = Path(folder).relative_to(root)
            is_foreign = below.parts and not _NOT_SOURCE.isdisjoint([*names, *subfolders, below.name])
            is_deep = len(below.parts) >= _DEEPEST
            subfolders[:] = [] if is_foreign or is_deep else [name for name in subfolders if name[0] != "."]
            for name in [] if is_foreign else [name for name in names if name.endswith(".py")]:
                module = ".".join([*below.parts, name.removesuffix(".py")]).removesuffix(".__init__")
                file = SourceFile(module, Path(folder, name), Path(folder, name).read_bytes())
                with suppress(UserError):  # what is not valid Python cannot be what it loads
                    if file.tree and file.name == (below / name).as_posix():
                        yield file


def _calls(tree: ast.AST) -> Iterator[str]:
    return (ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call))


def _described(node: object) -> object:
    """A syntax tree as plain data. Empty fields are left out, since each version of Python adds some."""
    if isinstance(node, list):
        return [_described(item) for item in node if not _has_no_effect(item)]
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = {name: _described(value) for name, value in ast.iter_fields(node) if value is not None}
    return [type(node).__name__, {name: value for name, value in fields.items() if value != []}]


def _has_no_effect(node: object) -> bool:
    """Whether a node is a docstring, or the `pass` that stands in for one."""
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def hashes_in_cell(definition: Any) -> dict[str, str]:
    """The hash of the source of a class or function in a notebook or script; nothing if Python has kept no source."""
    trees = [tree for _, tree in _functions_of(definition)]
    return {f"__main__.{definition.__name__}": digest(_described(trees))} if trees else {}


def used_in_cell(definition: Any) -> set[str]:
    """The modules that a class or function of a notebook or script uses by name."""
    names = set()
    for function, tree in _functions_of(definition):
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and node.id in function.__globals__:
                names.add(getattr(inspect.getmodule(function.__globals__[node.id]), "__name__", ""))
            elif isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                names |= {f"{node.module}.{alias.name}" for alias in node.names}
    return names


def _functions_of(definition: Any) -> Iterator[tuple[FunctionType, ast.Module]]:
    """Yields a function, or a class's methods, each with its source. A notebook keeps none for a class as a whole."""
    for member in vars(definition).values() if isinstance(definition, type) else [definition]:
        if type(member) in (FunctionType, staticmethod, classmethod):
            function = inspect.unwrap(member)
            with suppress(OSError, SyntaxError, TokenError, TypeError):
                yield function, ast.parse(textwrap.dedent(inspect.getsource(function)))


def is_shipped(module: str) -> bool:
    return module.partition(".")[0] == "mer_lightning"


def is_main(module: str) -> bool:
    """Whether a module is that of a notebook or script, which a worker process has under a second name."""
    return module in ("__main__", "__mp_main__")


def has_file(module: str) -> bool:
    """Whether a module has a source file. A script's does not count, since it also drives the experiment."""
    return not is_main(module) and str(getattr(sys.modules.get(module), "__file__", "")).endswith(".py")


def is_local(module: str) -> bool:
    """Whether an imported module is the user's, and not part of Python or of an installed library."""
    if has_file(module):
        return not is_shipped(module) and not _is_installed(Path(str(sys.modules[module].__file__)))
    return is_main(module)


def _is_installed(path: Path) -> bool:
    return not _INSTALLED.isdisjoint(path.parts) or path.is_relative_to(sysconfig.get_path("stdlib"))


def with_imports(names: set[str], installed: str) -> dict[str, SourceFile]:
    """Returns the local modules on these dotted paths, and the local ones that they import, by file name."""
    found: dict[str, SourceFile] = {}
    waiting = sorted(names)
    tried = set()
    while waiting:
        name = waiting.pop()
        if name in tried or is_shipped(name):
            continue
        tried.add(name)
        for module, path in _files_on(name):
            if module not in found and (f"{module}.".startswith(f"{installed}.") or not _is_installed(path)):
                found[module] = SourceFile(module, path, path.read_bytes())
                waiting += found[module].imports()
    for file in [file for file in found.values() if not _is_installed(file.path) and file.imports_dynamically()]:
        found = {other.module: other for other in file.neighbours() if not is_shipped(other.module)} | found
    return {file.name: file for _, file in sorted(found.items())}


def _files_on(dotted: str) -> Iterator[tuple[str, Path]]:
    """The source files that importing `a.b.c` runs, as far as it names modules. Nothing is imported to find them."""
    module, *parts = dotted.split(".")
    if has_file(module):  # also one that was loaded from a path, and has no spec
        origin = sys.modules[module].__file__
        folders = getattr(sys.modules[module], "__path__", [])
    elif module.isidentifier() and not is_main(module) and (spec := _find_spec(module)):
        origin = spec.origin
        folders = spec.submodule_search_locations or []
    else:
        return
    if origin and origin.endswith(".py"):
        yield module, Path(origin)
    for part in parts:
        module = f"{module}.{part}"
        files = [Path(folder, name) for folder in folders for name in (f"{part}/__init__.py", f"{part}.py")]
        if file := next((file for file in files if file.is_file()), None):
            yield module, file
        folders = [Path(folder, part) for folder in folders]


def _find_spec(module: str) -> importlib.machinery.ModuleSpec | None:
    try:
        return importlib.util.find_spec(module)
    except ValueError:  # a module that was made in memory
        return None


# By module: the spec under which it was imported, which a reload replaces, and its file's hash at that time.
_imported: dict[str, tuple[object, str]] = {}


def is_stale(file: SourceFile) -> bool:
    """Whether Python runs an earlier version of the file, so that a run would not train the code that it records."""
    module = sys.modules.get(file.module)
    if module is None or getattr(module, "__file__", None) != str(file.path):
        return False
    if "IPython.extensions.autoreload" in sys.modules:  # it updates modules in place
        return False
    spec, imported_hash = _imported.get(file.module, (None, None))
    if imported_hash and spec is module.__spec__:
        return imported_hash != file.hash
    if _was_saved_since_its_import(module, file):
        return True
    _imported[file.module] = module.__spec__, file.hash
    return False


def _was_saved_since_its_import(module: ModuleType, file: SourceFile) -> bool:
    """Whether the file is newer than this process and than its compiled copy, which importing would have renewed."""
    compiled = Path(getattr(module, "__cached__", None) or "")
    if sys.dont_write_bytecode or type(module.__loader__) is not SourceFileLoader or not compiled.is_file():
        return False
    return file.path.stat().st_mtime > max(compiled.stat().st_mtime, psutil.Process().create_time())
