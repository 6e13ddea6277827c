"""What depends on where the environment lies: libdevice, and the variable that points at it."""

from __future__ import annotations

import shutil
from pathlib import Path, PureWindowsPath

from ..catalog.loader import catalog
from ..model.lock import Lock

LIBDEVICE_PLACES = ("nvvm/libdevice/libdevice.10.bc", "Library/nvvm/libdevice/libdevice.10.bc")


def needs_libdevice(lock: Lock) -> bool:
    """TensorFlow's XLA does not look for libdevice in a conda prefix unless it is told to."""
    names = {each.name for each in lock.conda_packages}
    used = any(catalog().by_name[name].needs_libdevice for name in lock.projects)
    return used and bool(names & {"cudatoolkit", "cuda-nvvm-tools", "cuda-nvcc-tools"})


def prefix_variables(lock: Lock, prefix: str) -> dict[str, str]:
    """Those that name the prefix, and so cannot stand in an environment file."""
    if not needs_libdevice(lock):
        return {}
    if lock.target.windows:  # between quotes, XLA takes a backslash for an escape
        return xla_variables(PureWindowsPath(prefix, "Library").as_posix())
    return xla_variables(prefix)


def xla_variables(folder: str) -> dict[str, str]:
    word = f'"{folder}"' if " " in folder else folder
    return {"XLA_FLAGS": f"--xla_gpu_cuda_data_dir={word}"}


def place_libdevice(prefix: Path) -> None:
    """cudatoolkit has it in lib, and XLA wants it in nvvm/libdevice."""
    for source in (
        *prefix.glob("lib/libdevice.10.bc"),
        *prefix.glob("Library/bin/libdevice.10.bc"),
    ):
        folder = source.parent.parent / "nvvm/libdevice"
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / source.name).exists():
            shutil.copyfile(source, folder / source.name)
