"""Having uv download, check, build and unpack exact packages into a folder."""

from __future__ import annotations

import contextlib
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import platformdirs

from ..model.artifact import Artifact, Kind
from ..model.codes import Code
from ..model.errors import GpuError
from ..model.findings import Finding
from ..resolve.wheels import uv
from ..resolve.wheels.explain import failed_build
from ..resolve.wheels.problem import source_of
from ..system.processes import run_logged
from ..system.redact import redact
from .uv_progress import BUILD_OUTPUT, Progress


def unpack(
    packages: Sequence[Artifact],
    options: Sequence[str],
    environ: Mapping[str, str],
    show: Callable[[str], None],
    check: Callable[[], object] = bool,
) -> None:
    """`options` say where, and for which Python. uv is stopped if `check` raises."""
    sources = [source_of(each) for each in packages]
    settings = sources[0].settings
    arguments = ["install", "--no-deps", *options]
    arguments += [
        f"--config-setting={each}" for source in sources for each in source.config_settings
    ]
    if settings.flag("no-build-isolation") and "--no-build-isolation" not in options:
        arguments.append("--no-build-isolation")
    building = any(each.kind is Kind.SOURCE for each in packages)
    with tempfile.TemporaryDirectory(prefix="conda-gpu-") as scratch:
        lines = [*settings.index_lines(), *(each.requirement for each in sources)]
        arguments += ["-r", uv.write_lines(Path(scratch, "wheels.txt"), lines)]
        command = uv.command(arguments, settings, {**environ, **BUILD_OUTPUT})
        log = Path(scratch, "log")
        log.touch()
        with log.open("rb") as growing:
            progress = Progress(growing, show, building)

            def meanwhile() -> None:
                check()
                progress.update()

            status = run_logged(command, log, meanwhile)
        if status:
            raise GpuError(_failure(log.read_text("utf-8", "replace"), packages))


def _failure(log: str, packages: Sequence[Artifact]) -> Finding:
    log = re.sub(r"(?m)^DEBUG.*\n", "", log)  # uv's account of a failure repeats them
    if "No space left on device" in log:
        fix = "Free some space, as with `uv cache clean`, and run it again."
        return Finding(Code.DISK_FULL, "The disk is full, so the wheels were not installed.", fix)
    account = log[max(log.find("error:"), 0) :]
    named = (each for each in packages if re.search(rf"`{re.escape(each.name)}\b(?!-)", account))
    package = next(named, packages[0] if len(packages) == 1 else None)
    where = source_of(package).where if package else ""
    subject = f"{where}: {package}" if where else str(package or "A wheel")
    name = package.name if package else ""
    if "Hash mismatch" in log:
        return Finding(Code.DOWNLOAD_FAILED, f"{subject} does not match its hash.", package=name)
    if (build := failed_build(account)) and package and package.kind is Kind.SOURCE:
        message = f"{subject} cannot be built: {build.reason}."
        return Finding(Code.PIP_FAILED, message, _saved(account, package), package=name)
    said = [line.strip() for line in account.partition("hint:")[0].splitlines() if line.strip()]
    reason = re.sub(r"^\W*(cause|Caused by|error): ", "", "".join(said[-1:]))[:300].rstrip(".")
    code = Code.DOWNLOAD_FAILED if re.search("download|fetch", account) else Code.PIP_FAILED
    return Finding(code, f"{subject} could not be installed: {reason}.", package=name)


def _saved(output: str, package: Artifact) -> str:
    """Where to read a failed build's whole output. Empty if it cannot be kept."""
    name = re.sub(r"[^\w-]+", "-", redact(package.name).rstrip("/").rpartition("/")[2]).strip("-")
    path = platformdirs.user_cache_path("conda-gpu") / "logs" / f"build-{name[:80]}.log"
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)
        path.write_text(redact(output), "utf-8")
        return f"Read the build's whole output in {path}."
    return ""
