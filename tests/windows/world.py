"""A win-64 channel whose Python runs, and whose libraries load."""

import sys
from pathlib import Path

from support.binaries import fatbin, pe
from support.channels import PYTHON, Channel
from support.worlds import CUPY

BASE = Path(sys.prefix)
SITE = "Lib/site-packages"


def python_files(build=0):
    """The real program and its DLL. The library and NumPy are those that run the tests."""
    names = ("python.exe", f"python{PYTHON.replace('.', '')}.dll", "python3.dll")
    files = {name: (BASE / name).read_bytes() + bytes(build) for name in names}
    libraries = f"import os; os.add_dll_directory({str(BASE / 'Library/bin')!r})"
    return {
        **files,
        "pyvenv.cfg": f"home = {BASE}\ninclude-system-site-packages = false\n",
        f"{SITE}/borrowed.pth": f"{BASE / SITE}\n{libraries}\n",
        "Scripts/README.txt": "",
    }


def library(version):
    """Windows ignores what follows a DLL's last section."""
    return (BASE / "vcruntime140.dll").read_bytes() + version.encode()


def installable(path):
    c = Channel(path / "conda-forge", "win-64")
    for build in (0, 1):
        c.add(f"python {PYTHON}.{build}", files=python_files(build))
    c.add("pip 26.2", "python", files={})
    for cuda in ("12.9", "13.0"):
        c.add(f"cuda-version {cuda}", constrains=[f"__cuda >={cuda[:2]}"], files={})
    for version, major, code in (("13.1.0", 12, "60 70 80 90 +90"), ("14.5.0", 13, "75 80 90 120")):
        files = {
            f"{SITE}/cupy/__init__.py": CUPY,
            f"{SITE}/cupy/cub.pyd": pe(fatbin(code), [f"cublas64_{major}.dll"]),
            f"Library/bin/nvrtc64_{major}0_0.dll": pe(),
            f"Library/bin/cublas64_{major}.dll": pe(),
            "etc/conda/activate.d/cupy.bat": "@set ACTIVATED=yes\n",
        }
        c.add(f"cupy {version}", "python", f"cuda-version {major}.*", files=files)
    for version in ("1.0", "2.0"):
        files = {"Library/bin/tool.dll": library(version), "share/tool.txt": version}
        c.add(f"tool {version}", files=files)
    files = {"site-packages/greeter.py": "def main():\n    print('hello')\n"}
    c.add(
        "greeter 1.0", "python", noarch="python", files=files, entry_points=["greet = greeter:main"]
    )
    c.add("breaker 1.0", files={"etc/conda/activate.d/z.bat": "@set FAKE_CUPY=wrong\n"})
    hanging = '@set FAKE_CUPY=hang\n@set "FAKE_LOG=%USERPROFILE%\\verifying"\n'
    c.add("hanger 1.0", files={"etc/conda/activate.d/z.bat": hanging})
    for name in ("openmp", "intel-openmp"):
        c.add(f"{name} 1.0", files={})
    return c.write()
