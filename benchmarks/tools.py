"""The commands that the benchmarks share. They run in a scratch folder, which holds `tools`."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from pathlib import Path

GPU = ["conda", "gpu"]
TARGET = ["--gpu", "H100", "--driver", "580"]
FORGE = ["--override-channels", "-c", "conda-forge"]
DRIVER = {"CONDA_OVERRIDE_CUDA": "13.0"}
PIXI, PIXI_PROJECT = "tools/bin/pixi", ["--manifest-path", "pixi/pixi.toml"]


def output(*argv: object) -> str:
    return subprocess.run(
        [str(each) for each in argv], check=True, capture_output=True, text=True
    ).stdout


def clear(*names: str) -> None:
    for name in names:
        shutil.rmtree(name, ignore_errors=True)
    os.sync()


def pins(name: str) -> list[str]:
    return json.loads(output(*GPU, "create", "-d", "--json", name, *FORGE, *TARGET))["pins"]


def creators(name: str, channel: str = "conda-forge") -> dict[str, list[str]]:
    """Each tool's command that creates the same environment."""
    specs = [name, *pins(name)]
    clear("pixi")
    Path("pixi").mkdir()
    Path("pixi/pixi.toml").write_text(
        f'[workspace]\nchannels = ["{channel}"]\nplatforms = ["linux-64"]\n'
        '[system-requirements]\ncuda = "13.0"\n'
    )
    output(PIXI, "add", "--no-install", *PIXI_PROJECT, *specs)
    create = ["create", "-qy", "-p", os.path.abspath("env"), "--override-channels", "-c", channel]
    return {
        "conda-gpu": [*GPU, *create, name, *TARGET],
        "pixi": [PIXI, "install", *PIXI_PROJECT],
        "micromamba": ["tools/bin/micromamba", *create, *specs],
        "conda": ["conda", *create, *specs],
    }


def remove_environments() -> None:
    clear("env", "pixi/.pixi")


def start_anew() -> None:
    """With the caches kept."""
    for name in ("pixi/pixi.lock", "environment.yml"):
        Path(name).unlink(missing_ok=True)
    remove_environments()


def start_cold() -> None:
    clear("pkgs", "cache")
    start_anew()
