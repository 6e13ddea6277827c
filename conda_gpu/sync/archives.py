"""Unpacking a conda package, which may not have been checked yet, into one folder alone."""

from __future__ import annotations

import io
import os
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from conda_package_streaming.extract import extract_stream
from conda_package_streaming.package_streaming import stream_conda_component

from ..model.codes import Code
from ..model.errors import GpuError
from ..model.findings import Finding
from .workers import Cancelled, Tick

#: The libraries' defaults of 8 and 10 kB take a third longer.
_READ_BYTES, _COPY_BYTES = 2**18, 2**16


def unpack_archive(name: str, file: IO[bytes], folder: Path, tick: Tick) -> None:
    """`name` is the archive's file name."""
    try:
        for part in ("pkg", "info") if name.endswith(".conda") else ("pkg",):
            extract_stream(_members(name, _Watched(file, tick), part, folder), folder)
    except Cancelled:
        raise
    except Exception as error:  # zip, zstd, bz2 and tar each have errors of their own
        if isinstance(error, OSError) and error.errno:
            raise
        message = f"{name} cannot be unpacked: {error}."
        raise GpuError(Finding(Code.DOWNLOAD_FAILED, message)) from error


class _Watched:
    """Lets a long unpacking be cancelled."""

    def __init__(self, file: IO[bytes], tick: Tick) -> None:
        self._file, self._tick = file, tick

    def read(self, size: int = -1) -> bytes:
        self._tick.check()
        return self._file.read(size)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


class _Zip(zipfile.ZipFile):
    def open(self, name: Any, *arguments: Any, **options: Any) -> Any:
        del name.CRC  # the whole archive's hash is checked
        member: Any = super().open(name, *arguments, **options)
        return io.BufferedReader(member, _READ_BYTES)


def _members(name: str, file: Any, part: str, folder: Path) -> Iterator[tuple[Any, Any]]:
    zipped = _Zip(file) if name.endswith(".conda") else None
    for tar, member in stream_conda_component(name, file, part, zf=zipped):
        tar.copybufsize = tar.fileobj.bufsize = _COPY_BYTES
        yield _Confined(tar, folder), member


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
            with open(path, "xb", buffering=_COPY_BYTES) as file:
                stream.seek(member.offset_data)
                copy(stream, file, member.size, tarfile.ReadError, _COPY_BYTES)
        except FileExistsError:
            return False
        self._tar.chmod(member, path)
        self._tar.utime(member, path)
        return True
