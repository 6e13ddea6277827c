"""Work that goes on beside the main thread, in threads that mostly wait for other programs."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from .workers import Cancelled

_Result = TypeVar("_Result")
_MOST_AT_ONCE = 32


class SideJobs:
    """Leaving the `with` block ends each job at its next `check`, and waits for that."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_MOST_AT_ONCE)
        self._leaving = threading.Event()
        self._started: list[Future[Any]] = []

    def __enter__(self) -> SideJobs:
        return self

    def __exit__(self, *_: object) -> None:
        self._leaving.set()
        self._pool.shutdown()

    def start(self, job: Callable[[], _Result]) -> Future[_Result]:
        future = self._pool.submit(job)
        self._started.append(future)
        return future

    def check(self) -> None:
        if self._leaving.is_set():
            raise Cancelled

    def raise_failure(self) -> None:
        """Raises what a job has raised, if one has."""
        for future in filter(Future.done, self._started):
            future.result()
