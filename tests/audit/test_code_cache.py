"""The GPU code of a large library is read once, for all of its links and copies."""

import os
import shutil
from pathlib import Path

import pytest
from support.binaries import elf, fatbin

from conda_gpu.audit import binary

TARGETS = ("80 90a +90", "75")


def large(name, *targets, seconds=10**9):
    Path(name).write_bytes(elf(fatbin(*targets, isa=(8, 4)) + bytes(2**23)))
    os.utime(name, (seconds, seconds))
    return Path(name)


def entries():
    return list(Path.home().glob(".cache/conda-gpu/gpu-code-*/*"))


def test_a_copy_gets_the_same_answer_without_being_read(monkeypatch):
    first = binary.gpu_code(large("first", *TARGETS))
    monkeypatch.delattr(binary, "read_containers")
    assert binary.gpu_code(Path(shutil.copy2("first", "second"))) == first


def test_another_library_of_the_same_size_and_time_is_read():
    assert binary.gpu_code(large("library", "80")) != binary.gpu_code(large("library", "90"))


def test_a_library_that_was_damaged_since_is_read_again():
    binary.gpu_code(large("library", *TARGETS))
    with open("library", "r+b") as file:
        file.seek(2**22)
        file.write(b"damage")
    with pytest.raises(binary.Unreadable):
        binary.gpu_code(Path("library"))


@pytest.mark.parametrize(
    "text", ["", "[]", "7", '[[["x"], 1]]', '[[[[1, "", 2]], 1]]', "[[[], null]]"]
)
def test_a_damaged_entry_is_passed_over(text):
    first = binary.gpu_code(large("library", *TARGETS))
    (entry,) = entries()
    entry.write_text(text)
    assert binary.gpu_code(Path("library")) == first


def test_a_cache_that_cannot_be_written_is_done_without():
    shutil.rmtree(Path.home() / ".cache", ignore_errors=True)
    (Path.home() / ".cache").write_text("")
    assert binary.gpu_code(large("library", *TARGETS)).total() == 2
