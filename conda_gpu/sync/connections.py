"""The connections that a command's downloads of conda packages share."""

from __future__ import annotations

import math
import time
from typing import Any

from ..conda_api.network import stated_fetch_threads

MAX_CONNECTIONS = 16
_WORKERS = 5


def connection_limit() -> int:
    return min(stated_fetch_threads() or MAX_CONNECTIONS, MAX_CONNECTIONS)


class Connections:
    """Each worker has one of its own, and may borrow those that are spare."""

    def __init__(self, files: int, tools: Any) -> None:
        """`tools` is the multiprocessing context of the workers."""
        limit = connection_limit()
        self.workers = min(files, limit, _WORKERS)
        self.spare = limit - self.workers
        #: One worker takes the small files, which borrow none.
        self.fair_part = math.ceil(self.spare / max(self.workers - 1, 1))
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
