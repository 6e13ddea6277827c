"""Edits to a pip section that may lift a refusal, the smallest first. The resolver tries them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from packaging.version import Version as Release

from ...catalog.cuda_wheels import CUDA_MARK, named_cuda, part_row
from ...catalog.loader import catalog
from ...manifest.pip import PipLine
from ...model.artifact import Artifact, Kind
from ...model.codes import Code
from ...model.manifest import Edit, Line
from ...model.project import Project
from ...rules.together import hosts, marked_release
from .facts import required_names
from .own_index import indexed_project
from .problem import Misfit
from .releases import Releases
from .search import Search
from .settling import Settler

Texts = dict[PipLine, str | None]


def proposals(misfit: Misfit, search: Search) -> Iterator[list[Edit]]:
    """Each loosens what the one before did, and more."""
    lines = search.problem.lines
    respelt: Texts = {line: _respelt(line, misfit, search) for line in lines}
    gpu = [line for line in lines if _family(line) or _is_extension(line, search)]
    blamed = [line for line in misfit.lines if line.requirement]
    loose = _loosened(respelt, [*gpu, *blamed])
    if matched := _for_condas_hosts(misfit, search):
        yield _changes({**respelt, **matched})
    suspects = (
        line
        for line in lines
        if line in misfit.lines or not line.requirement or part_row(line.name)
    )
    if any(respelt[line] != line.line.text for line in suspects):
        yield _changes(respelt)
    if nearest := _nearest_release(misfit, search):
        yield _changes({**loose, **nearest})
    yield _changes(_loosened(respelt, blamed[:1]))
    yield _changes(loose)
    yield _changes(_loosened(respelt, list(lines)))


def _changes(texts: Texts) -> list[Edit]:
    return [Edit(line.line, text) for line, text in texts.items() if text != line.line.text]


def _family(line: PipLine) -> Project | None:
    return line.project if line.requirement and not line.is_direct else None


def _is_extension(line: PipLine, search: Search) -> bool:
    wheel = search.first.wheels.get(line.name) if search.first else None
    return wheel is not None and any(map(catalog().of_wheel, required_names(wheel)))


def _respelt(line: PipLine, misfit: Misfit, search: Search) -> str | None:
    """The same package and release, without what ties it to another CUDA or to the CPU."""
    own, majors = indexed_project(), search.majors(None)
    if line.index_tag:
        return None
    if own and line.index and marked_release(line.text, own):
        return None
    if not line.requirement or line.is_direct:
        return line.line.text
    project, name = line.project, line.name
    bound = any(name in each.wheels.bound_wheels for each in catalog().projects)
    if part_row(name) or (bound and line.versions):
        return None
    if any(each.project is project for each in search.problem.provided.values() if project):
        return None
    extras = sorted(each for each in line.requirement.extras if _may_stay(each, majors))
    blamed = line in misfit.lines and (
        not line.cuda or line.cuda.toolkit or misfit.finding.code is Code.MIXED_BUILDS
    )
    major = majors[0] if majors and (blamed or not _may_stay(name, majors)) else None
    if major and project and project.wheels.gpu_name and _is_variant(line, project, major):
        name = project.wheels.gpu_name.format(major=major)
    elif major:
        name = CUDA_MARK.sub(lambda found: f"{found[1]}{major}", name)
    if (name, len(extras), line.local) == (line.name, len(line.requirement.extras), ""):
        return line.line.text
    return line.with_requirement(
        name + (f"[{','.join(extras)}]" if extras else "") + str(line.versions)
    )


def _may_stay(text: str, majors: list[int]) -> bool:
    named = named_cuda(text)
    return not named or named.major in majors


def _is_variant(line: PipLine, project: Project, major: int) -> bool:
    """Whether its name is the CPU's, a placeholder's, or another CUDA's."""
    wheels = project.wheels
    placeholders = [re.split(r"[<>=]", text)[0] for text in wheels.placeholders]
    by_major = "{major}" in wheels.gpu_name
    for_another = by_major and not line.name.startswith(wheels.gpu_name.format(major=major))
    return line.name in (*wheels.cpu_names, *placeholders) or for_another


def _loosened(texts: Texts, lines: list[PipLine]) -> Texts:
    loose = dict(texts)
    for line in lines:
        new = PipLine(Line(texts[line] or ""))
        if texts[line] and new.requirement and not new.is_direct and new.versions:
            loose[line] = new.with_requirement(_bare(new))
    return loose


def _bare(line: PipLine) -> str:
    assert line.requirement
    extras = ",".join(sorted(line.requirement.extras))
    return line.requirement.name + (f"[{extras}]" if extras else "")


def _nearest_release(misfit: Misfit, search: Search) -> Texts:
    """The line that asks for the wheel at fault, or pulls it in, at the next release that fits."""
    wheel, first = misfit.wheel, search.first
    if misfit.pythons and not wheel:
        return _nearest_for_python(misfit, search)
    if not (wheel and first and wheel.kind is Kind.WHEEL):
        return {}
    if misfit.finding.code in (Code.CPU_BUILD, Code.CONFLICT):
        return {}
    project = catalog().of_wheel(wheel.name)
    lines = search.problem.lines_for(wheel.name) or [
        each for each in misfit.lines if project and each.project is project
    ]
    above = None if lines or not misfit.lines else first.wheels.get(misfit.lines[0].name)
    line = next(iter(lines or misfit.lines), None)
    if not line or not line.versions or line.is_direct or not (lines or above):
        return {}
    settler = Settler(search.selector, first)
    releases = settler.releases(wheel, first)
    own = search.own_index
    if own and own.name == wheel.name:
        folders = (
            each for major in search.majors(None) for each in own.every_offer(major, tied=False)
        )
        releases.offers += [
            offer for _, _, offers in folders for offer in offers if not own.fault(offer)
        ]
    offer = releases.nearest(misfit.finding) or releases.nearest(misfit.finding, any_python=True)
    if offer and above:
        older = offer.release < Release(wheel.version)
        needed = Release(offer.file.release)
        offer = settler.releases(above, first).nearest_admitting(wheel.name, needed, older)
    if not offer:
        return {}
    name = PipLine(Line(_respelt(line, misfit, search) or line.text))
    return {line: name.with_requirement(f"{_bare(name)}=={offer.file.release}")}


def _for_condas_hosts(misfit: Misfit, search: Search) -> Texts:
    """Each blamed extension of a build of conda's, at the release that is made for that build."""
    problem, texts = search.problem, Texts()
    exact = (each for each in misfit.lines if each.exact_version)
    for line in (each for each in exact if "===" not in each.text):
        project = _family(line)
        host = catalog().by_name.get(project.base) if project else None
        name = next(iter(host.wheels.names), "") if host else ""
        if (held := problem.provided.get(name)) and held.project:
            own = Artifact(Kind.WHEEL, line.name, line.exact_version)
            releases = Releases(search.selector, own, lambda other: None)
            if offer := releases.made_for(name, Release(held.version)):
                texts[line] = line.with_requirement(f"{_bare(line)}=={offer.file.release}")
    return texts


def _nearest_for_python(misfit: Misfit, search: Search) -> Texts:
    """The first release from the line's own on that has a build for this Python."""
    platform = search.problem.platform
    for line in search.problem.lines_for(misfit.finding.package)[:1]:
        offers = search.indexes.listings.offers(line.name, platform)
        floor = max(
            (each.release for each in offers if each.file.release in line.versions), default=None
        )
        later = (each for each in offers if floor and each.release > floor)
        if offer := next((each for each in later if platform.python_minor in each.pythons()), None):
            return {line: line.with_requirement(f"{_bare(line)}=={offer.file.release}")}
    return {}


def tightened(line: Line, tried: str | None, artifacts: Mapping[str, Artifact]) -> str | None:
    """What to write for one of the user's lines, now that a loosened form has been resolved."""
    old = PipLine(line)
    if tried is None:
        return _for_solution(old, artifacts)
    new = PipLine(Line(tried))
    chosen = artifacts.get(new.name)
    if not (new.requirement and old.versions and chosen and chosen.version) or new.is_direct:
        return tried
    release = chosen.version.partition("+")[0]
    limits = str(old.versions) if old.versions.contains(release) else _like(old, release)
    if old.local and "+" in chosen.version:
        limits = f"=={chosen.version}"
    same = (_bare(new).lower(), limits) == (
        _bare(old).lower(),
        str(old.requirement and old.requirement.specifier),
    )
    return line.text if same else new.with_requirement(_bare(new) + limits)


def _like(old: PipLine, release: str) -> str:
    """As exact as the old limit was."""
    if any(each.version.endswith("*") for each in old.versions):
        return f"=={'.'.join(map(str, Release(release).release[:2]))}.*"
    return f"=={release}"


def _for_solution(old: PipLine, artifacts: Mapping[str, Artifact]) -> str | None:
    """A line that was left out comes back where it holds, or with the chosen build in its URL."""
    wheel = artifacts.get(old.name)
    if (
        wheel
        and wheel.kind is Kind.WHEEL
        and old.versions.contains(wheel.version)
        and not old.local
    ):
        return old.line.text
    project, host = next(hosts(artifacts.values()), (None, None))
    if not (project and host and host.facts.cuda and old.index):
        return None
    tag = f"cu{host.facts.cuda.major}{host.facts.cuda.minor}"
    if old.index_tag:
        return (
            old.line.text.replace(f"/{old.index_tag}", f"/{tag}") if "+" in host.version else None
        )
    release = ".".join(host.version.split(".")[:2])
    text = re.sub(
        rf"{re.escape(marked_release(old.text, project))}\.\d+", f"{release}.0", old.line.text
    )
    return CUDA_MARK.sub(tag, text)
