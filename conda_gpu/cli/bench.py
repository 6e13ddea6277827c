"""conda gpu bench: the same work on the GPU and on the CPU, for each framework present."""

from __future__ import annotations

import math
from argparse import Namespace
from collections.abc import Sequence

from ..model.findings import listed
from ..model.report import Report, Timing
from ..operations.bench import bench
from ..operations.environment import naming_options
from ..operations.options import BenchOptions
from ..system.shell_words import command_line
from . import arguments
from .console import Console
from .terminal import Terminal

_LONGEST_BAR = 24


def run(args: Namespace, console: Console) -> Report:
    options = BenchOptions(arguments.environment(args))
    report = bench(options, Terminal(console))
    if report.timings is None:
        return report
    if report.timings:
        _show_bars(console, report.timings)
    # A probe's findings name its project. The others have been shown.
    console.findings([each for each in report.findings if each.package])
    if broken := [check.name for check in report.checks if check.status == "failed"]:
        command = command_line(["conda", "gpu", "doctor", *naming_options(options.environment)])
        console.say(f"{listed(broken)} could not be timed. Next: `{command}`")
    return report


def _show_bars(console: Console, timings: Sequence[Timing]) -> None:
    top = max(each.speedup for each in timings)
    rows = [
        [
            f"{each.framework} {each.work}",
            _time(each.gpu_seconds),
            _time(each.cpu_seconds),
            f"{each.speedup:.1f}x",
            "#" * math.ceil(_LONGEST_BAR * each.speedup / top),
        ]
        for each in timings
    ]
    console.table([["work", "GPU", "CPU", "gain", ""], *rows])


def _time(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.1f} ms"
