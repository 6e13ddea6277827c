"""Moving unpacked wheels into an environment, around the files that no package owns."""

from __future__ import annotations

import contextlib
import filecmp
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from ..model.codes import Code
from ..model.errors import GpuError
from ..model.findings import Finding
from ..system.renaming import rename, retried
from .journal import Journal
from .owners import read_owners
from .trash import discard
from .undo import PackageChange

_KEPT = ".conda-gpu-kept"
_EDITABLE_BYTES = 2**21
_PART = 500


def copy_editable_files(stage: Path, paths: Iterable[str]) -> None:
    """uv links files from its cache, so an edit would reach every environment. pip's are copies.

    Large files, which are the libraries, stay shared.
    """

    def copy_all(part: list[str]) -> None:
        for path in (f"{stage}/{each}" for each in part):
            with contextlib.suppress(FileNotFoundError):  # a record may name what is not there
                _copy_if_shared(path)

    listing = sorted(paths)
    parts = (listing[start : start + _PART] for start in range(0, len(listing), _PART))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(copy_all, parts))


def _copy_if_shared(path: str) -> None:
    status = os.lstat(path)
    if stat.S_ISREG(status.st_mode) and status.st_nlink > 1 and status.st_size < _EDITABLE_BYTES:
        with open(path, "rb", buffering=0) as shared:
            data = shared.readall()
        retried(partial(os.unlink, path))
        with open(path, "wb") as own:
            own.write(data)
        os.chmod(path, status.st_mode)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))  # its bytecode names the time


def keep_unowned(journal: Journal, stage: Path) -> list[Path]:
    """Rename the files that are in the way and belong to no package. Returns their new places."""
    prefix = journal.prefix
    in_the_way = [each.relative_to(prefix).as_posix() for each in _in_the_way(stage, prefix)]
    if not in_the_way:
        return []
    owned = {path for owner in read_owners(prefix) for path in owner.files}
    moves = {path: _free_name(prefix, path) for path in in_the_way if path not in owned}
    journal.record([PackageChange("", paths=[*moves, *moves.values()])])
    for old, new in moves.items():
        rename(prefix / old, prefix / new)
    return [prefix / path for path in moves.values()]


def _in_the_way(source: Path, target: Path) -> Iterator[Path]:
    """Bytecode, and a file with the same contents, are no loss."""
    for entry in source.iterdir():
        place = target / entry.name
        if entry.is_dir() and place.is_dir():
            if entry.name != "__pycache__":
                yield from _in_the_way(entry, place)
        elif place.is_symlink() or (place.is_file() and not filecmp.cmp(entry, place, False)):
            yield place


def _free_name(prefix: Path, path: str) -> str:
    while os.path.lexists(prefix / path):
        path += _KEPT
    return path


def merge(stage: Path, prefix: Path) -> None:
    _merge(stage, prefix, prefix)


def _merge(source: Path, target: Path, prefix: Path) -> None:
    for entry in list(source.iterdir()):
        place = target / entry.name
        if entry.is_dir() and not entry.is_symlink() and place.is_dir():
            _merge(entry, place, prefix)
        elif place.is_dir() and not place.is_symlink():
            message = f"A wheel has a file for {place}, which is a folder."
            raise GpuError(Finding(Code.UNOWNED_FILES, message, "Move that folder away."))
        else:
            discard(prefix, place)
            retried(partial(shutil.move, entry, place))
    source.rmdir()
