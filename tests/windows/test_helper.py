"""With no recent conda beside it, conda-gpu.exe sets one up and hands over to it."""

import sys
import threading
import time
from pathlib import Path

import pytest
from support.helpers import recent_conda

from conda_gpu.bootstrap.helper import Helper, needed_specs
from conda_gpu.bootstrap.prefixes import make_ready, python_in

from .conftest import CONDA, run
from .world import BASE, SITE, python_files

pytestmark = pytest.mark.windows
EXECUTABLE = Path(sys.prefix, "Scripts/conda-gpu.exe")


@pytest.mark.parametrize(
    ("hide", "users_conda"),
    [("sys.modules['conda'] = None", ""), ("__import__('conda').__version__ = '24.1.2'", CONDA)],
    ids=["own installer", "old conda"],
)
def test_the_first_run_sets_up_and_the_second_hands_over(tmp_path, monkeypatch, hide, users_conda):
    for_wine = (BASE / SITE / "sitecustomize.py").read_text()
    (tmp_path / "sitecustomize.py").write_text(f"{for_wine}import sys\n{hide}")
    monkeypatch.setenv("CONDA_EXE", users_conda)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    recent_conda(tmp_path / "mirror/conda-forge", "win-64", python_files())
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", (tmp_path / "mirror").as_uri())
    first = run(EXECUTABLE, "info", "-y", "--gpu", "A100", "--driver", "550")
    assert "A100" in first.out
    assert Helper(needed_specs()).is_ready
    second = run(EXECUTABLE, "verify", "-n", "absent", "--json", status=2)
    assert second.codes == ["no-environment"]


def test_a_second_set_up_waits_for_the_first(tmp_path):
    prefix, started = tmp_path / "helper", []

    def set_up():
        started.append(prefix)
        time.sleep(1)
        prefix.mkdir()
        python_in(prefix).touch()

    arguments = (prefix, "stamp", set_up, tmp_path / "lock")
    first = threading.Thread(target=make_ready, args=arguments)
    first.start()
    make_ready(*arguments)
    first.join()
    assert started == [prefix]
