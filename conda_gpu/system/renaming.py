"""Renaming on Windows, where a virus scanner or an indexer holds a new file for a moment.

It waits as long as conda does. conda's own function cannot serve, since the set-up of a helper
writes files where there is no conda.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

_Result = TypeVar("_Result")
_PAUSES = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2)


def rename(source: Path, target: Path) -> Path:
    """A file in the target's place is replaced."""
    return retried(lambda: source.replace(target))


def retried(action: Callable[[], _Result]) -> _Result:
    if sys.platform == "win32":
        for seconds in _PAUSES:
            try:
                return action()
            except PermissionError:
                time.sleep(seconds)
    return action()
