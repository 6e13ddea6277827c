"""What lies behind WinError 1114, 126 and 182, and laptops that give Python the wrong GPU."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..audit.inventory import python_of
from ..audit.verdict import Audit
from ..model.codes import Code
from ..model.findings import Finding, listed
from ..model.target import Target
from ..rules.toolkits import R525_TOOLKIT, on_r525

_RUNTIME = ("msvcp140.dll", "vcruntime140_1.dll")
_PREFERENCES = r"Software\Microsoft\DirectX\UserGpuPreferences"


def gpu_preferences() -> dict[str, str]:
    """Windows' per-program graphics settings."""
    if sys.platform != "win32":
        return {}
    import winreg

    try:
        with winreg.OpenKey(winreg.HKEY_CURRENT_USER, _PREFERENCES) as key:
            values = (
                winreg.EnumValue(key, number) for number in range(winreg.QueryInfoKey(key)[1])
            )
            return {name: str(value) for name, value, _ in values}
    except OSError:
        return {}


def windows_findings(
    audit: Audit, target: Target | None, environ: Mapping[str, str], preferences: Mapping[str, str]
) -> Iterator[Finding]:
    contents = audit.contents
    if not contents.inventory.windows or not contents.frameworks:
        return
    names = {package.name for package in contents.inventory.packages}
    if {"intel-openmp", "openmp"} <= names:
        message = "openmp and intel-openmp both install libiomp5md.dll, which causes WinError 182."
        yield Finding(
            Code.WINDOWS_DLL,
            message,
            "Run `conda remove --force openmp`, then `conda install --force-reinstall "
            "intel-openmp`.",
        )
    if system_root := environ.get("SYSTEMROOT"):
        absent = [
            name
            for name in _RUNTIME
            if not contents.find(name) and not Path(system_root, "System32", name).exists()
        ]
        if absent:
            message = (
                f"The Visual C++ runtime is missing ({listed(absent)}), which causes WinError "
                "126 and 1114."
            )
            yield Finding(
                Code.WINDOWS_DLL,
                message,
                "Run `conda install vc14_runtime`, or install the Visual C++ Redistributable.",
            )
    newest = max(audit.toolkits.values(), default=R525_TOOLKIT)
    if target and on_r525(target) and newest > R525_TOOLKIT:
        message = (
            f"Builds for CUDA {newest} are known to fail on driver {target.oldest.driver} with "
            "WinError 1114."
        )
        yield Finding(
            Code.DRIVER_KNOWN_FAULT, message, "Upgrade the driver to 537 or later.", "warning"
        )
    python = python_of(contents.inventory.prefix)
    if any(
        name.lower() == str(python).lower() and "GpuPreference=1" in value
        for name, value in preferences.items()
    ):
        message = f"Windows runs {python} on the integrated GPU, to save power."
        yield Finding(
            Code.GPU_HIDDEN,
            message,
            "In Settings, Display, Graphics, set it to High performance.",
            "warning",
        )
