"""Moving unpacked wheels into an environment, around the files that no package owns."""

from __future__ import annotations

import filecmp
import os
import shutil
from collections.abc import Iterator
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
