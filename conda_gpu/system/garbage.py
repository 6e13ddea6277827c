"""Python's collector of cycles, which would otherwise take a fifth of a short command."""

from __future__ import annotations

import atexit
import gc


def collect_rarely() -> None:
    """For the rest of the process. Its modules and records are many objects that all stay alive."""
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)  # the system takes the memory back at once
