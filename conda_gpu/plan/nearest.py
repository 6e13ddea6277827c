"""The smallest change to the user's own specs that makes a request work."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from conda.models.match_spec import MatchSpec

from ..data.frameworks import CPU_NAMES
from ..errors import GpuError, Refusal
from ..findings import Finding
from ..rules.builds import TOOLKIT_PINS
from ..target.model import Target
from .attempt import Outcome, attempt
from .index import Index
from .model import Request, spec_text, write_spec
from .request import exempt_names, family_of

_CUDA_PART = re.compile(
    r"cuda($|-|toolkit)|cudnn|pytorch-(cuda|mutex)|lib(cu(?!rl|ps|df|ml|graph)|nv|npp|magma)|nccl|magma|(torch)?triton$"
)
_PYTHON = ("python", "python_abi")
#: How many loosened specs are tried again, one by one, as the user wrote them.
_MAX_RESTORED = 12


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


class Mendable(Refusal):
    """A refusal that changes to the user's specs would lift."""

    def __init__(self, finding: Finding, changes: list[Change]) -> None:
        super().__init__(finding)
        self.changes = changes


def nearest(request: Request, target: Target, index: Index) -> list[Change] | None:
    """Loosen CUDA's pins, then the frameworks', then Python's, then all, until something works."""
    tried: list[list[MatchSpec]] = []
    for level in range(4):
        loose = [spec for spec in request.specs if _level(spec, request, target) <= level]
        if not loose or loose in tried:
            continue
        tried.append(loose)
        for upward in (True, False):
            if outcome := _loosened(request, loose, upward, target, index):
                return _changes(request, loose, upward, outcome, target, index)
    return None


def _level(spec: MatchSpec, request: Request, target: Target) -> int:
    family = family_of(spec.name)
    if spec.name in CPU_NAMES:
        return 9 if target.cpu or (family and family.name in exempt_names(request.allow_cpu)) else 0
    if spec.name in TOOLKIT_PINS[1:] or (is_cuda_part(spec.name) and not spec.is_name_only_spec):
        return 0
    if not spec.get("version") and not spec.get("build"):
        return 9
    return 1 if family else 2 if spec.name in _PYTHON else 3


def is_cuda_part(name: str) -> bool:
    return bool(_CUDA_PART.match(name))


def _loose_form(spec: MatchSpec, upward: bool, droppable: bool) -> MatchSpec | None:
    if spec.name in CPU_NAMES:
        family = CPU_NAMES[spec.name]
        return None if spec.name == "cpuonly" else MatchSpec(family.name)
    if spec.name in (*TOOLKIT_PINS, "pytorch-mutex") or (droppable and not family_of(spec.name)):
        return None
    channel = spec_text(spec).rpartition("::")[0]
    name = f"{channel}::{spec.name}" if channel else spec.name
    floor = _floor(spec) if upward and not is_cuda_part(spec.name) else None
    return MatchSpec(f"{name}>={floor}" if floor else name)


def _floor(spec: MatchSpec) -> str | None:
    parts = (spec.get_raw_value("version") or "").replace("|", ",").split(",")
    floors = (part.lstrip(">=~").rstrip(".*") for part in parts if not part.startswith(("<", "!")))
    return next((floor for floor in floors if floor), None)


def _forms(loose: list[MatchSpec], upward: bool) -> dict[MatchSpec, MatchSpec | None]:
    # A spec with a full build string comes from an export, where libraries are there by accident.
    return {
        spec: _loose_form(
            spec,
            upward,
            bool(spec.get_exact_value("build"))
            and (spec.name.startswith(("lib", "_")) or is_cuda_part(spec.name)),
        )
        for spec in loose
    }


def _loosened(
    request: Request, loose: list[MatchSpec], upward: bool, target: Target, index: Index
) -> Outcome | None:
    forms = _forms(loose, upward)
    specs = tuple(new for spec in request.specs if (new := forms.get(spec, spec)))
    near = {
        spec.name
        for spec in loose
        if upward and _floor(spec) and (family_of(spec.name) or spec.name == "python")
    }
    oldest = frozenset(new.name for old, new in forms.items() if new and old.name in near)
    try:
        return (
            attempt(replace(request, specs=specs, oldest=oldest | _meant(oldest)), target, index)
            if specs
            else None
        )
    except GpuError:
        return None


def _meant(names: frozenset[str]) -> set[str]:
    return {
        meant
        for name in names
        if (family := family_of(name)) and (meant := family.aliases.get(name))
    }


def _changes(
    request: Request,
    loose: list[MatchSpec],
    upward: bool,
    outcome: Outcome,
    target: Target,
    index: Index,
) -> list[Change]:
    broken = _broken(loose, outcome)
    if 1 < len(broken) <= _MAX_RESTORED:
        for spec in sorted(broken, key=lambda spec: -_level(spec, request, target)):
            fewer = [each for each in broken if each is not spec]
            if spec in broken and (found := _loosened(request, fewer, upward, target, index)):
                broken, outcome = _broken(fewer, found), found
    forms = _forms(broken, upward)
    return [Change(spec, _replacement(spec, forms[spec], outcome)) for spec in broken]


def _broken(specs: list[MatchSpec], outcome: Outcome) -> list[MatchSpec]:
    builds = outcome.solution.builds
    return [
        spec for spec in specs if spec.name not in builds or not builds[spec.name].satisfies(spec)
    ]


def _replacement(old: MatchSpec, loose: MatchSpec | None, outcome: Outcome) -> MatchSpec | None:
    solution = outcome.solution
    if old.name in TOOLKIT_PINS and solution.toolkit:
        name = next((each for each in (old.name, *TOOLKIT_PINS) if each in solution.builds), None)
        return MatchSpec(f"{name}={solution.toolkit}") if name else None
    if loose is None:
        return None
    name = next(iter(_meant(frozenset([loose.name]))), loose.name)
    build = solution.builds.get(name)
    if not build or not old.get("version"):
        return MatchSpec(name)
    precise = max(2, len((_floor(old) or "").split(".")))
    version = ".".join(build.version.split(".")[:precise])
    channel = spec_text(old).rpartition("::")[0]
    return MatchSpec((f"{channel}::" if channel else "") + write_spec(name, f"{version}.*"))
