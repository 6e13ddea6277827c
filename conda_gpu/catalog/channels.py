"""The conventions of conda channels, from channels.tsv."""

from __future__ import annotations

import re
from functools import cache

from . import table

_ROWS = table("channels")
#: The channels that conda-forge replaces.
REPLACED = tuple(row["name"] for row in _ROWS if row["replaced"])
#: Those of them that a mirror keeps in one folder with conda-forge.
BESIDE_FORGE = tuple(row["name"] for row in _ROWS if row["beside_forge"])
#: Where the builds of some recipes get CUDA's libraries.
CUDA_FROM = {row["recipes"]: row["cuda_from"] for row in _ROWS if row["cuda_from"]}


@cache
def recipes_of(channel: str, build: str) -> str:
    """Whose recipes a build follows: by its channel's name or, on a mirror, its build string."""
    name = channel.partition("/label/")[0].rstrip("/").rpartition("/")[2]
    by_name = (row for row in _ROWS if row["recipes"] and row["name"] == name)
    by_build = (row for row in _ROWS if row["builds"] and re.match(row["builds"], build))
    return next((row["recipes"] for row in (*by_name, *by_build)), "conda-forge")
