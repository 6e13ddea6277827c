"""Standard streams that are closed, or that take no more output."""

from __future__ import annotations

import os
import sys
from typing import TextIO


def open_closed_streams() -> bool:
    """Put the null device in place of each closed stream. Returns whether there was one."""
    modes = {"stdin": "r", "stdout": "w", "stderr": "w"}
    closed = [name for name in modes if getattr(sys, name) is None]
    for name in closed:
        setattr(sys, name, open(os.devnull, modes[name], encoding="utf-8"))  # noqa: SIM115
    return bool(closed)


def discard(stream: TextIO) -> None:
    """Send the rest to the null device, with what Python would try to flush as it exits."""
    with open(os.devnull, "wb") as null:
        os.dup2(null.fileno(), stream.fileno())


def write_line(text: str, stream: TextIO, end: str = "\n") -> None:
    try:
        print(text, end=end, file=stream, flush=True)
    except OSError:
        discard(stream)
        raise
