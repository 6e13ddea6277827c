"""Changes and undos while a program, such as Jupyter, runs from the environment."""

import contextlib
import subprocess
import sys
import threading

import pytest
from conftest import installed, snapshot
from support.channels import PYTHON, wheel

from conda_gpu.sync.journal import Journal
from conda_gpu.sync.undo import PackageChange
from conda_gpu.system.files import write_unshared

from .conftest import wait_for
from .world import SITE, library

pytestmark = pytest.mark.windows
OLD = (f"python={PYTHON}.0", "tool=1", "--pip", "native==1.0")
NEW = (f"python={PYTHON}.1", "tool=2", "--pip", "native==2.0")
LOADED = ("Library/bin/tool.dll", f"{SITE}/native/native.dll")


@pytest.fixture
def made(create, machine, env, tmp_path):
    machine("A100")
    for version in ("1.0", "2.0"):
        files = {"native/__init__.py": "", "native/native.dll": library(version)}
        wheel(tmp_path / "pypi/native", "native", version, files=files, tag="py3-none-win_amd64")
    create("cupy", *OLD)
    return contents(env)


def contents(prefix):
    """Without Python's bytecode, and without what waits to be deleted."""
    files = snapshot(prefix)
    return {
        name: files[name]
        for name in files
        if not name.startswith(".conda-gpu") and not name.endswith(".pyc")
    }


@contextlib.contextmanager
def kernel(env):
    """The environment's Python, with a DLL of conda's and one of a wheel's loaded."""
    code = (
        "import ctypes, sys; [*map(ctypes.CDLL, sys.argv[1:])]; print(flush=True); print(input())"
    )
    argv = [env / "python.exe", "-c", code, *(env / each for each in LOADED)]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        with pytest.raises(PermissionError):
            (env / LOADED[0]).unlink()
        yield
        assert process.communicate(b"alive\n")[0].strip() == b"alive"


def test_a_failed_change_is_undone_and_a_good_one_is_made(made, gpu, shop, env):
    install = ("install", "-y", "-n", "env", "-c", shop)
    with kernel(env):
        assert "undone" in gpu(*install, "breaker", *NEW, status=1).text
        assert contents(env) == made
        gpu(*install, *NEW)
        assert [(env / each).read_bytes() for each in LOADED] == [library("2.0")] * 2
    with Journal(env).locked():
        pass
    assert not (env / ".conda-gpu").exists()


def test_a_killed_change_is_undone(made, create, gpu, shop, env, home):
    install = ["gpu", "install", "-y", "-n", "env", "-c", shop, "hanger", *NEW]
    # Killing conda.exe would leave the Python that it starts.
    with subprocess.Popen([sys.executable, "-m", "conda", *install]) as process:
        wait_for(lambda: (home / "verifying").exists() or process.poll() is not None)
        process.kill()
    assert installed(env)["tool"] == "2.0 0"
    with kernel(env):
        assert gpu("verify", "-n", "env", "--json", status=2).codes == ["unfinished"]
        assert "was undone" in create("tool", status=2).text
        assert contents(env) == made


def test_a_failed_replacement_is_undone(made, create, env):
    with kernel(env):
        create("--force", "cupy", "breaker", status=1)
    assert contents(env) == made


def test_an_undo_passes_over_an_open_file_that_has_not_changed(env):
    (env / "share").mkdir(parents=True)
    for name in ("open", "closed"):
        (env / "share" / name).write_text("old")
    before = contents(env)
    with (env / "share/open").open():
        for _ in range(2):
            with (
                pytest.raises(KeyboardInterrupt),
                Journal(env).locked() as journal,
                journal.changing(),
            ):
                journal.record([PackageChange("", paths=["share/open", "share/closed"])])
                write_unshared(env / "share/closed", "new")
                raise KeyboardInterrupt
            assert contents(env) == before


def test_a_rename_waits_for_a_scanner(tmp_path):
    path = tmp_path / "scanned"
    path.write_text("old")
    threading.Timer(0.5, path.open().close).start()
    write_unshared(path, "new")
    assert path.read_text() == "new"
