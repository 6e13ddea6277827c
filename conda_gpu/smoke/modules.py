"""Which Python modules load an environment's GPU code."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_name

from ..audit.inventory import Inventory, Package, recorded
from ..audit.verdict import Audit
from ..catalog.cuda_wheels import part_row
from ..model.project import Project

_SUFFIXES = (".py", ".so", ".pyd")
#: The file of an extension module, as against a plain shared library.
_EXTENSION = re.compile(r"(\w+)\.(?:(?:cpython|abi3|pypy)[\w-]*\.so|(?:[\w-]+\.)?pyd)")
#: Folders that get into distributions by mistake.
_STRAYS = {"test", "tests", "benchmark", "benchmarks", "example", "examples", "docs", "scripts"}


@dataclass(frozen=True)
class Importable:
    #: The project's name or, outside the catalogue, the package's.
    name: str
    modules: tuple[str, ...]
    #: Whether the environment is of no use without it. Others were only pulled in.
    essential: bool = True
    #: The file names of its shared libraries.
    libraries: frozenset[str] = frozenset()
    #: The framework that it is built on, by the catalogue.
    host: str = ""


def importables(audit: Audit) -> list[Importable]:
    """Projects come first, and before those that extend them: their faults explain more."""
    contents = audit.contents
    found = []
    covered = set()
    for project in sorted(contents.frameworks, key=_extends_another):
        if modules := modules_of(project, contents.inventory):
            family = contents.families.get(project.name, [])
            host = project.base or project.testing.beside
            found.append(Importable(project.name, modules, True, _libraries(family), host))
            covered.update(family)
    imported = {module.partition(".")[0] for each in found for module in each.modules}
    for package, libraries in audit.by_package.items():
        if package in covered or part_row(package.name):
            continue
        paths = [Path(library.path) for library in libraries]
        modules = _modules_in(_imported_as(package, audit), paths, contents.inventory)
        if not imported.issuperset(modules):
            essential = bool(package.origin) and contents.requested(package)
            found.append(Importable(package.name, modules, essential, _libraries([package])))
    return found


def _imported_as(package: Package, audit: Audit) -> Package:
    """A private backend does not load until its frontend has loaded CUDA's libraries for it."""
    python = audit.linking.python
    frontend = python.frontend(package)
    return frontend if frontend and python.may_preload(package) else package


def _extends_another(project: Project) -> bool:
    return bool(project.base or project.testing.beside)


def modules_of(project: Project, inventory: Inventory) -> tuple[str, ...]:
    """Those of a project's modules that are installed."""
    named = (*project.testing.imports, project.module)
    present = [name for name in named if name and _is_installed(name, inventory.sites)]
    return tuple(dict.fromkeys(present))


def _is_installed(module: str, sites: Iterable[Path]) -> bool:
    *parents, last = module.split(".")
    folders = [site.joinpath(*parents) for site in sites]
    if any((folder / last / "__init__.py").is_file() for folder in folders):
        return True
    return any(file.suffix in _SUFFIXES for each in folders for file in each.glob(f"{last}.*"))


def _libraries(packages: Iterable[Package]) -> frozenset[str]:
    return frozenset(os.path.basename(path) for package in packages for path in package.files)


def _modules_in(package: Package, libraries: list[Path], inventory: Inventory) -> tuple[str, ...]:
    """The Python packages around its GPU code, or else its main one, or else its extensions."""
    for site in inventory.sites:
        inside = [path.relative_to(site) for path in libraries if path.is_relative_to(site)]
        around = {_package_of(PurePosixPath(path.as_posix()), site) for path in inside}
        if modules := sorted(around - {""}):
            return tuple(modules)
        files = list(_files(package, site, inventory.prefix))
        if main := _main_package(package, files, site):
            return (main,)
        if modules := sorted({_extension_of(file) for file in files} - {""}):
            return tuple(modules)
    return ()


def _main_package(package: Package, files: list[PurePosixPath], site: Path) -> str:
    """The one that is named after it, or else the largest."""
    starts = (file for file in files if file.name == "__init__.py")
    sizes = Counter(name for file in starts if (name := _package_of(file, site)))
    own = {package.name, *package.distributions}
    ranked = sorted(sizes, key=lambda name: (canonicalize_name(name) in own, sizes[name]))
    return ranked[-1] if ranked else ""


def _package_of(file: PurePosixPath, site: Path) -> str:
    """The outermost Python package around a file. One with no code only shares a name."""
    for folder in reversed(file.parents[:-1]):
        if not folder.name.isidentifier() or folder.name in _STRAYS:
            return ""
        start = site / folder / "__init__.py"
        if start.is_file() and start.stat().st_size:
            return ".".join(folder.parts)
    return ""


def _extension_of(file: PurePosixPath) -> str:
    found = _EXTENSION.fullmatch(file.name)
    if not found or not all(part.isidentifier() for part in file.parent.parts):
        return ""
    return ".".join((*file.parent.parts, found[1]))


def _files(package: Package, site: Path, prefix: Path) -> Iterator[PurePosixPath]:
    """A package's files in a site-packages folder, relative to that."""
    if package.record and package.record.parent == site:
        yield from (PurePosixPath(name) for name, _ in recorded(package.record))
    record = prefix / "conda-meta" / f"{package.name}-{package.version}-{package.build}.json"
    if package.origin == "conda" and record.is_file():
        for name in json.loads(record.read_bytes()).get("files", ()):
            if inside := name.partition("site-packages/")[2]:
                yield PurePosixPath(inside)
