"""Wall time and peak memory of a command, with all of its processes. Linux only."""

from __future__ import annotations

import contextlib
import os
import re
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    #: Of all its processes. Unlike the wall time, it changes little on a busy machine.
    processor_seconds: float = 0


def _tree_megabytes(pid: int) -> float:
    """Proportional set size, so that pages shared between forked workers count once."""
    total = 0.0
    with contextlib.suppress(OSError, TypeError):
        total = (
            int(re.search(r"Pss:\s+(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1]) / 1024
        )
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(_tree_megabytes(int(each)) for each in listing.read_text().split())
    return total


def once(argv: Sequence[object], environ: Mapping[str, object], statuses: Sequence[int]) -> Timing:
    variables = {**os.environ, **{name: str(value) for name, value in environ.items()}}
    samples, done = [0.0], threading.Event()
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            [str(each) for each in argv],
            env=variables,
            stdout=log,
            stderr=log,
            stdin=subprocess.DEVNULL,
        )

        def watch() -> None:
            while not done.wait(0.5):
                samples.append(_tree_megabytes(process.pid))

        threading.Thread(target=watch, daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        done.set()
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in statuses:
            log.seek(0)
            raise RuntimeError(
                f"{argv} ended with {process.returncode}:\n{log.read().decode()[-2000:]}"
            )
    return Timing(seconds, max(*samples, usage.ru_maxrss / 1024), usage.ru_utime + usage.ru_stime)


def timed(
    argv: Sequence[object],
    environ: Mapping[str, object] | None = None,
    runs: int = 3,
    before: Callable[[], object] = bool,
    statuses: Sequence[int] = (0,),
) -> Timing:
    timings = []
    for _ in range(runs):
        before()
        timings.append(once(argv, environ or {}, statuses))
    return _summary(timings)


def alternating(
    commands: Mapping[str, Sequence[object]],
    environ: Mapping[str, object],
    runs: int,
    before: Callable[[], object],
) -> dict[str, Timing]:
    """They take turns, so that a slow spell of the machine falls on all."""
    timings: dict[str, list[Timing]] = {name: [] for name in commands}
    for _ in range(runs):
        for name, argv in commands.items():
            timings[name].append(timed(argv, environ, 1, before))
    return {name: _summary(each) for name, each in timings.items()}


def _summary(timings: Sequence[Timing]) -> Timing:
    """The median time, and the highest peak."""
    seconds, megabytes, processor_seconds = zip(*timings, strict=True)
    return Timing(statistics.median(seconds), max(megabytes), statistics.median(processor_seconds))


def together(*parts: Timing) -> Timing:
    seconds, megabytes, processor_seconds = zip(*parts, strict=True)
    return Timing(sum(seconds), max(megabytes), sum(processor_seconds))


def _figures(timing: Timing) -> str:
    seconds, megabytes, processor_seconds = timing
    return f"{seconds:.2f} s, {processor_seconds:.2f} s of processor, {megabytes:.0f} MB"


def row(job: str, ours: Timing, others: Mapping[str, Timing]) -> None:
    """A Markdown row. A ratio above 1 means that conda-gpu is that many times as fast."""
    cells = (
        f"{name} {_figures(each)} (**{each.seconds / ours.seconds:.2f}x**)"
        for name, each in others.items()
    )
    print(
        f"| {job} | {_figures(ours)} | {'; '.join(cells)} |",
        flush=True,
    )
