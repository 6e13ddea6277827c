"""The user's cache of the GPU code in large libraries.

Their headers lie scattered over gigabytes, which takes seconds on a disk that has not just read
them. An entry serves every link to a file, and every copy that has kept its time.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import platformdirs

from ..model.errors import GpuError
from ..model.gpu_code import GpuCode
from ..model.versions import ComputeCapability, PtxVersion
from ..system.files import write_atomic
from .fatbin import Containers

#: A library has its build's own hash near its start, and its table of sections at its end.
_END = 4096

#: One target as JSON: its capability, suffix and PTX version, which machine code lacks.
_Target = tuple[str, str, "str | None"]


def cached_containers(file: BinaryIO, read: Callable[[], Containers]) -> Containers:
    entry = _entry_for(file)
    with contextlib.suppress(OSError, ValueError, TypeError, RecursionError):  # none, or damaged
        if stored := _parsed(entry.read_bytes()):
            return stored
    containers = read()
    if not containers:
        return containers
    with contextlib.suppress(OSError, GpuError):  # a cache that cannot be written only costs time
        entry.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(entry, _text(containers))
    return containers


def _entry_for(file: BinaryIO) -> Path:
    status = os.fstat(file.fileno())
    key = hashlib.sha256(f"{status.st_size} {status.st_mtime_ns}".encode())
    for place in (0, max(0, status.st_size - _END)):
        file.seek(place)
        key.update(file.read(_END))
    return platformdirs.user_cache_path("conda-gpu") / "gpu-code-1" / key.hexdigest()


def _text(containers: Containers) -> str:
    return json.dumps([([*map(_target, codes)], count) for codes, count in containers.items()])


def _parsed(text: bytes) -> Containers:
    rows = json.loads(text)
    return Counter({frozenset(map(_code, targets)): int(count) for targets, count in rows})


def _target(code: GpuCode) -> _Target:
    return str(code.arch), code.suffix, str(code.isa) if code.isa else None


def _code(target: _Target) -> GpuCode:
    arch, suffix, isa = target
    if isa is None:
        return GpuCode(ComputeCapability.parse(arch), suffix)
    return GpuCode(ComputeCapability.parse(arch), suffix, ptx=True, isa=PtxVersion.parse(isa))
