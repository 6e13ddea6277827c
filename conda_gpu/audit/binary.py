"""One library or program, ELF or PE: its GPU code, and what it asks the loader for.

Every function here raises Unreadable.
"""

from __future__ import annotations

import mmap
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from ..model.versions import CudaVersion, Version
from . import elf
from .code_cache import cached_containers
from .elf import Elf, Import, VersionNeed
from .fatbin import Containers, Unreadable, read_containers
from .memory import once_per_file

_PE_MAGIC = b"MZ"
_LINKER_SCRIPT = re.compile(rb"\s*(/\*|INPUT|GROUP|OUTPUT_FORMAT)")
#: Section names, for ELF and then for PE.
_GPU_CODE = (b".nv_fatbin", b"__nv_relfatbin", b".nv_fatb", b"__nv_rel")
_CONSTANTS = (b".rodata", b".rdata")
_ELF_NAME = re.compile(rb"lib(?:cu|nv|nccl)\w{0,40}\.so(?:\.\d{1,3}){0,3}")
_PE_NAME = re.compile(rb"cu[a-zA-Z_]{1,40}64_\d{1,3}\.dll")
_RELEASE = re.compile(rb"Cuda compilation tools, release (\d{1,2}\.\d{1,2}), V")
_BLOCK, _OVERLAP = 2**22, 128
#: In bytes of GPU code.
_WORTH_CACHING = 2**23


@dataclass(frozen=True)
class Links:
    needed: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()
    glibc: Version | None = None
    versions_needed: tuple[VersionNeed, ...] = ()
    versions_defined: frozenset[str] = frozenset()
    executable_stack: bool = False


def is_binary(path: Path) -> bool:
    """Whether a program is compiled, and not a script."""
    with _opened(path) as file:
        start = file.read(len(elf.MAGIC))
    return start == elf.MAGIC or (start.startswith(_PE_MAGIC) and path.suffix.lower() == ".exe")


def gpu_code(path: Path) -> Containers:
    with _opened(path) as file:
        spans = _spans(file, _GPU_CODE)

        def read() -> Containers:
            return sum((read_containers(file, *span) for span in spans), Counter())

        if sum(end - start for start, end in spans) < _WORTH_CACHING:
            return read()
        return cached_containers(file, read)


@once_per_file
def links(path: Path) -> Links:
    with _opened(path) as file:
        if _is_pe(file):
            return _pe_links(file)
        parsed = _elf(file)
        return _elf_links(parsed) if parsed else Links()


def imports(path: Path) -> list[Import]:
    with _opened(path) as file:
        parsed = _elf(file)
        return parsed.imports() if parsed else []


def exports(path: Path) -> Iterator[bytes]:
    with _opened(path) as file:
        if parsed := _elf(file):
            yield from parsed.exports()


@once_per_file
def exported(path: Path, names: frozenset[bytes]) -> frozenset[bytes]:
    """Those of the symbols that it defines."""
    with _opened(path) as file:
        parsed = _elf(file)
        return names.intersection(parsed.exports()) if parsed else frozenset()


@once_per_file
def named_libraries(path: Path) -> list[str]:
    """The names of CUDA's libraries among its constants, which it may open at run time."""
    with _opened(path) as file:
        found = _search(file, _PE_NAME if _is_pe(file) else _ELF_NAME)
        return sorted({each[0].decode() for each in found})


@once_per_file
def compiler_release(path: Path) -> CudaVersion | None:
    """The toolkit that one of NVIDIA's compilers says it is from."""
    with _opened(path) as file:
        found = next(_search(file, _RELEASE), None)
        return CudaVersion.parse(found[1].decode()) if found else None


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    if not path.is_file():
        raise Unreadable("it is a broken link" if path.is_symlink() else "it is not a file")
    try:
        with path.open("rb", buffering=512) as file:
            yield file
    except OSError as error:
        raise Unreadable(str(error.strerror or error)) from error


def _is_pe(file: BinaryIO) -> bool:
    file.seek(0)
    return file.read(2) == _PE_MAGIC


def _elf(file: BinaryIO) -> Elf | None:
    """None for PE, a linker script, or a library for a processor that CUDA does not run on."""
    file.seek(0)
    start = file.read(64)
    if start.startswith(elf.NATIVE):
        return Elf(file)
    other_processor = re.match(elf.MAGIC + rb"[\x01\x02]{2}", start)
    if other_processor or start.startswith(_PE_MAGIC) or _LINKER_SCRIPT.match(start):
        return None
    raise Unreadable("it is damaged or cut short")


def _spans(file: BinaryIO, names: tuple[bytes, ...]) -> list[tuple[int, int]]:
    if _is_pe(file):
        return _pe_spans(file, names)
    parsed = _elf(file)
    return parsed.spans(*names) if parsed else []


def _search(file: BinaryIO, pattern: re.Pattern[bytes]) -> Iterator[re.Match[bytes]]:
    """Through its constants, a block at a time. A match belongs to the block where it starts."""
    for start, end in _spans(file, _CONSTANTS):
        for place in range(start, min(end, file.seek(0, 2)), _BLOCK):
            file.seek(place)
            block = file.read(min(_BLOCK + _OVERLAP, end - place))
            yield from (found for found in pattern.finditer(block) if found.start() < _BLOCK)


def _elf_links(parsed: Elf) -> Links:
    tags = list(parsed.tags())

    def values(kind: int) -> tuple[str, ...]:
        return tuple(each for tag, text in tags if tag == kind for each in text.split(":"))

    needs = tuple(parsed.versions_needed().values())
    glibcs = (re.match(r"GLIBC_(\d.*)", need.name) for need in needs)
    return Links(
        needed=values(elf.NEEDED),
        rpath=values(elf.RPATH),
        runpath=values(elf.RUNPATH),
        glibc=max((Version.parse(found[1]) for found in glibcs if found), default=None),
        versions_needed=needs,
        versions_defined=frozenset(parsed.versions_defined()),
        executable_stack=parsed.executable_stack(),
    )


@contextmanager
def _pe(file: BinaryIO) -> Iterator[Any]:
    import pefile  # slow to import, and needed only for Windows environments

    # Given a file's name, pefile would run the garbage collector for each file.
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            yield pefile.PE(data=data, fast_load=True)
        except Unreadable:
            raise
        except Exception as error:  # on damaged input, it raises nearly anything
            raise Unreadable(f"it is damaged or cut short ({error})") from error


def _pe_spans(file: BinaryIO, names: tuple[bytes, ...]) -> list[tuple[int, int]]:
    with _pe(file) as pe:
        ends = [each.PointerToRawData + each.SizeOfRawData for each in pe.sections]
        if len(ends) < pe.FILE_HEADER.NumberOfSections or max(ends, default=0) > file.seek(0, 2):
            raise Unreadable("it is cut short")
        return [
            (
                each.PointerToRawData,
                each.PointerToRawData + min(each.SizeOfRawData, each.Misc_VirtualSize),
            )
            for each in pe.sections
            if each.Name.rstrip(b"\0") in names
        ]


def _pe_links(file: BinaryIO) -> Links:
    with _pe(file) as pe:
        pe.parse_data_directories(directories=[1], import_dllnames_only=True)
        return Links(tuple(each.dll.decode() for each in getattr(pe, "DIRECTORY_ENTRY_IMPORT", ())))
