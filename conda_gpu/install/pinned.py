"""conda-meta/pinned, which keeps plain conda on the GPU builds. Our lines sit between two marks."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from conda.models.match_spec import MatchSpec

from ..files import Text, read_text, write_atomic
from ..plan.model import parse_spec

_BEGIN, _END = "# conda-gpu: these pins keep the GPU builds", "# conda-gpu: end"
_BLOCK = re.compile(rf"^{_BEGIN}\r?\n(.*?)^{_END}(?:\r?\n)?", re.MULTILINE | re.DOTALL)


def _read(prefix: Path) -> Text:
    path = prefix / "conda-meta" / "pinned"
    return read_text(path) if path.exists() else Text("")


def _without_ours(text: str, ours: Iterable[str]) -> str:
    """A line that the user put between the marks is still the user's."""
    known = set(ours)
    return _BLOCK.sub(
        lambda block: "".join(
            each for each in block[1].splitlines(True) if each.strip() not in known
        ),
        text,
    )


def user_pins(prefix: Path, ours: Iterable[str]) -> list[MatchSpec]:
    lines = map(str.strip, _without_ours(_read(prefix).content, ours).splitlines())
    return [
        parse_spec(line, f"{prefix}/conda-meta/pinned: ")
        for line in lines
        if line and not line.startswith("#")
    ]


def write_pins(prefix: Path, pins: Iterable[str], previous: Iterable[str]) -> None:
    text = _read(prefix)
    theirs = _without_ours(text.content, previous)
    # conda keeps only the last pin of a package, and the user's must win. A bare name would freeze.
    ours = [pin for pin in pins if not MatchSpec(pin).is_name_only_spec]
    block = "".join(f"{line}\n" for line in (_BEGIN, *ours, _END)) if ours else ""
    if block or text.content:
        write_atomic(prefix / "conda-meta" / "pinned", text.encode(block + theirs))
