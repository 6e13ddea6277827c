"""To avoid a wheel, uv may go back to a release that does not do the job. These notice that."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable

from ...catalog.cuda_wheels import library_row
from ...catalog.loader import catalog
from ...manifest.pip import PipLine
from ...model.artifact import Evidence
from ...model.codes import Code
from ...model.findings import Finding
from .compile import File
from .facts import required_names
from .faults import blamed
from .inspector import Inspector
from .problem import Misfit, Selection
from .selector import Selector


def check_gpu_code_stays(first: Selection, later: Selection, selector: Selector) -> None:
    """Raises Misfit where a wheel that matters has gone, or has lost its libraries."""
    unread = {name for name, file in later.files.items() if not selector.inspector.contents(file)}
    lost = selector.with_libraries(first) - selector.with_libraries(later) - unread
    gone_unread = {
        name
        for name in first.files.keys() - later.files.keys()
        if not selector.inspector.contents(first.files[name]) and catalog().of_wheel(name)
    }
    for name in sorted(lost | gone_unread):
        project, asked = catalog().of_wheel(name), first.wheels[name].requested
        if project:
            matters = asked or bool(project.wheels.own_index)
        else:
            matters = asked and _may_hold_gpu_code(first.files[name], selector)
        if matters:
            raise Misfit(Finding(Code.CONFLICT, f"no release of {name} fits", package=name))


def _may_hold_gpu_code(file: File, selector: Selector) -> bool:
    selector.inspector.read_libraries([file], selector.problem.platform, selector.indexes.web, True)
    facts = selector.artifact(file).facts
    return bool(facts.libraries) or facts.evidence is Evidence.NONE


def check_libraries_stay(first: Selection, later: Selection, inspector: Inspector) -> None:
    """Raises Misfit for a release that links the same library, and does not ask for its wheel."""
    present = _libraries(later.files.values(), inspector)
    for name in sorted(later.files.keys() & first.files.keys()):
        once_asked = required_names(first.wheels[name]) & first.files.keys()
        gone = _libraries((first.files[each] for each in once_asked), inspector) - present
        links = inspector.links(later.files[name])
        if dropped := [each for each in links & gone if not library_row(each)]:
            message = f"{later.wheels[name]} needs {min(dropped)}, which does not fit"
            raise blamed(Finding(Code.LIBRARY_MISSING, message, package=name), later)


def _libraries(files: Iterable[File], inspector: Inspector) -> set[str]:
    every = filter(None, map(inspector.contents, files))
    return {posixpath.basename(path) for contents in every for path in contents.libraries}


def still_computes(lines: tuple[PipLine, ...], selection: Selection) -> bool:
    """Whether these lines still bring GPU code, now that one of their wheels is left out."""
    brought = (name for name in selection.wheels if selection.roots.get(name) in lines)
    return any(selection.wheels[name].facts.libraries for name in brought)
