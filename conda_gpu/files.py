"""Reading users' text files within a size limit, and writing files whole or not at all."""

from __future__ import annotations

import codecs
import os
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path

from .errors import BadInput

MAX_BYTES = 2**20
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
        raise BadInput(f"Cannot read {path}: {error.strerror}.", code="bad-file") from error
    if len(raw) > limit:
        raise BadInput(f"{path} is larger than the limit of {limit >> 20} MiB.", code="bad-file")
    encoding = encoding_of(raw)
    try:
        content = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        message = f"{path}, line {line}: this is not UTF-8 or UTF-16 text."
        raise BadInput(message, "Save the file as UTF-8.", "bad-file") from error
    mark = "\ufeff" if content.startswith("\ufeff") else ""
    return Text(content[len(mark) :], encoding, mark)


def write_atomic(path: Path, content: bytes | str) -> None:
    """Replace a file in one step. A symlink keeps pointing at it, and its mode stays."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def check_new(path: Path) -> None:
    """Refuse, before any work, an output path that exists or cannot be written."""
    if os.path.lexists(path):
        raise BadInput(f"{path} already exists.", "Name another path, or remove it.", "file-exists")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise BadInput(f"Cannot write {path}: {path.parent} is not a writable folder.")
