"""The connections that a command's downloads of conda packages share."""

from __future__ import annotations

import time
from typing import Any

from ..conda_api.network import stated_fetch_threads

MAX_CONNECTIONS = 16
_WORKERS, _WORKERS_FROM_SMALLEST = 5, 2


def connection_limit() -> int:
    return min(stated_fetch_threads() or MAX_CONNECTIONS, MAX_CONNECTIONS)


class Connections:
    """Each worker has one of its own, and may borrow those that are spare."""

    def __init__(self, files: int, tools: Any) -> None:
        """`tools` is the multiprocessing context of the workers."""
        limit = connection_limit()
        self.workers = min(files, limit, _WORKERS)
        self.spare = limit - self.workers
        #: So many workers start from the smallest file, and seldom borrow.
        self.from_smallest = min(self.workers // 2, _WORKERS_FROM_SMALLEST)
        self.fair_part = max(1, self.spare // (self.workers - self.from_smallest or 1))
        self._spare = tools.Semaphore(self.spare)
        self._quiet_until = tools.RawValue("d", 0)

    def borrow(self) -> bool:
        return bool(self._spare.acquire(False))

    def give_back(self, count: int = 1) -> None:
        for _ in range(count):
            self._spare.release()

    def keep_quiet(self, seconds: float) -> None:
        """For a server that has asked for a pause."""
        self._quiet_until.value = max(self._quiet_until.value, time.time() + seconds)

    @property
    def quiet(self) -> bool:
        return bool(time.time() < self._quiet_until.value)
