"""Fixes that can be followed as they are printed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from ..model.findings import Finding
from ..system.shell_words import quoted

_DIAGNOSING = re.compile(r"`conda gpu doctor(?! --fix)[^`]*`")
_REPAIRING = re.compile(r"`conda gpu doctor --fix[^`]*`")
#: A command that acts on the active environment unless it is told another, and its arguments.
_COMMAND = re.compile(r"`(conda gpu (?:install|verify|doctor(?: --fix)?)|conda install)\b([^`]*)`")
_NAMES_AN_ENVIRONMENT = re.compile(r" -[np] ")
_NAMES_A_MACHINE = re.compile(r" --(gpu|driver|target|cpu)\b")


def with_options(finding: Finding, environment: Sequence[str], machine: Sequence[str]) -> Finding:
    """Its commands, with the options that name the environment and the machine in question."""

    def completed(found: re.Match[str]) -> str:
        command, arguments = found.groups()
        words = [] if _NAMES_AN_ENVIRONMENT.search(arguments) else [*environment]
        # `verify` is advised for the machine itself, which it detects.
        plans = command.startswith(("conda gpu install", "conda gpu doctor"))
        if plans and not _NAMES_A_MACHINE.search(arguments):
            words += machine
        return f"`{quoted(*command.split(), *words)}{arguments}`"

    fix = _COMMAND.sub(completed, finding.fix)
    if environment:
        fix = fix.replace("`pip ", f"`conda run {quoted(*environment)} pip ")
    hidden = tuple(with_options(each, environment, machine) for each in finding.hidden)
    return replace(finding, fix=fix, hidden=hidden)


def without_the_doctor(finding: Finding, can_fix: bool) -> Finding:
    """Other commands send their users to the doctor, so it must not send them round.

    `can_fix` says whether `--fix` is still worth a try for it.
    """
    circular = _DIAGNOSING.search(finding.fix) or (_REPAIRING.search(finding.fix) and not can_fix)
    if not circular:
        return finding
    if finding.package in ("", "driver"):
        return replace(finding, fix="")
    fix = f"Install a build of {finding.package} for this GPU, its driver and the other packages."
    return replace(finding, fix=fix)
