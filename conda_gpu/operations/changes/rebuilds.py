"""Extensions that no index can replace, and that a change leaves unfit until they are rebuilt."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...audit.contents import CUDA_MAJOR
from ...audit.fatbin import Unreadable
from ...audit.inventory import LIBRARY, Package
from ...audit.libraries import read_library
from ...catalog.cuda_packages import TOOLKIT_PINS
from ...manifest.pip import local_path
from ...model.artifact import Artifact, Evidence, GpuFacts, Kind, LibraryFacts
from ...model.codes import Code
from ...model.findings import Finding
from ...model.lock import Lock
from ...model.target import Target
from ...rules.builds import own_toolkit
from ...rules.judge import judge, project_of
from ...system.shell_words import quoted
from .installed_wheels import InstalledWheels, is_editable, origin_of, source_line


@dataclass(frozen=True)
class Binaries:
    """What one installed wheel's compiled code is tied to."""

    wheel: Package
    facts: GpuFacts
    #: The frameworks that it loads into.
    hosts: tuple[Package, ...]
    #: The CUDA majors whose libraries it links.
    linked_majors: frozenset[int]

    def fault_on(self, target: Target) -> Finding | None:
        artifact = Artifact(Kind.WHEEL, self.wheel.name, self.wheel.version, self.facts)
        fault = judge(artifact, target) if self.facts.uses_gpu else None
        return fault if fault and fault.severity == "error" else None


def binaries_of(wheels: InstalledWheels, name: str) -> Binaries:
    relations = wheels.relations
    contents, wheel = relations.contents, relations.wheels[name]
    outside = list(_editable_libraries(wheel))
    libraries = [each.facts for each in contents.by_package.get(wheel, ())]
    libraries += filter(None, map(_gpu_code, outside))
    paths = [*contents.binaries.get(wheel, ()), *outside]
    linked = {name for path in paths for name in contents.inventory.links(path).needed}
    hosts = list(relations.hosts(wheel))
    for project in contents.frameworks:
        loaded = not linked.isdisjoint(path.name for path in contents.main_files(project))
        if loaded and project is not wheel.framework and (host := relations.leader(project.name)):
            hosts.append(host)
    majors = frozenset(int(found[1]) for found in map(CUDA_MAJOR.match, linked) if found)
    major = contents.cuda_major(wheel) or max(majors, default=None)
    facts = GpuFacts(Evidence.MEASURED, major, contents.cuda_of(wheel), tuple(libraries))
    return Binaries(wheel, facts, tuple(dict.fromkeys(hosts)), majors)


def _editable_libraries(wheel: Package) -> Iterator[Path]:
    """They lie among the project's modules, outside the environment."""
    folder = local_path(origin_of(wheel)["url"], Path()) if is_editable(wheel) else None
    pending = [folder, folder / "src"] if folder else []
    for each in pending:
        with contextlib.suppress(OSError):  # the folder may have gone
            for path in each.iterdir():
                if LIBRARY.search(path.name):
                    yield path
                elif not path.is_symlink() and (path / "__init__.py").is_file():
                    pending.append(path)


def _gpu_code(path: Path) -> LibraryFacts | None:
    with contextlib.suppress(Unreadable):
        return read_library(path, path.parent)
    return None


def rebuild_findings(
    staying: Sequence[Binaries], lock: Lock, before: Sequence[Package], moving: bool
) -> Iterator[Finding]:
    """`before` are the environment's packages, and `lock` holds those that change."""
    for each in staying:
        fault = each.fault_on(lock.target) if moving else None
        why = fault.message if fault else _other_host(each, lock) or _other_cuda(each, lock, before)
        if why:
            message = f"{why}, and will not work after this change."
            yield Finding(Code.REBUILD_NEEDED, message, _fix(each, lock), package=each.wheel.name)


def _other_host(binaries: Binaries, lock: Lock) -> str:
    for host in binaries.hosts:
        project = host.framework
        assert project
        names = (host.name, project.name, *project.wheels.names[:1])
        for new in (each for each in lock.artifacts if project_of(each) is project):
            if new.name in names and not _is_same_release(host, new):
                return f"{_label(binaries.wheel)} is built for {_label(host)}, not {new}"
    return ""


def _is_same_release(host: Package, new: Artifact) -> bool:
    """conda's builds of one release and one CUDA have the same interface."""
    return (host.origin == "conda") == (new.kind is Kind.CONDA) and host.version == new.version


def _other_cuda(binaries: Binaries, lock: Lock, before: Sequence[Package]) -> str:
    pins = (each for each in before if each.origin == "conda" and each.name in TOOLKIT_PINS)
    old = next(filter(None, map(own_toolkit, pins)), None)
    if not (old and lock.toolkit) or old.major == lock.toolkit.major:
        return ""
    hosted = any(host.origin == "conda" for host in binaries.hosts) and binaries.facts.uses_gpu
    if old.major in binaries.linked_majors or hosted:
        return f"{_label(binaries.wheel)} is built for CUDA {old.major}, not {lock.toolkit.major}"
    return ""


def _label(package: Package) -> str:
    return f"{package.name} {package.version}"


def _fix(binaries: Binaries, lock: Lock) -> str:
    wheel = binaries.wheel
    limit = judge(Artifact(Kind.SOURCE, wheel.name, wheel.version), lock.target)
    if limit and limit.severity == "error":
        return f"No build of it runs on this target: `conda gpu remove {wheel.name}`."
    line = source_line(wheel)
    if line.partition("#")[0].endswith(".whl"):
        return "Install a wheel that is built for this, with `conda gpu install --pip URL`."
    tools = " --build-tools" if binaries.facts.libraries and not lock.build_tools else ""
    return f"Build it again with `conda gpu install --pip {quoted(line)}{tools}`."
