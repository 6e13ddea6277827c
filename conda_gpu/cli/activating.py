"""The command that activates an environment in the shell that conda-gpu was started from."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from ..bootstrap.bases import base_of, conda_in
from ..conda_api.context import context
from ..system.shell_words import command_line, quoted

#: How each family of shells learns `conda activate` from a base.
_POSIX_HOOK = (".", "etc/profile.d/conda.sh")
_HOOKS = {
    "fish": ("source", "etc/fish/conf.d/conda.fish"),
    "csh": ("source", "etc/profile.d/conda.csh"),
    "tcsh": ("source", "etc/profile.d/conda.csh"),
}


def activation(prefix: Path, name: str | None) -> str:
    """A name serves only for the conda whose settings placed the environment."""
    root = Path(context.root_prefix)
    base = root if conda_in(root) else Path(sys.prefix)

    def activate(program: str | Path, its_base: Path | None) -> str:
        finds_name = its_base is not None and its_base.resolve() == root.resolve()
        return command_line(
            [str(program), "activate", name if name and finds_name else str(prefix)]
        )

    if "CONDA_SHLVL" in os.environ:  # conda's hook, or mamba's, has run in that shell
        conda, mamba = os.environ.get("CONDA_EXE"), os.environ.get("MAMBA_EXE")
        if mamba and not (conda and conda_in(root)):
            return activate(Path(mamba).stem, None)
        if conda:
            return activate("conda", base_of(conda))
    if sys.platform == "win32":
        hook = quoted(base / "shell/condabin/conda-hook.ps1")
        return (
            f"in cmd.exe:    {activate(base / 'condabin/conda.bat', base)}\n"
            f"      in PowerShell: & {hook}; {activate('conda', base)}"
        )
    verb, script = _HOOKS.get(Path(os.environ.get("SHELL", "")).name, _POSIX_HOOK)
    return f"{command_line([verb, str(base / script)])} && {activate('conda', base)}"
