"""Detection, create, install, verify and the doctor."""

import os
import subprocess
import sys

import pytest
from conftest import installed
from support.channels import wheel

from conda_gpu.target.detect import detect

from .conftest import run, wait_for
from .world import SITE

pytestmark = pytest.mark.windows


def test_info_asks_nvml_dll(gpu, machine):
    machine("A100", "H100", driver="580.88")
    text = gpu("info").text
    assert "580.88, which supports CUDA 13.0" in text
    assert "GPU 1 NVIDIA H100 80GB HBM3, compute capability 9.0" in text


def test_nvcuda_dll_answers_where_nvml_is_missing(machine):
    machine("V100", cuda=12040, fail="nvmlInitWithFlags=12")
    assert [str(each.capability) for each in detect().machine.gpus] == ["7.0"]


def test_a_driver_that_hangs_is_given_up_on(gpu, machine):
    machine("A100", fail="nvmlInitWithFlags=-1")
    result = gpu("doctor", "--json", status=1, CONDA_PLUGINS_GPU_DRIVER_TIMEOUT=2)
    assert result.codes[0] == "driver-hung"


def test_without_a_driver_the_doctor_points_to_device_manager(gpu):
    assert "Device Manager" in gpu("doctor", status=1).text


def test_create_install_and_verify(create, gpu, machine, shop, env, home):
    machine("V100")
    made = create("cupy", "greeter", "tool=1", "--json", FAKE_LOG=home / "log").json
    assert made["gpu_verified"]
    assert installed(env)["cupy"] == "13.1.0 0"
    assert (home / "log").read_text().split()[1] == "yes"  # its activation script has run
    assert run(env / "Scripts/greet.exe").out == "hello\n"
    assert not (env / ".conda-gpu").exists()

    gpu("install", "-y", "-n", "env", "-c", shop, "tool=2")
    assert (env / "share/tool.txt").read_text() == "2.0"
    assert not (env / ".conda-gpu").exists()

    assert gpu("verify", "-n", "env", "--json").json["gpu_verified"]
    assert not gpu("verify", "-n", "env", "--json", status=1, FAKE_CUPY="wrong").json[
        "gpu_verified"
    ]


def test_a_pip_section_in_a_folder_with_a_space(gpu, machine, shop, tmp_path):
    machine("A100")
    prefix = tmp_path / "Ada Lövelace" / "env"
    files = {
        "app/__init__.py": "import helper\ndef main():\n    print(helper.VERSION)\n",
        "app-1.0.dist-info/entry_points.txt": "[console_scripts]\napp = app:main\n",
    }
    wheel(tmp_path / "pypi/app", "app", "1.0", "helper; sys_platform == 'win32'", files=files)
    wheel(tmp_path / "pypi/helper", "helper", "1.0", tag="py3-none-win_amd64")
    wheel(tmp_path / "pypi/helper", "helper", "2.0", tag="py3-none-manylinux2014_x86_64")
    lines = ["dependencies:", "- cupy", "- pip", "- pip:", "  - app", ""]
    (tmp_path / "work/environment.yml").write_text("\n".join(lines), newline="\r\n")
    made = gpu("create", "-y", "-p", prefix, "-c", shop, "-f", "environment.yml", "--json").json
    assert made["gpu_verified"]
    assert run(prefix / "Scripts/app.exe").out == "1.0\n"

    gpu("remove", "-y", "-p", prefix, "app")
    assert not (prefix / "Scripts/app.exe").exists()
    assert not (prefix / SITE / "app").exists()


def test_the_doctor_finds_what_is_wrong_with_dlls(create, gpu, machine, env):
    import winreg

    machine("A100")
    create("cupy", "openmp", "intel-openmp")
    (env / "Library/bin/cublas64_13.dll").unlink()
    place = r"Software\Microsoft\DirectX\UserGpuPreferences"
    with winreg.CreateKey(winreg.HKEY_CURRENT_USER, place) as key:
        winreg.SetValueEx(key, str(env / "python.exe"), 0, winreg.REG_SZ, "GpuPreference=1;")
        try:
            text = gpu("doctor", "-n", "env", status=1).text
        finally:
            winreg.DeleteValue(key, str(env / "python.exe"))
    assert "cublas64_13.dll" in text
    assert "both install libiomp5md.dll" in text
    assert "on the integrated GPU" in text


def test_a_killed_command_takes_its_children_along(tmp_path):
    """Windows deletes a file only once its last holder has ended."""
    held = tmp_path / "held"
    holder = f"import time; file = open({str(held)!r}, 'w'); time.sleep(900)"
    middle = f"import subprocess, sys; subprocess.call([sys.executable, '-c', {holder!r}])"
    code = (
        "import sys; from conda_gpu.system.processes import Command, run\n"
        f"run(Command([sys.executable, '-c', {middle!r}]), 900)"
    )
    with subprocess.Popen([sys.executable, "-c", code]) as parent:
        wait_for(held.exists)
        parent.kill()
    wait_for(lambda: _can_remove(held))


def _can_remove(path):
    try:
        os.unlink(path)
    except PermissionError:
        return False
    return True
