"""Dockerfiles and Apptainer definitions, from one list of build steps.

The environment is made from an explicit lock, which needs no GPU, and copied onto a slim base.
The host's driver is the only CUDA that it does not bring.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from ..errors import BadInput
from ..install.pip import protections
from ..install.variables import xla_variables
from .model import Locked, explicit_lines, one_line

PREFIX, SOURCES, WORK = "/opt/env", "/opt/src", "/tmp/conda-gpu"
BUILDER, BASE = "condaforge/miniforge3:latest", "debian:stable-slim"
_ENTRY = f"{PREFIX}/bin/conda-gpu-entry"
_ACTIVATE = (
    f'for script in {PREFIX}/etc/conda/activate.d/*.sh; do if [ -f "$script" ]; then . '
    '"$script"; fi; done'
)
_LOCAL = re.compile(
    r"(?:(?:-e|--editable|-f|--find-links|-c|--constraint)[\s=]*)?(?:\.|(?!-)[\w.-]+/(?!/)|[\w.-]+\.(?:whl|txt|tar\.gz|zip)$)"
)
#: One shell command may not be longer than 128 kB.
_LINES_PER_STEP = 200


def uses_local_files(locked: Locked) -> bool:
    return any(map(_LOCAL.match, locked.pip))


def _variables(locked: Locked) -> dict[str, str]:
    runtime = (
        {}
        if locked.target.cpu
        else {"NVIDIA_VISIBLE_DEVICES": "all", "NVIDIA_DRIVER_CAPABILITIES": "compute,utility"}
    )
    xla = xla_variables(PREFIX) if locked.libdevice else {}
    return {
        name: one_line(value)
        for name, value in {"CONDA_PREFIX": PREFIX, **runtime, **xla, **locked.variables}.items()
    }


def _writing(path: str, lines: Sequence[str]) -> list[str]:
    chunks = (
        lines[start : start + _LINES_PER_STEP] for start in range(0, len(lines), _LINES_PER_STEP)
    )
    quoted = (" \\\n    ".join(shlex.quote(one_line(line)) for line in chunk) for chunk in chunks)
    return [f"printf '%s\\n' \\\n    {each} \\\n    >> {path}" for each in quoted]


def build_steps(locked: Locked) -> list[str]:
    """Shell commands, for an image that has conda."""
    if not locked.target.platform.startswith("linux"):
        raise BadInput(
            f"Containers hold Linux environments, not {locked.target.platform}.",
            "Add `--platform linux-64`.",
        )
    steps = [f"mkdir -p {WORK}", *_writing(f"{WORK}/explicit.txt", explicit_lines(locked))]
    steps.append(f"conda create --yes --quiet --prefix {PREFIX} --file {WORK}/explicit.txt")
    if locked.libdevice:
        folder = f"{PREFIX}/nvvm/libdevice"
        steps.append(
            f"test -d {folder} || (mkdir -p {folder} && cp {PREFIX}/lib/libdevice.10.bc {folder})"
        )
    exports = [f"export {name}={shlex.quote(value)}" for name, value in _variables(locked).items()]
    script = ["#!/bin/bash", f'export PATH={PREFIX}/bin:"$PATH"', *exports, _ACTIVATE, 'exec "$@"']
    steps += [f"mkdir -p {PREFIX}/bin", *_writing(_ENTRY, script), f"chmod +x {_ENTRY}"]
    if locked.pip:
        steps += _writing(f"{WORK}/requirements.txt", locked.pip)
        steps += _writing(
            f"{WORK}/constraints.txt", ["# conda's GPU builds stay", *protections(locked.records)]
        )
        pip = (
            f"{_ENTRY} python -m pip install --no-cache-dir --upgrade -r {WORK}/requirements.txt "
            f"-c {WORK}/constraints.txt"
        )
        steps.append(f"cd {SOURCES} && {pip}" if uses_local_files(locked) else pip)
    return steps


def _image_name(locked: Locked) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", locked.name.lower())) or "gpu"


def _comment(locked: Locked, *commands: str) -> list[str]:
    made_for = " ".join(str(locked.target).split())
    return [
        f"# Written by conda-gpu for {made_for}. Building it needs no GPU.",
        *(f"#   {one_line(each)}" for each in commands),
        "",
    ]


def dockerfile(locked: Locked, filename: str) -> str:
    name, local = _image_name(locked), uses_local_files(locked)
    platform = " --platform linux/arm64" * locked.target.platform.endswith("aarch64")
    gpus = "" if locked.target.cpu else " --gpus all"
    lines = _comment(
        locked,
        f"docker build{platform} -t {name} -f {shlex.quote(filename)} .",
        f"docker run --rm -it{gpus} {name}",
    )
    lines += [f"FROM {BUILDER} AS build", *[f"COPY . {SOURCES}"] * local]
    for step in build_steps(locked):
        # A private channel's credentials come as a build secret, and reach no layer.
        secret = "--mount=type=secret,id=netrc,target=/root/.netrc " * (
            step.startswith("conda create") or " -m pip install " in step.partition("\n")[0]
        )
        lines.append(f"RUN {secret}{step}")
    lines += [
        "",
        f"FROM {BASE}",
        f"COPY --from=build {PREFIX} {PREFIX}",
        *[f"COPY --from=build {SOURCES} {SOURCES}"] * local,
    ]
    lines.append(f'ENV PATH="{PREFIX}/bin:$PATH"')
    lines += [
        'ENV {}="{}"'.format(name, re.sub(r'([\\"$])', r"\\\1", value))
        for name, value in _variables(locked).items()
    ]
    return "\n".join([*lines, f'ENTRYPOINT ["{_ENTRY}"]', 'CMD ["bash"]', ""])


def apptainer(locked: Locked, filename: str) -> str:
    name, local = _image_name(locked), uses_local_files(locked)
    nv = "" if locked.target.cpu else " --nv"
    lines = _comment(
        locked,
        f"apptainer build {name}.sif {shlex.quote(filename)}",
        f"apptainer run{nv} {name}.sif python",
    )
    lines += [
        "Bootstrap: docker",
        f"From: {BUILDER}",
        "Stage: build",
        "",
        *["%files", f"    . {SOURCES}", ""] * local,
    ]
    lines += [
        "%post",
        "    set -e",
        '    export PATH="/opt/conda/bin:$PATH"',
        *(f"    {step}" for step in build_steps(locked)),
        "",
    ]
    lines += [
        "Bootstrap: docker",
        f"From: {BASE}",
        "Stage: final",
        "",
        "%files from build",
        f"    {PREFIX} {PREFIX}",
        *[f"    {SOURCES} {SOURCES}"] * local,
        "",
    ]
    lines += ["%environment", f'    export PATH="{PREFIX}/bin:$PATH"']
    lines += [
        f"    export {name}={shlex.quote(value)}" for name, value in _variables(locked).items()
    ]
    text = "\n".join([*lines, "", "%runscript", f'    exec {_ENTRY} "$@"', ""])
    # Apptainer reads {{ name }} as a build argument. These stand only inside single quotes.
    return text.replace("{{", "{''{")
