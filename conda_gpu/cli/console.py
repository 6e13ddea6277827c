"""Writing text: wrapped, coloured, and without credentials or terminal controls."""

from __future__ import annotations

import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import TextIO

from ..model.findings import Finding
from ..model.report import Accepted
from ..system.redact import redact
from .streams import write_line

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_COLOURS = {"ok": 32, "FAIL": 31, "error": 31, "warn": 33, "warning": 33}
_LEADS = {"error": "error: ", "warning": "warning: ", "info": "note: "}
#: Stands for a space at which a line must not break.
_GLUE = "\ue000"
_STATUS_WIDTH = 55


def program() -> str:
    """The words that run conda-gpu in the user's shell. Whatever starts it in another way says."""
    return redact(os.environ.get("CONDA_GPU_PROGRAM") or "conda gpu")


def for_output(text: str) -> str:
    """Without credentials, and with commands as this program is called."""
    return redact(text).replace("`conda gpu ", f"`{program()} ")


class Console:
    def __init__(self, stream: TextIO, silent: bool = False, quiet: bool = False) -> None:
        """A silent one writes nothing. A quiet one leaves out progress."""
        self.stream, self.silent, self.quiet = stream, silent, quiet
        self.width = min(100, max(60, shutil.get_terminal_size().columns))

    def line(self, text: str = "") -> None:
        """Text exactly as it is, but for credentials and terminal controls."""
        if self.silent:
            return
        text = _CONTROL.sub("", for_output(text))
        if self.stream.isatty():
            text = re.sub(r"^( *)(ok|FAIL|error|warning|warn)\b", _coloured, text)
        encoding = self.stream.encoding
        write_line(text.encode(encoding, "replace").decode(encoding), self.stream)

    def say(self, text: str, lead: str = "") -> None:
        """A paragraph, wrapped under its lead. Commands in backticks stay on one line."""
        glued = re.sub(r"`[^`]*`", lambda found: found[0].replace(" ", _GLUE), for_output(text))
        hanging = len(lead) if len(lead) < self.width // 2 else 6
        wrapped = textwrap.fill(
            glued,
            self.width - 1,
            initial_indent=lead,
            subsequent_indent=" " * hanging,
            break_long_words=False,
            break_on_hyphens=False,
        )
        self.line((wrapped or lead.rstrip()).replace(_GLUE, " "))

    def progress(self, text: str) -> None:
        if not self.quiet:
            self.line(text)

    def status(self, text: str) -> None:
        """Progress on a terminal, which takes the place of the one before."""
        if not (self.quiet or self.silent):
            write_line(f"\r{text:{_STATUS_WIDTH}}\r", self.stream, end="")

    def findings(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            text = f"{finding.message} [{finding.code}]"
            if isinstance(finding, Accepted):
                self.say(text, "accepted: ")
                continue
            lead = _LEADS[finding.severity]
            self.say(text, lead)
            if finding.fix:
                self.say(finding.fix, "fix: ".rjust(len(lead)))

    def table(self, rows: Sequence[Sequence[str]]) -> None:
        for row in padded(rows):
            self.line(f"  {'  '.join(row)}".rstrip())


def padded(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    """Each cell as wide as its column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [[cell.ljust(width) for cell, width in zip(row, widths, strict=True)] for row in rows]


def size(count: int) -> str:
    if count >= 1e9:
        return f"{count / 1e9:.1f} GB"
    if count >= 1e6:
        return f"{count / 1e6:.0f} MB"
    return f"{count / 1e3:.0f} kB"


def _coloured(found: re.Match[str]) -> str:
    if sys.platform == "win32" or "NO_COLOR" in os.environ:
        return found[0]
    return f"{found[1]}\x1b[{_COLOURS[found[2]]}m{found[2]}\x1b[0m"
