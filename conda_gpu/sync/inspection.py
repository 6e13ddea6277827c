"""The verdict on conda's downloads, before any is linked."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace

from ..audit.fatbin import Unreadable
from ..audit.measure import measure, remember
from ..conda_api.specs import PackageRecord
from ..model.artifact import Evidence, LibraryFacts
from ..model.findings import Finding
from ..model.gpu_code import parse_codes
from ..model.lock import Lock
from ..rules.judge import judge
from .cache import unpacked


class Inspection:
    def __init__(self, lock: Lock, known: Container[str]) -> None:
        """`known` are the hashes of the packages that the plan had measurements of."""
        self._target, self._known = lock.target, known
        self._unseen = {each.name: each for each in lock.conda_packages}
        #: The new measurements, by hash.
        self.measured: dict[str, str] = {}
        #: The builds that turn out not to fit.
        self.misfits: list[Finding] = []

    def add(self, record: PackageRecord) -> None:
        """Measure an unpacked package, unless that has been done."""
        artifact = self._unseen.pop(record.name, None)
        digest = record.get("sha256", None) or record.get("md5", None)
        if not artifact or not digest or digest in self._known:
            return
        facts = artifact.facts
        if not (facts.libraries or facts.evidence is Evidence.ASSUMED):
            return
        if not (codes := _measured(record)):
            return
        self.measured[digest] = codes
        remember({digest: codes})
        facts = replace(facts, libraries=(LibraryFacts("", parse_codes(codes), facts.cuda),))
        fault = judge(replace(artifact, facts=facts), self._target)
        if fault and fault.severity == "error":
            message = f"The download shows that {fault.message}."
            self.misfits.append(replace(fault, message=message).at("warning"))


def _measured(record: PackageRecord) -> str:
    folder = unpacked(record)
    try:
        return measure(folder, record.name) if folder else ""
    except Unreadable:  # the audit of the environment names the file
        return ""
