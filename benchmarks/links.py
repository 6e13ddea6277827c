"""A cold create of CUDA PyTorch, over links on which one connection does not fill the line."""

from __future__ import annotations

import contextlib
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from timing import alternating, row, timed
from tools import DRIVER, FORGE, GPU, TARGET, clear, creators, output, start_cold

#: MB/s for each connection, and in all.
LINKS = {"12 of 120 MB/s": ("12", "120"), "30 of 120 MB/s": ("30", "120"), "no limit": ("inf",) * 2}
CHANNEL = Path("served/conda-forge")
_OF_THE_PREFIX = {"files", "paths_data", "link", "url", "channel", "fn"}


def write_channel() -> None:
    """It holds the planned packages alone, so every tool installs the same ones."""
    start_cold()
    output(*GPU, "create", "-y", "-p", "./env", "pytorch", *FORGE, *TARGET)
    indexes = {
        subdir: {"info": {"subdir": subdir}, "packages": {}, "packages.conda": {}}
        for subdir in ("linux-64", "noarch")
    }
    for subdir in indexes:
        (CHANNEL / subdir).mkdir(parents=True)
    for path in Path("pkgs").glob("*/info/repodata_record.json"):
        record = json.loads(path.read_bytes())
        name, subdir = record["fn"], record["subdir"]
        Path("pkgs", name).rename(CHANNEL / subdir / name)
        section = "packages.conda" if name.endswith(".conda") else "packages"
        indexes[subdir][section][name] = {
            key: record[key] for key in record.keys() - _OF_THE_PREFIX
        }
    for subdir, index in indexes.items():
        (CHANNEL / subdir / "repodata.json").write_text(json.dumps(index))


@contextlib.contextmanager
def serving(each: str, whole: str) -> Iterator[str]:
    argv = [sys.executable, Path(__file__).with_name("slow_server.py"), CHANNEL.parent, each, whole]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f"http://127.0.0.1:{server.stdout.readline().strip()}/{CHANNEL.name}"
        finally:
            server.kill()


def links() -> None:
    write_channel()
    for name, limits in LINKS.items():
        with serving(*limits) as url:
            tools = creators("pytorch", url)
            rivals = {tool: tools.pop(tool) for tool in ("conda-gpu", "pixi")}
            timings = alternating(rivals, DRIVER, 2, start_cold)
            if name == next(iter(LINKS)):  # the others take long, and are behind pixi
                timings |= {
                    each: timed(argv, DRIVER, 1, start_cold) for each, argv in tools.items()
                }
        row(f"cold create, pytorch, {name}", timings.pop("conda-gpu"), timings)
    clear("served")
