"""Which GPU runs which compiled code."""

from __future__ import annotations

import re
from collections.abc import Iterable
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from .cuda import CAPABILITIES, Version

_ORIN = Version(8, 7)
_ORIN_JOINS_DESKTOP = Version(13, 2)
_RENUMBERED = {Version(10, 1): Version(11, 0)}  # Jetson Thor


class Code(NamedTuple):
    """Machine code or PTX for one target, such as `sm_90a` or `compute_120`."""

    arch: Version
    suffix: str = ""
    ptx: bool = False
    #: The PTX language version, where it is known.
    isa: Version | None = None

    def __str__(self) -> str:
        return f"{'+' if self.ptx else ''}{self.arch.major}{self.arch.minor}{self.suffix}"


class Fit(IntEnum):
    NONE = 0
    PTX_TOO_NEW = 1
    PTX = 2
    NATIVE = 3


@cache
def parse_codes(text: str) -> frozenset[Code]:
    """From the data tables' form: "90" is machine code, "+90" PTX and "90+" both."""
    codes = set()
    for before, digits, suffix, after in re.findall(r"(\+?)(\d+)([af]?)(\+?)", text):
        if not before:
            codes.add(Code(Version.packed(digits), suffix))
        if before or after:
            codes.add(Code(Version.packed(digits), suffix, ptx=True))
    return frozenset(codes)


def format_codes(codes: Iterable[Code]) -> str:
    ordered = sorted(codes, key=lambda code: (code.ptx, code.arch, code.suffix))
    return " ".join(dict.fromkeys(map(str, ordered)))


def serves(code: Code, gpu: Version, cuda: Version | None = None) -> bool:
    """Whether a GPU can take this code. `cuda` is the toolkit that compiled it, where known."""
    arch, gpu = _RENUMBERED.get(code.arch, code.arch), _RENUMBERED.get(gpu, gpu)
    if arch == gpu:
        return True
    if code.suffix == "a" or arch > gpu:
        return False
    if code.ptx and not code.suffix:
        return True
    if arch.major != gpu.major:
        return False
    if gpu == _ORIN and cuda and cuda >= _ORIN_JOINS_DESKTOP:
        return True
    return not any(CAPABILITIES[chip].tegra for chip in (arch, gpu) if chip in CAPABILITIES)


def fit(codes: Iterable[Code], gpu: Version, reads: Version, cuda: Version | None = None) -> Fit:
    """The best way to run on a GPU whose driver reads PTX up to version `reads`."""
    best = Fit.NONE
    for code in codes:
        if not serves(code, gpu, cuda):
            continue
        if not code.ptx:
            return Fit.NATIVE
        best = max(best, Fit.PTX_TOO_NEW if code.isa and code.isa > reads else Fit.PTX)
    return best


def misfit_code(codes: Iterable[Code], gpu: Version) -> str:
    """The finding code for a GPU that none of the code serves."""
    return "gpu-too-old" if all(gpu < code.arch for code in codes) else "gpu-too-new"


def describe(codes: Iterable[Code], gpu: Version) -> str:
    """For a message: "7.5 to 9.0", or "7.5, 9.0a" where the GPU falls into a gap."""
    arches = sorted({(code.arch, code.suffix) for code in codes})
    if len(arches) > 2 and not arches[0][0] <= gpu <= arches[-1][0]:
        return f"{arches[0][0]} to {arches[-1][0]}"
    return ", ".join(f"{arch}{suffix}" for arch, suffix in arches)
