"""Compiling noarch packages' Python files, on every core, and only once for each Python.

The result does not depend on the prefix, so it is kept inside the package's folder in the cache,
where `conda clean` removes it with the package. compileall still checks each file against its
source.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import wait
from functools import partial
from pathlib import Path

from ..conda_api.linking import (
    NoarchType,
    get_python_noarch_target_path,
    get_python_short_path,
    get_python_site_packages_short_path,
    pyc_path,
)
from ..conda_api.specs import PackageRecord
from ..system.activation import declared
from ..system.processes import Command, run_logged
from .cache import completed, unpacked, work_folder
from .package import Package, listing
from .side_jobs import SideJobs

_FILES_PER_PROCESS = 100
_MOST_PROCESSES = 16


def minor_version(python: PackageRecord) -> str:
    return ".".join(python.version.split(".")[:2])


def site_packages(python: PackageRecord) -> str:
    stated = python.get("python_site_packages_path", None)
    return str(stated or get_python_site_packages_short_path(minor_version(python)))


def compile_bytecode(prefix: Path, packages: Sequence[Package], python: PackageRecord) -> None:
    """For packages that have been linked. Their entries gain the compiled files."""
    files = {each: _files(each.entries, python) for each in packages if each.python}
    for package, compiled in files.items():
        if (store := _store(package.folder, python)).is_dir():
            for number, path in enumerate(compiled.values()):
                _share(f"{store}/{number}", f"{prefix}/{path}")
    program = prefix / get_python_short_path(minor_version(python))
    sources = [path for each in files.values() for path in each]
    with SideJobs() as jobs:
        _compile(prefix, sources, program, declared(prefix), jobs)
    for package, compiled in files.items():
        for path in compiled.values():
            with contextlib.suppress(FileNotFoundError):  # this Python cannot parse its source
                size = os.stat(f"{prefix}/{path}").st_size
                entry = {"_path": path, "path_type": "pyc_file", "size_in_bytes": size}
                package.entries[path] = entry
        _keep(prefix, list(compiled.values()), _store(package.folder, python))


def is_needed_to_compile(record: PackageRecord) -> bool:
    return bool(record.name == "python" or record.noarch == NoarchType.python)


def compile_ahead(records: Sequence[PackageRecord], jobs: SideJobs) -> None:
    """Fill the cache while others download, with the Python that lies unpacked there.

    Where that cannot run, nothing is kept. On Windows it would lack its runtime's DLLs.
    """
    python = next((completed(each) for each in records if each.name == "python"), None)
    if sys.platform == "win32" or not python or not (home := unpacked(python)):
        return
    with tempfile.TemporaryDirectory(dir=work_folder()) as scratch:
        prefix = Path(scratch)
        folders = filter(None, (unpacked(each) for each in records if each.name != "python"))
        lacking = [each for each in folders if _can_gain_store(each, python)]
        files = {each: _lay_out(each, prefix, python) for each in lacking}
        sources = [path for each in files.values() for path in each]
        program = home / get_python_short_path(minor_version(python))
        _compile(prefix, sources, program, os.environ, jobs, "-B")
        for folder, compiled in files.items():
            _keep(prefix, list(compiled.values()), _store(folder, python))


def _store(folder: Path, python: PackageRecord) -> Path:
    return folder / "info" / f"bytecode-{python.version}-{python.build}"


def _can_gain_store(folder: Path, python: PackageRecord) -> bool:
    store = _store(folder, python)
    return not store.is_dir() and os.access(store.parent, os.W_OK)


def _files(entries: Mapping[str, Mapping[str, str]], python: PackageRecord) -> dict[str, str]:
    """Each source's path in a prefix, with that of its bytecode."""
    version = minor_version(python)
    return {
        path: pyc_path(path, version)
        for path, entry in entries.items()
        if entry["_path"].startswith("site-packages/") and path.endswith(".py")
    }


def _lay_out(folder: Path, prefix: Path, python: PackageRecord) -> dict[str, str]:
    """Put links to a package's sources where an environment would have them."""
    site = site_packages(python)
    entries = {get_python_noarch_target_path(each["_path"], site): each for each in listing(folder)}
    files = _files(entries, python)
    for path in files:
        if ".." in path.split("/"):  # linking refuses such a package
            return {}
        with contextlib.suppress(FileExistsError):
            (prefix / path).parent.mkdir(parents=True, exist_ok=True)
            (prefix / path).symlink_to(folder / entries[path]["_path"])
    return files


def _compile(
    prefix: Path,
    sources: list[str],
    python: Path,
    environ: Mapping[str, str],
    jobs: SideJobs,
    *options: str,
) -> None:
    if not sources:
        return
    count = min(os.cpu_count() or 1, _MOST_PROCESSES, 1 + len(sources) // _FILES_PER_PROCESS)
    environ = {name: value for name, value in environ.items() if not name.startswith("PYTHON")}
    argv = [str(python), "-s", *options, "-Wi", "-m", "compileall", "-q", "-l", "-i"]

    def compile_part(number: int) -> None:
        with tempfile.TemporaryDirectory(prefix="conda-gpu-") as scratch:
            names = Path(scratch, "sources")
            names.write_bytes(os.fsencode("".join(f"{each}\n" for each in sources[number::count])))
            command = Command([*argv, str(names)], environ, prefix)
            with contextlib.suppress(OSError):  # another platform's Python cannot run here
                run_logged(command, Path(scratch, "log"), jobs.check)

    parts = [jobs.start(partial(compile_part, number)) for number in range(count)]
    for part in wait(parts).done:
        part.result()


def _share(source: str, target: str) -> None:
    """Python replaces a stale .pyc by renaming, so a hard link never changes the other copy."""
    with contextlib.suppress(OSError):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        try:
            os.link(source, target)
        except (FileNotFoundError, FileExistsError):
            return
        except OSError:
            shutil.copyfile(source, draft := f"{target}.tmp")
            os.replace(draft, target)


def _keep(prefix: Path, compiled: list[str], store: Path) -> None:
    """Nothing is kept where nothing was compiled."""
    if store.is_dir() or not any((prefix / path).exists() for path in compiled):
        return
    with contextlib.suppress(OSError), tempfile.TemporaryDirectory(dir=store.parent) as scratch:
        for number, path in enumerate(compiled):
            _share(f"{prefix}/{path}", f"{scratch}/store/{number}")
        os.rename(f"{scratch}/store", store)
