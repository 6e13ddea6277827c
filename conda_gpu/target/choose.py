"""Which of the possible targets applies."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .. import settings
from ..catalog import hardware
from ..conda_api.context import context
from ..model.codes import Code
from ..model.errors import BadInput, GpuError
from ..model.findings import Finding, errors
from ..model.target import Target
from ..model.versions import CudaVersion
from ..system.shell_words import how_to_unset
from .detect import detect
from .files import read_platforms, read_targets
from .names import find_gpu
from .stated import share_a_driver, stated_machine

_CHOICES = (
    'State the machine with `--gpu "RTX 4090" --driver 550` or `--target FILE`, '
    "or ask for CPU builds with `--cpu`."
)
_CUDA_PLATFORMS = ("linux-64", "linux-aarch64", "linux-ppc64le", "win-64")


@dataclass(frozen=True)
class Statement:
    """What the options say about the target."""

    gpus: Sequence[str] = ()
    driver: str | None = None
    files: Sequence[Path] = ()
    cpu: bool = False
    platform: str | None = None

    @property
    def words(self) -> list[str]:
        """The options that name its GPUs, for a command that the user is to run."""
        words = [word for gpu in self.gpus for word in ("--gpu", gpu)]
        if self.driver:
            words += ["--driver", self.driver]
        return words + [word for path in self.files for word in ("--target", str(path))]


def stated_target(statement: Statement) -> Target | None:
    platform = statement.platform or context.subdir
    if statement.cpu:
        if statement.gpus or statement.driver or statement.files:
            raise BadInput("--cpu cannot be combined with --gpu, --driver or --target.")
        return Target((), platform)
    target = read_targets(statement.files, "")
    gpus = [find_gpu(name) for name in statement.gpus]
    if statement.driver and not gpus:
        local = None if statement.files else detect().machine
        if not local:
            raise BadInput("--driver needs --gpu.", _CHOICES)
        gpus = list(local.gpus)
    if gpus:
        by_machine = [[gpu] for gpu in gpus]
        if statement.driver or share_a_driver(gpus):
            by_machine = [gpus]
        made = [stated_machine(each, statement.driver) for each in by_machine]
        notes = tuple(note for _, each in made for note in each)
        target = replace(
            target, machines=(*target.machines, *(machine for machine, _ in made)), notes=notes
        )
    if not statement.platform and any(hardware.needs_arm(gpu.name) for gpu in target.gpus):
        platform = "linux-aarch64"
    target = replace(target, platform=target.platform or platform)
    return target if target.machines or statement.files else None


def stated_targets(statement: Statement) -> list[Target]:
    """One for each platform. --gpu and --cpu add a machine on --platform, or on this one's."""
    platform = statement.platform or context.subdir
    targets = {each.platform: each for each in read_platforms(statement.files, platform)}
    if added := stated_target(replace(statement, files=())):
        earlier = targets.get(added.platform, Target((), platform)).machines
        targets[added.platform] = replace(added, machines=(*earlier, *added.machines))
    return [_checked(each) for each in targets.values()]


def detected_target() -> Target | None:
    detection = detect()
    notes = tuple(each for each in detection.findings if each.severity != "error")
    if not detection.machine:
        return None
    return Target((detection.machine,), context.subdir, "detected", notes)


def find_target(
    statement: Statement, remembered: Target | None = None, pinned: Target | None = None
) -> Target | None:
    """The first of: options, the environment's own, .condarc's, this machine, a file's comment."""
    target = stated_target(statement) or remembered
    if not target and (default := settings.default_target()):
        path = Path(os.path.expandvars(default)).expanduser()
        target = replace(read_targets([path], context.subdir), source="condarc")
    target = target or detected_target() or pinned
    if target and statement.platform:
        target = replace(target, platform=statement.platform)
    return target


def planning_target(
    statement: Statement, remembered: Target | None = None, pinned: Target | None = None
) -> Target:
    """The CPU is never a fallback."""
    target = find_target(statement, remembered, pinned)
    if target is None:
        cause = errors(detect().findings)[0]
        error = BadInput(f"There is no GPU to plan for. {cause.message}", _CHOICES, Code.NO_TARGET)
        error.findings += (cause.at("info" if cause.code == Code.NO_DRIVER else "error"),)
        raise error
    _checked(target)
    if target.source != "detected":
        return target
    hidden = (each.at("warning") for each in errors(detect().findings))
    return _overridden(replace(target, notes=(*hidden, *target.notes)))


def _checked(target: Target) -> Target:
    """Raises for GPUs on a platform that has no CUDA."""
    if not target.cpu and target.platform not in _CUDA_PLATFORMS:
        fix = "Plan for another machine with `--platform linux-64`, or use `--cpu`."
        raise GpuError(
            Finding(Code.UNSUPPORTED_PLATFORM, f"There is no CUDA for {target.platform}.", fix)
        )
    return target


def _overridden(target: Target) -> Target:
    machine, value = target.machines[0], os.environ.get("CONDA_OVERRIDE_CUDA", "").strip()
    if not value:
        return target
    if not re.fullmatch(r"\d{1,2}(\.\d+){0,2}", value, re.ASCII):
        raise BadInput(f"CONDA_OVERRIDE_CUDA is {value!r}, which is not a CUDA version.")
    if (cuda := CudaVersion.parse(value)) == machine.cuda:
        return target
    message = (
        f"CONDA_OVERRIDE_CUDA={value} replaces the CUDA {machine.cuda} that the driver reports."
    )
    note = Finding(
        Code.STALE_OVERRIDE,
        message,
        f"{how_to_unset('CONDA_OVERRIDE_CUDA')} unless you mean it.",
        "warning",
    )
    return replace(target, machines=(replace(machine, cuda=cuda),), notes=(*target.notes, note))
