"""What conda should change or add for the wheels' sake."""

from __future__ import annotations

from collections.abc import Iterator

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ...catalog.loader import catalog
from ...model.artifact import Artifact
from .compile import File
from .facts import parsed
from .problem import Problem, Selection, Wish, source_of


def conda_wishes(selection: Selection, problem: Problem) -> Iterator[Wish]:
    """Those under which no wheel replaces or extends one of conda's packages."""
    held = problem.conda_builds
    for name, wheel in selection.wheels.items():
        file = source_of(wheel).file
        project, provided = catalog().of_wheel(name), problem.provided.get(name)
        if provided and provided.package and file.version and not file.direct:
            yield (conda_spec(provided.package, _accepted(name, selection, problem)),)
        elif project and project.base in held and not wheel.requested:
            yield (project.name,)
        elif project and project.base in held and _is_plain_release(file):
            yield (f"{project.name}={wheel.version}",)


def host_wishes(extension: Artifact, problem: Problem) -> Iterator[Wish]:
    """The ways that conda has to help an extension that does not go with its build of the host."""
    project, held = catalog().of_wheel(extension.name), problem.conda_builds
    if project and project.base in held:
        yield (f"{project.name}={extension.version.partition('+')[0]}",)
    major = extension.facts.cuda_major
    if held and major and problem.toolkit and problem.toolkit.major != major:
        yield (f"cuda-version={major}",)


def conda_spec(package: str, limits: SpecifierSet) -> str:
    """pip's limits on a version, as conda spells them."""
    parts = (str(each).partition("+")[0].replace("===", "==") for each in limits)
    spelt = {each.removeprefix("==") if each.endswith("*") else each for each in parts}
    return f"{package} {','.join(sorted(spelt))}"


def _accepted(name: str, selection: Selection, problem: Problem) -> SpecifierSet:
    """The versions that the wheels accept of a package, where conda's is none of them."""
    demands = [*selection.demands.get(name, ()), *map(parsed, selection.attempt.constraints)]
    limits = SpecifierSet()
    for each in demands:
        if each and canonicalize_name(each.name) == name:
            limits &= each.specifier
    if limits.contains(problem.provided[name].version, prereleases=True):
        return SpecifierSet(f"=={selection.wheels[name].version}")
    return limits


def _is_plain_release(file: File) -> bool:
    """Whether conda's build of that version would meet the same line."""
    return file.is_wheel and not file.direct and file.version == file.release
