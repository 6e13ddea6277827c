"""anaconda-project.yml, for Anaconda's Workbench.

That format keeps one spec per package, and reads a build only in the form name=version=build.
"""

from __future__ import annotations

import io
import sys
from collections.abc import Sequence
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import SingleQuotedScalarString as Quoted

from ..conda_api.specs import MatchSpec
from ..manifest.joining import by_name
from ..manifest.specs import write_spec
from ..system.redact import redact
from .model import Locked
from .project_imports import import_digest

_RESERVED = ("CONDA_DEFAULT_ENV", "CONDA_ENV_PATH", "CONDA_PREFIX")


def anaconda_project(locked: Locked, pip: Sequence[str], folder: Path) -> str:
    """`folder` is where the file will lie."""
    specs = _specs(locked)
    if pip:
        specs.setdefault("pip", "pip")
    packages: list[object] = list(specs.values())
    if pip:
        packages.append({"pip": list(map(Quoted, pip))})
    project: dict[str, object] = {
        "name": Quoted(locked.name),
        "description": Quoted(f"Pinned by conda-gpu for {locked.target}."),
        "platforms": [locked.target.platform],
        "channels": list(map(Quoted, _channels(locked))),
        "packages": packages,
        "variables": {
            Quoted(name): {"default": Quoted(value)}
            for name, value in locked.variables.items()
            if name not in _RESERVED
        },
        "env_specs": {"default": {}},
    }
    if digest := import_digest(folder):
        project["skip_imports"] = {"environment": Quoted(digest)}
    text, yaml = io.StringIO(), YAML()
    yaml.width = sys.maxsize
    yaml.dump(project, text)
    return text.getvalue()


def _specs(locked: Locked) -> dict[str, str]:
    """By name."""
    if locked.is_exact:
        return {each.name: f"{each.name}={each.version}={each.build}" for each in locked.records}
    asked = by_name(map(MatchSpec, locked.specs))
    versions = {record.name: record.version for record in locked.records}
    return {name: _spec(name, asked[name], versions[name]) for name in asked if name in versions}


def _channels(locked: Locked) -> list[str]:
    """anaconda-project adds `defaults` unless it is told not to, and the plan did not see that."""
    names = [redact(name) for name in locked.lock.channels if name != "nodefaults"]
    return names if "defaults" in names else [*names, "nodefaults"]


def _spec(name: str, specs: list[MatchSpec], version: str) -> str:
    build = next((each for spec in reversed(specs) if (each := spec.get_raw_value("build"))), None)
    limits = list(dict.fromkeys(each for spec in specs if (each := spec.get_raw_value("version"))))
    if not limits:
        return write_spec(name, None, build)
    simple = write_spec(name, limits[0])
    if build or len(limits) > 1 or " " in simple or "~" in simple:
        return f"{name}={version}" + (f"={build}" if build else "")
    return simple
