"""A repodata.json, read one package at a time."""

from __future__ import annotations

import contextlib
import json
import os
from pathlib import Path
from typing import Any, BinaryIO

from ...system.files import write_unshared
from .index_layout import WINDOW, Layout, scan


def _stamp(status: os.stat_result) -> str:
    """Tells a file from any that is put in its place."""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


class IndexFile:
    """Raises ValueError for a damaged file. Another command may replace the file at any time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            self._lay_out(file)

    def records(self, name: str) -> dict[str, Any]:
        """By file name."""
        runs = []
        with self._path.open("rb") as file:
            if _stamp(os.fstat(file.fileno())) != self._laid_out:
                self._lay_out(file)
            for start, end in self.layout.runs(name):
                file.seek(start)
                runs.append(file.read(end - start))
        records = json.loads(b"{%b}" % b",".join(runs))
        return {each: records[each] for each in records if each not in self._removed}

    def _lay_out(self, file: BinaryIO) -> None:
        """The layout of a large index is kept beside it, for as long as it is the same file."""
        status = os.fstat(file.fileno())
        current, kept = _stamp(status), self._path.with_suffix(".conda-gpu-layout")
        try:
            layout = Layout(**json.loads(kept.read_bytes())[current])
        except (OSError, ValueError, LookupError, TypeError):
            layout = scan(file)
            if status.st_size > WINDOW:
                with contextlib.suppress(OSError):  # the cache may be another user's
                    write_unshared(kept, json.dumps({current: vars(layout)}))
        self.layout, self._removed, self._laid_out = layout, frozenset(layout.removed), current
