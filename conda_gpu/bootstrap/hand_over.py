"""Letting another program finish this command."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence


def hand_over(argv: Sequence[str], environ: Mapping[str, str]) -> int:
    """The program gets this one's streams and signals, and its exit status is this one's."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    if sys.platform == "win32":
        from ..system.windows_job import ending_with_us

        # Windows cannot replace a process. Ctrl-C reaches both, and the child decides.
        for interrupt in (signal.SIGINT, signal.SIGBREAK):
            signal.signal(interrupt, lambda _number, _frame: None)
        child = subprocess.Popen(argv, env=environ)
        with ending_with_us(child.pid):
            return child.wait()
    return os.execve(argv[0], list(argv), environ)
