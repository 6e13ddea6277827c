"""Where uv finds no solution: the deeper cause, and what conda or another Python could do."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from ...model.codes import Code
from ...model.versions import Version
from ...rules.judge import judge
from .compile import File
from .faults import blamed, replaced_builds
from .own_index import OwnIndex
from .problem import Attempt, Misfit
from .selector import Selector
from .wishes import conda_wishes


def deepened(misfit: Misfit, start: Attempt, selector: Selector, own: OwnIndex | None) -> Misfit:
    if misfit.bad_input or misfit.finding.code is Code.PIP_FAILED:
        return misfit
    if found := _unfit_line(misfit, selector) or _against_conda(start, selector):
        return found
    if misfit.lacks_python:
        misfit = replace(misfit, pythons=_pythons(misfit.lacks_python, selector))
    if misfit.finding.code is Code.MISSING_INDEX and own and own.consulted and not start.index:
        message = f"{misfit.finding.message}, and {own.shortfall}"
        fix = "Name a mirror of that index in plugins.gpu_wheel_index."
        return replace(misfit, finding=replace(misfit.finding, message=message, fix=fix))
    return misfit


def _unfit_line(misfit: Misfit, selector: Selector) -> Misfit | None:
    """A line whose name or version is of a CUDA that cannot run is the cause of any conflict."""
    for line in misfit.lines:
        version = "+".join(filter(None, (line.exact_version or "0", line.local)))
        wheel = selector.artifact(File(line.name, version, "unread.whl"))
        fault = judge(wheel, selector.problem.target) if wheel.facts.cuda_major else None
        if fault and fault.severity == "error":
            message = fault.message.replace(str(wheel), f"`{line.line.text}`")
            return Misfit(replace(fault, message=message), (line,))
    return None


def _against_conda(start: Attempt, selector: Selector) -> Misfit | None:
    """The lines may need another version of a GPU build that conda provides."""
    problem = selector.problem
    if not selector.fixed:
        return None
    with contextlib.suppress(Misfit):
        free = Selector(problem, selector.indexes, holding=False).select(start)
        if found := next(replaced_builds(free, problem), None):
            return replace(blamed(found, free), wishes=tuple(conda_wishes(free, problem)))
    return None


def _pythons(name: str, selector: Selector) -> frozenset[Version]:
    """Those that some release has a wheel for, among the releases that the lines allow."""
    limits = [line.versions for line in selector.problem.lines_for(name)]
    offers = selector.indexes.listings.offers(name, selector.problem.platform)
    allowed = (each for each in offers if all(each.file.release in limit for limit in limits))
    return frozenset(python for each in allowed for python in each.pythons())
