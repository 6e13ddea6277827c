"""Downloading and unpacking on several cores.

Both spend their time in many small reads, which threads would queue for, so on Linux the workers
are forked processes. Elsewhere forking is not safe, and they are threads.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..conda_api.errors import CondaError
from ..conda_api.network import CondaSession, get_session
from ..conda_api.specs import PackageRecord
from ..model.codes import Code
from ..model.errors import GpuError
from ..model.findings import Finding
from ..system import interrupts
from .connections import Connections

#: Called with a package and its share; 1 means that it is finished.
Progress = Callable[[PackageRecord, float], None]
POLL_SECONDS = 0.02


class Cancelled(Exception):
    pass


class _Crew:
    """What the workers and their parent share."""

    def __init__(self, count: int, tools: Any) -> None:
        self.shares, self.stop = tools.RawArray("d", count), tools.RawValue("b", 0)
        self.failures, self.parent = tools.SimpleQueue(), os.getpid()
        self.connections = Connections(count, tools)
        #: The first package that nobody has taken, and the one after the last.
        self._untaken = tools.Array("i", [0, count])

    def take(self, from_end: bool) -> int | None:
        with self._untaken.get_lock():
            first, end = self._untaken[:]
            if first == end:
                return None
            self._untaken[:] = (first, end - 1) if from_end else (first + 1, end)
            return int(end - 1 if from_end else first)

    @property
    def all_taken(self) -> bool:
        first, end = self._untaken.get_obj()
        return bool(first == end)


@dataclass(frozen=True)
class Tick:
    """One package's line to the parent. Its methods raise Cancelled when the work should end."""

    crew: _Crew
    number: int

    def __call__(self, share: float) -> None:
        """Report the share of the package that has arrived."""
        self.check()
        self.crew.shares[self.number] = min(share, 0.99)

    def check(self) -> None:
        if self.stopped:
            raise Cancelled

    def wait(self) -> None:
        self.check()
        time.sleep(0.05)

    @property
    def stopped(self) -> bool:
        return bool(self.crew.stop.value) or self.crew.parent not in (os.getpid(), os.getppid())

    @property
    def connections(self) -> Connections:
        return self.crew.connections

    @property
    def borrowable(self) -> int:
        """How many connections one package may borrow: a fair part, while others are to come."""
        return self.connections.spare if self.crew.all_taken else self.connections.fair_part


def in_parallel(
    records: Sequence[PackageRecord],
    work: Callable[[PackageRecord, Tick], object],
    progress: Progress,
    meanwhile: Callable[[], object] = bool,
) -> None:
    """After a failure, Ctrl-C or the parent's death, workers end at their next tick.

    `meanwhile` is called often, and only once the workers are forked, so it may start threads.

    The largest go first, but some workers start from the smallest. Those keep the processor busy
    and not the link, which would stand idle if they all came last.
    """
    records = sorted(records, key=lambda record: -(record.get("size", 0) or 0))
    forking = sys.platform == "linux"
    tools: Any = multiprocessing.get_context("fork" if forking else "spawn")
    crew = _Crew(len(records), tools)
    shares, stop, failures = crew.shares, crew.stop, crew.failures

    def worker(from_end: bool) -> None:
        if forking:
            _detach()
        with contextlib.suppress(Cancelled):
            try:
                while (number := crew.take(from_end)) is not None:
                    tick = Tick(crew, number)
                    tick.check()
                    work(records[number], tick)
                    shares[number] = 1
            except (CondaError, GpuError, OSError) as error:
                stop.value = 1
                failures.put(_portable(error))
        crew.connections.give_back()

    start: Any = tools.Process if forking else threading.Thread
    workers = [
        start(target=worker, args=(number < crew.connections.from_smallest,), daemon=True)
        for number in range(crew.connections.workers)
    ]
    reported = [0.0] * len(records)
    try:
        with interrupts.postponed():
            for each in workers:
                each.start()
        running = True
        while running:
            running = any(each.is_alive() for each in workers) and failures.empty()
            for number, share in enumerate(shares):
                if share != reported[number]:
                    progress(records[number], share)
                    reported[number] = share
            if running:
                meanwhile()
                time.sleep(POLL_SECONDS)
    finally:
        stop.value = 1
        for each in filter(start.is_alive, workers):
            each.join(3)
            if forking:
                each.kill()
                each.join()
    if not failures.empty():
        failure = failures.get()
        raise failure if isinstance(failure, OSError) else GpuError(*failure)
    if unfinished := [
        record.fn for record, share in zip(records, shares, strict=True) if share < 1
    ]:
        raise GpuError(
            Finding(Code.DOWNLOAD_FAILED, f"The process that fetched {unfinished[0]} ended early.")
        )


def _detach() -> None:
    """The parent handles signals, and keeps its open connections to itself."""
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, signal.SIG_IGN)
    get_session.cache_clear()
    CondaSession.cache_clear()


def _portable(error: Exception) -> OSError | tuple[Finding, ...]:
    if isinstance(error, OSError):
        return OSError(error.errno, error.strerror, error.filename)
    return getattr(
        error, "findings", (Finding(Code.DOWNLOAD_FAILED, " ".join(str(error).split())[:600]),)
    )
