"""The words that run the conda-gpu executable again, in the shell that it was started from."""

from __future__ import annotations

import json
import os
import shutil
import sys
from importlib import metadata
from pathlib import Path

from ..system.shell_words import command_line

_NAME = "conda-gpu"


def own_command() -> str:
    if Path(sys.prefix).parent.name.startswith("archive-v"):  # in uv's cache, on PATH for one run
        return command_line(["uvx", *_origin(), _NAME])
    started = os.path.abspath(shutil.which(sys.argv[0]) or sys.argv[0])
    on_path = shutil.which(_NAME)
    if on_path and os.path.realpath(on_path) == os.path.realpath(started):
        return _NAME
    return command_line([started])


def _origin() -> list[str]:
    """uvx's option for a package that did not come from an index."""
    recorded = metadata.distribution(_NAME).read_text("direct_url.json")
    if not recorded:
        return []
    origin = json.loads(recorded)
    url = origin["url"]
    if repository := origin.get("vcs_info"):
        url = f"{repository['vcs']}+{url}"
        if revision := repository.get("requested_revision"):
            url += f"@{revision}"
    return ["--from", url]
