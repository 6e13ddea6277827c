"""Unpacking a conda package, which may not have been checked yet, into one folder alone."""

from __future__ import annotations

import bz2
import os
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from conda_package_streaming.extract import extract_stream
from conda_package_streaming.package_streaming import TarfileNoSameOwner, zstd

from ..model.codes import Code
from ..model.errors import GpuError
from ..model.findings import Finding
from .workers import Cancelled, Tick

#: The libraries' defaults of 8 to 16 kB take a third longer.
_PIECE_BYTES = 2**18


def unpack_archive(name: str, file: IO[bytes], folder: Path, tick: Tick) -> None:
    """`name` is the archive's file name."""
    try:
        for stream in _tar_streams(name, file, tick):
            extract_stream(_members(stream, folder), folder)
    except Cancelled:
        raise
    except Exception as error:  # zip, zstd, bz2 and tar each have errors of their own
        if isinstance(error, OSError) and error.errno:
            raise
        message = f"{name} cannot be unpacked: {error}."
        raise GpuError(Finding(Code.DOWNLOAD_FAILED, message)) from error


def _tar_streams(name: str, file: IO[bytes], tick: Tick) -> Iterator[Any]:
    if not name.endswith(".conda"):
        yield bz2.BZ2File(_InPieces(file, tick))
        return
    zipped = zipfile.ZipFile(file)
    for part in ("pkg", "info"):
        start = f"{part}-{name.removesuffix('.conda')}"
        member = next((each for each in zipped.infolist() if each.filename.startswith(start)), None)
        if not member:
            raise LookupError(f"it has no {part} part")
        del member.CRC  # the whole archive's hash is checked
        yield zstd.open(_InPieces(zipped.open(member), tick))


class _InPieces:
    """Feeds a decompressor more than it asks for, and lets a long unpacking be cancelled."""

    def __init__(self, file: IO[bytes], tick: Tick) -> None:
        self._file, self._tick = file, tick

    def read(self, size: int) -> bytes:
        self._tick.check()
        return self._file.read(_PIECE_BYTES)

    def seekable(self) -> bool:
        """A decompressor seeks forward by reading."""
        return True

    def seek(self, offset: int) -> int:
        raise ValueError("a link leads back to a file that could not be made")


def _members(stream: IO[bytes], folder: Path) -> Iterator[tuple[Any, None]]:
    """In the form that conda unpacks. Its own reader copies each byte twice more."""
    with TarfileNoSameOwner(fileobj=stream, encoding="utf-8", copybufsize=_PIECE_BYTES) as tar:
        yield _Confined(tar, folder), None


class _Confined:
    """The members that conda has to check and unpack.

    Its check of where a member goes costs more than writing a small file, so it is made once for
    each folder. It does not check where a hard link comes from.
    """

    def __init__(self, tar: Any, folder: Path) -> None:
        self._tar, self._folder = tar, folder.resolve()
        self.extractall = tar.extractall

    def __iter__(self) -> Iterator[tarfile.TarInfo]:
        checked_folders: set[str] = set()
        for member in self._tar:
            if member.size < 0:  # an older tarfile would read its header for ever
                raise ValueError(f"{member.name} has a negative size")
            plain = member.isreg() and not member.issparse()
            parent = os.path.dirname(member.name)
            if plain and parent in checked_folders and self._write_new(member):
                continue
            source = (self._folder / member.linkname).resolve() if member.islnk() else self._folder
            if member.isdev() or not source.is_relative_to(self._folder):
                raise ValueError(f"{member.name} leads out of the package")
            yield member
            if member.issym() or member.islnk():  # which may change where a path leads
                checked_folders.clear()
            elif plain and self._is_inside(parent):
                checked_folders.add(parent)

    def _is_inside(self, path: str) -> bool:
        return (self._folder / path).resolve().is_relative_to(self._folder)

    def _write_new(self, member: tarfile.TarInfo) -> bool:
        """False where anything has that name already, be it a link."""
        path = os.path.join(self._folder, member.name)
        stream, copy = self._tar.fileobj, tarfile.copyfileobj  # type: ignore[attr-defined]
        try:
            with open(path, "xb", buffering=_PIECE_BYTES) as file:
                stream.seek(member.offset_data)
                copy(stream, file, member.size, tarfile.ReadError, _PIECE_BYTES)
        except FileExistsError:
            return False
        self._tar.chmod(member, path)
        self._tar.utime(member, path)
        return True
