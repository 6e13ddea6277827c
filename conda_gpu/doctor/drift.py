"""An environment's own conda settings, where they no longer keep plain conda on the target."""

from __future__ import annotations

from pathlib import Path

from ..manifest.pinned import pins_drifted, rejoin_pins
from ..manifest.state import State
from ..model.codes import Code
from ..model.findings import Finding
from ..model.target import Target
from ..sync.condarc import cuda_override, follow_target


def drift_findings(prefix: Path, state: State, target: Target | None, fix: str) -> list[Finding]:
    found = []
    if target and _override_is_stale(prefix, state, target):
        message = (
            f"`override_virtual_packages` in {prefix} makes conda assume CUDA "
            f"{cuda_override(prefix)!r}, and the driver supports {target.oldest.cuda}."
        )
        found.append(Finding(Code.STALE_OVERRIDE, message, fix, "warning"))
    if state.pins and pins_drifted(prefix, state.pins):
        message = (
            f"Your pins have changed since conda-gpu joined them to its own in "
            f"{prefix / 'conda-meta/pinned'}, and conda applies only the last for each package."
        )
        found.append(Finding(Code.UNPINNED, message, fix, "warning"))
    return found


def mend_drift(prefix: Path, state: State, target: Target | None) -> None:
    if target and _override_is_stale(prefix, state, target):
        follow_target(prefix, target)
    rejoin_pins(prefix)


def _override_is_stale(prefix: Path, state: State, target: Target) -> bool:
    override = cuda_override(prefix)
    if override is None or target.cpu:
        return False
    right = [target.oldest.cuda]
    if state.target and not state.target.cpu:
        # An environment for several machines is held to the oldest of their drivers.
        right.append(min(state.target.oldest.cuda, target.oldest.cuda))
    return major_and_minor(override) not in map(str, right)


def major_and_minor(override: str) -> str:
    """Such as "12.0" for "12", and "12.4" for "12.4.1"."""
    return ".".join(f"{override}.0".split(".")[:2])
