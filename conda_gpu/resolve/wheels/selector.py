"""What uv picks for an attempt, with conda's distributions held, as artifacts."""

from __future__ import annotations

from dataclasses import replace

from packaging.requirements import Requirement

from ...catalog import hardware
from ...catalog.cuda_wheels import only_major
from ...catalog.loader import catalog
from ...manifest.pip import PipLine
from ...model.artifact import Artifact, Kind
from .build_hosts import hosts_of, stated_needs, unfit_host
from .compile import File, Question, UvFailed, requirement_text
from .explain import FailedBuild, explained, failed_build, line_of_build, unbuildable
from .facts import parsed
from .faults import abi_misfit
from .indexes import Indexes
from .problem import Attempt, Problem, Selection, source_of
from .source_tree import name_of
from .sources import chosen_source, deferred_source
from .tracing import Trace, traced


class Selector:
    def __init__(self, problem: Problem, indexes: Indexes, holding: bool = True) -> None:
        """Without `holding`, it picks what plain pip would, which replaces anything."""
        self.problem, self.indexes, self.holding = problem, indexes, holding
        self.inspector = indexes.inspector
        #: The distributions that may not be replaced, and wheels that are left out, with versions.
        self.fixed = {
            n: each.version for n, each in problem.provided.items() if each.project and holding
        }
        #: Those whose real metadata is needed, for their extras.
        self._with_extras = {
            line.name for line in problem.lines if line.requirement and line.requirement.extras
        }
        #: The source packages that have to wait for the environment, by name or else by line.
        self.deferred: dict[str | PipLine, FailedBuild] = {}
        #: What source packages need and uv does not know of, with the line of one that does.
        self._source_needs: dict[Requirement, PipLine | None] = {}
        #: The names of the deferred lines' packages, where their files state them.
        self._coming: set[str] = set()
        #: Packages that must not fall back to being built from source.
        self.only_binary: tuple[str, ...] = ()

    def question(self, attempt: Attempt) -> Question:
        problem = self.problem
        lines = [each for each in problem.lines if each.installs and each not in self.deferred]
        constraints = attempt.constraints
        if attempt.major:
            others = [each for each in hardware.majors() if each != attempt.major]
            constraints += tuple(only_major(attempt.major, others))
        upgraded = set() if self.holding else {line.name for line in lines}
        versions = {
            n: each.version
            for n, each in problem.provided.items()
            if n not in {*self.fixed, *upgraded}
        }
        return Question(
            problem.platform,
            (*map(requirement_text, lines), *attempt.additions, *map(str, self._source_needs)),
            constraints,
            extra_indexes=(attempt.index,) if attempt.index else (),
            fixed=tuple(sorted(self.fixed.items())),
            present=tuple(each for each in versions.items() if each[0] not in self._with_extras),
            preferred=(
                *problem.preferred.items(),
                *(each for each in versions.items() if each[0] in self._with_extras),
            ),
            only_binary=self.only_binary,
            opaque=tuple(name for name in self.deferred if isinstance(name, str)),
            coming=tuple(sorted(self._coming)),
        )

    def select(self, attempt: Attempt) -> Selection:
        """Raises Misfit where uv finds no solution."""
        while True:
            try:
                files = self._answer(attempt)
            except UvFailed as error:
                self._defer_or_blame(str(error))
                continue
            provided = self.problem.provided
            files = {
                name: file
                for name, file in files.items()
                if file.direct or name not in provided or provided[name].version != file.version
            }
            self.inspector.read_metadata(files.values(), self.indexes.web)
            selection = self.described(attempt, files)
            if self._learn(selection):
                continue
            if misfit := abi_misfit(selection, self.problem):
                raise misfit
            return selection

    def prefetch(self, attempt: Attempt) -> None:
        question = self.question(attempt)
        if not self.indexes.similar(question):
            self.indexes.ask(question)

    def _answer(self, attempt: Attempt) -> dict[str, File]:
        """A run of uv can take seconds, so an earlier answer serves wherever it still holds."""
        question = self.question(attempt)
        for earlier in self.indexes.similar(question):
            try:
                files = self._carried_over(attempt, earlier, self.indexes.answer(earlier))
            except UvFailed as error:
                if earlier.present == question.present and not failed_build(str(error)):
                    raise
                continue
            if files is not None and all(
                files[n].is_wheel for n in files.keys() & self.only_binary
            ):
                return files
        return self.indexes.answer(question)

    def _carried_over(
        self, attempt: Attempt, earlier: Question, files: dict[str, File]
    ) -> dict[str, File] | None:
        """An earlier answer beside today's conda packages. None if those do not meet its needs."""
        self.inspector.read_metadata(files.values(), self.indexes.web)
        now, before = dict(self.question(attempt).present), dict(earlier.present)
        demands = self._trace(attempt, files).demands
        for limit in filter(None, map(parsed, attempt.constraints)):
            demands.get(limit.name, []).append(limit)

        def is_met(name: str) -> bool:
            wanted = demands.get(name, ())
            return name in now and all(each.specifier.contains(now[name], True) for each in wanted)

        changed = {name for name in {*now, *before} if now.get(name) != before.get(name)}
        unknown = self.problem.settings.all("constraint") or not all(
            map(self.inspector.contents, files.values())
        )
        if changed and unknown:
            return None
        if not all(is_met(name) for name in changed & demands.keys() - files.keys()):
            return None
        return {
            name: file
            for name, file in files.items()
            if file.direct or not (name in changed and is_met(name))
        }

    def _defer_or_blame(self, text: str) -> None:
        """Returns only where a build may go better inside the finished environment."""
        build = failed_build(text)
        if not build:
            raise explained(text, self.problem)
        line = line_of_build(build, self.problem) if build.subject else self._unnamed_failure()
        key = line if line and line.is_direct else build.name
        if not (build.needs_environment and key) or key in self.deferred:
            raise unbuildable(build, line, text, self.problem)
        self.deferred[key] = build
        if isinstance(key, PipLine):
            source = deferred_source(key, build, self.problem, Attempt())
            self._coming.update(filter(None, [name_of(source)]))

    def _unnamed_failure(self) -> PipLine | None:
        """uv does not say which folder or URL failed to give its name, so each is tried alone."""
        unnamed = [each for each in self.problem.lines if each.is_direct and not each.requirement]
        suspects = [line for line in unnamed if line not in self.deferred]
        for line in suspects[:-1]:
            try:
                self.indexes.answer(Question(self.problem.platform, (requirement_text(line),)))
            except UvFailed as error:
                if (build := failed_build(str(error))) and not build.subject:
                    return line
        return suspects[-1] if suspects else None

    def _learn(self, selection: Selection) -> bool:
        """Note what the question should have said. Returns whether there was anything."""
        before = (dict(self.fixed), set(self._with_extras), len(self._source_needs))
        for package in (each for each in selection.wheels.values() if each.kind is Kind.SOURCE):
            self._add_needs(package, selection.roots.get(package.name))
        for name, demands in selection.demands.items():
            if name in self.problem.provided and any(each.extras for each in demands):
                self._with_extras.add(name)
        for name, wheel in selection.wheels.items():
            if (
                self.holding
                and not wheel.requested
                and (version := self._stands_in(wheel, selection))
            ):
                self.fixed[name] = version
        return before != (self.fixed, self._with_extras, len(self._source_needs))

    def _add_needs(self, package: Artifact, root: PipLine | None) -> None:
        """A build uses the environment's GPU packages, so the plan must have them."""
        source = source_of(package)
        failure = self.deferred.get(package.name) or self.deferred.get(root or "")
        for wanted in (*hosts_of(source, failure), *stated_needs(source)):
            held = self.problem.provided.get(wanted.name)
            if not held or not (held.project and self.holding):
                self._source_needs.setdefault(wanted, root)
            elif not wanted.specifier.contains(held.version, prereleases=True):
                raise unfit_host(package, wanted, held, root)

    def _stands_in(self, wheel: Artifact, selection: Selection) -> str:
        """The version of a build that this wheel would overwrite, and that serves for it."""
        project = catalog().of_wheel(wheel.name)
        if not project:
            return ""
        held = (each.version for each in self.problem.provided.values() if each.project is project)
        if wheel.name not in project.wheels.cpu_names:
            return next(held, "")
        twins = (each for each in selection.wheels.values() if project.wheels.has(each.name))
        return next(held, "") or next(
            (each.version for each in twins if not each.facts.cpu_build), ""
        )

    def with_libraries(self, selection: Selection) -> set[str]:
        found = {name: self.inspector.contents(file) for name, file in selection.files.items()}
        return {name for name, contents in found.items() if contents and contents.libraries}

    def redescribed(self, selection: Selection) -> Selection:
        """With what has been read of its wheels since."""
        return self.described(selection.attempt, dict(selection.files))

    def described(self, attempt: Attempt, files: dict[str, File]) -> Selection:
        trace = self._trace(attempt, files)
        demands, roots = trace.demands, trace.roots
        # What a source package requires is known to uv alone.
        opaque = {
            roots[name] for name, file in files.items() if name in roots and not file.is_wheel
        }
        if len(opaque) == 1:
            roots = dict.fromkeys(files.keys() - demands.keys(), *opaque) | roots
        wheels = {}
        for name, file in files.items():
            root = roots.get(name)
            requested = bool(file.direct) or bool(self.problem.lines_for(name))
            wheels[name] = replace(
                self.artifact(file),
                depends=tuple(map(str, trace.needs.get(name, ()))),
                requested=requested,
                needed_by="" if requested or not root else root.name or root.line.text,
                source=chosen_source(file, root, self.deferred.get(name), self.problem, attempt),
            )
        for line, build in self.deferred.items():
            if isinstance(line, PipLine):
                name = line.name or line.line.text
                source = deferred_source(line, build, self.problem, attempt)
                wheels[name], roots[name] = Artifact(Kind.SOURCE, name, "", source=source), line
        return Selection(attempt, files, wheels, demands, roots)

    def artifact(self, file: File) -> Artifact:
        facts = self.inspector.facts(file, self.problem.platform)
        kind, size = Kind.WHEEL if file.is_wheel else Kind.SOURCE, self.inspector.size(file)
        return Artifact(
            kind, file.name, file.version, facts, url=file.url, sha256=file.sha256, size=size
        )

    def _trace(self, attempt: Attempt, files: dict[str, File]) -> Trace:
        added = [(each, None) for each in map(parsed, attempt.additions) if each]
        return traced(self.problem, [*added, *self._source_needs.items()], files, self.inspector)
