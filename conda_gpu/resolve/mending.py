"""The nearest change to the user's lines under which both sides resolve."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from itertools import chain

from ..conda_api.specs import VersionOrder
from ..manifest.pip import PipLine
from ..manifest.specs import parse_spec
from ..model.artifact import Evidence, Kind
from ..model.errors import BadInput
from ..model.findings import Finding
from ..model.manifest import Edit, Line, Manifest
from .channels.model import Request
from .channels.nearest import nearest
from .sides import CondaStuck, Sides, Solution, WheelsStuck
from .wheels import loosen

Stuck = CondaStuck | WheelsStuck
#: How many causes, one behind another, a mend may have to lift.
_MAX_DEPTH = 4


class Mender:
    def __init__(self, sides: Sides, manifest: Manifest) -> None:
        self.sides, self.manifest = sides, manifest
        #: What still stands in the way when every conda spec is loosened.
        self.obstacle: Finding | None = None
        #: The wheels that could not be judged under the edits that were found.
        self.unchecked: list[str] = []
        self._tried = {_texts(manifest)}

    def edits(self, stuck: Stuck) -> tuple[Edit, ...]:
        """Empty if nothing helps. Raises OutOfTime."""
        for solution in self._solutions(self.manifest, stuck, _MAX_DEPTH):
            edits = self._tightened(solution)
            if edits and self._holds(edits):
                unread = (
                    each for each in solution.artifacts if each.facts.evidence is Evidence.NONE
                )
                self.unchecked = [each.name for each in unread if each.kind is Kind.WHEEL]
                return edits
        return ()

    def _solutions(self, manifest: Manifest, stuck: Stuck, depth: int) -> Iterator[Solution]:
        for edits in self._proposals(manifest, stuck):
            trial = manifest.edited(edits)
            if _texts(trial) in self._tried:
                continue
            self._tried.add(_texts(trial))
            try:
                yield self.sides.solve(trial)
            except BadInput:
                continue
            except (CondaStuck, WheelsStuck) as further:
                if depth and _is_another_matter(stuck, further):
                    yield from self._solutions(trial, further, depth - 1)

    def _proposals(self, manifest: Manifest, stuck: Stuck) -> Iterator[list[Edit]]:
        if isinstance(stuck, CondaStuck):
            found = self._nearest(manifest, stuck.request)
            if isinstance(found, list):
                yield found
            elif manifest is self.manifest:
                self.obstacle = found
            return
        of_python = self._python_edits(manifest, stuck)
        # Where the lines conflict, another Python helps only by way of old releases.
        if stuck.misfit.lacks_python in ("", stuck.misfit.finding.package):
            yield from of_python
        yield from self._conda_edits(manifest, stuck)
        of_wheels = loosen.proposals(stuck.misfit, stuck.search)
        of_hosts = self._host_edits(manifest, stuck)
        # An extension that has just been moved to its host stays, and the host moves next.
        has_moved = manifest.pip != self.manifest.pip
        yield from chain(of_hosts, of_wheels) if has_moved else chain(of_wheels, of_hosts)
        yield from of_python

    def _nearest(self, manifest: Manifest, request: Request) -> list[Edit] | Finding | None:
        found = nearest(request, self.sides.target, self.sides.index(request))
        if not isinstance(found, list):
            return found
        texts = {change.old: change.text for change in found}
        specs = {line: parse_spec(line.text) for line in manifest.conda}
        return [Edit(line, texts[spec]) for line, spec in specs.items() if spec in texts]

    def _host_edits(self, manifest: Manifest, stuck: WheelsStuck) -> Iterator[list[Edit]]:
        """The nearest conda lines that have the CUDA which an extension is built for."""
        for wish in stuck.misfit.ways_out[-1:]:
            found = self._nearest(manifest, self.sides.request(manifest, [wish]))
            if isinstance(found, list):
                yield found

    def _python_edits(self, manifest: Manifest, stuck: WheelsStuck) -> Iterator[list[Edit]]:
        """A Python that has been moved for conda's sake is not moved back."""
        lines = [line for line in manifest.conda if parse_spec(line.text).name == "python"]
        now = stuck.search.problem.platform.python_minor
        if stuck.misfit.pythons and lines and lines[0] in self.manifest.conda:
            python = min(stuck.misfit.pythons, key=lambda each: abs(each.minor - now.minor))
            yield [Edit(lines[0], f"python={python}"), *(Edit(each, None) for each in lines[1:])]

    def _conda_edits(self, manifest: Manifest, stuck: WheelsStuck) -> Iterator[list[Edit]]:
        """The wheels need a version that one of the user's conda lines rules out."""
        wishes = (*stuck.misfit.wishes, *stuck.misfit.ways_out[:1])
        wished = {parse_spec(spec).name: spec for wish in wishes for spec in wish}
        lines = [line for line in manifest.conda if line in self.manifest.conda]
        names = {line: parse_spec(line.text).name for line in lines}
        if edits := [Edit(line, wished[name]) for line, name in names.items() if name in wished]:
            yield edits

    def _tightened(self, solution: Solution) -> tuple[Edit, ...]:
        """From the user's lines to those that were tried, less what the solution meets anyway."""
        tried = {
            _place(line): line.text for line in (*solution.manifest.conda, *solution.manifest.pip)
        }
        artifacts = {each.name: each for each in solution.artifacts}
        edits, written = [], set()
        for line in self.manifest.conda:
            text = tried.get(_place(line))
            edits.append(Edit(line, None if text in written and text != line.text else text))
            written.add(text)
        for line in self.manifest.pip:
            text = tried.get(_place(line))
            if text != line.text:
                edits.append(Edit(line, loosen.tightened(line, text, artifacts)))
        return tuple(edit for edit in edits if edit.text != edit.line.text)

    def _holds(self, edits: tuple[Edit, ...]) -> bool:
        """Tighter requirements that the solution meets need no new trial. Another index does."""
        if not any(edit.text and PipLine(edit.line).index for edit in edits):
            return True
        with contextlib.suppress(CondaStuck, WheelsStuck, BadInput):
            return bool(self.sides.solve(self.manifest.edited(edits)))
        return False


def _is_another_matter(before: Stuck, after: Stuck) -> bool:
    """The same cause again is for the next, looser proposal."""
    if isinstance(before, CondaStuck) or isinstance(after, CondaStuck):
        return True
    if after.misfit.pythons or after.misfit.ways_out != before.misfit.ways_out:
        return True
    return not set(_places(before)) & set(_places(after))


def _places(stuck: WheelsStuck) -> list[tuple[str, int | None]]:
    return [_place(line.line) for line in stuck.misfit.lines]


def _place(line: Line) -> tuple[str, int | None]:
    return line.where, line.offset


def _texts(manifest: Manifest) -> tuple[str, ...]:
    return tuple(line.text for line in (*manifest.conda, *manifest.pip))


def direction(edit: Edit) -> str:
    """ "Upgraded", "Downgraded" or "Changed", by the first version that each side names."""
    found = [
        re.search(r"[=<>~ ](\d+(?:\.\d+)*)", text or "") for text in (edit.line.text, edit.text)
    ]
    versions = [VersionOrder(each[1]) for each in found if each]
    if len(versions) < 2 or versions[0] == versions[1]:
        return "Changed"
    return "Upgraded" if versions[1] > versions[0] else "Downgraded"
