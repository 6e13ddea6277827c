"""conda-meta/pinned, which keeps plain conda on the GPU builds. Our lines sit between two marks.

conda keeps only the last pin of a package, and reads this file after `pinned_packages`. So where
the user pins a package too, our line comes last and holds both pins.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from ..catalog.cuda_packages import TOOLKIT_PINS
from ..conda_api.context import context
from ..conda_api.prefix import PrefixData
from ..conda_api.specs import MatchSpec, PackageRecord
from ..system.files import Text, read_text, write_unshared
from .joining import by_name, joined
from .specs import parse_spec, spec_text
from .state import read_state

_PATH = "conda-meta/pinned"
_BEGIN, _END = "# conda-gpu: these pins keep the GPU builds", "# conda-gpu: end"
_BLOCK = re.compile(rf"^{_BEGIN}\r?\n(.*?)^{_END}(?:\r?\n)?", re.MULTILINE | re.DOTALL)
_JOINED = "# conda-gpu: every pin of this package, joined: "


def user_pins(prefix: Path, ours: Iterable[str]) -> list[MatchSpec]:
    return _specs(prefix, _without_ours(_read(prefix).content, ours))


def write_pins(prefix: Path, pins: Iterable[str], previous: Iterable[str]) -> None:
    text = _read(prefix)
    content = _with_pins(prefix, text.content, pins, previous)
    if content != text.content:
        write_unshared(prefix / _PATH, text.encode(content))


def pins_drifted(prefix: Path, pins: Iterable[str]) -> bool:
    """Whether a pin of the user's now hides one of ours, or ours repeats one that has changed."""
    pins = tuple(pins)
    content = _read(prefix).content
    if not _BLOCK.search(content):
        return False
    return _in_force(prefix, content) != _in_force(prefix, _with_pins(prefix, content, pins, pins))


def rejoin_pins(prefix: Path) -> None:
    """Bring our lines up to date with the user's."""
    pins = read_state(prefix).pins
    if pins and pins_drifted(prefix, pins):
        write_pins(prefix, pins, pins)


def _read(prefix: Path) -> Text:
    path = prefix / _PATH
    return read_text(path) if path.exists() else Text("")


def _specs(prefix: Path, content: str) -> list[MatchSpec]:
    lines = map(str.strip, content.splitlines())
    return [
        parse_spec(line, f"{prefix / _PATH}: ")
        for line in lines
        if line and not line.startswith("#")
    ]


def _in_force(prefix: Path, content: str) -> dict[str, MatchSpec]:
    """The one pin of each package that conda applies."""
    specs = (*map(MatchSpec, context.pinned_packages), *_specs(prefix, content))
    return {spec.name: spec for spec in specs}


def _without_ours(content: str, ours: Iterable[str]) -> str:
    """A line that the user put between the marks is still the user's."""
    known = set(ours)
    for line in content.splitlines():
        if line.startswith(_JOINED):
            known.update((line.strip(), line.removeprefix(_JOINED).strip()))

    def theirs(block: re.Match[str]) -> str:
        return "".join(line for line in block[1].splitlines(True) if line.strip() not in known)

    return _BLOCK.sub(theirs, content)


def _with_pins(prefix: Path, content: str, pins: Iterable[str], previous: Iterable[str]) -> str:
    rest = _without_ours(content, previous)
    theirs = _in_force(prefix, rest)
    # A bare name would freeze the package.
    ours = by_name(spec for spec in map(MatchSpec, pins) if not spec.is_name_only_spec)
    lines = [
        line for name, specs in ours.items() for line in _lines(prefix, specs, theirs.get(name))
    ]
    if not lines:
        return rest
    block = "".join(f"{line}\n" for line in (_BEGIN, *lines, _END))
    if not ours.keys() & theirs.keys():
        return block + rest
    if rest and not rest.endswith("\n"):
        rest += "\n"
    return rest + block


def _lines(prefix: Path, ours: list[MatchSpec], theirs: MatchSpec | None) -> list[str]:
    """What our block says of one package."""
    if not theirs and len(ours) == 1:
        return [spec_text(ours[0])]
    record = PrefixData(prefix).reload().get(ours[0].name, None)
    if theirs and _stands_alone(theirs, record):
        return []
    line = joined([theirs, *ours] if theirs else ours, record.build if record else "")
    return [_JOINED + line, line]


def _stands_alone(pin: MatchSpec, installed: PackageRecord | None) -> bool:
    """A bare name holds the installed build. A pin of another toolkit cannot be joined to ours."""
    if pin.is_name_only_spec:
        return True
    return pin.name in TOOLKIT_PINS and not (installed and pin.match(installed))
