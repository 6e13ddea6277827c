"""Plans and creates straight from conda-forge and PyPI."""

from __future__ import annotations

import json
import os
from pathlib import Path

from timing import Timing, alternating, row, timed, together
from tools import (
    DRIVER,
    FORGE,
    GPU,
    PIXI,
    PIXI_PROJECT,
    TARGET,
    creators,
    output,
    remove_environments,
    start_anew,
    start_cold,
)

_ONLY_FORGE = ["env", "CONDA_CHANNELS=conda-forge"]


def environment(name: str) -> None:
    tools = creators(name)
    start_cold()
    cold, warm = {}, {}
    for tool, argv in tools.items():
        if tool != "pixi":  # the others would share one cache
            start_cold()
        cold[tool] = timed(argv, DRIVER, 1, start_anew)
        warm[tool] = timed(argv, DRIVER, 1 if tool == "micromamba" else 3, start_anew)
        if tool == "conda-gpu":
            warm["executable"] = timed(executable(argv), DRIVER, 3, start_anew)
        if tool == "pixi":
            _from_locks(name)
    plans = {tool: [*argv, "--dry-run"] for tool, argv in tools.items()}
    plans |= {"pixi": [PIXI, "lock", *PIXI_PROJECT], "executable": executable(plans["conda-gpu"])}
    planned = {tool: timed(argv, DRIVER, 5, start_anew) for tool, argv in plans.items()}
    for job, timings in {"plan": planned, "cold create": cold, "warm create": warm}.items():
        row(f"{job}, {name}", timings.pop("conda-gpu"), timings)


def executable(argv: list[str]) -> list[str]:
    return ["conda-gpu", *argv[len(GPU) :]]


def _from_locks(name: str) -> None:
    """With conda-gpu's and pixi's caches warm, and pixi's lock written."""
    Path("conda-lock.yml").unlink(missing_ok=True)
    Path("asked.yml").write_text(json.dumps({"dependencies": [name]}))
    output(*GPU, "lock", "-f", "asked.yml", *FORGE, *TARGET)
    ours = [*GPU, "create", "-qy", "-p", os.path.abspath("env"), "-f", "conda-lock.yml"]
    commands = {
        "conda-gpu": ours,
        "executable": executable(ours),
        "pixi": [PIXI, "install", "--frozen", *PIXI_PROJECT],
    }
    timings = alternating(commands, DRIVER, 3, remove_environments)
    start_up = timed(["conda", "list", "-p", "./tools", "pixi"], runs=5)
    timings["pixi and conda's start-up"] = together(timings["pixi"], start_up)
    row(f"warm create from a lock, {name}", timings.pop("conda-gpu"), timings)
    Path("conda-lock.yml").unlink()


def with_wheels() -> None:
    """conda-gpu's time includes its load check."""
    wanted, conda = "sentence-transformers", ["python=3.12", "pip"]
    file = {"channels": ["conda-forge"], "dependencies": [*conda, {"pip": [wanted]}]}
    Path("pip.yml").write_text(json.dumps(file))
    place = ["-qy", "-p", os.path.abspath("env")]
    both = f'conda create "$@" && uv pip install -p env/bin/python --compile-bytecode {wanted}'
    tools = {
        "conda-gpu": [*GPU, "create", *place, "-f", "pip.yml", *TARGET],
        "conda env create": [*_ONLY_FORGE, "conda", "env", "create", *place, "-f", "pip.yml"],
        "conda and uv": ["sh", "-c", both, "sh", *place, *FORGE, *conda],
    }
    cold: dict[str, Timing] = {}
    warm: dict[str, Timing] = {}
    for tool, argv in tools.items():
        cold[tool] = timed(argv, DRIVER, 1, start_cold)
        warm[tool] = timed(argv, DRIVER, 3 if tool == "conda-gpu" else 1, start_anew)
    uncompiled = [each.replace(" --compile-bytecode", "") for each in tools["conda and uv"]]
    warm["the same, with no bytecode"] = timed(uncompiled, DRIVER, 1, start_anew)
    for job, timings in {"cold": cold, "warm": warm}.items():
        row(f"{job} create, {wanted}", timings.pop("conda-gpu"), timings)
    start_cold()
