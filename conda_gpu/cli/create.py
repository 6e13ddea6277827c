"""conda gpu create: plan, install, pin and verify a new environment."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from ..model.report import ExitStatus, Report
from ..operations.create import create
from ..operations.options import CreateOptions
from ..system.shell_words import quoted
from . import arguments
from .activating import activation
from .console import Console
from .terminal import Terminal


def run(args: Namespace, console: Console) -> Report:
    options = CreateOptions(
        environment=arguments.writable_environment(args),
        packages=arguments.packages(args),
        target=arguments.target(args),
        launcher=args.launcher,
        output=args.output,
        replace=args.replace,
        dry_run=args.dry_run,
        ignoring=arguments.ignoring(args),
    )
    report = create(options, Terminal(console))
    if report.finished and report.prefix:
        _show_ending(console, report, report.prefix)
    return report


def _show_ending(console: Console, report: Report, prefix: Path) -> None:
    if report.exit_status != ExitStatus.FINE:
        environment = quoted("-n", report.name) if report.name else quoted("-p", prefix)
        console.say(f"The environment is kept. Next: `conda gpu doctor {environment}`")
        return
    if report.file:
        console.line(f"Wrote {report.file}.")
    console.line(f"Next: {activation(prefix, report.name)}")
