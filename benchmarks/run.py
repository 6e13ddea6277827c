"""Times conda-gpu beside its peers in one run, and prints a Markdown table.

    python3 scripts/run.py python benchmarks/run.py [PART ...]

It needs Linux, the network and 40 GB of disk. Peers get the same specs plus conda-gpu's pins, so
that they install the same builds. No GPU is used: the audit is timed, and the smoke tests are not.
"""

from __future__ import annotations

import multiprocessing
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import large_index
from commands import commands
from creates import environment, with_wheels
from links import links
from timing import row, timed
from tools import DRIVER, FORGE, GPU, TARGET, output, pins
from wheels import wheels

SOURCE = Path(__file__).resolve().parents[1] / "conda_gpu"


def index() -> None:
    specs = ["pytorch", *pins("pytorch")]
    writer = multiprocessing.get_context("fork").Process(
        target=large_index.write, args=(Path("served"),)
    )
    writer.start()  # apart, since a child's peak memory starts from its parent's
    writer.join()
    with large_index.serving(Path("served")) as url:
        for kind in ("whole", "sharded"):
            create = [
                "create",
                "--dry-run",
                "-n",
                "x",
                "--override-channels",
                "-c",
                f"{url}/{kind}/conda-forge",
            ]
            ours = timed([*GPU, *create, "pytorch", *TARGET])
            row(
                f"plan, tenfold index, {kind}",
                ours,
                {"conda": timed(["conda", *create, *specs], DRIVER)},
            )


PARTS = {
    "links": links,
    **{name: partial(environment, name) for name in ("numba", "cupy", "pytorch")},
    "pip": with_wheels,
    "commands": commands,
    "index": index,
    "wheels": wheels,
}


def main(parts: list[str]) -> None:
    if not set(parts) <= PARTS.keys():
        sys.exit(f"The parts are: {' '.join(PARTS)}")
    with tempfile.TemporaryDirectory(prefix="conda-gpu-benchmark-") as scratch:
        os.chdir(scratch)
        os.environ.update(
            CONDA_PKGS_DIRS=f"{scratch}/pkgs",
            CONDA_REGISTER_ENVS="false",
            PIXI_CACHE_DIR=f"{scratch}/cache/pixi",
            XDG_CACHE_HOME=f"{scratch}/cache",
            PIP_CACHE_DIR=f"{scratch}/cache/pip",
            UV_CACHE_DIR=f"{scratch}/cache/uv",
        )
        output(sys.executable, "-m", "compileall", "-q", SOURCE)
        peers = ["micromamba", "pixi", "cuda-cuobjdump"]
        output("conda", "create", "-qy", "-p", "./tools", *FORGE, *peers)
        print("| Job | conda-gpu | Beside it |\n|---|---|---|", flush=True)
        for part in parts or PARTS:
            PARTS[part]()


if __name__ == "__main__":
    main(sys.argv[1:])
