"""The smallest change to the user's own specs that makes a request work."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

from ...catalog.cuda_packages import CPU_SELECTORS, SELECTORS, TOOLKIT_PINS, is_cuda_part
from ...catalog.loader import catalog
from ...conda_api.specs import MatchSpec
from ...manifest.specs import is_library, spec_text, write_spec
from ...model.errors import BadInput, GpuError
from ...model.findings import Finding
from ...model.target import Target
from ...rules.builds import missing_limits, spec_name
from ...system import deadline
from .attempt import Outcome, attempt, solves
from .index import Build, Index
from .model import Request

#: How many loosened specs are tried again, one by one, as the user wrote them.
_MAX_RESTORED = 8


class Reluctance(IntEnum):
    """How late a spec is loosened."""

    CUDA = 0
    PROJECT = 1
    PYTHON = 2
    OTHER = 3
    NEVER = 4


class Step(NamedTuple):
    loosens_up_to: Reluctance
    #: Whether the versions of projects and of Python may only go up.
    upward: bool


#: From the smallest change to the largest.
_STEPS = (
    Step(Reluctance.CUDA, upward=True),
    Step(Reluctance.PROJECT, upward=True),
    Step(Reluctance.PYTHON, upward=True),
    Step(Reluctance.PROJECT, upward=False),
    Step(Reluctance.PYTHON, upward=False),
    Step(Reluctance.OTHER, upward=True),
    Step(Reluctance.OTHER, upward=False),
)


@dataclass(frozen=True)
class Change:
    """`new` is None for a spec that has to go."""

    old: MatchSpec
    new: MatchSpec | None

    @property
    def text(self) -> str | None:
        return spec_text(self.new) if self.new else None

    def __str__(self) -> str:
        old = spec_text(self.old)
        return f"`{spec_text(self.new)}` for `{old}`" if self.new else f"no `{old}`"


class Loosening(NamedTuple):
    specs: tuple[MatchSpec, ...]
    upward: bool

    def applied_to(self, request: Request) -> Request:
        forms = {spec: _loose_form(spec, self.upward) for spec in self.specs}
        specs = tuple(new for spec in request.specs if (new := forms.get(spec, spec)))
        rising = (spec for spec in self.specs if self.upward and _floor(spec) and _is_main(spec))
        return replace(request, specs=specs, oldest=frozenset(map(_package, rising)))

    def broken_in(self, outcome: Outcome) -> Loosening:
        """Less the specs that a solution meets anyway."""
        specs = tuple(spec for spec in self.specs if not _holds(spec, outcome))
        return Loosening(specs, self.upward)


def nearest(request: Request, target: Target, index: Index) -> list[Change] | Finding | None:
    """The changes; or what still stands in the way with every spec loosened; or None if there is
    nothing to loosen.

    The largest change is tried first, and raises OutOfTime if even that takes too long. After it
    there is always an answer, which improves for as long as time allows.
    """
    if changes := _within_known_limits(request, target, index):
        return changes
    reluctance = {spec: _reluctance(spec, request, target, index) for spec in request.specs}
    *smaller, largest = _loosenings(reluctance)
    if not largest.specs:
        return None
    try:
        outcome = attempt(largest.applied_to(request), target, index, quick=True)
    except GpuError as error:
        return error.findings[0]
    best = _BestSoFar(request, target, index, largest.broken_in(outcome), outcome)
    with _share_of_time(0.35):
        for loosening in smaller:
            if loosening.specs and best.improve(loosening, share=0.5):
                break
    with _share_of_time(0.3):
        dearest_first = sorted(best.loosening.specs, key=reluctance.__getitem__, reverse=True)
        for spec in dearest_first[-_MAX_RESTORED:]:
            others = tuple(each for each in best.loosening.specs if each is not spec)
            if others and others != best.loosening.specs:
                best.improve(Loosening(others, best.loosening.upward), share=0.5)
    # The rest of the time is the caller's, who has yet to try the changes.
    best.improve(best.loosening, share=0.6, quick=False)
    return best.changes()


def _within_known_limits(request: Request, target: Target, index: Index) -> list[Change]:
    """Where a framework cannot load a library's newer versions, it is the library that moves."""
    limits = {
        limit
        for spec in request.specs
        if spec.version and _package(spec) in catalog().by_package
        for build in _builds_of_family(spec, index)
        for limit in missing_limits(build, build.channel, target.platform, build.released)
    }
    freed = {
        spec: MatchSpec(_channel_prefix(spec) + spec.name)
        for spec in request.specs
        if not _is_main(spec) and any(_excludes(limit, spec, index) for limit in limits)
    }
    if not freed:
        return []
    trial = replace(request, specs=tuple(freed.get(spec, spec) for spec in request.specs))
    with _share_of_time(0.4):
        if outcome := solves(trial, target, index, quick=False):
            return [Change(old, _replacement(old, new, outcome)) for old, new in freed.items()]
    return []


def _builds_of_family(spec: MatchSpec, index: Index) -> list[Build]:
    """Those of a project's packages that have the version that a spec asks for."""
    names = catalog().by_package[_package(spec)].packages
    return [
        each for name in names for each in index.builds(name) if spec.version.match(each.version)
    ]


def _excludes(limit: str, spec: MatchSpec, index: Index) -> bool:
    if spec_name(limit) != spec.name:
        return False
    return not any(build.satisfies(spec) for build in index.matching(limit))


def loosest(request: Request, target: Target, index: Index) -> Request:
    """The request with every spec loosened that may be."""
    reluctance = {spec: _reluctance(spec, request, target, index) for spec in request.specs}
    return _loosenings(reluctance)[-1].applied_to(request)


def _loosenings(reluctance: dict[MatchSpec, Reluctance]) -> list[Loosening]:
    """One for each step, without repeats. The last is the loosest."""
    found = [
        Loosening(
            tuple(spec for spec in reluctance if reluctance[spec] <= step.loosens_up_to),
            step.upward,
        )
        for step in _STEPS
    ]
    return [*dict.fromkeys(each for each in found if each != found[-1]), found[-1]]


@contextlib.contextmanager
def _share_of_time(share: float) -> Iterator[None]:
    """Leaves the block, and goes on, once it has used this share of the time that is left."""
    try:
        seconds = deadline.remaining() * share
    except deadline.OutOfTime:
        seconds = 0
    with contextlib.suppress(deadline.OutOfTime), deadline.limited(seconds):
        yield


@dataclass
class _BestSoFar:
    request: Request
    target: Target
    index: Index
    loosening: Loosening
    outcome: Outcome

    def improve(self, loosening: Loosening, share: float, quick: bool = True) -> bool:
        """Takes the loosening if it solves within its share of the time."""
        with _share_of_time(share), contextlib.suppress(BadInput):
            trial = loosening.applied_to(self.request)
            if outcome := solves(trial, self.target, self.index, quick):
                self.loosening, self.outcome = loosening.broken_in(outcome), outcome
                return True
        return False

    def changes(self) -> list[Change]:
        specs, upward = self.loosening
        return [
            Change(spec, _replacement(spec, _loose_form(spec, upward), self.outcome))
            for spec in specs
        ]


def _package(spec: MatchSpec) -> str:
    return str(catalog().aliases.get(spec.name, spec.name))


def _solved_name(spec: MatchSpec, outcome: Outcome) -> str:
    """A -gpu name is in a solution only where it is the library itself."""
    return str(spec.name) if spec.name in outcome.solution.builds else _package(spec)


def _holds(spec: MatchSpec, outcome: Outcome) -> bool:
    build = outcome.solution.builds.get(_solved_name(spec, outcome))
    return build is not None and build.satisfies(spec)


def _is_main(spec: MatchSpec) -> bool:
    return bool(catalog().meant_by(spec.name)) or spec.name == "python"


def _reluctance(spec: MatchSpec, request: Request, target: Target, index: Index) -> Reluctance:
    if project := catalog().cpu_names.get(spec.name):
        wants_cpu = target.cpu or project.name in catalog().exempt_names(request.allow_cpu)
        return Reluctance.NEVER if wants_cpu else Reluctance.CUDA
    if spec.name in TOOLKIT_PINS and spec.name != "cuda-version":
        return Reluctance.CUDA  # even bare, it holds the toolkit to those that it exists for
    if is_cuda_part(spec.name) and not spec.is_name_only_spec:
        return Reluctance.CUDA
    if not spec.get("version") and not spec.get("build"):
        return Reluctance.NEVER
    offered = (*index.builds(spec.name), *index.builds(_package(spec)))
    if not any(build.satisfies(spec) for build in offered):
        return Reluctance.CUDA  # the channels lack it, so it has to change in any case
    if catalog().meant_by(spec.name):
        return Reluctance.PROJECT
    if spec.name in ("python", "python_abi"):
        return Reluctance.PYTHON
    return Reluctance.OTHER


def _loose_form(spec: MatchSpec, upward: bool) -> MatchSpec | None:
    """None drops it. Only projects and Python ever move down, which an old GPU can take."""
    if spec.name in (*TOOLKIT_PINS, *SELECTORS, *CPU_SELECTORS):
        return None
    if project := catalog().cpu_names.get(spec.name):
        return MatchSpec(project.name)
    # A spec with a full build string comes from an export, where libraries are there by accident.
    if is_library(spec) and spec.get_exact_value("build") and not catalog().meant_by(spec.name):
        return None
    name = _channel_prefix(spec) + spec.name
    may_fall = is_cuda_part(spec.name) or (_is_main(spec) and not upward)
    if may_fall or not _floor(spec):
        return MatchSpec(name)
    return MatchSpec(f"{name}>={_floor(spec)}")


def _channel_prefix(spec: MatchSpec) -> str:
    return "".join(spec_text(spec).rpartition("::")[:2])


def _floor(spec: MatchSpec) -> str:
    parts = (spec.get_raw_value("version") or "").replace("|", ",").split(",")
    floors = (part.lstrip(">=~").rstrip(".*") for part in parts if not part.startswith(("<", "!")))
    return next(filter(None, floors), "")


def _replacement(old: MatchSpec, loose: MatchSpec | None, outcome: Outcome) -> MatchSpec | None:
    solution = outcome.solution
    if old.name in TOOLKIT_PINS and solution.toolkit:
        pin = next((each for each in (old.name, *TOOLKIT_PINS) if each in solution.builds), None)
        return MatchSpec(f"{pin}={solution.toolkit}") if pin else None
    if loose is None:
        return None
    name = _solved_name(loose, outcome)
    build = solution.builds.get(name)
    if not build or not old.get("version"):
        return MatchSpec(name)
    precision = 2 if name == "python" else max(2, len(_floor(old).split(".")))
    version = ".".join(build.version.split(".")[:precision])
    return MatchSpec(_channel_prefix(old) + write_spec(name, f"{version}.*"))
