"""Runs a command in the development environment, which it first sets up in .conda-gpu/.

    python3 scripts/run.py conda gpu --help
    python3 scripts/run.py pytest -n auto

It uses micromamba, mamba or conda where one is on PATH, and otherwise py-rattler from PyPI.
CONDA_GPU_CONDA=26.5 selects that release of conda in place of the newest.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HOME = ROOT / ".conda-gpu"
RUNTIME = ["nvidia-ml-py", "pefile", "py-rattler", "pyelftools", "conda-package-streaming>=0.13"]
TOOLS = [
    "conda-index",
    "editables",
    "hatchling",
    "hypothesis",
    "mypy",
    "numpy",
    "pip",
    "pytest",
    "pytest-xdist",
    "ruff",
]
RATTLER = """
import asyncio, os, sys, rattler
async def main(prefix, *specs):
    here = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=here)
    await rattler.install(records, prefix, show_progress=False)
    open(os.path.join(prefix, "conda-meta", "history"), "a").close()
asyncio.run(main(*sys.argv[1:]))
os._exit(0)  # py-rattler can crash while Python shuts down
"""


def step(*argv: object) -> None:
    if subprocess.run([str(each) for each in argv], stdout=sys.stderr).returncode:
        sys.exit(f"Setting up failed at: {argv[0]}")


def create(prefix: Path, specs: list[str]) -> None:
    if tool := next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None):
        step(
            tool, "create", "-qy", "-p", prefix, "--override-channels", "-c", "conda-forge", *specs
        )
        return
    step(sys.executable, "-m", "venv", HOME / "rattler")
    python = HOME / "rattler" / ("Scripts" if os.name == "nt" else "bin") / "python"
    step(python, "-m", "pip", "install", "-q", "py-rattler")
    step(python, "-c", RATTLER, prefix, *specs)


def main(command: list[str]) -> int:
    version = os.environ.get("CONDA_GPU_CONDA")
    prefix = HOME / f"conda-{version or 'newest'}"
    # The tests build a fake driver library.
    compiler = ["gcc"] if sys.platform == "linux" and not shutil.which("cc") else []
    specs = [f"conda={version}" if version else "conda>=26.5", *RUNTIME, *TOOLS, *compiler]
    folders = (
        [prefix, prefix / "Library/bin", prefix / "Scripts"]
        if os.name == "nt"
        else [prefix / "bin"]
    )
    stamp = prefix / "specs.txt"
    if not stamp.exists() or stamp.read_text() != " ".join(specs):
        print(f"Setting up {prefix}", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)
        create(prefix, specs)
        python = folders[0] / "python"
        step(
            python,
            "-m",
            "pip",
            "install",
            "-q",
            "--root-user-action=ignore",
            "--no-deps",
            "--no-build-isolation",
            "-e",
            ROOT,
        )
        subprocess.run(
            [
                python,
                "-m",
                "compileall",
                "-qq",
                "-j0",
                ROOT / "conda_gpu",
                *prefix.glob("lib/python3.1?"),
            ],
            stdout=sys.stderr,
        )
        stamp.write_text(" ".join(specs))
    os.environ["PATH"] = os.pathsep.join([*map(str, folders), os.environ["PATH"]])
    return subprocess.call([shutil.which(command[0]) or command[0], *command[1:]])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
