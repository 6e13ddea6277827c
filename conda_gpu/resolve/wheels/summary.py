"""What a user should know of the chosen wheels: those that matter, and the warnings."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from packaging.version import Version as Release

from ...catalog.cuda_wheels import part_row
from ...catalog.loader import catalog
from ...model.artifact import Artifact, Kind
from ...model.codes import Code
from ...model.findings import Finding, errors
from ...model.lock import Choice
from ...model.versions import CudaVersion
from ...rules import toolkits
from ...rules.builds import spec_name
from ...rules.together import hosts
from .facts import is_cuda_runtime, required_names
from .faults import blamed, faults
from .needs import Lack, lacks
from .overlaps import overlaps
from .problem import Misfit, Problem, Selection
from .search import Search
from .unchecked import unchecked_notes


def located(misfit: Misfit) -> Finding:
    """As a sentence, after the place of the line at fault."""
    where = next((line.line.where for line in misfit.lines if line.line.where), "")
    message = misfit.finding.message.rstrip(".")
    return replace(misfit.finding, message=f"{where}: {message}." if where else f"{message}.")


def wheel_toolkit(chosen: Selection) -> CudaVersion | None:
    wheels = list(chosen.wheels.values())
    leading = [host for _, host in hosts(wheels)]
    leading += [each for each in wheels if is_cuda_runtime(each.name)]
    return next((each.facts.cuda for each in (*leading, *wheels) if each.facts.cuda), None)


def choices(chosen: Selection, search: Search) -> Iterator[Choice]:
    assert search.first
    first = search.selector.redescribed(search.first)
    found = errors(faults(first, search.problem))
    for wheel, holder in _shown(chosen, first):
        rival, held = first.wheels.get(wheel.name), ""
        if (
            rival
            and rival.version
            and wheel.version
            and Release(rival.version) > Release(wheel.version)
        ):
            held = f"{rival.version} is newer, but {_why_not(rival, found)}"
        yield Choice(
            wheel.name, wheel.version.partition("+")[0], _variant(holder), held, wheel.needed_by
        )


def _why_not(rival: Artifact, found: list[Finding]) -> str:
    if own := next((each for each in found if each.package == rival.name), None):
        return own.message.replace(f"{rival} ", "it ", 1)
    if needed := next((each for each in found if each.package in required_names(rival)), None):
        return f"it needs {needed.package}, and {needed.message}"
    return "it does not go with the other packages"


def _shown(chosen: Selection, first: Selection) -> Iterator[tuple[Artifact, Artifact]]:
    """Each project, GPU wheel and wheel that has moved, with the wheel that holds its code."""
    families: dict[str, list[Artifact]] = {}
    limited = {spec_name(each) for each in chosen.attempt.constraints}
    asked = (
        each for each in first.wheels.values() if each.requested and each.name in chosen.wheels
    )
    moved = {each.name for each in asked if chosen.wheels[each.name].version != each.version}
    for wheel in sorted(
        chosen.wheels.values(), key=lambda each: (not each.requested, len(each.name))
    ):
        project = catalog().of_wheel(wheel.name)
        known = project and (wheel.requested or not project.on_request)
        matters = known or wheel.facts.libraries or wheel.name in (*limited, *moved)
        if matters and not part_row(wheel.name):
            families.setdefault(project.name if project else wheel.name, []).append(wheel)
    for family in families.values():
        yield (
            family[0],
            max(family, key=lambda each: (bool(each.facts.libraries), each.facts.uses_gpu)),
        )


def _variant(wheel: Artifact) -> str:
    facts = wheel.facts
    if wheel.kind is Kind.SOURCE:
        return "source"
    if facts.cpu_build:
        return "cpu (pip)"
    cuda = str(facts.cuda or facts.cuda_major or "").replace(".", "")
    return f"cu{cuda} (pip)" if cuda else "(pip)"


def notes(chosen: Selection, search: Search) -> Iterator[Finding]:
    problem = search.problem
    for fault in faults(chosen, problem):
        yield located(blamed(fault, chosen))
    for lack in lacks(chosen, problem, search.inspector):
        if lack.unmet:
            yield _unmet(lack, chosen, problem)
    yield from _beside_conda(chosen, search)
    for overlap in overlaps(chosen, search.inspector):
        yield located(blamed(overlap.finding, chosen))
    yield from unchecked_notes(chosen, search.inspector, problem)
    yield from _index_note(chosen, search)
    toolkit = wheel_toolkit(chosen)
    if toolkit and toolkits.on_r525(problem.target) and toolkit > toolkits.R525_TOOLKIT:
        yield toolkits.r525_warning(toolkit)


def _unmet(lack: Lack, chosen: Selection, problem: Problem) -> Finding:
    code = Code.NUMPY_MISMATCH if lack.constraints else Code.LIBRARY_MISSING
    if any(catalog().of_wheel(spec_name(each)) for each in lack.constraints):
        code = Code.MIXED_BUILDS
    needs = f"{chosen.wheels[lack.wheel]} also needs {lack.unmet}"
    finding = Finding(code, f"{needs}, which cannot be had here", "", "warning", lack.wheel)
    for limit in lack.constraints:
        for line in problem.lines_for(spec_name(limit)):
            message = f"{needs}, which `{line.line.text}` rules out"
            fix = f"Change that line to `{limit}`."
            return located(Misfit(replace(finding, message=message, fix=fix), (line,)))
    return located(blamed(finding, chosen))


def _beside_conda(chosen: Selection, search: Search) -> Iterator[Finding]:
    problem = search.problem
    held = problem.conda_builds
    for name, wheel in chosen.wheels.items():
        project, provided = catalog().of_wheel(name), problem.provided.get(name)
        if provided and provided.package:
            message = f"{wheel} replaces conda's {provided.package} {provided.version}, as with pip"
            fix = "Ask for one version of it, from conda or from pip."
        elif project and project.base in held and wheel.kind is Kind.WHEEL:
            message = f"the {name} wheel may not load into conda's {held[project.base].package}"
            fix = "Take both from conda."
        else:
            continue
        yield located(blamed(Finding(Code.PIP_OVERLAP, message, fix, "warning", name), chosen))
    for line in problem.lines:
        provided = problem.provided.get(line.name)
        if provided and provided.project:
            message = f"conda provides {provided.package} too, and its {provided.version} is kept"
            finding = Finding(
                Code.PIP_OVERLAP, message, "Remove the pip line.", "warning", line.name
            )
            yield located(Misfit(finding, (line,)))


def _index_note(chosen: Selection, search: Search) -> Iterator[Finding]:
    own, first = search.own_index, search.first
    if not (own and first and own.name in chosen.wheels) or "+" in chosen.wheels[own.name].version:
        return
    if own.consulted and (own.failure or not own.has_wheels):
        host = chosen.wheels[own.name]
        newest = first.wheels.get(own.name, host).version
        message = f"{own.shortfall}, so {host} comes from your indexes."
        if newest != host.version:
            message += f" Their newest, {newest}, is passed over."
        fix = "A mirror of it, in plugins.gpu_wheel_index, may have a later build that fits."
        yield Finding(Code.INDEX_UNREACHABLE, message, fix, "info", own.name)
