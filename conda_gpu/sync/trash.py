"""Removing files from a prefix while programs run from it.

Windows lets a running program or a loaded DLL be renamed, but not deleted or replaced. Such a file
waits in a hidden folder for the next change. Its suffix lets conda's own commands clear it too.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import sys
import uuid
from pathlib import Path

from ..system.renaming import rename

#: In a prefix, for all that conda-gpu keeps there while it works.
FOLDER = ".conda-gpu"
SUFFIX = ".conda_trash"
_TRASH = f"{FOLDER}/trash"


def discard(prefix: Path, file: Path) -> None:
    """Free the place of a file or a link, if there is one."""
    try:
        file.unlink(missing_ok=True)
    except PermissionError:
        if sys.platform != "win32":
            raise
        _move_to_trash(prefix, file)


def discard_folder(prefix: Path, folder: Path) -> None:
    """Free the place of a folder, if there is one. Windows renames none that has a file in use."""

    def move_file(_call: object, path: str, _error: object) -> None:
        if os.path.isfile(path):
            with contextlib.suppress(OSError):
                _move_to_trash(prefix, Path(path))

    shutil.rmtree(folder, onerror=move_file)
    if folder.exists():
        _move_to_trash(prefix, folder)


def empty_trash(prefix: Path) -> None:
    sweep(prefix / _TRASH)


def sweep(folder: Path) -> None:
    """Remove as much of a folder as is not in use."""

    def remove_read_only(_call: object, path: str, _error: object) -> None:
        if sys.platform == "win32":
            with contextlib.suppress(OSError):
                os.chmod(path, stat.S_IWRITE)
                os.unlink(path)

    shutil.rmtree(folder, onerror=remove_read_only)


def _move_to_trash(prefix: Path, path: Path) -> None:
    (prefix / _TRASH).mkdir(parents=True, exist_ok=True)
    rename(path, prefix / _TRASH / f"{uuid.uuid4().hex}{SUFFIX}")
