"""What a wheel's Python code does to load CUDA's libraries. It is read, and never run."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from ..catalog.cuda_wheels import CUDA_MARK
from ..rules.relevance import listed_row
from .inventory import Inventory, Package, recorded

_LOADS_A_LIBRARY = re.compile(rb"CDLL\(|LoadLibrary\(")
_LOADERS = ("CDLL", "LoadLibrary")
_NVIDIA_FOLDER = re.compile(rb"""["']nvidia["'./]|(?:import|from) nvidia""")
#: How many folders down the code that loads libraries is looked for.
_DEPTH = 2
#: A condition that holds until the user sets a variable, as `ast.unparse` writes it.
_VARIABLE_IS_UNSET = re.compile(r"'\w+' not in os\.environ|not os\.(getenv|environ\.get)\('\w+'\)")


class _Module(NamedTuple):
    name: str
    source: bytes
    is_package: bool


class PythonCode:
    def __init__(self, inventory: Inventory) -> None:
        self._wheels = {each.name: each for each in inventory.packages if each.record}
        self._modules = cache(self._read_modules)
        self.opened_on_import = cache(self._opened_on_import)

    def frontend(self, wheel: Package) -> Package | None:
        """A wheel such as `solver-cuda12x` may hold only binaries, which `solver` loads."""
        mark = CUDA_MARK.search(wheel.name)
        found = self._wheels.get(wheel.name[: mark.start()].rstrip("-")) if mark else None
        if not found or any(name.endswith("/__init__.py") for name in _python_files(wheel)):
            return None
        return found

    def may_preload(self, wheel: Package) -> bool:
        """Whether its code looks as if it can load NVIDIA's wheels by their paths."""
        return any(_NVIDIA_FOLDER.search(each.source) for each in self._loading_modules(wheel))

    def _opened_on_import(self, wheel: Package) -> list[str]:
        """The CUDA libraries without which importing it raises, as `libcurand.so.10` or `curand`.

        Those that it takes only under a condition, or does without, are left out.
        """
        imported = (each for each in self._loading_modules(wheel) if self._is_imported(each, wheel))
        return [name for each in imported for name in _required_libraries(each)]

    def _loading_modules(self, wheel: Package) -> list[_Module]:
        modules = self._modules(wheel).values()
        return [each for each in modules if _LOADS_A_LIBRARY.search(each.source)]

    def _is_imported(self, module: _Module, wheel: Package) -> bool:
        """Whether it is an outermost package, or one that such a package imports itself."""
        parts = module.name.split(".")
        around = (self._modules(wheel).get(".".join(parts[:end])) for end in range(1, len(parts)))
        outermost = next((each for each in around if each and each.source), None)
        if not outermost:
            return module.is_package
        return any(f"{name}.".startswith(f"{module.name}.") for name in _imports(outermost))

    def _read_modules(self, wheel: Package) -> dict[str, _Module]:
        found = {}
        for owner in filter(None, (wheel, self.frontend(wheel))):
            for file in _python_files(owner):
                path = owner.record.parent / file if owner.record else None
                if path and file.count("/") <= _DEPTH and path.is_file():
                    name = file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
                    found[name] = _Module(name, path.read_bytes(), path.name == "__init__.py")
        return found


def _python_files(wheel: Package) -> list[str]:
    names = (name for name, _ in recorded(wheel.record)) if wheel.record else ()
    return [name for name in names if name.endswith(".py")]


def _statements(module: _Module) -> list[ast.stmt]:
    """None for code that this Python cannot parse."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return list(_always_run(ast.parse(module.source).body))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def _always_run(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.If) and _holds_by_default(statement.test):
            yield from _always_run(statement.body)
        else:
            yield statement


def _holds_by_default(test: ast.expr) -> bool:
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or):
        return any(map(_holds_by_default, test.values))
    return bool(_VARIABLE_IS_UNSET.fullmatch(ast.unparse(test)))


def _imports(package: _Module) -> Iterator[str]:
    for statement in _statements(package):
        if isinstance(statement, ast.Import):
            yield from (each.name for each in statement.names)
        elif isinstance(statement, ast.ImportFrom) and statement.level <= 1:
            start = package.name if statement.level else None
            for each in statement.names:
                yield ".".join(filter(None, (start, statement.module, each.name)))


def _required_libraries(module: _Module) -> Iterator[str]:
    """What it gives to ctypes, or to a function of its own that ends by raising."""
    statements = _statements(module)
    functions = (each for each in statements if isinstance(each, ast.FunctionDef))
    raising = (each.name for each in functions if isinstance(each.body[-1], ast.Raise))
    loaders = {*_LOADERS, *raising}
    for statement in statements:
        if isinstance(statement, ast.Expr | ast.Assign | ast.AnnAssign):
            name = _first_argument(statement.value, loaders)
            if _is_cuda_library(name):
                yield name


def _first_argument(call: ast.expr | None, functions: set[str]) -> str:
    """Empty unless it is a call of one of the functions, and that argument is plain text."""
    if not isinstance(call, ast.Call) or not call.args:
        return ""
    function, first = call.func, call.args[0]
    name = function.attr if isinstance(function, ast.Attribute) else getattr(function, "id", "")
    if name in functions and isinstance(first, ast.Constant) and isinstance(first.value, str):
        return first.value
    return ""


def _is_cuda_library(name: str) -> bool:
    if re.fullmatch(r"lib\w+\.so[.\d]*", name):
        return bool(listed_row(name))
    row = listed_row(f"lib{name}")
    return bool(row and row["name"] == name)
