"""The user's source files: finding them through their imports, and hashing what they do."""

import ast
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mer_lightning.errors import UserError
from mer_lightning.files import digest

_INSTALLED = {"site-packages", "dist-packages"}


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
        """Its path below the import root, such as `lab/models.py`."""
        depth = self.module.count(".") + 1 + (self.path.name == "__init__.py")
        return "/".join(self.path.parts[-depth:])

    @cached_property
    def hash(self) -> str:
        return digest(_described(self.tree))

    def imports(self) -> Iterator[str]:
        """The full names of all that it may import, also inside functions and through `import_module`."""
        package = self.module if self.path.name == "__init__.py" else self.module.rpartition(".")[0]
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):  # a relative import outside a package
                    parent = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                    yield from (f"{parent}.{alias.name}" for alias in node.names)
            elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
                yield from (str(name.value) for name in node.args[:1] if isinstance(name, ast.Constant))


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
    """A docstring, or the `pass` that stands in for one."""
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def is_shipped(module: str) -> bool:
    return module.partition(".")[0] == "mer_lightning"


def has_file(module: str) -> bool:
    """A script's file does not count, since it also holds the code that drives the experiment."""
    return module != "__main__" and str(getattr(sys.modules.get(module), "__file__", "")).endswith(".py")


def is_local(module: str) -> bool:
    """Whether an imported module is the user's, and not part of Python or of an installed library."""
    if has_file(module):
        return not is_shipped(module) and not _is_installed(Path(str(sys.modules[module].__file__)))
    return module == "__main__"


def _is_installed(path: Path) -> bool:
    return not _INSTALLED.isdisjoint(path.parts) or path.is_relative_to(sysconfig.get_path("stdlib"))


def with_imports(names: set[str], installed: str) -> dict[str, SourceFile]:
    """By `SourceFile.name`: the local modules on these dotted paths, and all the local ones that they import."""
    found: dict[str, SourceFile] = {}
    waiting, tried = sorted(names), set()
    while waiting:
        name = waiting.pop()
        if name in tried or is_shipped(name):
            continue
        tried.add(name)
        for module, path in _files_on(name):
            if module not in found and (module.partition(".")[0] == installed or not _is_installed(path)):
                found[module] = SourceFile(module, path, path.read_bytes())
                waiting += found[module].imports()
    return {file.name: file for _, file in sorted(found.items())}


def _files_on(dotted: str) -> Iterator[tuple[str, Path]]:
    """The source files that importing `a.b.c` runs, as far as it names modules. Nothing is imported to find them."""
    module, *parts = dotted.split(".")
    if has_file(module):  # also one that was loaded from a path, and has no spec
        origin, folders = sys.modules[module].__file__, getattr(sys.modules[module], "__path__", [])
    elif module.isidentifier() and module != "__main__" and (spec := _find_spec(module)):
        origin, folders = spec.origin, spec.submodule_search_locations or []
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
