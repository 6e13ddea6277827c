"""Installing a lock's wheels. uv unpacks them apart, so the journal knows every file beforehand."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from ..audit.inventory import python_of, site_folders
from ..catalog.loader import catalog
from ..model.artifact import Artifact, Kind
from ..model.codes import Code
from ..model.errors import GpuError
from ..model.findings import Finding, listed
from ..model.lock import Lock
from ..resolve.wheels.compile import Question, UvFailed, compile_files
from ..resolve.wheels.contents import is_library
from ..resolve.wheels.facts import requirements
from ..resolve.wheels.problem import Source, source_of
from ..resolve.wheels.source_tree import extras_of, name_of
from ..system.activation import activated, declared
from .building import build_package
from .compiling import Compiler
from .journal import Journal
from .library_links import link_libraries
from .merging import copy_editable_files, keep_unowned, merge
from .owners import Owner, read_owners, remove_files
from .undo import PackageChange
from .unpacking import unpack
from .wheel_bytecode import compile_wheels

Show = Callable[[str], None]


def install_wheels(journal: Journal, lock: Lock, show: Show) -> None:
    _install_all(journal, lock.wheels, lock, show)
    if lock.wheels and not (lock.target.cpu or lock.target.windows):
        link_libraries(journal)


def _install_all(journal: Journal, packages: Sequence[Artifact], lock: Lock, show: Show) -> None:
    """Source packages come last, since their builds may use the others."""
    ready = [each for each in packages if each.kind is Kind.WHEEL]
    _install(journal, _without_unchanged(journal.prefix, ready), lock, show)
    for package in (each for each in packages if each.kind is Kind.SOURCE):
        show(f"Building {package}.")
        built = _install(journal, [package], lock, show)
        if source_of(package).deferred:
            _install_all(journal, _late_needs(journal.prefix, package, built, lock), lock, show)


def remove_wheels(journal: Journal, names: frozenset[str]) -> None:
    """Call before Python changes, while these are still its wheels."""
    if not names:
        return
    records = _importable_records(journal.prefix)
    wheels = (each for each in read_owners(journal.prefix) if each.record in records)
    leaving = [each for each in wheels if each.name in names]
    journal.record(_changes(leaving, []))
    remove_files(journal.prefix, (path for owner in leaving for path in owner.files))


def _importable_records(prefix: Path) -> list[str]:
    """Without those that an earlier Python has left."""
    root = prefix.resolve()
    found = (path for site in site_folders(root) for path in site.glob("*.dist-info/RECORD"))
    return sorted(Path(os.path.relpath(path, root)).as_posix() for path in found)


def _installed(prefix: Path) -> dict[str, Owner]:
    """Every distribution that the environment's Python can import, conda's too."""
    records = _importable_records(prefix)
    owners = (owner for record in records for owner in read_owners(prefix, [record]))
    return {owner.name: owner for owner in owners}


def _without_unchanged(prefix: Path, wheels: list[Artifact]) -> list[Artifact]:
    """A dependency that is there at its version stays, unless another wheel has its libraries."""
    installed = _installed(prefix)
    claims = Counter(path for each in installed.values() for path in filter(is_library, each.files))
    shared = {path for path, owners in claims.items() if owners > 1}

    def stays(wheel: Artifact) -> bool:
        old = installed.get(wheel.name)
        if wheel.requested or not old or old.version != wheel.version or old.files & shared:
            return False
        return all(os.path.exists(prefix / path) for path in old.files if is_library(path))

    return [each for each in wheels if not stays(each)]


def _install(journal: Journal, wheels: Sequence[Artifact], lock: Lock, show: Show) -> list[Owner]:
    """Any number of wheels, or one source package."""
    if not wheels:
        return []
    prefix, stage = journal.prefix, journal.scratch
    if not (python := python_of(prefix)):
        raise GpuError(Finding(Code.PIP_FAILED, f"{prefix} has no Python for the pip section."))
    options = [f"--prefix={stage}", f"--python={python}"]
    built = wheels[0].kind is Kind.SOURCE
    if built:
        build_package(wheels[0], lock, prefix, stage, [*options, "--compile-bytecode"], show)
    else:
        unpack(wheels, options, activated(prefix), show)
    (stage / ".lock").unlink(missing_ok=True)
    arriving = read_owners(stage)
    _protect_conda_builds(prefix, arriving, lock)
    copy_editable_files(stage, (path for owner in arriving for path in owner.files))
    if not built:
        compile_wheels(stage, arriving, wheels, Compiler(python, declared(prefix)))
    pulled_in = {each.name for each in wheels if not each.requested}
    for owner in (each for each in arriving if each.name in pulled_in):
        (stage / owner.record).with_name("REQUESTED").unlink(missing_ok=True)
    leaving = _displaced(prefix, arriving, lock)
    journal.kept += keep_unowned(journal, stage)
    journal.record(_changes(leaving, arriving))
    remove_files(prefix, (path for owner in leaving for path in owner.files))
    merge(stage, prefix)
    return arriving


def _protect_conda_builds(prefix: Path, arriving: list[Owner], lock: Lock) -> None:
    """A wheel under a name that nobody knows shows only now what it would overwrite."""
    builds = [
        each
        for each in lock.conda_packages
        if each.name in catalog().by_package and each.facts.uses_gpu
    ]
    records = [f"conda-meta/{each.name}-{each.version}-{each.build}.json" for each in builds]
    named = {
        project
        for each in lock.wheels
        if each.requested and (project := catalog().of_wheel(each.name))
    }
    for build in read_owners(prefix, records):
        for wheel in (each for each in arriving if each.files & build.files):
            if catalog().by_package[build.name] not in named:
                message = f"{wheel.name} {wheel.version} would overwrite conda's {build.name}."
                raise GpuError(
                    Finding(
                        Code.MIXED_BUILDS, message, "Take it from one of them.", package=wheel.name
                    )
                )


def _displaced(prefix: Path, arriving: list[Owner], lock: Lock) -> list[Owner]:
    """What is installed under the same name, as another build of its project, or in its place."""
    names, staying = {each.name for each in arriving}, {each.name for each in lock.wheels}
    projects = {project for name in names if (project := catalog().of_wheel(name))}
    libraries = {path for each in arriving for path in each.files if is_library(path)}
    wheels = {each.record for each in read_owners(prefix) if each.is_wheel}
    return [
        owner
        for name, owner in _installed(prefix).items()
        if name in names
        or (
            owner.record in wheels
            and name not in staying
            and (catalog().of_wheel(name) in projects or owner.files & libraries)
        )
    ]


def _changes(leaving: list[Owner], arriving: list[Owner]) -> list[PackageChange]:
    changes = {each.name: PackageChange(each.name) for each in (*leaving, *arriving)}
    for owner in leaving:
        changes[owner.name].old_version = owner.version
        changes[owner.name].paths += owner.files
    for owner in arriving:
        changes[owner.name].new_record = owner.record
        changes[owner.name].paths += owner.files
    return list(changes.values())


def _late_needs(prefix: Path, package: Artifact, built: list[Owner], lock: Lock) -> list[Artifact]:
    """What a package turns out to require once it is built. Nothing that is installed moves."""
    source = source_of(package)
    stated = (text for owner in built for text in owner.requires)
    applying = requirements(stated, source.platform, extras_of(source))
    needs = tuple(str(each).partition(";")[0].strip() for each in applying)
    installed = tuple((name, each.version) for name, each in _installed(prefix).items())
    sources = (source_of(each) for each in lock.wheels if each.kind is Kind.SOURCE)
    coming = {name_of(each) for each in sources} - {"", *dict(installed)}
    question = Question(source.platform, needs, fixed=installed, coming=tuple(sorted(coming)))
    try:
        files = compile_files(question, source.settings) if needs else {}
    except UvFailed as error:
        message = f"{source.where}: {package.name} needs {listed(needs)}, which cannot be had here."
        raise GpuError(Finding(Code.CONFLICT, message, package=package.name)) from error
    return [
        Artifact(
            Kind.WHEEL if file.is_wheel else Kind.SOURCE,
            canonicalize_name(name),
            file.version,
            requested=False,
            source=Source(
                file,
                file.direct or f"{name}=={file.version}",
                source.settings,
                source.platform,
                source.where,
            ),
        )
        for name, file in files.items()
    ]
