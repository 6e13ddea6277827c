"""These tests run in Windows' Python, where the fake driver is in System32 already."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import Result

from . import world

CONDA = str(Path(sys.prefix, "Scripts/conda.exe"))


@pytest.fixture(scope="session")
def fake_driver():
    if sys.platform != "win32":
        pytest.fail("Run these tests through scripts/wine.py.")
    return Path(os.environ["SYSTEMROOT"], "System32")


@pytest.fixture(autouse=True)
def profile(home, monkeypatch):
    for name in [each for each in os.environ if each.startswith(("UV_", "SSL_", "SHELL"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("USERPROFILE", str(home))
    for name in ("LOCALAPPDATA", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(home / "Local"))
    monkeypatch.setenv("UV_CACHE_DIR", str(home / "uv"))


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    return world.installable(tmp_path_factory.mktemp("packages"))


def run(*argv, status=0, input="", **variables):
    environ = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    words = [*map(str, argv)]
    result = Result(
        subprocess.run(words, input=input, env=environ, capture_output=True, text=True, timeout=900)
    )
    assert result.status == status, repr(result)
    return result


@pytest.fixture
def conda():
    return lambda *arguments, **options: run(CONDA, *arguments, **options)


def wait_for(condition):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)
