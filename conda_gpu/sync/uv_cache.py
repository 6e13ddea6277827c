"""What uv's cache shows of wheels. uv has no way to ask.

Should its layout change, a download's size is only overstated, and its progress understated.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from ..model.artifact import Artifact
from ..resolve.wheels import uv
from ..resolve.wheels.problem import source_of
from ..system.processes import Command, run

_LARGE_BYTES = 2**20


@cache
def uv_cache() -> Path:
    outcome = run(Command([uv.program(), "cache", "dir", "--no-config", "--color=never"]), 30)
    return Path(os.path.abspath(outcome.stdout.strip()))


def holds(wheel: Artifact) -> bool:
    folders = (f"wheels-v*/{index}/{wheel.name}" for index in ("pypi", "index/*", "url/*"))
    found = (path for each in folders for path in uv_cache().glob(f"{each}/{wheel.version}-*.http"))
    python = source_of(wheel).file.file_name.split("-")[-3:-2]
    return any(not python or python[0] in path.name or path.name.count("-") == 1 for path in found)


def unfinished_folders() -> list[Path]:
    """uv unpacks each wheel into one as it arrives."""
    return list(uv_cache().glob(".tmp*"))


def arrived_bytes(libraries: Mapping[str, int], folders: list[Path]) -> int:
    """Roughly, for a wheel whose libraries have these packed sizes."""
    total = 0
    for path, packed in libraries.items():
        for folder in folders if packed > _LARGE_BYTES else ():
            with contextlib.suppress(OSError):
                total += min(packed, os.stat(f"{folder}/{path}").st_size)
                break
    return total
