"""A command loads only the layers that it uses: imports are much of a short command's time."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

TARGET = ("--gpu", "H100", "--driver", "580")


def imported(program, *arguments):
    argv = [Path(sys.executable).with_name(program), *arguments]
    environ = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run(argv, env=environ, capture_output=True, text=True, check=True)
    return re.findall(r"(?m)^import time:.*\| +(\S+)$", done.stderr)


@pytest.mark.parametrize("arguments", [("--version",), ("info", *TARGET)])
def test_a_command_without_packages_loads_nothing_for_them(arguments):
    layers = tuple(f"conda_gpu.{each}" for each in ("audit", "resolve", "sync", "smoke", "export"))
    assert [each for each in imported("conda", "gpu", *arguments) if each.startswith(layers)] == []


def test_the_executable_builds_no_parsers_for_condas_commands():
    """Those load the file formats of every plugin."""
    assert "conda_lockfiles.conda_lock.v1" not in imported("conda-gpu", "info", *TARGET)
