"""Runs Windows' Python under Wine, with conda and this checkout's conda-gpu.

    python3 scripts/wine.py -m pytest -m windows tests/windows
    python3 scripts/wine.py -m conda gpu info

It first sets them up in .conda-gpu/windows, with the fake driver.
It needs wine, micromamba and mingw's compiler on PATH.
"""

from __future__ import annotations

import hashlib
import os
import select
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from run import HOME, ROOT, environment, requirements, step

FOLDER = HOME / "windows"
BASE = FOLDER / "base"
SITE = BASE / "Lib/site-packages"
SYSTEM32 = FOLDER / "wine/drive_c/windows/system32"
DRIVER = ROOT / "tests/support/driver.c"
COMPILER = "x86_64-w64-mingw32-gcc"
PACKAGES = ["python=3.14", "conda", "editables", "hatchling", "hypothesis", "pip", "pytest"]
#: A channel's newest conda for win-64 may be too old. These are pure Python.
FROM_LINUX = ("conda", "conda_libmamba_solver")

#: Wine 8 lacks the system calls behind these two.
SITECUSTOMIZE = "import _winapi, os\nos.getppid = lambda: 0\ndel _winapi.CopyFile2\n"
#: It also lacks the source of random numbers that Rust's programs use.
BCRYPTPRIMITIVES = """
#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID, ULONG);
BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) { return SystemFunction036(data, size); }
"""
#: WMI, the debugger, .NET, the browser, menus and the desktop. The desktop would inherit the pipes
#: of the first program that wants it, and that program's parent would wait on them forever.
DISABLED = ("wbemprox", "winedbg.exe", "mscoree", "mshtml", "winemenubuilder.exe", "explorer.exe")
VARIABLES = {
    "WINEPREFIX": str(FOLDER / "wine"),
    "WINEPATH": f"Z:{BASE};Z:{BASE}/Library/bin;Z:{BASE}/Scripts",
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": f"{','.join(DISABLED)}=d;ucrtbase=n,b",
    "LC_ALL": "C.UTF-8",
}


def python(*arguments: object) -> int:
    """Its output comes through a pipe, since under Wine it cannot start on a file of Linux's."""
    argv = ["wine", *map(str, (BASE / "python.exe", *arguments))]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(argv, **streams) as child:
        # The pipe may never close: Wine's services and the orphans of a kill hold it too.
        while True:
            has_ended = child.poll() is not None
            output = child.stdout.read1() if select.select([child.stdout], [], [], 0.1)[0] else b""
            sys.stdout.buffer.write(output)
            sys.stdout.flush()
            if has_ended and not output:
                return child.returncode


def install_conda(linux: Path) -> None:
    os.environ["CONDA_OVERRIDE_WIN"] = "10"
    options = ["--platform=win-64", "--always-copy", "--override-channels", "--channel=conda-forge"]
    step("micromamba", "create", "--yes", "--quiet", "--prefix", BASE, *options, *PACKAGES)
    del os.environ["CONDA_OVERRIDE_WIN"]
    for name in FROM_LINUX:
        for pattern in (name, f"{name}-*-info"):
            for old in SITE.glob(pattern):
                shutil.rmtree(old)
            for new in linux.glob(f"lib/python3.1?/site-packages/{pattern}"):
                shutil.copytree(new, SITE / new.name, ignore=shutil.ignore_patterns("*.pyc"))
    next(BASE.glob("conda-meta/conda-[0-9]*.json")).unlink()  # it names the replaced release
    (BASE / "DLLs/_wmi.pyd").unlink()  # Python does without it, and under Wine it is slow
    (SITE / "sitecustomize.py").write_text(SITECUSTOMIZE)


def prepare_wine(scratch: Path) -> None:
    step("wine", "winecfg", "-v", "win10")
    shutil.copy(BASE / "ucrtbase.dll", SYSTEM32)  # Wine's own C runtime is not whole
    source = scratch / "random.c"
    source.write_text(BCRYPTPRIMITIVES)
    step(COMPILER, "-shared", source, "-ladvapi32", "-o", SYSTEM32 / "bcryptprimitives.dll")
    for name in ("nvml.dll", "nvcuda.dll"):
        step(COMPILER, "-shared", DRIVER, "-o", SYSTEM32 / name)


def install_conda_gpu(linux: Path, scratch: Path) -> None:
    """Linux's pip downloads, since it has this machine's settings for the network."""
    download = [linux / "bin/python", "-m", "pip", "download", "-qq", "--no-deps", "-d", scratch]
    step(
        *download, "--platform=win_amd64", "--python-version=3.14", *requirements("newest"), "numpy"
    )
    install = ["-m", "pip", "--isolated", "install", "-q", "--no-deps", "--no-index"]
    wheels = [f"Z:{each}" for each in scratch.glob("*.whl")]
    if python(*install, *wheels, "--no-build-isolation", "-e", f"Z:{ROOT}"):
        sys.exit("Setting up failed at: pip")


def set_up() -> None:
    """Afresh, whenever what it is made from has changed."""
    linux = environment("newest")
    sources = [Path(__file__), DRIVER, linux / "specs.txt"]
    stamp = hashlib.sha256(b"".join(each.read_bytes() for each in sources)).hexdigest()
    done = FOLDER / "stamp"
    if done.exists() and done.read_text() == stamp:
        return
    print(f"Setting up {FOLDER}", file=sys.stderr)
    subprocess.run(["wineserver", "--kill"], capture_output=True)  # this folder's, if it runs
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        install_conda(linux)
        prepare_wine(Path(scratch))
        install_conda_gpu(linux, Path(scratch))
    done.write_text(stamp)


def main(arguments: list[str]) -> int:
    for program in ("wine", "micromamba", COMPILER):
        if not shutil.which(program):
            sys.exit(f"There is no {program} on PATH. .ci/run shows how to install it.")
    os.environ.update(VARIABLES)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # without bytecode, a command is much slower
    set_up()
    return python(*arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
