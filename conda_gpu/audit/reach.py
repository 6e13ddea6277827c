"""The reverse question: which GPUs does an environment run on, and from which driver?"""

from __future__ import annotations

from itertools import groupby

from ..catalog import hardware
from ..catalog.hardware import CAPABILITIES, TOOLKITS
from ..model.codes import Code
from ..model.findings import errors
from ..model.report import Reach
from ..model.target import Gpu, Machine, Target
from ..model.versions import ComputeCapability
from .verdict import Audit


def reach(audit: Audit, platform: str) -> list[Reach]:
    jetson = platform.endswith("aarch64")
    known = [
        each
        for each, facts in CAPABILITIES.items()
        if each.major > 2 and (jetson or not facts.tegra)
    ]
    answers = {
        each: (CAPABILITIES[each].generation, *_answer(audit, each, platform)) for each in known
    }
    return [
        Reach(generation, tuple(map(str, group)), code, driver)
        for (generation, code, driver), group in groupby(known, answers.__getitem__)
    ]


def _answer(audit: Audit, capability: ComputeCapability, platform: str) -> tuple[str, str | None]:
    first, last = hardware.first_branch(capability), hardware.last_branch(capability)
    for row in TOOLKITS:
        if first <= row.branch <= (last or row.branch):
            machine = Machine(row.driver, row.cuda, (Gpu(str(capability), capability),))
            findings = audit.target_findings(Target((machine,), platform))
            if not errors(findings):
                floor = hardware.oldest_driver(row.cuda, platform.startswith("win"))
                driver = floor if hardware.driver_row(floor) == row else str(row.branch)
                if any(each.code == Code.PTX_ONLY for each in findings):
                    return "ptx", driver
                return "native", driver
    return "none", None
