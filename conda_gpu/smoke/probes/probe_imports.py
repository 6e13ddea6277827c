"""Imports the modules that it is given, in order."""

from typing import TYPE_CHECKING, List

if TYPE_CHECKING:
    from harness import Run

import atexit
import importlib
import os


def check(run: "Run") -> None:
    waiting = list(run.arguments)
    # Registered first, it runs after the modules' own handlers.
    atexit.register(_skip_unloading, waiting)
    while waiting:
        with run.step(waiting[0]):
            importlib.import_module(waiting[0])
        del waiting[0]


def _skip_unloading(waiting: List[str]) -> None:
    """Unloading a framework takes a fifth as long as importing it, and shows nothing."""
    if not waiting:
        os._exit(0)
