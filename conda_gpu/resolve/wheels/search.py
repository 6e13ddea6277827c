"""Finding wheels that all run on the target, under one CUDA major where that can be had."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from packaging.version import Version as Release

from ...catalog import hardware
from ...catalog.cuda_wheels import only_major, part_row
from ...model.codes import Code
from ...model.findings import Finding, errors
from ...model.versions import Version
from ...rules import toolkits, verdicts
from .faults import blamed, faults
from .indexes import Indexes
from .own_index import OwnIndex, indexed_project
from .problem import Attempt, Misfit, Problem, Selection
from .selector import Selector
from .settling import Settler
from .unsolved import deepened
from .wishes import host_wishes


class Search:
    def __init__(self, problem: Problem, indexes: Indexes) -> None:
        self.problem, self.indexes, self.inspector = problem, indexes, indexes.inspector
        self.selector = Selector(problem, indexes)
        project = indexed_project()
        self.own_index = OwnIndex(project, self.selector) if project else None
        #: What uv picks when it is left alone, once it has picked anything.
        self.first: Selection | None = None
        #: Why the first attempt under one CUDA major failed.
        self._failure: Misfit | None = None

    def best(self) -> Selection:
        """Raises Misfit."""
        start = self.own_index.start() if self.own_index else Attempt()
        settler = self._begin(start)
        if self.problem.target.cpu:
            return self._for_cpu(start, settler)
        try:
            plain = settler.settle(start, rule_out=False)
        except Misfit as misfit:
            return self._around(misfit, start, settler)
        if self._is_uniform(plain):
            return plain
        majors = self.majors(plain)
        if majors and (uniform := self._best_under(replace(start, major=majors[0]), settler)):
            return uniform
        if self._tag:
            raise self._tag_misfit()
        return plain

    def _begin(self, start: Attempt) -> Settler:
        runnable = self._runnable_majors()
        if runnable and runnable[0] < hardware.NEWEST.cuda.major:  # likely to be asked next
            self.selector.prefetch(start)
            self.selector.prefetch(replace(start, major=runnable[0]))
        try:
            self.first = self.selector.select(start)
        except Misfit as misfit:
            raise deepened(misfit, start, self.selector, self.own_index) from misfit
        self.selector.only_binary = tuple(sorted(self.selector.with_libraries(self.first)))
        return Settler(self.selector, self.first)

    def _around(self, cause: Misfit, start: Attempt, settler: Settler) -> Selection:
        """A selection without the first one's fault."""
        if cause.bad_input or (cause.pythons and not self.problem.python_fixed):
            raise cause
        first = self.selector.redescribed(settler.first)
        found = errors(faults(first, self.problem))
        immovable = first.immovable(self.problem)
        for fault in found:
            if (
                fault.package in immovable
                and fault.code is not Code.CPU_BUILD
                and not self._is_in_own_index(fault.package)
            ):
                raise self._with_ways_out(blamed(fault, first))
        for major in self.majors(first):
            if selection := self._best_under(replace(start, major=major), settler):
                return selection
        if self._tag and self.own_index and self.own_index.line:
            raise self._tag_misfit()
        if not (self._tag or cause.finding.code is Code.CPU_BUILD):
            with contextlib.suppress(Misfit):  # a mix of majors is better than nothing
                return settler.settle(start.limited(*self._without_unrunnable()))
        raise self._blame(cause, [blamed(each, first) for each in found], settler)

    def _blame(self, cause: Misfit, others: list[Misfit], settler: Settler) -> Misfit:
        """The fault that could not be got around, where the first one could."""
        stubborn = self._failure.lines if self._failure else ()
        cause = next((each for each in (cause, *others) if {*each.lines} & {*stubborn}), cause)
        behind = self._failure
        if behind and behind.wheel and cause.wheel and behind.wheel.name != cause.wheel.name:
            is_movable = cause.wheel.name not in settler.first.immovable(self.problem)
            if is_movable and behind.wheel.requested:
                cause = behind
        if not (settler.pythons or self.problem.python_fixed):
            with contextlib.suppress(Misfit):
                settler.without(cause, settler.first)
        return self._with_ways_out(replace(cause, pythons=cause.pythons or settler.pythons))

    def _with_ways_out(self, misfit: Misfit) -> Misfit:
        if not misfit.wheel:
            return misfit
        return replace(misfit, ways_out=tuple(host_wishes(misfit.wheel, self.problem)))

    def pythons_with_wheels(self, selection: Selection) -> frozenset[Version]:
        """Where a release would be built from source only because of this Python."""
        if self.problem.python_fixed or self.problem.settings.all("no-binary"):
            return frozenset()
        for file in selection.files.values():
            if file.is_wheel or file.direct:
                continue
            offers = self.indexes.listings.offers(file.name, self.problem.platform)
            same = (each for each in offers if each.file.version == file.version)
            if pythons := frozenset(python for each in same for python in each.pythons()):
                return pythons
        return frozenset()

    def _runnable_majors(self) -> list[int]:
        """Newest first."""
        target = self.problem.target
        rows = () if target.cpu else hardware.TOOLKITS
        usable = {row.cuda.major for row in rows if not verdicts.toolkit_fault(row.cuda, target)}
        return [each for each in reversed(hardware.majors()) if each in usable]

    def _without_unrunnable(self) -> list[str]:
        runnable = self._runnable_majors()
        others = [each for each in hardware.majors() if each not in runnable]
        return list(only_major(runnable[0], others)) if runnable and others else []

    def majors(self, selection: Selection | None) -> list[int]:
        """Those to try, in order. Of two in use, the older: the newer wheels once had it too."""
        runnable, problem = self._runnable_majors(), self.problem
        tied = self.own_index.cuda if self.own_index else None
        if tied and self._tag and selection:
            return [each for each in runnable if each == tied.major]
        preferences = (
            tied.major if tied else None,
            toolkits.R525_TOOLKIT.major - 1 if toolkits.on_r525(problem.target) else None,
            problem.toolkit.major if problem.toolkit else None,
            min(_part_majors(selection) & set(runnable), default=None) if selection else None,
        )
        preferred = next((each for each in preferences if each in runnable), None)
        return sorted(runnable, key=lambda each: each != preferred)

    @property
    def _host(self) -> str:
        """The wheel that has an index of its own, if the selection has it and may choose it."""
        own = self.own_index
        if not (own and self.first) or own.project.name in self.problem.exempt:
            return ""
        file = self.first.files.get(own.name)
        return file.name if file and not file.direct else ""

    def _is_in_own_index(self, name: str) -> bool:
        """Whether another folder could mend it: the host, its family, and CUDA's parts."""
        return bool(
            self._host
            and self.own_index
            and (self.own_index.holds(name) or not self.problem.lines_for(name))
        )

    @property
    def _tag(self) -> str:
        return self.own_index.tag if self.own_index and self._host else ""

    def _is_uniform(self, selection: Selection) -> bool:
        if self._tag:
            return selection.wheels[self._host].version.endswith(f"+{self._tag}")
        majors = _part_majors(selection)
        if majors and toolkits.on_r525(self.problem.target):
            majors.add(toolkits.R525_TOOLKIT.major - 1)
        if majors and self.problem.toolkit:
            majors.add(self.problem.toolkit.major)
        return len(majors) < 2

    def _for_cpu(self, start: Attempt, settler: Settler) -> Selection:
        if self.own_index and self._host and settler.first.wheels[self._host].facts.uses_gpu:
            for folder in self.own_index.folders(None):
                with contextlib.suppress(Misfit):
                    return settler.settle(self.own_index.attempt(folder, start))
        return settler.settle(start)

    def _best_under(self, attempt: Attempt, settler: Settler) -> Selection | None:
        """From the user's indexes, unless the host's own has a newer release that fits."""
        host = self._host
        found = None if self._is_hopeless(host, settler) else self._tried(attempt, settler)
        if not (self.own_index and host):
            return found
        if found and self._tag and not self._is_uniform(found):
            found = None
        if found and _release(found, host) >= _release(settler.first, host):
            return found
        for folder in self.own_index.folders(attempt.major):
            if found and folder.newest <= _release(found, host):
                break
            other = self._tried(self.own_index.attempt(folder, attempt), settler)
            if other and (not found or _release(other, host) > _release(found, host)):
                found = other
        return found

    def _is_hopeless(self, name: str, settler: Settler) -> bool:
        """Whether the lines hold a wheel at a release that does not fit."""
        found = errors(faults(settler.first, self.problem))
        unfit = {each.package for each in found if each.code is not Code.CPU_BUILD}
        return name in unfit & settler.first.immovable(self.problem)

    def _tried(self, attempt: Attempt, settler: Settler) -> Selection | None:
        try:
            return settler.settle(attempt)
        except Misfit as misfit:
            self._failure = self._failure or misfit
            return None

    def _tag_misfit(self) -> Misfit:
        """What is wrong with the index folder that the lines name."""
        own = self.own_index
        assert own
        lines = (*filter(None, [own.line]), *self.problem.lines_for(self._host))
        folders = own.every_offer(own.cuda.major if own.cuda else None)
        offers = [offer for _, _, found in folders for offer in found]
        if fault := offers and own.fault(offers[-1]):
            return Misfit(fault, lines, self.selector.artifact(offers[-1].file))
        message = (
            f"the index has no build of {self._host} for {self._tag} that goes with these lines"
        )
        return self._failure or Misfit(
            Finding(Code.PACKAGE_NOT_FOUND, message, package=self._host), lines
        )


def _part_majors(selection: Selection) -> set[int]:
    """Of the CUDA libraries that wheels share. What a wheel links statically is its own affair."""
    parts = (each for each in selection.wheels.values() if part_row(each.name))
    return {each.facts.cuda_major for each in parts if each.facts.cuda_major}


def _release(selection: Selection, name: str) -> Release:
    return Release(selection.files[name].release)
