"""Which prefixes may be created, replaced or changed."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from conda.base.context import context
from conda.core.prefix_data import PrefixData

from ..audit.inventory import is_environment
from ..errors import BadInput
from .journal import is_unfinished


def check_creatable(prefix: Path, force: bool, inputs: tuple[Path, ...] = ()) -> None:
    """`inputs` are files that the command reads or writes, and must not lose."""
    real, data = prefix.resolve(), PrefixData(prefix)
    protected = {
        "the base environment": context.root_prefix,
        "the environment that conda-gpu runs in": sys.prefix,
        "the active environment": context.active_prefix,
    }
    for what, path in protected.items():
        if path and Path(path).resolve().is_relative_to(real):
            verb = "is" if Path(path).resolve() == real else "holds"
            raise _refused(
                f"{prefix} {verb} {what}, which is never replaced.", "Choose another name."
            )
    data.validate_path()
    data.validate_name()
    if not os.path.lexists(prefix) or (real.is_dir() and not any(real.iterdir())):
        return
    if not data.is_environment():
        raise _refused(f"{prefix} exists and is not a conda environment.", "Choose another path.")
    if not force:
        raise _refused(
            f"The environment {prefix} already exists.",
            "Replace it with --force, or add to it with `conda gpu install`.",
        )
    if context.protect_frozen_envs:
        data.assert_not_frozen()
    nested = [each.parent.parent for each in real.glob("envs/*/conda-meta/history")]
    for path in (*nested, Path.cwd(), *inputs):
        if path.resolve().is_relative_to(real):
            raise _refused(f"Replacing {prefix} would remove {path}.", "Move that first.")


def _refused(message: str, fix: str) -> BadInput:
    return BadInput(message, fix, "prefix-in-use")


def check_existing(prefix: Path) -> None:
    if not is_environment(prefix):
        raise BadInput(
            f"There is no environment at {prefix}.", "Name one with -n or -p.", "no-environment"
        )


def check_changeable(prefix: Path) -> None:
    check_existing(prefix)
    data = PrefixData(prefix)
    if Path(sys.prefix).resolve() == prefix.resolve() or data.is_base():
        message = "conda-gpu does not change the base environment, where it could not roll back."
        raise BadInput(message, "Create an environment with `conda gpu create`.", "prefix-in-use")
    if (prefix / "conda-meta").is_dir():
        data.assert_writable()
        if context.protect_frozen_envs:
            data.assert_not_frozen()


def check_finished(prefix: Path) -> None:
    if is_unfinished(prefix):
        message = f"conda-gpu is still working on {prefix}, or was killed while it was."
        raise BadInput(
            message, "Run that command again: it first undoes the unfinished work.", "unfinished"
        )
