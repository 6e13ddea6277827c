"""The conda-gpu executable, for wherever the plugin cannot be, or conda is too old for it.

It runs on the conda in its own environment, or else on the helper's. Either way it takes the user's
conda as the root: the same .condarc, the same package cache, and named environments where that
conda finds them.
"""

from __future__ import annotations

import io
import os
import sys
from pathlib import Path

from .bootstrap.bases import conda_in, implied_channels, users_base
from .bootstrap.invocation import own_command
from .old_conda import is_too_old, run_in_helper
from .system.garbage import collect_rarely


def main() -> int:
    program = os.environ.get("CONDA_GPU_PROGRAM") or own_command()
    return _run(users_base(), program)


def _after_hand_over() -> int:
    """Python is isolated here, so it has passed over the user's choice of an encoding."""
    encoding = os.environ.get("PYTHONIOENCODING", "").partition(":")[0]
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if encoding and isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors=stream.errors)
    sys.argv[0] = "conda-gpu"  # for the history of environments
    base = Path(os.environ["CONDA_ROOT"])
    has_base = base.resolve() != Path(sys.prefix).resolve()
    return _run(base if has_base else None, os.environ["CONDA_GPU_PROGRAM"])


def _run(base: Path | None, program: str) -> int:
    if is_too_old():
        return run_in_helper(sys.argv[1:], base, program)
    collect_rarely()
    os.environ["CONDA_GPU_PROGRAM"] = program
    if base:
        _adopt(base)
    else:
        _keep_environments_at_home()
    from .cli.main import main as run_command
    from .conda_api.starting import run_subcommand

    return run_subcommand("gpu", run_command, sys.argv[1:])


def _adopt(base: Path) -> None:
    from conda.base.context import context

    os.environ["CONDA_ROOT"] = str(base)  # where conda looks for a base's .condarc
    context.__init__()
    if Path(context.root_prefix) == Path(sys.prefix):
        os.environ["CONDA_ROOT_PREFIX"] = str(base)
    if not conda_in(base):  # micromamba's root: link scripts need a conda to activate with
        os.environ.setdefault("CONDA_EXE", str(conda_in(Path(sys.prefix))))
    if implied := implied_channels(base):
        from .bootstrap.channels import is_allowed
        from .bootstrap.condarc import Condarc

        settings = Condarc(base)
        if not settings.sequence("channels") and all(is_allowed(settings, it) for it in implied):
            os.environ["CONDA_CHANNELS"] = ",".join(implied)


def _keep_environments_at_home() -> None:
    """Every conda looks there, and it outlasts this one. A folder that the user set comes first."""
    from conda.base.context import context

    context.__init__()
    if Path(context.envs_dirs[0]) == Path(sys.prefix, "envs"):
        os.environ["CONDA_ENVS_PATH"] = str(Path.home() / ".conda" / "envs")


if __name__ == "__main__":
    sys.exit(_after_hand_over())
