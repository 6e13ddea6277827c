"""Reading users' text files within a size limit, and writing files whole or not at all."""

from __future__ import annotations

import codecs
import errno
import os
import shutil
import stat
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..model.codes import Code
from ..model.errors import BadInput
from .renaming import rename

MAX_BYTES = 2**20
#: The folder is read-only, the file is somebody else's, or it is a mount point.
_CANNOT_SWAP = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EINVAL, errno.EBUSY)
_MARKS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


@dataclass(frozen=True)
class Text:
    """A file's characters, and how to turn edited ones back into bytes of the same kind."""

    content: str
    encoding: str = "utf-8"
    mark: str = ""

    def encode(self, content: str) -> bytes:
        return (self.mark + content).encode(self.encoding)


def encoding_of(start: bytes) -> str:
    """UTF-16 where a byte order mark says so, as PowerShell writes it; otherwise UTF-8."""
    return _MARKS.get(start[:2], "utf-8")


def read_text(path: Path, limit: int = MAX_BYTES) -> Text:
    try:
        with path.open("rb") as file:
            raw = file.read(limit + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.", code=Code.BAD_FILE) from error
    if len(raw) > limit:
        raise BadInput(f"{path} is larger than the limit of {limit >> 20} MiB.", code=Code.BAD_FILE)
    encoding = encoding_of(raw)
    try:
        content = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        message = f"{path}, line {line}: this is not UTF-8 or UTF-16 text."
        raise BadInput(message, "Save the file as UTF-8.", Code.BAD_FILE) from error
    mark = "\ufeff" if content.startswith("\ufeff") else ""
    return Text(content[len(mark) :], encoding, mark)


def write_atomic(path: Path, content: bytes | str, source: Path | None = None) -> None:
    """Change a user's file, whole or not at all. Its owner, group, mode and links stay.

    A device or a pipe is written to. A new file made from `source` is no more open than that.
    """
    data = _as_bytes(content)
    if not path.exists():
        _create(path.resolve(), data, source)
    elif not path.is_file():
        path.write_bytes(data)
    elif path.stat().st_nlink > 1:
        _overwrite(path, data)
    else:
        _swap_or_overwrite(path.resolve(), data)


def write_unshared(path: Path, content: bytes | str) -> None:
    """Change an environment's file in one step, and nothing that it is linked to."""
    if path.exists() and not path.is_file():
        raise BadInput(f"{path} is not a regular file.", code=Code.BAD_FILE)
    with _draft_of(path, _as_bytes(content), 0o600 if path.exists() else 0o666) as draft:
        if path.exists():
            # In a group's environment, a member may replace a file but not give one away.
            with suppress(PermissionError):
                _copy_owner(path, draft)
            shutil.copymode(path, draft)
        rename(draft, path)


def _as_bytes(content: bytes | str) -> bytes:
    return content.encode() if isinstance(content, str) else content


@contextmanager
def _draft_of(path: Path, data: bytes, mode: int) -> Iterator[Path]:
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with open(draft, "xb", opener=partial(os.open, mode=mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield draft
    finally:
        if draft.exists():
            draft.unlink()


def _create(path: Path, data: bytes, source: Path | None) -> None:
    mode = _mode_of_copy(source, path.parent) if source else 0o666
    with _draft_of(path, data, mode) as draft:
        rename(draft, path)


def _mode_of_copy(source: Path, folder: Path) -> int:
    """The mode, before the umask, that lets nobody read the copy who cannot read the source."""
    original, parent = source.stat(), folder.stat()
    if sys.platform == "win32" or original.st_mode & stat.S_IROTH:
        return 0o666
    group = parent.st_gid if parent.st_mode & stat.S_ISGID else os.getegid()
    if group == original.st_gid:
        return 0o600 | original.st_mode & 0o060
    return 0o600


def _swap_or_overwrite(path: Path, data: bytes) -> None:
    try:
        with _draft_of(path, data, 0o600) as draft:
            _copy_owner(path, draft)
            shutil.copystat(path, draft)  # with access lists, and with times that are now wrong
            os.utime(draft)
            rename(draft, path)
    except OSError as error:
        if error.errno not in _CANNOT_SWAP:
            raise
        _overwrite(path, data)


def _copy_owner(path: Path, draft: Path) -> None:
    old, new = path.stat(), draft.stat()
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        shutil.chown(draft, old.st_uid, old.st_gid)


def _overwrite(path: Path, data: bytes) -> None:
    """Write into the file itself, and put its bytes back if that fails."""
    before = path.read_bytes()
    try:
        _write_in_place(path, data)
    except BaseException:
        _write_in_place(path, before)
        raise


def _write_in_place(path: Path, data: bytes) -> None:
    with path.open("r+b") as file:
        file.write(data)
        file.truncate()
        os.fsync(file.fileno())


def check_replaceable(path: Path, mark: bytes) -> None:
    """Like `check_new`, but admit a device, a pipe, an empty file, and one of our own that has
    `mark` near its start.
    """
    if not (path.is_char_device() or path.is_fifo() or _is_ours(path, mark)):
        check_new(path)
    elif not os.access(path, os.W_OK):
        raise BadInput(f"{path} is read-only.", code=Code.BAD_FILE)


def _is_ours(path: Path, mark: bytes) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        start = file.read(200)
    return not start or mark in start


def check_new(path: Path) -> None:
    """Refuse, before any work, an output path that exists or cannot be written."""
    if os.path.lexists(path):
        raise BadInput(
            f"{path} already exists.", "Name another path, or remove it.", Code.FILE_EXISTS
        )
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise BadInput(f"Cannot write {path}: {path.parent} is not a writable folder.")
